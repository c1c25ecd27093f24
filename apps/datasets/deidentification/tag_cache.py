"""Keeps the tagger's output for each document, so that a new version or a second pass tags only changed text."""

import hashlib
from collections.abc import Sequence

from django.db.models import Q

from chartsift.apps.datasets.models import RedactionCache
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.deid.redactor import Redactor
from chartsift.deid.replacements import Span

MAX_SHORT_TEXTS = 20_000
SHORT_TEXT_LENGTH = 200


class TagCache:
    """Holds one batch of rows at a time: call `load`, then `spans` for each text, then `save`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._version = redactor, redactor.version
        self._entries: dict[int, RedactionCache] = {}
        self._changed: set[int] = set()
        self._short: dict[str, list[Span]] = {}  # Titles and field values often repeat from row to row.

    def load(self, rows: Sequence[SnapshotRow]) -> None:
        documents = [row.document_id for row in rows if row.document_id]
        patients = [row.patient_id for row in rows if not row.document_id]
        stored = RedactionCache.objects.filter(Q(document__in=documents) | Q(patient__in=patients))
        found = {
            entry.document_id or entry.patient_id: entry.spans for entry in stored if entry.version == self._version
        }
        self._entries = {
            row.key: RedactionCache(
                document_id=row.document_id,
                patient_id=None if row.document_id else row.patient_id,
                version=self._version,
                spans=found.get(row.document_id or row.patient_id, {}),
            )
            for row in rows
        }
        self._changed = set()
        # The documents go to the tagger in one call, which lets it fill its batches.
        missing = [row for row in rows if row.text and _digest(row.text) not in self._entries[row.key].spans]
        for row, spans in zip(missing, self._redactor.tag([row.text for row in missing]), strict=True):
            self._put(row, row.text, spans)

    def spans(self, row: SnapshotRow, text: str) -> list[Span]:
        stored = self._entries[row.key].spans.get(_digest(text))
        if stored is not None:
            return list(map(Span._make, stored))
        spans = self._short[text] if text in self._short else self._redactor.tag([text])[0]
        if len(text) <= SHORT_TEXT_LENGTH and len(self._short) < MAX_SHORT_TEXTS:
            self._short[text] = spans
        self._put(row, text, spans)
        return spans

    def save(self) -> None:
        """Call it with the dataset locked, so that no erasure deletes these documents meanwhile."""
        # In one order, so that two datasets that are built at once cannot deadlock.
        changed = sorted(
            map(self._entries.__getitem__, self._changed), key=lambda one: one.document_id or one.patient_id or 0
        )
        if changed:
            owner = "document" if changed[0].document_id else "patient"
            RedactionCache.objects.bulk_create(
                changed, update_conflicts=True, unique_fields=[owner], update_fields=["version", "spans"]
            )

    def _put(self, row: SnapshotRow, text: str, spans: list[Span]) -> None:
        self._entries[row.key].spans[_digest(text)] = spans
        self._changed.add(row.key)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
