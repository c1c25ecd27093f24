from django.urls import path

from chartsift.apps.charts.patients import api as patient_api
from chartsift.apps.charts.patients import chart_api, refiling
from chartsift.apps.charts.patients import views as patient_views
from chartsift.apps.charts.triage import api as triage_api
from chartsift.apps.charts.triage import views as triage_views

pages = [
    path("inbox/", triage_views.inbox_page, name="inbox"),
    path("inbox/rules/", triage_views.rule_page, name="new-triage-rule"),
    path("inbox/rules/<int:rule_id>/", triage_views.rule_page, name="triage-rule"),
    path("documents/<int:document_id>/triage/", triage_views.controls, name="triage-controls"),
    path("patients/", patient_views.patient_list, name="patients"),
    path("patients/<int:patient_id>/", patient_views.chart_page, name="patient"),
    path("patients/<int:patient_id>/details/", patient_views.details_page, name="patient-details"),
    path("patients/<int:patient_id>/pdf/", patient_views.chosen_pages, name="patient-pdf"),
    path("documents/<int:document_id>/contents/", patient_views.contents_panel, name="contents"),
    path("documents/<int:document_id>/filing/", refiling.refile, name="refile"),
]
api = [
    path("inbox/", triage_api.InboxView.as_view(), name="inbox"),
    path("triage-rules/", triage_api.TriageRuleListView.as_view(), name="triage-rules"),
    path("triage-rules/<int:rule_id>/", triage_api.TriageRuleView.as_view(), name="triage-rule"),
    path("documents/<int:document_id>/seen/", triage_api.SeenView.as_view(), name="seen"),
    path("documents/<int:document_id>/sign-off/", triage_api.SignOffView.as_view(), name="sign-off"),
    path("patients/", patient_api.PatientListView.as_view(), name="patients"),
    path("patients/<int:patient_id>/", patient_api.ChartView.as_view(), name="patient"),
    path("patients/<int:patient_id>/flowsheet/", chart_api.FlowsheetView.as_view(), name="flowsheet"),
    path("patients/<int:patient_id>/medications/", chart_api.MedicationsView.as_view(), name="medications"),
    path("patients/<int:patient_id>/search/", chart_api.ChartSearchView.as_view(), name="chart-search"),
    path("patients/<int:patient_id>/pdf/", chart_api.ChosenPagesView.as_view(), name="patient-pdf"),
    path("documents/<int:document_id>/contents/", chart_api.ContentsView.as_view(), name="contents"),
    path("patients/<int:patient_id>/mine/", patient_api.FollowPatientView.as_view(), name="my-patient"),
    path("patients/<int:patient_id>/merges/", patient_api.MergePatientsView.as_view(), name="merges"),
    path(
        "patients/<int:patient_id>/merges/<int:merged_id>/", patient_api.UndoMergeView.as_view(), name="patient-merge"
    ),
    path("documents/<int:document_id>/filing/", patient_api.RefileDocumentView.as_view(), name="refile"),
]
