"""Excel workbooks.

The XML is read here, since openpyxl's streaming mode gives neither hidden rows nor merged cells, nor a formula together
with its value.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from chartsift.errors import UserError
from chartsift.parsers.archives import DAMAGE, is_on, open_office, parse_part, setting
from chartsift.parsers.rows import InputFile
from chartsift.parsers.tables import workbooks
from chartsift.parsers.tables.grids import MAX_COLUMNS, as_shown
from chartsift.parsers.tables.number_formats import built_in_format
from chartsift.parsers.tables.workbooks import EMPTY, Cell, CellFont, CellRow, MergedCells, Worksheet

WORKBOOK = "xl/workbook.xml"
_TRUE = ("1", "true")
# Excel writes a control character, such as a carriage return, as _x000D_, and the underscore of such a text as _x005F_.
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})["']\s*/?>""")

Runs = list[tuple[CellFont | None, str]]
"""A run without a font has the cell's."""


def recognises(source: InputFile) -> bool:
    return WORKBOOK in source.parts


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with open_office(path) as archive:
        try:
            yield archive
        except (SyntaxError, ValueError, LookupError, TypeError, ArithmeticError, OSError, *DAMAGE) as error:
            raise UserError("The Excel file is damaged. Open it in Excel, and save it again.") from error


def _links(archive: zipfile.ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The type and name of each part that this one refers to, by the id of the link."""
    folder, name = posixpath.split(part)
    if (links := f"{folder}/_rels/{name}.rels") not in archive.NameToInfo:
        return {}
    return {
        link.attrib["Id"]: (
            posixpath.basename(link.attrib["Type"]),
            posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"])).lstrip("/"),
        )
        for link in fromstring(archive.read(links))
    }


def _font(element: Element) -> CellFont:
    name, position = setting(element, "{*}name") or setting(element, "{*}rFont"), setting(element, "{*}vertAlign")
    return CellFont(name, is_on(element.find("{*}strike")), "" if position == "baseline" else position)


def _styles(root: Element) -> list[tuple[str, CellFont]]:
    codes = {one.get("numFmtId"): one.get("formatCode") for one in root.iterfind("{*}numFmts/{*}numFmt")}
    fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts/{*}font"))))
    return [
        (
            codes.get(style.get("numFmtId")) or built_in_format(int(style.get("numFmtId", 0))),
            fonts.get(int(style.get("fontId", 0)), CellFont()),
        )
        for style in root.iterfind("{*}cellXfs/{*}xf")
    ]


def _unescaped(text: str | None) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if text and "_x" in text else text or ""


@cache
def _column(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError("Not a column.")
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("@"), letters, 0) - 1


def _merges(archive: zipfile.ZipFile, part: str) -> list[MergedCells]:
    """They are listed after the cells. Searching the bytes is far quicker than parsing those twice."""
    found, tail = set(), b""
    with archive.open(part) as content:
        while chunk := content.read(2**20):
            found.update(_MERGE.findall(tail + chunk))
            tail = chunk[-100:]
    return [
        MergedCells(range(int(top), int(bottom) + 1), range(_column(left.decode()), _column(right.decode()) + 1))
        for left, top, right, bottom in sorted(found)
    ]


class _Workbook:
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path, self.root = path, fromstring(archive.read(WORKBOOK))
        self.namespace = self.root.tag.removesuffix("workbook")
        self.value_tag, self.formula_tag, self.inline_tag = (self.namespace + name for name in ("v", "f", "is"))
        self.links = _links(archive, WORKBOOK)
        self.is_1904 = setting(self.root, "{*}workbookPr", "date1904") in _TRUE
        # A program that writes formulas without working them out may store 0, and leave the rest to Excel.
        calculation = self.root.find("{*}calcPr")
        self.is_calculated = calculation is not None and calculation.get("fullCalcOnLoad") not in _TRUE
        parts = {kind: part for kind, part in self.links.values() if part in archive.NameToInfo}
        self.styles = dict(enumerate(_styles(fromstring(archive.read(parts["styles"]))) if "styles" in parts else ()))
        self.strings: list[Runs | str] = []
        if "sharedStrings" in parts:
            self.strings = [self._runs(item) for item in self._elements(archive, parts["sharedStrings"], "si")]

    def _elements(self, archive: zipfile.ZipFile, part: str, name: str) -> Iterator[Element]:
        tag = self.namespace + name
        for _, element in parse_part(archive, part, "end"):
            if element.tag == tag:
                yield element
                element.clear()

    def _runs(self, item: Element) -> Runs | str:
        """Plain text is kept as it is, which takes less memory."""
        runs: Runs = []
        for child in item:
            if child.tag == f"{self.namespace}t":
                runs.append((None, _unescaped(child.text)))
            elif child.tag == f"{self.namespace}r":
                font = child.find("{*}rPr")
                runs.append((None if font is None else _font(font), _unescaped(child.findtext("{*}t"))))
        return runs[0][1] if len(runs) == 1 and not runs[0][0] else runs

    def worksheets(self, archive: zipfile.ZipFile) -> Iterator[Worksheet]:
        for entry in self.root.iterfind("{*}sheets/{*}sheet"):
            link = next((value for name, value in entry.items() if name.endswith("}id")), "")
            kind, part = self.links.get(link, ("", ""))
            if kind == "worksheet":
                hidden_columns, about_rows = self._layout(archive, part)
                links = dict(_links(archive, part).values())
                yield Worksheet(
                    entry.attrib["name"],
                    partial(self._rows, part),
                    is_hidden=entry.get("state", "visible") != "visible",
                    hidden_columns=hidden_columns,
                    merges=_merges(archive, part),
                    has_drawings="comments" in links or "drawing" in links,
                    about_rows=about_rows,
                    is_1904=self.is_1904,
                    comments_part=links.get("comments", ""),
                )

    def _layout(self, archive: zipfile.ZipFile, part: str) -> tuple[frozenset[int], int]:
        """The hidden columns, and the number of rows that the sheet claims to have."""
        hidden: set[int] = set()
        last_row = 0
        for _, element in parse_part(archive, part, "start"):
            name = element.tag.removeprefix(self.namespace)
            if name == "sheetData":
                break
            if name == "dimension" and (last := re.search(r"\d{1,7}$", element.get("ref", ""))):
                last_row = int(last[0])
            elif name == "col" and _is_hidden(element, "width"):
                first = max(int(element.attrib["min"]), 1)
                hidden.update(range(first - 1, min(int(element.attrib["max"]), MAX_COLUMNS)))
        return frozenset(hidden), last_row

    def _rows(self, part: str) -> Iterator[CellRow]:
        number = 0
        with opened(self.path) as archive:
            for row in self._elements(archive, part, "row"):
                number = int(float(row.get("r", number + 1)))
                cells: list[Cell] = []
                column = -1
                for element in row:
                    column = _column(place.rstrip("0123456789")) if (place := element.get("r")) else column + 1
                    if len(element):
                        cells += [EMPTY] * (column + 1 - len(cells))
                        cells[column] = self._cell(element)
                workbooks.check_size(number, len(cells))
                yield CellRow(number, cells, _is_hidden(row, "ht"))

    def _cell(self, element: Element) -> Cell:
        kind, value = element.get("t", "n"), element.findtext(self.value_tag)
        code, font = self.styles.get(int(element.get("s") or 0)) or ("", CellFont())
        formula = element.findtext(self.formula_tag)
        inline = element.find(self.inline_tag)
        if formula is not None and inline is None:
            is_missing = value is None or (not value and kind != "str")
            if is_missing or (not self.is_calculated and value in ("0", "0.0")):
                return Cell(uncalculated_formula=f"={formula}") if formula else workbooks.UNCALCULATED
        if inline is not None:
            runs = self._runs(inline)
        elif not value:
            return EMPTY
        elif kind == "n":
            number = int(value) if value.isdecimal() else float(value)
            return workbooks.number_cell(number, code, font, self.is_1904)
        elif kind == "s":
            runs = self.strings[int(value)]
        elif kind == "b":
            runs = as_shown(value in _TRUE)
        elif kind == "d":
            runs = workbooks.iso_date(value)
        else:
            runs = _unescaped(value)
        if isinstance(runs, str):
            return workbooks.text_cell([(font, runs)], code)
        return workbooks.text_cell([(own or font, text) for own, text in runs], code)


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in _TRUE or element.get(size) == "0"


def worksheets(source: InputFile) -> list[Worksheet]:
    with opened(source.path) as archive:
        return list(_Workbook(source.path, archive).worksheets(archive))
