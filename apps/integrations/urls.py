from django.urls import path

from chartsift.apps.integrations import connection_views, feed_api
from chartsift.apps.integrations.alerts import views as alerts
from chartsift.apps.integrations.delivery import views as delivery
from chartsift.apps.integrations.labelling_tools import views as labelling_tools
from chartsift.apps.integrations.redcap import views as redcap
from chartsift.apps.integrations.webhooks import views as webhooks

pages = [
    path("settings/other-tools/", labelling_tools.interchange_page, name="interchange"),
    path("settings/other-tools/redcap/", redcap.redcap_page, name="redcap"),
    path("settings/connections/", connection_views.connections_page, name="connections"),
    path("settings/connections/<int:connection_id>/", connection_views.act_on_connection, name="connection"),
    path("settings/connections/escalation/", alerts.escalation_page, name="escalation"),
    path("settings/connections/fhir/", delivery.fhir_settings_page, name="fhir-delivery"),
    path("settings/connections/webhooks/", webhooks.new_webhook_page, name="new-webhook"),
    path("settings/connections/webhooks/<int:webhook_id>/", webhooks.webhook_page, name="webhook"),
    path("alerts/", alerts.alerts_page, name="alerts"),
    path("alerts/<int:alert_id>/", alerts.open_alert, name="alert"),
]
api = [
    path("interchange/", labelling_tools.ImportProject.as_view(), name="import-project"),
    path("interchange/redcap/", redcap.ImportRedcap.as_view(), name="import-redcap"),
    path("interchange/label-studio/tasks/", labelling_tools.LabelStudioTasks.as_view(), name="label-studio-tasks"),
    path("interchange/label-studio/config/", labelling_tools.LabelStudioConfig.as_view(), name="label-studio-config"),
    path("alerts/", alerts.AlertList.as_view(), name="alerts"),
    path("alerts/read/", alerts.MarkAlertsRead.as_view(), name="read-alerts"),
    path("alerts/preferences/", alerts.AlertPreferencesView.as_view(), name="alert-preferences"),
    path("settings/escalation/", alerts.EscalationView.as_view(), name="escalation"),
    path("settings/fhir-delivery/", delivery.FhirSettingsView.as_view(), name="fhir-delivery"),
    path("mail/deliveries/values/", delivery.SendValues.as_view(), name="send-values"),
    path("changes/", feed_api.ChangeFeed.as_view(), name="changes"),
    path("connections/", connection_views.ConnectionList.as_view(), name="connections"),
    path("connections/<int:connection_id>/", connection_views.RemoveConnection.as_view(), name="connection"),
    path("connections/<int:connection_id>/test/", connection_views.TryConnection.as_view(), name="test-connection"),
    path("connections/<int:connection_id>/resume/", connection_views.ResumeConnection.as_view(), name="resume"),
    path("webhooks/", webhooks.WebhookList.as_view(), name="webhooks"),
    path("webhooks/<int:webhook_id>/", webhooks.WebhookDetail.as_view(), name="webhook"),
    path("webhooks/<int:webhook_id>/secret/", webhooks.WebhookSecret.as_view(), name="webhook-secret"),
    path("webhooks/<int:webhook_id>/messages/", webhooks.WebhookLog.as_view(), name="webhook-messages"),
    path("webhooks/<int:webhook_id>/replay/", webhooks.ReplayWebhook.as_view(), name="replay-webhook"),
]
