from django.urls import path

from chartsift.accounts import api as endpoints
from chartsift.accounts import pages as views
from chartsift.accounts.auth import account_pages
from chartsift.accounts.auth import pages as signing_in

urlpatterns = [
    path("", views.project_list, name="projects"),
    path("sign-in/", signing_in.sign_in, name="sign-in"),
    path("sign-in/code/", signing_in.enter_code, name="sign-in-code"),
    path("sign-in/set-up/", signing_in.set_up_required_authenticator, name="sign-in-set-up"),
    path("sign-in/sso/", signing_in.sso_redirect, name="sign-in-sso"),
    path("sign-in/<slug:provider_id>/callback/", signing_in.sso_callback, name="openid_connect_callback"),
    path("sign-out/", signing_in.sign_out, name="sign-out"),
    path("session/", signing_in.session_status, name="session"),
    path("join/<slug:secret>/", views.join, name="join"),
    path("account/", views.account, name="account"),
    path("account/password/", account_pages.change_password, name="change-password"),
    path("account/authenticator/", account_pages.authenticator, name="authenticator"),
    path("account/sso/", account_pages.connect_sso, name="connect-sso"),
    path("accounts/", views.all_accounts, name="accounts"),
    path("accounts/<int:user_id>/", views.change_account, name="change-account"),
    path("accounts/events/", views.account_events, name="account-events"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
]
pages = [
    path("settings/", views.project_settings, name="settings"),
    path("people/", views.people, name="people"),
    path("people/<int:member_id>/", views.change_member, name="change-member"),
    path("people/invitations/<int:invitation_id>/withdraw/", views.withdraw_invitation, name="withdraw-invitation"),
    path("audit/", views.audit_trail, name="audit"),
]
site_api = [
    path("join/", endpoints.JoinView.as_view(), name="join"),
    path("tokens/", endpoints.TokenList.as_view(), name="tokens"),
    path("tokens/<int:token_id>/", endpoints.TokenDetail.as_view(), name="token"),
    path("accounts/", endpoints.AccountList.as_view(), name="accounts"),
    path("accounts/<int:user_id>/", endpoints.AccountChangeView.as_view(), name="change-account"),
    path("accounts/events/", endpoints.AccountEventList.as_view(), name="account-events"),
    path("projects/", endpoints.ProjectList.as_view(), name="projects"),
]
api = [
    path("", endpoints.ProjectDetail.as_view(), name="project"),
    path("members/", endpoints.MemberList.as_view(), name="members"),
    path("members/<int:member_id>/", endpoints.MemberDetail.as_view(), name="member"),
    path("invitations/", endpoints.InvitationList.as_view(), name="invitations"),
    path("invitations/<int:invitation_id>/", endpoints.InvitationDetail.as_view(), name="invitation"),
    path("audit/", endpoints.AuditEventList.as_view(), name="audit"),
]
