from django.urls import path

from chartsift.apps.search.browsing import api as endpoints
from chartsift.apps.search.browsing import document_page
from chartsift.apps.search.browsing import pages as views

pages = [
    path("documents/", views.documents, name="documents"),
    path("documents/facets/", views.facets, name="facets"),
    path("documents/gaps/", views.gaps, name="gaps"),
    path("documents/saved/", views.save, name="save-search"),
    path("documents/saved/<int:search_id>/delete/", views.delete, name="delete-search"),
    path("documents/list/", views.patient_list, name="patient-list"),
    path("documents/<int:document_id>/", document_page.document, name="document"),
    path("progress/batches/new/", views.new_batch, name="new-batch"),
]
api = [
    path("documents/", endpoints.Documents.as_view(), name="documents"),
    path("documents/<int:document_id>/", endpoints.OneDocument.as_view(), name="document"),
    path("search/", endpoints.PostedSearch.as_view(), name="search"),
    path("search/patients/", endpoints.Patients.as_view(), name="search-patients"),
    path("search/facets/", endpoints.Facets.as_view(), name="facets"),
    path("search/completions/", endpoints.Completions.as_view(), name="completions"),
    path("search/lists/", endpoints.PatientLists.as_view(), name="patient-lists"),
    path("search/batches/", endpoints.NewBatch.as_view(), name="new-batch"),
    path("search/saved/", endpoints.SavedSearches.as_view(), name="saved-searches"),
    path("search/saved/<int:search_id>/", endpoints.OneSavedSearch.as_view(), name="saved-search"),
]
