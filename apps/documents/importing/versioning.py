"""Files one version of an HL7, FHIR, CDA or DICOM report. The sender's order decides which version is current."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cmp_to_key
from itertools import pairwise
from typing import Any

from chartsift.apps.documents.importing import deduplication
from chartsift.apps.documents.importing.document_batch import (
    PARSED_DIFFERENTLY,
    DocumentBatch,
    DocumentRow,
    ImportItem,
    Kind,
    VersionRow,
    dates_differ,
    with_not_read,
)
from chartsift.errors import UserError
from chartsift.parsers.fhir.reader import NO_CONTENT
from chartsift.parsers.hashes import document_identity, hash_content
from chartsift.parsers.observations import CORRECTED, DELETED, FINAL, PRELIMINARY, UNCHANGED, Observation, is_addendum
from chartsift.parsers.record import WITHDRAWAL_NOTICE, Record
from chartsift.parsers.report_versions import (
    ENDED,
    STATUS_ONLY,
    SUPERSEDED,
    WITHDRAWN,
    MergedReport,
    ReportVersion,
    compare,
    compare_times,
)

WITHDREW = "Its sender withdrew this report, which is now kept only as history."
WITHDREW_NOTHING = "Its sender withdrew this report, of which its patient has no current copy. A late one is history."
WAS_WITHDRAWN = "Its sender has withdrawn this report, so it is kept only as history."
IS_SUPERSEDED = "Its sender marks it as superseded, so it is kept only as history."
MAY_BE_LATER = "It was sent after the current version, but its status or time makes it older. It is kept as history."
REOPENED = "It is preliminary, and replaces a final report that its sender dated earlier."
OTHER_PATIENT = (
    "Another patient has a report with its id, and with its date or text. "
    "They are taken for one report, of which only the sender's later version is current."
)
OTHER_DAY = (
    "A final report of another date has its order number. Only the later one is current, and the other is history."
)
_NOTHING = MergedReport()


def file_version(batch: DocumentBatch, item: ImportItem) -> tuple[DocumentRow, str]:
    """As `deduplication.deduplicate`, for a record that has a version and an id."""
    sent = item.record.version
    assert sent
    documents = _documents_of_report(batch, item, sent)
    # It may be on file already without its DICOM header or its patient.
    if not documents and (
        found := deduplication.match_unlinked(batch, item) or deduplication.match_earlier_import(batch, item)
    ):
        batch.add_source(found[0], VersionRow(0, sent))
        return found
    current = [one for one in documents if one.is_current]
    report = _ReportFiler(batch, item, documents, sent)
    document, outcome = report.file()
    if not report.is_repeat and sent.part != STATUS_ONLY and (doubt := _match_warning(item, sent, current)):
        batch.warn(item, doubt)
    ids = sorted({item.record.report_id, *item.record.other_ids})
    for one in (*documents, document):
        batch.add_identifiers(one, Kind.REPORT, ids)
    batch.add_identifiers(document, Kind.REPORT, sorted(set().union(*map(_ids_of, documents))))
    batch.add_identifiers(document, Kind.REPLACES, item.record.replaces)
    appended = (value for one in documents for value in sorted(one.values_of(Kind.APPENDS)))
    batch.add_identifiers(document, Kind.APPENDS, (*item.record.appends, *appended))
    return document, outcome


def _match_warning(item: ImportItem, sent: ReportVersion, current: list[DocumentRow]) -> str:
    """Senders reuse ids, so an apparent new version may be a different report."""
    if item.patient_id and any(one.patient_id and not _is_same_patient(item, one) for one in current):
        return OTHER_PATIENT
    # Numeric results of different days are both kept, and a FHIR server never reuses an id.
    is_text = not sent.observations or any(one.kind != "number" and one.is_result for one in sent.observations)
    may_reuse_ids = not sent.is_snapshot or "sent" in sent.times
    if is_text and may_reuse_ids and sent.status == FINAL and not is_addendum(sent.observations):
        others = (one for one in current if one.content_hash != item.incoming.content_hash)
        if any(one.status in (FINAL, CORRECTED) and dates_differ(item, one) for one in others):
            return OTHER_DAY
    return ""


def _ids_of(document: DocumentRow) -> set[str]:
    return {document.report_id, *document.values_of(Kind.REPORT)} - {""}


def _is_same_patient(item: ImportItem, document: DocumentRow) -> bool:
    """Whether the document was imported for this patient, even if a user has moved it since."""
    if document.patient_id and document.patient_id in item.keys.values():
        return True
    parts = document.source_id, document.content_hash, document.clinical_date
    named = any(document_identity(who, *parts) in (document.identity, document.plain_identity) for who in item.keys)
    return named or item.identity.hex in document.values_of(Kind.IDENTITY)


def _has_no_patient(item: ImportItem) -> bool:
    stated = item.record.patient
    return not item.patient_id and (not stated or stated.key in stated.server_ids)


def _is_alike(item: ImportItem, document: DocumentRow) -> bool:
    """Whether the date or text matches. Across patients an id is not enough, as senders may share ids."""
    is_same_day = item.record.clinical_date and document.clinical_date == item.record.clinical_date
    return bool(is_same_day or document.content_hash == item.incoming.content_hash)


def _with_ids(batch: DocumentBatch, ids: Iterable[str]) -> list[DocumentRow]:
    return list(dict.fromkeys(document for one in sorted(ids) for document in batch.by_id.get(one, ())))


def _documents_with_its_id(batch: DocumentBatch, record: Record) -> list[DocumentRow]:
    """Documents of any patient that have the report's id, in filing order."""
    report_id = record.report_id
    ids = {report_id, *record.other_ids}

    def is_same_report(document: DocumentRow) -> bool:
        """Two specimens may share a placer's number, and one order's placer number may be another's filler number."""
        if report_id == document.report_id:
            return True
        theirs = _ids_of(document)
        return ids <= theirs or (document.report_id in ids and theirs <= ids)

    named = list(filter(is_same_report, _with_ids(batch, ids)))
    # The mail room's parts of an embedded file have only its source id.
    parts = (one for one in _with_ids(batch, {one.source_id for one in named}) if not one.sources)
    return sorted(dict.fromkeys((*named, *parts)), key=lambda one: one.id or float("inf"))


def _documents_of_report(batch: DocumentBatch, item: ImportItem, sent: ReportVersion) -> list[DocumentRow]:
    named = _documents_with_its_id(batch, item.record)
    # A withdrawal that names no patient applies to the report, whichever patient it has.
    own = [one for one in named if _is_same_patient(item, one) or (one.status == WITHDRAWN and not one.patient_id)]
    others = [one for one in named if one.is_current and one not in own]
    if any(one.is_current for one in own) or not others:
        return own
    if _has_no_patient(item) and len({one.patient_id for one in others}) == 1:
        return named

    def is_misfiled(one: DocumentRow) -> bool:
        is_dated = "updated" in sent.times and any("updated" in source.version.times for source in one.sources)
        return (is_dated or CORRECTED in (sent.status, one.status)) and _is_alike(item, one)

    patients = {one.patient_id for one in others if sent.status != WITHDRAWN and is_misfiled(one)}
    return [one for one in named if one in own or one.patient_id in patients]


def _merged(ordered: list[VersionRow]) -> MergedReport:
    report = _NOTHING
    for source in ordered:
        report = source.merged_into(report)
    return report


def _values(observations: Iterable[Observation]) -> set[tuple[str, str, str, bool]]:
    return {(one.code, one.sub_id, one.value, one.status == DELETED) for one in observations if one.status != UNCHANGED}


def _superseding_version(source: VersionRow, ordered: list[VersionRow]) -> VersionRow | None:
    """The latest version that supersedes `source`."""
    later = ordered[ordered.index(source) + 1 :]
    return next((one for one in reversed(later) if one.version.ends(source.version)), None)


class _ReportFiler:
    """Files one more version of a report among the report's existing documents.

    `source` is that version. `before` and `ordered` are all versions in the sender's order, without it and with it.
    `holders` has each earlier version's document, and `current` the current documents of this part of the report.
    """

    def __init__(
        self, batch: DocumentBatch, item: ImportItem, documents: list[DocumentRow], sent: ReportVersion
    ) -> None:
        self.batch, self.item, self.documents, self.sent = batch, item, documents, sent
        self.is_rereading = batch.upload.is_rereading
        self.current = [one for one in documents if one.is_current and one.part == sent.part]
        for document in documents:
            if not self._origin(document).sources:
                document.sources = (VersionRow(-1, ReportVersion(document.status, part=document.part)),)
        self.holders = {source: document for document in documents for source in document.sources}
        self.before = self.ordered = self._in_order(self.holders)
        self.merged_before = _merged(self.before)
        repeated = self._repeated()
        self.is_repeat = repeated is not None
        self.sent = replace(sent, reissues=repeated.version.reissues if repeated else self._reissues())
        self.source = repeated or VersionRow(0, self.sent)
        if not repeated:
            self.ordered = self._in_order([*self.holders, self.source])
        elif self.is_rereading:
            repeated.version = self.sent
            batch.add_source(self.holders[repeated], repeated)
        elif repeated is self.before[-1] and self._says_again(repeated.version):
            # A message from between the two may still arrive, and must count as the earlier.
            repeated.version = replace(repeated.version, times=sent.times, control_id=sent.control_id)
            batch.add_source(self.holders[repeated], repeated)
        self.places = {source: place for place, source in enumerate(self.ordered)}

    def file(self) -> tuple[DocumentRow, str]:
        """Returns the document, and the name of the upload's count to increase."""
        if self.sent.part == STATUS_ONLY and self.sent.status not in ENDED:
            return self._change_status()
        latest, replacement = self._latest(self.ordered), self._replacement()
        if self.sent.status == SUPERSEDED and self.is_repeat and self.current and not self.is_rereading:
            self.batch.warn(self.item, PARSED_DIFFERENTLY)
            return self.current[0], "skipped"
        if replacement or not latest:
            return self._as_history(replacement)
        is_latest = latest is self.source
        if not is_latest and not self._adds_to(latest):
            return self._as_history()
        if latest.version.observations and not self._take_merged_text(is_latest):
            return self._as_history(is_withdrawal=True)
        if self.current and self._is_unchanged(latest):
            return self._in_place(latest)
        return self._as_current(latest) if is_latest or not self.is_repeat else self._as_history()

    def _change_status(self) -> tuple[DocumentRow, str]:
        """It applies to every part. If it comes before its report, it waits in a document that is history."""
        current = [one for one in self.documents if one.is_current]
        if not (holder := self.holders.get(self.source)):
            holder = self._origin((current or self.documents)[-1]) if self.documents else self._add(is_current=False)
            self.batch.add_source(holder, self.source)
        changes = [self.batch.update(one, self._stated(self._held_by(one))) for one in current]
        return holder, "updated" if any("status" in before for before in changes) else "skipped"

    def _stated(self, source: VersionRow) -> dict[str, Any]:
        """The status and time of a version, after any later change of status."""
        later = (one.version for one in reversed(self.ordered[self.places[source] + 1 :]))
        version = next((one for one in later if one.part == STATUS_ONLY and one.status), source.version)
        return {"status": version.status, "issued_at": version.issued_at}

    def _adds_to(self, latest: VersionRow) -> bool:
        """Whether this earlier version may hold results that the later ones did not send again."""
        if not latest.version.observations or not self.sent.observations:
            return False
        is_revising = bool(self.is_rereading and self.current)
        return is_revising or _merged(self.ordered).text not in ("", self.merged_before.text)

    def _take_merged_text(self, is_latest: bool) -> bool:
        """Set the item's text to that of all versions merged. False if this version deletes the last result."""
        report, record = _merged(self.ordered), self.item.record
        is_alone = len(self.ordered) == 1 and self.ordered[0].version is self.sent  # The parser has written its text.
        if not (text := record.text if is_alone else report.text).strip():
            if not any(one.status == DELETED for one in self.sent.observations):
                raise UserError(NO_CONTENT)
            return False
        record = replace(record, text=text, not_read=(record.not_read if is_latest else ()) + report.doubts)
        incoming = replace(self.item.incoming, record=record, content_hash=hash_content(text))
        self.item = replace(self.item, incoming=incoming)
        return True

    def _origin(self, document: DocumentRow) -> DocumentRow:
        """For a part that the mail room cut, the document that it was cut from."""
        if document.sources:
            return document
        earlier = (one for one in self.documents if one.source_id == document.source_id and 0 < one.id < document.id)
        return next((one for one in reversed(list(earlier)) if one.sources), document)

    def _repeated(self) -> VersionRow | None:
        """The version on file of which this one is only a resend."""
        alike = filter(self._is_repeat, reversed(self.before))
        known = min(alike, key=lambda one: abs(compare_times(one.version, self.sent)), default=None)
        return None if known and self._changes_back(known) else known

    def _says_again(self, known: ReportVersion) -> bool:
        return self.sent.control_id != known.control_id and compare_times(self.sent, known, ["sent"]) > 0

    def _changes_back(self, known: VersionRow) -> bool:
        """Whether the sender returns to this version, after another has changed it."""
        if not (later := _superseding_version(known, self.before)) or later.version.status in ENDED:
            return False
        sent, last = replace(self.sent, reissues=known.version.reissues), later.version
        # A control id shows a resend, unless the sender gives all its messages the same.
        if compare(sent, last) <= 0 or sent.control_id == known.version.control_id != last.control_id:
            return False
        if not sent.observations:
            return sent.digest != last.digest
        return not _values(sent.observations) <= _values(self.merged_before.observations)

    def _is_repeat(self, source: VersionRow) -> bool:
        known, sent = source.version, self.sent
        if known.part != sent.part:
            return False
        document = self.holders[source]
        if known.digest != sent.digest:
            is_same_text = document.content_hash == self.item.incoming.content_hash
            is_same_kind = is_same_text and known.parts == sent.parts and known.status == sent.status
            if not is_same_kind or compare_times(known, sent) or dates_differ(self.item, document):
                return False
        return not self.item.patient_id or _is_same_patient(self.item, document)

    def _reissues(self) -> int:
        """Count re-issues: a new final report that follows the withdrawal of an earlier final one."""
        count = max((source.version.reissues for source in self.before), default=0)
        if not self.before or (last := self.before[-1]).version.status != WITHDRAWN:
            return count
        order = self.batch.arrival_order
        hit = [one for one in self.before[:-1] if order(one) < order(last) and one.version.status != PRELIMINARY]
        is_new = all(one.content_hash != self.item.incoming.content_hash for one in self.documents)
        is_final = self.sent.status in ("", FINAL)
        return count + bool(hit and is_new and is_final and not compare_times(self.sent, last.version))

    def _in_order(self, sources: Iterable[VersionRow]) -> list[VersionRow]:
        """Earliest first. Versions whose order is unknown stay in order of arrival."""
        rows = sorted(sources, key=self.batch.arrival_order)
        if all(later.follows(earlier) for earlier, later in pairwise(rows)):
            return rows
        by_version = cmp_to_key(compare)
        return sorted(rows, key=lambda row: by_version(row.version))

    def _latest(self, ordered: list[VersionRow]) -> VersionRow | None:
        """The version of this part that should be current."""
        last = next((one for one in reversed(ordered) if one.version.part == self.sent.part), None)
        return last if last and last.version.status not in ENDED and not _superseding_version(last, ordered) else None

    def _held_by(self, document: DocumentRow) -> VersionRow:
        """The latest of the versions that gave the document its content."""
        return max(self._origin(document).sources, key=lambda one: (one.version.part != STATUS_ONLY, self.places[one]))

    def _other_reports(self, ids: set[str]) -> list[DocumentRow]:
        own = set(self.documents)
        return [one for one in _with_ids(self.batch, ids) if one not in own]

    def _replacement(self) -> DocumentRow | None:
        """A report on file under another id that replaces this one."""
        ids = {self.item.record.report_id, *self.item.record.other_ids}
        replacing = (one for one in self._other_reports(ids) if ids & one.values_of(Kind.REPLACES))
        return next((one for one in replacing if _is_same_patient(self.item, one)), None)

    def _replaced(self) -> list[DocumentRow]:
        """The current documents of the reports that this one says it replaces."""
        ids = set(self.item.record.replaces)
        found = [one for one in self._other_reports(ids) if one.is_current and ids & _ids_of(one)]
        own = [one for one in found if _is_same_patient(self.item, one)]
        return own or [one for one in found if _is_alike(self.item, one)]

    def _ended(self) -> list[DocumentRow]:
        """The current documents that this version supersedes."""
        held = ((one, self._held_by(one)) for one in self.documents if one.is_current)
        place = self.places[self.source]
        return [one for one, source in held if self.places[source] < place and self.sent.ends(source.version)]

    def _is_unchanged(self, latest: VersionRow) -> bool:
        """Whether the current document has the report's latest content, and so keeps its answers."""
        document, held = self._origin(self.current[0]), self._held_by(self.current[0])
        if self.item.patient_id and latest is self.source and not _is_same_patient(self.item, document):
            return False
        if not self.is_repeat and latest is self.source and dates_differ(self.item, document):
            return False
        if document.content_hash == self.item.incoming.content_hash:
            return True
        if self.item.incoming.pages or document.is_scan:
            return False
        # An earlier release may have produced the stored text, so compare the versions instead.
        if self.is_repeat:
            is_same_time = document.issued_at is not None and document.issued_at == latest.version.issued_at
            return held is latest or (is_same_time and document.status == latest.version.status)
        if self.is_rereading and document.upload_id == self.batch.upload.pk:
            return not compare(held.version, self.sent)
        is_same_text = bool(latest.version.observations) and self.item.record.text == self.merged_before.text
        return is_same_text and held is self._latest(self.before)

    def _in_place(self, latest: VersionRow) -> tuple[DocumentRow, str]:
        document, is_updated = self._origin(self.current[0]), False
        is_other_text = document.content_hash != self.item.incoming.content_hash
        if not self.is_repeat:
            self.batch.add_source(document, self.source)
        for one in self.current:
            if self.is_rereading:
                is_updated |= self._revise(one, latest, is_other_text=is_other_text, is_origin=one is document)
            else:
                is_updated |= self._update(one, latest, is_other_text=is_other_text)
        if is_other_text and not self.is_rereading:
            self.batch.warn(self.item, PARSED_DIFFERENTLY)
        ended = [one for one in (*self._ended(), *self._replaced()) if one not in self.current]
        self.batch.supersede(self.current[0], ended)
        return self.current[0], "superseded" if ended else "updated" if is_updated else "skipped"

    def _update(self, document: DocumentRow, latest: VersionRow, *, is_other_text: bool) -> bool:
        """Apply a resend, or a version with the same text. Returns whether more than its time changed."""
        changes = self._stated(latest)
        if not self.is_repeat:
            changes["metadata"] = self._metadata(document, latest, keeps_not_read=is_other_text)
        is_updated = bool(self.batch.update(document, changes).keys() - {"issued_at"})
        return self.batch.fill_in(document, self.item) or is_updated

    def _revise(self, document: DocumentRow, latest: VersionRow, *, is_other_text: bool, is_origin: bool) -> bool:
        """Update the document in place during a re-import."""
        record = self.item.record
        changes = self._stated(latest)
        changes["metadata"] = self._metadata(document, latest, keeps_not_read=False)
        if latest is self.source and is_origin:
            stated = {"title": record.title, "clinical_date": record.clinical_date}
            changes |= {name: value for name, value in stated.items() if value}
        if is_other_text:
            changes["content_hash"] = self.item.incoming.content_hash
        return self.batch.revise(document, self.item, changes, record.text if is_other_text else None)

    def _metadata(self, document: DocumentRow, latest: VersionRow, *, keeps_not_read: bool) -> dict[str, Any]:
        """A scan's `not_read` warnings come from OCR and not from the record, so they are kept."""
        metadata = document.metadata | (self.item.record.metadata if latest is self.source else {})
        if keeps_not_read or self.item.incoming.pages:
            return metadata
        return with_not_read(metadata, self.item.record.not_read)

    def _as_current(self, latest: VersionRow) -> tuple[DocumentRow, str]:
        self.batch.check_not_waiting(self.item)
        ended = [*self.current, *self._ended(), *self._replaced()]
        if latest is not self.source and not _is_same_patient(self.item, self.holders[latest]):
            return self._as_history()  # The later version names another patient.
        document = self._add(is_current=True)
        self.batch.update(document, self._stated(latest))
        if latest is not self.source:
            document.metadata = with_not_read(self.holders[latest].metadata, self.item.record.not_read)
        elif self.sent.status == PRELIMINARY and any(one.status not in ("", PRELIMINARY) for one in self.current):
            self.batch.warn(self.item, REOPENED)
        self.batch.supersede(document, ended)
        return document, "superseded" if ended else "added"

    def _as_history(
        self, replacement: DocumentRow | None = None, *, is_withdrawal: bool = False
    ) -> tuple[DocumentRow, str]:
        """Store the version as history, so that a resend is recognised."""
        batch, superseding = self.batch, _superseding_version(self.source, self.ordered)
        ended = [*self._ended(), *((*self.current, *self._replaced()) if replacement else ())]
        is_withdrawal |= self.sent.status == WITHDRAWN
        if not (replacement or is_withdrawal or self.sent.status == SUPERSEDED):
            ended = [one for one in ended if one not in self.current]
        alike = (one for one in self.documents if one.content_hash == self.item.incoming.content_hash)
        document = self.holders.get(self.source) or next((one for one in alike if one.part == self.sent.part), None)
        if not document:
            document = self._add(is_current=False)
            document.status = WITHDRAWN if is_withdrawal else document.status
            if successor := replacement or (superseding and self.holders[superseding]):
                batch.supersede(successor, [document])
        elif not self.is_repeat:
            batch.add_source(document, self.source)
        if self.sent.status == SUPERSEDED:
            batch.update(document, {"status": SUPERSEDED})
        batch.supersede(replacement or document, ended)
        if is_withdrawal:
            batch.warn(self.item, WITHDREW if ended or self.is_repeat else WITHDREW_NOTHING)
        elif warning := self._why_history(document, superseding):
            batch.warn(self.item, warning)
        return document, "superseded" if ended else "skipped"

    def _why_history(self, document: DocumentRow, superseding: VersionRow | None) -> str:
        """Empty for an ordinary earlier version."""
        if self.sent.status == SUPERSEDED:
            return IS_SUPERSEDED
        if superseding and not self.is_repeat and superseding.version.status == WITHDRAWN:
            return WAS_WITHDRAWN
        return MAY_BE_LATER if superseding and not document.is_current and self._was_sent_after(superseding) else ""

    def _was_sent_after(self, superseding: VersionRow) -> bool:
        """Whether this version was sent later, and is older only by its status or order of arrival."""
        own, other = self.sent.times, superseding.version.times
        is_undated = own.get("issued") is None or own.get("issued") == other.get("issued")
        return is_undated and own.get("sent", "") > other.get("sent", "~") and self.sent.status != PRELIMINARY

    def _add(self, *, is_current: bool) -> DocumentRow:
        item = self.item
        if not item.record.text.strip() and not item.incoming.pages:
            item = replace(item, incoming=replace(item.incoming, record=replace(item.record, text=WITHDRAWAL_NOTICE)))
        document = self.batch.add(item, is_current=is_current)
        # If a user moved the report to another patient, the new version goes there too.
        filed = [one for one in self.documents if one.status != WITHDRAWN]
        last = next((one for one in filed if one.is_current), filed[-1] if filed else None)
        is_theirs = last and (_is_same_patient(item, last) or _has_no_patient(item))
        if last and is_theirs and last.patient_id not in item.keys.values():
            document.patient_id = last.patient_id
        if self.is_repeat:
            holder = self.holders[self.source]
            holder.sources = tuple(one for one in holder.sources if one is not self.source)
        self.batch.add_source(document, self.source)
        return document
