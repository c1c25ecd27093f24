"""Parses a value that was selected in a document, using the text around it for the sign and unit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from django.db.models import QuerySet

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Question
from chartsift.apps.annotation.validation import AnswerInput, InputValue
from chartsift.apps.documents.models import Document, Reading
from chartsift.text.selections import quantity_at, trim


def read_selections(
    form: Form, documents: QuerySet[Document], entries: Mapping[int, AnswerInput]
) -> dict[int, AnswerInput]:
    """A value counts as selected if it has no `raw` and is exactly the words of its spans. Others stay as they are."""
    fields = {pk: entry for pk, entry in entries.items() if not form.questions[pk].has_options}
    texts = _texts(documents, (typed for entry in fields.values() for typed in entry.values if not typed.raw))
    read = {
        pk: replace(entry, values=[_read(form.questions[pk], typed, texts) for typed in entry.values])
        for pk, entry in fields.items()
    }
    return {**entries, **read}


def _texts(documents: QuerySet[Document], values: Iterable[InputValue]) -> dict[int, str]:
    ids = {span.reading for typed in values for span in typed.spans}
    if not ids:
        return {}
    return dict(Reading.objects.filter(pk__in=ids, page__document__in=documents).values_list("pk", "text"))


def _read(question: Question, typed: InputValue, texts: Mapping[int, str]) -> InputValue:
    if typed.raw or not all(span.start < span.end <= len(texts.get(span.reading, "")) for span in typed.spans):
        return typed
    words = " ".join(texts[span.reading][span.start : span.end] for span in typed.spans)
    if not words or words.split() != typed.value.split():
        return typed
    start, end = trim(words)
    spans, value = list(typed.spans), words[start:end]
    spans[0] = replace(spans[0], start=spans[0].start + start)
    spans[-1] = replace(spans[-1], end=spans[-1].end - (len(words) - end))
    spans = [span for span in spans if span.start < span.end]
    if question.kind == Kind.NUMBER and len(spans) == 1:
        start, end, value = quantity_at(texts[spans[0].reading], spans[0].start, spans[0].end, question.unit)
        spans = [replace(spans[0], start=start, end=end)]
    value = " ".join(value.split())
    return replace(typed, value=value, raw=value, spans=tuple(spans))
