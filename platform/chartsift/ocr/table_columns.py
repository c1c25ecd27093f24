"""Finds the tables among a page's printed lines, and their columns, from how words line up and from ruled lines.

Distances are in line heights. A phrase is the words of one line between two wide gaps.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple, Self

import numpy as np

from chartsift.ocr.lines import Box, Line, bounding_box, text_of
from chartsift.ocr.ruled_lines import Ruling
from chartsift.text.tables import is_header, is_value

ALIGNED = 0.6
WIDE_SPACE = 0.45  # can part two cells, where other rows have a gap
MAX_STEP = 4.5  # from one line to the next, unless rules join them
MAX_NOTE_LINES = 8  # of headings and comments between two rows
COMPARED_LINES = 12

_LABEL = re.compile(r"[^\W\d][.#)]? ?:(?!\d\d)")


class Phrase(NamedTuple):
    words: Line
    box: Box

    @classmethod
    def of(cls, words: Line) -> Self:
        return cls(words, bounding_box(word.box for word in words))

    @property
    def text(self) -> str:
        return text_of(self.words)


class PrintedLine:
    def __init__(self, phrases: Sequence[Phrase], ruling: Ruling) -> None:
        self.phrases = list(phrases)
        self.height = max(1.0, median(phrase.box.height for phrase in phrases))
        self.level = median((phrase.box.top + phrase.box.bottom) / 2 for phrase in phrases)
        left, _, right, _ = bounding_box(phrase.box for phrase in phrases)
        self.box = Box(left, self.level - self.height / 2, right, self.level + self.height / 2)
        self.rules = ruling.crossing(self.box)
        texts = [phrase.text for phrase in phrases]
        # "Name: Doe" and "Born: 1950" are a form's fields, even if they line up.
        self.is_row = len(texts) > 1 and 2 * sum(bool(_LABEL.search(text)) for text in texts) < len(texts)
        self.is_header = self.is_row and is_header(texts) and not any(_LABEL.search(text[:-1]) for text in texts)
        self.has_value = any(map(is_value, texts[1:]))


class TableColumn(NamedTuple):
    left: float
    right: float


def find_tables(lines: Sequence[PrintedLine]) -> Iterator[range]:
    """The lines from each table's first row to its last that has several cells."""
    first = 0
    while first < len(lines):
        end = first + 1
        if lines[first].is_row:
            rows = [lines[first]]
            for index in range(first + 1, len(lines)):
                if index - end > MAX_NOTE_LINES or _is_far(lines[index - 1], lines[index]):
                    break
                if lines[index].is_row:
                    if not _continues(rows, lines[end - 1 : index], lines[index], lines[index + 1 : index + 2]):
                        break
                    rows.append(lines[index])
                    end = index + 1
            yield range(first, end)
        first = end


def _is_far(above: PrintedLine, line: PrintedLine) -> bool:
    return line.level - above.level > MAX_STEP * min(above.height, line.height) and not _shares_rules(above, line)


def _shares_rules(above: PrintedLine, line: PrintedLine) -> bool:
    """Two rules may be a frame round the page, so a table needs three."""
    return len(line.rules) == len(above.rules) > 2 and np.allclose(line.rules, above.rules, 0, line.height / 2)


def _continues(
    rows: list[PrintedLine], above: Sequence[PrintedLine], line: PrintedLine, below: Sequence[PrintedLine]
) -> bool:
    """`above` is the last of the rows, and the headings and comments since."""
    head, height, count = rows[0], line.height, len(line.phrases)
    compared = [head, *rows[1:][-COMPARED_LINES:]]
    columns = find_columns(compared)
    phrases = [part for phrase in line.phrases for part in divide(phrase, columns, line)]
    touched = [overlapped(phrase.box, columns, height) for phrase in phrases]
    spanning = sum(len(places) > 1 for places in touched)
    known = [phrase.box for row in compared for phrase in row.phrases]
    matching = sum(
        len(places) == 1
        and _is_aligned(phrase.box, [*known, Box(*columns[places[0]][:1], 0, columns[places[0]].right, 0)], height)
        for phrase, places in zip(phrases, touched, strict=True)
    )
    usual = median([b.level - a.level for a, b in pairwise(compared)] or [2 * height])
    step = max(b.level - a.level for a, b in pairwise([*above, line]))
    is_apart = step > max(1.4 * min(usual, 2.2 * height), 1.8 * height)
    is_first = len(rows) == len(above) == 1
    if (len(above[-1].rules) > 2 and not line.rules and is_apart) or not (len(above) < 4 or head.is_header or rows[1:]):
        return False
    if line.is_header:
        if is_apart and count >= len(columns) and any(one.has_value for one in below) and not is_first:
            return False
        # After a title or a note, headings that do not fit the columns start another table.
        if (
            len(above) > 1
            and count > 2
            and (matching < len(phrases) or spanning)
            and any(one.has_value for one in below)
        ):
            return False
        if count > max(len(row.phrases) for row in compared) and matching < count and not _shares_rules(rows[-1], line):
            # Above a header there may be the upper words of some of its cells, or else a title.
            boxes = [phrase.box for phrase in line.phrases]
            is_tight = is_first and step < 1.5 * height
            is_upper_line = is_tight and all(_is_aligned(phrase.box, boxes, height) for phrase in head.phrases)
            if is_upper_line or not head.is_header or len(rows) == 1:
                return is_upper_line
    if _shares_rules(rows[-1], line):
        return True
    if head.is_header and (len(rows) == 1 or not is_apart) and not spanning and (matching or len(above) == 1):
        return True
    return matching >= max(2, (0.7 if is_apart else 0.5) * len(phrases))


def _is_aligned(box: Box, others: Sequence[Box], height: float) -> bool:
    shifts = ((box.left - other.left, box.right - other.right) for other in others)
    return any(min(abs(left), abs(right), abs(left + right) / 2) < ALIGNED * height for left, right in shifts)


def overlapped(box: Box, columns: Sequence[TableColumn], height: float) -> list[int]:
    margin = min(0.2 * height, box.width / 3)
    return [
        at for at, column in enumerate(columns) if box.left + margin < column.right and box.right - margin > column.left
    ]


def divide(phrase: Phrase, columns: Sequence[TableColumn], line: PrintedLine) -> list[Phrase]:
    """A phrase that lies in several columns is several cells, if it has a space at each gutter."""
    places, words = overlapped(phrase.box, columns, line.height), phrase.words
    cuts, slack = [0], 0.3 * line.height
    for left, right in pairwise(columns[place] for place in places):
        spaces = [
            (after.box.left - before.box.right, index)
            for index, (before, after) in enumerate(pairwise(words), 1)
            if index > cuts[-1]
            and before.text not in "☐☑☒"
            and before.box.right < right.left + slack
            and after.box.left > left.right - slack
        ]
        width, index = max(spaces, default=(0, 0))
        if index and (width > WIDE_SPACE * line.height or (line.is_row and words[index].text[:1].isdigit())):
            cuts.append(index)
    if len(cuts) == 1 or (len(cuts) < len(places) and not line.is_row):
        return [phrase]
    return [Phrase.of(words[start:end]) for start, end in pairwise([*cuts, len(words)])]


def find_columns(rows: Sequence[PrintedLine]) -> list[TableColumn]:
    """A gap parts two columns if at least as many rows have it as run across it."""
    spans = np.array([phrase.box[::2] for row in rows for phrase in row.phrases])
    pairs = [(*a.box[::2], *b.box[::2]) for row in rows for a, b in pairwise(row.phrases)]
    first, start, end, last = np.array(pairs).reshape(-1, 4).T
    crosses = (spans[:, :1] < start) & (spans[:, 1:] > end)
    # A row has the same gap only if it has the cells on both sides of it.
    is_shared = (start[:, None] < end) & (start[:, None] > first) & (end[:, None] > start) & (end[:, None] < last)
    is_gutter = is_shared.sum(0) >= crosses.sum(0)
    columns: list[TableColumn] = []
    for left, right in sorted(spans[~crosses[:, is_gutter].any(1)].tolist()):
        if columns and left < columns[-1].right:
            columns[-1] = TableColumn(columns[-1].left, max(right, columns[-1].right))
        else:
            columns.append(TableColumn(left, right))
    return columns
