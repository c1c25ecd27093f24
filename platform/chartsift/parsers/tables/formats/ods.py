"""OpenDocument spreadsheets."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element, ParseError

from chartsift.errors import UserError
from chartsift.parsers.archives import open_office, parse_part
from chartsift.parsers.rows import InputFile
from chartsift.parsers.tables import workbooks
from chartsift.parsers.tables.grids import MAX_COLUMNS
from chartsift.parsers.tables.ods_styles import OFFICE, TABLE, TEXT, OdsStyles
from chartsift.parsers.tables.workbooks import EMPTY, Cell, CellFont, CellRow, MergedCells, Worksheet

MAX_SPACES = 1000
_MARKS = {f"{TEXT}s": " ", f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}
_SHEET, _COLUMN, _ROW = (f"{TABLE}table{name}" for name in ("", "-column", "-row"))
_STYLE_NAME, _DEFAULT_STYLE, _FORMULA = (TABLE + name for name in ("style-name", "default-cell-style-name", "formula"))
_COLUMNS_REPEATED, _ROWS_REPEATED = (f"{TABLE}number-{name}-repeated" for name in ("columns", "rows"))
_COLUMNS_SPANNED, _ROWS_SPANNED = (f"{TABLE}number-{name}-spanned" for name in ("columns", "rows"))
_TYPE, _VALUE = f"{OFFICE}value-type", f"{OFFICE}value"
_DATE, _BOOLEAN, _STRING = (f"{OFFICE}{name}-value" for name in ("date", "boolean", "string"))
_PARAGRAPH = f"{TEXT}p"
_MORE_THAN_A_NUMBER = re.compile(r"0[\d-]+|[^\W\d]+")
_STYLE_LISTS = (f"{OFFICE}font-face-decls", f"{OFFICE}styles", f"{OFFICE}automatic-styles")
_DAMAGE = (ParseError, ValueError, LookupError, ArithmeticError, RecursionError)
_DAMAGED = "The spreadsheet is damaged or locked with a password. Save it again."


def recognises(source: InputFile) -> bool:
    return "content.xml" in source.parts and (b"opendocument.spreadsheet" in source.head or source.suffix == ".ods")


def _elements(source: InputFile, part: str) -> Iterator[Element]:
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


def _is_hidden(element: Element) -> bool:
    return element.get(f"{TABLE}visibility", "visible") != "visible"


def _runs(element: Element, font: CellFont, styles: OdsStyles) -> Iterator[tuple[CellFont, str]]:
    font = styles.font(element.get(f"{TEXT}style-name", ""), font)
    yield font, _MARKS.get(element.tag, "") * min(int(element.get(f"{TEXT}c", 1)), MAX_SPACES) + (element.text or "")
    for child in element:
        yield from _runs(child, font, styles)
        yield font, child.tail or ""


def _cell(cell: Element, style: str, styles: OdsStyles) -> Cell:
    stated = cell.attrib
    font, code = styles.of_cell(stated.get(_STYLE_NAME, style))
    if len(cell) == 1 and cell[0].tag == _PARAGRAPH and not len(cell[0]) and not cell[0].attrib:
        runs = [(font, shown := cell[0].text or "")]
    else:
        runs = [run for line in cell.iterfind(_PARAGRAPH) for run in [(font, "\n"), *_runs(line, font, styles)]][1:]
        shown = "".join([text for _, text in runs])
    kind, number = stated.get(_TYPE), stated.get(_VALUE)
    if _FORMULA in stated:
        if shown.startswith(("#", "Err:")):  # An error may be stored with the value 0.
            return Cell(shown)
        if not runs and (not kind or number == "0"):
            return workbooks.UNCALCULATED
    if number:
        # What is shown may be rounded. Without a format, it is used only where it says more than the number.
        if code or not shown or (kind == "float" and not _MORE_THAN_A_NUMBER.fullmatch(shown)):
            return workbooks.number_cell(float(number), code or ("0%" if kind == "percentage" else ""), font)
    elif _DATE in stated:
        runs = [(font, workbooks.iso_date(stated[_DATE]))]
    elif _BOOLEAN in stated:
        runs = [(font, stated[_BOOLEAN])]
    return workbooks.text_cell(runs or [(font, stated.get(_STRING, ""))])


def _cells(row: Element, column_styles: list[str], styles: OdsStyles) -> list[Cell]:
    cells: list[Cell] = []
    width, row_style = 0, row.get(_DEFAULT_STYLE)
    for element in row:
        repeats = int(element.get(_COLUMNS_REPEATED, 1))
        style = row_style or (column_styles[width] if width < len(column_styles) else "")
        if (cell := _cell(element, style, styles)) != EMPTY:
            workbooks.check_size(0, width + repeats)
            cells += [EMPTY] * (width - len(cells)) + [cell] * repeats
        width += repeats
    return cells


def _rows(source: InputFile, styles: OdsStyles, sheet_number: int) -> Iterator[CellRow]:
    sheets_begun, number = 0, 1
    column_styles: list[str] = []
    try:
        for element in _elements(source, "content.xml"):
            if (sheets_begun := sheets_begun + (element.tag == _SHEET)) > sheet_number:
                return
            if sheets_begun == sheet_number and element.tag == _COLUMN:
                repeats = min(int(element.get(_COLUMNS_REPEATED, 1)), MAX_COLUMNS - len(column_styles))
                column_styles += [element.get(_DEFAULT_STYLE, "")] * repeats
            elif sheets_begun == sheet_number and element.tag == _ROW:
                repeats = int(element.get(_ROWS_REPEATED, 1))
                if cells := _cells(element, column_styles, styles):
                    workbooks.check_size(number + repeats - 1, 0)
                    yield from (CellRow(number + repeat, cells, _is_hidden(element)) for repeat in range(repeats))
                number += repeats
    except _DAMAGE as error:
        raise UserError(_DAMAGED) from error


def _merges(row: Element, number: int) -> Iterator[MergedCells]:
    column = 0
    for cell in row:
        if (size := (int(cell.get(_ROWS_SPANNED, 1)), int(cell.get(_COLUMNS_SPANNED, 1)))) != (1, 1):
            yield MergedCells(range(number, number + size[0]), range(column, column + size[1]))
        column += int(cell.get(_COLUMNS_REPEATED, 1))


def worksheets(source: InputFile) -> list[Worksheet]:
    styles, found = OdsStyles(), list[Worksheet]()
    merges: list[MergedCells] = []
    row, column = 1, 0
    try:
        for part in [name for name in ("styles.xml", "content.xml") if name in source.parts]:
            for element in _elements(source, part):
                if element.tag in _STYLE_LISTS:
                    styles.add(element)
                elif element.tag == _SHEET:
                    merges, row, column = [], 1, 0
                    rows = partial(_rows, source, styles, len(found) + 1)
                    is_hidden = styles.hides_sheet(element.get(_STYLE_NAME, ""))
                    found.append(Worksheet(element.get(f"{TABLE}name", ""), rows, is_hidden, merges=merges))
                elif element.tag == _COLUMN:
                    first, column = column, min(column + int(element.get(_COLUMNS_REPEATED, 1)), MAX_COLUMNS)
                    if _is_hidden(element):
                        hidden = found[-1].hidden_columns.union(range(max(first, 0), column))
                        found[-1] = replace(found[-1], hidden_columns=hidden)
                else:
                    merges += _merges(element, row)
                    row += int(element.get(_ROWS_REPEATED, 1))
                    if any(inner.tag != _PARAGRAPH for cell in element for inner in cell):
                        found[-1] = replace(found[-1], has_drawings=True)
    except _DAMAGE as error:
        raise UserError(_DAMAGED) from error
    return found
