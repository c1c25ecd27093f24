"""Which rows of a sheet stay. One that names nobody is taken for the patient's of the row before."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any
from uuid import UUID

from chartsift.apps.erasure.owners import SHORTEST_LONE_NUMBER, Owners, Whose, hash_of, shape_of
from chartsift.parsers.erasure import KEPT, REMOVED, UNATTRIBUTED, FileErasure
from chartsift.parsers.record import qualified
from chartsift.parsers.rows import Row, Sheet
from chartsift.parsers.tables import grids
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.identifiers import usable_identifier
from chartsift.parsers.tables.mapping import Mapping, propose_mapping, text_of
from chartsift.parsers.tables.mapping_proposal import SAMPLE_ROWS
from chartsift.parsers.tables.reader import Table
from chartsift.text import dates

_LONG_NUMBER = re.compile(rf"\S*9{{{SHORTEST_LONE_NUMBER}}}\S*")  # as a shape


@dataclass(slots=True)
class Line:
    """`written` is the format's own. One that is not whole may have cells in the wrong columns, or be a fragment."""

    number: int
    values: list[str]
    written: Any = None
    is_whole: bool = True
    cells: dict[str, str] = field(default_factory=dict)
    is_changed: bool = False
    emptied: Collection[int] = ()
    """The places of the columns that were theirs."""

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.values))


class Sorter:
    """Goes through one sheet, from the top."""

    def __init__(self, cut: FileErasure, sheet: Sheet) -> None:
        self.cut, self.owners = cut, cut.owners
        proposed, given = propose_mapping(Table(sheet.columns, (), (sheet,))), cut.roles
        fits = given.used_columns and set(given.used_columns) <= set(sheet.columns)
        self.roles = roles = proposed if not fits else _with_patient(given, proposed)
        self.is_filed_by_number = not fits or bool(given.record_number)
        self.own_columns = {roles.source_id, roles.record_number, *roles.date_columns} - {""}
        ahead = sheet.columns[: sheet.columns.index(roles.record_number)] if roles.record_number else ()
        self.text_comes_first = not set(ahead).isdisjoint(roles.text)
        self.shapes = set(map(_outline, self.owners.shapes))
        self.is_after_theirs = self.is_their_sheet = False

    def head(self, name: str, lines: Sequence[Line]) -> Iterator[Line]:
        """The titles and the header. If they name the patient, a sheet without record numbers is about them."""
        self.is_after_theirs = self.owners.are_named_in([name])
        for line in lines:
            is_named = self.owners.are_named_in(line.values)
            is_header = line is lines[-1] and (self.roles.record_number or _is_familiar(line.values))
            self.is_after_theirs = is_named or (
                self.is_after_theirs and not self.owners.is_another_named_in(line.values)
            )
            if line.is_blank or is_header or not self.is_after_theirs:
                yield line
            else:
                self.cut.tally[REMOVED if is_named else UNATTRIBUTED] += 1
        self.is_after_theirs = self.is_their_sheet = self.is_after_theirs and not self.roles.record_number

    def staying(self, lines: Iterable[Line], header: Sequence[str] = ()) -> Iterator[Line]:
        # A line break without quotes, ahead of the record number, leaves the start of a text above its row.
        fragments: list[Line] = []
        for line in lines:
            is_filler = line.is_blank or line.values == header
            whose = Whose.UNKNOWN if is_filler else self._whose(line)
            if whose is Whose.THEIRS:
                self.is_after_theirs = True
                self.cut.tally.update({REMOVED: 1, UNATTRIBUTED: len(fragments)})
                fragments.clear()
            elif whose is Whose.UNKNOWN and self.is_after_theirs and not is_filler:
                self.cut.tally[UNATTRIBUTED] += 1
            elif whose is Whose.UNKNOWN and self.text_comes_first and (fragments if is_filler else not line.is_whole):
                fragments.append(line)
            else:
                self.is_after_theirs &= is_filler
                self.cut.tally[KEPT] += len(fragments) + (not is_filler)
                yield from fragments
                yield line
                fragments.clear()
        self.cut.tally[KEPT] += len(fragments)
        yield from fragments

    def _whose(self, line: Line) -> Whose:
        owners, roles, row = self.owners, self.roles, Row(line.number, line.cells)
        stated = qualified(usable_identifier(row, roles.record_number), row.cells.get(roles.authority, "").strip())
        name = " ".join([row.cells.get(column, "") for column in roles.name_columns])
        content = hash_of(text_of(row, roles.text))
        if (person := owners.of_person(stated, name)) is Whose.THEIRS:
            self.shapes.add(_outline(shape_of(stated)) if any(map(str.isdigit, stated)) else "")
            return person
        who = stated if self.is_filed_by_number else ""
        source_id = usable_identifier(row, roles.source_id)
        if content in owners.hashes and any(
            owners.was_filed(who, one, content, self._dates(row))
            for one in {source_id, "" if roles.repeated_ids == "separate" else source_id}
        ):
            return Whose.THEIRS
        if roles.repeated_ids == "join" and source_id and owners.has_report(who, source_id):
            return Whose.THEIRS
        scan = row.cells.get(roles.file, "").strip()
        if scan and owners.is_their_scan(scan, self.cut.batch):
            return Whose.THEIRS
        if stated and self._is_a_number(stated, line.is_whole):
            return Whose.ANOTHERS
        return self._whose_without_number(line, "" if stated or not line.is_whole else name, content, scan)

    def _is_a_number(self, key: str, is_in_place: bool) -> bool:
        """And not a piece of text, or another column's cell."""
        if key in self.owners.others_keys:
            return True
        shape = shape_of(key)
        if is_in_place:
            return "9" in shape and (_outline(shape) in self.shapes or bool(_LONG_NUMBER.fullmatch(shape)))
        return len(shape) >= SHORTEST_LONE_NUMBER and "9" in shape and shape in self.owners.shapes

    def _whose_without_number(self, line: Line, name: str, content: UUID, scan: str) -> Whose:
        owners, values = self.owners, line.values
        is_anothers = owners.of_person("", name) is Whose.ANOTHERS and not self.is_their_sheet
        if is_anothers or owners.on_file.get(content):
            return Whose.ANOTHERS
        numbers = [line.cells.get(self.roles.record_number, "")] if line.is_whole else values
        if (
            self.cut.is_from_their_chart
            or owners.are_named_in(values)
            or any(map(owners.may_be_their_number, numbers))
            or any(owners.is_only_theirs(hash_of(value)) for value in values if value.strip())
            or (scan and owners.is_their_scan(scan))
        ):
            return Whose.THEIRS
        return Whose.ANOTHERS if content in owners.on_file or owners.is_another_named_in(values) else Whose.UNKNOWN

    def _dates(self, row: Row) -> Iterator[dt.date | None]:
        if not (written := row.cells.get(self.roles.clinical_date)):
            yield None
        for order in dates.ORDERS if written else ():
            with suppress(dates.DateError):
                yield dates.parse_in_order(written or "", order)


def _with_patient(given: Mapping, proposed: Mapping) -> Mapping:
    """Columns that say whose a row is count, even if the import ignored them."""
    number, name = given.record_number or proposed.record_number, given.name_columns or proposed.name_columns
    return replace(given, record_number=number, patient_name=name)


def _outline(shape: str) -> str:
    return re.sub(r"(.)\1+", r"\1", shape)


def _is_familiar(header: list[str]) -> bool:
    return grids.known_headers(header, frozenset()) > 1


def _their_columns(owners: Owners, header: list[str], sample: Sequence[list[str]]) -> set[int]:
    """Of a sheet with a column for each patient. A sheet with no header may also start with a row that names two."""

    def names_both(values: list[str], place: int) -> bool:
        return owners.are_named_in(values[place : place + 1]) and owners.is_another_named_in(values)

    places = {place for place in range(len(header)) if names_both(header, place)}
    if not places:
        return places
    naming = [values for values in sample if owners.are_named_in(values) or owners.is_another_named_in(values)]
    is_by_column = len(naming) < len(sample) and all(names_both(values, place) for values in naming for place in places)
    return places if is_by_column else set()


def _emptied(line: Line, places: set[int]) -> Line:
    values = ["" if place in places else value for place, value in enumerate(line.values)]
    line.values, line.is_changed, line.emptied = values, values != line.values, places
    return line


def staying_lines(cut: FileErasure, name: str, lines: Iterable[Line], *, ragged: bool) -> Iterator[Line]:
    """Of a delimited file or a workbook's sheet, with mentions replaced. A `ragged` line may end early."""
    lines, first, filled = cut.readable(lines), [], 0
    for line in lines:
        first.append(line)
        if (filled := filled + (not line.is_blank)) > SAMPLE_ROWS:
            break
    sound = [line for line in first if line.is_whole and not line.is_blank] or first
    if not (sample := grids.sample_of((line.number, line.values) for line in sound)):
        return
    top, header = grids.find_header(sample, frozenset(map(header_key, cut.roles.used_columns)))
    if places := _their_columns(cut.owners, header, [values for _, values in sample]):
        cut.tally[REMOVED] += 1
        first, lines = [_emptied(line, places) for line in first], (_emptied(line, places) for line in lines)
        header = _emptied(Line(top, header), places).values
    spelling = {column.casefold(): column for column in cut.roles.used_columns}
    columns = tuple(spelling.get(column.casefold(), column) for column in grids.column_names(header))
    width = max(place for place, cell in enumerate(header, 1) if cell.strip())

    def in_columns(line: Line) -> Line:
        line.cells = dict(zip(columns, line.values, strict=False))
        if not ragged and len(line.values) != len(header):
            line.is_whole &= len(line.values) >= width and not any(map(str.strip, line.values[len(header) :]))
        return line

    body = [in_columns(line) for line in first if line.number > top]
    sorter = Sorter(cut, Sheet(name, columns, lambda: (Row(line.number, line.cells) for line in body)))
    own = {place for place, column in enumerate(columns) if column in sorter.own_columns}
    head = sorter.head(name, first[: len(first) - len(body)])
    for line in chain(head, sorter.staying(chain(body, map(in_columns, lines)), header)):
        values = cut.without_mentions(line.values, own if line.number > top else ())
        line.values, line.is_changed = values, line.is_changed or values is not line.values
        yield line
