from django.urls import path

from chartsift.apps.annotation.vocabularies import api as endpoints
from chartsift.apps.annotation.vocabularies import pages as views

pages = [
    path("vocabularies/", views.vocabulary_list, name="vocabularies"),
    path("vocabularies/<int:vocabulary_id>/", views.one_vocabulary, name="vocabulary"),
    path("vocabularies/<int:vocabulary_id>/terms/new/", views.one_term, name="term"),
    path("vocabularies/<int:vocabulary_id>/terms/<int:term_id>/", views.one_term, name="term"),
]
api = [
    path("vocabularies/", endpoints.Vocabularies.as_view(), name="vocabularies"),
    path("vocabularies/<int:vocabulary_id>/", endpoints.OneVocabulary.as_view(), name="vocabulary"),
    path("vocabularies/<int:vocabulary_id>/terms/", endpoints.Terms.as_view(), name="terms"),
    path("vocabularies/<int:vocabulary_id>/terms/<int:term_id>/", endpoints.OneTerm.as_view(), name="term"),
    path("questions/<str:key>/terms/", endpoints.Completions.as_view(), name="completions"),
]
