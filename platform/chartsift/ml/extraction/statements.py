"""The statements of a text (sentences, lines and table rows), and the label that each value stands under."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, take_or_zero

_MAX_LABEL = 16
_MAX_LONE_VALUE = 4
_MIN_ASIDE = 3
"""All in tokens."""
_CELL_BORDER = re.compile(r"\t|\||(?<=[^\s.:]) {2,}(?=[^\s|])")


@dataclass(frozen=True, eq=False)
class Statements:
    """One row for each token. A range is a first token and the token after the last, and may be empty."""

    number: Array
    label: Array
    """The range of "Tumour size" in "Tumour size: 2 cm", of a row's first cell, or of the line above a lone value."""
    heading: Array
    """The range of the cell that heads the token's column."""
    is_label: Array
    """It is part of a label that ends in a colon."""
    is_stacked: Array
    """It is in a column of values that follows a column of labels, so the words just before it are not its own."""
    aside: Array
    """For a value, the length of a remark in brackets between its label and the colon, with that colon."""

    def read_at(self, first: Array, last: Array) -> tuple[Array, Array]:
        """Where these spans stand in reading order: a stacked value is read straight after its label."""
        is_stacked, end = self.is_stacked[first], self.label[first, 1]
        return np.where(is_stacked, end, first - self.aside[first]), np.where(is_stacked, end - 1, last)


@cached_per_text
def statements_of(words: TokenisedText) -> Statements:
    count, places = len(words.tokens), np.arange(len(words.tokens))
    colon = words.is_one_of(":：=") & ~(take_or_zero(words.is_number, places - 1) & _digit_follows(words))
    runs_on = np.array([token[0].islower() and token.islower() for token in words.tokens], bool)
    after_stop = take_or_zero(words.is_one_of(".!?"), places - 1) & ~words.no_space_before[:-1]
    unfinished = take_or_zero(colon | words.is_one_of(",") | (words.is_stop_word & runs_on), places - 1)
    opens = (after_stop | (words.opens_line[:-1] & ~unfinished)) & ~runs_on
    opens |= take_or_zero(words.is_one_of(";"), places - 1)
    opens[:1] = True
    number = np.cumsum(opens) - 1
    bounds = np.append(np.flatnonzero(opens), count)
    label, heading = np.zeros((2, count, 2), np.int64)
    stacked = _label_lone_values(words, bounds, label)
    _label_cells(words, label, heading)
    earliest, is_label, aside = 0, np.zeros(count, bool), np.zeros(count + 1, np.int64)
    for at in np.flatnonzero(colon).tolist():
        line_start = int(np.searchsorted(words.line, words.line[max(at - 1, 0)]))
        first = max(int(bounds[number[at]]), at - _MAX_LABEL)
        if earliest > first:  # Two labels share the statement, so the first one's value lies between them.
            value_end = np.flatnonzero(words.is_number[earliest : at - 1])
            first = max(line_start, earliest + (int(value_end[0]) + 1 if len(value_end) else 0))
        label[at + 1 : min(bounds[number[at] + 1], at + 4 * _MAX_LABEL)] = first, at
        is_label[max(first, at - _MAX_LONE_VALUE) : at] = True
        if words.tokens[at - 1] == ")" and "(" in words.tokens[first + 1 : max(0, at - _MIN_ASIDE - 1)]:
            aside[at + 1] = at + 1 - words.tokens.index("(", first + 1)
        earliest = at + 1
    is_stacked = stacked[:, 1] > 0
    label[is_stacked] = stacked[is_stacked]
    return Statements(number, label, heading, is_label, is_stacked, aside)


def _digit_follows(words: TokenisedText) -> Array:
    return take_or_zero(words.is_number, np.arange(len(words.tokens)) + 1) & words.no_space_before[1:]


def _label_lone_values(words: TokenisedText, bounds: Array, label: Array) -> Array:
    """Returns the labels of stacked values: OCR often gives a column of labels, then the column of their values."""
    lines = np.union1d(bounds, np.flatnonzero(words.opens_line))
    numbers = np.diff(np.append(0, np.cumsum(words.is_number))[lines])
    letters = np.diff(np.append(0, np.cumsum(words.is_word))[lines])
    sizes = np.diff(lines)
    is_value = (numbers > 0) & (letters <= 1) & (sizes <= _MAX_LONE_VALUE)
    for line in np.flatnonzero((sizes[1:] <= _MAX_LONE_VALUE) & (sizes[:-1] <= _MAX_LABEL) & ~is_value[:-1]).tolist():
        label[lines[line + 1] : lines[line + 2]] = lines[line : line + 2]
    before, stacked = 0, np.zeros_like(label)
    for are_values, run in groupby(range(len(sizes)), is_value.__getitem__):
        members = list(run)
        if are_values and 1 < len(members) <= before:
            for line in members:
                stacked[lines[line] : lines[line + 1]] = lines[line - len(members) :][:2]
        before = len(members)
    return stacked


def _label_cells(words: TokenisedText, label: Array, heading: Array) -> None:
    borders = np.array([found.start() for found in _CELL_BORDER.finditer(words.item.text)], np.int64)
    if not len(borders):
        return
    passed, lines = np.searchsorted(borders, words.start, "right"), np.flatnonzero(words.opens_line)
    header: dict[int, tuple[int, int]] = {}
    for first, end in zip(lines[:-1].tolist(), lines[1:].tolist(), strict=True):
        # A row may start with empty cells.
        start = words.item.text.rfind("\n", words.end[first - 1] if first else 0, words.start[first])
        columns = passed[first:end] - np.searchsorted(borders, start if start >= 0 or not first else words.start[first])
        found, starts = np.unique(columns, return_index=True)
        if len(found) < 2:
            header = {}
            continue
        edges = [*(starts + first).tolist(), end]
        cells = {int(column): (edges[n], edges[n + 1]) for n, column in enumerate(found)}
        label[edges[1] : end] = edges[:2]
        for column, cell in cells.items():
            heading[slice(*cell)] = header.get(column, (0, 0))
        header = header or cells
