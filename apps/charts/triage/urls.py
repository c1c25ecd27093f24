from django.urls import path

from chartsift.apps.charts.triage import api as endpoints
from chartsift.apps.charts.triage import views

pages = [
    path("inbox/", views.inbox_page, name="inbox"),
    path("inbox/rules/", views.rule_page, name="new-triage-rule"),
    path("inbox/rules/<int:rule_id>/", views.rule_page, name="triage-rule"),
    path("documents/<int:document_id>/triage/", views.controls, name="triage-controls"),
]
api = [
    path("inbox/", endpoints.InboxView.as_view(), name="inbox"),
    path("triage-rules/", endpoints.TriageRuleListView.as_view(), name="triage-rules"),
    path("triage-rules/<int:rule_id>/", endpoints.TriageRuleView.as_view(), name="triage-rule"),
    path("documents/<int:document_id>/seen/", endpoints.SeenView.as_view(), name="seen"),
    path("documents/<int:document_id>/sign-off/", endpoints.SignOffView.as_view(), name="sign-off"),
]
