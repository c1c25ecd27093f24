"""Enqueue, cancel and retry jobs. Each call is part of the caller's transaction."""

import json
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import Case, F, QuerySet, Value, When
from django.db.models.functions import Now

from chartsift.jobs.kinds import KINDS
from chartsift.jobs.kinds import Continue as Continue
from chartsift.jobs.models import Job, State
from chartsift.jobs.models import Priority as Priority
from chartsift.sql import execute

BATCH_SIZE = 1000

# The row lock stops the duplicate from starting before the caller commits. One that is locked already is skipped, so
# callers never wait for each other: they add a job, and the worker merges duplicates when it claims one.
MERGE_DUPLICATE = """
    UPDATE jobs_job
    SET priority = greatest(priority, %(priority)s), run_after = least(run_after, statement_timestamp() + %(delay)s)
    WHERE id = (
        SELECT id FROM jobs_job
        WHERE state = 'waiting' AND key <> '' AND key = %(key)s AND started_at IS NULL AND kind = %(kind)s
            AND project_id IS NOT DISTINCT FROM %(project_id)s AND "group" = %(group)s AND payload = %(payload)s
        LIMIT 1 FOR UPDATE SKIP LOCKED
    )
"""

INSERT_MANY = """
    INSERT INTO jobs_job
        (project_id, kind, cluster, priority, "group", total, payload, key, state, done, attempts, error, worker)
    SELECT %s, %s, %s, %s, %s, %s, jsonb_array_elements(%s), '', 'waiting', 0, 0, '', ''
"""


def enqueue(
    kind: str,
    *,
    project_id: int | None,
    payload: Mapping[str, Any] | None = None,
    priority: int = Priority.NORMAL,
    key: str = "",
    delay: float = 0.0,
    total: int = 0,
    group: str = "",
) -> Job | None:
    """Add a job, or return None if one with this key and payload is waiting already.

    Jobs of one key run one after another.
    """
    cluster = KINDS[kind].cluster
    values = {"kind": kind, "project_id": project_id, "priority": int(priority), "key": key, "group": group}
    payload, wait = dict(payload or {}), timedelta(seconds=delay)
    job = None
    if not (key and execute(MERGE_DUPLICATE, {**values, "payload": json.dumps(payload), "delay": wait})):
        job = Job.objects.create(**values, cluster=cluster, payload=payload, total=total, run_after=Now() + wait)
    wake(cluster)
    return job


@transaction.atomic
def enqueue_many(
    kind: str,
    *,
    project_id: int | None,
    payloads: Iterable[Mapping[str, Any]],
    priority: int = Priority.NORMAL,
    total: int = 0,
    group: str = "",
) -> int:
    """Add a job for each payload, and return how many. `total` is the size of each."""
    cluster = KINDS[kind].cluster
    shared = [project_id, kind, cluster, int(priority), group, total]
    remaining, count = map(dict, payloads), 0
    while batch := list(islice(remaining, BATCH_SIZE)):
        count += execute(INSERT_MANY, [*shared, json.dumps(batch)])
    wake(cluster)
    return count


@transaction.atomic
def cancel(jobs: QuerySet[Job]) -> int:
    """Cancel those that are unfinished. A running one stops at its next report."""
    found = _lock(jobs, State.WAITING, State.RUNNING)
    _rows(found).update(state=State.CANCELLED, finished_at=Case(When(worker="", then=Now())))
    _run_hooks(found, "on_cancel")
    return len(found)


@transaction.atomic
def retry(jobs: QuerySet[Job]) -> int:
    """Run the failed and the cancelled jobs again, each from its checkpoint."""
    found = _lock(jobs, State.FAILED, State.CANCELLED)
    _rows(found).update(
        # A cancelled job that its worker has not yet released keeps running.
        state=Case(When(worker="", then=Value(State.WAITING)), default=Value(State.RUNNING)),
        started_at=Case(When(worker="", then=None), default=F("started_at")),
        finished_at=None,
        run_after=Now(),
        attempts=0,
        outages=0,
        error="",
    )
    _run_hooks(found, "on_retry")
    for cluster in {job.cluster for job in found}:
        wake(cluster)
    return len(found)


def _lock(jobs: QuerySet[Job], *states: State) -> list[Job]:
    return list(jobs.filter(state__in=states).order_by("id").select_for_update(of=["self"]))


def _rows(jobs: list[Job]) -> QuerySet[Job]:
    return Job.objects.filter(pk__in=[job.pk for job in jobs])


def _run_hooks(jobs: list[Job], event: str) -> None:
    with_hook = [job for job in jobs if getattr(KINDS.get(job.kind), event, None)]
    for job in _rows(with_hook).order_by("id"):
        getattr(KINDS[job.kind], event)(job)


def channel(cluster: str) -> str:
    return f"chartsift_{cluster}"


def wake(cluster: str) -> None:
    """Notify after the commit, as notifying transactions commit one at a time. A lost one only delays the job."""
    transaction.on_commit(lambda: execute(f"NOTIFY {channel(cluster)}"), robust=True)
