"""Where a cell lies in an RTF table, and what is behind its text."""

from collections.abc import Mapping
from itertools import pairwise

from chartsift.parsers.formatting.runs import Color
from chartsift.parsers.rtf.formatting import Shading, filled

WORDS = ("trowd", "cellx", "clcbpat", "clshdng")
_MAX_COLUMNS = 63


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
        """Takes one of `WORDS`. A row keeps the description of the last, unless it has its own."""
        match word:
            case "trowd":
                self._edges, self._shadings = [], [False]
            case "cellx" if len(self._edges) < _MAX_COLUMNS:
                self._edges.append(number)
                self._shadings.append(False)
            case "clcbpat":
                self._shadings[-1] = filled(self._shadings[-1], number, colors)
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
