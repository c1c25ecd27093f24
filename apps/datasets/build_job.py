"""The job that freezes a dataset. It copies the facts at once, then writes the table in slices that can resume."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from django.db import transaction
from django.utils import timezone

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import data_sheet, storage, versions
from chartsift.apps.datasets.formats import parquet
from chartsift.apps.datasets.models import Dataset, DatasetFile
from chartsift.apps.datasets.selection import select_rows
from chartsift.apps.datasets.snapshot import BATCH_ROWS, rows_after
from chartsift.apps.datasets.table import TableBuilder
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index import indexing
from chartsift.apps.search.query.parser import parse
from chartsift.apps.search.query.syntax import TextTerm, leaves
from chartsift.errors import UserError
from chartsift.jobs.kinds import Continue
from chartsift.jobs.models import Job

SLICE_SECONDS = 30.0
PAUSE_SECONDS = 3.0
REDACTION_BATCH_ROWS = 20  # at a time, so that progress moves and a slice ends soon after its time


def build_dataset(job: Job) -> None:
    dataset = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FREEZING).first()
    if dataset is None:
        return
    if not dataset.sheet:
        if _waits_for_index(dataset):
            versions.enqueue_build(dataset, delay=PAUSE_SECONDS)
            return
        _select(job, dataset)
    total = dataset.sheet["rows"]
    place = {"after": -1, "written": 0, "parts": 0, "tally": {}} | job.payload
    job.report(done=place["written"], total=total)
    counts = Counter(place["tally"])
    table = TableBuilder(dataset, counts)
    most = REDACTION_BATCH_ROWS if table.redacts else BATCH_ROWS

    def batches() -> Iterator[pa.RecordBatch]:
        until = time.monotonic() + SLICE_SECONDS
        while place["written"] < total:
            if not (rows := rows_after(dataset, place["after"], most, with_text=table.reads_text)):
                raise UserError("Some of its patients were erased while it was being frozen. Freeze it again.")
            yield table.batch(rows)
            place.update(after=rows[-1].key, written=place["written"] + len(rows))
            job.report(done=place["written"])
            if time.monotonic() > until:
                return

    with storage.scratch_file() as path:
        parquet.write_batches(path, table.schema, batches())
        if place["parts"] or place["written"] < total:
            with storage.store_file(dataset, path, Dataset.State.FREEZING, DatasetFile.PART, place["parts"]):
                job.checkpoint({**place, "parts": place["parts"] + 1, "tally": counts})
            if place["written"] < total:
                raise Continue
            parquet.write_batches(path, table.schema, _parts(dataset))
        _finish(job, dataset, path, table)


def _waits_for_index(dataset: Dataset) -> bool:
    """A search for words would silently miss the documents that are not indexed yet."""
    if not any(isinstance(leaf, TextTerm) for leaf, _ in leaves(parse(dataset.query))):
        return False
    if (
        not indexing.pending_documents(dataset.project_id)
        .filter(document__received_at__lte=dataset.created_at)
        .exists()
    ):
        return False
    indexing.schedule_indexing(dataset.project_id)
    return True


@transaction.atomic
def _select(job: Job, dataset: Dataset) -> None:
    manager = Member.objects.active().filter(project=dataset.project_id, user=dataset.created_by_id).first()
    if not manager or not manager.may(Right.MANAGE):
        raise UserError("Whoever asked for this dataset no longer manages the project.")
    search = Search(manager, dataset.query)
    dataset.sheet = data_sheet.initial_sheet(dataset, search, select_rows(dataset, search))
    job.report()  # It may have been withdrawn meanwhile.
    dataset.save(update_fields=["sheet"])


def _parts(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    for part in dataset.files.filter(format=DatasetFile.PART).order_by("number"):
        with part.file.open("rb") as file:
            yield from parquet.read_batches(file)


def _finish(job: Job, dataset: Dataset, path: Path, table: TableBuilder) -> None:
    with storage.store_file(dataset, path, Dataset.State.FREEZING, "parquet") as stored:
        job.report()
        storage.delete_files(dataset.files.filter(format=DatasetFile.PART))
        dataset.sheet, dataset.checksum = data_sheet.final_sheet(dataset, table.columns, table.counts), stored.sha256
        if dataset.sheet["redacted_with"]:
            dataset.state = Dataset.State.PREVIEW
        else:
            dataset.state, dataset.frozen_at = Dataset.State.FROZEN, timezone.now()
        dataset.save(update_fields=["sheet", "checksum", "state", "frozen_at"])
