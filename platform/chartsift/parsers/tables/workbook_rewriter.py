"""Rewrites Excel and OpenDocument files as a new workbook, so that no cache or unused string is copied.

Rows keep their numbers, and hidden rows, columns and sheets stay hidden.
"""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from chartsift.parsers import archives
from chartsift.parsers.erasure import MENTIONS, FileErasure, Owner
from chartsift.parsers.rows import InputFile
from chartsift.parsers.tables import workbooks
from chartsift.parsers.tables.formats import xlsx
from chartsift.parsers.tables.headers import header_key
from chartsift.parsers.tables.number_formats import format_number
from chartsift.parsers.tables.row_filter import TableLine, kept_lines
from chartsift.parsers.tables.workbooks import EMPTY, Cell, Worksheet

LONGEST_TITLE = 31
_CONTROL = re.compile("[\0-\x08\x0b-\x1f]")
_NOT_IN_A_TITLE = re.compile(r"[\\*?:/\[\]]")
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_STYLE_PARTS = ("xl/theme/", "xl/styles.xml")  # Their colours and sizes can look like record numbers.
_CELLS = re.compile(rb"(?s)<(\w+:)?sheetData>.*</(\w+:)?sheetData>")

Comments = dict[int, dict[int, Any]]
"""By row, and then by column."""


def rewrite_workbook(
    read: Callable[[InputFile], list[Worksheet]], erasure: FileErasure, source: InputFile, out: Path
) -> None:
    import openpyxl
    from openpyxl.utils.datetime import MAC_EPOCH

    book = openpyxl.Workbook(write_only=True)
    for sheet in read(source):
        if sheet.is_1904:
            book.epoch = MAC_EPOCH
        _add_sheet(erasure, book, sheet, _comments(source, sheet))
    book.save(out)
    if not erasure.found_patient and any(map(erasure.mentions.are_in, _hidden_texts(source))):
        erasure.counts[MENTIONS] += 1


def _lines(erasure: FileErasure, sheet: Worksheet) -> Iterator[TableLine]:
    for row in workbooks.rows_with_merges(sheet, frozenset(map(header_key, erasure.roles.used_columns))):
        # Hidden text in a cell is not copied, but a mention in it means that the file must be rewritten.
        unseen = (cell.unseen for cell in row.cells if cell.unseen and cell.text)
        erasure.counts[MENTIONS] += any(map(erasure.mentions.are_in, unseen))
        yield TableLine(row.number, [_text(erasure, cell) for cell in row.cells], row)


def _text(erasure: FileErasure, cell: Cell) -> str:
    # Older releases imported a record number without the prefix that its number format adds.
    plain = "" if cell.value is None else format_number(cell.value, "")
    if plain and plain != cell.text and plain in cell.text and cell.text not in erasure.owners.others_keys:
        theirs = (one for one in (cell.text, plain) if erasure.owners.of_person(one, "") is Owner.ERASED_PATIENT)
        return next(theirs, cell.text)
    return cell.text or cell.unseen or cell.uncalculated_formula


def _comments(source: InputFile, sheet: Worksheet) -> Comments:
    from openpyxl.comments.comment_sheet import CommentSheet
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.xml.functions import fromstring

    found: Comments = {}
    if sheet.comments_part:
        with xlsx.opened(source.path) as archive:
            for address, comment in CommentSheet.from_tree(fromstring(archive.read(sheet.comments_part))).comments:
                row, column = coordinate_to_tuple(address)
                found.setdefault(row, {})[column - 1] = comment
    return found


def _add_sheet(erasure: FileErasure, book: Any, old: Worksheet, comments: Comments) -> None:
    from openpyxl.utils import get_column_letter

    (title,) = erasure.without_mentions([old.name])
    sheet, last = book.create_sheet(_NOT_IN_A_TITLE.sub(" ", title)[:LONGEST_TITLE]), 0
    sheet.sheet_state = "hidden" if old.is_hidden else "visible"
    for column in old.hidden_columns:
        sheet.column_dimensions[get_column_letter(column + 1)].hidden = True
    for line in kept_lines(erasure, old.name, _lines(erasure, old), ragged=True):
        if not line.is_blank:
            for _ in range(line.number - last - 1):
                sheet.append([])
            last = max(line.number, last + 1)
            if line.written.is_hidden:
                sheet.row_dimensions[last].hidden = True
            sheet.append(list(_cells(erasure, sheet, line, comments.get(line.number, {}))))


def _cells(erasure: FileErasure, sheet: Any, line: TableLine, comments: dict[int, Any]) -> Iterator[Any]:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.comments import Comment
    from openpyxl.styles import Font

    beyond = max(comments, default=0) + 1 - len(line.values)  # A cell that has only a comment is not stored.
    texts, originals = line.values + [""] * beyond, line.written.cells + [EMPTY] * beyond
    for index, (text, old) in enumerate(zip(texts, originals, strict=True)):
        cell = WriteOnlyCell(sheet)
        if old.value is not None and text == _text(erasure, old):
            cell.value, cell.number_format = old.value, erasure.mentions.removed_from(old.number_format or "General")
        elif text and text == old.uncalculated_formula:
            cell.value = text
        elif text:
            # Through `cell.value`, a text that starts with = would become a formula, and a long one be truncated.
            cell._value, cell.data_type = _CONTROL.sub(lambda mark: f"_x{ord(mark[0]):04X}_", text), "s"
        if old.unseen and not old.text:
            cell.font = Font(strike=True)
        if (comment := comments.get(index)) and index not in line.emptied:
            cell.comment = Comment(*erasure.without_mentions([comment.text or "", comment.author or ""]))
        yield cell


def _hidden_texts(source: InputFile) -> Iterator[str]:
    """Text outside the cells: pivot caches, defined names, properties and unused shared strings."""
    if not source.parts:
        content = source.path.read_bytes()
        yield from (content.decode("latin-1"), *(content[start:].decode("utf-16-le", "ignore") for start in (0, 1)))
        return
    with archives.open_office(source.path) as archive:
        for name in (name for name in source.parts if not name.startswith(_STYLE_PARTS)):
            part = _CELLS.sub(b"", archive.read(name)) if _SHEET_PART.fullmatch(name) else archive.read(name)
            yield html.unescape(part.decode(errors="ignore"))
