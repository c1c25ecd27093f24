"""The tabs of My answers: done, returned, drafts, skipped and comments."""

from dataclasses import dataclass

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.apps.annotation.answer_values import Reply, serialize_value
from chartsift.apps.annotation.comments import has_thread
from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.labelling.assignments import own_assignments
from chartsift.apps.annotation.models import Answer, Assignment, Flag, Status

State = Assignment.State
UNFINISHED = Q(state__in=[State.LEASED, State.RELEASED])


@dataclass(frozen=True)
class AssignmentTab:
    name: str
    condition: Q
    empty_message: str


TABS = {
    "done": AssignmentTab("Done", Assignment.FINISHED, "What you answer appears here, and you can change it."),
    "returned": AssignmentTab("Returned", UNFINISHED & ~Q(note=""), "Nothing has been sent back to you."),
    "drafts": AssignmentTab(
        "Drafts",
        (UNFINISHED & Q(note="") | Q(state=State.DONE)) & Q(draft__isnull=False),
        "Work that you leave unfinished waits here.",
    ),
    "skipped": AssignmentTab("Skipped", Q(state=State.SKIPPED), "What you skip or flag appears here."),
    "comments": AssignmentTab(
        "Comments", has_thread(), "Your flags and comments appear here, with the reviewers' replies."
    ),
}


def assignments_in_tab(member: Member, tab: str) -> QuerySet[Assignment]:
    flags = Flag.objects.filter(subject=OuterRef("subject"), user=member.user_id, resolved_at=None)
    items = own_assignments(member).filter(TABS[tab].condition).annotate(is_flagged=Exists(flags))
    return items.select_related("subject__document", "subject__page", "subject__patient")


def tab_counts(member: Member) -> dict[str, int]:
    return own_assignments(member).aggregate(**{key: Count("pk", filter=s.condition) for key, s in TABS.items()})


def attention_counts(member: Member) -> dict[str, int]:
    unread = Q(has_unread_comment=True, note="")
    return own_assignments(member).aggregate(
        returned=Count("pk", filter=TABS["returned"].condition), unread=Count("pk", filter=unread)
    )


def done_today(member: Member) -> int:
    midnight = timezone.localtime().replace(hour=0, minute=0, second=0, microsecond=0)
    return own_assignments(member).filter(Assignment.FINISHED, finished_at__gte=midnight).count()


def own_values(member: Member, items: list[Assignment]) -> dict[int, dict[str, list[str]]]:
    """For each item's subject, the labels that the person gave, by the question's key."""
    form = form_of(member.project_id)
    answers = Answer.objects.filter(
        subject__in=[item.subject_id for item in items],
        source__user=member.user_id,
        role__in=[Answer.Role.LABEL, Answer.Role.CHECK],
        standing=Answer.Standing.CURRENT,
        status__in=[Status.GIVEN, Status.NOT_STATED],
    )
    given: dict[int, dict[str, list[str]]] = {item.subject_id: {} for item in items}
    for answer in answers.order_by("question__position", "question"):
        labels = [serialize_value(form, value)["label"] for value in Reply.of(form, answer).values]
        given[answer.subject_id][form.questions[answer.question_id].key] = labels
    return given
