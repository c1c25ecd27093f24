from django.urls import path

from chartsift.apps.annotation.vocabularies import api as endpoints
from chartsift.apps.annotation.vocabularies import pages as views

pages = [
    path("vocabularies/", views.vocabulary_list, name="vocabularies"),
    path("vocabularies/<int:vocabulary_id>/", views.vocabulary_detail, name="vocabulary"),
    path("vocabularies/<int:vocabulary_id>/terms/new/", views.term_detail, name="term"),
    path("vocabularies/<int:vocabulary_id>/terms/<int:term_id>/", views.term_detail, name="term"),
]
api = [
    path("vocabularies/", endpoints.VocabularyList.as_view(), name="vocabularies"),
    path("vocabularies/<int:vocabulary_id>/", endpoints.VocabularyDetail.as_view(), name="vocabulary"),
    path("vocabularies/<int:vocabulary_id>/terms/", endpoints.TermList.as_view(), name="terms"),
    path("vocabularies/<int:vocabulary_id>/terms/<int:term_id>/", endpoints.TermDetail.as_view(), name="term"),
    path("questions/<str:key>/terms/", endpoints.TermCompletions.as_view(), name="completions"),
]
