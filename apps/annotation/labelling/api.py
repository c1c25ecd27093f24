from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.labelling import assignments, queue
from chartsift.apps.annotation.models import Assignment
from chartsift.apps.annotation.serializers import (
    AnswersField,
    CalculationSerializer,
    CommentSerializer,
    DraftField,
    ShownSuggestionSerializer,
)
from chartsift.web.serializers import id_field

MAX_SECONDS = 24 * 60 * 60


class ChartEntrySerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    title = serializers.CharField()
    clinical_date = serializers.DateField(allow_null=True)


class AssignmentSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(Assignment.State.choices)
    version = serializers.IntegerField(help_text="Send it with each write, so that a stale one is refused.")
    document = serializers.IntegerField(allow_null=True, help_text="For a patient, the first of `chart`.")
    patient = serializers.IntegerField(allow_null=True, help_text="If the questions are about a patient.")
    chart = ChartEntrySerializer(many=True, help_text="That patient's documents, in date order.")
    page = serializers.IntegerField(allow_null=True, help_text="The page's number, if the questions are about one.")
    is_blind = serializers.BooleanField()
    note = serializers.CharField(help_text="Why it was returned or sent back.")
    comments = CommentSerializer(many=True, help_text="Your own, and reviewers' to you.")
    form_version = serializers.UUIDField()
    questions = serializers.ListField(child=serializers.CharField(), help_text="The keys of those to answer.")
    answers = AnswersField(help_text="Your own.")
    suggestions = serializers.DictField(child=ShownSuggestionSerializer())
    calculations = serializers.DictField(child=CalculationSerializer(), help_text="For the questions with a formula.")
    shown = serializers.CharField(help_text="Send it back with the answer, to record the suggestions shown.")
    draft = DraftField(allow_null=True)
    draft_version = serializers.IntegerField()


class OpenAssignmentsSerializer(serializers.Serializer[Any]):
    holding = serializers.ListField(
        child=serializers.IntegerField(),
        max_length=50,
        default=list,
        write_only=True,
        help_text="Assignment ids to skip.",
    )


class PrefetchSerializer(OpenAssignmentsSerializer):
    document = serializers.IntegerField(read_only=True, allow_null=True, help_text="Null when nothing is left for you.")
    page = serializers.IntegerField(read_only=True, allow_null=True)


class NextSerializer(OpenAssignmentsSerializer):
    next = AssignmentSerializer(read_only=True, allow_null=True, help_text="Null when nothing is left for you.")


class TakeSerializer(serializers.Serializer[Any]):
    patient = id_field(source="patient_id", required=False)
    document = id_field(source="document_id", required=False)
    page = id_field(allow_null=True, default=None)


class VersionSerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField()


class SubmitSerializer(VersionSerializer, NextSerializer):
    answers = AnswersField(write_only=True)
    shown = serializers.CharField(
        required=False, write_only=True, help_text="The item's `shown`. By default, the one from the last POST."
    )
    seconds = serializers.FloatField(min_value=0, max_value=MAX_SECONDS, required=False, write_only=True)
    request_id = serializers.UUIDField(required=False, write_only=True, help_text="An idempotency key for retries.")
    want_next = serializers.BooleanField(default=False, write_only=True, help_text="Also lease your next item.")


class DraftSerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField(write_only=True)
    draft_version = serializers.IntegerField()
    draft = DraftField(write_only=True, allow_null=True)


class CalculateSerializer(serializers.Serializer[Any]):
    answers = AnswersField(source="entries", write_only=True, help_text="Only those that replace a suggestion.")
    shown = serializers.CharField(write_only=True, help_text="The item's `shown`.")
    suggestions = serializers.DictField(child=ShownSuggestionSerializer(), read_only=True)
    calculations = serializers.DictField(child=CalculationSerializer(), read_only=True)


class FlagSerializer(serializers.Serializer[Any]):
    comment = serializers.CharField(max_length=2000)


class LabellingView(ProjectView):
    rights = (Right.LABEL,)

    def next(self, holding: list[int]) -> dict[str, Any] | None:
        assignment = queue.next_assignment(self.member, holding=holding)
        return assignments.present_assignment(self.member, assignment) if assignment else None


class NextAssignment(LabellingView):
    serializer_class = NextSerializer

    def post(self, request: Request) -> Response:
        """Get your next item. Until you answer or skip it, asking again gives the same one."""
        return Response({"next": self.next(self.validated_body()["holding"])})


class PrefetchAssignment(LabellingView):
    serializer_class = PrefetchSerializer

    def post(self, request: Request) -> Response:
        """Lease your next item, to preload its document. No value is shown, so it stays blind."""
        assignment = queue.next_assignment(self.member, **self.validated_body())
        subject = assignment.subject if assignment else None
        document_id = subject and next(iter(subject.document_ids()), None)
        return Response({"document": document_id, "page": subject.page.number if subject and subject.page else None})


class TakeAssignment(LabellingView):
    serializer_class = TakeSerializer

    @extend_schema(responses=AssignmentSerializer)
    def post(self, request: Request) -> Response:
        """Open a document that you were given before. Those who may browse can open any that needs an answer."""
        return Response(assignments.present_assignment(self.member, queue.take(self.member, **self.validated_body())))


class AssignmentDetail(LabellingView):
    serializer_class = AssignmentSerializer

    def get(self, request: Request, assignment_id: int) -> Response:
        """One of your items, with the newest suggestions."""
        mine = get_object_or_404(assignments.own_assignments(self.member).select_related("subject"), pk=assignment_id)
        return Response(assignments.present_assignment(self.member, mine, is_handed_out=False))


class AssignmentDraft(LabellingView):
    serializer_class = DraftSerializer

    def put(self, request: Request, assignment_id: int) -> Response:
        """Save a draft and renew the lease."""
        return Response({"draft_version": assignments.save_draft(self.member, assignment_id, **self.validated_body())})


class Calculate(LabellingView):
    serializer_class = CalculateSerializer

    def post(self, request: Request, assignment_id: int) -> Response:
        """Work out the formulas for unfinished answers. Nothing is saved."""
        return Response(assignments.calculate(self.member, assignment_id, **self.validated_body()))


class SubmitAnswers(LabellingView):
    serializer_class = SubmitSerializer

    def post(self, request: Request, assignment_id: int) -> Response:
        """Answer, or revise your answers. A question that you leave out keeps your earlier answer."""
        sent = self.validated_body()
        holding, want_next = sent.pop("holding"), sent.pop("want_next")
        assignment = assignments.submit(self.member, assignment_id, entries=sent.pop("answers"), **sent)
        return Response({"version": assignment.version, "next": self.next(holding) if want_next else None})


class UndoAnswers(LabellingView):
    serializer_class = VersionSerializer

    @extend_schema(responses=AssignmentSerializer)
    def post(self, request: Request, assignment_id: int) -> Response:
        """Undo your last submit. Undoing an edit restores the earlier answers. A first answer becomes a draft."""
        undone = assignments.undo(self.member, assignment_id, **self.validated_body())
        return Response(assignments.present_assignment(self.member, undone))


class SkipAssignment(LabellingView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, assignment_id: int) -> Response:
        """Give the item back to the queue, unanswered."""
        assignments.skip(self.member, assignment_id)
        return Response(status=204)


class RaiseFlag(LabellingView):
    serializer_class = FlagSerializer

    @extend_schema(responses={204: None})
    def post(self, request: Request, assignment_id: int) -> Response:
        """Hold the item until a reviewer has read your comment."""
        assignments.flag(self.member, assignment_id, **self.validated_body())
        return Response(status=204)


class AddComment(LabellingView):
    pagination_class = None
    serializer_class = CommentSerializer

    @extend_schema(responses=CommentSerializer(many=True))
    def post(self, request: Request, assignment_id: int) -> Response:
        """Send a comment to the reviewers without holding the item. Returns the comments that you may read."""
        thread = assignments.comment(self.member, assignment_id, **self.validated_body())
        return Response(CommentSerializer(thread, many=True).data)
