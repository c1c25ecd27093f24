"""The job that freezes a dataset. It snapshots the facts, then writes the table in resumable slices."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from django.db import transaction
from django.utils import timezone

from chartsift.accounts.projects import member_with
from chartsift.accounts.roles import Right
from chartsift.apps.datasets import data_sheet, storage, versions
from chartsift.apps.datasets.deidentification.rare_words import write_rare_words
from chartsift.apps.datasets.deidentification.rows import DeidentifiedRow, IdentifiedRow
from chartsift.apps.datasets.formats import parquet
from chartsift.apps.datasets.models import Dataset, DatasetFile, RedactedRow
from chartsift.apps.datasets.selection import select_rows
from chartsift.apps.datasets.table import TableBuilder
from chartsift.apps.search.engine import Search
from chartsift.apps.search.index import indexing
from chartsift.errors import UserError
from chartsift.jobs.kinds import Continue
from chartsift.jobs.models import Job

PAUSE_SECONDS = 3.0


def build_dataset(job: Job) -> None:
    dataset = Dataset.objects.filter(pk=job.payload["dataset"], state=Dataset.State.FREEZING).first()
    if dataset is None:
        return
    if not dataset.sheet:
        search = _search(dataset)
        if _waits_for_index(dataset, search):
            versions.enqueue_build(dataset, delay=PAUSE_SECONDS)
            return
        _select(job, dataset, search)
    total = dataset.sheet["rows"]
    progress = {"after": -1, "written": 0, "parts": 0, "tally": {}} | job.payload
    job.report(done=progress["written"], total=total)
    counts = Counter(progress["tally"])
    table = TableBuilder(dataset, counts)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch, views in table.slice(progress["after"], progress["written"]):
            if table.redacts:
                _save_redactions(job, table, views, progress["written"])
            yield batch
            progress.update(after=views[-1].row.key, written=progress["written"] + len(views))
            job.report(done=progress["written"])

    with storage.scratch_file() as path:
        parquet.write_batches(path, table.schema, batches())
        if progress["parts"] or progress["written"] < total:
            with storage.store_file(dataset, path, Dataset.State.FREEZING, DatasetFile.PART, progress["parts"]):
                job.checkpoint({**progress, "parts": progress["parts"] + 1, "tally": counts})
            if progress["written"] < total:
                raise Continue
            parquet.write_batches(path, table.schema, _parts(dataset))
        _finish(job, dataset, path, table)


def _save_redactions(job: Job, table: TableBuilder, views: list[IdentifiedRow], start: int) -> None:
    """After every batch, so that a job that is killed loses little of the tagger's work."""
    dataset = table.dataset
    rows = [
        RedactedRow(dataset=dataset, position=position, risk=view.risk, marks=view.marks)
        for position, view in enumerate(views, start)
        if isinstance(view, DeidentifiedRow)
    ]
    job.report()  # A withdrawal cancels the job, which should not then fail.
    with storage.locked_in_state(dataset, Dataset.State.FREEZING):
        job.report()
        table.save_tags()
        dataset.redacted_rows.filter(position__range=(start, start + len(rows) - 1)).delete()
        RedactedRow.objects.bulk_create(rows)


def _waits_for_index(dataset: Dataset, search: Search) -> bool:
    """A search for words would silently miss the documents that are not indexed yet."""
    if not search.compiler.uses_words(search.tree):
        return False
    if (
        not indexing.pending_documents(dataset.project_id)
        .filter(document__received_at__lte=dataset.created_at)
        .exists()
    ):
        return False
    indexing.schedule_indexing(dataset.project_id)
    return True


def _search(dataset: Dataset) -> Search:
    if not (manager := member_with(dataset.project_id, dataset.created_by_id, Right.MANAGE)):
        raise UserError("Whoever asked for this dataset no longer manages the project.")
    return Search(manager, dataset.query)


@transaction.atomic
def _select(job: Job, dataset: Dataset, search: Search) -> None:
    dataset.sheet = data_sheet.initial_sheet(dataset, search, select_rows(dataset, search))
    job.report()  # It may have been withdrawn meanwhile.
    dataset.save(update_fields=["sheet"])


def _parts(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    for part in dataset.files.filter(format=DatasetFile.PART).order_by("number"):
        with part.file.open("rb") as file:
            yield from parquet.read_batches(file)


def _finish(job: Job, dataset: Dataset, path: Path, table: TableBuilder) -> None:
    dataset.sheet = data_sheet.final_sheet(table)
    if dataset.is_redacted:
        write_rare_words(dataset, path, words := path.with_name("words"))
        with storage.locked_in_state(dataset, Dataset.State.FREEZING):
            storage.delete_files(dataset.files.filter(format=DatasetFile.RARE_WORDS))  # from an attempt that was killed
        with storage.store_file(dataset, words, Dataset.State.FREEZING, DatasetFile.RARE_WORDS):
            job.report()
    with storage.store_file(dataset, path, Dataset.State.FREEZING, "parquet") as stored:
        job.report()
        storage.delete_files(dataset.files.filter(format=DatasetFile.PART))
        dataset.checksum = stored.sha256
        if dataset.is_redacted:
            dataset.state = Dataset.State.PREVIEW
        else:
            dataset.state, dataset.frozen_at = Dataset.State.FROZEN, timezone.now()
        dataset.save(update_fields=["sheet", "checksum", "state", "frozen_at"])
