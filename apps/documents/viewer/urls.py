from django.urls import path

from chartsift.apps.documents.viewer import api as endpoints

api = [
    path("documents/<int:document_id>/outline/", endpoints.Outline.as_view(), name="outline"),
    path("documents/<int:document_id>/find/", endpoints.Find.as_view(), name="find"),
    path("documents/<int:document_id>/pages/", endpoints.PageRange.as_view(), name="pages"),
    path("documents/<int:document_id>/pages/<int:number>/image/", endpoints.Scan.as_view(), name="scan"),
    path("documents/<int:document_id>/pages/<int:number>/thumbnail/", endpoints.Thumbnail.as_view(), name="thumbnail"),
    path("documents/<int:document_id>/readings/<int:reading_id>/", endpoints.OneReading.as_view(), name="reading"),
]
