"""What all workbooks share: a cell reads as it is shown, and what is hidden is left out with a warning."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from chartsift.errors import UserError
from chartsift.parsers.decoding import clean
from chartsift.parsers.rows import BadRow, Row, TableSheet
from chartsift.parsers.tables import grids
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.number_formats import PLAIN_FORMATS, format_number, format_text
from chartsift.text import typography

MAX_ROWS = 1_048_576
ERROR_VALUES = frozenset(("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"))
HIDDEN_ROWS = "Hidden or filtered rows are left out, starting with this one. Unhide them to import them."
_UNCALCULATED = "A formula has never been calculated. Open the file in Excel, and save it again."
_ERROR = "A formula gives an error, such as #N/A, in place of a value. This is the first such row."
_UNSEEN_TEXT = "Text that is struck through or hidden in its cell is left out."
_DRAWINGS = "Comments, text boxes and pictures are not read."


class CellFont(NamedTuple):
    """`position` is "superscript", "subscript" or empty. Only the name of a symbol font matters."""

    name: str = ""
    is_struck: bool = False
    position: str = ""


class Cell(NamedTuple):
    """`unseen` is text that is struck through or not shown. `value` and `number_format` are those of a number."""

    text: str = ""
    unseen: str = ""
    value: float | None = None
    number_format: str = ""
    uncalculated_formula: str = ""


EMPTY = Cell()
# For a formula whose text is not at hand.
UNCALCULATED = Cell(uncalculated_formula="=NA()")


class CellRow(NamedTuple):
    number: int
    cells: list[Cell]
    is_hidden: bool = False


class MergedCells(NamedTuple):
    """Rows count from 1 and columns from 0."""

    rows: range
    columns: range


@dataclass(frozen=True)
class Worksheet:
    name: str
    rows: Callable[[], Iterator[CellRow]]
    is_hidden: bool = False
    hidden_columns: frozenset[int] = frozenset()
    merges: Sequence[MergedCells] = ()
    has_drawings: bool = False
    about_rows: int = 0
    is_1904: bool = False
    comments_part: str = ""  # in an .xlsx file


def check_size(row: int, columns: int) -> None:
    if row > MAX_ROWS:
        raise UserError(f"A sheet has more than {MAX_ROWS:,} rows, which is the limit.")
    if columns > grids.MAX_COLUMNS:
        raise UserError(f"A row has more than {grids.MAX_COLUMNS:,} cells, which is the limit.")


def iso_date(written: str) -> str:
    return written.removesuffix("Z").removesuffix("T00:00:00").replace("T", " ")


@lru_cache(maxsize=2**13)  # Dates and measurements repeat.
def number_cell(number: float, number_format: str, font: CellFont, is_1904: bool = False) -> Cell:
    if not (text := format_number(number, number_format, is_1904=is_1904)):
        return Cell(unseen=format_number(number, "") if number else "")
    return Cell(unseen=text) if font.is_struck else Cell(text, "", number, number_format)


def text_cell(runs: Sequence[tuple[CellFont, str]], number_format: str = "") -> Cell:
    if len(runs) == 1 and number_format in PLAIN_FORMATS:
        font, text = runs[0]
        if not font.is_struck and not typography.is_symbol_font(font.name):
            return Cell(clean(text))
    written_runs = filter(itemgetter(1), runs)
    joined = [(font, "".join(map(itemgetter(1), alike))) for font, alike in groupby(written_runs, itemgetter(0))]
    shown = struck = ""
    for font, written in joined:
        text = typography.symbol_text(font.name, written)
        if font.is_struck and text.strip():
            struck += text
        elif font.position and len(joined) > 1:
            shown += typography.superscript(text) if font.position == "superscript" else typography.subscript(text)
        else:
            shown += text
    text = shown and format_text(shown, number_format)
    return Cell(clean(text), clean(struck if text else shown + struck))


def rows_with_merges(sheet: Worksheet, expected: frozenset[str]) -> Iterator[CellRow]:
    """A merged cell is repeated in each of its rows that has something of its own. It is not repeated across."""
    starting = defaultdict(list)
    for merge in sheet.merges:
        starting[merge.rows.start].append(merge)
    active: dict[int, tuple[MergedCells, Cell]] = {}
    for row in sheet.rows():
        if active or row.number in starting:
            cells = list(row.cells)
            active = {column: (merge, cell) for column, (merge, cell) in active.items() if row.number in merge.rows}
            # A header of two rows must not fill the second, which would then pass for a record.
            is_header = row.number in starting and grids.known_headers([cell.text for cell in cells], expected) > 1
            for merge in starting.get(row.number, ()):
                if (column := merge.columns.start) < len(cells):
                    active[column] = merge, EMPTY if is_header else cells[column]
            _fill_merged(row.number, cells, active.values())
            row = row._replace(cells=cells)
        yield row


def _fill_merged(number: int, cells: list[Cell], merged: Iterable[tuple[MergedCells, Cell]]) -> None:
    repeated = {}
    for (rows, columns), cell in merged:
        for column in range(columns.start + (number == rows.start), min(columns.stop, len(cells))):
            cells[column] = Cell(unseen=cells[column].text + cells[column].unseen)
        if number > rows.start:
            repeated[columns.start] = cell
    if repeated and any(cell.text for cell in cells):
        cells += [EMPTY] * (max(repeated) + 1 - len(cells))
        for column, cell in repeated.items():
            covered = cells[column].unseen
            cells[column] = cell._replace(unseen=covered) if covered and covered != cell.text else cell


def _lines(sheet: Worksheet, expected: frozenset[str]) -> grids.Lines:
    has_hidden_rows = has_errors = False
    for number, cells, is_hidden in rows_with_merges(sheet, expected):
        if not cells:
            continue
        texts, unseen, _, _, formulas = zip(*cells, strict=True)
        if is_hidden:
            if not has_hidden_rows and (has_hidden_rows := any(texts + formulas)):
                yield BadRow(number, HIDDEN_ROWS, sheet.name, is_warning=True)
        elif any(formulas):
            yield BadRow(number, _UNCALCULATED, sheet.name)
        else:
            if not has_errors and (has_errors := not ERROR_VALUES.isdisjoint(texts)):
                yield BadRow(number, _ERROR, sheet.name, is_warning=True)
            if any(unseen):
                yield BadRow(number, _UNSEEN_TEXT, sheet.name, is_warning=True)
            yield number, list(texts)


def _with_warnings(found: TableSheet, sheet: Worksheet, expected: frozenset[str]) -> TableSheet:
    """A hidden column is left out, unless the caller asks for it by name."""
    hidden = [name for place, name in enumerate(found.columns, found.margin) if place in sheet.hidden_columns]
    left_out = [name for name in hidden if header_key(name) not in expected]
    warnings = [_DRAWINGS] if sheet.has_drawings else []
    for names, outcome in [
        (left_out, "are left out. Unhide them to import them"),
        ([name for name in hidden if name not in left_out], "are imported, as the mapping names them"),
    ]:
        if names:
            warnings.append(f"Hidden columns ({', '.join(names)[:300]}) {outcome}.")

    def rows() -> Iterator[Row | BadRow]:
        yield from (BadRow(1, warning, sheet.name, is_warning=True) for warning in warnings)
        line_with_unseen = 0
        for row in found.rows():
            if isinstance(row, BadRow):
                line_with_unseen = row.line if row.cause == _UNSEEN_TEXT else 0
            else:
                row.not_read = (_UNSEEN_TEXT,) if row.line == line_with_unseen else ()
                for name in left_out:
                    del row.cells[name]
            if isinstance(row, BadRow) or any(row.cells.values()):
                yield row

    columns = tuple(name for name in found.columns if name not in left_out)
    return replace(found, columns=columns, rows=rows, is_hidden=sheet.is_hidden)


def sheets(worksheets: Iterable[Worksheet], expected: frozenset[str]) -> list[TableSheet]:
    return [
        _with_warnings(found, sheet, expected)
        for sheet in worksheets
        for found in grids.sheet_of(
            sheet.name, partial(_lines, sheet, expected), expected, ragged=True, about_rows=sheet.about_rows
        )
    ]
