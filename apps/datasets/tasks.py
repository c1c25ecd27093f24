"""The web process imports this too, so the table's libraries load only when a job runs."""

from chartsift.apps.datasets import exports
from chartsift.apps.datasets.models import Dataset
from chartsift.jobs.kinds import job_kind
from chartsift.jobs.models import Job


def _stopped(job: Job) -> None:
    freezing = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FREEZING)
    freezing.update(state=Dataset.State.FAILED, error=job.error or "Freezing was cancelled.")


def _resumed(job: Job) -> None:
    failed = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FAILED)
    failed.update(state=Dataset.State.FREEZING, error="")


@job_kind(
    "dataset.freeze",
    cluster="read",
    label="Freezing a dataset",
    on_failure=_stopped,
    on_cancel=_stopped,
    on_retry=_resumed,
)
def freeze(job: Job) -> None:
    from chartsift.apps.datasets import build_job

    build_job.build_dataset(job)


@job_kind(exports.JOB, cluster="read", label="Writing a dataset in another format")
def convert(job: Job) -> None:
    if dataset := Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FROZEN).first():
        job.report(done=0, total=dataset.sheet["rows"])
        exports.convert(dataset, job.payload["format"], lambda rows: job.report(done=job.done + rows))
