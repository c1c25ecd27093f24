from django.urls import path

from chartsift.apps.documents.importing import api as endpoints
from chartsift.apps.documents.importing import mapping_page, reimport_views
from chartsift.apps.documents.importing import pages as views
from chartsift.apps.documents.viewer import api as viewer

pages = [
    path("uploads/", views.upload_list, name="uploads"),
    path("uploads/cancel/", views.cancel_all, name="cancel-uploads"),
    path("uploads/<int:upload_id>/", views.one_upload, name="upload"),
    path("uploads/<int:upload_id>/columns/", mapping_page.columns, name="upload-columns"),
    path("uploads/<int:upload_id>/changes/", reimport_views.changes_page, name="upload-changes"),
    path("uploads/<int:upload_id>/cancel/", views.cancel, name="cancel-upload"),
    path("uploads/<int:upload_id>/retry/", views.retry, name="retry-upload"),
    path("uploads/<int:upload_id>/file/", views.original, name="upload-file"),
    path("documents/<int:document_id>/pdf/", views.searchable_pdf, name="document-pdf"),
    path("read-again/", views.read_again, name="read-again"),
    path("settings/reading/", views.reading_settings, name="reading-settings"),
]
api = [
    path("uploads/", endpoints.Uploads.as_view(), name="uploads"),
    path("uploads/<int:upload_id>/", endpoints.OneUpload.as_view(), name="upload"),
    path("uploads/<int:upload_id>/cancel/", endpoints.Cancel.as_view(), name="cancel-upload"),
    path("uploads/<int:upload_id>/retry/", endpoints.Retry.as_view(), name="retry-upload"),
    path("uploads/<int:upload_id>/preview/", endpoints.UploadPreview.as_view(), name="upload-preview"),
    path("uploads/<int:upload_id>/mapping/", endpoints.UploadMapping.as_view(), name="upload-mapping"),
    path("uploads/<int:upload_id>/reread/", reimport_views.Reread.as_view(), name="upload-reread"),
    path("uploads/<int:upload_id>/reread/apply/", reimport_views.ApplyReread.as_view(), name="apply-reread"),
    path("uploads/<int:upload_id>/changes/", reimport_views.ChangeList.as_view(), name="upload-changes"),
    path("uploads/<int:upload_id>/problems/", endpoints.Problems.as_view(), name="upload-problems"),
    path("uploads/<int:upload_id>/troubled-pages/", endpoints.TroubledPages.as_view(), name="upload-troubled-pages"),
    path("uploads/<int:upload_id>/documents/", endpoints.Documents.as_view(), name="upload-documents"),
    path("uploads/<int:upload_id>/file/", endpoints.UploadFile.as_view(), name="upload-file"),
    path("documents/<int:document_id>/pdf/", endpoints.SearchablePdf.as_view(), name="document-pdf"),
    path("read-again/", endpoints.ReadAgain.as_view(), name="read-again"),
    path("settings/reading/", endpoints.Settings.as_view(), name="reading-settings"),
    path("documents/<int:document_id>/outline/", viewer.Outline.as_view(), name="outline"),
    path("documents/<int:document_id>/find/", viewer.Find.as_view(), name="find"),
    path("documents/<int:document_id>/pages/", viewer.PageRange.as_view(), name="pages"),
    path("documents/<int:document_id>/pages/<int:number>/image/", viewer.Scan.as_view(), name="scan"),
    path("documents/<int:document_id>/pages/<int:number>/thumbnail/", viewer.Thumbnail.as_view(), name="thumbnail"),
    path("documents/<int:document_id>/readings/<int:reading_id>/", viewer.OneReading.as_view(), name="reading"),
]
