"""A manager's view of a project's jobs, with cancel and retry."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Case, Count, F, Max, Min, Q, QuerySet, Sum, When
from django.db.models.functions import Greatest

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.jobs import queue
from chartsift.jobs.kinds import label_of
from chartsift.jobs.models import Job, State, seconds_left

MAX_BATCHES = 50
ACTIVE = Q(state__in=[State.WAITING, State.RUNNING])


@dataclass(frozen=True)
class JobBatch:
    """The jobs of one kind and group, while any is unfinished."""

    kind: str
    name: str
    group: str
    waiting: int
    running: int
    done: int
    total: int
    seconds_left: float | None


def visible_to(member: Member, **matching: Any) -> QuerySet[Job]:
    member.require(Right.MANAGE)
    return Job.objects.filter(project=member.project, **matching)


def outages(jobs: QuerySet[Job]) -> list[str]:
    """The outages that these jobs are waiting for."""
    return list(
        jobs.filter(state=State.WAITING, outages__gt=0).order_by("error").values_list("error", flat=True).distinct()
    )


def batches(member: Member) -> list[JobBatch]:
    """Those that are running come first, then those next in line."""
    jobs = visible_to(member)
    in_active_group = Q(group__in=jobs.filter(ACTIVE).exclude(group="").values("group"))
    size = Greatest("total", 1)
    rows = (
        jobs.filter(ACTIVE | Q(state=State.DONE) & in_active_group)
        .values_list("kind", "group")
        .annotate(
            waiting=Count("id", filter=Q(state=State.WAITING)),
            running=Count("id", filter=Q(state=State.RUNNING)),
            finished=Sum(Case(When(state=State.DONE, then=size), default=F("done"))),
            size=Sum(size),
            start=Min("started_at"),
            urgency=Max("priority"),
            first=Min("id"),
        )
        .exclude(waiting=0, running=0)
        .order_by("-running", "-urgency", "first")
    )
    return [
        JobBatch(kind, label_of(kind), group, waiting, running, done, total, seconds_left(done, total, start))
        for kind, group, waiting, running, done, total, start, *_ in rows[:MAX_BATCHES]
    ]


@transaction.atomic
def cancel_jobs(member: Member, **matching: Any) -> int:
    return _audit_count(member, "jobs.cancelled", queue.cancel(visible_to(member, **matching)), matching)


@transaction.atomic
def retry_jobs(member: Member, **matching: Any) -> int:
    return _audit_count(member, "jobs.retried", queue.retry(visible_to(member, **matching)), matching)


def _audit_count(member: Member, action: str, count: int, matching: dict[str, Any]) -> int:
    if count:
        audit.record(member, action, count=count, **matching)
    return count
