"""Excel and OpenDocument. A new workbook is built from the cells that stay.

So no cache or unused string comes along. Each row keeps its number, and what was hidden stays hidden.
"""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chartsift.apps.erasure.owners import Whose
from chartsift.parsers import archives
from chartsift.parsers.erasure import MENTIONS, FileErasure
from chartsift.parsers.rows import Source
from chartsift.parsers.tables import workbooks
from chartsift.parsers.tables.formats import xlsx
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.number_formats import format_number
from chartsift.parsers.tables.row_filter import Line, staying_lines
from chartsift.parsers.tables.workbooks import EMPTY, Cell, Worksheet

LONGEST_TITLE = 31
_CONTROL = re.compile("[\0-\x08\x0b-\x1f]")
_NOT_IN_A_TITLE = re.compile(r"[\\*?:/\[\]]")
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_LOOKS = ("xl/theme/", "xl/styles.xml")  # Their colours and sizes are numbers of six digits.
_CELLS = re.compile(rb"(?s)<(\w+:)?sheetData>.*</(\w+:)?sheetData>")

Comments = dict[int, dict[int, Any]]
"""By row, and then by column."""


def cut_workbook(read: Callable[[Source], list[Worksheet]], cut: FileErasure, source: Source, out: Path) -> None:
    import openpyxl
    from openpyxl.utils.datetime import MAC_EPOCH

    book = openpyxl.Workbook(write_only=True)
    for sheet in read(source):
        if sheet.is_1904:
            book.epoch = MAC_EPOCH
        _add_sheet(cut, book, sheet, _comments(source, sheet))
    _finish(cut, book, source, out)


def _lines(cut: FileErasure, sheet: Worksheet) -> Iterator[Line]:
    for row in workbooks.rows_with_merges(sheet, frozenset(map(header_key, cut.roles.used_columns))):
        # What is unseen beside other text is not copied, but a mention in it is a reason to write the file again.
        cut.tally[MENTIONS] += any(cut.marks.are_in(cell.unseen) for cell in row.cells if cell.unseen and cell.text)
        yield Line(row.number, [_text(cut, cell) for cell in row.cells], row)


def _text(cut: FileErasure, cell: Cell) -> str:
    # Earlier releases filed a record number without the text that its format adds.
    plain = "" if cell.value is None else format_number(cell.value, "")
    if plain and plain != cell.text and plain in cell.text and cell.text not in cut.owners.others_keys:
        return next((one for one in (cell.text, plain) if cut.owners.of_person(one, "") is Whose.THEIRS), cell.text)
    return cell.text or cell.unseen or cell.uncalculated_formula


def _comments(source: Source, sheet: Worksheet) -> Comments:
    from openpyxl.comments.comment_sheet import CommentSheet
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.xml.functions import fromstring

    found: Comments = {}
    if sheet.comments_part:
        with xlsx.opened(source.path) as archive:
            for place, comment in CommentSheet.from_tree(fromstring(archive.read(sheet.comments_part))).comments:
                row, column = coordinate_to_tuple(place)
                found.setdefault(row, {})[column - 1] = comment
    return found


def _add_sheet(cut: FileErasure, book: Any, old: Worksheet, comments: Comments) -> None:
    from openpyxl.utils import get_column_letter

    (title,) = cut.without_mentions([old.name])
    sheet, last = book.create_sheet(_NOT_IN_A_TITLE.sub(" ", title)[:LONGEST_TITLE]), 0
    sheet.sheet_state = "hidden" if old.is_hidden else "visible"
    for column in old.hidden_columns:
        sheet.column_dimensions[get_column_letter(column + 1)].hidden = True
    for line in staying_lines(cut, old.name, _lines(cut, old), ragged=True):
        if not line.is_blank:
            for _ in range(line.number - last - 1):
                sheet.append([])
            last = max(line.number, last + 1)
            if line.written.is_hidden:
                sheet.row_dimensions[last].hidden = True
            sheet.append(list(_cells(cut, sheet, line, comments.get(line.number, {}))))


def _cells(cut: FileErasure, sheet: Any, line: Line, comments: dict[int, Any]) -> Iterator[Any]:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.comments import Comment
    from openpyxl.styles import Font

    beyond = max(comments, default=0) + 1 - len(line.values)  # A cell that has only a comment is not stored.
    for place, (text, old) in enumerate(
        zip(line.values + [""] * beyond, line.written.cells + [EMPTY] * beyond, strict=True)
    ):
        cell = WriteOnlyCell(sheet)
        if old.value is not None and text == _text(cut, old):
            cell.value, cell.number_format = old.value, cut.marks.removed_from(old.number_format or "General")
        elif text and text == old.uncalculated_formula:
            cell.value = text
        elif text:
            # Set the usual way, a text that starts with = would become a formula, and a long one be cut short.
            cell._value, cell.data_type = _CONTROL.sub(lambda mark: f"_x{ord(mark[0]):04X}_", text), "s"
        if old.unseen and not old.text:
            cell.font = Font(strike=True)
        if (comment := comments.get(place)) and place not in line.emptied:
            cell.comment = Comment(*cut.without_mentions([comment.text or "", comment.author or ""]))
        yield cell


def _finish(cut: FileErasure, book: Any, source: Source, out: Path) -> None:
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
