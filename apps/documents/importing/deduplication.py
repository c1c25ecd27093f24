"""Decides whether a row or a file is new, a repeat, a fuller account of a known document, or its correction."""

from typing import Any

from chartsift.apps.documents.importing.document_batch import (
    PARSED_DIFFERENTLY,
    DocumentBatch,
    DocumentRow,
    ImportItem,
    dates_differ,
    with_not_read,
)

MOVED_AWAY = "This file was in this chart, and was moved to another patient as document {}. Move it back from its page."


def deduplicate(versions: DocumentBatch, claim: ImportItem) -> tuple[DocumentRow, str]:
    """The document that the arrival is, and which of the upload's counts it adds to. It may be refused."""
    if claim.earlier and (found := match_earlier_import(versions, claim)):
        return found
    known = [
        v for v in versions.by_identity.get(claim.identity, ()) if claim.identity in (v.identity, v.plain_identity)
    ]
    for version in sorted(known, key=lambda version: not version.is_current):
        if _is_duplicate(claim, version):
            return version, _merge_duplicate(versions, version, claim)
    # A message with no id that an earlier release filed, whose text reads otherwise today.
    for version in versions.by_id.get(claim.identity.hex, ()) if claim.record.version else ():
        return version, _reimport(versions, version, claim, None)
    versions.check_not_waiting(claim)
    current = [version for version in known if version.is_current and version.identity == claim.identity]
    if not current and (plain := match_unlinked(versions, claim)):
        return plain
    version = versions.add(claim)
    if current:
        version.patient_id = current[0].patient_id  # A correction follows a document that a person has moved.
        versions.supersede(version, current)
    return version, "superseded" if current else "added"


def _is_duplicate(claim: ImportItem, version: DocumentRow) -> bool:
    return version.content_hash == claim.arrival.content_hash and not dates_differ(claim, version)


def _merge_duplicate(versions: DocumentBatch, version: DocumentRow, claim: ImportItem) -> str:
    if not version.is_current:
        return "skipped"
    is_updated = versions.fill_in(version, claim)
    if versions.upload.is_rereading and version.upload_id == versions.upload.pk:
        return _reimport(versions, version, claim, None, is_updated)
    # A feed's repeat must not undo a person's move. A person who sends a file from a chart means that chart.
    if versions.upload.patient_id and claim.patient_id and version.patient_id != claim.patient_id:
        if version.patient_id:
            versions.warn(claim, MOVED_AWAY.format(version.id))
        else:
            is_updated = bool(versions.update(version, {"patient_id": claim.patient_id}))
    return "updated" if is_updated else "skipped"


def match_unlinked(versions: DocumentBatch, claim: ImportItem) -> tuple[DocumentRow, str] | None:
    """The document that came before with less said about it, as a scan does without its table."""
    for plainer in claim.plainer:
        for version in versions.by_identity.get(plainer, ()):
            if not version.is_current or not _is_duplicate(claim, version):
                continue
            if version.identity == plainer and version.patient_id in (None, claim.patient_id):
                described = {"plain_identity": plainer, "identity": claim.identity, "patient_id": claim.patient_id}
                versions.update(version, described)
                versions.fill_in(version, claim)
                return version, "updated"
            # The same file, which a person has moved to this patient.
            is_this_report = version.source_id in ("", claim.record.source_id) or not claim.record.source_id
            if claim.arrival.name and claim.patient_id and version.patient_id == claim.patient_id and is_this_report:
                return version, "updated" if versions.fill_in(version, claim) else "skipped"
    return None


def match_earlier_import(versions: DocumentBatch, claim: ImportItem) -> tuple[DocumentRow, str] | None:
    """The document that the same row or file gave under an earlier mapping, encoding or release."""
    candidates = [
        (version, was)
        for was in claim.earlier
        for version in versions.by_identity.get(was.identity, ())
        if version.identity == was.identity and not version.arrival
    ]
    exact = [(version, was) for version, was in candidates if version.content_hash == was.arrival.content_hash]
    # An earlier release may have read another text in the same row.
    own = [(version, was) for version, was in candidates if version.upload_id == versions.upload.pk]
    for version, was in sorted(exact or own, key=lambda found: not found[0].is_current):
        if not version.is_current:
            is_same = (
                was.record.source_id == claim.record.source_id and version.content_hash == claim.arrival.content_hash
            )
            return (version, "skipped") if is_same else None
        others = [v for v in versions.by_identity.get(claim.identity, ()) if v.identity == claim.identity]
        if rivals := [other for other in others if other.is_current and other is not version]:
            if _is_duplicate(claim, rivals[0]):
                return None
            versions.supersede(version, rivals if versions.upload.is_rereading else ())
        return version, _reimport(versions, version, claim, was)
    return None


def _reimport(
    versions: DocumentBatch, version: DocumentRow, claim: ImportItem, was: ImportItem | None, is_updated: bool = False
) -> str:
    """What the earlier reading put on file gives way to today's. What a person has changed since then stays."""
    record, is_other_text = claim.record, version.content_hash != claim.arrival.content_hash
    if not version.is_current:
        return "skipped"
    if not versions.upload.is_rereading:
        if is_other_text or dates_differ(claim, version):
            versions.warn(claim, PARSED_DIFFERENTLY)
        return "updated" if versions.fill_in(version, claim) else "skipped"
    if is_other_text and (claim.arrival.pages or version.is_scan):
        versions.supersede(versions.add(claim), [version])
        return "superseded"
    dropped = was.record.metadata.keys() | {key for key in version.metadata if key.startswith("Stated ")} if was else ()
    metadata = {name: value for name, value in version.metadata.items() if name not in dropped} | record.metadata
    normalised = {k: v for k, v in version.normalised_metadata.items() if k not in dropped and k not in record.metadata}
    changes: dict[str, Any] = {
        "content_hash": claim.arrival.content_hash,
        "metadata": metadata if claim.arrival.pages else with_not_read(metadata, record.not_read),
        "normalised_metadata": normalised | record.normalised,
    }
    if was:
        changes |= {"identity": claim.identity, "source_id": record.source_id, "status": record.status}
        if claim.arrival.name and claim.plainer:
            changes["plain_identity"] = claim.plainer[-1]
        if version.title == was.arrival.title or is_other_text:
            changes["title"] = claim.arrival.title
        if version.clinical_date in (None, was.record.clinical_date):
            changes["clinical_date"] = record.clinical_date
        if version.patient_id == was.patient_id:
            changes["patient_id"] = claim.patient_id
    is_updated |= versions.revise(version, claim, changes, record.text if is_other_text else None)
    return "updated" if is_updated else "skipped"
