from typing import Any, cast

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.text import slugify
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.accounts.access import ManagerView, ProjectView
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.models import Term, Vocabulary
from chartsift.apps.annotation.questions.editing import get_question
from chartsift.apps.annotation.vocabularies import editing
from chartsift.apps.annotation.vocabularies.lookup import DEFAULT_COMPLETIONS, completions
from chartsift.apps.annotation.vocabularies.storage import MAX_CODE_LENGTH
from chartsift.parsers.vocabularies import LONGEST_NAME
from chartsift.web.concurrency import EditSerializer, one_save_at_a_time
from chartsift.web.downloads import attachment_headers


class VocabularySerializer(serializers.Serializer[Vocabulary]):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=100)
    file = serializers.FileField(
        write_only=True, required=False, help_text="A list, a table, OBO, OncoTree JSON, LOINC or RxNorm."
    )


class CompletionSerializer(serializers.Serializer[Term]):
    code = serializers.CharField(source="real_code")
    name = serializers.CharField()


class CompletionQuerySerializer(serializers.Serializer[Any]):
    q = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)
    limit = serializers.IntegerField(default=DEFAULT_COMPLETIONS, min_value=1, max_value=1000)


class TermSerializer(EditSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=LONGEST_NAME)
    code = serializers.CharField(max_length=MAX_CODE_LENGTH, allow_blank=True, default="")
    synonyms = serializers.ListField(child=serializers.CharField(max_length=LONGEST_NAME), default=list)
    parents = serializers.ListField(child=serializers.CharField(max_length=MAX_CODE_LENGTH), default=list)
    is_blocked = serializers.BooleanField(default=False)
    is_learned = serializers.BooleanField(read_only=True)
    is_withheld = serializers.BooleanField(read_only=True, help_text="Blocked, or rejected and never accepted.")
    accepted = serializers.IntegerField(read_only=True)
    rejected = serializers.IntegerField(read_only=True)


class VocabularyView(ManagerView):
    @property
    def vocabulary(self) -> Vocabulary:
        return editing.vocabulary_of(self.member, self.kwargs["vocabulary_id"])


class VocabularyList(VocabularyView, generics.ListAPIView[Vocabulary]):
    """The project's vocabularies."""

    parser_classes = (MultiPartParser, JSONParser)
    serializer_class = VocabularySerializer

    def get_queryset(self) -> QuerySet[Vocabulary]:
        return editing.vocabularies(self.member)

    def post(self, request: Request) -> Response:
        """Make a vocabulary, or add a file's terms to the one of this name. A file over 1 MiB loads as a job."""
        return Response(VocabularySerializer(editing.import_vocabulary(self.member, **self.validated_body())).data)


class VocabularyDetail(VocabularyView):
    serializer_class = VocabularySerializer

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request, vocabulary_id: int) -> StreamingHttpResponse:
        """Its terms as a CSV, which another project can import."""
        vocabulary = self.vocabulary
        headers = attachment_headers(f"{slugify(vocabulary.name) or 'vocabulary'}.csv", "text/csv")
        return StreamingHttpResponse(editing.export(self.member, vocabulary), headers=headers)

    def delete(self, request: Request, vocabulary_id: int) -> Response:
        """Delete a vocabulary and its terms."""
        editing.delete_vocabulary(self.member, self.vocabulary)
        return Response(status=204)


class TermList(VocabularyView, generics.ListAPIView[Term]):
    """A vocabulary's terms."""

    serializer_class = TermSerializer

    def get_queryset(self) -> QuerySet[Term]:
        return self.vocabulary.terms.all()

    @extend_schema(responses={201: TermSerializer})
    def post(self, request: Request, vocabulary_id: int) -> Response:
        """Add a term."""
        term = editing.save_term(self.member, self.vocabulary, **self.validated_body())
        return Response(TermSerializer(term).data, 201)


class TermDetail(VocabularyView):
    serializer_class = TermSerializer

    @one_save_at_a_time
    def put(self, request: Request, vocabulary_id: int, term_id: int) -> Response:
        """Replace it. It keeps its id, and its old name as a synonym."""
        term = get_object_or_404(self.vocabulary.terms, pk=term_id)
        sent = self.validated_body(instance=term)
        if not cast(dict[str, Any], request.data).get("etag"):
            editing.refuse_unseen_synonyms(self.member, term, [sent["name"], *sent["synonyms"]])
        return Response(TermSerializer(editing.save_term(self.member, self.vocabulary, term_id, **sent)).data)

    def delete(self, request: Request, vocabulary_id: int, term_id: int) -> Response:
        """Remove it, or block it if answers use it."""
        editing.remove_term(self.member, self.vocabulary, term_id)
        return Response(status=204)


class TermCompletions(ProjectView):
    rights = (Right.LABEL,)
    pagination_class = None

    @extend_schema(parameters=[CompletionQuerySerializer], responses=CompletionSerializer(many=True))
    def get(self, request: Request, key: str) -> Response:
        """Terms of a question's vocabulary that contain `q`. If it gives `limit` terms, there may be more."""
        vocabulary_id = get_question(self.member, key).vocabulary_id
        asked = self.validated_query(CompletionQuerySerializer)
        terms: Any = completions(vocabulary_id, asked["q"][:200], limit=asked["limit"]) if vocabulary_id else []
        return Response(CompletionSerializer(terms, many=True).data)
