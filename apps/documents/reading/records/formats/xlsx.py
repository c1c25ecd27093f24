"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from chartsift.apps.documents.reading.records import grids
from chartsift.apps.documents.reading.records.archives import DAMAGE, open_office
from chartsift.apps.documents.reading.records.characters import clean
from chartsift.apps.documents.reading.records.rows import Sheet, Source
from chartsift.errors import UserError

MAX_ROWS = 1_048_576
# Excel writes a control character, such as a carriage return, as _x000D_.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")


def recognises(source: Source) -> bool:
    return "xl/workbook.xml" in source.parts


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, ValueError, LookupError, TypeError, OSError, *DAMAGE) as error:
        raise UserError("The Excel file is damaged. Open it in Excel, and save it again.") from error


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        return clean(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell.value))
    return grids.as_shown(cell.value, cell.number_format or "")


def _lines(sheet: Any) -> grids.Lines:
    sheet.reset_dimensions()  # Some writers state too small a range, which would drop rows.
    with _reporting_damage():
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if number > MAX_ROWS:
                raise UserError(f"A sheet has more than {MAX_ROWS:,} rows, which is Excel's limit.")
            yield number, [_text(cell) for cell in cells]


def sheets(source: Source) -> list[Sheet]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, which are not read.
    # Opening loads every distinct text, so it is done once, and from memory, which leaves no file to close.
    with open_office(source.path), _reporting_damage():
        packed = io.BytesIO(source.path.read_bytes())
        workbook = openpyxl.load_workbook(packed, read_only=True, data_only=True, keep_links=False)
    return [
        found
        for sheet in workbook.worksheets
        for found in grids.sheet_of(sheet.title, partial(_lines, sheet), source.expected, ragged=True)
    ]
