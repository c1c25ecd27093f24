from django.urls import path

from chartsift.apps.access_report import views

pages = [path("patients/<int:patient_id>/seen-by/", views.seen_by, name="seen-by")]
api = [
    path("patients/<int:patient_id>/seen-by/", views.SeenBy.as_view(), name="seen-by"),
    path("patients/<int:patient_id>/audit/", views.PatientTrail.as_view(), name="patient-audit"),
]
