from django.urls import path

from chartsift.apps.charts.patients import api as endpoints
from chartsift.apps.charts.patients import refiling, views

pages = [
    path("patients/", views.patient_list, name="patients"),
    path("patients/<int:patient_id>/", views.chart_page, name="patient"),
    path("patients/<int:patient_id>/details/", views.details_page, name="patient-details"),
    path("documents/<int:document_id>/filing/", refiling.refile, name="refile"),
]
api = [
    path("patients/", endpoints.PatientListView.as_view(), name="patients"),
    path("patients/<int:patient_id>/", endpoints.ChartView.as_view(), name="patient"),
    path("patients/<int:patient_id>/mine/", endpoints.FollowPatientView.as_view(), name="my-patient"),
    path("patients/<int:patient_id>/merges/", endpoints.MergePatientsView.as_view(), name="merges"),
    path("patients/<int:patient_id>/merges/<int:merged_id>/", endpoints.UndoMergeView.as_view(), name="patient-merge"),
    path("documents/<int:document_id>/filing/", endpoints.RefileDocumentView.as_view(), name="refile"),
]
