"""Undoing an edit of earlier answers, which brings those answers back."""

from dataclasses import dataclass
from datetime import datetime

from chartsift.apps.annotation import answers
from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Answer, Assignment


@dataclass(frozen=True)
class AnswerEdit:
    """What a submit did to an item that had answers already. `Assignment.edits` holds these, the latest last."""

    added: list[int]
    replaced: list[int]
    state: str
    finished_at: str | None


def undo_edit(form: Form, assignment: Assignment, *, is_exposed: bool) -> list[Answer]:
    """On a locked subject. Returns the answers that the edit had added."""
    edit, subject = AnswerEdit(**assignment.edits.pop()), assignment.subject
    added = list(subject.answers.filter(pk__in=edit.added))
    assignment.state = Assignment.State.DONE if edit.state == Assignment.State.DONE else Assignment.State.LEASED
    assignment.finished_at = datetime.fromisoformat(edit.finished_at) if edit.finished_at else None
    assignment.version, assignment.last_request, assignment.draft = assignment.version + 1, None, None
    assignment.save()
    for answer in added:
        # Someone who has since seen a value cannot take a disagreement out of the figures.
        answer.standing = Answer.Standing.REVISED if is_exposed and answer.is_independent else Answer.Standing.WITHDRAWN
    Answer.objects.bulk_update(added, ["standing"])
    answers.restore_answers(form, [subject], list(subject.answers.filter(pk__in=edit.replaced)), instead_of=added)
    return added
