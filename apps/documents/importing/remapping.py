"""Pairs each row with its records under earlier mappings, so that a re-import updates its document."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from chartsift.apps.documents.importing import incoming_documents, mappings
from chartsift.apps.documents.importing.incoming_documents import IncomingDocument
from chartsift.apps.documents.models import Upload
from chartsift.errors import UserError
from chartsift.parsers.record import Record
from chartsift.parsers.rows import BadRow
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.records import records

Rows = Iterator[Record | BadRow]
MOST_HELD = 50_000
_HOW_CELLS_READ = ("date_orders", "encoding")


def with_earlier(rows: Rows, upload: Upload, path: Path, mapping: ColumnMapping) -> Rows:
    earlier = [_Earlier(_records(upload, path, one)) for one in _earlier_mappings(upload, mapping.to_json())]
    return (_paired(row, earlier) for row in rows) if earlier else rows


def prepare_with_earlier(prepare: Callable[[Record], IncomingDocument], record: Record) -> IncomingDocument:
    incoming = prepare(record)
    for was in record.earlier:
        with suppress(UserError):
            parsed = prepare(was) if was.file and record.file else incoming_documents.from_record(was)
            incoming.earlier = [*incoming.earlier, parsed]
    return incoming


def _earlier_mappings(upload: Upload, mapping: dict[str, Any]) -> list[dict[str, Any]]:
    """The upload's earlier mappings, and those of identical files that differ only in date order or encoding."""

    def roles(one: dict[str, Any]) -> dict[str, Any]:
        return {role: one.get(role) or None for role in mapping if role not in _HOW_CELLS_READ}

    twins = Upload.objects.filter(project=upload.project_id, sha256=upload.sha256, kind="table")
    twins = twins.exclude(added=0, updated=0, superseded=0)
    others = [one for one in twins.exclude(pk=upload.pk).values_list("mapping", flat=True) if one]
    found = [*upload.earlier_mappings, *(one for one in others if one != mapping and roles(one) == roles(mapping))]
    return [one for place, one in enumerate(found) if one not in found[:place]]


def _records(upload: Upload, path: Path, stored: dict[str, Any]) -> Iterator[Record]:
    with suppress(UserError):
        table, mapping = mappings.open_mapped(path, upload.name, ColumnMapping.from_json(stored))
        # Releases up to 0.3.0 did not ask about repeated ids.
        mapping = replace(mapping, repeated_ids=mapping.repeated_ids or "replace")
        yield from (row for row in records(table, mapping) if isinstance(row, Record))


class _Earlier:
    """An earlier mapping's records, read alongside the table. Joined rows come late, and refused ones never."""

    def __init__(self, rows: Iterator[Record]) -> None:
        self.rows = rows
        self.held: dict[tuple[str, int], Record] = {}

    def at(self, sheet: str, line: int) -> Record | None:
        while (sheet, line) not in self.held and len(self.held) < MOST_HELD and (row := next(self.rows, None)):
            self.held[row.sheet, row.line] = row
        return self.held.pop((sheet, line), None)


def _paired(row: Record | BadRow, earlier: list[_Earlier]) -> Record | BadRow:
    if isinstance(row, BadRow) and row.is_warning:
        return row
    found = tuple(filter(None, (one.at(row.sheet, row.line) for one in earlier)))
    return row if isinstance(row, BadRow) else replace(row, earlier=found)
