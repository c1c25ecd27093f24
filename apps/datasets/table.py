"""Turns a dataset's rows into the table that is released."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from django.utils import timezone

from chartsift.apps.annotation.answer_values import Value
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Level
from chartsift.apps.annotation.review.ratings import rater_names
from chartsift.apps.datasets.deidentification.erased_phrases import ErasedPhrases
from chartsift.apps.datasets.deidentification.pseudonyms import pseudonym
from chartsift.apps.datasets.deidentification.rows import DeidentifiedRow, Deidentifier, IdentifiedRow
from chartsift.apps.datasets.models import Dataset
from chartsift.apps.datasets.question_columns import QuestionColumns
from chartsift.apps.datasets.record_columns import DatasetColumn, record_columns
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.models import Reading
from chartsift.apps.documents.text import ReadingSpan

_WHICH = {"question": pa.string(), "page": pa.int32(), "row": pa.int32(), "value": pa.string()}
_RANGE = {"start": pa.int32(), "end": pa.int32()}
_HOW = {"rater": pa.string(), "role": pa.string(), "status": pa.string()}
_HOW |= dict.fromkeys(("is_current", "is_independent", "took_suggestion"), pa.bool_())
SPANS = DatasetColumn(
    "spans", pa.list_(pa.struct(_WHICH | _RANGE)), "Where each value stands in `text`, in code points"
)
ANSWERS = DatasetColumn(
    "answers",
    pa.list_(pa.struct(_HOW | _WHICH | {"spans": pa.list_(pa.struct(_RANGE))})),
    "Each rater's answers, with an entry for each value",
)


def raters_of(dataset: Dataset) -> dict[int, str]:
    names = rater_names(dataset.project_id)
    return names if dataset.definition.is_identified else {pk: pseudonym(dataset.project, "rater", pk) for pk in names}


class TableBuilder:
    """`counts` gains the counts that the data sheet reports."""

    def __init__(self, dataset: Dataset, counts: Counter[str]) -> None:
        self.definition, self.counts = dataset.definition, counts
        form = form_of(dataset.project_id)
        today = timezone.localdate(dataset.created_at)
        erased = ErasedPhrases(dataset.project, dataset.erased_phrases)
        self.deidentifier = Deidentifier(
            dataset.project, dataset.phrases, erased, today, counts, self.definition.has_text
        )
        self.raters = raters_of(dataset)
        self.details = record_columns(self.definition)
        self.values = {
            question.pk: QuestionColumns(form, self.definition, question, counts)
            for question in self.definition.get_questions(form)
        }
        self.nested = [(SPANS, self._spans)] if self.definition.has_text and self.values else []
        self.nested += [(ANSWERS, self._answers)] if self.definition.with_answers else []
        asked = [column for values in self.values.values() for column in values.columns()]
        self.columns = _with_unique_names(
            [*(column for column, _ in self.details), *asked, *(c for c, _ in self.nested)]
        )
        self.schema = pa.schema((column.name, column.type) for column in self.columns)

    @property
    def redacts(self) -> bool:
        return not self.definition.is_identified and any(column.is_free_text for column in self.columns)

    @property
    def reads_text(self) -> bool:
        """A field's value is redacted by the light of its document's text, even if that is not released."""
        return self.definition.has_text or (self.redacts and any(c.question and c.is_free_text for c in self.columns))

    def batch(self, rows: list[SnapshotRow]) -> pa.RecordBatch:
        columns = zip(*map(self._cells, rows), strict=True)
        arrays = [pa.array(cells, field.type) for cells, field in zip(columns, self.schema, strict=True)]
        return pa.record_batch(arrays, self.schema)

    def _cells(self, row: SnapshotRow) -> list[Any]:
        view = IdentifiedRow(row) if self.definition.is_identified else DeidentifiedRow(row, self.deidentifier)
        cells = [cell(view) for _, cell in self.details]
        for values in self.values.values():
            cells += values.cells(view)
        return cells + [cell(view) for _, cell in self.nested]

    def _spans(self, view: IdentifiedRow) -> list[dict[str, Any]]:
        found = []
        for fact in view.row.facts:
            if fact.spans:
                value = Value.load({"option": fact.option, "text": fact.text, "code": fact.code, "spans": fact.spans})
                which = self._which(view, fact.question, fact.page, replace(value, row=fact.row))
                found += [which | place for place in self._places(view, fact.question, value)]
        return sorted(found, key=lambda span: (span["start"], span["end"], span["question"], span["value"] or ""))

    def _answers(self, view: IdentifiedRow) -> list[dict[str, Any]]:
        found = []
        for answer in view.row.answers:
            how = {name: self.raters[answer.source] if name == "rater" else getattr(answer, name) for name in _HOW}
            for value in [Value.load(stored) for stored in answer.values] or [Value()]:
                spans = list(self._places(view, answer.question, value)) if self.definition.has_text else None
                found.append(how | self._which(view, answer.question, answer.page, value) | {"spans": spans})
        # By pseudonym, and so not in the order in which the raters worked.
        return sorted(found, key=lambda answer: (answer["question"], answer["page"] or 0, answer["rater"]))

    def _which(self, view: IdentifiedRow, question_id: int, page: int | None, value: Value) -> dict[str, Any]:
        values = self.values[question_id]
        written = values.value(view, value.option, value.text, value.code) if value.option or value.text else None
        written = f"{written:.15g}" if isinstance(written, int | float) else written and str(written)
        return {"question": values.question.key, "page": page, "row": value.row, "value": written}

    def _places(self, view: IdentifiedRow, question_id: int, value: Value) -> Iterator[dict[str, int]]:
        for span in value.spans:
            if place := view.pages.range_of(span) or _in_newer_reading(view.row, span):
                yield dict(zip(_RANGE, view.text.move(*place), strict=True))
            elif self.values[question_id].question.level != Level.PATIENT:  # a patient's may be in another document
                self.counts["spans lost"] += 1


def _in_newer_reading(row: SnapshotRow, span: ReadingSpan) -> tuple[int, int] | None:
    """Where a page that was read again has the same words, if it has them as often as before."""
    marked = Reading.objects.filter(pk=span.reading, page__document=row.document_id or 0)
    for page_id, before in marked.values_list("page", "text"):
        words = before[span.start : span.end]
        for page, offset in row.joined.offsets():
            if page.page_id == page_id and words and page.text.count(words) == before.count(words):
                start = len(words.join(page.text.split(words)[: before.count(words, 0, span.start) + 1]))
                if page.text.startswith(words, start):
                    return offset + start, offset + start + len(words)
    return None


def _with_unique_names(columns: list[DatasetColumn]) -> list[DatasetColumn]:
    """Where a question's column would have another's name, it gains an underscore."""
    taken: set[str] = set()
    names = {}
    for place, column in sorted(enumerate(columns), key=lambda c: (bool(c[1].question), c[1].part != "value")):
        name = column.name
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[place] = name
    return [replace(column, name=names[place]) for place, column in enumerate(columns)]
