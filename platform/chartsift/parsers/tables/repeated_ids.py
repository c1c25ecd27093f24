"""Rows of one table that give the same patient and report id, with another text or date."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from chartsift.parsers.record import Record
from chartsift.parsers.rows import BadRow, Row
from chartsift.parsers.tables.headers import KEYS_BY_ROLE, column_key
from chartsift.parsers.tables.mapping import ColumnMapping, usable_identifier
from chartsift.text.dates import without_time

Key = tuple[str, ...]
Read = Callable[[Row | BadRow], Record | BadRow]


@dataclass(frozen=True)
class RepeatedIds:
    last_rows: dict[Key, int]
    """For each id and patient, the place in the table of its last row."""
    first_line: int = 0

    @property
    def question(self) -> str:
        source_id, more = next(iter(self.last_rows))[0], len(self.last_rows) - 1
        others = f", and so for {more:,} more id{'s' * (more > 1)}" if more else ""
        return (
            f"Line {self.first_line} repeats the report id “{source_id[:80]}” with another text or date{others}. "
            "Say whether such rows are parts of one report (join), different reports (separate) or corrections "
            "(replace). The mapping's key for this is repeated_ids."
        )


def _key(row: Row, mapping: ColumnMapping) -> Key | None:
    if not (source_id := usable_identifier(row, mapping.source_id)):
        return None
    if number := usable_identifier(row, mapping.record_number):
        return source_id, number, row.cells.get(mapping.authority, "").strip()
    return source_id, "", *_person(row, mapping)


def _person(row: Row, mapping: ColumnMapping) -> list[str]:
    columns = (*mapping.name_columns, mapping.birth_date, mapping.sex)
    return [" ".join(row.cells.get(column, "").casefold().split()) for column in columns]


def _content(row: Row, mapping: ColumnMapping) -> int | None:
    """A hash of what makes one version differ from another. None for a row with no report."""
    parts = [row.cells.get(column, "").replace("\r\n", "\n").strip() for column in mapping.text or (mapping.file,)]
    return hash((*parts, without_time(row.cells.get(mapping.clinical_date, "").strip()))) if any(parts) else None


class RepeatFinder:
    """Holds only hashes, so a table's texts need not fit in memory."""

    def __init__(self, mapping: ColumnMapping) -> None:
        self.mapping = mapping
        self.contents: dict[int, int] = {}
        self.found = RepeatedIds({})

    def add(self, place: int, row: Row) -> None:
        if not (key := _key(row, self.mapping)) or (content := _content(row, self.mapping)) is None:
            return
        if self.contents.setdefault(hash(key), content) != content or key in self.found.last_rows:
            self.found.last_rows[key] = place
            if not self.found.first_line:
                self.found = replace(self.found, first_line=row.line)


def resolved(
    rows: Iterable[Row | BadRow], mapping: ColumnMapping, repeated: RepeatedIds, read: Read
) -> Iterator[Record | BadRow]:
    """The records, as `mapping.repeated_ids` asks. Rows with one id wait in memory until the last of them is read."""
    waiting: dict[Key, list[Row]] = defaultdict(list)
    for place, row in enumerate(rows):
        if isinstance(row, BadRow) or not (key := _key(row, mapping)) or place > repeated.last_rows.get(key, -1):
            yield read(row)
        elif mapping.repeated_ids == "separate":
            yield _without_id(read(row), mapping.source_id)
        else:
            waiting[key].append(row)
            if place == repeated.last_rows[key]:
                resolve = _joined if mapping.repeated_ids == "join" else _in_version_order
                yield from resolve(waiting.pop(key), mapping, read)


def _without_id(record: Record | BadRow, column: str) -> Record | BadRow:
    """Without an id it is matched by content, whatever the order of rows in the next export."""
    if isinstance(record, Record):
        record.metadata[column], record.source_id = record.source_id, ""
    return record


def _in_version_order(rows: list[Row], mapping: ColumnMapping, read: Read) -> Iterator[Record | BadRow]:
    """Rows equal to the last go last, or a row that restores an earlier text would be skipped as a duplicate."""
    final = _content(rows[-1], mapping)
    return map(read, sorted(rows, key=lambda row: _content(row, mapping) == final))


def _joined(rows: list[Row], mapping: ColumnMapping, read: Read) -> Iterator[Record | BadRow]:
    if any(len(set(stated) - {""}) > 1 for stated in zip(*(_person(row, mapping) for row in rows), strict=True)):
        cause = "The rows with this report id differ in name, birth date or sex, so they cannot be joined."
        yield from (BadRow(row.line, cause, row.sheet) for row in rows)
        return
    parts = _in_line_order(_once_for_all_raters(rows, mapping))
    columns = dict.fromkeys(column for row in rows for column in row.cells)
    values = {column: [*dict.fromkeys(filter(None, (row.cells.get(column) for row in parts)))] for column in columns}
    cells = {
        column: found[0] if column in mapping.used_columns else "; ".join(found)
        for column, found in values.items()
        if found
    }
    for column in mapping.text:
        cells[column] = "\n".join(row.cells.get(column, "") for row in parts).strip("\n")
    record = read(Row(rows[0].line, cells, sheet=rows[0].sheet))
    if isinstance(record, Record):
        record.labels = tuple(dict.fromkeys(label for row in rows for label in mapping.labels_of(row)))
        for column in (mapping.clinical_date, mapping.title):
            if len(values.get(column, ())) > 1:
                record.metadata[column] = "; ".join(values[column])
    yield record


def _once_for_all_raters(rows: list[Row], mapping: ColumnMapping) -> list[Row]:
    """Each rater may have a copy of every part. A line that the report itself repeats is kept."""
    taken: Counter[int | None] = Counter()
    seen: Counter[tuple[str, int | None]] = Counter()
    parts = []
    for row in rows:
        rater, content = row.cells.get(mapping.rater, "").strip(), _content(row, mapping)
        seen[rater, content] += 1
        if seen[rater, content] > taken[content]:
            taken[content] += 1
            parts.append(row)
    return parts


def _in_line_order(rows: list[Row]) -> list[Row]:
    """A database exports a report's lines in any order, with a column that numbers them."""
    column = next((column for column in rows[0].cells if column_key(column) in KEYS_BY_ROLE["line"]), "")
    if not all(re.fullmatch(r"\s*\d{1,9}\s*", row.cells.get(column, "")) for row in rows):
        return rows
    once = {(int(row.cells[column]), *row.cells.values()): row for row in rows}
    return sorted(once.values(), key=lambda row: int(row.cells[column]))
