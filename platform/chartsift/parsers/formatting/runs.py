"""Turns formatted runs into plain text, alike for Word, RTF and HTML.

What a reader cannot see is left out, and so is struck text. What changes the meaning is kept.
"""

import math
import re
from enum import StrEnum
from functools import lru_cache
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from chartsift.parsers.decoding import clean
from chartsift.parsers.parsed_text import ParsedText
from chartsift.text.typography import UNKNOWN, subscript, superscript, symbol_text

Color = tuple[int, int, int]
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
TICKED, UNTICKED = "☒", "☐"
# Becomes a space where it keeps two words or numbers apart, and disappears elsewhere.
GAP = "\u2063"

_NEEDED_GAP = re.compile(rf"(?<=[^\s(\[=−{GAP}-]){GAP}++(?=[^\s.,;:)\]]|[.,]\d)")
_BLANK = " \xa0\u2002" + GAP
_WHITE_SPACE = re.compile(r"\s+")
_PRIVATE_USE = re.compile("[\ue000-\uf8ff]")
# Sizes are in points. Converters from PDF shift ordinary text by a point or so.
_LEAST_SHIFT = 2
_LARGEST_UNREADABLE_SIZE = 1
_LOGO_WIDTH, _LOGO_HEIGHT = 220, 110
_LONGEST_MARK = 3
_MOST_CELL_LINES = 1, 3, 12  # in a row with one, two or more cells that have text
_LABEL = re.compile(r"[^\W\d]:")
_ANY_PICTURE = "picture"


class NotRead(StrEnum):
    STRUCK = "Struck-through text was left out."
    DELETED = "Text that is marked as deleted was left out."
    HIDDEN = "Hidden or invisible text was left out."
    COMMENTS = "Comments were not read."
    PICTURES = "Pictures were not read. If they hold text, upload the file as a PDF."
    OBJECTS = "Embedded objects, such as charts or attached files, were not read."
    GENERATED = "Numbers or pictures that a style sheet adds were not read."
    SYMBOLS = "Some symbols could not be identified."
    CUT_SHORT = "The file seems to be cut short, so its end may be missing."


class Format(NamedTuple):
    """`shift` is how far the text is raised. A `color` of None is automatic, and a `background` of None is unknown.

    `is_ignored` marks what is no part of the content, such as the prompt of an unfilled control.
    """

    font: str = ""
    size: float = 10
    shift: float = 0
    color: Color | None = None
    background: Color | None = WHITE
    is_hidden: bool = False
    is_struck: bool = False
    is_deleted: bool = False
    is_ignored: bool = False

    @property
    def omission(self) -> NotRead | None:
        if self.is_deleted:
            return NotRead.DELETED
        if self.is_hidden or self.size <= _LARGEST_UNREADABLE_SIZE or _look_alike(self.color, self.background):
            return NotRead.HIDDEN
        return NotRead.STRUCK if self.is_struck else None

    @property
    def is_removed(self) -> bool:
        """Whether the text takes no room on the page."""
        return self.is_hidden or self.is_deleted


PLAIN = Format()
# The shifts of text that is declared a superscript or subscript, and not merely moved.
SUPERSCRIPT, SUBSCRIPT = math.inf, -math.inf


@lru_cache(maxsize=256)
def _look_alike(one: Color | None, other: Color | None) -> bool:
    return bool(one and other and all(abs(a - b) <= 8 for a, b in zip(one, other, strict=True)))


def hex_color(digits: str) -> Color | None:
    if not re.fullmatch(r"[0-9a-fA-F]{6}", digits):
        return None
    red, green, blue = bytes.fromhex(digits)
    return red, green, blue


class _Separator(NamedTuple):
    piece: int
    depth: int


class Writer:
    """Collects one flow of text, such as a body, a header or a text box. Tabs separate a table's cells.

    A `depth` is the number of tables around the place. `not_read` is shared by all the flows of a document.
    """

    def __init__(self, not_read: set[str] | None = None) -> None:
        self.not_read = set() if not_read is None else not_read
        self._pieces: list[str] = []
        self._runs: list[tuple[str, float]] = []
        self._text_boxes: list[str] = []
        self._has_text = self._line_has_text = self._is_after_label = False
        # A line break waits until more text follows, since none is needed at the end of a cell.
        self._break_depth: int | None = None
        self._last_cell_depth = 0
        self._separators: list[_Separator] = []  # of the rows that are not finished
        self._tables: list[list[tuple[int, int]]] = []  # the last piece of each row, and its number of cells

    def write(self, text: str, style: Format = PLAIN) -> None:
        if not text or style.is_ignored:
            return
        if omission := style.omission:
            if not text.isspace():
                self.not_read.add(omission)
                text = "" if omission == NotRead.STRUCK and " " not in text else GAP
            if style.is_removed:
                return
        text = symbol_text(style.font, text) if style.font else text
        if not text.isascii() and (UNKNOWN in text or _PRIVATE_USE.search(text)):
            self.not_read.add(NotRead.SYMBOLS)
            text = _PRIVATE_USE.sub(UNKNOWN, text)
        if text.strip(_BLANK):
            self._write_break()
            self._has_text = self._line_has_text = True
            self._is_after_label = False
        elif not text or self._break_depth is not None or (text == GAP and self._is_after_space):
            return
        self._runs.append((text, style.shift if abs(style.shift) >= _LEAST_SHIFT else 0))

    def write_words(self, text: str, style: Format = PLAIN) -> None:
        """Writes text in which any amount of white space is one space, and none at the start of a line."""
        if "  " in text or not text.isprintable():
            text = _WHITE_SPACE.sub(" ", text)
        self.write(text.lstrip() if self._is_after_space else text, style)

    def write_label(self, label: str) -> None:
        """A list item's label, which stays on one line with the item's first block."""
        if label:
            self.write(label + " ")
            self._is_after_label = True

    def write_block(self, text: str, depth: int = 0, style: Format = PLAIN) -> None:
        """The finished text of another flow, on lines of its own."""
        if text.strip():
            self.start_block(depth)
            self.write(text.strip("\n"), style)
            self.end_block(depth)

    def add_text_box(self, text: str) -> None:
        """The box follows the paragraph that anchors it, so that it does not split a sentence."""
        self._text_boxes.append(text)

    def picture(self, width: float | None, height: float | None) -> None:
        """Notes a picture, unless its size or place is that of a logo, a signature or a letterhead."""
        is_letterhead = not self._has_text and (height or 0) <= _LOGO_HEIGHT
        is_small = bool(width or height) and (width or 0) <= _LOGO_WIDTH and (height or 0) <= _LOGO_HEIGHT
        self.not_read.add(_ANY_PICTURE if is_letterhead or is_small else NotRead.PICTURES)

    def end_paragraph(self, depth: int = 0) -> None:
        """As `end_block`, but outside a table an empty paragraph is a blank line."""
        if depth:
            self.end_block(depth)
        else:
            self._write_break()
            self._separate("\n", 0)
        self._write_text_boxes(depth)

    def start_block(self, depth: int = 0) -> None:
        if not self._is_after_label:
            self.end_block(depth)

    def end_block(self, depth: int = 0) -> None:
        """Ends the line, if it has text and more follows in the same cell."""
        self._write_runs()
        if self._line_has_text and self._break_depth is None:
            self._break_depth = depth

    def end_cell(self, depth: int) -> None:
        self._write_text_boxes(depth)
        if self._break_depth is not None and self._break_depth >= depth:
            self._break_depth = None
        self._write_break()
        self._separate("\t", depth)
        self._last_cell_depth = depth

    def end_row(self, depth: int) -> None:
        self.end_block(depth - 1)
        if self._last_cell_depth == depth:
            if self._pieces[-1] == "\t":
                self._pieces[-1] = ""
                self._finish_row(depth)
            self._break_depth, self._last_cell_depth = depth - 1, 0

    def _finish_row(self, depth: int) -> None:
        """Makes the row one line, unless it only lays out the page, with long passages or tables in its cells."""
        inner = []
        while self._separators and self._separators[-1].depth >= depth:
            inner.append(self._separators.pop())
        before = self._separators[-1].piece if self._separators else -1
        ends = [piece for piece, _ in reversed(inner) if self._pieces[piece] != "\n"]
        cells = ["".join(self._pieces[start + 1 : end]) for start, end in pairwise([before, *ends])]
        if (self._tables and self._tables[-1][-1][0] > before) or _is_page_layout(cells):
            return
        if not self._tables or self._tables[-1][-1][0] != before - 1:
            self._tables.append([])
        self._pieces[before + 1 :] = ["\t".join(map(_on_one_line, cells))]
        self._tables[-1].append((before + 1, len(cells)))

    def text(self) -> str:
        self._write_text_boxes(0)
        self._write_runs()
        for rows in self._tables:
            width = max(cells for _, cells in rows)
            for piece, cells in rows:
                self._pieces[piece] += "\t" * (width - cells)
        self._tables.clear()
        return _NEEDED_GAP.sub(" ", "".join(self._pieces)).replace(GAP, "")

    @property
    def _is_after_space(self) -> bool:
        return not self._line_has_text or not self._runs or self._runs[-1][0].endswith(" ")

    def _write_text_boxes(self, depth: int) -> None:
        for text in self._text_boxes:
            self.write_block(text, depth)
        self._text_boxes.clear()

    def _write_break(self) -> None:
        if self._break_depth is not None:
            self._separate("\n", self._break_depth)
            self._break_depth = None

    def _separate(self, separator: str, depth: int) -> None:
        self._write_runs()
        if not depth:
            self._separators.clear()
        self._separators.append(_Separator(len(self._pieces), depth))
        self._pieces.append(separator)
        self._line_has_text = self._is_after_label = False

    def _write_runs(self) -> None:
        if not self._runs:
            return
        run_texts, shifts = zip(*self._runs, strict=True)
        if not any(shifts):
            self._pieces += run_texts
            self._runs.clear()
            return
        # Editors split a number into runs at will, so neighbours on one side of the line are converted together.
        sides = [list(runs) for _, runs in groupby(self._runs, lambda run: (run[1] > 0) - (run[1] < 0))]
        texts = ["", *("".join(text for text, _ in runs) for runs in sides), ""]
        for before, text, after, runs in zip(texts, texts[1:], texts[2:], sides, strict=False):
            self._pieces.append(_shifted(text, shift, before, after) if (shift := runs[0][1]) else text)
        self._runs.clear()


def _is_page_layout(cells: list[str]) -> bool:
    """Whether a cell holds a passage, or a block of labelled lines as in a letterhead."""
    most_lines = _MOST_CELL_LINES[min(len(_MOST_CELL_LINES), sum(bool(cell.strip()) for cell in cells)) - 1]
    lines = [[line for line in cell.split("\n") if line.strip()] for cell in cells]
    return any(len(cell) > most_lines or sum(bool(_LABEL.search(line)) for line in cell) > 1 for cell in lines)


def _on_one_line(cell: str) -> str:
    """A semicolon keeps two statements apart, so that a negation in one does not reach into the next."""
    lines = [line.strip(" ") for line in cell.replace("\t", " ").split("\n") if line.strip()]
    ends = (
        "; " if " " in line and line[-1].isalnum() and after[0].isupper() else " " for line, after in pairwise(lines)
    )
    return "".join(line + end for line, end in zip_longest(lines, ends, fillvalue=""))


def _shifted(text: str, shift: float, before: str, after: str) -> str:
    """Shifted text is a superscript or subscript, unless it stands alone and was moved only for layout."""
    lead = before[-2:] + text[: len(text) - len(text.lstrip())]
    is_attached = bool(lead[-1:].strip()) or (after[:1].isalnum() and not text[-1].isspace())
    is_mark = len(text.strip()) <= _LONGEST_MARK and (math.isinf(shift) or lead[-2:].rstrip(" ").isdigit())
    if not is_attached and not is_mark:
        return text
    return superscript(text) if shift > 0 else subscript(text)


def finished(text: str, not_read: set[str]) -> ParsedText:
    if _ANY_PICTURE in not_read and not text.strip():
        not_read.add(NotRead.PICTURES)
    return ParsedText(clean(text), tuple(kind.value for kind in NotRead if kind in not_read))
