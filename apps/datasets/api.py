from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from chartsift.accounts.access import ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.datasets import comparison, exports, identified_exports, row_search, serializers, versions
from chartsift.apps.datasets.definitions import DatasetDefinition
from chartsift.apps.datasets.deidentification import sample_check
from chartsift.apps.datasets.formats import FORMATS
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.serializers import DatasetSerializer
from chartsift.apps.datasets.validation import default_questions
from chartsift.web.concurrency import one_save_at_a_time, refuse_stale


def _files(*formats: str, status: int = 200) -> dict[Any, Any]:
    return {(status, FORMATS[name].media_type.partition(";")[0]): OpenApiTypes.BINARY for name in formats}


class DatasetReaderView(ProjectView):
    rights = (Right.DATASETS,)
    serializer_class = DatasetSerializer

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # A file's address names its format.

    def row_query(self) -> dict[str, Any]:
        asked = self.validated_query(serializers.DatasetRowQuerySerializer)
        return {"query": asked["q"], "start": asked["cursor"], "limit": asked["limit"]}

    def page_response(self, rows: list[dict[str, Any]], cursor: int | None) -> Response:
        following = cursor and replace_query_param(self.request.build_absolute_uri(), "cursor", cursor)
        return Response({"next": following, "results": rows})


class DatasetManagerView(DatasetReaderView):
    rights = (Right.MANAGE,)

    def valid_edit(self, serializer_class: Any, dataset_id: int) -> dict[str, Any]:
        sent = self.validated_body(serializer_class)
        refuse_stale(sent.pop("etag", ""), DatasetSerializer().get_etag(versions.get_dataset(self.member, dataset_id)))
        return sent


class DatasetList(DatasetReaderView, generics.ListAPIView[Dataset]):
    """The datasets that you may read."""

    def get_queryset(self) -> QuerySet[Dataset]:
        return Dataset.objects.visible_to(self.member).prefetch_related("readers")

    @extend_schema(request=serializers.NewDatasetSerializer, responses={201: DatasetSerializer})
    def post(self, request: Request) -> Response:
        """Freeze a dataset, as a manager. Poll it until its state is `frozen`, `preview` or `failed`."""
        self.member.require(Right.MANAGE)
        chosen = self.validated_body(serializers.NewDatasetSerializer)
        named = {name: chosen.pop(name) for name in ("name", "description", "query", "accepts_wider_search")}
        chosen.setdefault("questions", default_questions(form_of(self.member.project_id), chosen["unit"]))
        dataset = versions.create_dataset(self.member, definition=DatasetDefinition(**chosen), **named)
        return self.respond(dataset, status=201)


class DatasetDetail(DatasetReaderView):
    def get(self, request: Request, dataset_id: int) -> Response:
        """A dataset's state and description."""
        return self.respond(versions.get_dataset(self.member, dataset_id))


class DataSheet(DatasetReaderView):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, dataset_id: int) -> Response:
        """The data sheet: exclusions, splits, columns, guidelines, agreement, models and de-identification."""
        dataset = versions.get_frozen(self.member, dataset_id)
        cited = {name: getattr(dataset, name) for name in ("name", "version", "description", "checksum", "frozen_at")}
        return Response(cited | dataset.sheet | {"sample_check": sample_check.summary(dataset)})


class DatasetDownload(DatasetReaderView):
    @extend_schema(
        operation_id="datasets_download",
        parameters=[
            OpenApiParameter("extension", location="path", enum=list(FORMATS)),
            OpenApiParameter("Range", location="header", description="To resume, as in bytes=1000-"),
        ],
        responses=_files(*FORMATS) | _files(*FORMATS, status=206) | {304: None, 416: None},
    )
    def get(self, request: Request, dataset_id: int, extension: str) -> HttpResponseBase:
        """The ETag is the file's SHA-256. A large file in a format that nobody has asked for yet answers 409 until a
        job has written it."""
        return exports.download(self.member, dataset_id, extension, request._request)


class DatasetRows(DatasetReaderView):
    @extend_schema(parameters=[serializers.DatasetRowQuerySerializer], responses=serializers.DatasetRowsSerializer)
    def get(self, request: Request, dataset_id: int) -> Response:
        """A dataset's rows, a page at a time."""
        page = row_search.read_rows(self.member, dataset_id, **self.row_query())
        return self.page_response(page.rows, page.next)


class DatasetComparison(DatasetReaderView):
    serializer_class = serializers.DatasetComparisonSerializer  # type: ignore[assignment]

    def get(self, request: Request, dataset_id: int, earlier_id: int) -> Response:
        """What changes in going from the version `earlier_id` to this one."""
        return self.respond(comparison.compare(self.member, earlier_id, dataset_id))


class DatasetRelease(DatasetManagerView):
    @extend_schema(request=serializers.DatasetReleaseSerializer)
    @one_save_at_a_time
    def put(self, request: Request, dataset_id: int) -> Response:
        """Name the researchers who may read the dataset."""
        researchers = self.valid_edit(serializers.DatasetReleaseSerializer, dataset_id)["researchers"]
        return self.respond(versions.release(self.member, dataset_id, researchers))


class DatasetWithdrawal(DatasetManagerView):
    @extend_schema(request=None)
    def post(self, request: Request, dataset_id: int) -> Response:
        """Delete its files for good."""
        return self.respond(versions.withdraw(self.member, dataset_id))


class PseudonymKey(DatasetManagerView):
    @extend_schema(responses=_files("csv"))
    def get(self, request: Request, dataset_id: int) -> HttpResponseBase:
        """Links the dataset's pseudonyms to record numbers and documents. Each download is audited."""
        return identified_exports.pseudonym_key(self.member, dataset_id)


class SearchSpreadsheet(DatasetManagerView):
    @extend_schema(parameters=[serializers.SpreadsheetQuerySerializer], responses=_files("xlsx", "csv"))
    def get(self, request: Request) -> HttpResponseBase:
        """An identified table of what a search finds. Each download is audited."""
        asked = self.validated_query(serializers.SpreadsheetQuerySerializer)
        definition = identified_exports.spreadsheet_definition(self.member, asked["columns"] or (), asked["level"])
        return identified_exports.spreadsheet(self.member, asked["q"], definition, asked["format"])
