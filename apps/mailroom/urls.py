from django.urls import path

from chartsift.apps.mailroom import api as endpoints
from chartsift.apps.mailroom import pages as views

pages = [
    path("mail/", views.waiting, name="mail"),
    path("mail/filed/", views.filed, name="filed-mail"),
    path("mail/count/", views.daily_count, name="mail-count"),
    path("mail/outbound/", views.outbound, name="outbound"),
    path("mail/set-aside/", views.set_aside, name="set-aside"),
    path("mail/dismiss/", views.dismiss, name="dismiss-mail"),
    path("mail/next/", views.take_next, name="next-fax"),
    path("mail/take-in/", views.split_or_join, name="take-in"),
    path("mail/<int:fax_id>/", views.fax_detail, name="fax"),
    path("settings/mail/", views.settings, name="mail-settings"),
]
api = [
    path("mail/faxes/", endpoints.FaxList.as_view(), name="faxes"),
    path("mail/next/", endpoints.NextFax.as_view(), name="next-fax"),
    path("mail/faxes/<int:fax_id>/", endpoints.FaxDetail.as_view(), name="fax"),
    path("mail/faxes/<int:fax_id>/hold/", endpoints.FaxLease.as_view(), name="hold-fax"),
    path("mail/faxes/<int:fax_id>/draft/", endpoints.FaxDraft.as_view(), name="fax-draft"),
    path("mail/faxes/<int:fax_id>/proposals/", endpoints.FaxProposals.as_view(), name="fax-proposals"),
    path("mail/faxes/<int:fax_id>/patients/", endpoints.FaxPatients.as_view(), name="fax-patients"),
    path("mail/faxes/<int:fax_id>/file/", endpoints.FileFax.as_view(), name="file-fax"),
    path("mail/dates/", endpoints.ParseDate.as_view(), name="typed-dates"),
    path("mail/count/", endpoints.DailyCount.as_view(), name="mail-count"),
    path("mail/deliveries/", endpoints.DeliveryList.as_view(), name="deliveries"),
    path("mail/deliveries/retry/", endpoints.RetryDeliveries.as_view(), name="retry-deliveries"),
    path("mail/deliveries/unsent/", endpoints.SendUnsent.as_view(), name="send-unsent"),
    path("mail/deliveries/resume/", endpoints.ResumeDeliveries.as_view(), name="resume-deliveries"),
    path("mail/deliveries/<int:delivery_id>/doubt/", endpoints.ConfirmDelivery.as_view(), name="delivery-doubt"),
    path("settings/mail/", endpoints.MailSettingsView.as_view(), name="mail-settings"),
]
