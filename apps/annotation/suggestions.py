"""Stores models' suggestions, and the queue priorities that active learning assigns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction

from chartsift.apps.annotation import facts
from chartsift.apps.annotation.answer_values import Reply, Value, serialize_reply, serialize_value
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Question, Source, Subject, Suggestion
from chartsift.apps.documents.models import Page
from chartsift.sql import execute

CONFIDENCE_PLACES = 2
PRIORITY_STEP = 0.002
UPDATED_FIELDS = ["status", "values", "confidence", "runners_up", "is_accepted", "source"]


@dataclass(frozen=True)
class NewSuggestion:
    reply: Reply
    confidence: float
    runners_up: tuple[Value, ...] = ()
    is_accepted: bool = False


@transaction.atomic
def store_suggestions(question: Question, source: Source, by_subject: Mapping[int, NewSuggestion]) -> set[int]:
    """Store the suggestions that changed. Locked subjects are skipped, and their ids returned.

    The subjects stay locked until it ends, so pass a hundred or so at a time.
    """
    subjects = facts.lock_subjects(by_subject, skip_busy=True)
    stored = {s.subject_id: s for s in Suggestion.objects.filter(question=question, subject__in=subjects)}
    changed, partly_read = {}, _partly_read([s for s in subjects if by_subject[s.pk].is_accepted])
    for subject in subjects:
        new, old = _row(subject.pk, question, source, by_subject[subject.pk]), stored.get(subject.pk)
        new.is_accepted &= subject.pk not in partly_read
        if old is None or _comparable(old) != _comparable(new):
            changed[subject] = new
    Suggestion.objects.bulk_create(
        changed.values(), update_conflicts=True, unique_fields=["subject", "question"], update_fields=UPDATED_FIELDS
    )
    facts.update_facts(list(changed))
    return set(by_subject) - {subject.pk for subject in subjects}


def set_priorities(priorities: Mapping[int, float]) -> None:
    """Priorities run from 0 to 1, and higher goes first. The evaluation sample keeps its random order."""
    execute(
        """
        WITH moved AS (
            SELECT id, wanted.priority FROM annotation_subject subject
            JOIN unnest(%s::bigint[], %s::float8[]) AS wanted(id, priority) USING (id)
            WHERE NOT is_audit AND abs(subject.priority - wanted.priority) > %s
            FOR NO KEY UPDATE OF subject SKIP LOCKED
        )
        UPDATE annotation_subject subject SET priority = moved.priority FROM moved WHERE subject.id = moved.id
        """,
        [list(priorities), [float(priority) for priority in priorities.values()], PRIORITY_STEP],
    )


def serialize_suggestion(form: Form, suggestion: Suggestion) -> dict[str, Any]:
    runners_up = [serialize_value(form, Value.load(value)) for value in suggestion.runners_up]
    reply = serialize_reply(form, Reply.of(form, suggestion))
    return {**reply, "confidence": suggestion.confidence, "runners_up": runners_up}


def _partly_read(subjects: Sequence[Subject]) -> set[int]:
    """Documents with an unreadable page, which might change the answer. They are never auto-accepted."""
    failed = Page.objects.filter(document__in=[s.document_id for s in subjects], trouble=Page.Trouble.FAILED)
    damaged = set(failed.values_list("document", flat=True))
    return {subject.pk for subject in subjects if subject.document_id in damaged and not subject.page_id}


def _row(subject_id: int, question: Question, source: Source, suggested: NewSuggestion) -> Suggestion:
    def stored(values: tuple[Value, ...]) -> list[dict[str, Any]]:
        return [replace(value, confidence=_rounded(value.confidence)).stored() for value in values]

    return Suggestion(
        subject_id=subject_id,
        question_id=question.pk,
        source_id=source.pk,
        status=suggested.reply.status,
        values=stored(suggested.reply.values),
        confidence=_rounded(suggested.confidence) or 0,
        runners_up=stored(suggested.runners_up),
        is_accepted=suggested.is_accepted,
    )


def _rounded(confidence: float | None) -> float | None:
    """Round so that a refit rewrites few rows. The result is never 1."""
    return None if confidence is None else min(round(float(confidence), CONFIDENCE_PLACES), 0.99)


def _comparable(row: Suggestion) -> tuple[object, ...]:
    # An auto-accepted value records the model version that accepted it.
    return row.status, row.values, row.confidence, row.runners_up, row.is_accepted and row.source_id
