from django.urls import path

from chartsift.apps.integrations import views

pages = [path("settings/other-tools/", views.interchange_page, name="interchange")]
api = [
    path("interchange/", views.ImportProject.as_view(), name="import-project"),
    path("interchange/label-studio/tasks/", views.LabelStudioTasks.as_view(), name="label-studio-tasks"),
    path("interchange/label-studio/config/", views.LabelStudioConfig.as_view(), name="label-studio-config"),
]
