from django.urls import path

from chartsift.apps.annotation.labelling import api as endpoints

api = [
    path("queue/next/", endpoints.NextAssignment.as_view(), name="next"),
    path("queue/prefetch/", endpoints.PrefetchAssignment.as_view(), name="prefetch"),
    path("queue/take/", endpoints.TakeAssignment.as_view(), name="take"),
    path("assignments/<int:assignment_id>/", endpoints.AssignmentDetail.as_view(), name="assignment"),
    path("assignments/<int:assignment_id>/draft/", endpoints.AssignmentDraft.as_view(), name="draft"),
    path("assignments/<int:assignment_id>/calculations/", endpoints.Calculate.as_view(), name="calculate"),
    path("assignments/<int:assignment_id>/answers/", endpoints.SubmitAnswers.as_view(), name="submit"),
    path("assignments/<int:assignment_id>/undo/", endpoints.UndoAnswers.as_view(), name="undo"),
    path("assignments/<int:assignment_id>/skip/", endpoints.SkipAssignment.as_view(), name="skip"),
    path("assignments/<int:assignment_id>/comments/", endpoints.AddComment.as_view(), name="assignment-comments"),
    path("assignments/<int:assignment_id>/flag/", endpoints.RaiseFlag.as_view(), name="flag"),
]
