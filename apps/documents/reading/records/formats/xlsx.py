"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

from chartsift.apps.documents.reading.records import grids
from chartsift.apps.documents.reading.records.archives import DAMAGE, open_office
from chartsift.apps.documents.reading.records.characters import clean
from chartsift.apps.documents.reading.records.rows import BadRow, Sheet, Source
from chartsift.errors import UserError

MAX_ROWS = 1_048_576
# Excel writes a control character, such as a carriage return, as _x000D_.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")
# A program that writes a formula cannot work it out, and leaves its value empty or out.
_NO_VALUE = re.compile(rb"f>\s*<(?:/(?:\w+:)?c>|(?:\w+:)?v(?: ?/>|></))")
_UNCALCULATED = "A formula has never been calculated. Open the file in Excel, and save it again."


def recognises(source: Source) -> bool:
    return "xl/workbook.xml" in source.parts


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, ValueError, LookupError, TypeError, OSError, *DAMAGE) as error:
        raise UserError("The Excel file is damaged. Open it in Excel, and save it again.") from error


def text_of(cell: Any) -> str:
    if isinstance(cell.value, str):
        return clean(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell.value))
    return grids.as_shown(cell.value, cell.number_format or "")


def _may_lack_values(archive: zipfile.ZipFile) -> bool:
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as part:
                tail = b""
                while chunk := part.read(2**20):
                    if _NO_VALUE.search(tail + chunk):
                        return True
                    tail = chunk[-100:]
    return False


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers state too small a range, which would drop rows.
    yield from sheet.iter_rows()


def is_uncalculated(cell: Any, written: Any) -> bool:
    """A formula that gave empty text has the type of text."""
    return written.data_type == "f" and cell.value is None and cell.data_type == "n"


def cells_of(sheet: Any, formulas: Any) -> Iterator[tuple[int, Any, Any]]:
    """Each row's number and cells, and the same cells with their formulas if any may lack a value."""
    as_written = _rows(formulas[sheet.title]) if formulas else repeat(())
    for number, (cells, written) in enumerate(zip(_rows(sheet), as_written, strict=False), 1):
        if number > MAX_ROWS:
            raise UserError(f"A sheet has more than {MAX_ROWS:,} rows, which is Excel's limit.")
        yield number, cells, written


def _lines(sheet: Any, formulas: Any) -> grids.Lines:
    with reporting_damage():
        for number, cells, written in cells_of(sheet, formulas):
            if any(map(is_uncalculated, cells, written)):
                yield BadRow(number, _UNCALCULATED, sheet.title)
            else:
                yield number, [text_of(cell) for cell in cells]


def open_book(source: Source) -> tuple[Any, Any]:
    """With its values, and once more with its formulas if any may lack a value."""
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, which are not read.
    # Opening loads every distinct text, so it is done once, and from memory, which leaves no file to close.
    with open_office(source.path) as archive, reporting_damage():
        packed = source.path.read_bytes()
        load = partial(openpyxl.load_workbook, read_only=True, keep_links=False)
        workbook = load(io.BytesIO(packed), data_only=True)
        formulas = load(io.BytesIO(packed)) if _may_lack_values(archive) else None
    return workbook, formulas


def sheets(source: Source) -> list[Sheet]:
    workbook, formulas = open_book(source)
    return [
        found
        for sheet in workbook.worksheets
        for found in grids.sheet_of(
            sheet.title, partial(_lines, sheet, formulas), source.expected, ragged=True, about_rows=sheet.max_row or 0
        )
    ]
