"""The suggestions and calculations on an annotator's screen. On a blind item they rest only on their own answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chartsift.apps.annotation.answer_values import UNANSWERED, Reply
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.calculations import Reconciled, reconcile, suggested_reply
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.labelling.snapshots import ScreenSnapshot
from chartsift.apps.annotation.models import Assignment, Question, Suggestion
from chartsift.apps.annotation.resolution import Responses, resolve_questions
from chartsift.apps.annotation.suggestions import serialize_suggestion
from chartsift.apps.annotation.validation import AnswerInput, InputParser
from chartsift.errors import UserError


@dataclass(frozen=True)
class ScreenSuggestions:
    asked: Sequence[Question]
    by_model: Mapping[int, Suggestion]
    reconciled: Reconciled

    def snapshot(self) -> ScreenSnapshot:
        """A question with a formula keeps the model's own suggestion, which a change of its inputs can bring back."""
        shown = {}
        for question in (one for one in self.asked if one.pk in self.by_model):
            original = self.by_model[question.pk]
            one = original if question.formula else self.reconciled.revised.get(question.pk, original)
            kept = ("status", "values", "confidence", *(["runners_up"] if question.formula else []))
            shown[str(question.pk)] = {"source": one.source_id, **{part: getattr(one, part) for part in kept}}
        return ScreenSnapshot({str(question.pk): question.revision for question in self.asked}, shown)

    def serialize(self) -> dict[str, Any]:
        reconciled, form = self.reconciled, self.reconciled.form
        suggestions = {**self.by_model, **reconciled.revised}
        return {
            "suggestions": {
                q.key: {**serialize_suggestion(form, suggestions[q.pk]), "contradicts": reconciled.contradicted(q)}
                for q in self.asked
                if q.pk in suggestions
            },
            "calculations": {q.key: reconciled.serialize(q) for q in _with_formulas(form, self.asked)},
        }


def first_suggestions(
    form: Form,
    assignment: Assignment,
    asked: Sequence[Question],
    responses: Mapping[int, Responses],
    own: Mapping[int, Reply],
) -> ScreenSuggestions:
    subject = assignment.subject
    by_model = {
        question.pk: suggestion
        for question in asked
        if (suggestion := responses[question.pk].suggestion)
        and not subject.is_blind
        and question.pk not in subject.sent_back
        # A suggestion's rows may not line up with rows that the annotator has already answered.
        and not any(other.pk in own for other in form.group_of(question))
    }
    if by_model:
        record_exposure(assignment.user_id, [subject.pk])
    settled = {**_decided_inputs(form, assignment, asked, responses, own), **own}
    return ScreenSuggestions(asked, by_model, reconcile(form, settled, by_model))


def recalculate(
    form: Form,
    assignment: Assignment,
    screen: ScreenSnapshot,
    responses: Mapping[int, Responses],
    entries: Mapping[int, AnswerInput],
) -> ScreenSuggestions:
    """After the annotator has changed `entries`. Only the suggestions of questions with a formula may change."""
    asked = [question for question in form.asked() if str(question.pk) in screen.revisions]
    parser, own = InputParser(assignment.project_id, form), dict.fromkeys(entries, UNANSWERED)
    for pk, entry in entries.items():
        with suppress(UserError):  # it may be half typed
            own[pk] = parser.reply(form.questions[pk], entry)
    by_model, settled = {}, _decided_inputs(form, assignment, asked, responses, own)
    for question in asked:
        if shown := screen.suggestions.get(str(question.pk)):
            suggestion = Suggestion(question_id=question.pk, **{k: v for k, v in shown.items() if k != "source"})
            if question.formula:
                by_model[question.pk] = suggestion
            else:
                settled[question.pk] = suggested_reply(form, suggestion)
    return ScreenSuggestions(asked, by_model, reconcile(form, settled | own, by_model))


def _with_formulas(form: Form, asked: Sequence[Question]) -> list[Question]:
    """The asked questions that have a formula, and the calculated ones that follow from an asked one."""
    return [
        question
        for question in form.live()
        if question.formula
        and (question in asked or (question.is_calculated and {*asked} & {*form.inputs_of(question)}))
    ]


def _decided_inputs(
    form: Form,
    assignment: Assignment,
    asked: Sequence[Question],
    responses: Mapping[int, Responses],
    own: Mapping[int, Reply],
) -> dict[int, Reply]:
    """The values of the other questions, which formulas and conditions may need. A blind annotator gets none."""
    subject = assignment.subject
    unasked = [q.pk for q in form.asked(subject.level) if q not in asked and q.pk not in own]
    if not (form.has_rules and unasked) or subject.is_blind or assignment.is_check:
        return dict.fromkeys(unasked, UNANSWERED)
    resolutions = resolve_questions(form, subject, responses)
    decided = {pk: resolutions[pk].marked_reply for pk in unasked}
    inputs = {one.pk for question in _with_formulas(form, asked) for one in form.inputs_of(question)}
    if any(reply.values for pk, reply in decided.items() if pk in inputs):
        record_exposure(assignment.user_id, [subject.pk])
    return decided
