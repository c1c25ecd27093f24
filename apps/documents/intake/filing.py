"""Files one batch of an upload's records, all in the caller's transaction."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from django.core.files.base import ContentFile
from django.db import connection
from django.utils import timezone

from chartsift.accounts.models import Project
from chartsift.apps.documents import signals
from chartsift.apps.documents.intake import files, page_reading, progress
from chartsift.apps.documents.intake.arrivals import Arrival
from chartsift.apps.documents.intake.copying import copy_rows, new_ids, update_rows
from chartsift.apps.documents.intake.patients import Register, check_same_person, surviving_id
from chartsift.apps.documents.intake.versions import Claim, Version, Versions, claim
from chartsift.apps.documents.models import Document, LabelledRow, Page, Problem, Reading, Upload
from chartsift.apps.documents.reading.records.record import Record
from chartsift.errors import UserError

AUDIT_ONE_IN = 10
DESCRIPTION = (
    "identity",
    "plain_identity",
    "source_id",
    "patient_id",
    "clinical_date",
    "title",
    "metadata",
    "normalised_metadata",
    "is_correction",
)


def file_patients(upload: Upload, records: Sequence[Record]) -> None:
    take_turn(upload.project_id)
    register = Register(upload.project_id, (record.patient for record in records))
    counts: Counter[str] = Counter()
    problems = []
    for record in records:
        assert record.patient
        try:
            counts[register.enter(record.patient, record.metadata, record.normalised)[1]] += 1
        except UserError as error:
            problems.append(Problem(line=record.line, part=record.sheet, cause=str(error)))
    register.save()
    progress.count(upload, **counts)
    progress.report(upload, problems)


def file_documents(
    upload: Upload, arrivals: Sequence[Arrival], meanwhile: Callable[[], None] = lambda: None
) -> list[Version]:
    """Returns the admitted arrivals' documents. `meanwhile` is called when only the commit's checks are left."""
    take_turn(upload.project_id)
    register = Register(upload.project_id, (arrival.record.patient for arrival in arrivals))
    problems: list[Problem] = []
    claims = [_claim(upload, register, arrival, problems) for arrival in arrivals]
    register.save()
    versions = Versions(upload.project_id, claims)
    records, admitted = [], []
    for one in claims:
        record = one.arrival.record
        try:
            admitted.append(versions.admit(one))
            records.append(record)
        except UserError as error:
            problems.append(Problem(line=record.line, part=record.sheet, cause=str(error)))
    problems += _repeated_ids(versions)
    # Pages of these may be finishing now. The lock decides who sees the other's work.
    unread = {version.id for version, _ in admitted if version.state == Document.State.READING and not version.arrival}
    list(Document.objects.filter(pk__in=unread).order_by("pk").select_for_update(no_key=True).values_list("pk"))
    _write(upload, versions)
    _tell(upload.project_id, versions)
    _hand_over_labels(upload, [(record, version) for record, (version, _) in zip(records, admitted, strict=True)])
    page_reading.take_up_again(unread)
    pages = sum(version.arrival.pages for version in versions.new if version.arrival)
    progress.count(upload, pages=pages, **Counter(outcome for _, outcome in admitted))
    progress.report(upload, problems)
    meanwhile()
    return [version for version, _ in admitted]


def _repeated_ids(versions: Versions) -> Iterator[Problem]:
    """Neighbouring rows with one id may be the lines of one report, and not its versions."""
    for version in versions.new:
        replaced = next((old.arrival.record for old in version.supersedes if old.arrival), None)
        if replaced and version.arrival and not version.is_correction:
            record = version.arrival.record
            cause = (
                f"It has the id of line {replaced.line}, and so replaced it. "
                "If they are parts of one report, join them, or import without the id."
            )
            yield Problem(line=record.line, part=record.sheet, cause=cause, is_warning=True)


def is_in_audit_sample(project: Project, version: Version) -> bool:
    return int.from_bytes(project.keyed_hash("audit", version.identity.hex)[:8]) % AUDIT_ONE_IN == 0


def take_turn(project_id: int) -> None:
    """One batch of a project is filed at a time, so two imports of one file cannot both find a document new."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended('chartsift filing', %s))", [project_id])


def _claim(upload: Upload, register: Register, arrival: Arrival, warnings: list[Problem]) -> Claim:
    record, stated, chart = arrival.record, arrival.record.patient, upload.patient
    if record.withdrawn:
        cause = "Its sender withdrew this report. Any copy with the same id and patient is kept only as history."
        warnings.append(Problem(line=record.line, cause=cause, is_warning=True))
    try:
        if stated and stated.key:
            patient_id = register.enter(stated)[0]
            if chart and patient_id != surviving_id(chart):
                cause = f"It was sent from another patient's chart, and is filed under {stated.key}, whom it names."
                warnings.append(Problem(line=record.line, part=record.sheet, cause=cause, is_warning=True))
            return claim(arrival, stated.key, patient_id)
        if chart:
            if stated:
                check_same_person(chart, stated)
            return claim(arrival, chart.record_number, surviving_id(chart))
    except UserError as error:
        cause = f"{error} The document is kept, with no patient."
        warnings.append(Problem(line=record.line, part=record.sheet, cause=cause, is_warning=True))
    if not stated:
        return claim(arrival, "", None)
    said = {"record number": stated.key, "name": stated.name, "birth date": stated.birth_date, "sex": stated.sex}
    record.metadata = {**record.metadata, **{f"Stated {what}": str(value) for what, value in said.items() if value}}
    return claim(arrival, "\0".join(str(value or "").casefold() for value in said.values()), None)


def _write(upload: Upload, versions: Versions) -> None:
    superseded = [version.id for version in versions.superseded]
    Document.objects.filter(pk__in=superseded).update(superseded_at=timezone.now())
    update_rows(Document, DESCRIPTION, versions.updated.values())
    _add(upload, versions.new)
    link = Document.supersedes.through
    link.objects.bulk_create(
        link(from_document_id=version.id, to_document_id=old.id)
        for version in (*versions.new, *versions.updated.values())
        for old in version.supersedes
    )


def _tell(project_id: int, versions: Versions) -> None:
    ready = [version.id for version in versions.new if version.is_current and version.state == Document.State.READY]
    for signal, ids in (
        (signals.documents_superseded, [version.id for version in versions.superseded]),
        (signals.documents_changed, list(versions.updated)),
        (signals.documents_ready, ready),
    ):
        if ids:
            signal.send(None, project_id=project_id, document_ids=ids)


def _add(upload: Upload, new: Sequence[Version]) -> None:
    project, now = upload.project, timezone.now()
    own_columns = ("id", "content_hash", "replaces", "state", *DESCRIPTION)
    own_values = attrgetter(*own_columns)
    documents, texts, scans = [], [], []
    for version, pk in zip(new, new_ids(Document, len(new)), strict=True):
        version.id, arrival = pk, version.arrival
        assert arrival
        if arrival.record.attachment is not None:
            arrival.file = files.keep(project.pk, "attachments", ContentFile(arrival.record.attachment))
        is_audit, superseded_at = is_in_audit_sample(project, version), None if version.is_current else now
        documents.append(
            (*own_values(version), project.pk, upload.pk, arrival.file, arrival.pages or 1, is_audit, superseded_at)
        )
        if arrival.pages:
            scans.append((pk, arrival.pages))
        else:
            texts.append((pk, arrival.record.text))
    more_columns = ("project_id", "upload_id", "file", "page_count", "is_audit", "superseded_at")
    copy_rows(Document, (*own_columns, *more_columns), documents)
    _add_texts(texts)
    for pk, count in scans:
        page_reading.add_pages(upload, pk, count)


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


def _hand_over_labels(upload: Upload, filed: Sequence[tuple[Record, Version]]) -> None:
    rows = [
        (upload.pk, version.id, record.line, record.sheet, [[x.question, x.value, x.rater] for x in record.labels])
        for record, version in filed
        if record.labels and version.is_current
    ]
    if rows:
        copy_rows(LabelledRow, ("upload_id", "document_id", "line", "sheet", "labels"), rows)
        signals.labels_arrived.send(None, project_id=upload.project_id, document_ids=[row[1] for row in rows])
