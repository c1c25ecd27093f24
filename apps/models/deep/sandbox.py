"""Runs a job that needs torch in a process of its own, which gives all its memory back and dies with its worker."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from django.conf import settings
from django.db.models.functions import Now

from chartsift.errors import UserError
from chartsift.jobs.models import Cancelled, Job, State
from chartsift.jobs.presence import PREFIX, living_workers
from chartsift.jobs.queue import Continue
from chartsift.jobs.worker import settle
from chartsift.launcher.scratch import sweep_scratch
from chartsift.ml.registry import INSTALL_DEEP_HINT, deep_installed
from chartsift.outages import OutageError

PROCESS = "chartsift.apps.models.deep.process"
LOOK_SECONDS = 0.5
HAND_ON_SECONDS = 1
TURN_SECONDS = 300
MOST_KILLS = 3
NO_MEMORY = (
    "The system stopped it three times, most likely because the machine ran out of memory. Stop other programs there,"
    " or choose a smaller batch or model. No answer was lost."
)
CRASHED = "Its process ended unexpectedly. The server's log says where."


def run_apart(job: Job, project_id: int) -> None:
    if not deep_installed():
        _hand_on(job)
    job.checkpoint({"ending": None})
    status = _run(job)
    job.refresh_from_db(fields=["payload", "done", "total"])
    kills = job.payload.get("kills", 0) + 1 if status == -signal.SIGKILL else 0
    job.checkpoint({"kills": kills % MOST_KILLS})
    if kills:
        raise UserError(NO_MEMORY) if kills == MOST_KILLS else Continue()
    how, message = job.payload["ending"] or ("failed", CRASHED)
    if how != "done":
        raise {"paused": Continue(), "outage": OutageError(message), "failed": UserError(message)}[how]


def _hand_on(job: Job) -> None:
    """The extra may be on another machine. The job fails once every `train` worker has passed it on."""
    lacking = {*job.payload.get("lacking", ()), job.worker}
    is_hopeless = all(name in lacking for name in living_workers() if name.startswith(f"{PREFIX} {job.cluster} "))
    job.checkpoint({"lacking": [] if is_hopeless else sorted(lacking)})
    if is_hopeless:
        raise UserError(f"{INSTALL_DEEP_HINT}, on a machine that runs a train worker.")
    # This worker lets go first and then waits, or else it would be the first to claim the job again.
    settle(job, State.WAITING)
    time.sleep(HAND_ON_SECONDS)
    raise Cancelled


def _run(job: Job) -> int:
    command = [sys.executable, "-P", "-m", PROCESS, str(job.pk), job.worker]
    process = subprocess.Popen(command, stdin=subprocess.PIPE)
    try:
        while Job.objects.filter(pk=job.pk, state=State.RUNNING, worker=job.worker).exists():
            with suppress(subprocess.TimeoutExpired):
                return process.wait(LOOK_SECONDS)
        raise Cancelled
    finally:
        process.kill()
        process.communicate()
        sweep_scratch(settings.DATA)


@dataclass(frozen=True)
class Turn:
    """The cluster may have one worker, and goals must still be checked while a network trains for hours."""

    job: Job
    started: float = field(default_factory=time.monotonic)

    def is_over(self, least_seconds: float = 0) -> bool:
        if time.monotonic() - self.started < max(TURN_SECONDS, least_seconds):
            return False
        waiting = Job.objects.filter(cluster=self.job.cluster, state=State.WAITING, run_after__lte=Now())
        return waiting.filter(priority__gt=self.job.priority).exists()
