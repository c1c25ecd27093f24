from django.urls import path

from chartsift.apps.annotation.review import agreement_pages
from chartsift.apps.annotation.review import api as endpoints
from chartsift.apps.annotation.review import pages as views

pages = [
    path("review/", views.review_list, name="review"),
    path("review/<int:subject_id>/", views.case_page, name="case"),
    path("agreement/", agreement_pages.agreement_page, name="agreement"),
    path("agreement/<str:key>/", agreement_pages.agreement_page, name="agreement"),
    path("agreement/<str:key>/documents/", agreement_pages.confusion_cell_page, name="agreement-cell"),
]
api = [
    path("subjects/", endpoints.SubjectList.as_view(), name="subjects"),
    path("subjects/<int:subject_id>/", endpoints.SubjectDetail.as_view(), name="case"),
    path("subjects/<int:subject_id>/adjudication/", endpoints.Adjudicate.as_view(), name="adjudicate"),
    path("subjects/<int:subject_id>/return/", endpoints.ReturnToAnnotator.as_view(), name="return"),
    path("subjects/<int:subject_id>/comments/", endpoints.SubjectComments.as_view(), name="subject-comments"),
    path("subjects/<int:subject_id>/state/", endpoints.SetState.as_view(), name="subject-state"),
    path("subjects/<int:subject_id>/check/", endpoints.SetGoldStandard.as_view(), name="subject-check"),
    path("subjects/<int:subject_id>/dispute/", endpoints.DisputeFact.as_view(), name="dispute"),
    path("agreement/<str:key>/", endpoints.QuestionAgreement.as_view(), name="agreement"),
]
