"""Decides whether a row or file is new, a duplicate, more detail on a known document, or a correction."""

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


def deduplicate(batch: DocumentBatch, item: ImportItem) -> tuple[DocumentRow, str]:
    """Returns the document, and the name of the upload's count to increase. UserError refuses the item."""
    if item.earlier and (found := match_earlier_import(batch, item)):
        return found
    known = [v for v in batch.by_identity.get(item.identity, ()) if item.identity in (v.identity, v.plain_identity)]
    for document in sorted(known, key=lambda document: not document.is_current):
        if _is_duplicate(item, document):
            return document, _merge_duplicate(batch, document, item)
    # A message without an id, which an earlier release parsed into a different text.
    for document in batch.by_id.get(item.identity.hex, ()) if item.record.version else ():
        return document, _reimport(batch, document, item, None)
    batch.check_not_waiting(item)
    current = [document for document in known if document.is_current and document.identity == item.identity]
    if not current and (plain := match_unlinked(batch, item)):
        return plain
    document = batch.add(item)
    if current:
        document.patient_id = current[0].patient_id  # Keep the patient to whom a user may have moved it.
        batch.supersede(document, current)
    return document, "superseded" if current else "added"


def _is_duplicate(item: ImportItem, document: DocumentRow) -> bool:
    return document.content_hash == item.incoming.content_hash and not dates_differ(item, document)


def _merge_duplicate(batch: DocumentBatch, document: DocumentRow, item: ImportItem) -> str:
    if not document.is_current:
        return "skipped"
    is_updated = batch.fill_in(document, item)
    if batch.upload.is_rereading and document.upload_id == batch.upload.pk:
        return _reimport(batch, document, item, None, is_updated)
    # A feed's duplicate must not undo a user's move, but an upload from a chart sets the patient.
    if batch.upload.patient_id and item.patient_id and document.patient_id != item.patient_id:
        if document.patient_id:
            batch.warn(item, MOVED_AWAY.format(document.id))
        else:
            is_updated = bool(batch.update(document, {"patient_id": item.patient_id}))
    return "updated" if is_updated else "skipped"


def match_unlinked(batch: DocumentBatch, item: ImportItem) -> tuple[DocumentRow, str] | None:
    """Match a document that was filed without its patient or id, such as a scan sent before its table."""
    for identity in item.unlinked_identities:
        for document in batch.by_identity.get(identity, ()):
            if not document.is_current or not _is_duplicate(item, document):
                continue
            if document.identity == identity and document.patient_id in (None, item.patient_id):
                changes = {"plain_identity": identity, "identity": item.identity, "patient_id": item.patient_id}
                batch.update(document, changes)
                batch.fill_in(document, item)
                return document, "updated"
            # The same file, which a person has moved to this patient.
            is_this_report = document.source_id in ("", item.record.source_id) or not item.record.source_id
            if item.incoming.name and item.patient_id and document.patient_id == item.patient_id and is_this_report:
                return document, "updated" if batch.fill_in(document, item) else "skipped"
    return None


def match_earlier_import(batch: DocumentBatch, item: ImportItem) -> tuple[DocumentRow, str] | None:
    """The document that the same row or file gave under an earlier mapping, encoding or release."""
    candidates = [
        (document, was)
        for was in item.earlier
        for document in batch.by_identity.get(was.identity, ())
        if document.identity == was.identity and not document.incoming
    ]
    exact = [(document, was) for document, was in candidates if document.content_hash == was.incoming.content_hash]
    # An earlier release may have read another text in the same row.
    own = [(document, was) for document, was in candidates if document.upload_id == batch.upload.pk]
    for document, was in sorted(exact or own, key=lambda found: not found[0].is_current):
        if not document.is_current:
            is_same_text = document.content_hash == item.incoming.content_hash
            return (document, "skipped") if is_same_text and was.record.source_id == item.record.source_id else None
        others = [v for v in batch.by_identity.get(item.identity, ()) if v.identity == item.identity]
        if rivals := [other for other in others if other.is_current and other is not document]:
            if _is_duplicate(item, rivals[0]):
                return None
            batch.supersede(document, rivals if batch.upload.is_rereading else ())
        return document, _reimport(batch, document, item, was)
    return None


def _reimport(
    batch: DocumentBatch, document: DocumentRow, item: ImportItem, was: ImportItem | None, is_updated: bool = False
) -> str:
    """Replace what the earlier import stored, keeping any changes that users have made since."""
    record, is_other_text = item.record, document.content_hash != item.incoming.content_hash
    if not document.is_current:
        return "skipped"
    if not batch.upload.is_rereading:
        if is_other_text or dates_differ(item, document):
            batch.warn(item, PARSED_DIFFERENTLY)
        return "updated" if batch.fill_in(document, item) else "skipped"
    if is_other_text and (item.incoming.pages or document.is_scan):
        batch.supersede(batch.add(item), [document])
        return "superseded"
    stated = {name for name in document.metadata if name.startswith("Stated ")}
    dropped = was.record.metadata.keys() | stated if was else set()
    metadata = {name: value for name, value in document.metadata.items() if name not in dropped} | record.metadata
    outdated = dropped | record.metadata.keys()
    normalised = {name: value for name, value in document.normalised_metadata.items() if name not in outdated}
    changes: dict[str, Any] = {
        "content_hash": item.incoming.content_hash,
        "metadata": metadata if item.incoming.pages else with_not_read(metadata, record.not_read),
        "normalised_metadata": normalised | record.normalised,
    }
    if was:
        changes |= {"identity": item.identity, "source_id": record.source_id, "status": record.status}
        if item.incoming.name and item.unlinked_identities:
            changes["plain_identity"] = item.unlinked_identities[-1]
        if document.title == was.incoming.title or is_other_text:
            changes["title"] = item.incoming.title
        if document.clinical_date in (None, was.record.clinical_date):
            changes["clinical_date"] = record.clinical_date
        if document.patient_id == was.patient_id:
            changes["patient_id"] = item.patient_id
    is_updated |= batch.revise(document, item, changes, record.text if is_other_text else None)
    return "updated" if is_updated else "skipped"
