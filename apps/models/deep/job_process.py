"""The sandboxed process that runs one job that needs torch."""

import logging
import os
import sys
from pkgutil import resolve_name

import django

from chartsift.errors import UserError
from chartsift.outages import outage_in
from chartsift.sandbox import Packet, serve

logger = logging.getLogger("chartsift.apps.models.deep")

WORK = {"models.train": "training_job:train", "models.forecast": "batch_prediction:predict_missing"}
NO_MEMORY = "The machine ran out of memory. Stop other programs there, or choose a smaller model. No answer was lost."


def work(job_id: int, worker: str) -> tuple[str, str]:
    """Run the job. Returns how it ended, and the message for the user."""
    from chartsift.jobs.models import Cancelled, Job
    from chartsift.jobs.queue import Continue

    job = Job.objects.get(pk=job_id)
    job.worker = worker  # If another worker has taken the job, every write is refused.
    try:
        resolve_name(f"chartsift.apps.models.deep.{WORK[job.kind]}")(job)
    except (Continue, Cancelled):
        return "paused", ""
    except Exception as error:
        return ("outage", outage) if (outage := outage_in(error)) else ("failed", _describe_failure(error))
    return "done", ""


def _describe_failure(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return NO_MEMORY
    logger.error("A deep model's process failed.", exc_info=error)
    return f"It met an unexpected {type(error).__name__}. The server's log says where."


def _answer(request: Packet) -> Packet:
    django.setup()
    import torch

    # Leave a core free: niceness has no effect against a web server or database in another container.
    if not os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(max(1, torch.get_num_threads() - 1))
    ending, message = work(**request.fields)
    return Packet({"ending": ending, "message": message})


if __name__ == "__main__":
    # An error's message may quote a record, and the log leaves it out.
    sys.excepthook = lambda *error: logger.error("A deep model's process failed.", exc_info=error)
    serve(_answer, niceness=19)
