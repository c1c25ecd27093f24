from django.urls import path

from chartsift.apps.erasure import api as endpoints
from chartsift.apps.erasure import pages as views

pages = [
    path("patients/<int:patient_id>/erase/", views.erase_page, name="erase-patient"),
    path("settings/erasures/", views.erasures_page, name="erasures"),
    path("settings/erasures/<int:erasure_id>/retry/", views.try_again, name="retry-erasure"),
]
api = [
    path("patients/<int:patient_id>/erasure/", endpoints.PatientErasure.as_view(), name="patient-erasure"),
    path("erasures/", endpoints.Erasures.as_view(), name="erasures"),
    path("erasures/<int:erasure_id>/", endpoints.OneErasure.as_view(), name="erasure"),
    path("erasures/<int:erasure_id>/retry/", endpoints.RetryErasure.as_view(), name="retry-erasure"),
]
