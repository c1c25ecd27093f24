"""Explains an empty queue and suggests a next step, without revealing counts that the member may not see."""

from collections.abc import Callable
from dataclasses import dataclass

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Subject
from chartsift.apps.annotation.workbench.assignment_tabs import assignments_in_tab
from chartsift.apps.documents.models import Document


@dataclass(frozen=True)
class NextStep:
    label: str
    path: str
    right: Right


@dataclass(frozen=True)
class EmptyReason:
    applies: Callable[[Member], bool]
    title: str
    message: str
    step: NextStep


def _has_documents(member: Member, **having: str) -> bool:
    return Document.objects.current().filter(project=member.project_id, **having).exists()


def _has_subjects(member: Member, *states: str) -> bool:
    levels = form_of(member.project_id).asked_levels
    return Subject.objects.filter(project=member.project_id, state__in=states, level__in=levels).exists()


# The first reason that applies is shown.
REASONS = {
    "no_questions": EmptyReason(
        lambda member: not form_of(member.project_id).asked(),
        "There are no questions yet",
        "Labelling starts when a manager adds a question or chooses a template.",
        NextStep("Add a question", "questions/", Right.MANAGE),
    ),
    "reading": EmptyReason(
        lambda member: _has_documents(member, state=Document.State.READING),
        "Documents are being processed",
        "The next one opens here as soon as it is ready.",
        NextStep("See the uploads", "uploads/", Right.UPLOAD),
    ),
    "no_documents": EmptyReason(
        lambda member: not _has_documents(member, state=Document.State.READY),
        "There are no documents to label yet",
        "The first one opens here when someone has uploaded it.",
        NextStep("Upload documents", "uploads/", Right.UPLOAD),
    ),
    "skipped": EmptyReason(
        lambda member: assignments_in_tab(member, "skipped").filter(subject__open_slots__gt=0).exists(),
        "Only what you skipped is left",
        "It still needs an answer, from you or from someone else.",
        NextStep("See what you skipped", "my-answers/?show=skipped", Right.LABEL),
    ),
    "for_others": EmptyReason(
        lambda member: _has_subjects(member, Subject.State.WAITING),
        "Nothing is left for you",
        "The rest is open on someone else's screen, is in their batch, or needs a second person's answer.",
        NextStep("See the team's progress", "progress/", Right.MANAGE),
    ),
    "for_review": EmptyReason(
        lambda member: member.may(Right.REVIEW) and _has_subjects(member, Subject.State.DISPUTED, Subject.State.HELD),
        "Nothing is left to label",
        "Some items are disputed or flagged, and wait for a reviewer.",
        NextStep("Review them", "review/", Right.REVIEW),
    ),
    "finished": EmptyReason(
        lambda member: True,
        "Nothing is left to label",
        "New documents open here as they arrive.",
        NextStep("See your answers", "my-answers/", Right.LABEL),
    ),
}


def why_empty(member: Member) -> dict[str, str]:
    member.require(Right.LABEL)
    key, reason = next((key, reason) for key, reason in REASONS.items() if reason.applies(member))
    step = reason.step if member.may(reason.step.right) else REASONS["finished"].step
    url = f"/p/{member.project.slug}/{step.path}"
    return {"reason": key, "title": reason.title, "message": reason.message, "step": step.label, "url": url}
