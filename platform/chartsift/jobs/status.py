"""The status of the whole installation. It holds only counts, and names no project, person or file."""

import shutil
from dataclasses import dataclass
from typing import Annotated, Any

from django.conf import settings
from django.core.files.storage import FileSystemStorage, default_storage
from django.db.models import Count, FloatField, Max, Min, Q
from django.db.models.functions import Coalesce, Extract, Now

from chartsift.jobs import project_jobs
from chartsift.jobs.kinds import label_of
from chartsift.jobs.liveness import workers_by_cluster
from chartsift.jobs.models import Job, State
from chartsift.sql import fetch_column
from chartsift.storage.disk_space import reserved_bytes


@dataclass(frozen=True)
class QueueStatus:
    cluster: str
    workers: int
    running: int = 0
    waiting: int = 0
    held_up: Annotated[int, "Those of the waiting jobs that met an outage."] = 0
    oldest_wait_seconds: float = 0.0


@dataclass(frozen=True)
class FailedJobs:
    """Jobs of one kind that failed, and that nobody has retried."""

    kind: str
    name: str
    count: int
    seconds_since_last: float


@dataclass(frozen=True)
class Disk:
    name: str
    size_bytes: int
    free_bytes: int
    reserve_bytes: Annotated[int, "Files are refused below this much free space."]

    @property
    def is_full(self) -> bool:
        return self.free_bytes <= self.reserve_bytes

    @property
    def used_bytes(self) -> int:
        return self.size_bytes - self.free_bytes


@dataclass(frozen=True)
class InstallationStatus:
    queues: list[QueueStatus]
    failures: list[FailedJobs]
    outages: list[str]
    disks: list[Disk]
    database_bytes: int


def status() -> InstallationStatus:
    [database_bytes] = fetch_column("SELECT pg_database_size(current_database())")
    return InstallationStatus(_queues(), _failures(), project_jobs.outages(Job.objects.all()), disks(), database_bytes)


def disks() -> list[Disk]:
    """This web server's disks. The data folder's disk also holds the private database."""
    places = {"data": settings.DATA.path}
    if isinstance(default_storage, FileSystemStorage):
        places["files"] = settings.DATA.files
    usages = {name: shutil.disk_usage(path) for name, path in places.items()}
    return [Disk(name, usage.total, usage.free, reserved_bytes(places[name])) for name, usage in usages.items()]


def _queues() -> list[QueueStatus]:
    is_waiting = Q(state=State.WAITING)
    wait = Now() - Min("run_after", filter=is_waiting & Q(run_after__lte=Now()))
    rows = (
        Job.objects.filter(project_jobs.ACTIVE)
        .values("cluster")
        .annotate(
            running=Count("id", filter=~is_waiting),
            waiting=Count("id", filter=is_waiting),
            held_up=Count("id", filter=is_waiting & Q(outages__gt=0)),
            oldest_wait_seconds=Coalesce(Extract(wait, "epoch"), 0.0, output_field=FloatField()),
        )
    )
    counts: dict[object, dict[str, Any]] = {row.pop("cluster"): row for row in map(dict, rows)}
    return [QueueStatus(name, workers, **counts.get(name, {})) for name, workers in workers_by_cluster().items()]


def _failures() -> list[FailedJobs]:
    kinds = Job.objects.filter(state=State.FAILED).values_list("kind")
    rows = kinds.annotate(count=Count("id"), ago=Now() - Max("finished_at")).order_by("ago")
    return [FailedJobs(kind, label_of(kind), count, ago.total_seconds()) for kind, count, ago in rows]
