from django.urls import path

from chartsift.apps.erasure import api as endpoints
from chartsift.apps.erasure import views

pages = [
    path("patients/<int:patient_id>/erase/", views.erase_page, name="erase-patient"),
    path("settings/erasures/", views.erasures_page, name="erasures"),
    path("settings/erasures/<int:erasure_id>/retry/", views.retry, name="retry-erasure"),
]
api = [
    path("patients/<int:patient_id>/erasure/", endpoints.PatientErasureView.as_view(), name="patient-erasure"),
    path("erasures/", endpoints.ErasureListView.as_view(), name="erasures"),
    path("erasures/<int:erasure_id>/", endpoints.ErasureDetailView.as_view(), name="erasure"),
    path("erasures/<int:erasure_id>/retry/", endpoints.RetryErasureView.as_view(), name="retry-erasure"),
]
