from django.urls import path

from chartsift.apps.annotation.team import api as endpoints
from chartsift.apps.annotation.team import pages as views

pages = [
    path("settings/labelling/", views.settings_page, name="labelling-settings"),
    path("progress/", views.progress_page, name="progress"),
    path("progress/batches/<int:batch_id>/close/", views.close_batch, name="close-batch"),
]
api = [
    path("settings/labelling/", endpoints.LabellingSettingsView.as_view(), name="labelling-settings"),
    path("progress/", endpoints.LabellingProgress.as_view(), name="progress"),
    path("batches/", endpoints.BatchList.as_view(), name="batches"),
    path("batches/<int:batch_id>/", endpoints.BatchDetail.as_view(), name="batch"),
]
