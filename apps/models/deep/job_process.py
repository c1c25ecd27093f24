"""The process of one job that needs torch: `python -m chartsift.apps.models.deep.job_process JOB WORKER`."""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import django

from chartsift.errors import UserError
from chartsift.outages import outage_in

logger = logging.getLogger("chartsift.apps.models.deep")

WORK = {"models.train": "training_job:train", "models.forecast": "batch_prediction:predict_missing"}
NO_MEMORY = "The machine ran out of memory. Stop other programs there, or choose a smaller model. No answer was lost."


def work(job_id: int, worker: str) -> None:
    """Do the job, and leave in its payload how that ended."""
    from chartsift.jobs.models import Cancelled, Job
    from chartsift.jobs.queue import Continue

    job, ending = Job.objects.get(pk=job_id), ("done", "")
    job.worker = worker  # If the job has moved on to another, every write is refused.
    with suppress(Cancelled):
        try:
            resolve_name(f"chartsift.apps.models.deep.{WORK[job.kind]}")(job)
        except Continue:
            ending = "paused", ""
        except Exception as error:
            ending = ("outage", outage) if (outage := outage_in(error)) else ("failed", _explained(error))
        job.checkpoint({"ending": ending})


def _explained(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return NO_MEMORY
    logger.error("A deep model's process failed.", exc_info=error)
    return f"It met an unexpected {type(error).__name__}. The server's log says where."


def _end_with_worker() -> None:
    """Standard input is a pipe from the worker, which closes however that ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)


def _give_way() -> None:
    os.nice(19)
    # When memory runs out, Linux should end this process, and not the database.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _leave_a_core() -> None:
    """A low priority counts for nothing against the web server or the database in another container."""
    import torch

    if not os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(max(1, torch.get_num_threads() - 1))


if __name__ == "__main__":
    _give_way()
    threading.Thread(target=_end_with_worker, daemon=True).start()
    # An error's message may quote a record, and the log leaves it out.
    sys.excepthook = lambda *error: logger.error("A deep model's process failed.", exc_info=error)
    django.setup()
    from django.conf import settings

    from chartsift.launcher.scratch import use_own_scratch

    use_own_scratch(settings.DATA)
    _leave_a_core()
    work(int(sys.argv[1]), sys.argv[2])
    os._exit(0)  # Unloading torch takes seconds.
