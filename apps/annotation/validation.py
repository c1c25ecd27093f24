"""Validates submitted answers against their questions, and parses typed text into values."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Length

from chartsift.apps.annotation.answer_values import (
    NOT_APPLICABLE,
    UNANSWERED,
    Reply,
    Value,
    default_reply,
    distinct_values,
)
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Kind, Question, Status, Subject
from chartsift.apps.annotation.repeating_groups import empty_rows, format_rows
from chartsift.apps.annotation.vocabularies.lookup import find_term
from chartsift.apps.documents.models import Reading, ReadingSettings
from chartsift.apps.documents.text import ReadingSpan
from chartsift.compiled_queries import among, compiled
from chartsift.errors import UserError
from chartsift.text.field_values import normalise
from chartsift.text.quantities import Quantity

SORT_KEYS: dict[str, Callable[[str], Any]] = {Kind.NUMBER: Decimal, Kind.DATE: date.fromisoformat}


@dataclass(frozen=True)
class InputValue:
    """One value as it was sent: an option's key or name, or a field's text."""

    value: str
    row: int = 0
    spans: tuple[ReadingSpan, ...] = ()
    raw: str = ""
    """The original text, if `value` is already canonical, as in an accepted suggestion."""


@dataclass(frozen=True)
class AnswerInput:
    """What was sent for one question."""

    values: Sequence[InputValue] = ()
    is_not_stated: bool = False
    override_reason: str = ""
    not_stated_rows: Sequence[int] = ()


@dataclass(frozen=True)
class InputParser:
    project_id: int
    form: Form
    kept_options: frozenset[int] = field(default_factory=frozenset)
    """Retired options that are allowed, because the answer being revised has them."""

    @cached_property
    def day_first(self) -> bool | None:
        return ReadingSettings.of(self.project_id).day_first

    def reply(self, question: Question, entry: AnswerInput) -> Reply:
        if entry.is_not_stated:
            if entry.values:
                raise UserError("It cannot have a value and be not stated.")
            if question.kind == Kind.FINDING:
                return self.reply(question, AnswerInput([InputValue("not_mentioned")]))
            return Reply(Status.NOT_STATED)
        values = distinct_values(question, (self.value(question, typed) for typed in entry.values))
        rows = [value.row for value in values]
        if any(rows) and not question.group:
            raise UserError("It is not part of a repeating group, so it has no rows.")
        if not question.takes_many and len(set(rows)) < len(rows):
            raise UserError("It takes one value in each row." if question.group else "It takes one value.")
        return Reply(Status.GIVEN, values) if values else UNANSWERED

    def value(self, question: Question, typed: InputValue) -> Value:
        if question.has_options:
            return Value(option=self._option(question, typed.value), row=typed.row, spans=typed.spans)
        kind: Any = question.kind
        day_first = self.day_first if kind == Kind.DATE else None
        text = normalise(
            kind,
            typed.value,
            unit=question.unit,
            dimensions=question.dimensions,
            day_first=day_first,
            mappings=question.mappings,
        )
        term = find_term(question, text) if kind == Kind.CODE else None
        return Value(
            text=term.name if term else text,
            code=term.real_code if term else "",
            raw=typed.raw or typed.value,
            row=typed.row,
            spans=typed.spans,
        )

    def _option(self, question: Question, typed: str) -> int:
        options = self.form.find_options(question, typed)
        if not options:
            raise UserError(f"“{typed[:80]}” is not one of its options.")
        if len(options) > 1:
            raise UserError(f"“{typed}” names several options. Use a key: {', '.join(o.key for o in options)}.")
        if options[0].is_retired and options[0].pk not in self.kept_options:
            raise UserError(f"The option “{options[0].name}” is retired. Choose another.")
        return options[0].pk


def validate_form(
    form: Form,
    subject: Subject,
    asked: Sequence[Question],
    entries: Mapping[int, AnswerInput],
    earlier: Mapping[int, Reply],
) -> dict[int, Reply]:
    """Return a reply to each asked question. One that was not sent keeps its `earlier` reply.

    Raises one error that lists every problem by the question's key. A broken range or check is listed under
    `KEY.override_reason`, since a reason overrides it.
    """
    kept = frozenset(value.option for reply in earlier.values() for value in reply.values if value.option)
    parser = InputParser(subject.project_id, form, kept)
    replies: dict[int, Reply] = {}
    problems: dict[str, str] = {}
    invalid: set[int | None] = set()
    for question in asked:
        entry, parent = entries.get(question.pk), replies.get(question.depends_on_id or 0)
        try:
            if question.depends_on_id in invalid:
                invalid.add(question.pk)
            elif parent and not _with_default(form, question, parent).meets_condition_of(form, question):
                if entry and entry.values:
                    raise UserError("It does not apply, given the other answers.")
                replies[question.pk] = NOT_APPLICABLE
            else:
                reply = parser.reply(question, entry) if entry else earlier.get(question.pk, UNANSWERED)
                replies[question.pk] = reply = UNANSWERED if reply == NOT_APPLICABLE else reply
                if question.is_required and reply == UNANSWERED:
                    raise UserError("It needs an answer.")
        except UserError as error:
            problems[question.key] = str(error)
            invalid.add(question.pk)
    for question_id, entry in entries.items():
        question = form.questions[question_id]
        violations = list(range_violations(form, question, {**earlier, **replies}, entries))
        if violations and not entry.override_reason:
            problems[f"{question.key}.override_reason"] = f"{violations[0]} Correct it, or give a reason."
    problems |= _misplaced_spans(form, subject, {pk: replies[pk] for pk in entries.keys() & replies.keys()})
    if problems:
        names = {question.key: question.name for question in asked}
        listed = " ".join(f"{names[key.partition('.')[0]]}: {problem}" for key, problem in problems.items())
        raise UserError(listed, fields=problems)
    return replies


def validate_rows(
    form: Form, replies: Mapping[int, Reply], entries: Mapping[int, AnswerInput], earlier: Mapping[int, Reply]
) -> None:
    """In a repeating group, a required question needs a value or "not stated" in every row."""
    problems = {}
    for question in (form.questions[pk] for pk in replies if form.questions[pk].is_required):
        entry = entries.get(question.pk)
        not_stated = entry.not_stated_rows if entry else empty_rows(form, question, earlier)
        if rows := [row for row in empty_rows(form, question, {**earlier, **replies}) if row not in not_stated]:
            problems[question] = f"It needs an answer, or “not stated”, for {format_rows(question, rows)}."
    if problems:
        listed = " ".join(f"{question.name}: {problem}" for question, problem in problems.items())
        raise UserError(listed, fields={question.key: problem for question, problem in problems.items()})


def _with_default(form: Form, question: Question, parent_reply: Reply) -> Reply:
    parent = form.questions[question.depends_on_id or 0]
    return default_reply(form, parent) if parent_reply == NOT_APPLICABLE and parent.default else parent_reply


def range_violations(
    form: Form, question: Question, replies: Mapping[int, Reply], sent: Container[int]
) -> Iterator[str]:
    if question.kind not in SORT_KEYS:
        return
    for value in replies.get(question.pk, UNANSWERED).values:
        yield from limit_violations(question, value.text)
    # An `at_most` violation is reported on its own question, or on the limit if only that was sent.
    limited = [q for q in form.live() if q.at_most_id == question.pk and q.pk not in sent]
    for one in [question, *limited] if question.at_most_id else limited:
        other = form.questions[one.at_most_id or 0]
        for value, limit in product(*(replies.get(q.pk, UNANSWERED).values for q in (one, other))):
            if (one.group != other.group or value.row == limit.row) and _is_above(question, value.text, limit.text):
                named = value.text if one == question else f"{one.name}, {value.text},"
                yield f"{named} is beyond {other.name}, {limit.text}."


def limit_violations(question: Question, text: str) -> Iterator[str]:
    """A bound or a range breaks a limit if it lies wholly beyond it, or if an end that it states does."""
    stated = [text, *text.lstrip("<>=").split(" to ")]
    if question.minimum and any(_is_above(question, question.minimum, one) for one in stated):
        yield f"{text} is below the minimum, {question.minimum}."
    if question.maximum and any(_is_above(question, one, question.maximum) for one in stated):
        yield f"{text} is above the maximum, {question.maximum}."


def _is_above(question: Question, text: str, other: str) -> bool:
    """For certain: `3 to 5` may or may not be above 4."""
    if question.kind == Kind.NUMBER:
        return bool(Quantity.load(text).compare(">", Quantity.load(other)))
    return date.fromisoformat(text) > date.fromisoformat(other)


@compiled
def _reading_lengths(reading_ids: set[int], document_ids: list[int]) -> QuerySet[Reading, tuple[int, int]]:
    readings = Reading.objects.filter(among("pk", reading_ids), among("page__document", document_ids))
    return readings.values_list("pk", Length("text"))


def _misplaced_spans(form: Form, subject: Subject, replies: Mapping[int, Reply]) -> dict[str, str]:
    spans = [(pk, span) for pk, reply in replies.items() for value in reply.values for span in value.spans]
    if not spans:
        return {}
    lengths = dict(_reading_lengths({span.reading for _, span in spans}, subject.document_ids()))
    return {
        form.questions[pk].key: f"The span {span.start} to {span.end} is not in this document's text."
        for pk, span in spans
        if not 0 <= span.start < span.end <= lengths.get(span.reading, 0)
    }
