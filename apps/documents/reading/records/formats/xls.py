"""Excel 97-2003 workbooks."""

import io
from functools import partial
from typing import Any

from chartsift.apps.documents.reading.records import grids
from chartsift.apps.documents.reading.records.characters import clean
from chartsift.apps.documents.reading.records.rows import Sheet, Source
from chartsift.errors import UserError

MAX_BYTES = 256 * 2**20


def recognises(source: Source) -> bool:
    # Word's old files and locked Office files start alike.
    return source.head.startswith(b"\xd0\xcf\x11\xe0") and source.suffix not in (".doc", ".docx", ".msg", ".ppt")


def lines_of(book: Any, sheet: Any) -> grids.Lines:
    import xlrd

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2_958_466:  # Excel's dates end with the year 9999.
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return grids.as_shown(moment if cell.value >= 1 else moment.time())
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return grids.as_shown(bool(cell.value))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
        number_format = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return clean(grids.as_shown(cell.value, (number_format and number_format.format_str) or ""))

    for number, cells in enumerate(sheet.get_rows(), 1):
        yield number, [text(cell) for cell in cells]


def open_book(source: Source) -> Any:
    import xlrd

    if source.path.stat().st_size > MAX_BYTES:
        raise UserError(f"The .xls file is larger than {MAX_BYTES // 2**20} MiB. Save it as .xlsx or CSV.")
    try:
        return xlrd.open_workbook(source.path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True)
    except Exception as error:  # xlrd reports damage with errors of any kind.
        raise UserError(
            "The file is locked with a password, damaged, or not a workbook. Save it as .xlsx without a password."
        ) from error


def sheets(source: Source) -> list[Sheet]:
    book = open_book(source)
    return [
        found
        for sheet in book.sheets()
        for found in grids.sheet_of(sheet.name, partial(lines_of, book, sheet), source.expected, ragged=True)
    ]
