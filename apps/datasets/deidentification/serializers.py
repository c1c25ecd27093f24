from typing import Any

from rest_framework import serializers

from chartsift.apps.datasets.deidentification import sample_check
from chartsift.apps.datasets.deidentification.marks import MarkedRow
from chartsift.apps.datasets.deidentification.phrases import MAX_PHRASE_LENGTH, MAX_PHRASES
from chartsift.apps.datasets.deidentification.rare_words import RareWord
from chartsift.web.concurrency import etag_field
from chartsift.web.serializers import serializer_for


def _phrases(**options: Any) -> serializers.ListField:
    child = serializers.CharField(max_length=MAX_PHRASE_LENGTH)
    return serializers.ListField(child=child, max_length=MAX_PHRASES, **options)


def row_with_marks(row: MarkedRow) -> dict[str, Any]:
    marks = [
        {"column": text.column, "words": text.text[start:end], "start": start, "end": end, "kind": kind, "score": score}
        for text in row.texts
        for start, end, kind, score, _ in text.marks
    ]
    return {**row.cells, "_marks": marks}


class DatasetPhrasesSerializer(serializers.Serializer[Any]):
    phrases = _phrases()
    etag = etag_field()


class MarkedWordsSerializer(serializers.Serializer[Any]):
    identifiers = _phrases(default=list, help_text="Added to `phrases`. They apply when the draft is redacted again.")
    harmless = _phrases(default=list, help_text="No longer listed as rare words, in any dataset of the project.")


class DatasetApprovalSerializer(serializers.Serializer[Any]):
    checksum = serializers.CharField(max_length=64, help_text="Of the draft that you previewed.")


class RareWordsSerializer(serializers.Serializer[Any]):
    remaining = serializers.IntegerField(help_text="Words without a verdict, including these.")
    cleared = serializers.IntegerField(help_text="Words that are not listed, because they were marked as harmless.")
    results = serializer_for(RareWord)(many=True, source="words")


class RareWordsQuerySerializer(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class NewSampleSerializer(serializers.Serializer[Any]):
    size = serializers.IntegerField(min_value=1, max_value=sample_check.MAX_SIZE, default=sample_check.DEFAULT_SIZE)


class SampleQuerySerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField(min_value=1, default=None, help_text="Left out: the first without a verdict.")


class SampleVerdictSerializer(serializers.Serializer[Any]):
    checksum = serializers.CharField(max_length=64, help_text="Of the dataset when you read the row.")
    number = serializers.IntegerField(min_value=1)
    has_identifier = serializers.BooleanField()
    missed = _phrases(default=list, help_text="The identifiers that were left. They are added to `phrases`.")


class SampleSummarySerializer(serializers.Serializer[Any]):
    size = serializers.IntegerField()
    checked = serializers.IntegerField()
    with_identifier = serializers.IntegerField()
    share = serializers.FloatField(allow_null=True, help_text="Null until every row of the sample has a verdict.")
    upper_bound = serializers.FloatField(allow_null=True, help_text="One-sided, on the share in the whole dataset.")
    confidence = serializers.FloatField()
    is_of_earlier_draft = serializers.BooleanField(help_text="More phrases have been redacted since the check.")
    finished_at = serializers.DateTimeField(allow_null=True)


class SampleItemSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    has_identifier = serializers.BooleanField(allow_null=True)
    row = serializers.SerializerMethodField()

    def get_row(self, item: sample_check.SampleItem) -> dict[str, Any]:
        return row_with_marks(item.row)


class SampleSerializer(serializers.Serializer[Any]):
    checksum = serializers.CharField()
    summary = SampleSummarySerializer(allow_null=True)
    item = SampleItemSerializer(allow_null=True)


class RecheckSummarySerializer(serializers.Serializer[Any]):
    rows = serializers.IntegerField(help_text="Rows that today's method would redact further.")
    columns = serializers.DictField(child=serializers.IntegerField(), help_text="The same count for each column.")
    checked_on = serializers.DateField()


class RecheckSerializer(serializers.Serializer[Any]):
    state = serializers.CharField(allow_null=True, help_text="Of the latest job.")
    error = serializers.CharField()
    summary = RecheckSummarySerializer(allow_null=True)
    examples = serializers.ListField(child=serializers.DictField())
