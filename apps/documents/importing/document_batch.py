"""What is on file about one batch of arrivals, and the changes that are to be written for them."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Q

from chartsift.apps.documents.importing.incoming_documents import IncomingDocument
from chartsift.apps.documents.models import NOT_READ, Document, DocumentIdentifier, Problem, SourceVersion, Upload
from chartsift.errors import UserError
from chartsift.parsers.hashes import document_identity
from chartsift.parsers.record import Record
from chartsift.parsers.report_versions import MergedReport, ReportVersion

Kind = DocumentIdentifier.Kind
SORTED_ALREADY = (
    "This file has been sorted in the mail room, and may hold several patients' pages, so it is not added again. "
    "Correct its documents there."
)
WAITS_IN_MAIL_ROOM = (
    "This file waits in the mail room, and may hold several patients' pages, so it is given no patient. File it there."
)
PARSED_DIFFERENTLY = (
    "It is on file already, with a text or date that was read otherwise. A manager can read its file again."
)
_PART = re.compile(r"#(?:addendum)?\d+$")


@dataclass(slots=True, eq=False)
class VersionRow:
    """A `SourceVersion`. Its id is 0 until it is written, and negative if it is only inferred from its document."""

    id: int
    version: ReportVersion
    _last_merge: tuple[MergedReport, ReportVersion, MergedReport] | None = None

    def merged_into(self, earlier: MergedReport) -> MergedReport:
        """The outcome is remembered, or every new version would merge all the earlier ones again."""
        before, version, after = self._last_merge or (None, None, None)
        if not after or before is not earlier or version is not self.version:
            again = earlier.after(self.version)
            # If it is the same as before, the later versions find their outcomes still good.
            after = after if after and after == again else again
            self._last_merge = earlier, self.version, after
        return after


@dataclass(slots=True, eq=False)
class DocumentRow:
    """A document that is on file, or is about to be. The fields up to `arrival` are its columns."""

    id: int
    identity: UUID
    plain_identity: UUID | None
    content_hash: UUID
    source_id: str
    status: str
    issued_at: dt.datetime | None
    patient_id: int | None
    clinical_date: dt.date | None
    title: str
    metadata: dict[str, Any]
    normalised_metadata: dict[str, str]
    state: str
    upload_id: int | None
    is_scan: bool
    is_current: bool = True
    arrival: IncomingDocument | None = None
    supersedes: tuple["DocumentRow", ...] = ()
    sources: tuple[VersionRow, ...] = ()
    identifiers: frozenset[tuple[str, str]] = frozenset()

    @property
    def part(self) -> str:
        """What tells it from the other documents of its report."""
        return found[0] if (found := _PART.search(self.source_id)) else ""

    @property
    def report_id(self) -> str:
        return self.source_id.removesuffix(self.part)

    def values_of(self, kind: str) -> set[str]:
        return {value for its_kind, value in self.identifiers if its_kind == kind}


@dataclass(slots=True)
class ImportItem:
    """An arrival, once its patient is known.

    `keys` has each key that its patient's documents may be on file under, with that patient. `plainer` are the
    identities that it would have with less said about it. `earlier` are the claims that it once made.
    """

    arrival: IncomingDocument
    patient_id: int | None
    keys: Mapping[str, int | None]
    identity: UUID
    plainer: list[UUID]
    earlier: Sequence["ImportItem"] = ()

    @property
    def record(self) -> Record:
        return self.arrival.record


def import_item(arrival: IncomingDocument, keys: Mapping[str, int | None]) -> ImportItem:
    record, content, who = arrival.record, arrival.content_hash, next(iter(keys))
    own = document_identity(who, record.source_id, content, record.clinical_date)
    plainer = [document_identity("", record.source_id, content, record.clinical_date)] if who else []
    if arrival.name:
        plainer.append(document_identity("", "", content, None))
    return ImportItem(arrival, keys[who], keys, own, [other for other in plainer if other != own])


@dataclass(slots=True)
class Revision:
    """A document that is corrected in place. `before` has the old value of each column that changed."""

    line: int
    before: dict[str, Any] = field(default_factory=dict)
    text: str | None = None


_COLUMNS = """id, identity, plain_identity, content_hash, source_id, status, issued_at, patient_id, clinical_date,
    title, metadata::json, normalised_metadata::json, state, upload_id, file <> '' OR mail <> '',
    superseded_at IS NULL"""
_NAMED = "id = ANY(ARRAY(SELECT document_id FROM documents_documentidentifier WHERE value = sought))"
# One look-up for each value, in an index of its own. Given a list, the planner would walk the whole table until its
# statistics caught up with the import. `+ 0` keeps it from the project's index.
_KNOWN = " UNION ALL ".join(
    f"SELECT found.* FROM unnest({values}) sought,"
    f" LATERAL (SELECT {_COLUMNS} FROM documents_document WHERE {condition} OFFSET 0) found"
    for values, condition in (
        ("%(current)s::uuid[]", "project_id = %(project)s AND superseded_at IS NULL AND identity = sought"),
        ("%(history)s::uuid[]", "project_id + 0 = %(project)s AND superseded_at IS NOT NULL AND identity = sought"),
        ("%(plain)s::uuid[]", "project_id + 0 = %(project)s AND plain_identity = sought"),
        ("%(source_ids)s::text[]", "project_id + 0 = %(project)s AND source_id <> '' AND source_id = sought"),
        ("%(values)s::text[]", f"project_id + 0 = %(project)s AND {_NAMED}"),
    )
)


class DocumentBatch:
    """Use it under the project's filing lock."""

    def __init__(self, upload: Upload, claims: Sequence[ImportItem]) -> None:
        self.upload = upload
        self.new: list[DocumentRow] = []
        self.superseded: list[DocumentRow] = []
        self.updated: dict[int, DocumentRow] = {}
        self.revised: dict[DocumentRow, Revision] = {}
        self.links: list[tuple[DocumentRow, DocumentRow]] = []
        self.sources: dict[VersionRow, DocumentRow] = {}
        self._arrivals: dict[VersionRow, int] = {}
        self.identifiers: list[tuple[DocumentRow, str, str]] = []
        self.patients_left: set[int] = set()
        self.warnings: list[Problem] = []
        self.by_identity: dict[UUID | None, list[DocumentRow]] = defaultdict(list)
        self.by_id: dict[str, list[DocumentRow]] = defaultdict(list)
        self._waiting, self._sorted = _in_mail_room(upload.project_id, claims)
        for version in _load(upload.project_id, claims):
            self.remember(version)

    def remember(self, version: DocumentRow) -> None:
        self.by_identity[version.identity].append(version)
        if version.plain_identity:
            self.by_identity[version.plain_identity].append(version)
        if version.source_id:
            self.by_id[version.source_id].append(version)
        for _, value in version.identifiers:
            self.by_id[value].append(version)

    def warn(self, claim: ImportItem, cause: str) -> None:
        self.warnings.append(Problem(line=claim.record.line, part=claim.record.sheet, cause=cause, is_warning=True))

    def check_not_waiting(self, claim: ImportItem) -> None:
        if claim.patient_id and claim.arrival.content_hash in self._waiting:
            raise UserError(WAITS_IN_MAIL_ROOM)

    def add(self, claim: ImportItem, *, is_current: bool = True) -> DocumentRow:
        arrival, record = claim.arrival, claim.record
        if arrival.content_hash in self._sorted:
            raise UserError(SORTED_ALREADY)
        version = DocumentRow(
            id=0,
            identity=claim.identity,
            plain_identity=claim.plainer[-1] if arrival.name and claim.plainer else None,
            content_hash=arrival.content_hash,
            source_id=record.source_id,
            status=record.status,
            issued_at=record.version.issued_at if record.version else None,
            patient_id=claim.patient_id,
            clinical_date=record.clinical_date,
            title=arrival.title,
            metadata=with_not_read(record.metadata, record.not_read) if record.not_read else record.metadata,
            normalised_metadata=record.normalised,
            state="reading" if arrival.pages else "ready",
            upload_id=self.upload.pk,
            is_scan=bool(arrival.pages),
            is_current=is_current,
            arrival=arrival,
        )
        self.new.append(version)
        self.remember(version)
        return version

    def supersede(self, version: DocumentRow, olds: Iterable[DocumentRow]) -> None:
        for old in dict.fromkeys(olds):
            if old.is_current and not old.arrival:
                self.superseded.append(old)
            old.is_current = False
            if old is not version:
                version.supersedes += (old,)
                self.links.append((version, old))

    def update(self, version: DocumentRow, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the old values of those that differ."""
        before = {name: getattr(version, name) for name, value in changes.items() if getattr(version, name) != value}
        for name in before:
            setattr(version, name, changes[name])
        if before and not version.arrival:
            self.updated[version.id] = version
        if "identity" in before:
            self.by_identity[version.identity].append(version)
        if before.get("patient_id"):
            self.patients_left.add(before["patient_id"])
        return before

    def revise(self, version: DocumentRow, claim: ImportItem, changes: Mapping[str, Any], text: str | None) -> bool:
        """Correct a document in place, so that it keeps its answers. A new `text` becomes a new reading."""
        before = self.update(version, changes)
        if version.arrival and text is not None:
            version.arrival.record.text = text
        elif not version.arrival and (before or text is not None):
            revision = self.revised.setdefault(version, Revision(claim.record.line))
            revision.before, revision.text = before | revision.before, revision.text if text is None else text
        return bool(before) or text is not None

    def fill_in(self, version: DocumentRow, claim: ImportItem) -> bool:
        """Only gaps are filled, so an older file can undo nothing."""
        record = claim.record
        said = {"clinical_date": record.clinical_date, "source_id": record.source_id, "status": record.status}
        changes: dict[str, Any] = {name: value for name, value in said.items() if value and not getattr(version, name)}
        if not record.metadata.keys() <= version.metadata.keys():
            changes["metadata"] = record.metadata | version.metadata
        if record.normalised or version.normalised_metadata:
            # Where the cell is the same, the latest mapping says which number or date it is.
            same = {key for key, cell in record.metadata.items() if version.metadata.get(key, cell) == cell}
            normalised = {key: value for key, value in version.normalised_metadata.items() if key not in same}
            changes["normalised_metadata"] = normalised | {k: v for k, v in record.normalised.items() if k in same}
        if record.title and version.title == claim.arrival.name:
            changes["title"] = record.title
        return bool(changes and self.update(version, changes))

    def add_source(self, version: DocumentRow, source: VersionRow) -> None:
        version.sources += () if source in version.sources else (source,)
        self.sources[source] = version
        self._arrivals.setdefault(source, len(self._arrivals))

    def arrival_order(self, source: VersionRow) -> tuple[bool, int]:
        return (False, source.id) if source.id else (True, self._arrivals.get(source, len(self._arrivals)))

    def add_identifiers(self, version: DocumentRow, kind: str, values: Iterable[str]) -> None:
        for value in dict.fromkeys(values):
            if (kind, value) not in version.identifiers and (kind, value) != (Kind.REPORT, version.source_id):
                version.identifiers |= {(kind, value)}
                self.identifiers.append((version, kind, value))
                self.by_id[value].append(version)


def with_not_read(metadata: dict[str, Any], sentences: Iterable[str]) -> dict[str, Any]:
    others = {name: value for name, value in metadata.items() if name != NOT_READ}
    return others | {NOT_READ: said} if (said := " ".join(dict.fromkeys(sentences))) else others


def dates_differ(claim: ImportItem, version: DocumentRow) -> bool:
    return bool(claim.record.clinical_date and version.clinical_date not in (None, claim.record.clinical_date))


def _in_mail_room(project_id: int, claims: Sequence[ImportItem]) -> tuple[set[UUID], set[UUID]]:
    """The contents of the scans that wait, and of those whose pages are other documents now, or were set aside."""
    plain = [document_identity("", "", claim.arrival.content_hash, None) for claim in claims if claim.arrival.pages]
    history = Document.objects.filter(Q(identity__in=plain) | Q(plain_identity__in=plain), superseded_at__isnull=False)
    scans = [claim.arrival.content_hash for claim in claims if claim.arrival.pages and claim.patient_id]
    waiting = Document.objects.filter(project=project_id, mail=Document.Mail.WAITING, content_hash__in=scans)
    # One that an import corrected or withdrew has a successor from outside the mail room.
    sorted_ones = history.filter(project=project_id).exclude(mail="").exclude(superseded_by__mail="")
    return set(waiting.values_list("content_hash", flat=True)), set(sorted_ones.values_list("content_hash", flat=True))


def _load(project_id: int, claims: Sequence[ImportItem]) -> list[DocumentRow]:
    own = [one.identity for claim in claims for one in (claim, *claim.earlier)]
    of_files = [claim.plainer[-1] for claim in claims if claim.arrival.name and claim.plainer]
    messages = [claim for claim in claims if claim.record.version]
    ids = {one for c in messages for one in (c.record.report_id, *c.record.other_ids, *c.record.replaces) if one}
    found = _known(
        project_id,
        current=own + [other for claim in claims for other in claim.plainer],
        history=own,
        plain=own + of_files,
        source_ids=ids,
        values=ids | {claim.identity.hex for claim in messages},
    )
    if not messages:
        return list(found.values())
    # The mail room's parts of an embedded file have only its source id.
    found |= _known(project_id, source_ids={version.source_id for version in found.values()} - ids - {""})
    for pk, kind, value in DocumentIdentifier.objects.filter(document__in=found).values_list(
        "document", "kind", "value"
    ):
        found[pk].identifiers |= {(kind, value)}
    for pk, source_id, data in SourceVersion.objects.filter(document__in=found).values_list("document", "pk", "data"):
        found[pk].sources += (VersionRow(source_id, ReportVersion.from_json(data)),)
    return sorted(found.values(), key=lambda version: version.id)


def _known(
    project_id: int, *, source_ids: Iterable[str] = (), values: Iterable[str] = (), **identities: Sequence[UUID]
) -> dict[int, DocumentRow]:
    wanted: dict[str, Any] = {"project": project_id, "source_ids": list(source_ids), "values": list(values)}
    for name in ("current", "history", "plain"):
        wanted[name] = "{" + ",".join([one.hex for one in identities.get(name, ())]) + "}"
    with connection.cursor() as cursor:
        cursor.execute(_KNOWN, wanted)
        return {row[0]: DocumentRow(*row) for row in cursor.fetchall()}
