"""The job that opens an upload and files what it holds, a batch to a transaction."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models.functions import Now

from chartsift.apps.documents import signals
from chartsift.apps.documents.intake import arrivals, batches, files, filing, mappings, progress, uploads
from chartsift.apps.documents.intake.read_ahead import read_ahead
from chartsift.apps.documents.models import Problem, Upload
from chartsift.apps.documents.reading.records import archives
from chartsift.apps.documents.reading.records.fhir import NoReportsError, read_fhir
from chartsift.apps.documents.reading.records.hl7 import read_hl7
from chartsift.apps.documents.reading.records.kinds import kind_of
from chartsift.apps.documents.reading.records.mapping import records
from chartsift.apps.documents.reading.records.record import Record
from chartsift.apps.documents.reading.records.rows import BadRow
from chartsift.errors import UserError
from chartsift.jobs.models import Job, State
from chartsift.jobs.queue import Continue

BATCH_ITEMS = 2000
BATCH_BYTES = 16 * 2**20
BATCH_SECONDS = 1.0
SHORTEST_TURN, LONGEST_TURN = 2.0, 300.0
PAUSE_SECONDS = 2.0


def open_upload(job: Job) -> None:
    upload = Upload.objects.select_related("project", "patient").filter(pk=job.payload["upload"]).first()
    if upload is None or upload.is_opened:
        return
    with files.on_disk(upload.file.name) as path:
        upload.kind = upload.kind or kind_of(path, upload.name)
        with transaction.atomic():
            job.report()
            Upload.objects.filter(pk=upload.pk).update(kind=upload.kind)
            progress.begin(upload)
        OPENERS[upload.kind](job, upload, path)


def _open_document(job: Job, upload: Upload, path: Path) -> None:
    arrival = arrivals.of_upload(Record(line=1), upload, path)
    _commit(job, upload, [arrival], _file_document, is_last=True)


def _file_document(upload: Upload, one: list[arrivals.Arrival]) -> None:
    for version in filing.file_documents(upload, one):
        if upload.is_mail and version.is_current and not version.patient_id:
            signals.mail_arrived.send(None, project_id=upload.project_id, document_ids=[version.id])


def _open_hl7(job: Job, upload: Upload, path: Path) -> None:
    pour(job, upload, read_hl7(path), arrivals.of_record, filing.file_documents)


def _open_fhir(job: Job, upload: Upload, path: Path) -> None:
    _wait_for_batch(job, upload)
    with ExitStack() as stack:
        related = [stack.enter_context(files.on_disk(name)) for name in batches.fhir_companions(upload)]
        try:
            pour(job, upload, read_fhir(path, related), arrivals.of_record, filing.file_documents)
        except NoReportsError:
            if not related:
                raise
            _commit(job, upload, [], filing.file_documents, is_last=True)


def _open_table(job: Job, upload: Upload, path: Path) -> None:
    table, choices = mappings.opened(path, upload.name, mappings.Choices.from_json(upload.mapping or {}))
    problems = mappings.try_out(upload.project_id, path, table, choices).problems
    if problems or upload.mapping is None:
        with transaction.atomic():
            job.report()
            progress.stop(upload, Upload.State.MAPPING, " ".join(problems))
        return
    if choices.roles.file:
        _wait_for_batch(job, upload)
    Upload.objects.filter(pk=upload.pk).update(mapping=choices.to_json())
    job.report(total=table.about_rows)
    rows = records(table, choices.roles)
    if choices.roles.of_patients:
        pour(job, upload, rows, lambda record: record, filing.file_patients)
    else:
        prepare = batches.Scans(upload).described_by if choices.roles.file else arrivals.of_record
        with read_ahead(rows, BATCH_ITEMS, BATCH_BYTES) as ahead:
            pour(job, upload, ahead, prepare, partial(filing.file_documents, meanwhile=ahead.start))


def _open_zip(job: Job, upload: Upload, path: Path) -> None:
    def unpacked(member: archives.Member) -> Upload:
        with member.path.open("rb") as file:
            return uploads.stored(upload.project_id, file, f"{upload.name}/{member.name}")

    pour(job, upload, archives.members(path), unpacked, _file_members)


def _file_members(archive: Upload, members: list[Upload]) -> None:
    for member in members:
        for name in ("uploaded_by_id", "mapped_by_id", "patient_id", "mapping", "batch", "batch_size", "is_mail"):
            setattr(member, name, getattr(archive, name))
        member.archive, member.is_backlog = archive, archive.is_backlog or len(members) > uploads.PROMPT_FILES
    for member in Upload.objects.bulk_create(members):
        uploads.ask_to_open(member)


OPENERS: dict[str, Callable[[Job, Upload, Path], None]] = {
    "document": _open_document,
    "hl7": _open_hl7,
    "fhir": _open_fhir,
    "table": _open_table,
    "zip": _open_zip,
}


def _wait_for_batch(job: Job, upload: Upload) -> None:
    if not job.done and batches.is_incomplete(upload):
        raise Continue(after=PAUSE_SECONDS)


def pour(
    job: Job, upload: Upload, items: Iterator[Any], prepare: Callable[[Any], Any], file: Callable[..., object]
) -> None:
    """File the items past the job's count. Getting there means reading the file again, so turns grow with it."""
    began = time.monotonic()
    next(islice(items, job.done, job.done), None)
    shortest = SHORTEST_TURN + 3 * (time.monotonic() - began)
    for batch in filter(None, _batched(items, prepare)):
        _commit(job, upload, batch, file)
        spent = time.monotonic() - began
        if spent > max(shortest, LONGEST_TURN) or (spent > shortest and _is_in_the_way(job)):
            raise Continue
    _commit(job, upload, [], file, is_last=True)


def _batched(items: Iterable[Any], prepare: Callable[[Any], Any]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size, until = 0, time.monotonic() + BATCH_SECONDS
    try:
        for item in items:
            batch.append(_prepared(item, prepare))
            if isinstance(item, Record):
                size += len(item.text) + len(item.attachment or b"")
            if len(batch) >= BATCH_ITEMS or size > BATCH_BYTES or time.monotonic() > until:
                yield batch
                batch, size, until = [], 0, time.monotonic() + BATCH_SECONDS
    except UserError:
        yield batch  # The rest of the file cannot be read. What came before is kept.
        raise
    yield batch


def _prepared(item: Any, prepare: Callable[[Any], Any]) -> Any:
    if isinstance(item, BadRow):
        return Problem(line=item.line, part=item.sheet, cause=item.cause, is_warning=item.is_warning)
    if isinstance(item, archives.BadMember):
        return Problem(part=uploads.clean_name(item.name), cause=item.cause)
    if not isinstance(item, Record):
        return prepare(item)
    try:
        arrivals.check_identifiers(item)
        return prepare(item)
    except UserError as error:
        return Problem(line=item.line, part=item.sheet, cause=str(error))


@transaction.atomic
def _commit(job: Job, upload: Upload, batch: list[Any], file: Callable[..., object], is_last: bool = False) -> None:
    done = job.done + len(batch)
    job.report(done=done, total=job.total and (done if is_last else max(done, job.total)))
    if good := [item for item in batch if not isinstance(item, Problem)]:
        file(upload, good)
    progress.report(upload, [item for item in batch if isinstance(item, Problem)])
    if is_last:
        Upload.objects.filter(pk=upload.pk).update(is_opened=True)
        progress.settle(upload)


def _is_in_the_way(job: Job) -> bool:
    """Whether something more urgent has found no free worker."""
    urgent = Job.objects.filter(state=State.WAITING, cluster=job.cluster, priority__gt=job.priority)
    return urgent.filter(run_after__lt=Now() - timedelta(seconds=1)).exists()
