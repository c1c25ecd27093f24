"""OpenDocument spreadsheets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element, ParseError

from chartsift.apps.documents.reading.records import workbooks
from chartsift.apps.documents.reading.records.archives import open_office, parse_part
from chartsift.apps.documents.reading.records.grids import MAX_COLUMNS
from chartsift.apps.documents.reading.records.ods_styles import OFFICE, TABLE, TEXT, Styles
from chartsift.apps.documents.reading.records.rows import Sheet, Source
from chartsift.apps.documents.reading.records.workbooks import EMPTY, Cell, CellRow, Font, Merge, Worksheet
from chartsift.errors import UserError

MAX_SPACES = 1000
_MARKS = {f"{TEXT}s": " ", f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}
_SHEET, _COLUMN, _ROW = (f"{TABLE}table{name}" for name in ("", "-column", "-row"))
_STYLE_LISTS = (f"{OFFICE}font-face-decls", f"{OFFICE}styles", f"{OFFICE}automatic-styles")
_DAMAGE = (ParseError, ValueError, LookupError, ArithmeticError, RecursionError)
_DAMAGED = "The spreadsheet is damaged or locked with a password. Save it again."


def recognises(source: Source) -> bool:
    return "content.xml" in source.parts and (b"opendocument.spreadsheet" in source.head or source.suffix == ".ods")


def _elements(source: Source, part: str) -> Iterator[Element]:
    """Each sheet as it starts, and each list of styles, column and row when it is complete."""
    parents: list[Element] = []
    with open_office(source.path) as archive:
        for event, element in parse_part(archive, part, "start", "end"):
            if event == "start":
                parents.append(element)
                if element.tag == _SHEET:
                    yield element
            elif parents.pop().tag in (_ROW, _COLUMN, *_STYLE_LISTS):
                yield element
                parents[-1].remove(element)


def _count(element: Element, name: str) -> int:
    return int(element.get(f"{TABLE}number-{name}", 1))


def _is_hidden(element: Element) -> bool:
    return element.get(f"{TABLE}visibility", "visible") != "visible"


def _runs(element: Element, font: Font, styles: Styles) -> Iterator[tuple[Font, str]]:
    font = styles.font(element.get(f"{TEXT}style-name", ""), font)
    yield font, _MARKS.get(element.tag, "") * min(int(element.get(f"{TEXT}c", 1)), MAX_SPACES) + (element.text or "")
    for child in element:
        yield from _runs(child, font, styles)
        yield font, child.tail or ""


def _cell(cell: Element, style: str, styles: Styles) -> Cell:
    font, code = styles.of_cell(cell.get(f"{TABLE}style-name", style))
    runs = [run for line in cell.iterfind(f"{TEXT}p") for run in [(font, "\n"), *_runs(line, font, styles)]][1:]
    shown, kind = "".join([text for _, text in runs]), cell.get(f"{OFFICE}value-type")
    if f"{TABLE}formula" in cell.attrib:
        if shown.startswith(("#", "Err:")):  # An error may be stored with the value 0.
            return Cell(shown)
        if not runs and (not kind or cell.get(f"{OFFICE}value") == "0"):
            return workbooks.UNCALCULATED
    if date := cell.get(f"{OFFICE}date-value"):
        runs = [(font, workbooks.iso_date(date))]
    elif truth := cell.get(f"{OFFICE}boolean-value"):
        runs = [(font, truth)]
    elif number := cell.get(f"{OFFICE}value"):
        # What is shown may be rounded. Without a format, it is used only where it says more than the number.
        is_code = shown.startswith("0") and shown.replace("-", "").isdigit()
        if code or not shown or (kind == "float" and not is_code):
            return workbooks.number_cell(float(number), code or ("0%" if kind == "percentage" else ""), font)
    return workbooks.text_cell(runs or [(font, cell.get(f"{OFFICE}string-value", ""))])


def _cells(row: Element, column_styles: list[str], styles: Styles) -> list[Cell]:
    cells: list[Cell] = []
    width = 0
    for element in row:
        repeats = _count(element, "columns-repeated")
        style = row.get(f"{TABLE}default-cell-style-name") or "".join(column_styles[width : width + 1])
        if (cell := _cell(element, style, styles)) != EMPTY:
            workbooks.check_size(0, width + repeats)
            cells += [EMPTY] * (width - len(cells)) + [cell] * repeats
        width += repeats
    return cells


def _rows(source: Source, styles: Styles, sheet_number: int) -> Iterator[CellRow]:
    sheets_begun, number = 0, 1
    column_styles: list[str] = []
    try:
        for element in _elements(source, "content.xml"):
            if (sheets_begun := sheets_begun + (element.tag == _SHEET)) > sheet_number:
                return
            if sheets_begun == sheet_number and element.tag == _COLUMN:
                repeats = min(_count(element, "columns-repeated"), MAX_COLUMNS - len(column_styles))
                column_styles += [element.get(f"{TABLE}default-cell-style-name", "")] * repeats
            elif sheets_begun == sheet_number and element.tag == _ROW:
                repeats = _count(element, "rows-repeated")
                if cells := _cells(element, column_styles, styles):
                    workbooks.check_size(number + repeats - 1, 0)
                    yield from (CellRow(number + repeat, cells, _is_hidden(element)) for repeat in range(repeats))
                number += repeats
    except _DAMAGE as error:
        raise UserError(_DAMAGED) from error


def _merges(row: Element, number: int) -> Iterator[Merge]:
    column = 0
    for cell in row:
        if (size := (_count(cell, "rows-spanned"), _count(cell, "columns-spanned"))) != (1, 1):
            yield Merge(range(number, number + size[0]), range(column, column + size[1]))
        column += _count(cell, "columns-repeated")


def worksheets(source: Source) -> list[Worksheet]:
    styles, found = Styles(), list[Worksheet]()
    merges: list[Merge] = []
    row, column = 1, 0
    try:
        for part in [name for name in ("styles.xml", "content.xml") if name in source.parts]:
            for element in _elements(source, part):
                if element.tag in _STYLE_LISTS:
                    styles.add(element)
                elif element.tag == _SHEET:
                    merges, row, column = [], 1, 0
                    rows = partial(_rows, source, styles, len(found) + 1)
                    is_hidden = styles.hides_sheet(element.get(f"{TABLE}style-name", ""))
                    found.append(Worksheet(element.get(f"{TABLE}name", ""), rows, is_hidden, merges=merges))
                elif element.tag == _COLUMN:
                    first, column = column, min(column + _count(element, "columns-repeated"), MAX_COLUMNS)
                    if _is_hidden(element):
                        hidden = found[-1].hidden_columns.union(range(max(first, 0), column))
                        found[-1] = replace(found[-1], hidden_columns=hidden)
                else:
                    merges += _merges(element, row)
                    row += _count(element, "rows-repeated")
                    if any(inner.tag != f"{TEXT}p" for cell in element for inner in cell):
                        found[-1] = replace(found[-1], has_drawings=True)
    except _DAMAGE as error:
        raise UserError(_DAMAGED) from error
    return found


def sheets(source: Source) -> list[Sheet]:
    return workbooks.sheets(worksheets(source), source.expected)
