from django.urls import path

from chartsift.apps.search import api as endpoints
from chartsift.apps.search import document_views, views

pages = [
    path("documents/", views.documents, name="documents"),
    path("documents/facets/", views.facets, name="facets"),
    path("documents/gaps/", views.missing_values, name="gaps"),
    path("documents/saved/", views.save, name="save-search"),
    path("documents/saved/<int:search_id>/delete/", views.delete, name="delete-search"),
    path("documents/list/", views.patient_list, name="patient-list"),
    path("documents/<int:document_id>/", document_views.document, name="document"),
    path("progress/batches/new/", views.new_batch, name="new-batch"),
]
api = [
    path("documents/", endpoints.DocumentSearchView.as_view(), name="documents"),
    path("documents/<int:document_id>/", endpoints.DocumentDetailView.as_view(), name="document"),
    path("search/", endpoints.PostedSearchView.as_view(), name="search"),
    path("search/patients/", endpoints.PatientSearchView.as_view(), name="search-patients"),
    path("search/facets/", endpoints.FacetsView.as_view(), name="facets"),
    path("search/completions/", endpoints.AutocompleteView.as_view(), name="completions"),
    path("search/lists/", endpoints.PastedListView.as_view(), name="patient-lists"),
    path("search/batches/", endpoints.NewBatchView.as_view(), name="new-batch"),
    path("search/saved/", endpoints.SavedSearchListView.as_view(), name="saved-searches"),
    path("search/saved/<int:search_id>/", endpoints.SavedSearchView.as_view(), name="saved-search"),
]
