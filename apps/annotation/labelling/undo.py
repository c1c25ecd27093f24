"""Undoing an edit of earlier answers, which brings those answers back."""

from dataclasses import dataclass
from datetime import datetime

from chartsift.apps.annotation import answers
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Assignment


@dataclass(frozen=True)
class AnswerEdit:
    """One edit of an answered item. `Assignment.edits` is a stack of these."""

    added: list[int]
    replaced: list[int]
    state: str
    finished_at: str | None


def undo_edit(form: Form, assignment: Assignment, *, is_exposed: bool) -> list[Answer]:
    """Undo the last edit on a locked subject, and return the answers that it had added."""
    edit, subject = AnswerEdit(**assignment.edits.pop()), assignment.subject
    added = list(subject.answers.filter(pk__in=edit.added))
    assignment.state = Assignment.State.DONE if edit.state == Assignment.State.DONE else Assignment.State.LEASED
    assignment.finished_at = datetime.fromisoformat(edit.finished_at) if edit.finished_at else None
    assignment.version, assignment.last_request, assignment.draft = assignment.version + 1, None, None
    assignment.save()
    for answer in added:
        # After seeing a value, a rater cannot withdraw an independent answer from the agreement statistics.
        answer.standing = Answer.Standing.REVISED if is_exposed and answer.is_independent else Answer.Standing.WITHDRAWN
    Answer.objects.bulk_update(added, ["standing"])
    answers.restore_answers(form, [subject], list(subject.answers.filter(pk__in=edit.replaced)), instead_of=added)
    return added
