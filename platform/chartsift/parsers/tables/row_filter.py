"""Decides which rows of a sheet survive an erasure. A row that names no patient goes with the row before it."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any
from uuid import UUID

from chartsift.parsers.erasure import (
    KEPT,
    REMOVED,
    SHORTEST_LONE_NUMBER,
    UNATTRIBUTED,
    FileErasure,
    Owner,
    OwnerResolver,
    hash_of,
    shape_of,
)
from chartsift.parsers.rows import Row, TableSheet
from chartsift.parsers.tables import grids
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.mapping import ColumnMapping, text_of, usable_identifier
from chartsift.parsers.tables.mapping_proposal import SAMPLE_ROWS, propose_mapping
from chartsift.parsers.tables.reader import TableFile
from chartsift.text import dates

_LONG_NUMBER = re.compile(rf"\S*9{{{SHORTEST_LONE_NUMBER}}}\S*")  # matched against `shape_of`


@dataclass(slots=True)
class TableLine:
    """`written` is the row in its format's own form. If not `is_whole`, it is a fragment or has shifted cells."""

    number: int
    values: list[str]
    written: Any = None
    is_whole: bool = True
    cells: dict[str, str] = field(default_factory=dict)
    is_changed: bool = False
    emptied: Collection[int] = ()
    """Indexes of the columns that belonged to the erased patient."""

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.values))


class ErasureRowFilter:
    """Filters one sheet's rows, which it must be given in order."""

    def __init__(self, erasure: FileErasure, sheet: TableSheet) -> None:
        self.erasure, self.owners = erasure, erasure.owners
        proposed, given = propose_mapping(TableFile(sheet.columns, (), (sheet,))), erasure.roles
        fits = given.used_columns and set(given.used_columns) <= set(sheet.columns)
        self.roles = roles = proposed if not fits else _with_patient(given, proposed)
        self.is_filed_by_number = not fits or bool(given.record_number)
        self.own_columns = {roles.source_id, roles.record_number, *roles.date_columns} - {""}
        ahead = sheet.columns[: sheet.columns.index(roles.record_number)] if roles.record_number else ()
        self.text_comes_first = not set(ahead).isdisjoint(roles.text)
        self.shapes = set(map(_collapsed, self.owners.shapes))
        self.follows_patient = self.is_patients_sheet = False

    def kept_heading(self, name: str, lines: Sequence[TableLine]) -> Iterator[TableLine]:
        """Filter the titles and header. If they name the patient, a sheet with no record numbers is theirs."""
        self.follows_patient = self.owners.are_named_in([name])
        for line in lines:
            is_named = self.owners.are_named_in(line.values)
            is_header = line is lines[-1] and (self.roles.record_number or _has_known_headers(line.values))
            goes_on = self.follows_patient and not self.owners.is_another_named_in(line.values)
            self.follows_patient = is_named or goes_on
            if line.is_blank or is_header or not self.follows_patient:
                yield line
            else:
                self.erasure.counts[REMOVED if is_named else UNATTRIBUTED] += 1
        self.follows_patient = self.is_patients_sheet = self.follows_patient and not self.roles.record_number

    def kept(self, lines: Iterable[TableLine], header: Sequence[str] = ()) -> Iterator[TableLine]:
        # An unquoted line break before the record number puts the start of a text on lines above its row.
        fragments: list[TableLine] = []
        for line in lines:
            is_filler = line.is_blank or line.values == header
            owner = Owner.UNKNOWN if is_filler else self._owner(line)
            if owner is Owner.ERASED_PATIENT:
                self.follows_patient = True
                self.erasure.counts.update({REMOVED: 1, UNATTRIBUTED: len(fragments)})
                fragments.clear()
            elif owner is Owner.UNKNOWN and self.follows_patient and not is_filler:
                self.erasure.counts[UNATTRIBUTED] += 1
            elif owner is Owner.UNKNOWN and self.text_comes_first and (fragments if is_filler else not line.is_whole):
                fragments.append(line)
            else:
                self.follows_patient &= is_filler
                self.erasure.counts[KEPT] += len(fragments) + (not is_filler)
                yield from fragments
                yield line
                fragments.clear()
        self.erasure.counts[KEPT] += len(fragments)
        yield from fragments

    def _owner(self, line: TableLine) -> Owner:
        owners, roles, row = self.owners, self.roles, Row(line.number, line.cells)
        stated = roles.patient_key(row)
        name = " ".join([row.cells.get(column, "") for column in roles.name_columns])
        content = hash_of(text_of(row, roles.text))
        if (person := owners.of_person(stated, name)) is Owner.ERASED_PATIENT:
            self.shapes.add(_collapsed(shape_of(stated)) if any(map(str.isdigit, stated)) else "")
            return person
        patient_key = stated if self.is_filed_by_number else ""
        source_id = usable_identifier(row, roles.source_id)
        if content in owners.hashes and any(
            owners.was_filed(patient_key, one, content, self._dates(row))
            for one in {source_id, "" if roles.repeated_ids == "separate" else source_id}
        ):
            return Owner.ERASED_PATIENT
        if roles.repeated_ids == "join" and source_id and owners.has_report(patient_key, source_id):
            return Owner.ERASED_PATIENT
        scan = row.cells.get(roles.file, "").strip()
        if scan and owners.is_their_scan(scan, self.erasure.batch):
            return Owner.ERASED_PATIENT
        if stated and self._is_record_number(stated, line.is_whole):
            return Owner.OTHER_PATIENT
        return self._owner_without_number(line, "" if stated or not line.is_whole else name, content, scan)

    def _is_record_number(self, key: str, is_in_place: bool) -> bool:
        """Whether the cell is a record number, and not a text fragment or a shifted cell."""
        if key in self.owners.others_keys:
            return True
        shape = shape_of(key)
        if is_in_place:
            return "9" in shape and (_collapsed(shape) in self.shapes or bool(_LONG_NUMBER.fullmatch(shape)))
        return len(shape) >= SHORTEST_LONE_NUMBER and "9" in shape and shape in self.owners.shapes

    def _owner_without_number(self, line: TableLine, name: str, content: UUID, scan: str) -> Owner:
        owners, values = self.owners, line.values
        is_other_patient = owners.of_person("", name) is Owner.OTHER_PATIENT and not self.is_patients_sheet
        if is_other_patient or owners.on_file.get(content):
            return Owner.OTHER_PATIENT
        numbers = [line.cells.get(self.roles.record_number, "")] if line.is_whole else values
        if (
            self.erasure.is_from_patient_chart
            or owners.are_named_in(values)
            or any(map(owners.may_be_their_number, numbers))
            or any(owners.is_only_theirs(hash_of(value)) for value in values if value.strip())
            or (scan and owners.is_their_scan(scan))
        ):
            return Owner.ERASED_PATIENT
        return Owner.OTHER_PATIENT if content in owners.on_file or owners.is_another_named_in(values) else Owner.UNKNOWN

    def _dates(self, row: Row) -> Iterator[dt.date | None]:
        if not (written := row.cells.get(self.roles.clinical_date)):
            yield None
        for order in dates.ORDERS if written else ():
            with suppress(dates.DateError):
                yield dates.parse_in_order(written or "", order)


def _with_patient(given: ColumnMapping, proposed: ColumnMapping) -> ColumnMapping:
    """Use the proposed patient columns even if the import ignored them."""
    number, name = given.record_number or proposed.record_number, given.name_columns or proposed.name_columns
    return replace(given, record_number=number, patient_name=name)


def _collapsed(shape: str) -> str:
    return re.sub(r"(.)\1+", r"\1", shape)


def _has_known_headers(header: list[str]) -> bool:
    return grids.known_headers(header, frozenset()) > 1


def _patients_columns(owners: OwnerResolver, header: list[str], sample: Sequence[list[str]]) -> set[int]:
    """The patient's columns, in a sheet with one column per patient. One row naming two is not enough."""

    def names_both(values: list[str], index: int) -> bool:
        return owners.are_named_in(values[index : index + 1]) and owners.is_another_named_in(values)

    if not (indexes := {index for index in range(len(header)) if names_both(header, index)}):
        return set()
    naming = [values for values in sample if owners.are_named_in(values) or owners.is_another_named_in(values)]
    is_by_column = len(naming) < len(sample) and all(names_both(row, index) for row in naming for index in indexes)
    return indexes if is_by_column else set()


def _emptied(line: TableLine, indexes: set[int]) -> TableLine:
    values = ["" if index in indexes else value for index, value in enumerate(line.values)]
    line.values, line.is_changed, line.emptied = values, values != line.values, indexes
    return line


def kept_lines(erasure: FileErasure, name: str, lines: Iterable[TableLine], *, ragged: bool) -> Iterator[TableLine]:
    """The lines to keep of a CSV file or worksheet, with mentions replaced. `ragged` allows short lines."""
    lines, first, filled = erasure.until_damage(lines), [], 0
    for line in lines:
        first.append(line)
        if (filled := filled + (not line.is_blank)) > SAMPLE_ROWS:
            break
    intact = [line for line in first if line.is_whole and not line.is_blank] or first
    if not (sample := grids.sample_of((line.number, line.values) for line in intact)):
        return
    header_line, header = grids.find_header(sample, frozenset(map(header_key, erasure.roles.used_columns)))
    if indexes := _patients_columns(erasure.owners, header, [values for _, values in sample]):
        erasure.counts[REMOVED] += 1
        first, lines = [_emptied(line, indexes) for line in first], (_emptied(line, indexes) for line in lines)
        header = _emptied(TableLine(header_line, header), indexes).values
    spelling = {column.casefold(): column for column in erasure.roles.used_columns}
    columns = tuple(spelling.get(column.casefold(), column) for column in grids.column_names(header))
    width = max(index for index, cell in enumerate(header, 1) if cell.strip())

    def in_columns(line: TableLine) -> TableLine:
        line.cells = dict(zip(columns, line.values, strict=False))
        if not ragged and len(line.values) != len(header):
            line.is_whole &= len(line.values) >= width and not any(map(str.strip, line.values[len(header) :]))
        return line

    body = [in_columns(line) for line in first if line.number > header_line]
    sheet = TableSheet(name, columns, lambda: (Row(line.number, line.cells) for line in body))
    row_filter = ErasureRowFilter(erasure, sheet)
    own = {index for index, column in enumerate(columns) if column in row_filter.own_columns}
    kept_heading = row_filter.kept_heading(name, first[: len(first) - len(body)])
    for line in chain(kept_heading, row_filter.kept(chain(body, map(in_columns, lines)), header)):
        values = erasure.without_mentions(line.values, own if line.number > header_line else ())
        line.values, line.is_changed = values, line.is_changed or values is not line.values
        yield line
