from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics
from rest_framework.authentication import SessionAuthentication
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts import audit
from chartsift.accounts.access import ManagerView, ProjectView
from chartsift.accounts.auth.upload_passes import UploadPassAuthentication, next_pass
from chartsift.accounts.roles import Right
from chartsift.accounts.tokens import TokenAuthentication
from chartsift.apps.documents import downloads
from chartsift.apps.documents.importing import serializers, upload_status, uploads
from chartsift.apps.documents.importing.serializers import TableMappingSerializer, UploadSerializer, preview_json
from chartsift.apps.documents.models import Document, Page, Problem, ReadingSettings, Upload
from chartsift.apps.documents.reading_settings import change_settings
from chartsift.web.concurrency import one_save_at_a_time
from chartsift.web.serializers import reply_of


class UploadView(ProjectView):
    rights = (Right.UPLOAD,)
    serializer_class: Any = UploadSerializer

    @property
    def upload(self) -> Upload:
        return uploads.find(self.member, self.kwargs["upload_id"])

    def summary(self, upload: Upload, status: int = 200) -> Response:
        return Response(UploadSerializer(upload_status.summaries(self.member, [upload])[0]).data, status=status)


class Uploads(UploadView):
    authentication_classes = [TokenAuthentication, UploadPassAuthentication, SessionAuthentication]
    parser_classes = [MultiPartParser]

    def finalize_response(self, request: Request, response: Response, *args: Any, **parts: Any) -> Response:
        if request.method == "POST" and hasattr(self, "member"):
            self.headers |= next_pass(request)
        return super().finalize_response(request, response, *args, **parts)

    @extend_schema(parameters=[serializers.UploadFilterSerializer], responses=UploadSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Your uploads. A manager gets everyone's."""
        chosen = self.validated_query(serializers.UploadFilterSerializer)
        shown = self.paginate_queryset(Upload.objects.visible_to(self.member).filter(**chosen))
        summaries = upload_status.summaries(self.member, shown or [])
        return self.get_paginated_response([UploadSerializer(summary).data for summary in summaries])

    @extend_schema(request=serializers.NewUploadSerializer, responses={201: UploadSerializer})
    def post(self, request: Request) -> Response:
        """Send one file. Once this answers the file is safe, and workers read it."""
        sent = self.validated_body(serializers.NewUploadSerializer)
        if "patient" in sent:
            sent["patient"] = uploads.get_patient(self.member, sent["patient"])
        return self.summary(uploads.receive(self.member, **{"name": sent["file"].name, **sent}), status=201)


class OneUpload(UploadView):
    def get(self, request: Request, upload_id: int) -> Response:
        """How far an upload has got, and what came of it."""
        return self.summary(self.upload)


class Cancel(UploadView):
    @extend_schema(request=None)
    def post(self, request: Request, upload_id: int) -> Response:
        """Stop reading it. What has been filed and read stays."""
        uploads.cancel(self.member, self.upload)
        return self.summary(self.upload)


class Retry(UploadView):
    @extend_schema(request=None)
    def post(self, request: Request, upload_id: int) -> Response:
        """Go on from where it stopped, and try its failed pages again."""
        uploads.retry(self.member, self.upload)
        return self.summary(self.upload)


class UploadPreview(UploadView):
    serializer_class = serializers.TablePreviewSerializer

    def get(self, request: Request, upload_id: int) -> Response:
        """A table's first rows under its mapping, or else under the proposed one."""
        audit.record_shown(self.member, "upload.previewed", self.upload)
        return Response(preview_json(uploads.try_mapping(self.member, self.upload)))

    @extend_schema(request=TableMappingSerializer)
    def post(self, request: Request, upload_id: int) -> Response:
        """The same under another mapping. Nothing is imported."""
        upload = self.upload
        audit.record_shown(self.member, "upload.previewed", upload)
        sent = self.validated_body(TableMappingSerializer)
        return Response(preview_json(uploads.try_mapping(self.member, upload, **sent)))


class UploadMapping(UploadView):
    @extend_schema(request=TableMappingSerializer)
    def put(self, request: Request, upload_id: int) -> Response:
        """Import a table under this mapping."""
        uploads.map_columns(self.member, self.upload, **self.validated_body(TableMappingSerializer))
        return self.summary(self.upload)


class Problems(UploadView, generics.ListAPIView[Problem]):
    """The rows, messages and packed files that were left out or taken with a warning."""

    serializer_class = serializers.UploadProblemSerializer

    def get_queryset(self) -> QuerySet[Problem]:
        audit.record_shown(self.member, "upload.viewed", self.upload)
        return upload_status.problems(self.upload)


class TroubledPages(UploadView, generics.ListAPIView[Page]):
    """The pages that failed, were read poorly, or are blank."""

    serializer_class = serializers.TroubledPageSerializer

    def get_queryset(self) -> QuerySet[Page]:
        return upload_status.troubled_pages(self.upload)


class Documents(UploadView, generics.ListAPIView[Document]):
    """The documents that it added."""

    rights = (Right.BROWSE,)
    serializer_class = serializers.UploadedDocumentSerializer

    def get_queryset(self) -> QuerySet[Document]:
        return upload_status.documents(self.member, self.upload)


class UploadFile(ManagerView):
    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def get(self, request: Request, upload_id: int) -> FileResponse:
        """The file as it arrived."""
        return downloads.original_file(self.member, upload_id)


class SearchablePdf(ProjectView):
    rights = (Right.BROWSE,)

    @extend_schema(
        parameters=[OpenApiParameter("pages", description="Such as `1-3,7`. By default, all.")],
        responses={(200, "application/pdf"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, document_id: int) -> FileResponse:
        """The document's pages, with their words laid invisibly over them."""
        return downloads.searchable_pdf(self.member, document_id, request.query_params.getlist("pages"))


class ReadAgain(ManagerView):
    serializer_class = serializers.ReadAgainSerializer

    @extend_schema(responses={202: reply_of("PageCount", pages=int)})
    def post(self, request: Request) -> Response:
        """Give pages new readings. Spans in the older ones stay as they are."""
        return Response({"pages": uploads.read_again(self.member, **self.validated_body())}, status=202)


class Settings(ManagerView):
    serializer_class = serializers.ReadingSettingsSerializer

    def get(self, request: Request) -> Response:
        """How the project's scans and dates are read."""
        return self.respond(ReadingSettings.of(self.member.project_id))

    @one_save_at_a_time
    def patch(self, request: Request) -> Response:
        """Pages that have been read keep their text until they are read again."""
        sent = self.validated_body(instance=ReadingSettings.of(self.member.project_id), partial=True)
        return self.respond(change_settings(self.member, **sent))
