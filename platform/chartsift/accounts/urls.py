from django.contrib.auth import views as auth
from django.urls import path, reverse_lazy

from chartsift.accounts import api as endpoints
from chartsift.accounts import pages as views

change_password = auth.PasswordChangeView.as_view(
    template_name="accounts/password.html", success_url=reverse_lazy("account")
)

urlpatterns = [
    path("", views.project_list, name="projects"),
    path("sign-in/", auth.LoginView.as_view(template_name="accounts/sign_in.html"), name="sign-in"),
    path("sign-out/", auth.LogoutView.as_view(), name="sign-out"),
    path("join/<slug:secret>/", views.join, name="join"),
    path("account/", views.account, name="account"),
    path("account/password/", change_password, name="change-password"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
]
pages = [
    path("", views.project_home, name="project"),
    path("settings/", views.project_settings, name="settings"),
    path("people/", views.people, name="people"),
    path("people/<int:member_id>/", views.change_member, name="change-member"),
    path("people/invitations/<int:invitation_id>/withdraw/", views.withdraw_invitation, name="withdraw-invitation"),
    path("audit/", views.audit_trail, name="audit"),
]
site_api = [
    path("join/", endpoints.Join.as_view(), name="join"),
    path("tokens/", endpoints.Tokens.as_view(), name="tokens"),
    path("tokens/<int:token_id>/", endpoints.OneToken.as_view(), name="token"),
    path("projects/", endpoints.Projects.as_view(), name="projects"),
]
api = [
    path("", endpoints.OneProject.as_view(), name="project"),
    path("members/", endpoints.Members.as_view(), name="members"),
    path("members/<int:member_id>/", endpoints.OneMember.as_view(), name="member"),
    path("invitations/", endpoints.Invitations.as_view(), name="invitations"),
    path("invitations/<int:invitation_id>/", endpoints.OneInvitation.as_view(), name="invitation"),
    path("audit/", endpoints.AuditTrail.as_view(), name="audit"),
]
