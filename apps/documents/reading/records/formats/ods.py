"""OpenDocument spreadsheets."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from chartsift.apps.documents.reading.records import grids
from chartsift.apps.documents.reading.records.archives import open_office
from chartsift.apps.documents.reading.records.rows import Sheet, Source
from chartsift.errors import UserError

MAX_ROWS = 1_048_576
MAX_SPACES = 1000
_TABLE, _TEXT, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "text", "office")
)
_MARKS = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}


def recognises(source: Source) -> bool:
    return "content.xml" in source.parts and (b"opendocument.spreadsheet" in source.head or source.suffix == ".ods")


def _words(element: Element) -> str:
    mark = _MARKS.get(element.tag, "") * min(int(element.get(f"{_TEXT}c", 1)), MAX_SPACES)
    return mark + (element.text or "") + "".join(_words(child) + (child.tail or "") for child in element)


def _text(cell: Element) -> str:
    if date := cell.get(f"{_OFFICE}date-value"):
        return date.removesuffix("T00:00:00").replace("T", " ")
    shown = "\n".join(map(_words, cell.iterfind(f"{_TEXT}p")))
    if cell.get(f"{_OFFICE}value-type") == "float" and not (shown.startswith("0") and shown.replace("-", "").isdigit()):
        return cell.get(f"{_OFFICE}value", shown)  # What is shown may be rounded.
    return cell.get(f"{_OFFICE}boolean-value", shown)


def _cells(row: Element) -> list[str]:
    cells: list[str] = []
    width = 0
    for cell in row:
        repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if text := _text(cell):
            if width + repeats > grids.MAX_COLUMNS:
                raise UserError(f"A row has more than {grids.MAX_COLUMNS:,} cells, which is the limit.")
            cells += [""] * (width - len(cells)) + [text] * repeats
        width += repeats
    return cells


def all_lines(source: Source) -> Iterator[tuple[str, grids.Line]]:
    name, number = "", 1
    parents: list[Element] = []
    with open_office(source.path) as archive, archive.open("content.xml") as content:
        try:
            for event, element in iterparse(content, ("start", "end")):
                if event == "start":
                    parents.append(element)
                    if element.tag == f"{_TABLE}table":
                        name, number = element.get(f"{_TABLE}name", ""), 1
                elif parents.pop().tag == f"{_TABLE}table-row":
                    repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
                    if cells := _cells(element):
                        if number + repeats - 1 > MAX_ROWS:
                            raise UserError(f"A sheet has more than {MAX_ROWS:,} rows, which is the limit.")
                        yield from ((name, (number + repeat, cells)) for repeat in range(repeats))
                    number += repeats
                    parents[-1].remove(element)
        except (ParseError, ValueError, RecursionError) as error:
            raise UserError("The spreadsheet is damaged or locked with a password. Save it again.") from error


def sheets(source: Source) -> list[Sheet]:
    def lines(name: str) -> grids.Lines:
        return (line for sheet, line in all_lines(source) if sheet == name)

    return [
        found
        for name, start in groupby(all_lines(source), itemgetter(0))
        for found in grids.sheet_of(
            name, partial(lines, name), source.expected, ragged=True, start=map(itemgetter(1), start)
        )
    ]
