from django.urls import path

from chartsift.apps.annotation.labelling import api as endpoints

api = [
    path("queue/next/", endpoints.Next.as_view(), name="next"),
    path("queue/prefetch/", endpoints.Prefetch.as_view(), name="prefetch"),
    path("queue/take/", endpoints.Take.as_view(), name="take"),
    path("assignments/<int:assignment_id>/", endpoints.OneAssignment.as_view(), name="assignment"),
    path("assignments/<int:assignment_id>/draft/", endpoints.Draft.as_view(), name="draft"),
    path("assignments/<int:assignment_id>/answers/", endpoints.Submit.as_view(), name="submit"),
    path("assignments/<int:assignment_id>/undo/", endpoints.Undo.as_view(), name="undo"),
    path("assignments/<int:assignment_id>/skip/", endpoints.Skip.as_view(), name="skip"),
    path("assignments/<int:assignment_id>/comments/", endpoints.AddComment.as_view(), name="assignment-comments"),
    path("assignments/<int:assignment_id>/flag/", endpoints.RaiseFlag.as_view(), name="flag"),
]
