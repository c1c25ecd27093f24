"""The formatting of RTF's characters, paragraphs and table cells.

RTF repeats a style's formatting wherever the style is used, so the style sheet is not needed.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from chartsift.parsers.formatting.runs import BLACK, PLAIN, SUBSCRIPT, SUPERSCRIPT, Color, Format

# A background is False where it is clear, and None where it is a pattern or not known.
Shading = Color | Literal[False] | None

_SWITCHES = {"v": "is_hidden", "strike": "is_struck", "striked": "is_struck", "deleted": "is_deleted"}
_NUMBERS = {"f": "font", "itap": "depth", "ls": "list_number", "ilvl": "list_level"}
_SCRIPTS = {"super": SUPERSCRIPT, "sub": SUBSCRIPT, "nosupersub": 0}
_FILLS = {"cbpat": "paragraph_shading", "chcbpat": "run_shading", "cb": "run_shading", "highlight": "highlight"}
_PATTERNS = {"shading": "paragraph_shading", "chshdng": "run_shading"}
FORMATTING_WORDS = (
    *("plain", "pard", "intbl", "fs", "cf", "up", "dn"),
    *(*_SWITCHES, *_NUMBERS, *_SCRIPTS, *_FILLS, *_PATTERNS),
)
TABLE_WORDS = ("trowd", "cellx", "clcbpat", "clshdng")
_MAX_COLUMNS = 63


def _filled(shading: Shading, color_number: int, colors: Mapping[int, Color]) -> Shading:
    """A patterned background stays unknown, whatever its colours."""
    return None if shading is None else colors.get(color_number, False) if color_number else False


class Formatting(NamedTuple):
    """A `font` of None is the document's default. `depth` counts the tables around the paragraph."""

    font: int | None = None
    size: float = PLAIN.size
    script: float = 0
    shift: float = 0
    color: Color | None = None
    run_shading: Shading = False
    highlight: Shading = False
    is_hidden: bool = False
    is_struck: bool = False
    is_deleted: bool = False
    paragraph_shading: Shading = False
    depth: int = 0
    list_number: int = 0
    list_level: int = 0

    @property
    def is_removed(self) -> bool:
        return self.is_hidden or self.is_deleted

    def after(self, word: str, number: int, colors: Mapping[int, Color]) -> "Formatting":
        """The formatting that follows one of `FORMATTING_WORDS`."""
        change: dict[str, Any]
        if word == "plain":
            return Formatting()._replace(**{name: getattr(self, name) for name in _PARAGRAPH_DEFAULTS})
        if word == "pard":
            change = _PARAGRAPH_DEFAULTS
        elif word in _NUMBERS:
            change = {_NUMBERS[word]: max(0, number)}
        elif word in _SWITCHES:
            change = {_SWITCHES[word]: bool(number)}
        elif word in _SCRIPTS:
            change = {"script": _SCRIPTS[word] if number else 0}
        elif word in _FILLS:
            change = {_FILLS[word]: _filled(getattr(self, _FILLS[word]), number, colors)}
        elif word in _PATTERNS:
            change = {_PATTERNS[word]: None} if number else {}
        elif word == "intbl":
            change = {"depth": self.depth or 1}
        elif word == "fs":
            change = {"size": number / 2 or PLAIN.size}
        elif word == "cf":
            change = {"color": colors.get(number)}
        else:
            change = {"shift": number / (2 if word == "up" else -2)}
        return self._replace(**change)

    def format(self, font_name: str, page: Color | None, cell: Shading) -> Format:
        background = page
        shadings = (cell, self.paragraph_shading, self.run_shading)
        for layer in (*shadings, self.highlight):
            background = background if layer is False else layer
        # Automatic text turns white on dark shading, but stays black under a highlight.
        color = self.color or (BLACK if self.highlight and not any(shadings) else None)
        shift = self.script or self.shift
        return Format(font_name, self.size, shift, color, background, self.is_hidden, self.is_struck, self.is_deleted)


_PARAGRAPH_DEFAULTS = {"paragraph_shading": False, "depth": 0, "list_number": 0, "list_level": 0}


class RtfTable:
    """The outermost table. An inner table's cells are described only after their text, which is too late."""

    def __init__(self) -> None:
        self._edges: list[int] = []
        self._shadings: list[Shading] = [False]
        self._columns: list[int] = []
        self._spans: list[int] = []
        self._cell = 0

    @property
    def shading(self) -> Shading:
        return self._shadings[self._cell] if self._cell < len(self._edges) else None

    def describe(self, word: str, number: int, colors: Mapping[int, Color]) -> None:
        """Takes one of `TABLE_WORDS`. A row keeps the description of the last, unless it has its own."""
        match word:
            case "trowd":
                self._edges, self._shadings = [], [False]
            case "cellx" if len(self._edges) < _MAX_COLUMNS:
                self._edges.append(number)
                self._shadings.append(False)
            case "clcbpat":
                self._shadings[-1] = _filled(self._shadings[-1], number, colors)
            case "clshdng" if number:
                self._shadings[-1] = None

    def end_cell(self) -> int:
        """How many columns the cell spans. RTF shows a merge only by the edges that a row lacks."""
        if not self._cell:
            if not set(self._edges) <= set(self._columns):
                self._columns = self._edges
            ends = [self._columns.index(edge) + 1 for edge in self._edges]
            self._spans = [max(1, end - start) for start, end in pairwise([0, *ends])]
        self._cell += 1
        return self._spans[self._cell - 1] if self._cell <= len(self._spans) else 1

    def end_row(self) -> None:
        self._cell = 0

    def end(self) -> None:
        if not self._cell:
            self._columns = []
