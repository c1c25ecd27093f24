"""Decides whether an arrival is new, a repeat, a fuller account of a known document, or its correction."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Q

from chartsift.apps.documents.intake.arrivals import Arrival, identity
from chartsift.apps.documents.models import Document
from chartsift.apps.documents.reading.records.record import Record
from chartsift.errors import UserError

MOST_ATTACHMENTS = 100  # of one corrected or withdrawn report
SORTED_ALREADY = (
    "This file has been sorted in the mail room, and may hold several patients' pages, so it is not added again. "
    "Correct its documents there."
)
WAITS_IN_MAIL_ROOM = (
    "This file waits in the mail room, and may hold several patients' pages, so it is given no patient. File it there."
)


@dataclass(slots=True, eq=False)
class Version:
    """A document that is on file, or is about to be. The fields up to `arrival` are its columns."""

    id: int
    identity: UUID
    plain_identity: UUID | None
    content_hash: UUID
    source_id: str
    replaces: str
    is_correction: bool
    patient_id: int | None
    clinical_date: dt.date | None
    title: str
    metadata: dict[str, Any]
    normalised_metadata: dict[str, str]
    state: str
    is_current: bool = True
    arrival: Arrival | None = None
    supersedes: list["Version"] = field(default_factory=list)


@dataclass(slots=True)
class Claim:
    """An arrival, once its patient is known. `plainer` are the identities it would have with less said about it."""

    arrival: Arrival
    patient_id: int | None
    identity: UUID
    plainer: list[UUID]


def claim(arrival: Arrival, who: str, patient_id: int | None) -> Claim:
    record, content = arrival.record, arrival.content_hash
    own = identity(who, record.source_id, content, record.clinical_date)
    plainer = [identity("", record.source_id, content, record.clinical_date)] if who else []
    if arrival.name:
        plainer.append(identity("", "", content, None))
    return Claim(arrival, patient_id, own, [other for other in plainer if other != own])


_COLUMNS = """id, identity, plain_identity, content_hash, source_id, replaces, is_correction, patient_id, clinical_date,
    title, metadata::json, normalised_metadata::json, state, superseded_at IS NULL"""
# One look-up for each value, in an index of its own. Given a list, the planner would walk the whole table until its
# statistics caught up with the import. `+ 0` keeps it from the project's index.
_KNOWN = " UNION ALL ".join(
    f"SELECT found.* FROM unnest({values}) sought,"
    f" LATERAL (SELECT {_COLUMNS} FROM documents_document WHERE {condition} OFFSET 0) found"
    for values, condition in (
        ("%(any_identity)s::uuid[]", "project_id = %(project)s AND superseded_at IS NULL AND identity = sought"),
        ("%(identities)s::uuid[]", "project_id + 0 = %(project)s AND superseded_at IS NOT NULL AND identity = sought"),
        ("%(identities)s::uuid[]", "project_id + 0 = %(project)s AND plain_identity = sought"),
        ("%(corrected)s::text[]", "project_id + 0 = %(project)s AND source_id <> '' AND source_id = sought"),
        ("%(source_ids)s::text[]", "project_id + 0 = %(project)s AND replaces <> '' AND replaces = sought"),
    )
)


class Versions:
    """What is on file about one batch of arrivals, and what they change. Use it under the project's filing lock."""

    def __init__(self, project_id: int, claims: Sequence[Claim]) -> None:
        self.new: list[Version] = []
        self.superseded: list[Version] = []
        self.updated: dict[int, Version] = {}
        self._by_identity: dict[UUID | None, list[Version]] = defaultdict(list)
        self._by_source: dict[str, list[Version]] = defaultdict(list)
        self._by_replaced: dict[str, list[Version]] = defaultdict(list)
        self._waiting, self._sorted = _in_mail_room(project_id, claims)
        for version in _load(project_id, claims):
            self._remember(version)

    def admit(self, claim: Claim) -> tuple[Version, str]:
        """The document that the arrival is, and which of the upload's counts it adds to. It may be refused."""
        known = self._by_identity[claim.identity]
        current = [version for version in known if version.is_current and version.identity == claim.identity]
        for version in sorted(known, key=lambda version: not version.is_current) if known else ():
            if _repeats(claim, version):
                # An old correction that is sent again must not end the parts of a newer one.
                dropped = [old for old in self._dropped_by(claim) if version.is_current and not old.is_correction]
                if dropped:
                    self._supersede(version, dropped)
                    self._note_update(version)
                    return version, "superseded"
                return version, "updated" if version.is_current and self._fill_in(version, claim) else "skipped"
        if claim.patient_id and claim.arrival.content_hash in self._waiting and not claim.arrival.record.withdrawn:
            raise UserError(WAITS_IN_MAIL_ROOM)
        if not current and (plain := self._described_less(claim)):
            plain.plain_identity, plain.identity = plain.identity, claim.identity
            # Only here: a repeat must not undo a person's taking it away from a patient.
            plain.patient_id = claim.patient_id
            self._remember(plain)
            self._fill_in(plain, claim)
            return plain, "updated"
        if claim.arrival.content_hash in self._sorted and not claim.arrival.record.withdrawn:
            raise UserError(SORTED_ALREADY)
        version = _first_version(claim)
        later = self._later_than(claim, current)
        if claim.arrival.record.withdrawn:
            # The notice is history too, so that sending it again withdraws nothing newer.
            version.is_current = False
            self._supersede(version, self._dropped_by(claim))
        elif later:
            # It is kept as history, so that it is known when it comes again.
            version.is_current = False
            later.supersedes.append(version)
            self._note_update(later)
        else:
            self._supersede(version, [*current, *self._corrected_by(claim, bool(current)), *self._dropped_by(claim)])
        self.new.append(version)
        self._remember(version)
        return version, "superseded" if version.supersedes else "added" if version.is_current else "skipped"

    def _supersede(self, version: Version, olds: list[Version]) -> None:
        for old in dict.fromkeys(olds):
            old.is_current = False
            version.supersedes.append(old)
            self.superseded += [] if old.arrival else [old]

    def _remember(self, version: Version) -> None:
        self._by_identity[version.identity].append(version)
        if version.plain_identity:
            self._by_identity[version.plain_identity].append(version)
        if version.source_id:
            self._by_source[version.source_id].append(version)
        if version.replaces:
            self._by_replaced[version.replaces].append(version)

    def _note_update(self, version: Version) -> None:
        if not version.arrival:
            self.updated[version.id] = version

    def _fill_in(self, version: Version, claim: Claim) -> bool:
        """Only gaps are filled, so an older file can undo nothing."""
        record = claim.arrival.record
        said = {"clinical_date": record.clinical_date, "source_id": record.source_id, "is_correction": record.corrected}
        changes: dict[str, Any] = {name: value for name, value in said.items() if value and not getattr(version, name)}
        if not record.metadata.keys() <= version.metadata.keys():
            changes["metadata"] = record.metadata | version.metadata
        # Where the cell is the same, the latest mapping says which number or date it is.
        same = {key for key, cell in record.metadata.items() if version.metadata.get(key, cell) == cell}
        normalised = {key: value for key, value in version.normalised_metadata.items() if key not in same}
        normalised |= {key: value for key, value in record.normalised.items() if key in same}
        if normalised != version.normalised_metadata:
            changes["normalised_metadata"] = normalised
        if record.title and version.title == claim.arrival.name != record.title:
            changes["title"] = record.title
        for name, value in changes.items():
            setattr(version, name, value)
        if changes:
            self._note_update(version)
        return bool(changes)

    def _described_less(self, claim: Claim) -> Version | None:
        for plainer in claim.plainer:
            for version in self._by_identity.get(plainer, ()):
                is_unclaimed = version.identity == plainer and version.patient_id in (None, claim.patient_id)
                if is_unclaimed and version.is_current and _repeats(claim, version):
                    self._note_update(version)
                    return version
        return None

    def _later_than(self, claim: Claim, current: list[Version]) -> Version | None:
        """A correction that came before its original."""
        record = claim.arrival.record
        if current and current[0].is_correction and not record.corrected:
            return current[0]
        parts = [] if record.corrected else self._parts(claim)
        replacements = self._by_replaced.get(record.report_id or record.source_id, ())
        later = (*replacements, *(part for part in parts if part.is_correction))
        return next((version for version in later if version.patient_id == claim.patient_id), None)

    def _parts(self, claim: Claim) -> list[Version]:
        """Its patient's. Failing those, a correction's may be misfiled: the same id and date under another patient."""
        record = claim.arrival.record
        named = [v for source_id in _ids_sought(record) for v in self._by_source.get(source_id, ()) if v.is_current]
        own = [version for version in named if version.patient_id == claim.patient_id]
        may_move = record.corrected and not record.withdrawn and record.clinical_date
        return own or [version for version in named if may_move and version.clinical_date == record.clinical_date]

    def _dropped_by(self, claim: Claim) -> list[Version]:
        """A correction is the whole report, so it ends the parts that it lacks. A withdrawal has none."""
        record = claim.arrival.record
        parts = self._parts(claim) if record.corrected and record.report_id else []
        return [version for version in parts if version.source_id not in record.part_ids]

    def _corrected_by(self, claim: Claim, has_own: bool) -> list[Version]:
        record = claim.arrival.record
        if not record.corrected or (has_own and not record.replaces):
            return []
        named = [v for v in self._by_source.get(record.replaces or record.source_id, ()) if v.is_current]
        # A correction may move a report to the right patient. An id that two sources happen to share must not.
        return [version for version in named if version.patient_id == claim.patient_id] or [
            version
            for version in named
            if version.content_hash == claim.arrival.content_hash
            or (record.clinical_date and version.clinical_date == record.clinical_date)
        ]


def _ids_sought(record: Record) -> list[str]:
    """Of the documents that it may correct. For an original, enough of them to find a correction that came first."""
    if not record.report_id:
        return [record.replaces or record.source_id] if record.corrected else []
    numbers = range(1, MOST_ATTACHMENTS + 1 if record.corrected else 2)
    wholes = dict.fromkeys(filter(None, (record.replaces, record.report_id)))
    return [*wholes, *(f"{whole}#{number}" for whole in wholes for number in numbers)]


def _repeats(claim: Claim, version: Version) -> bool:
    record = claim.arrival.record
    dates_differ = record.clinical_date and version.clinical_date and record.clinical_date != version.clinical_date
    restores_original = record.corrected and not version.is_correction and not version.is_current
    return version.content_hash == claim.arrival.content_hash and not dates_differ and not restores_original


def _first_version(claim: Claim) -> Version:
    arrival, record = claim.arrival, claim.arrival.record
    return Version(
        id=0,
        identity=claim.identity,
        plain_identity=claim.plainer[-1] if arrival.name and claim.plainer else None,
        content_hash=arrival.content_hash,
        source_id=record.source_id,
        replaces=record.replaces if record.replaces != record.source_id else "",
        is_correction=record.corrected,
        patient_id=claim.patient_id,
        clinical_date=record.clinical_date,
        title=arrival.title,
        metadata=record.metadata,
        normalised_metadata=record.normalised,
        state="reading" if arrival.pages else "ready",
        arrival=arrival,
    )


def _in_mail_room(project_id: int, claims: Sequence[Claim]) -> tuple[set[UUID], set[UUID]]:
    """The contents of the scans that wait, and of those whose pages are other documents now, or were set aside."""
    plain = [identity("", "", claim.arrival.content_hash, None) for claim in claims if claim.arrival.pages]
    history = Document.objects.filter(Q(identity__in=plain) | Q(plain_identity__in=plain), superseded_at__isnull=False)
    scans = [claim.arrival.content_hash for claim in claims if claim.arrival.pages and claim.patient_id]
    waiting = Document.objects.filter(project=project_id, mail=Document.Mail.WAITING, content_hash__in=scans)
    # One that an import corrected or withdrew has a successor from outside the mail room.
    sorted_ones = history.filter(project=project_id).exclude(mail="").exclude(superseded_by__mail="")
    return set(waiting.values_list("content_hash", flat=True)), set(sorted_ones.values_list("content_hash", flat=True))


def _load(project_id: int, claims: Sequence[Claim]) -> list[Version]:
    records = [claim.arrival.record for claim in claims]
    identities = [claim.identity.hex for claim in claims]
    wanted: dict[str, Any] = {
        "project": project_id,
        "identities": "{" + ",".join(identities) + "}",
        "any_identity": "{" + ",".join(identities + [other.hex for claim in claims for other in claim.plainer]) + "}",
        "corrected": list({one for record in records for one in _ids_sought(record)}),
        "source_ids": [record.report_id or record.source_id for record in records if record.source_id],
    }
    with connection.cursor() as cursor:
        cursor.execute(_KNOWN, wanted)
        return list({row[0]: Version(*row) for row in cursor.fetchall()}.values())
