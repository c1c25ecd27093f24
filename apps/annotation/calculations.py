"""Applies a form's formulas and limits to one subject's replies and suggestions. It makes no database queries."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, cast

from chartsift.apps.annotation.answer_values import Reply, Value, serialize_value
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Question, Status, Suggestion
from chartsift.apps.documents.text import ReadingSpan
from chartsift.formulas.fields import FieldValue
from chartsift.formulas.rules import ConsistentForm

MAX_CONFIDENCE = 0.99


@dataclass(frozen=True)
class Reconciled:
    form: Form
    result: ConsistentForm
    revised: dict[int, Suggestion]
    """Unsaved copies of the suggestions that had to change, and the new ones that formulas give."""

    def calculated(self, question: Question) -> Value | None:
        found = self.result.calculations.get(question.key)
        is_wanted = question.is_asked or question.key in self.result.calculated
        return _value(self.form, question, found.value) if found and found.value and is_wanted else None

    def inputs(self, question: Question) -> list[Question]:
        found = self.result.calculations.get(question.key)
        return [self.form.by_key[key] for key in found.inputs] if found else []

    def contradicted(self, question: Question) -> str:
        """The key of the question for whose sake a suggested value was withdrawn."""
        return next((other for (key, _), other in self.result.withdrawn.items() if key == question.key), "")

    def serialize(self, question: Question) -> dict[str, Any]:
        value, found = self.calculated(question), self.result.calculations.get(question.key)
        return {
            "value": value and serialize_value(self.form, value),
            "inputs": [one.key for one in self.inputs(question)],
            "is_used": question.key in self.result.calculated,
            "is_contradicted": bool(found and found.is_contradicted),
        }


def needs_reconciling(form: Form, suggestions: Iterable[Suggestion]) -> bool:
    """Without formulas and limits, values can still be of two sides."""
    return form.has_rules or any("subject" in value for one in suggestions for value in one.values)


def reconcile(form: Form, settled: Mapping[int, Reply], suggestions: Mapping[int, Suggestion]) -> Reconciled:
    """`settled` replies never change, and take the place of their questions' suggestions."""
    if not needs_reconciling(form, suggestions.values()):
        return Reconciled(form, ConsistentForm(), {})
    suggestions = {pk: one for pk, one in suggestions.items() if pk not in settled}
    replies = {pk: suggested_reply(form, one) for pk, one in suggestions.items()} | dict(settled)
    given = {form.questions[pk].key: [_field_value(form, v) for v in reply.values] for pk, reply in replies.items()}
    reconciled = Reconciled(form, form.rules.apply(given, {form.questions[pk].key for pk in settled}), {})
    for question in form.asked():
        if question.pk not in settled and (new := _revised(reconciled, question, suggestions.get(question.pk))):
            reconciled.revised[question.pk] = new
    return reconciled


def suggested_reply(form: Form, suggestion: Suggestion) -> Reply:
    """Each of its values has a confidence, which marks it as a model's."""
    return Reply.of(form, suggestion).with_confidence(suggestion.confidence)


def _revised(reconciled: Reconciled, question: Question, old: Suggestion | None) -> Suggestion | None:
    form, result, calculated = reconciled.form, reconciled.result, reconciled.calculated(question)
    own = suggested_reply(form, old).values if old else ()
    withdrawn = [value for value in own if (question.key, _field_value(form, value)) in result.withdrawn]
    if not (withdrawn or calculated or (old and question.key in result.withdrawn.values())):
        return None
    new = copy(old) if old else Suggestion(question_id=question.pk, status=Status.UNANSWERED, confidence=0)
    values = [value for value in own if value not in withdrawn]
    if calculated and question.key in result.calculated:
        values, new.confidence = [calculated], min(calculated.confidence or 1, MAX_CONFIDENCE)
    elif withdrawn:
        new.confidence = 0
    if values or withdrawn:
        new.status, new.values = Status.GIVEN if values else Status.UNANSWERED, _stored(values)
    # The guarantee covers only what the model itself chose, and a contradiction puts both sides in doubt.
    new.is_accepted &= values == list(own) and question.key not in result.withdrawn.values()
    others = [*withdrawn, *filter(None, [calculated]), *map(Value.load, new.runners_up)]
    seen = {(value.row, value.option, value.text): value for value in values}
    new.runners_up = _stored(
        v for v in others if seen.setdefault((v.row, v.option, v.text), v) is v and v not in values
    )
    return new


def _stored(values: Iterable[Value]) -> list[dict[str, Any]]:
    return [value.stored() for value in values]


def _field_value(form: Form, value: Value) -> FieldValue:
    text = form.options[value.option].key if value.option else value.text
    doubts = value.is_uncertain, value.subject, value.is_doubtful
    return FieldValue(text, value.row, value.code, value.confidence, value.spans, *doubts)


def _value(form: Form, question: Question, value: FieldValue) -> Value:
    option = form.find_options(question, value.text)[0].pk if question.has_options else None
    return Value(
        option=option,
        text="" if option else value.text,
        spans=cast(tuple[ReadingSpan, ...], value.evidence),
        confidence=None if value.confidence is None else round(value.confidence, 2),
        is_uncertain=value.is_uncertain,
        subject=value.subject,
        is_doubtful=value.is_doubtful,
    )
