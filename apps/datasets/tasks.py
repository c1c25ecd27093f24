"""The web process imports this too, so the table's libraries load only when a job runs."""

from chartsift.apps.datasets import exports
from chartsift.apps.datasets.deidentification import recheck
from chartsift.apps.datasets.models import Dataset
from chartsift.jobs.kinds import job_kind
from chartsift.jobs.models import Job


def _mark_failed(job: Job) -> None:
    freezing = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FREEZING)
    freezing.update(state=Dataset.State.FAILED, error=job.error or "Freezing was cancelled.")


def _mark_freezing(job: Job) -> None:
    failed = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FAILED)
    failed.update(state=Dataset.State.FREEZING, error="")


@job_kind(
    "dataset.freeze",
    cluster="read",
    label="Freezing a dataset",
    on_failure=_mark_failed,
    on_cancel=_mark_failed,
    on_retry=_mark_freezing,
)
def freeze(job: Job) -> None:
    from chartsift.apps.datasets import build_job

    build_job.build_dataset(job)


@job_kind(recheck.JOB, cluster="read", label="Rechecking a dataset's de-identification")
def recheck_dataset(job: Job) -> None:
    from chartsift.apps.datasets.deidentification import recheck_job

    recheck_job.recheck_dataset(job)


@job_kind(exports.JOB, cluster="read", label="Writing a dataset in another format")
def convert(job: Job) -> None:
    if dataset := Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FROZEN).first():
        job.report(done=0, total=dataset.sheet["rows"])
        exports.convert(dataset, job.payload["format"], lambda rows: job.report(done=job.done + rows))
