"""Excel and OpenDocument. A new workbook is built from the cells that stay.

So nothing that the old one hid comes along. Each row keeps its number.
"""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from chartsift.apps.documents.reading.records import archives, grids
from chartsift.apps.documents.reading.records.formats import ods, xls, xlsx
from chartsift.apps.documents.reading.records.rows import BadRow, Source
from chartsift.workflows.erasure.cutting.cut import MENTIONS, Cut
from chartsift.workflows.erasure.cutting.rows import Line, staying_lines

LONGEST_TITLE = 31
_CONTROL = re.compile("[\0-\x08\x0b-\x1f]")
_NOT_IN_A_TITLE = re.compile(r"[\\*?:/\[\]]")
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_LOOKS = ("xl/theme/", "xl/styles.xml")  # Their colours and sizes are numbers of six digits.
_CELLS = re.compile(rb"(?s)<(\w+:)?sheetData>.*</(\w+:)?sheetData>")

Comments = dict[int, dict[int, Any]]
"""By row, and then by column."""


def cut_xlsx(cut: Cut, source: Source, out: Path) -> None:
    old, formulas = xlsx.open_book(source)
    book = _new_book()
    for sheet in old.worksheets:
        with xlsx.reporting_damage():
            comments = _comments(source, sheet)
        _add_sheet(cut, book, sheet.title, _typed_lines(sheet, formulas), comments).sheet_state = sheet.sheet_state
    _finish(cut, book, source, out)


def cut_xls(cut: Cut, source: Source, out: Path) -> None:
    old, book = xls.open_book(source), _new_book()
    for sheet in old.sheets():
        _add_sheet(cut, book, sheet.name, _text_lines(xls.lines_of(old, sheet)), {})
    _finish(cut, book, source, out)


def cut_ods(cut: Cut, source: Source, out: Path) -> None:
    book = _new_book()
    for name, lines in groupby(cut.readable(ods.all_lines(source)), itemgetter(0)):
        _add_sheet(cut, book, name, _text_lines(map(itemgetter(1), lines)), {})
    _finish(cut, book, source, out)


def _text_lines(lines: grids.Lines) -> Iterator[Line]:
    return (Line(*line, written={}) for line in lines if not isinstance(line, BadRow))


def _typed_lines(sheet: Any, formulas: Any) -> Iterator[Line]:
    """`written` has each cell that is no text, with the text that it shows."""
    with xlsx.reporting_damage():
        for number, cells, written in xlsx.cells_of(sheet, formulas):
            values = [xlsx.text_of(cell) for cell in cells]
            typed = {place: cell for place, cell in enumerate(cells) if not isinstance(cell.value, str | None)}
            for place, (cell, formula) in enumerate(zip(cells, written, strict=False)):
                if xlsx.is_uncalculated(cell, formula) and isinstance(formula.value, str):
                    values[place], typed[place] = formula.value, formula
            yield Line(number, values, {place: (cell, values[place]) for place, cell in typed.items()})


def _comments(source: Source, sheet: Any) -> Comments:
    from openpyxl.comments.comment_sheet import CommentSheet
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.xml.constants import COMMENTS_NS
    from openpyxl.xml.functions import fromstring

    found: Comments = {}
    if (links := get_rels_path(sheet._worksheet_path)) in source.parts:
        with archives.open_office(source.path) as archive:
            for link in get_dependents(archive, links).find(COMMENTS_NS):
                for place, comment in CommentSheet.from_tree(fromstring(archive.read(link.target))).comments:
                    row, column = coordinate_to_tuple(place)
                    found.setdefault(row, {})[column - 1] = comment
    return found


def _new_book() -> Any:
    import openpyxl

    return openpyxl.Workbook(write_only=True)


def _add_sheet(cut: Cut, book: Any, name: str, lines: Iterable[Line], comments: Comments) -> Any:
    (title,) = cut.without_mentions([name])
    sheet, last = book.create_sheet(_NOT_IN_A_TITLE.sub(" ", title)[:LONGEST_TITLE]), 0
    for line in staying_lines(cut, name, lines, ragged=True):
        if not line.is_blank:
            for _ in range(line.number - last - 1):
                sheet.append([])
            sheet.append(list(_cells(cut, sheet, line, comments.get(line.number, {}))))
            last = line.number
    return sheet


def _cells(cut: Cut, sheet: Any, line: Line, comments: dict[int, Any]) -> Iterator[Any]:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.comments import Comment

    beyond = max(comments, default=0) + 1 - len(line.values)  # A cell that has only a comment is not stored.
    for place, text in enumerate(line.values + [""] * beyond):
        cell, (old, shown) = WriteOnlyCell(sheet), line.written.get(place, (None, None))
        if shown == text:
            cell.value = old.value
            cell.number_format = cut.marks.removed_from(old.number_format or "General")
        elif text:
            # Set the usual way, a text that starts with = would become a formula, and a long one be cut short.
            cell._value, cell.data_type = _CONTROL.sub(lambda mark: f"_x{ord(mark[0]):04X}_", text), "s"
        if (comment := comments.get(place)) and place not in line.emptied:
            cell.comment = Comment(*cut.without_mentions([comment.text or "", comment.author or ""]))
        yield cell


def _finish(cut: Cut, book: Any, source: Source, out: Path) -> None:
    book.save(out)
    if not cut.holds_them and any(map(cut.marks.are_in, _hidden_texts(source))):
        cut.tally[MENTIONS] += 1


def _hidden_texts(source: Source) -> Iterator[str]:
    """A pivot cache, a defined name, a property or a string that no cell uses any longer."""
    if not source.parts:
        content = source.path.read_bytes()
        yield from (content.decode("latin-1"), *(content[start:].decode("utf-16-le", "ignore") for start in (0, 1)))
        return
    with archives.open_office(source.path) as archive:
        for name in (name for name in source.parts if not name.startswith(_LOOKS)):
            part = archive.read(name)
            yield html.unescape(
                (_CELLS.sub(b"", part) if _SHEET_PART.fullmatch(name) else part).decode(errors="ignore")
            )
