from django.urls import path

from chartsift.apps.charts.patients import api as endpoints
from chartsift.apps.charts.patients import filing
from chartsift.apps.charts.patients import pages as views

pages = [
    path("patients/", views.patient_list, name="patients"),
    path("patients/<int:patient_id>/", views.chart_page, name="patient"),
    path("patients/<int:patient_id>/details/", views.details_page, name="patient-details"),
    path("documents/<int:document_id>/filing/", filing.refile, name="refile"),
]
api = [
    path("patients/", endpoints.Patients.as_view(), name="patients"),
    path("patients/<int:patient_id>/", endpoints.OnePatient.as_view(), name="patient"),
    path("patients/<int:patient_id>/mine/", endpoints.Mine.as_view(), name="my-patient"),
    path("patients/<int:patient_id>/merges/", endpoints.Merges.as_view(), name="merges"),
    path("patients/<int:patient_id>/merges/<int:merged_id>/", endpoints.OneMerge.as_view(), name="patient-merge"),
    path("documents/<int:document_id>/filing/", endpoints.Refiling.as_view(), name="refile"),
]
