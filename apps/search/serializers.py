from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chartsift.apps.annotation.answer_values import serialize_value
from chartsift.apps.annotation.models import Fact, Level, Subject
from chartsift.apps.annotation.serializers import SpanSerializer, ValueSerializer
from chartsift.apps.annotation.team.batches import MAX_RATERS
from chartsift.apps.documents.models import Document
from chartsift.apps.search import batches
from chartsift.apps.search.fact_display import DisplayedFact
from chartsift.apps.search.models import SavedSearch
from chartsift.web.serializers import IdField, RowSerializer, id_field

LANGUAGE = 'In the search language, as in `type:radiology age>=65 "pleural effusion"`. Empty finds everything.'


class SearchQuerySerializer(serializers.Serializer[Any]):
    q = serializers.CharField(default="", allow_blank=True, trim_whitespace=False, help_text=LANGUAGE)


class SynonymQuerySerializer(SearchQuerySerializer):
    synonyms = serializers.BooleanField(default=False, help_text="Also find the unquoted words' clinical synonyms.")


class AddedSynonymsSerializer(serializers.Serializer[Any]):
    typed = serializers.CharField()
    added = serializers.ListField(child=serializers.CharField())


class SearchPageSerializer(SynonymQuerySerializer):
    limit = serializers.IntegerField(default=25, min_value=1, max_value=1000)
    order = serializers.ChoiceField(
        SavedSearch.Order.choices,
        default=SavedSearch.Order.NEWEST,
        help_text="Undated documents come last. `relevance` puts those with most mentions of the words first.",
    )
    cursor = id_field(default=None, allow_null=True)


class SearchRequestSerializer(SearchPageSerializer):
    reveal = serializers.BooleanField(default=False, help_text="Show withheld facts, and give up labelling them blind.")


class SearchLevelSerializer(SynonymQuerySerializer):
    level = serializers.ChoiceField([Level.DOCUMENT, Level.PATIENT], default=Level.DOCUMENT)


class SearchCaretSerializer(SearchQuerySerializer):
    caret = serializers.IntegerField(default=None, min_value=0, help_text="In code points; by default, the end.")


class FoundSnippetSerializer(RowSerializer):
    text = serializers.CharField()
    page = serializers.IntegerField()
    spans = SpanSerializer(many=True)


class FoundFactSerializer(RowSerializer):
    question = serializers.CharField(source="question.key")
    level = serializers.CharField(source="question.level")
    subject = serializers.IntegerField(source="first.subject_id")
    page = serializers.IntegerField(allow_null=True)
    state = serializers.ChoiceField(Fact.State.choices, source="first.state")
    status = serializers.CharField(source="first.status")
    is_model = serializers.BooleanField()
    values = serializers.SerializerMethodField()

    @extend_schema_field(ValueSerializer(many=True))
    def get_values(self, one: DisplayedFact) -> list[dict[str, Any]]:
        return [serialize_value(self.context["form"], value) for value in one.reply.values]


class FoundPatientSerializer(RowSerializer):
    id = serializers.IntegerField()
    record_number = serializers.CharField()
    name = serializers.CharField()
    family_name = serializers.CharField(help_text="Empty unless its source kept the parts of the name apart.")
    given_name = serializers.CharField()
    birth_date = serializers.DateField(allow_null=True)
    sex = serializers.CharField()
    attributes = serializers.DictField()


class FoundDocumentSerializer(RowSerializer):
    id = serializers.IntegerField(source="document.pk")
    title = serializers.CharField(source="document.title")
    source_id = serializers.CharField(source="document.source_id")
    status = serializers.CharField(
        source="document.status", help_text=f"Its sender's: {', '.join(Document.Status.values)}, or empty."
    )
    issued_at = serializers.DateTimeField(source="document.issued_at", allow_null=True)
    state = serializers.ChoiceField(Document.State.choices, source="document.state")
    page_count = serializers.IntegerField(source="document.page_count")
    clinical_date = serializers.DateField(source="document.clinical_date", allow_null=True)
    received_at = serializers.DateTimeField(source="document.received_at")
    upload = serializers.IntegerField(source="document.upload_id", allow_null=True)
    patient = FoundPatientSerializer(source="document.patient", allow_null=True)
    metadata = serializers.DictField(source="document.metadata")
    facts = FoundFactSerializer(many=True)
    is_withheld = serializers.BooleanField(help_text="Some facts are left out, as you may yet label them blind.")


class DocumentHitSerializer(FoundDocumentSerializer):
    snippets = FoundSnippetSerializer(many=True)


class DocumentRecordSerializer(FoundDocumentSerializer):
    subject = serializers.IntegerField(source="subject.pk", allow_null=True)
    queue_state = serializers.ChoiceField(Subject.State.choices, source="subject.state", allow_null=True)
    superseded_at = serializers.DateTimeField(source="document.superseded_at", allow_null=True)
    supersedes = serializers.ListField(source="earlier", child=IdField())
    superseded_by = serializers.ListField(source="later", child=IdField())


class PatientHitSerializer(serializers.Serializer[Any]):
    patient = FoundPatientSerializer()
    facts = FoundFactSerializer(many=True)
    document_count = serializers.IntegerField(
        source="documents", help_text="Of those that meet any condition. With `same:document`, every condition."
    )
    documents = DocumentHitSerializer(source="hits", many=True, help_text="The latest five of them.")


class FoundPageSerializer(RowSerializer):
    count = serializers.IntegerField(source="count.number")
    is_capped = serializers.BooleanField(source="count.is_capped", help_text="There are more than `count`.")
    unread = serializers.IntegerField(source="unsearched.unread", help_text="Documents that OCR has yet to read.")
    unreadable = serializers.IntegerField(source="unsearched.unreadable")
    partly_read = serializers.IntegerField(source="unsearched.partly_read", help_text="A page could not be read.")
    unread_ink = serializers.IntegerField(source="unsearched.unread_ink", help_text="With handwriting or a stamp.")
    unindexed = serializers.IntegerField(source="unsearched.unindexed", help_text="Not indexed yet for this search.")
    cursor = serializers.IntegerField(source="older", allow_null=True, help_text="Of the next page.")
    next = serializers.SerializerMethodField()
    synonyms = serializers.SerializerMethodField(help_text="What was added to the query's words.")

    @extend_schema_field(AddedSynonymsSerializer(many=True))
    def get_synonyms(self, _: Any) -> Any:
        return AddedSynonymsSerializer(self.context["synonyms"], many=True).data

    def get_next(self, _: Any) -> str | None:
        return self.context["next"]


class FoundDocumentsSerializer(FoundPageSerializer):
    results = DocumentHitSerializer(source="rows", many=True)


class FoundPatientsSerializer(FoundPageSerializer):
    results = PatientHitSerializer(source="rows", many=True)


class SearchCountSerializer(serializers.Serializer[Any]):
    label = serializers.CharField()  # type: ignore[assignment]
    count = serializers.IntegerField(source="count.number", allow_null=True)
    is_capped = serializers.BooleanField(source="count.is_capped", default=False, help_text="There may be more.")
    query = serializers.CharField()


class FacetChoiceSerializer(SearchCountSerializer):
    value = serializers.CharField()
    depth = serializers.IntegerField()
    is_chosen = serializers.BooleanField()
    model_count = serializers.IntegerField(help_text="How many of `count` have this value only from a model.")


class FacetSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    takes_range = serializers.SerializerMethodField()
    choices = FacetChoiceSerializer(many=True)

    def get_takes_range(self, facet: Any) -> bool:
        return facet.limits is not None


class SearchGapSerializer(SearchCountSerializer):
    name = serializers.CharField()


class SearchSummarySerializer(serializers.Serializer[Any]):
    facets = FacetSerializer(many=True)
    gaps = SearchGapSerializer(
        many=True, help_text="Those that might match, but lack a field's value, or an exact one."
    )


class SearchCompletionSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    help = serializers.CharField()


class SearchMistakeSerializer(serializers.Serializer[Any]):
    problem = serializers.CharField()
    at = serializers.ListField(child=serializers.IntegerField(), help_text="Start and end, in code points.")


class SearchCompletionsSerializer(serializers.Serializer[Any]):
    start = serializers.IntegerField(help_text="A choice replaces the text from here to the caret.")
    choices = SearchCompletionSerializer(many=True)
    error = SearchMistakeSerializer(allow_null=True)


class SavedSearchSerializer(serializers.ModelSerializer[SavedSearch]):
    owner = serializers.CharField(source="owner.username", read_only=True)
    replace = serializers.BooleanField(default=False, write_only=True, help_text="Your own search of this name.")

    class Meta:
        model = SavedSearch
        fields = ["id", "name", "query", "view", "columns", "order", "is_shared", "owner", "replace"]


class PatientListSerializer(serializers.Serializer[Any]):
    numbers = serializers.CharField(write_only=True, help_text="Record numbers, separated by lines, spaces or commas.")
    id = serializers.IntegerField(source="list_id", read_only=True, help_text="Search for `list:ID`.")
    patients = serializers.IntegerField(read_only=True)
    unknown = serializers.ListField(child=serializers.CharField(), read_only=True)
    ambiguous = serializers.ListField(child=serializers.CharField(), read_only=True)


class NewBatchSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=100)
    query = serializers.CharField(default="", allow_blank=True, help_text=LANGUAGE)
    people = serializers.ListField(child=serializers.CharField(), default=list, max_length=500)
    of_patients = serializers.BooleanField(default=False, help_text="Take all documents of the patients found.")
    raters = serializers.IntegerField(
        min_value=1, max_value=MAX_RATERS, required=False, allow_null=True, help_text="In place of the overlap setting."
    )
    size = serializers.IntegerField(
        min_value=1,
        max_value=batches.MAX_SAMPLE_SIZE,
        required=False,
        allow_null=True,
        help_text="Draw a random sample of so many documents or patients.",
    )
    seed = serializers.IntegerField(
        min_value=0, max_value=batches.MAX_SEED, required=False, allow_null=True, help_text="By default a random one."
    )
    strata = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="Searches. What none finds is one more stratum."
    )
    allocation = serializers.ChoiceField(batches.Allocation.choices, default=batches.Allocation.EQUAL)
