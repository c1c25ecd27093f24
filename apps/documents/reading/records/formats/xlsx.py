"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from chartsift.apps.documents.reading.records import grids
from chartsift.apps.documents.reading.records.archives import open_office
from chartsift.apps.documents.reading.records.characters import clean
from chartsift.apps.documents.reading.records.rows import Sheet, Source
from chartsift.errors import UserError

MAX_ROWS = 1_048_576
# Excel writes a control character, such as a carriage return, as _x000D_.
_ESCAPE = re.compile("_x(00[01][0-9A-F])_")


def recognises(source: Source) -> bool:
    return "xl/workbook.xml" in source.parts


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles, which are not read.
    with open_office(source.path), source.path.open("rb") as file:
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as workbook:
                yield workbook
        except (SyntaxError, ValueError, LookupError, TypeError, OSError) as error:
            raise UserError("The Excel file is damaged. Open it in Excel, and save it again.") from error


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        return clean(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell.value))
    return grids.as_shown(cell.value, cell.number_format or "")


def _lines(sheet: Any) -> grids.Lines:
    sheet.reset_dimensions()  # Some writers state too small a range, which would drop rows.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise UserError(f"A sheet has more than {MAX_ROWS:,} rows, which is Excel's limit.")
        yield number, [_text(cell) for cell in cells]


def sheets(source: Source) -> list[Sheet]:
    def lines(name: str) -> grids.Lines:
        with _workbook(source) as workbook:
            yield from _lines(workbook[name])

    with _workbook(source) as workbook:
        return [
            found
            for sheet in workbook.worksheets
            for found in grids.sheet_of(
                sheet.title, partial(lines, sheet.title), source.expected, ragged=True, start=_lines(sheet)
            )
        ]
