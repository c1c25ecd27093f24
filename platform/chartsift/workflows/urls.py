from django.urls import path

from chartsift.workflows.interchange import views as interchange
from chartsift.workflows.overview import overview

pages = [
    path("overview/", overview, name="overview"),
    path("settings/other-tools/", interchange.interchange_page, name="interchange"),
]
api = [
    path("interchange/", interchange.ImportProject.as_view(), name="import-project"),
    path("interchange/label-studio/tasks/", interchange.LabelStudioTasks.as_view(), name="label-studio-tasks"),
    path("interchange/label-studio/config/", interchange.LabelStudioConfig.as_view(), name="label-studio-config"),
]
