"""Excel 97-2003 workbooks."""

import io
import struct
from collections.abc import Iterator
from functools import partial
from itertools import count, pairwise, repeat
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers.rows import InputFile
from chartsift.parsers.tables import workbooks
from chartsift.parsers.tables.grids import as_shown
from chartsift.parsers.tables.number_formats import built_in_format
from chartsift.parsers.tables.workbooks import Cell, CellFont, CellRow, MergedCells, Worksheet

MAX_BYTES = 256 * 2**20
_FORMULA, _END, _RECALCULATION_ID = 0x0006, 0x000A, 0x01C1
_ZERO, _EMPTY_TEXT = bytes(8), b"\x03\0\0\0\0\0\xff\xff"


def recognises(source: InputFile) -> bool:
    # Old Word files and encrypted Office files have the same signature.
    return source.head.startswith(b"\xd0\xcf\x11\xe0") and source.suffix not in (".doc", ".docx", ".msg", ".ppt")


def _records(stream: bytes, place: int) -> Iterator[tuple[int, int]]:
    """The type of each BIFF record in one part of the file, and where its data starts."""
    kind = None
    while kind != _END:
        kind, length = struct.unpack_from("<HH", stream, place)
        yield kind, place + 4
        place += 4 + length


def _uncalculated(book: Any, sheet: Any) -> set[tuple[int, int]]:
    """A library that writes formulas stores 0 or empty text for them, and names no calculation engine."""
    if book.biff_version < 80 or any(kind == _RECALCULATION_ID for kind, _ in _records(book.mem, book.base)):
        return set()
    starts = (start for kind, start in _records(book.mem, book._sh_abs_posn[sheet.number]) if kind == _FORMULA)
    formulas = (struct.unpack_from("<HH2x8s", book.mem, start) for start in starts)
    return {(row, column) for row, column, result in formulas if result in (_ZERO, _EMPTY_TEXT)}


def _rows(book: Any, sheet: Any, uncalculated: set[tuple[int, int]]) -> Iterator[CellRow]:
    import xlrd

    positions = {1: "superscript", 2: "subscript"}
    fonts = {
        index: CellFont(font.name, bool(font.struck_out), positions.get(font.escapement, ""))
        for index, font in enumerate(book.font_list)
    }
    codes = {key: found.format_str or built_in_format(key) for key, found in book.format_map.items()}

    styles = [(codes.get(style.format_key, ""), fonts.get(style.font_index, CellFont())) for style in book.xf_list]
    is_1904 = bool(book.datemode)

    def read(row: int, column: int, kind: int, value: Any) -> Cell:
        if uncalculated and (row, column) in uncalculated:
            return workbooks.UNCALCULATED
        code, font = styles[sheet.cell_xf_index(row, column)]
        if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return workbooks.number_cell(value, code, font, is_1904)
        if kind == xlrd.XL_CELL_ERROR:
            return Cell(xlrd.error_text_from_code.get(value, "#N/A"))
        text = as_shown(bool(value)) if kind == xlrd.XL_CELL_BOOLEAN else value
        if not (changes := sheet.rich_text_runlist_map.get((row, column))):
            return workbooks.text_cell([(font, text)], code)
        units = text.encode("utf-16-le", "surrogatepass")  # The runs are counted in these.
        runs = [
            (fonts.get(index, font), units[2 * start : 2 * end].decode("utf-16-le", "replace"))
            for (start, index), (end, _) in pairwise([(0, -1), *changes, (len(units), 0)])
        ]
        return workbooks.text_cell(runs, code)

    for row in range(sheet.nrows):
        cells = map(read, repeat(row), count(), sheet.row_types(row), sheet.row_values(row))
        yield CellRow(row + 1, list(cells), row in sheet.rowinfo_map and bool(sheet.rowinfo_map[row].hidden))


def _worksheet(book: Any, sheet: Any) -> Worksheet:
    return Worksheet(
        sheet.name,
        partial(_rows, book, sheet, _uncalculated(book, sheet)),
        is_hidden=bool(sheet.visibility),
        hidden_columns=frozenset(column for column, info in sheet.colinfo_map.items() if info.hidden),
        merges=[MergedCells(range(top + 1, end + 1), range(*columns)) for top, end, *columns in sheet.merged_cells],
        has_drawings=bool(sheet.cell_note_map),
        about_rows=sheet.nrows,
        is_1904=bool(book.datemode),
    )


def worksheets(source: InputFile) -> list[Worksheet]:
    import xlrd

    if source.path.stat().st_size > MAX_BYTES:
        raise UserError(f"The .xls file is larger than {MAX_BYTES // 2**20} MiB. Save it as .xlsx or CSV.")
    options = {"logfile": io.StringIO(), "formatting_info": True, "ragged_rows": True, "on_demand": True}
    try:
        with xlrd.open_workbook(source.path, **options) as book:
            return [_worksheet(book, sheet) for sheet in book.sheets()]
    except Exception as error:  # xlrd reports damage with errors of any kind.
        raise UserError(
            "The file is locked with a password, damaged, or not a workbook. Save it as .xlsx without a password."
        ) from error
