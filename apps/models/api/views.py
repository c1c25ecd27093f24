from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse, Http404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject, Suggestion
from chartsift.apps.annotation.review.api import SubjectSerializer
from chartsift.apps.annotation.suggestions import serialize_suggestion
from chartsift.apps.models import external_models, goals, listings, versions
from chartsift.apps.models.api import serializers
from chartsift.apps.models.models import LabelError, LearningSettings
from chartsift.apps.models.reports import get_report, list_reports
from chartsift.web.api import CursorPagination
from chartsift.web.concurrency import one_save_at_a_time, refuse_stale

NO_CONTENT = {204: None}
ACCEPTED = {202: None}


class ModelView(ManagerView):
    pagination_class: Any = None


class LearningSettingsView(ModelView):
    serializer_class = serializers.LearningSettingsSerializer

    def get(self, request: Request) -> Response:
        """The learner that the project uses."""
        return self.respond(LearningSettings.of(self.member.project_id))

    @one_save_at_a_time
    def patch(self, request: Request) -> Response:
        """Choose the learner, and whether deep models are trained."""
        sent = self.validated_body(instance=LearningSettings.of(self.member.project_id), partial=True)
        return self.respond(versions.choose_learner(self.member, **sent))


class ModelListView(ModelView):
    serializer_class = serializers.QuestionModelSerializer

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """A model for each question, or for each repeating group."""
        return self.respond(list_reports(self.member), many=True)


class ModelDetailView(ModelView):
    serializer_class = serializers.QuestionModelDetailSerializer

    def get(self, request: Request, key: str) -> Response:
        """The state and quality of a question's model."""
        return self.respond(get_report(self.member, key))

    @extend_schema(request=serializers.ModelChangeSerializer)
    @one_save_at_a_time
    def patch(self, request: Request, key: str) -> Response:
        """`learns_from` lets a question about pages learn from its documents' answers."""
        sent = self.validated_body(serializers.ModelChangeSerializer)
        refuse_stale(sent.pop("etag", ""), self.serializer_class().get_etag(get_report(self.member, key)))
        versions.change_model(self.member, key, **sent)
        return self.get(request, key)


class ModelVersionListView(ModelView):
    serializer_class = serializers.ModelVersionSerializer

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request, key: str) -> Response:
        """Oldest first. Their accuracies are the learning curve."""
        return self.respond(get_report(self.member, key).versions, many=True)

    @extend_schema(request=None, responses=ACCEPTED)
    def post(self, request: Request, key: str) -> Response:
        """Save a version if anything has been learned, evaluate it, and rank the answers again."""
        versions.update_now(self.member, key)
        return Response(status=202)


class ExternalModelView(ModelView):
    serializer_class = serializers.ExternalModelSerializer

    @extend_schema(responses=serializers.ModelVersionSerializer)
    def post(self, request: Request, key: str) -> Response:
        """Add or replace suggestions of your own model. It is evaluated as a version, and suggests once pinned."""
        version = external_models.post_suggestions(self.member, key, **self.validated_body())
        return Response(serializers.ModelVersionSerializer(version).data)


class ModelVersionDetailView(ModelView):
    serializer_class = serializers.ModelVersionDetailSerializer

    def get(self, request: Request, key: str, number: int) -> Response:
        """A saved version, and its evaluation."""
        return self.respond(versions.get_version(self.member, key, number))


class ModelFileView(ModelView):
    @extend_schema(responses={(200, "application/x-tar"): OpenApiTypes.BINARY})
    def get(self, request: Request, key: str, number: int) -> FileResponse:
        """It holds patients' words."""
        return versions.download(self.member, key, number)


@extend_schema(parameters=[serializers.ModelCellSerializer])
class ConfusionCellView(ModelView, generics.ListAPIView[Subject]):
    """The subjects in a cell of the confusion matrix."""

    serializer_class = SubjectSerializer
    pagination_class = CursorPagination
    queryset = Subject.objects.none()

    def list(self, request: Request, key: str, number: int) -> Response:
        version = versions.get_version(self.member, key, number)
        cell = listings.subjects_in_cell(self.member, version, **self.validated_query(serializers.ModelCellSerializer))
        page = self.paginate_queryset(cell) or []
        record_exposure(self.member.user_id, [subject.pk for subject in page])
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


class McNemarView(ModelView):
    serializer_class = serializers.McNemarSerializer

    @extend_schema(parameters=[serializers.VersionPairSerializer])
    def get(self, request: Request, key: str) -> Response:
        """Whether one version beats another on the evaluation answers that both were evaluated on."""
        numbers = self.validated_query(serializers.VersionPairSerializer)
        first, second = (versions.get_version(self.member, key, numbers[name]) for name in ("first", "second"))
        return self.respond(versions.compare_versions(first, second))


class PinView(ModelView):
    serializer_class = serializers.PinSerializer

    @extend_schema(responses=NO_CONTENT)
    def put(self, request: Request, key: str) -> Response:
        """Suggest with this version alone. Pin an older one to roll back."""
        versions.pin(self.member, key, self.validated_body()["version"])
        return Response(status=204)

    def delete(self, request: Request, key: str) -> Response:
        """Let the model follow each answer again."""
        versions.pin(self.member, key, None)
        return Response(status=204)


class ValidationListView(ModelView):
    serializer_class = serializers.ModelValidationSerializer

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request, key: str) -> Response:
        """The blind batches that validate a pinned version."""
        return self.respond(get_report(self.member, key).validations, many=True)

    @extend_schema(responses={201: serializer_class})
    def post(self, request: Request, key: str) -> Response:
        """Validate the pinned version on a fresh batch, which people label blind."""
        return self.respond(versions.start_validation(self.member, key, **self.validated_body()), status=201)


class GoalView(ModelView):
    serializer_class = serializers.GoalSerializer

    def get(self, request: Request, key: str) -> Response:
        """The goal and how far it is proved, or 404 if there is none."""
        if goal := get_report(self.member, key).goal:
            return self.respond(goal)
        raise Http404

    @one_save_at_a_time
    def put(self, request: Request, key: str) -> Response:
        """Nothing is accepted until the evaluation sample proves the goal."""
        sent = self.validated_body(instance=get_report(self.member, key).goal)
        return self.respond(goals.set_goal(self.member, key, **sent))

    def delete(self, request: Request, key: str) -> Response:
        """What it accepted goes back to the queue."""
        goals.remove_goal(self.member, key)
        return Response(status=204)


class MethodComparisonView(ModelView):
    serializer_class = serializers.MethodComparisonSerializer

    def get(self, request: Request, key: str) -> Response:
        """The result of the last comparison of methods."""
        return self.respond({"rows": get_report(self.member, key).model.comparison})

    @extend_schema(responses=ACCEPTED)
    def post(self, request: Request, key: str) -> Response:
        """Compare the default with these learners, or with all the papers' methods."""
        versions.request_comparison(self.member, key, **self.validated_body())
        return Response(status=202)


class CorpusStatisticsView(ModelView):
    serializer_class = serializers.CorpusStatisticsSerializer

    def get(self, request: Request, key: str) -> Response:
        """A map of a sample of the documents, their lengths, and whether recent ones differ."""
        scope = get_report(self.member, key).scope
        statistics = listings.corpus_statistics_of(self.member, scope.question.level)
        return self.respond({"lengths": [], "drift": None, **statistics, "map": listings.map_of(self.member, scope)})


class LabelErrorPagination(CursorPagination):
    ordering = ("-chance_wrong", "id")  # type: ignore[assignment]


@extend_schema(parameters=[serializers.QuestionFilterSerializer])
class LabelErrorListView(ModelView, generics.ListAPIView[LabelError]):
    """The answers that are likeliest to be wrong."""

    rights = (Right.REVIEW,)
    serializer_class = serializers.LabelErrorSerializer
    pagination_class = LabelErrorPagination

    def get_queryset(self) -> QuerySet[LabelError]:
        asked = self.validated_query(serializers.QuestionFilterSerializer)
        return listings.label_errors(self.member, asked["question"])

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        page = list(super().paginate_queryset(queryset) or [])
        record_exposure(self.member.user_id, [error.subject_id for error in page])
        return page


@extend_schema(parameters=[serializers.SuggestionFilterSerializer])
class SuggestionListView(ModelView, generics.ListAPIView[Suggestion]):
    """Where no person has answered. Blind subjects are left out, so a page may be short and still have a `next`."""

    serializer_class = serializers.ListedSuggestionSerializer
    pagination_class = CursorPagination
    queryset = Suggestion.objects.none()

    def list(self, request: Request) -> Response:
        asked = self.validated_query(serializers.SuggestionFilterSerializer)
        page = self.paginate_queryset(
            listings.suggestions(self.member, key=asked["question"], document=asked["document"])
        )
        form = form_of(self.member.project_id)
        rows = [
            {
                "subject": one.subject_id,
                "document": one.subject.document_id,
                "page": one.subject.page.number if one.subject.page else None,
                "question": form.questions[one.question_id].key,
                **serialize_suggestion(form, one),
                "model": one.source.name,
                "is_accepted": one.is_accepted,
            }
            for one in listings.shown_suggestions(self.member, page or [], reveal=asked["reveal"])
        ]
        return self.get_paginated_response(rows)
