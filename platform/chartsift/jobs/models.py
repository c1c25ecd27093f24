from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone


class Priority(models.IntegerChoices):
    LOW = -10
    NORMAL = 0
    HIGH = 10
    URGENT = 20


class State(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Cancelled(BaseException):
    """The job was cancelled or taken by another worker. Not an `Exception`, so that handlers do not catch it."""


def seconds_left(done: int, total: int, started_at: datetime | None) -> float | None:
    """The time still needed at the pace so far, which includes waiting for a worker."""
    if not started_at or not 0 < done < total:
        return None
    return max((timezone.now() - started_at).total_seconds(), 0) * (total - done) / done


class Job(models.Model):
    """Work for a worker. It holds ids and counts, and never a patient's text."""

    project = models.ForeignKey("accounts.Project", models.CASCADE, null=True, related_name="jobs", db_index=False)
    kind = models.CharField(max_length=100)
    cluster = models.CharField(max_length=20)
    payload = models.JSONField(default=dict)
    priority = models.SmallIntegerField(default=Priority.NORMAL)
    key = models.CharField(max_length=200, blank=True)
    group = models.CharField(max_length=200, blank=True)
    state = models.CharField(max_length=10, choices=State.choices, default=State.WAITING)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    attempts = models.SmallIntegerField(default=0, help_text="Tries in a row that ended badly.")
    outages = models.SmallIntegerField(db_default=0, help_text="Tries in a row that the same outage ended.")
    error = models.TextField(blank=True)
    worker = models.CharField(max_length=63, blank=True)
    created_at = models.DateTimeField(db_default=Now())
    run_after = models.DateTimeField(db_default=Now())
    started_at = models.DateTimeField(null=True)
    claimed_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            # A job holds its key from its first slice to its last.
            models.UniqueConstraint(
                fields=["key"],
                condition=~Q(key="") & Q(started_at__isnull=False, finished_at=None),
                name="one_started_job_for_a_key",
            )
        ]
        indexes = [
            models.Index(fields=["cluster", "-priority", "run_after", "id"], condition=Q(state="waiting"), name="due"),
            models.Index(fields=["key"], condition=~Q(key="") & Q(state="waiting"), name="waiting_by_key"),
            models.Index(fields=["worker"], condition=~Q(worker=""), name="held_jobs"),
            models.Index(fields=["group"], condition=~Q(group=""), name="jobs_by_group"),
            models.Index(fields=["project", "state", "id"], name="jobs_by_project"),
        ]

    @property
    def is_active(self) -> bool:
        return self.state in (State.WAITING, State.RUNNING)

    @property
    def seconds_left(self) -> float | None:
        return seconds_left(self.done, self.total, self.started_at) if self.is_active else None

    @property
    def took(self) -> timedelta | None:
        return self.finished_at - self.started_at if self.finished_at and self.started_at else None

    def report(self, *, done: int | None = None, total: int | None = None) -> None:
        """Show progress, and raise `Cancelled` if the job was. Others see it when the caller commits."""
        self._write(done=self.done if done is None else done, total=self.total if total is None else total)

    def checkpoint(self, values: Mapping[str, Any]) -> None:
        """Merge `values` into the payload, in the caller's transaction, for the next slice or try to start from."""
        self._write(payload={**self.payload, **values})

    def _write(self, **values: Any) -> None:
        # A worker that was presumed dead must not overwrite its successor's work.
        if not Job.objects.filter(pk=self.pk, state=State.RUNNING, worker=self.worker).update(**values):
            raise Cancelled
        vars(self).update(values)
