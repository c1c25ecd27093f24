"""A table's printed lines as rows of cells. A cell may be empty, or wrap over several lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from chartsift.ocr.geometry import find_components
from chartsift.ocr.lines import Box, Line, RecognisedWord, bounding_box, text_of
from chartsift.ocr.ruled_lines import Ruling, straight_runs
from chartsift.ocr.table_columns import PrintedLine, TableColumn, divide, find_columns, find_tables, overlapped
from chartsift.text.assertion.forms import answer_columns
from chartsift.text.tables import is_value
from chartsift.text.typography import UNKNOWN

Row = list[Line]
"""The words of each cell."""

_LIST_MARKER = re.compile(r"\W|\(?\w{1,3}[.)]")
_WRAPPED_START = re.compile(r"\(|[a-z]+(?![A-Z])")
_WRAPPED_END = re.compile(r"(?:[,(&]|\w[-/]|\b(?:and|or|of|by|with|for|in))$", re.IGNORECASE)
_DIGITS = {"O": "0", "o": "0", "l": "1", "I": "1"}
_MARK_AS_READ = re.compile(r"[^-–—+?\dYyNn☐☑☒]{1,2}")


def read_tables(lines: Sequence[PrintedLine], ruling: Ruling) -> Iterator[tuple[range, list[Row]]]:
    """Each table's lines, and its rows."""
    done = 0
    for found in find_tables(lines):
        if found.start < done:
            continue
        table = _Table(lines[found.start : found.stop], ruling)
        start, end = found.start, found.stop
        if len(table.columns) < 2:
            continue
        if start > done and table.is_upper_line(lines[start - 1]):
            table.lines.insert(0, lines[start := start - 1])
        while end < len(lines) and not lines[end].is_row and table.is_last_line(lines[end]):
            table.lines.append(lines[end])
            end += 1
        if table.is_table(rows := table.rows()):
            yield range(start, done := end), rows


class _Table:
    def __init__(self, lines: Sequence[PrintedLine], ruling: Ruling) -> None:
        self.lines, self.ruling, self.head = list(lines), ruling, lines[0]
        self.height = median(line.height for line in lines)
        self.full_lines = [line for line in lines if line.is_row]
        self.rules = max((line.rules for line in self.full_lines), key=lambda rules: self._count_ruled(len(rules)))
        self.columns = find_columns(self.full_lines)
        self._fit_to_rules()
        if self.head.is_header:
            self._fit_to_header()

    def _count_ruled(self, rules: int) -> int:
        return rules * sum(len(line.rules) >= rules for line in self.full_lines) ** 2

    def _fit_to_rules(self) -> None:
        """In a grid, the space between two rules is one column, even if it is empty or its words do not line up."""
        inner = [x for x in self.rules if self.columns[0].right < x < self.columns[-1].left]
        if len(self.rules) < 3 or not inner:
            return
        for left, right in pairwise(self.rules):
            inside = [column for column in self.columns if left < sum(column) / 2 < right]
            filled = [
                sum(left < sum(phrase.box[::2]) / 2 < right for phrase in line.phrases) for line in self.full_lines
            ]
            # A ruled part of the page may hold several columns of its own.
            is_divided = filled[0] > 1 and median(filled) > 1
            is_margin = not inside and not self.columns[0].left < left < self.columns[-1].right + 20 * self.height
            if right - left > self.height and not is_divided and not is_margin:
                self.columns = sorted({*self.columns, TableColumn(left + 2, right - 2)} - {*inside})

    def _fit_to_header(self) -> None:
        """A heading may stand beside its values instead of above them, or above several parts of them."""
        if len(self.full_lines) < 2 or (self.full_lines[1].is_header and not self.lines[-1].is_header):
            return
        for phrase in self.head.phrases:
            for part in divide(phrase, self.columns, self.head):
                if len(places := overlapped(part.box, self.columns, self.height)) > 1:
                    self._join_columns(places[0], places[-1])
        while True:
            head, *body = map(self.cells, self.full_lines)
            filled = [any(row[at] for row in body) for at in range(len(head))]
            pairs = []
            for at, (left, right) in enumerate(pairwise(self.columns)):
                gap, is_headed = right.left - left.right, (bool(head[at]), bool(head[at + 1]))
                is_beside = (
                    is_headed[0] != is_headed[1] and is_headed == (filled[at + 1], filled[at]) and (at or head[at])
                )
                is_stray = is_headed == (True, False) and gap < 1.5 * self.height
                if (is_beside or is_stray) and not any(left.right - 3 <= x <= right.left + 3 for x in self.rules):
                    pairs.append((gap, at))
            if not pairs:
                return
            self._join_columns(min(pairs)[1], min(pairs)[1] + 1)

    def _join_columns(self, first: int, last: int) -> None:
        self.columns[first : last + 1] = [TableColumn(self.columns[first].left, self.columns[last].right)]

    def cells(self, line: PrintedLine) -> Row:
        """A cell that spans columns stands in the first."""
        row: Row = [[] for _ in self.columns]
        for phrase in line.phrases:
            for words, box in divide(phrase, self.columns, line):
                distances = [max(column.left - box.right, box.left - column.right) for column in self.columns]
                row[min(overlapped(box, self.columns, self.height), default=int(np.argmin(distances)))] += words
        return row

    def _spans_columns(self, line: PrintedLine) -> bool:
        parts = (part for phrase in line.phrases for part in divide(phrase, self.columns, line))
        return any(len(overlapped(part.box, self.columns, self.height)) > 1 for part in parts)

    def _has_rule(self, above: PrintedLine, below: PrintedLine | None = None) -> bool:
        bottom = below.level - 0.3 * below.height if below else above.level + 1.8 * above.height
        strip = Box(self.columns[0].left, above.level + 0.25 * above.height, self.columns[-1].right, bottom)
        words = [phrase.box for line in (above, below) if line for phrase in line.phrases]
        return self.ruling.has_horizontal(strip, words, self.height)

    def is_upper_line(self, line: PrintedLine) -> bool:
        """Whether it holds the first words of a heading that wraps."""
        is_tight = self.head.level - line.level < 1.4 * self.height and len(line.phrases) == 1
        is_inside = len(overlapped(line.box, self.columns, self.height)) == 1 and not self.cells(line)[0]
        is_plain = ":" not in line.phrases[0].text and not self._has_rule(line, self.head)
        return self.head.is_header and is_tight and is_inside and is_plain

    def is_last_line(self, line: PrintedLine) -> bool:
        """Whether a line under the table is the end of a wrapped cell, or a row with one cell."""
        steps = [b.level - a.level for a, b in pairwise(self.lines)]
        usual = min(max(steps[-3:], default=np.inf), 2.6 * self.height)
        is_near = line.level - self.lines[-1].level < 1.2 * usual
        is_inside = len(self.rules) > 2 and len(line.rules) == len(self.rules)
        is_cell = bool(overlapped(line.box, self.columns, self.height)) and not self._spans_columns(line)
        return is_cell and (is_inside or (is_near and ":" not in line.phrases[0].text))

    def is_table(self, rows: list[Row]) -> bool:
        full = sum(sum(map(bool, row)) > 1 for row in rows)
        if len(self.rules) > 2 or (len(rows) > 1 and answer_columns(list(map(text_of, rows[0])))):
            return True
        # Spaces that merely happen to line up are narrow, or most lines lack them.
        gaps = [max(b.box.left - a.box.right for a, b in pairwise(line.phrases)) for line in self.full_lines]
        if median(gaps) < 1.3 * self.height or (3 * full < len(rows) and len(self.head.phrases) < 3):
            return False
        if len(self.columns) == 2:
            is_list = all(_LIST_MARKER.fullmatch(text_of(row[0])) for row in rows if row[0])
            return self.head.is_header and full > 2 and not is_list
        return full > 1

    def rows(self) -> list[Row]:
        rows, levels = [], []
        for lines in self._lines_by_row():
            cells = zip(*map(self.cells, lines), strict=True)
            rows.append([[word for part in cell for word in part] for cell in cells])
            levels.append((lines[0].box.top, lines[-1].box.bottom))
        answers = answer_columns(list(map(text_of, rows[0])))
        for row, (top, bottom) in zip(rows[1:], levels[1:], strict=True):
            self._add_marks(row, top, bottom, answers)
        for column in list(zip(*rows[1:], strict=True))[1:]:
            _repair_digits(column)
        return rows

    def _lines_by_row(self) -> list[list[PrintedLine]]:
        is_ruled = [False, *(self._has_rule(above, line) for above, line in pairwise(self.lines))]
        numbered = zip(np.cumsum(is_ruled), self.lines, strict=True)
        bands = [[line for _, line in band] for _, band in groupby(numbered, lambda pair: pair[0])]
        is_single = list(map(self._can_be_one_row, bands))
        is_single[-1] &= len(bands[-1]) == 1 or self._has_rule(self.lines[-1])
        # Rules may part every row from the next, or only the header and some sections.
        parts_rows = len(bands) > 2 and sum(is_single[1:]) > 0.7 * (len(bands) - 1)
        steps = [b.level - a.level for a, b in pairwise(self.lines) if b.has_value and self.cells(b)[0]]
        pitch = median([step for step in steps if step > 0.9 * self.height] or [0])
        rows: list[list[PrintedLine]] = []
        for band, can_be_one in zip(bands, is_single, strict=True):
            is_heading = not rows and len(bands) > 1 and len(band) < 3 and not any(line.has_value for line in band)
            rows.append([band[0]])
            for line in band[1:]:
                is_joined = can_be_one and (parts_rows or is_heading)
                is_joined = is_joined or self._wraps(rows[-1], line, pitch, len(rows) == 1)
                if is_joined and not self._is_under_title(rows[-1][-1], line):
                    rows[-1].append(line)
                else:
                    rows.append([line])
        return rows

    def _is_under_title(self, above: PrintedLine, line: PrintedLine) -> bool:
        """Whether a whole row follows a section's title. A wrapped name would read on from the line above."""
        title, name = text_of(self.cells(above)[0]), text_of(self.cells(line)[0])
        reads_on = _WRAPPED_END.search(title) or (_WRAPPED_START.match(name) and not title.isupper())
        return bool(title and name and len(above.phrases) == 1 and line.is_row and not reads_on)

    def _can_be_one_row(self, lines: list[PrintedLine]) -> bool:
        """Two values in one column are two rows. A comment across the columns is a row of its own."""
        values = np.array([[_is_lone_value(cell) for cell in self.cells(line)] for line in lines])
        return len(lines) == 1 or (values.sum(0).max() < 2 and not any(map(self._spans_columns, lines)))

    def _wraps(self, row: list[PrintedLine], line: PrintedLine, pitch: float, is_first: bool) -> bool:
        """Whether the line carries on the row above it, with no rule to tell."""
        step = line.level - row[-1].level
        if step > 1.75 * self.height or not self._can_be_one_row([*row, line]):
            return False
        cells = self.cells(line)
        above: Row = [next(filter(None, reversed(parts)), []) for parts in zip(*map(self.cells, row), strict=True)]
        if is_first and line.is_header and self.head.is_header and any(one.has_value for one in self.lines):
            return not (cells[0] and above[0]) or step < 0.85 * pitch
        shared = [at for at, cell in enumerate(cells) if cell and above[at]]
        # The short cells of a row may be centred beside a wrapped one, half a line lower.
        if step < 0.8 * self.height:
            return True
        # The first line of such a cell stands alone, nearer to its own row than to the one above.
        space = row[0].level - self.lines[self.lines.index(row[0]) - 1].level
        is_above_row = step < 0.85 * space and line.is_row and not any(one.is_row for one in row)
        if is_above_row and shared and not text_of(above[shared[0]]).isupper():
            return all(_WRAPPED_START.match(text_of(cells[at])) for at in shared)
        if is_first or not shared or any(text_of(cells[at])[:1] in "☐☑☒" for at in shared):
            return False
        if len(shared) < sum(map(bool, cells)) and any(above[1:]):
            return False
        is_tight = step < 0.85 * pitch and not line.has_value
        return all(self._cell_wraps(above[at], cells[at], at, is_tight, bool(cells[0])) for at in shared)

    def _cell_wraps(self, above: Line, cell: Line, at: int, is_tight: bool, has_name: bool) -> bool:
        start, box = text_of(cell), bounding_box(word.box for word in above)
        if _WRAPPED_END.search(text_of(above)):
            return True
        # Text wraps only when its next word does not fit.
        is_full = box.width + cell[0].box.width + 0.5 * self.height > min(self._widest(at), 25 * self.height)
        if _WRAPPED_START.match(start) and not text_of(above).isupper():
            return is_full or is_tight
        is_indented = cell[0].box.left - box.left > 0.5 * self.height and not is_value(start)
        return is_full and (is_tight or (len(above) > 1 and (not has_name or is_indented)))

    def _widest(self, at: int) -> float:
        cells = (self.cells(line)[at] for line in self.full_lines if not self._spans_columns(line))
        return max((cell[-1].box.right - cell[0].box.left for cell in cells if cell), default=0)

    def _add_marks(self, row: Row, top: float, bottom: float, answers: dict[int, str]) -> None:
        """OCR passes over a lone dash, and reads a tick under Yes or No as any letter, or as none."""
        middles = [-np.inf, *((a.right + b.left) / 2 for a, b in pairwise(self.columns)), np.inf]
        taken, reach = [word.box for cell in row for word in cell], 2 * self.height
        for at, column in enumerate(self.columns):
            if at in answers and _MARK_AS_READ.fullmatch(text_of(row[at])):
                row[at] = [RecognisedWord("X", bounding_box(word.box for word in row[at]), 1.0)]
            elif (at or at in answers) and not row[at]:
                cell = Box(
                    max(middles[at], column.left - reach), top, min(middles[at + 1], column.right + reach), bottom
                )
                if not any(word.left < cell.right and word.right > cell.left for word in taken):
                    row[at] = self._mark_in(cell, at in answers)

    def _mark_in(self, cell: Box, is_answer: bool) -> Line:
        """Ink that is neither a dash nor a tick is written as unknown, so that the cell does not pass for empty."""
        rows, columns = cell.window(0)
        ink = self.ruling.ink[rows, columns]
        if not ink.any():
            return []
        shapes = find_components(ink & ~straight_runs(ink, 1, 1.5 * self.height))[1][1:].tolist()
        marks = [
            Box(left, top, left + width, top + height)
            for left, top, width, height, _ in shapes
            if max(width, height) > 0.18 * self.height
            and abs(top + height / 2 - cell.height / 2) < cell.height / 2 - 0.2 * self.height
        ]
        if not marks:
            return []
        box = bounding_box(marks)
        place = Box(box.left + columns.start, cell.top, box.right + columns.start, cell.bottom)
        if 1.1 * box.height < box.width < 1.3 * self.height and box.height < 0.3 * self.height:
            return [RecognisedWord("-", place, 1.0)]
        if is_answer and min(box.width, box.height) > 0.3 * self.height:
            return [RecognisedWord("X", place, 1.0)]
        is_print = any(0.45 < mark.height / self.height < 0.95 and mark.width > 0.15 * self.height for mark in marks)
        return [RecognisedWord(UNKNOWN, place, 0.0)] if is_print and self.head.is_header else []


def _repair_digits(column: Sequence[Line]) -> None:
    """With no word round it, a digit is read as the letter that it looks like. Its column tells, but leaves a doubt."""
    if 2 * sum(is_value(text_of(cell)) for cell in column) > sum(map(bool, column)):
        for cell in column:
            if len(cell) == 1 and cell[0].text in _DIGITS and cell[0].confidence < 1:
                cell[0] = cell[0]._replace(text=_DIGITS[cell[0].text], confidence=min(cell[0].confidence, 0.9))


def _is_lone_value(cell: Line) -> bool:
    """A number with at most a unit or a flag, as opposed to words that start with a number."""
    return is_value(text_of(cell)) and sum(word.text.isalpha() for word in cell) < 2
