"""Files a message's report among its other versions, in its sender's order."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from chartsift.apps.documents.intake import deduplication
from chartsift.apps.documents.intake.arrivals import hash_of_text, identity
from chartsift.apps.documents.intake.versions import (
    READS_OTHERWISE,
    Claim,
    Kind,
    Source,
    Version,
    Versions,
    dates_differ,
    with_not_read,
)
from chartsift.apps.documents.reading.records.fhir import NO_CONTENT
from chartsift.apps.documents.reading.records.observations import CORRECTED, DELETED, FINAL, PRELIMINARY
from chartsift.apps.documents.reading.records.record import WITHDRAWAL_NOTICE
from chartsift.apps.documents.reading.records.report_versions import (
    ENDED,
    SUPERSEDED,
    WITHDRAWN,
    ReportVersion,
    compare,
    compare_times,
    in_order,
    merged,
)
from chartsift.errors import UserError

WITHDREW = "Its sender withdrew this report, which is now kept only as history."
WITHDREW_NOTHING = "Its sender withdrew this report, of which its patient has no current copy. A late one is history."
WAS_WITHDRAWN = "Its sender has withdrawn this report, so it is kept only as history."
IS_SUPERSEDED = "Its sender marks it as superseded, so it is kept only as history."
MAY_BE_LATER = "It was sent after the current version, but its status or time makes it older. It is kept as history."
REOPENED = "It is preliminary, and replaces a final report that its sender dated earlier."


def admit(versions: Versions, claim: Claim) -> tuple[Version, str]:
    """As `deduplication.admit`, for a record that has a version and an id."""
    documents = _documents_of_report(versions, claim)
    sent = claim.record.version
    assert sent
    # A DICOM file that came before its header was read, or a report that came without its patient.
    if not documents and (
        found := deduplication.adopt(versions, claim) or deduplication.filed_earlier(versions, claim)
    ):
        versions.add_source(found[0], Source(0, sent))
        return found
    document, outcome = _Report(versions, claim, documents, sent).file()
    ids = {claim.record.report_id, *claim.record.other_ids}
    for one in (*documents, document):
        versions.add_identifiers(one, Kind.REPORT, sorted(ids))
    versions.add_identifiers(document, Kind.REPORT, sorted(chain.from_iterable(map(_ids_of, documents))))
    versions.add_identifiers(document, Kind.REPLACES, claim.record.replaces)
    return document, outcome


def _ids_of(document: Version) -> set[str]:
    return {document.report_id, *document.values_of(Kind.REPORT)} - {""}


def _is_patients(claim: Claim, document: Version) -> bool:
    """Also if a person has since moved it from the patient whom its sender named."""
    if document.patient_id and document.patient_id in claim.keys.values():
        return True
    parts = document.source_id, document.content_hash, document.clinical_date
    named = any(identity(who, *parts) in (document.identity, document.plain_identity) for who in claim.keys)
    return named or claim.identity.hex in document.values_of(Kind.IDENTITY)


def _names_nobody(claim: Claim) -> bool:
    stated = claim.record.patient
    return not claim.patient_id and (not stated or stated.key in stated.server_ids)


def _is_alike(claim: Claim, document: Version) -> bool:
    """Two senders may use one id, so under another patient it is not enough."""
    is_same_day = claim.record.clinical_date and document.clinical_date == claim.record.clinical_date
    return bool(is_same_day or document.content_hash == claim.arrival.content_hash)


def _documents_of_report(versions: Versions, claim: Claim) -> list[Version]:
    record, sent = claim.record, claim.record.version
    assert sent
    ids = {record.report_id, *record.other_ids}
    named = list(dict.fromkeys(document for one in sorted(ids) for document in versions.by_id.get(one, ())))
    # Two specimens may share a placer's number, so that alone joins no two reports that have their own.
    named = [one for one in named if record.report_id in _ids_of(one) or (one.report_id in ids >= _ids_of(one))]
    named += [one for one in chain(*(versions.by_id.get(v.source_id, ()) for v in named)) if not one.sources]
    named = sorted(dict.fromkeys(named), key=lambda one: one.id or float("inf"))
    # A withdrawal that named no patient holds for the report of whichever patient.
    own = [one for one in named if _is_patients(claim, one) or (one.status == WITHDRAWN and not one.patient_id)]
    others = [one for one in named if one.is_current and one not in own]
    if any(one.is_current for one in own) or not others:
        return own
    if _names_nobody(claim) and len({one.patient_id for one in others}) == 1:
        return named

    def is_misfiled(one: Version) -> bool:
        is_dated = "updated" in sent.times and any("updated" in source.version.times for source in one.sources)
        return (is_dated or CORRECTED in (sent.status, one.status)) and _is_alike(claim, one)

    patients = {one.patient_id for one in others if sent.status != WITHDRAWN and is_misfiled(one)}
    return [one for one in named if one in own or one.patient_id in patients]


@dataclass
class _Report:
    """The documents that one report has given so far, and one more version of it."""

    versions: Versions
    claim: Claim
    documents: list[Version]
    sent: ReportVersion

    def __post_init__(self) -> None:
        for document in self.documents:
            if not self._origin(document).sources:
                document.sources = (Source(-1, ReportVersion(document.status, part=document.part)),)
        self.holders = {source: document for document in self.documents for source in document.sources}
        repeated = next((source for source in self.holders if self._is_repeat(source)), None)
        self.before = self._in_order(list(self.holders))
        self.sent = replace(self.sent, reissues=repeated.version.reissues if repeated else self._reissues())
        self.source, self.is_repeat = repeated or Source(0, self.sent), bool(repeated)
        self.text_before = self._text(self.before)
        if repeated and self.versions.upload.is_rereading:
            repeated.version = self.sent
            self.versions.add_source(self.holders[repeated], repeated)
        self.ordered = self.before if repeated else self._in_order([*self.holders, self.source])
        self.current = [one for one in self.documents if one.is_current and one.part == self.sent.part]

    def _origin(self, document: Version) -> Version:
        """For a part that the mail room cut, the document that it was cut from."""
        if document.sources:
            return document
        earlier = (one for one in self.documents if one.source_id == document.source_id and 0 < one.id < document.id)
        return next((one for one in reversed(list(earlier)) if one.sources), document)

    def _is_repeat(self, source: Source) -> bool:
        known, sent = source.version, self.sent
        if known.part != sent.part:
            return False
        is_same_text = self.holders[source].content_hash == self.claim.arrival.content_hash
        is_same_version = known.parts == sent.parts and known.status == sent.status and not compare_times(known, sent)
        is_theirs = _is_patients(self.claim, self.holders[source]) or not self.claim.patient_id
        is_same_day = not dates_differ(self.claim, self.holders[source])
        return is_theirs and (known.digest == sent.digest or (is_same_text and is_same_version and is_same_day))

    def _reissues(self) -> int:
        """A withdrawal that came after a final report was of that one. Another final after it is a new issue."""
        count = max((source.version.reissues for source in self.before), default=0)
        if not self.before or (last := self.before[-1]).version.status != WITHDRAWN:
            return count
        order = self.versions.arrival_order
        hit = [one for one in self.before[:-1] if order(one) < order(last) and one.version.status != PRELIMINARY]
        is_new = all(one.content_hash != self.claim.arrival.content_hash for one in self.documents)
        is_final = self.sent.status in ("", FINAL)
        return count + bool(hit and is_new and is_final and not compare_times(self.sent, last.version))

    def _in_order(self, sources: list[Source]) -> list[Source]:
        by_version = {id(source.version): source for source in sorted(sources, key=self.versions.arrival_order)}
        return [by_version[id(version)] for version in in_order(one.version for one in by_version.values())]

    def _text(self, ordered: list[Source]) -> tuple[str, tuple[str, ...]]:
        return merged([source.version for source in ordered])

    def _ender(self, source: Source, ordered: list[Source]) -> Source | None:
        later = ordered[ordered.index(source) + 1 :]
        return next((one for one in reversed(later) if one.version.ends(source.version)), None)

    def _latest(self, ordered: list[Source]) -> Source | None:
        """The version of this part that should be current."""
        last = next((one for one in reversed(ordered) if one.version.part == self.sent.part), None)
        return last if last and last.version.status not in ENDED and not self._ender(last, ordered) else None

    def _held_by(self, document: Version) -> Source:
        return max(self._origin(document).sources, key=self.ordered.index)

    def file(self) -> tuple[Version, str]:
        latest, replacement = self._latest(self.ordered), self._replacement()
        is_rereading = self.versions.upload.is_rereading
        if self.sent.status == SUPERSEDED and self.is_repeat and self.current and not is_rereading:
            self.versions.warn(self.claim, READS_OTHERWISE)
            return self.current[0], "skipped"
        if replacement or not latest:
            return self._as_history(replacement)
        is_latest = latest is self.source
        if not is_latest and not (latest.version.observations and self.sent.observations):
            return self._as_history()
        record = self.claim.record
        if latest.version.observations:
            text, doubts = self._text(self.ordered)
            if not is_latest and not (is_rereading and self.current) and text in ("", self.text_before[0]):
                return self._as_history()
            if not text.strip():
                if not any(one.status == DELETED for one in self.sent.observations):
                    raise UserError(NO_CONTENT)
                return self._as_history(is_withdrawal=True)
            record = replace(record, text=text, not_read=record.not_read * is_latest + doubts)
            arrival = replace(self.claim.arrival, record=record, content_hash=hash_of_text(text))
            self.claim = replace(self.claim, arrival=arrival)
        if self.current and self._is_unchanged(latest):
            return self._in_place(latest)
        return self._as_current(latest) if is_latest or not self.is_repeat else self._as_history()

    def _replacement(self) -> Version | None:
        """A report with an id of its own that replaces this one, and came first."""
        ids = {self.claim.record.report_id, *self.claim.record.other_ids}
        named = (document for one in sorted(ids) for document in self.versions.by_id.get(one, ()))
        replacing = (one for one in named if ids & one.values_of(Kind.REPLACES) and one not in self.documents)
        return next((one for one in replacing if _is_patients(self.claim, one)), None)

    def _replaced(self) -> list[Version]:
        ids = set(self.claim.record.replaces)
        named = (document for one in sorted(ids) for document in self.versions.by_id.get(one, ()))
        found = [one for one in named if one.is_current and ids & _ids_of(one) and one not in self.documents]
        own = [one for one in found if _is_patients(self.claim, one)]
        return own or [one for one in found if _is_alike(self.claim, one)]

    def _ended(self) -> list[Version]:
        """The current documents that this version ends."""
        earlier = self.ordered[: self.ordered.index(self.source)]
        held = ((one, self._held_by(one)) for one in self.documents if one.is_current)
        return [one for one, source in held if source in earlier and self.sent.ends(source.version)]

    def _is_unchanged(self, latest: Source) -> bool:
        document, held = self._origin(self.current[0]), self._held_by(self.current[0])
        if self.claim.patient_id and latest is self.source and not _is_patients(self.claim, document):
            return False
        if not self.is_repeat and latest is self.source and dates_differ(self.claim, document):
            return False
        if document.content_hash == self.claim.arrival.content_hash:
            return True
        if self.claim.arrival.pages or document.is_scan:
            return False
        # The text on file may be an earlier release's, so the versions are compared as they read today.
        if self.is_repeat:
            return held is latest or (
                document.status == latest.version.status and document.issued_at == latest.version.issued_at is not None
            )
        if self.versions.upload.is_rereading and document.upload_id == self.versions.upload.pk:
            return not compare(held.version, self.sent)
        is_same_text = bool(latest.version.observations) and self.claim.record.text == self.text_before[0]
        return is_same_text and held is self._latest(self.before)

    def _in_place(self, latest: Source) -> tuple[Version, str]:
        versions, claim, document = self.versions, self.claim, self._origin(self.current[0])
        is_other_text, is_updated = document.content_hash != claim.arrival.content_hash, False
        if not self.is_repeat:
            versions.add_source(document, self.source)
        for one in self.current:
            said = claim.record.metadata if latest is self.source else {}
            changes: dict[str, Any] = {"status": latest.version.status, "issued_at": latest.version.issued_at}
            if versions.upload.is_rereading or not self.is_repeat:
                metadata = one.metadata | said
                is_read = claim.arrival.pages or (is_other_text and not versions.upload.is_rereading)
                changes["metadata"] = metadata if is_read else with_not_read(metadata, claim.record.not_read)
            if versions.upload.is_rereading:
                if latest is self.source and one is document:
                    stated = {"title": claim.record.title, "clinical_date": claim.record.clinical_date}
                    changes |= {name: value for name, value in stated.items() if value}
                if is_other_text:
                    changes["content_hash"] = claim.arrival.content_hash
                is_updated |= versions.revise(one, claim, changes, claim.record.text if is_other_text else None)
            else:
                is_updated |= bool(versions.update(one, changes).keys() - {"issued_at"})
                is_updated |= versions.fill_in(one, claim)
        if is_other_text and not versions.upload.is_rereading:
            versions.warn(claim, READS_OTHERWISE)
        ended = [one for one in (*self._ended(), *self._replaced()) if one not in self.current]
        versions.supersede(self.current[0], ended)
        return self.current[0], "superseded" if ended else "updated" if is_updated else "skipped"

    def _as_current(self, latest: Source) -> tuple[Version, str]:
        self.versions.check_not_waiting(self.claim)
        ended = [*self.current, *self._ended(), *self._replaced()]
        if latest is not self.source and not _is_patients(self.claim, self.holders[latest]):
            return self._as_history()  # The later version names another patient.
        document = self._add(is_current=True)
        document.status, document.issued_at = latest.version.status, latest.version.issued_at
        if latest is not self.source:
            document.metadata = with_not_read(self.holders[latest].metadata, self.claim.record.not_read)
        elif self.sent.status == PRELIMINARY and any(one.status not in ("", PRELIMINARY) for one in self.current):
            self.versions.warn(self.claim, REOPENED)
        self.versions.supersede(document, ended)
        return document, "superseded" if ended else "added"

    def _as_history(self, replacement: Version | None = None, *, is_withdrawal: bool = False) -> tuple[Version, str]:
        """It is kept, so that it is known when it comes again."""
        versions, ender = self.versions, self._ender(self.source, self.ordered)
        ended = [*self._ended(), *(self.current if replacement else ())]
        is_withdrawal |= self.sent.status == WITHDRAWN
        if not (replacement or is_withdrawal or self.sent.status == SUPERSEDED):
            ended = [one for one in ended if one not in self.current]
        alike = (one for one in self.documents if one.content_hash == self.claim.arrival.content_hash)
        document = self.holders.get(self.source) or next((one for one in alike if one.part == self.sent.part), None)
        if not document:
            document = self._add(is_current=False)
            document.status = WITHDRAWN if is_withdrawal else document.status
            if successor := replacement or (ender and self.holders[ender]):
                versions.supersede(successor, [document])
        elif not self.is_repeat:
            versions.add_source(document, self.source)
        if self.sent.status == SUPERSEDED:
            versions.update(document, {"status": SUPERSEDED})
        versions.supersede(replacement or document, ended)
        if is_withdrawal:
            versions.warn(self.claim, WITHDREW if ended or self.is_repeat else WITHDREW_NOTHING)
        elif self.sent.status == SUPERSEDED:
            versions.warn(self.claim, IS_SUPERSEDED)
        elif ender and not self.is_repeat and ender.version.status == WITHDRAWN:
            versions.warn(self.claim, WAS_WITHDRAWN)
        elif ender and not document.is_current and self._was_sent_after(ender):
            versions.warn(self.claim, MAY_BE_LATER)
        return document, "superseded" if ended else "skipped"

    def _was_sent_after(self, ender: Source) -> bool:
        """And nothing but a status, or an earlier arrival of the same words, puts it first."""
        own, other = self.sent.times, ender.version.times
        is_undated = own.get("issued") is None or own.get("issued") == other.get("issued")
        return is_undated and own.get("sent", "") > other.get("sent", "~") and self.sent.status != PRELIMINARY

    def _add(self, *, is_current: bool) -> Version:
        claim = self.claim
        if not claim.record.text.strip() and not claim.arrival.pages:
            claim = replace(claim, arrival=replace(claim.arrival, record=replace(claim.record, text=WITHDRAWAL_NOTICE)))
        document = self.versions.add(claim, is_current=is_current)
        # A version follows its report to the patient whom a person moved it to.
        filed = [one for one in self.documents if one.status != WITHDRAWN]
        last = next((one for one in filed if one.is_current), filed[-1] if filed else None)
        if last and (_is_patients(claim, last) or _names_nobody(claim)) and last.patient_id not in claim.keys.values():
            document.patient_id = last.patient_id
        if self.is_repeat:
            self.holders[self.source].sources = tuple(
                s for s in self.holders[self.source].sources if s is not self.source
            )
        self.versions.add_source(document, self.source)
        return document
