"""Adds, withdraws and restores answers, and updates the facts that follow from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from django.db import transaction

from chartsift.apps.annotation import facts, signals
from chartsift.apps.annotation.answer_values import Reply
from chartsift.apps.annotation.form import Form, form_of
from chartsift.apps.annotation.models import Answer, Question, Source, Subject
from chartsift.apps.annotation.validation import AnswerInput
from chartsift.apps.documents.bulk_writes import copy_rows, new_ids
from chartsift.errors import UserError

_COLUMNS = [column.attname for column in Answer._meta.concrete_fields if column.name != "created_at"]


@dataclass(frozen=True)
class ImportedLabel:
    subject_id: int
    question: Question
    rater: Source
    reply: Reply


def new_answer(subject_id: int, question: Question, source: Source, reply: Reply, **details: Any) -> Answer:
    return Answer(
        subject_id=subject_id,
        question_id=question.pk,
        source_id=source.pk,
        status=reply.status,
        values=[value.stored() for value in reply.values],
        **{"revision": question.revision, **details},
    )


def add_answers(form: Form, subjects: Sequence[Subject], new: Sequence[Answer], replaced: Iterable[Answer]) -> None:
    """Add answers to locked subjects, and derive their facts. The `replaced` ones stay as history."""
    if replaced_ids := [answer.pk for answer in replaced]:
        Answer.objects.filter(pk__in=replaced_ids).update(standing=Answer.Standing.REVISED)
    for answer, pk in zip(new, new_ids(Answer, len(new)), strict=True):
        answer.pk = pk
    copy_rows(Answer, _COLUMNS, list(map(attrgetter(*_COLUMNS), new)))
    _update_facts_and_notify(form, subjects, new)


def deactivate_answers(form: Form, subjects: Sequence[Subject], answers: Sequence[Answer], standing: str) -> None:
    """Stop answers on locked subjects from counting. They stay as history."""
    Answer.objects.filter(pk__in=[answer.pk for answer in answers]).update(standing=standing)
    _update_facts_and_notify(form, subjects, answers)


def restore_answers(
    form: Form, subjects: Sequence[Subject], answers: Sequence[Answer], instead_of: Sequence[Answer]
) -> None:
    """Make revised answers on locked subjects current again, after the ones that replaced them were undone."""
    Answer.objects.filter(pk__in=[answer.pk for answer in answers]).update(standing=Answer.Standing.CURRENT)
    _update_facts_and_notify(form, subjects, instead_of)


@transaction.atomic
def import_labels(project_id: int, labels: Sequence[ImportedLabel]) -> int:
    """Add raters' labels, and return how many were new. A rater's later label revises their earlier one."""
    subjects = facts.lock_subjects({label.subject_id for label in labels})
    form, responses = form_of(project_id), facts.load_responses([subject.pk for subject in subjects])
    new, replaced = [], []
    for label in {(label.subject_id, label.question.pk, label.rater.pk): label for label in labels}.values():
        earlier = [a for a in responses[label.subject_id][label.question.pk].answers if a.source_id == label.rater.pk]
        if not any(Reply.of(form, answer) == label.reply for answer in earlier):
            replaced += earlier
            new.append(new_answer(label.subject_id, label.question, label.rater, label.reply, is_independent=True))
    add_answers(form, subjects, new, replaced)
    return len(new)


def inputs_by_question(form: Form, level: str, entries: Mapping[str, AnswerInput]) -> dict[int, AnswerInput]:
    found = {}
    for key, entry in entries.items():
        question = form.question(key)
        if question is None or question.level != level or not question.is_asked:
            problem = f"No question that is asked about a {level} has the key “{key[:80]}”."
            raise UserError(problem, fields={key[:80]: problem})
        found[question.pk] = entry
    return found


def _update_facts_and_notify(form: Form, subjects: Sequence[Subject], changed: Sequence[Answer]) -> None:
    facts.update_facts(subjects, form)
    if training := [answer for answer in changed if answer.role != Answer.Role.CHECK]:
        signals.answers_changed.send(
            None,
            project_id=subjects[0].project_id,
            subject_ids=sorted({answer.subject_id for answer in training}),
            question_ids=sorted({answer.question_id for answer in training}),
        )
