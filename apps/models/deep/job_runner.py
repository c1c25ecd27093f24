"""Runs a job that needs torch in a sandbox, so that its memory is freed when it ends."""

import time
from dataclasses import dataclass, field

from django.db.models.functions import Now

from chartsift.errors import UserError
from chartsift.jobs.leases import release
from chartsift.jobs.liveness import WORKER_PREFIX, live_workers
from chartsift.jobs.models import Cancelled, Job, State
from chartsift.jobs.queue import Continue
from chartsift.ml.registry import INSTALL_DEEP_HINT, deep_installed
from chartsift.outages import OutageError
from chartsift.sandbox import KilledError, Packet, Sandbox, SandboxError

PROCESS = "chartsift.apps.models.deep.job_process"
POLL_SECONDS = 0.5
HANDOVER_SECONDS = 1
SLICE_SECONDS = 300
MAX_KILLS = 3
NO_MEMORY = (
    "The system stopped it three times, most likely because the machine ran out of memory. Stop other programs there,"
    " or choose a smaller batch or model. No answer was lost."
)
CRASHED = "Its process ended unexpectedly. The server's log says where."


def run_in_sandbox(job: Job, project_id: int) -> None:
    if not deep_installed():
        _leave_to_another_worker(job)
    ending, message = _run(job)
    job.refresh_from_db(fields=["payload", "done", "total"])
    kills = job.payload.get("kills", 0) + 1 if ending == "killed" else 0
    job.checkpoint({"kills": kills % MAX_KILLS})
    if kills:
        raise UserError(NO_MEMORY) if kills == MAX_KILLS else Continue()
    if ending != "done":
        raise {"paused": Continue(), "outage": OutageError(message), "failed": UserError(message)}[ending]


def _leave_to_another_worker(job: Job) -> None:
    """Another machine may have the `deep` extra. The job fails once every `train` worker has passed it on."""
    lacking = {*job.payload.get("lacking", ()), job.worker}
    all_lack_it = all(name in lacking for name in live_workers() if name.startswith(f"{WORKER_PREFIX} {job.cluster} "))
    job.checkpoint({"lacking": [] if all_lack_it else sorted(lacking)})
    if all_lack_it:
        raise UserError(f"{INSTALL_DEEP_HINT}, on a machine that runs a train worker.")
    # Release the job and then sleep, or this worker would be the first to claim it again.
    release(job, State.WAITING)
    time.sleep(HANDOVER_SECONDS)
    raise Cancelled


def _run(job: Job) -> tuple[str, str]:
    """How the job ended, and the message for the user."""
    try:
        with Sandbox(PROCESS) as sandbox:
            sandbox.send(Packet({"job_id": job.pk, "worker": job.worker}))
            while not sandbox.has_replied(POLL_SECONDS):
                if not Job.objects.filter(pk=job.pk, state=State.RUNNING, worker=job.worker).exists():
                    raise Cancelled
            reply = sandbox.receive().fields
    except SandboxError as error:
        return "killed" if isinstance(error, KilledError) else "failed", CRASHED
    return reply["ending"], reply["message"]


@dataclass(frozen=True)
class DeepJobTimer:
    """Pauses a long job for more urgent ones, since the cluster may have one worker and goals must be checked."""

    job: Job
    started: float = field(default_factory=time.monotonic)

    def is_over(self, least_seconds: float = 0) -> bool:
        if time.monotonic() - self.started < max(SLICE_SECONDS, least_seconds):
            return False
        waiting = Job.objects.filter(cluster=self.job.cluster, state=State.WAITING, run_after__lte=Now())
        return waiting.filter(priority__gt=self.job.priority).exists()
