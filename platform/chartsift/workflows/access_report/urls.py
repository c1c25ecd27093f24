from django.urls import path

from chartsift.web.paging import rows_listed
from chartsift.workflows.access_report import lists, views

rows_listed.connect(lists.note_list)

pages = [path("patients/<int:patient_id>/seen-by/", views.seen_by, name="seen-by")]
api = [
    path("patients/<int:patient_id>/seen-by/", views.SeenBy.as_view(), name="seen-by"),
    path("patients/<int:patient_id>/audit/", views.PatientTrail.as_view(), name="patient-audit"),
]
