"""Reading order. Prose is read column by column, and a table or form row by row."""

import cmath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from chartsift.ocr.lines import Box, Line, RecognisedWord
from chartsift.ocr.ruled_lines import UNRULED, Ruling
from chartsift.ocr.table_columns import Phrase, PrintedLine
from chartsift.ocr.tables import Row, read_tables
from chartsift.ocr.tick_box_labels import label_boxes

CELL_GAP = 1.0  # a gap of this many line heights parts two columns or cells
TAB_GAP = 1.5
PROSE_LETTERS = 22
PROSE_LINES = 4

_NUMBER_OR_BOX = re.compile(r"[\d☐☑☒]")
_STRENGTH = re.compile(r"(?i)(?:\S+ ){1,5}\d[\d.,/-]* ?(?:mg|mcg|g|meq|units?|%)(?![a-z])")
_DIRECTIONS = re.compile(r"(?i)(?:sig|take|give|inject|inhale|apply|instill|place|use|chew|one|two|\d)\b")
_LEADER = re.compile(r"[. …]+")
_HYPHENATED = re.compile(r"[^\W\d]-$")


def in_reading_order(
    lines: Sequence[Line], skew: float = 0, overlays: Sequence[Line] = (), ruling: Ruling = UNRULED
) -> Iterator[tuple[str, RecognisedWord]]:
    """Each word, after the white space that parts it from the one before: a space, tabs between cells, a new line
    or an empty line. An empty word follows the tabs that end the page. `skew` is the degrees by which the lines run
    downhill. `overlays` come last."""
    turn = cmath.rect(1, -np.radians(skew))
    lines, overlays = ([[_turned(word, turn) for word in line] for line in part] for part in (lines, overlays))
    paragraphs = [*_paragraphs(lines, replace(ruling, turn=turn)), [[line] for line in overlays]]
    gap, last = "", None
    for rows in paragraphs:
        # An empty word only holds the place of one that is struck out.
        written = [row for row in rows if any(word.text for word in chain(*row))]
        for row in written:
            for cell in row:
                for word in (word for word in cell if word.text):
                    if last and not gap and not _is_hyphenated(last, word):
                        gap = " "
                    yield gap, _turned(last := word, 1 / turn)
                    gap = ""
                gap += "\t"
            gap = gap[:-1] + "\n"
        gap += "\n" if written else ""
    if last and "\t" in gap:
        yield gap.rstrip("\n"), last._replace(text="")


def _is_hyphenated(word: RecognisedWord, following: RecognisedWord) -> bool:
    is_on_next_line = following.box.top > word.box.bottom - 0.5 * following.box.height
    return is_on_next_line and bool(_HYPHENATED.search(word.text))


def _turned(word: RecognisedWord, turn: complex) -> RecognisedWord:
    """Moved as the page turns about its corner."""
    if turn == 1:
        return word
    left, top, right, bottom = word.box
    shift = complex(left + right, top + bottom) / 2 * (turn - 1)
    return word._replace(box=Box(left + shift.real, top + shift.imag, right + shift.real, bottom + shift.imag))


def _paragraphs(lines: Iterable[Line], ruling: Ruling) -> Iterator[list[Row]]:
    """A table is a paragraph of its own."""
    phrases = [Phrase.of(words) for line in lines for words in _phrases(line, ruling)]
    if not phrases:
        return
    boxes = np.array([phrase.box for phrase in phrases], float)
    middle, half = (
        boxes[:, 1::2].mean(1),
        np.array([max(word.box.height for word in words) / 2 for words, _ in phrases]),
    )
    boxes[:, 1], boxes[:, 3] = middle - half, middle + half
    is_prose = np.array([_is_prose(words) and len(ruling.crossing(box)) < 3 for words, box in phrases])
    texts = np.array([phrase.text for phrase in phrases], object)
    for block in _blocks(np.arange(len(phrases)), boxes, is_prose, texts):
        printed = [
            PrintedLine(label_boxes(_joined([phrases[index] for index in row], ruling)), ruling)
            for row in _rows(block, boxes)
        ]
        rows = [[_without_table(line)] for line in printed]
        starts = {0, *_paragraph_starts(printed), len(printed)}
        for place, table in read_tables(printed, ruling):
            backwards = _runs_right_to_left(list(chain(*table)))
            rows[place.start : place.stop] = [
                [row[::-1] if backwards else row for row in table],
                *[[]] * (len(place) - 1),
            ]
            starts = starts - {*place} | {place.start, place.stop}
        yield from (list(chain(*rows[start:end])) for start, end in pairwise(sorted(starts)))


def _without_table(line: PrintedLine) -> Row:
    phrases = [phrase.words for phrase in line.phrases]
    words = list(chain(*(phrases[::-1] if _runs_right_to_left(phrases) else phrases)))
    cuts = [index for index, pair in enumerate(pairwise(words), 1) if _far_apart(*pair)]
    cells = [words[start:end] for start, end in pairwise([0, *cuts, len(words)])]
    filled = [index for index, cell in enumerate(cells) if any(word.text for word in cell)] or [0]
    return cells[filled[0] : filled[-1] + 1]


def _runs_right_to_left(row: list[Line]) -> bool:
    kinds = [unicodedata.bidirectional(word.text[0]) for cell in row for word in cell if word.text]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def _far_apart(a: RecognisedWord, b: RecognisedWord) -> bool:
    return max(b.box.left - a.box.right, a.box.left - b.box.right) > TAB_GAP * max(a.box.height, b.box.height)


def _phrases(line: Line, ruling: Ruling) -> Iterator[Line]:
    start, height, rules = 0, max(word.box.height for word in line), ruling.crossing(line[0].box)
    for index, (before, after) in enumerate(pairwise(line), 1):
        gap = max(after.box.left - before.box.right, before.box.left - after.box.right)
        if gap > CELL_GAP * height or (rules and _is_ruled(before.box, after.box, rules)):
            yield line[start:index]
            start = index
    yield line[start:]


def _joined(row: list[Phrase], ruling: Ruling) -> list[Phrase]:
    """An engine may cut a line at any space. Dots that lead to a value are no cell."""
    row = [phrase for phrase in row if not _LEADER.fullmatch(phrase.text) or len(row) < 3] or row
    joined = row[:1]
    for phrase in row[1:]:
        before, height = joined[-1].box, min(joined[-1].box.height, phrase.box.height)
        is_near = -height < phrase.box.left - before.right < 0.7 * height and not _runs_right_to_left([phrase.words])
        if is_near and not _is_ruled(before, phrase.box, ruling.crossing(before)):
            joined[-1] = Phrase.of(joined[-1].words + phrase.words)
        else:
            joined.append(phrase)
    return joined


def _is_ruled(before: Box, after: Box, rules: list[float]) -> bool:
    return any(before.right - before.height / 3 < x < after.left + after.height / 3 for x in rules)


def _is_prose(cell: Line) -> bool:
    # A Hangul or Chinese character fills two letters' room.
    letters = sum(1 + (character > "\u2e7f") for word in cell for character in word.text if character.isalpha())
    return letters >= PROSE_LETTERS


def _is_table(levels: np.ndarray, texts: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    """Whether long phrases are a table's cells, as in a list of medications. Unlike lines of prose, those on the left
    start with a capital or a box and are level with those on the right, and many hold numbers. Or else most are drugs
    with their strength, and those on the right are their directions or more drugs."""
    if np.mean([bool(_STRENGTH.match(text)) for text in texts[left]]) >= 0.5 and (
        2 * sum(bool(_DIRECTIONS.match(text) or _STRENGTH.match(text)) for text in texts[right]) >= left.sum()
    ):
        return True
    is_level = (abs(levels[left, None] - levels[right]) < 1 / 3).any(1)
    is_entry = [text[:1] in "☐☑☒" or (text[:1].isupper() and not text.isupper()) for text in texts[left]]
    numbers = sum(bool(_NUMBER_OR_BOX.search(text)) for text in texts[left | right])
    return bool((is_level & is_entry).mean() > 0.7 and numbers >= left.sum() / 2)


def _blocks(chosen: np.ndarray, boxes: np.ndarray, is_prose: np.ndarray, texts: np.ndarray) -> Iterator[np.ndarray]:
    waiting = [chosen]
    while waiting:
        block = waiting.pop()
        if parts := _split_at_gutter(boxes[block], is_prose[block], texts[block]):
            waiting.extend(block[part] for part in reversed(parts) if part.any())
        else:
            yield block


def _split_at_gutter(boxes: np.ndarray, is_prose: np.ndarray, texts: np.ndarray) -> list[np.ndarray]:
    """Masks for what lies above, left of, right of and below the best gutter that has prose on both sides."""
    if is_prose.sum() < 2 * PROSE_LINES:
        return []
    left, top, right, bottom = boxes.T
    middle, height = (top + bottom) / 2, max(1, np.median((bottom - top)[is_prose]))
    best, parts = 0.0, []
    for x in np.unique((left[is_prose] // (height / 2) - 0.5) * (height / 2)):
        crosses = (left < x) & (right > x)
        stretch = np.searchsorted(np.sort(middle[crosses]), middle)
        for number in np.flatnonzero(np.bincount(stretch[is_prose & ~crosses]) >= 2 * PROSE_LINES):
            inside = (stretch == number) & ~crosses
            before, after = inside & (right <= x), inside & (left >= x)
            if min((before & is_prose).sum(), (after & is_prose).sum()) < PROSE_LINES:
                continue
            # Rows above the first prose and below the last are headers and footers, and belong to no column.
            inside &= bottom > top[inside & is_prose].min() - 3 * height
            inside &= top < bottom[inside & is_prose].max() + 3 * height
            before, after = before & inside, after & inside
            score = min(_prose_lines(boxes[side], is_prose[side]) for side in (before, after))
            if score >= PROSE_LINES and score > best:
                if _is_table(middle / height, texts, before & is_prose, after):
                    continue
                above = ~inside & (middle <= middle[inside].min())
                best, parts = score, [above, before, after, ~(above | inside)]
    return parts


def _prose_lines(boxes: np.ndarray, is_prose: np.ndarray) -> int:
    """Counts none if it is mostly short cells, as one side of a table is."""
    widths = boxes[:, 2] - boxes[:, 0]
    return int(is_prose.sum()) if widths[is_prose].sum() > 0.6 * widths.sum() else 0


def _rows(block: np.ndarray, boxes: np.ndarray) -> list[list[int]]:
    rows: list[list[int]] = []
    level = size = 0.0
    for index in sorted(block.tolist(), key=lambda index: boxes[index, 1] + boxes[index, 3]):
        _, top, _, bottom = boxes[index].tolist()
        middle, height = (top + bottom) / 2, bottom - top
        if not rows or middle - level > 0.55 * min(height, size):
            rows.append([])
            level, size = middle, height
        rows[-1].append(index)
        level += (middle - level) / len(rows[-1])
    return [sorted(row, key=lambda index: boxes[index, 0]) for row in rows]


def _paragraph_starts(lines: Sequence[PrintedLine]) -> list[int]:
    steps = np.diff([line.level for line in lines])
    return (np.flatnonzero(steps > 1.6 * np.quantile(steps, 0.4)) + 1).tolist() if steps.size else []
