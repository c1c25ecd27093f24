"""The review page's lists of subjects."""

from collections.abc import Callable, Sequence

from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import blind_subject_ids, record_exposure
from chartsift.apps.annotation.models import Answer, Assignment, Comment, Flag, Subject
from chartsift.apps.annotation.review.suggestion_reliance import current_adjudications


def _unreviewed_acceptance() -> Q:
    accepted = Answer.objects.filter(subject=OuterRef("pk"), took_suggestion=True, standing=Answer.Standing.CURRENT)
    adjudicated = current_adjudications().filter(subject=OuterRef("subject"), question=OuterRef("question"))
    return Q(Exists(accepted.filter(~Exists(adjudicated))), state=Subject.State.COMPLETE)


LISTS: dict[str, tuple[str, Callable[[], Q]]] = {
    "disputed": ("Disagreements", lambda: Q(state=Subject.State.DISPUTED)),
    "held": ("Flagged and held", lambda: Q(state=Subject.State.HELD)),
    "comments": ("New comments", lambda: Q(pk__in=Comment.objects.filter(awaits_reviewer=True).values("subject"))),
    "accepted": ("Accepted suggestions", _unreviewed_acceptance),
    "complete": ("Complete", lambda: Q(state=Subject.State.COMPLETE)),
    "waiting": ("Waiting", lambda: Q(state=Subject.State.WAITING)),
    "excluded": ("Excluded", lambda: Q(state=Subject.State.EXCLUDED)),
    "checks": ("Gold standard", lambda: Q(is_check=True)),
}


def reviewable(member: Member) -> QuerySet[Subject]:
    """The subjects that a reviewer may open: those that the team has worked on, or all if they may browse."""
    member.require(Right.REVIEW)
    subjects = Subject.objects.filter(project=member.project_id)
    if member.may(Right.BROWSE):
        return subjects
    answered = Answer.objects.filter(subject=OuterRef("pk"), question__is_built_in=False)
    return subjects.filter(Exists(answered) | Exists(Assignment.objects.filter(subject=OuterRef("pk"))))


def list_subjects(member: Member, name: str, *, person: str = "") -> QuerySet[Subject]:
    subjects = reviewable(member).filter(LISTS[name][1]()) if name else reviewable(member)
    if person:
        subjects = subjects.filter(Exists(Answer.objects.filter(subject=OuterRef("pk"), source__name__iexact=person)))
    return with_details(subjects)


def with_details(subjects: QuerySet[Subject]) -> QuerySet[Subject]:
    working = Assignment.objects.exclude(state=Assignment.State.RELEASED, finished_at=None)
    working = working.select_related("user").defer("draft")
    return subjects.select_related("document", "page", "patient").prefetch_related(
        Prefetch("assignments", working.order_by("pk")),
        Prefetch("flags", Flag.objects.filter(resolved_at=None).select_related("user")),
    )


def record_flag_exposure(member: Member, subjects: Sequence[Subject]) -> None:
    """Listing a flag's comment is an exposure, since it may mention a value."""
    record_exposure(member.user_id, [subject.pk for subject in subjects if subject.flags.all()])


def confusion_cell_subjects(member: Member, subject_ids: Sequence[int]) -> QuerySet[Subject]:
    """The subjects of a confusion matrix's cell, except those that the member has yet to label blind."""
    shown = set(subject_ids) - blind_subject_ids(member, subject_ids)
    return with_details(reviewable(member).filter(pk__in=shown))


def next_after(member: Member, name: str, subject_id: int) -> Subject | None:
    """The next subject in a list, newest first and wrapping round."""
    others = reviewable(member).filter(LISTS[name][1]()).exclude(pk=subject_id).order_by("-pk")
    return others.filter(pk__lt=subject_id).first() or others.first()
