from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.apps.annotation.answer_values import serialize_value
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling.api import LabellingView
from chartsift.apps.annotation.models import Assignment
from chartsift.apps.annotation.questions.editing import get_question
from chartsift.apps.annotation.selections import read_selections
from chartsift.apps.annotation.serializers import MAX_VALUE_LENGTH, SpanSerializer, ValueSerializer
from chartsift.apps.annotation.validation import AnswerInput, InputParser, InputValue
from chartsift.apps.annotation.workbench import assignment_tabs
from chartsift.apps.annotation.workbench.empty_queue import REASONS, why_empty
from chartsift.apps.annotation.workbench.evidence_search import find_evidence
from chartsift.apps.documents.models import Document
from chartsift.web.serializers import id_field


class TabSerializer(serializers.Serializer[Any]):
    show = serializers.ChoiceField(list(assignment_tabs.TABS), default="done")


class OwnItemSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(Assignment.State.choices)
    document = serializers.IntegerField(source="subject.document_id", allow_null=True)
    patient = serializers.IntegerField(source="subject.patient_id", allow_null=True)
    title = serializers.CharField(source="subject")
    page = serializers.IntegerField(source="subject.page.number", allow_null=True)
    note = serializers.CharField(help_text="Why it was returned or sent back.")
    has_unread_comment = serializers.BooleanField()
    is_flagged = serializers.BooleanField()
    finished_at = serializers.DateTimeField(allow_null=True)
    seconds = serializers.FloatField()
    labels = serializers.SerializerMethodField(help_text='By the question\'s key. An empty list is "not stated".')

    def get_labels(self, item: Assignment) -> dict[str, list[str]]:
        return dict(self.context["labels"][item.subject_id])


class EmptyQueueSerializer(serializers.Serializer[Any]):
    reason = serializers.ChoiceField(list(REASONS))
    title = serializers.CharField()
    message = serializers.CharField()
    step = serializers.CharField(help_text="What to do next, at `url`.")
    url = serializers.CharField()


class ParsedValueSerializer(serializers.Serializer[Any]):
    value = serializers.CharField(max_length=MAX_VALUE_LENGTH)
    code = serializers.CharField(read_only=True)


class SelectionSerializer(serializers.Serializer[Any]):
    value = serializers.CharField()
    spans = SpanSerializer(many=True)


class EvidenceSearchSerializer(serializers.Serializer[Any]):
    value = serializers.CharField(max_length=MAX_VALUE_LENGTH, write_only=True)
    document = id_field(write_only=True)
    page = serializers.IntegerField(allow_null=True, default=None, write_only=True, help_text="Its number.")
    spans = SpanSerializer(many=True, read_only=True)


class OwnAssignments(LabellingView):
    @extend_schema(parameters=[TabSerializer], responses=OwnItemSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Your own items in one tab of My answers."""
        tab = self.validated_query(TabSerializer)["show"]
        items = list(self.paginate_queryset(assignment_tabs.assignments_in_tab(self.member, tab)) or [])
        labels = assignment_tabs.own_values(self.member, items)
        return self.get_paginated_response(OwnItemSerializer(items, many=True, context={"labels": labels}).data)


class EmptyQueueReason(LabellingView):
    serializer_class = EmptyQueueSerializer

    def get(self, request: Request) -> Response:
        """Why the queue has nothing for you."""
        return Response(why_empty(self.member))


class ParseValue(LabellingView):
    serializer_class = ParsedValueSerializer

    def post(self, request: Request, key: str) -> Response:
        """What a value would be stored as, or why it cannot be read. Nothing is saved."""
        form, question = form_of(self.member.project_id), get_question(self.member, key)
        parser = InputParser(question.project_id, form)
        value = serialize_value(form, parser.value(question, InputValue(self.validated_body()["value"])))
        return Response({"value": value["value"], "code": value["code"]})


class ReadSelection(LabellingView):
    @extend_schema(request=ValueSerializer, responses=SelectionSerializer)
    def post(self, request: Request, key: str) -> Response:
        """Parse selected text as a value: punctuation is trimmed, and a number gets its unit from the text."""
        form, question = form_of(self.member.project_id), get_question(self.member, key)
        sent = ValueSerializer(data=request.data)
        sent.is_valid(raise_exception=True)
        entries = {question.pk: AnswerInput([sent.validated_data])}
        [selection] = read_selections(form, Document.objects.visible_to(self.member), entries)[question.pk].values
        return Response(SelectionSerializer(selection).data)


class FindEvidence(LabellingView):
    serializer_class = EvidenceSearchSerializer

    def post(self, request: Request, key: str) -> Response:
        """Where a value may stand in a document, the likeliest place first. Nothing is saved."""
        spans = find_evidence(self.member, get_question(self.member, key), **self.validated_body())
        return Response({"spans": [vars(span) for span in spans]})
