from django.urls import path

from chartsift.apps.annotation.workbench import api as endpoints
from chartsift.apps.annotation.workbench import pages as views

pages = [
    path("label/", views.label, name="label"),
    path("label/<int:assignment_id>/", views.label, name="label-item"),
    path("my-answers/", views.my_answers, name="my-answers"),
]
api = [
    path("assignments/", endpoints.OwnAssignments.as_view(), name="assignments"),
    path("queue/why-empty/", endpoints.EmptyQueueReason.as_view(), name="why-empty"),
    path("questions/<str:key>/try-value/", endpoints.ParseValue.as_view(), name="try-value"),
    path("questions/<str:key>/selection/", endpoints.ReadSelection.as_view(), name="selection"),
    path("questions/<str:key>/find-evidence/", endpoints.FindEvidence.as_view(), name="find-evidence"),
]
