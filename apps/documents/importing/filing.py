"""Files one batch of an upload's records, all in the caller's transaction."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from uuid import UUID

from django.contrib.postgres.functions import RandomUUID
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils import timezone

from chartsift.accounts.models import Member, Project
from chartsift.accounts.projects import member_with
from chartsift.accounts.roles import Right
from chartsift.apps.documents import ocr_jobs, signals, stored_files
from chartsift.apps.documents.bulk_writes import copy_rows, new_ids, update_rows
from chartsift.apps.documents.importing import deduplication, progress, reimport_changes, versioning
from chartsift.apps.documents.importing.document_batch import DocumentBatch, DocumentRow, ImportItem, import_item
from chartsift.apps.documents.importing.incoming_documents import IncomingDocument
from chartsift.apps.documents.importing.patient_index import NAME_THE_AUTHORITY, PatientIndex
from chartsift.apps.documents.models import (
    NOT_READ,
    Document,
    DocumentIdentifier,
    LabelledRow,
    Page,
    Problem,
    Reading,
    ReadingSettings,
    SourceVersion,
    Upload,
)
from chartsift.apps.documents.patient_details import check_same_person, surviving_id
from chartsift.errors import UserError
from chartsift.parsers.record import PatientDetails, Record
from chartsift.sql import lock_until_commit

EVALUATION_ONE_IN = 10
UPDATED_COLUMNS = (
    "identity",
    "plain_identity",
    "content_hash",
    "source_id",
    "patient_id",
    "clinical_date",
    "title",
    "metadata",
    "normalised_metadata",
    "status",
    "issued_at",
)
TEST_MESSAGE = (
    "Its sender marks it as a {} message (MSH-11), so it is about no real patient. "
    "A project for testing can accept these under Settings › OCR and import."
)


def file_patients(upload: Upload, records: Sequence[Record]) -> None:
    lock_project(upload.project_id)
    authority = ReadingSettings.of(upload.project_id).record_authority
    index = PatientIndex(upload.project_id, (record.patient for record in records), authority)
    counts: Counter[str] = Counter()
    problems = []
    for record in records:
        assert record.patient
        try:
            match = index.enter(record.patient, record, record.earlier if upload.is_rereading else ())
            counts[match.outcome] += 1
            problems += [problem_of(record, match.warning, is_warning=True)] if match.warning else []
        except UserError as error:
            problems.append(problem_of(record, str(error)))
    if upload.is_rereading:
        reimport_changes.save(upload, reimport_changes.of_patients(index))
    if upload.preview_encoding is None:
        index.save()
        progress.count(upload, **counts)
        progress.report(upload, problems)


def file_documents(
    upload: Upload, incoming_documents: Sequence[IncomingDocument], meanwhile: Callable[[], None] = lambda: None
) -> list[DocumentRow]:
    """Returns the accepted documents. `meanwhile` is called just before the commit, to overlap with it."""
    lock_project(upload.project_id)
    with transaction.atomic(savepoint=upload.preview_encoding is not None):
        index, batch, admitted, problems = _classify_batch(upload, incoming_documents)
        changed = reimport_changes.of_batch(batch, index) if upload.is_rereading else []
        if upload.preview_encoding is not None:
            transaction.set_rollback(True)
    if upload.preview_encoding is not None:
        reimport_changes.save(upload, changed + reimport_changes.of_problems(upload, problems))
        return []
    reimport_changes.save(upload, changed)
    # OCR of these may be finishing. The lock makes sure that one side sees the other's work.
    unread = {one.id for _, one, _ in admitted if one.state == Document.State.READING and not one.incoming}
    list(Document.objects.filter(pk__in=unread).order_by("pk").select_for_update(no_key=True).values_list("pk"))
    _write(upload, batch)
    _send_signals(upload.project_id, batch)
    _store_labels(upload, [(record, document) for record, document, _ in admitted])
    ocr_jobs.resume_cancelled(unread)
    pages = sum(document.incoming.pages for document in batch.new if document.incoming)
    progress.count(upload, pages=pages, **Counter(outcome for *_, outcome in admitted))
    progress.report(upload, problems)
    meanwhile()
    return [document for _, document, _ in admitted]


def _classify_batch(
    upload: Upload, incoming_documents: Sequence[IncomingDocument]
) -> tuple[PatientIndex, DocumentBatch, list[tuple[Record, DocumentRow, str]], list[Problem]]:
    """Write the patients, and decide what to do with each document."""
    settings, problems = ReadingSettings.of(upload.project_id), []
    if not settings.accept_test_messages:
        tests = (incoming.record for incoming in incoming_documents if incoming.record.test_mode)
        problems += [problem_of(record, TEST_MESSAGE.format(record.test_mode)) for record in tests]
        incoming_documents = [incoming for incoming in incoming_documents if not incoming.record.test_mode]
    stated = [one.record.patient for incoming in incoming_documents for one in (incoming, *incoming.earlier)]
    editor = sender_with(upload, Right.BROWSE) if any(one and one.updated for one in stated) else None
    index = PatientIndex(upload.project_id, stated, settings.record_authority, upload.patient, editor)
    items = [_match_patient(upload, index, incoming, problems) for incoming in incoming_documents]
    index.save()
    batch, admitted = DocumentBatch(upload, items), []
    for one in items:
        record = one.record
        try:
            add = versioning.file_version if record.version and record.source_id else deduplication.deduplicate
            document, outcome = add(batch, one)
            if not document.incoming and document.is_current and (document.is_scan or NOT_READ in document.metadata):
                _check_pages(batch, one, document)
            admitted.append((record, document, outcome))
        except UserError as error:
            problems.append(problem_of(record, str(error)))
    for document in batch.new:
        assert document.incoming
        record = document.incoming.record
        # A later version in the same batch may have changed what was not read.
        if document.is_current and (record.not_read or record.version) and NOT_READ in document.metadata:
            problems.append(problem_of(record, document.metadata[NOT_READ], is_warning=True))
    problems += batch.warnings
    # Advice about the whole feed is given once.
    advice = [problem for problem in problems if problem.cause == NAME_THE_AUTHORITY]
    is_given = advice and upload.problems.filter(cause=NAME_THE_AUTHORITY).exists()
    problems = [problem for problem in problems if problem.cause != NAME_THE_AUTHORITY] + advice[: not is_given]
    return index, batch, admitted, problems


def _check_pages(batch: DocumentBatch, item: ImportItem, document: DocumentRow) -> None:
    """Report a duplicate file's original warnings and failures again."""
    if NOT_READ in document.metadata:
        batch.warn(item, document.metadata[NOT_READ])
    failed_pages = Page.objects.filter(document=document.id, trouble=Page.Trouble.FAILED)
    if document.is_scan and (failed := failed_pages.first()):
        if document.state == Document.State.UNREADABLE:
            raise UserError(failed.error)
        batch.warn(item, f"Page {failed.number} could not be read. {failed.error}")


def problem_of(record: Record, cause: str, *, is_warning: bool = False) -> Problem:
    return Problem(line=record.line, part=record.sheet, cause=cause, is_warning=is_warning)


def is_in_evaluation_sample(project: Project, identity: UUID) -> bool:
    return int.from_bytes(project.keyed_hash("audit", identity.hex)[:8]) % EVALUATION_ONE_IN == 0


def lock_project(project_id: int) -> None:
    """Take the project's filing lock, so that two imports of one file cannot both add its documents."""
    lock_until_commit(f"chartsift filing {project_id}")


def sender_with(upload: Upload, right: Right) -> Member | None:
    """A file can do no more than its sender could on a page."""
    return member_with(upload.project_id, upload.uploaded_by_id, right)


def patient_key(stated: PatientDetails | None) -> str:
    """The patient's part of a document's identity, before the patient is matched."""
    return "" if stated is None else stated.key or _as_stated(stated)


def _details(stated: PatientDetails) -> dict[str, object]:
    return {"record number": stated.key, "name": stated.name, "birth date": stated.birth_date, "sex": stated.sex}


def _as_stated(stated: PatientDetails) -> str:
    return "\0".join(str(value or "").casefold() for value in _details(stated).values())


def _match_patient(
    upload: Upload, index: PatientIndex, incoming: IncomingDocument, warnings: list[Problem]
) -> ImportItem:
    record, stated, chart = incoming.record, incoming.record.patient, upload.patient
    earlier = [import_item(was, keys) for was in incoming.earlier for keys in _earlier_keys(upload, index, was.record)]
    keys: Mapping[str, int | None] = {"": None}
    try:
        # A file's header may give the chart's number without its authority.
        is_charts = chart and stated and not stated.authority and stated.key == chart.record_number.partition("@")[0]
        if stated and stated.key and not is_charts:
            match = index.enter(stated, None, record.earlier if upload.is_rereading else ())
            keys = match.keys
            if match.warning:
                warnings.append(problem_of(record, match.warning, is_warning=True))
            if chart and match.patient_id != surviving_id(chart):
                cause = (
                    f"It names another patient than the chart that it was sent from, and is filed under {stated.key}."
                )
                warnings.append(problem_of(record, cause, is_warning=True))
        elif chart:
            if stated:
                check_same_person(chart, stated)
            keys = {chart.record_number: surviving_id(chart)}
    except UserError as error:
        warnings.append(problem_of(record, f"{error} The document is kept, with no patient.", is_warning=True))
    if stated and "" in keys:
        details = {f"Stated {what}": str(said) for what, said in _details(stated).items() if said}
        record.metadata = record.metadata | details
        keys = {_as_stated(stated): None}
    found = import_item(incoming, keys)
    found.earlier = earlier
    return found


def _earlier_keys(upload: Upload, index: PatientIndex, was: Record) -> Iterator[Mapping[str, int | None]]:
    """Each patient key under which an earlier import may have filed it."""
    if was.patient and was.patient.key:
        yield from ({key: patient_id} for key, patient_id in index.on_file(was.patient))
    elif upload.patient:
        yield {upload.patient.record_number: surviving_id(upload.patient)}
    yield {_as_stated(was.patient) if was.patient else "": None}


def _write(upload: Upload, batch: DocumentBatch) -> None:
    superseded = [document.id for document in batch.superseded]
    Document.objects.filter(pk__in=superseded).update(superseded_at=timezone.now())
    if batch.revised:
        # Documents may swap identities, and the unique constraint is checked row by row.
        Document.objects.filter(pk__in=[one.id for one in batch.revised]).update(identity=RandomUUID())
    update_rows(Document, UPDATED_COLUMNS, {*batch.updated.values(), *batch.revised})
    _add(upload, batch.new)
    link = Document.supersedes.through
    links = [link(from_document_id=new.id, to_document_id=old.id) for new, old in batch.links]
    link.objects.bulk_create(links, ignore_conflicts=True)
    for document, revision in batch.revised.items():
        if revision.text is not None:
            page = Page.objects.get(document=document.id)
            page.reading = Reading.objects.create(page=page, text=revision.text, method="text")
            page.save(update_fields=["reading"])
    identifiers = [(document.id, kind, value) for document, kind, value in batch.identifiers]
    copy_rows(DocumentIdentifier, ("document_id", "kind", "value"), identifiers)
    sources = [(source.id, document.id, source.version.to_json()) for source, document in batch.sources.items()]
    copy_rows(SourceVersion, ("document_id", "data"), [row[1:] for row in sources if row[0] <= 0])
    rewritten = [SourceVersion(pk, document_id=owner, data=data) for pk, owner, data in sources if pk > 0]
    SourceVersion.objects.bulk_update(rewritten, ["document", "data"], batch_size=500)


def _send_signals(project_id: int, batch: DocumentBatch) -> None:
    ready = [document.id for document in batch.new if document.is_current and document.state == Document.State.READY]
    for signal, ids in (
        (signals.documents_superseded, [document.id for document in batch.superseded]),
        (signals.documents_changed, list(batch.updated)),
        (signals.documents_reread, [one.id for one, revision in batch.revised.items() if revision.text is not None]),
        (signals.documents_ready, ready),
    ):
        if ids:
            signal.send(None, project_id=project_id, document_ids=ids)
    if batch.patients_left:
        signals.patients_changed.send(None, project_id=project_id, patient_ids=sorted(batch.patients_left))


def _add(upload: Upload, new: Sequence[DocumentRow]) -> None:
    project, now = upload.project, timezone.now()
    own_columns = ("id", "state", *UPDATED_COLUMNS)
    own_values = attrgetter(*own_columns)
    documents, texts, scans = [], [], []
    for document, pk in zip(new, new_ids(Document, len(new)), strict=True):
        document.id, incoming = pk, document.incoming
        assert incoming
        if incoming.record.attachment is not None:
            incoming.file = stored_files.save_file(project.pk, "attachments", ContentFile(incoming.record.attachment))
        is_audit = is_in_evaluation_sample(project, document.identity)
        superseded_at = None if document.is_current else now
        more_values = (project.pk, upload.pk, incoming.file, incoming.pages or 1, is_audit, superseded_at)
        documents.append((*own_values(document), *more_values, incoming.record.header_identifiers))
        if incoming.pages:
            scans.append((pk, incoming.pages))
        else:
            texts.append((pk, incoming.record.text))
    more_columns = ("project_id", "upload_id", "file", "page_count", "is_audit", "superseded_at")
    copy_rows(Document, (*own_columns, *more_columns, "header_identifiers"), documents)
    _add_texts(texts)
    for pk, count in scans:
        ocr_jobs.add_pages(upload, pk, count)


def _add_texts(texts: Sequence[tuple[int, str]]) -> None:
    rows = list(zip(texts, new_ids(Page, len(texts)), new_ids(Reading, len(texts)), strict=True))
    copy_rows(
        Page,
        ("id", "document_id", "reading_id", "number", "image", "width", "height", "error"),
        [(page, document, reading, 1, "", 0, 0, "") for (document, _), page, reading in rows],
    )
    copy_rows(
        Reading,
        ("id", "page_id", "text", "method", "is_blank"),
        [(reading, page, text, "text", False) for (_, text), page, reading in rows],
    )


def _store_labels(upload: Upload, filed: Sequence[tuple[Record, DocumentRow]]) -> None:
    rows = [
        (upload.pk, document.id, record.line, record.sheet, [[x.question, x.value, x.rater] for x in record.labels])
        for record, document in filed
        if record.labels and document.is_current
    ]
    if rows:
        copy_rows(LabelledRow, ("upload_id", "document_id", "line", "sheet", "labels"), rows)
        signals.labels_arrived.send(None, project_id=upload.project_id, document_ids=[row[1] for row in rows])
