"""What a chart answers, through the API: results, medications, search, contents and chosen pages."""

from typing import Any

from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.apps.annotation.serializers import SpanSerializer
from chartsift.apps.charts.patients.api import PatientView
from chartsift.apps.charts.patients.chart import patient_of
from chartsift.apps.charts.patients.chart_search import PAGE_SIZE, ChartSearch, search_chart
from chartsift.apps.charts.patients.contents import contents_of
from chartsift.apps.documents import downloads
from chartsift.apps.documents.viewer.audited_access import open_document_part
from chartsift.apps.search.results import Unsearched
from chartsift.apps.search.serializers import AddedSynonymsSerializer, FoundSnippetSerializer, SearchQuerySerializer
from chartsift.web.serializers import IdField, serializer_for

REVEAL = [OpenApiParameter("reveal", bool)]


class ChartSourceSerializer(serializers.Serializer[Any]):
    document = serializers.IntegerField(source="document.pk")
    status = serializers.CharField(source="document.status", help_text="Its sender's, such as preliminary.")
    page = serializers.IntegerField(allow_null=True, help_text="It may be null in a document of one page.")
    title = serializers.CharField(help_text="Of the report within a long document, or else of the document.")
    date = serializers.DateField(allow_null=True)
    is_date_proposed = serializers.BooleanField(help_text="A model read the date from the page.")
    names_another_patient = serializers.BooleanField()


class ChartRowSerializer(serializers.Serializer[Any]):
    is_model = serializers.BooleanField(
        source="row.is_model", help_text="A model read it, and no person has confirmed it."
    )
    is_sent = serializers.BooleanField(source="row.is_sent", help_text="It is as an HL7 or FHIR observation gave it.")
    doubts = serializers.ListField(source="row.doubts", child=serializers.CharField())
    spans = SpanSerializer(source="row.fact.spans", many=True)
    report = ChartSourceSerializer(source="row.source")


class LabResultSerializer(ChartRowSerializer):
    value = serializers.CharField(help_text="Such as 1.62, <0.01 or Negative.")
    unit = serializers.CharField(help_text="The test's usual unit, where converting is certain.")
    printed = serializers.CharField(help_text="The value and unit before converting.")
    reference_range = serializers.CharField(help_text="In the printed unit.")
    flag = serializers.CharField()
    printed_on = serializers.CharField(help_text="If it has no date: when its page was printed, as written there.")
    collected = serializers.DateField(allow_null=True)
    date = serializers.DateField(allow_null=True, help_text="The collection date, or else the report's.")


class TestResultsSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    panel = serializers.CharField()
    latest = LabResultSerializer(many=True, help_text="Every value of the last collection date.")
    may_be_newer = LabResultSerializer(many=True, help_text="Other values that have no collection date.")
    results = LabResultSerializer(many=True, help_text="Newest first, with repeats.")


class IncompleteSerializer(serializers.Serializer[Any]):
    is_withheld = serializers.BooleanField(help_text="Some facts are left out, as you may yet label them blind.")


class FlowsheetSerializer(IncompleteSerializer):
    is_read = serializers.BooleanField(source="reads_results", help_text="The project has the questions.")
    missing_documents = serializers.ListField(
        source="without_results", child=IdField(), help_text="Not read for results yet, hidden or disputed."
    )
    tests = TestResultsSerializer(source="flowsheet", many=True)


class DrugMentionSerializer(ChartRowSerializer):
    dose = serializers.CharField()
    route = serializers.CharField()
    frequency = serializers.CharField()
    status = serializers.CharField(help_text="What this report says: taking, stopped, allergy, or empty.")


class MentionedDrugSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    mentions = DrugMentionSerializer(many=True, help_text="Newest first, with the undated last.")


class MentionedDrugsSerializer(IncompleteSerializer):
    is_read = serializers.BooleanField(source="reads_medications", help_text="The project has the questions.")
    missing_documents = serializers.ListField(
        source="without_medications", child=IdField(), help_text="Not read for medications yet, hidden or disputed."
    )
    mentioned = MentionedDrugSerializer(source="medications", many=True)


class ChartQuerySerializer(SearchQuerySerializer):
    synonyms = serializers.BooleanField(default=True, help_text="Also find the unquoted words' clinical synonyms.")
    offset = serializers.IntegerField(default=0, min_value=0, max_value=10**9)
    limit = serializers.IntegerField(default=PAGE_SIZE, min_value=1, max_value=1000)


class PageHitSerializer(serializers.Serializer[Any]):
    report = ChartSourceSerializer(source="source")
    snippets = FoundSnippetSerializer(many=True)
    more = serializers.IntegerField(help_text="Further matches on the page.")


class ChartResultsSerializer(serializers.Serializer[Any]):
    document_count = serializers.IntegerField()
    synonyms = AddedSynonymsSerializer(source="search.synonyms", many=True)
    unsearched = serializer_for(Unsearched)()
    next_offset = serializers.IntegerField(allow_null=True)
    results = PageHitSerializer(source="hits", many=True)


class ContentsEntrySerializer(serializers.Serializer[Any]):
    first_page = serializers.IntegerField()
    last_page = serializers.IntegerField()
    title = serializers.CharField()
    is_cover = serializers.BooleanField()
    date = serializers.DateField(source="clinical_date", allow_null=True)
    type = serializers.CharField(source="type.key", allow_null=True)
    other_patient_pages = serializers.ListField(child=serializers.IntegerField(), help_text="They name someone else.")


class ContentsSerializer(serializers.Serializer[Any]):
    is_pending = serializers.BooleanField(help_text="It is being made. Ask again shortly.")
    entries = ContentsEntrySerializer(many=True)


class FlowsheetView(PatientView):
    @extend_schema(parameters=REVEAL, responses=FlowsheetSerializer)
    def get(self, request: Request, patient_id: int) -> Response:
        """Their lab results by test."""
        return Response(FlowsheetSerializer(self.chart(patient_id)).data)


class MedicationsView(PatientView):
    @extend_schema(parameters=REVEAL, responses=MentionedDrugsSerializer)
    def get(self, request: Request, patient_id: int) -> Response:
        """The drugs that their documents mention. It is not a list of current medications."""
        return Response(MentionedDrugsSerializer(self.chart(patient_id)).data)


class ChartSearchView(PatientView):
    @extend_schema(parameters=[ChartQuerySerializer], responses=ChartResultsSerializer)
    def get(self, request: Request, patient_id: int) -> Response:
        """Each page of their documents that a search finds, newest first."""
        asked = self.validated_query(ChartQuerySerializer)
        search = ChartSearch(self.member, patient_of(self.member, patient_id), asked["q"], synonyms=asked["synonyms"])
        found = search_chart(search, offset=asked["offset"], limit=asked["limit"])
        return Response(ChartResultsSerializer(found).data)


class ChosenPagesView(PatientView):
    @extend_schema(
        parameters=[OpenApiParameter("pages", many=True, description="A document's id and its pages: `12:1-3,7`.")],
        responses={(200, "application/pdf"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, patient_id: int) -> FileResponse:
        """Pages of several of their documents, as one searchable PDF."""
        return downloads.patient_pdf(self.member, patient_id, request.query_params.getlist("pages"))


class ContentsView(PatientView):
    @extend_schema(responses=ContentsSerializer)
    def get(self, request: Request, document_id: int) -> Response:
        """The reports that models find in a document of four pages or more. No person has checked them."""
        document = open_document_part(self.member, document_id)
        return Response(ContentsSerializer(contents_of(self.member, [document])[document.pk]).data)
