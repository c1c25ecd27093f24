from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.answer_values import Reply, serialize_reply
from chartsift.apps.annotation.models import Answer, Assignment, Fact, Subject
from chartsift.apps.annotation.review import adjudication, lists, subject_states
from chartsift.apps.annotation.review.agreement import AgreementRow, TrendStep
from chartsift.apps.annotation.review.agreement_pages import requested_agreement
from chartsift.apps.annotation.review.cases import ReviewCase, open_case
from chartsift.apps.annotation.review.disputes import dispute
from chartsift.apps.annotation.review.suggestion_reliance import Reliance, reliance_by_person
from chartsift.apps.annotation.serializers import AnswersField, CommentSerializer, ReplySerializer
from chartsift.web.serializers import MAX_ID, id_field, serializer_for


class AssigneeSerializer(serializers.Serializer[Assignment]):
    username = serializers.CharField(source="user.username")
    state = serializers.ChoiceField(Assignment.State.choices)


class SubjectSerializer(serializers.ModelSerializer[Subject]):
    page = serializers.IntegerField(source="page.number", allow_null=True)
    people = AssigneeSerializer(source="assignments", many=True)

    class Meta:
        model = Subject
        fields = ["id", "patient", "document", "page", "state", "reason"]
        fields += ["people_wanted", "is_audit", "is_check", "people"]


class SubjectFilterSerializer(serializers.Serializer[Any]):
    list = serializers.ChoiceField(list(lists.LISTS), default="", allow_blank=True)
    person = serializers.CharField(default="", help_text="Only those that this person or rater answered.")
    document = id_field(required=False)


class PastAnswerSerializer(ReplySerializer):
    id = serializers.IntegerField()
    question = serializers.CharField()
    by = serializers.CharField()
    role = serializers.ChoiceField(Answer.Role.choices)
    standing = serializers.ChoiceField(Answer.Standing.choices)
    revision = serializers.IntegerField()
    is_independent = serializers.BooleanField()
    took_suggestion = serializers.BooleanField()
    override_reason = serializers.CharField()
    seconds = serializers.FloatField(allow_null=True)
    created_at = serializers.DateTimeField()


class ConsensusSerializer(serializers.Serializer[Any]):
    answer = serializers.IntegerField()
    confidence = serializers.FloatField()


class ResolutionSerializer(ReplySerializer):
    state = serializers.ChoiceField(Fact.State.choices, allow_null=True)
    proposal = ConsensusSerializer(allow_null=True, help_text="The consensus of three or more raters.")


class CaseSerializer(SubjectSerializer):
    is_withheld = serializers.BooleanField(help_text="Values are hidden, since you may still label it blind.")
    facts = serializers.DictField(child=ResolutionSerializer())
    answers = PastAnswerSerializer(many=True)
    flags = serializers.ListField(child=serializers.CharField())
    comments = CommentSerializer(many=True)
    last_answer = serializers.IntegerField()

    class Meta(SubjectSerializer.Meta):
        fields = [*SubjectSerializer.Meta.fields, "is_withheld", "facts", "answers", "flags", "comments", "last_answer"]


class AdjudicationSerializer(serializers.Serializer[Any]):
    picks = serializers.ListField(child=serializers.IntegerField(max_value=MAX_ID), default=list, max_length=1000)
    answers = AnswersField(source="entries", required=False, help_text="Values that nobody gave.")
    last_answer = serializers.IntegerField(required=False, help_text="Refuse if a later answer has come.")


class ReturnSerializer(serializers.Serializer[Any]):
    username = serializers.CharField(max_length=150)
    note = serializers.CharField(max_length=2000)


class SubjectStateSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(subject_states.SETTABLE, help_text="`waiting` releases it, and resolves its flags.")
    reason = serializers.CharField(max_length=500, allow_blank=True, default="")


class DisputeSerializer(serializers.Serializer[Any]):
    question = serializers.CharField()
    comment = serializers.CharField(max_length=2000, allow_blank=True, default="")


class GoldStandardSerializer(serializers.Serializer[Any]):
    is_check = serializers.BooleanField()


class ConfusionCellSerializer(serializers.Serializer[Any]):
    row = serializers.CharField()
    column = serializers.CharField()
    count = serializers.IntegerField()


class AgreementSerializer(serializers.Serializer[Any]):
    raters = serializers.DictField(child=serializers.CharField())
    team = serializer_for(AgreementRow)()
    pairs = serializer_for(AgreementRow)(many=True)
    options = serializer_for(AgreementRow)(many=True)
    levels = serializer_for(AgreementRow)(many=True)
    trend = serializer_for(TrendStep)(many=True)
    confusion = ConfusionCellSerializer(many=True)
    suggestions = serializer_for(Reliance)(many=True)


class ReviewView(ProjectView):
    rights = (Right.REVIEW,)

    def case(self, subject_id: int, reveal: bool = False) -> Response:
        return Response(_serialize_case(open_case(self.member, subject_id, reveal=reveal)))


@extend_schema(parameters=[SubjectFilterSerializer])
class SubjectList(ReviewView, generics.ListAPIView[Subject]):
    """Documents and pages, with their state in the queue."""

    serializer_class = SubjectSerializer

    def get_queryset(self) -> QuerySet[Subject]:
        asked = self.validated_query(SubjectFilterSerializer)
        subjects = lists.list_subjects(self.member, asked["list"], person=asked["person"])
        return subjects.filter(document=pk) if (pk := asked.get("document")) else subjects


class SubjectDetail(ReviewView):
    serializer_class = CaseSerializer

    @extend_schema(parameters=[OpenApiParameter("reveal", bool, description="Give up labelling it blind.")])
    def get(self, request: Request, subject_id: int) -> Response:
        """Every answer that it has had, and its facts."""
        return self.case(subject_id, request.query_params.get("reveal") == "true")


@extend_schema(responses=CaseSerializer)
class Adjudicate(ReviewView):
    serializer_class = AdjudicationSerializer

    def post(self, request: Request, subject_id: int) -> Response:
        """Settle questions, by the ids of answers to pick or with other values."""
        adjudication.adjudicate(self.member, subject_id, **self.validated_body())
        return self.case(subject_id)


@extend_schema(responses=CaseSerializer)
class ReturnToAnnotator(ReviewView):
    serializer_class = ReturnSerializer

    def post(self, request: Request, subject_id: int) -> Response:
        """Give it back to an annotator, with a note."""
        adjudication.return_to_annotator(self.member, subject_id, **self.validated_body())
        return self.case(subject_id)


@extend_schema(responses=CaseSerializer)
class SubjectComments(ReviewView):
    serializer_class = CommentSerializer

    def post(self, request: Request, subject_id: int) -> Response:
        """Comment on it, to those who have answered, flagged or commented."""
        adjudication.comment(self.member, subject_id, **self.validated_body())
        return self.case(subject_id)


@extend_schema(responses=CaseSerializer)
class SetState(ReviewView):
    serializer_class = SubjectStateSerializer

    def put(self, request: Request, subject_id: int) -> Response:
        """Hold, exclude or release it."""
        subject_states.set_state(self.member, subject_id, **self.validated_body())
        return self.case(subject_id)


@extend_schema(responses=CaseSerializer)
class SetGoldStandard(ReviewView):
    rights = (Right.MANAGE,)
    serializer_class = GoldStandardSerializer

    def put(self, request: Request, subject_id: int) -> Response:
        """Mark or unmark it as a gold-standard item, which tests annotators."""
        subject_states.set_gold_standard(self.member, subject_id, **self.validated_body())
        return self.case(subject_id)


class DisputeFact(ProjectView):
    rights = (Right.BROWSE,)
    serializer_class = DisputeSerializer

    @extend_schema(responses={204: None})
    def post(self, request: Request, subject_id: int) -> Response:
        """Dispute a fact, which sends it to the reviewers."""
        dispute(self.member, subject_id, **self.validated_body())
        return Response(status=204)


class QuestionAgreement(ReviewView):
    serializer_class = AgreementSerializer

    @extend_schema(
        parameters=[
            OpenApiParameter("depth", int, description="Cut the option tree at this level."),
            OpenApiParameter("pair", description="Two raters' ids, such as 3-5, for the confusion matrix."),
        ]
    )
    def get(self, request: Request, key: str) -> Response:
        """Agreement among independent answers."""
        report, _ = requested_agreement(request, self.member, key)
        names, cells = report.categories, report.confusion
        confusion = [{"row": names[a], "column": names[b], "count": len(items)} for (a, b), items in cells.items()]
        reliance = reliance_by_person(self.member, report.question)
        return Response(AgreementSerializer({**vars(report), "confusion": confusion, "suggestions": reliance}).data)


def _serialize_case(case: ReviewCase) -> dict[str, Any]:
    copied = ("id", "role", "standing", "revision", "is_independent", "took_suggestion", "override_reason", "seconds")
    return {
        **SubjectSerializer(case.subject).data,
        "is_withheld": case.is_withheld,
        "last_answer": case.last_answer,
        "flags": [] if case.is_withheld else [flag.comment for flag in case.subject.flags.all()],
        "comments": CommentSerializer(case.thread, many=True).data,
        "facts": {
            reviewed.question.key: {
                **serialize_reply(case.form, reviewed.resolution.reply),
                "state": reviewed.resolution.state,
                "proposal": next(
                    ({"answer": s.answers[0].pk, "confidence": s.confidence} for s in reviewed.groups if s.confidence),
                    None,
                ),
            }
            for reviewed in case.questions
        },
        "answers": [
            {
                **{name: getattr(answer, name) for name in (*copied, "created_at")},
                **serialize_reply(case.form, Reply.of(case.form, answer)),
                "question": case.form.questions[answer.question_id].key,
                "by": str(answer.source),
            }
            for answer in case.history
        ],
    }
