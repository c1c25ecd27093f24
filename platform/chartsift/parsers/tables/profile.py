"""Column types, date orders and repeated ids, found in one pass over the whole table."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from chartsift.errors import UserError
from chartsift.parsers.rows import BadRow, Row, TableSheet
from chartsift.parsers.tables.column_types import ColumnType, TypeDetector
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.reader import TableFile
from chartsift.parsers.tables.repeated_ids import RepeatedIds, RepeatFinder
from chartsift.text import dates

CHUNK_ROWS = 200
MOST_RECORD_NUMBERS = 200_000
MOST_CACHED_CELLS = 1_000_000


@dataclass(frozen=True)
class Profile:
    date_orders: dict[str, dates.ColumnOrder]
    """Of the clinical and birth dates, where they need an order and have not been given one."""
    types: dict[str, ColumnType]
    """Of the columns that become metadata."""
    repeated: RepeatedIds
    record_numbers: set[str]
    """Only a preview collects them, for its warning about leading zeros."""

    @property
    def warnings(self) -> list[str]:
        return [f"Column “{column}”: {found.doubt}" for column, found in self.types.items() if found.doubt]


def cached(table: TableFile) -> TableFile:
    """A workbook is slow to parse, and its texts are in memory anyway, so the import reuses the profile's rows."""
    most_rows = MOST_CACHED_CELLS // max(1, len(table.columns) * len(table.sheets))
    return replace(table, sheets=tuple(_cached(one, most_rows) for one in table.sheets)) if table.sheet_names else table


def _cached(sheet: TableSheet, most_rows: int) -> TableSheet:
    kept: list[Row | BadRow] = []

    def read() -> Iterator[Row | BadRow]:
        rows, first = sheet.rows(), []
        for row in islice(rows, most_rows):
            first.append(row)
            yield row
        if len(first) < most_rows:
            kept[:] = first
        del first
        yield from rows

    return replace(sheet, rows=lambda: iter(kept) if kept else read())


def profile_of(table: TableFile, mapping: ColumnMapping, *, with_record_numbers: bool = False) -> Profile:
    extra = {name: TypeDetector(mapping.types.get(name)) for name in table.columns if name not in mapping.not_metadata}
    dated = {name: TypeDetector("date") for name in mapping.date_columns if name not in mapping.date_orders}
    repeats = RepeatFinder(mapping)
    numbers: set[str] = set()
    placed = _rows(table)
    while chunk := dict(islice(placed, CHUNK_ROWS)):
        rows = chunk.values()
        for column, detector in (*extra.items(), *dated.items()):
            detector.add(row.cells.get(column, "") for row in rows)
        if mapping.source_id and not mapping.of_patients:
            for place, row in chunk.items():
                repeats.add(place, row)
        if with_record_numbers and mapping.record_number and len(numbers) < MOST_RECORD_NUMBERS:
            numbers.update(map(mapping.patient_key, rows))
    orders = {name: dates.infer_order(found.unordered_dates) for name, found in dated.items() if found.unordered_dates}
    return Profile(orders, _types(extra, mapping), repeats.found, numbers - {""})


def _rows(table: TableFile) -> Iterator[tuple[int, Row]]:
    with suppress(UserError):  # The import keeps what comes before the damage, and then reports it.
        yield from ((place, row) for place, row in enumerate(table) if isinstance(row, Row))


def _types(detectors: dict[str, TypeDetector], mapping: ColumnMapping) -> dict[str, ColumnType]:
    marks = {mark for found in detectors.values() if found.type == "number" for mark in found.marks}
    types = dict.fromkeys(detectors, ColumnType())
    for column, found in detectors.items():
        if found.type == "number":
            types[column] = found.number_type(mapping.decimal_marks.get(column), marks)
        elif found.type == "date":
            types[column] = found.date_type(mapping.date_orders.get(column))
    return types
