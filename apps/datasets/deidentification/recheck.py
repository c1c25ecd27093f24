"""Tells managers what today's de-identification would remove from a frozen dataset. The dataset never changes."""

from django.db import transaction

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import versions
from chartsift.apps.datasets.deidentification import marks
from chartsift.apps.datasets.exposure import record_exposure
from chartsift.apps.datasets.models import Dataset
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Priority, enqueue

JOB = "dataset.recheck"


@transaction.atomic
def request_recheck(member: Member, dataset_id: int) -> Dataset:
    dataset = versions.require_frozen(versions.lock_dataset(member, dataset_id))
    if dataset.definition.is_identified:
        raise UserError("This dataset is identified, so nothing in it is redacted.")
    if not ((job := latest_job(dataset)) and job.is_active):
        _enqueue(dataset, Priority.NORMAL)
        audit.record(member, "dataset.recheck_requested", dataset)
    return dataset


def enqueue_for_new_phrases(approved: Dataset) -> None:
    """What a manager marked in one dataset may stand in others that researchers already have."""
    released = Dataset.objects.filter(project=approved.project_id, state=Dataset.State.FROZEN, readers__isnull=False)
    for dataset in released.exclude(phrases__contains=approved.phrases).distinct():
        if dataset.is_redacted:
            _enqueue(dataset, Priority.LOW)


def latest_job(dataset: Dataset) -> Job | None:
    return Job.objects.filter(group=dataset.job_group, kind=JOB).order_by("pk").last()


def example_rows(member: Member, dataset_id: int) -> list[marks.MarkedRow]:
    """The first rows whose text would change, with the words that would now go marked as suspects."""
    member.require(Right.MANAGE)
    dataset = versions.get_frozen(member, dataset_id)
    examples = dict((dataset.recheck or {}).get("examples", ()))
    rows = marks.read_marked_rows(dataset, list(examples), examples)
    if rows:
        record_exposure(member, dataset, [row.id for row in rows])
        audit.record(member, "dataset.read", dataset, rows=len(rows))
    return rows


def _enqueue(dataset: Dataset, priority: int) -> None:
    payload, group = {"dataset": dataset.pk}, dataset.job_group
    enqueue(
        JOB, project_id=dataset.project_id, payload=payload, group=group, key=f"recheck:{dataset.pk}", priority=priority
    )
