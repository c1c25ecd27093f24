"""Reading order. Prose is read column by column, and a table or form row by row."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from chartsift.ocr.lines import Line, RecognisedWord, bounding_box

CELL_GAP = 1.0  # a gap of this many line heights parts two columns or cells
TAB_GAP = 1.5
PROSE_LETTERS = 22
PROSE_LINES = 4


def in_reading_order(
    lines: Sequence[Line], skew: float = 0, overlays: Sequence[Line] = ()
) -> Iterator[tuple[str, RecognisedWord]]:
    """Each word, after the white space that parts it from the one before: a space, a tab between cells, a new line
    or an empty line. `skew` is the degrees by which the lines run downhill. `overlays` come last."""
    after = (
        (" " if index else "\n" if row else "\n\n", word)
        for row, line in enumerate(overlays)
        for index, word in enumerate(line)
    )
    gaps: list[str] = []
    is_first = True
    for gap, word in chain(_in_blocks(lines, skew), after):
        gaps.append(gap)
        if word.text:  # an empty word only holds a place, and an empty cell keeps its tab
            widest = max(gaps, key=lambda gap: gap.count("\n"))
            yield "" if is_first else widest if "\n" in widest else "\t" * gaps.count("\t") or " ", word
            gaps, is_first = [], False


def _in_blocks(lines: Iterable[Line], skew: float) -> Iterator[tuple[str, RecognisedWord]]:
    cells = [cell for line in lines for cell in _cells(line)]
    if not cells:
        return
    boxes = np.array([bounding_box(word.box for word in cell) for cell in cells], float)
    slope = np.tan(np.radians(skew))
    middle = (boxes[:, 1] + boxes[:, 3]) / 2 - slope * (boxes[:, 0] + boxes[:, 2]) / 2
    half = np.array([max(word.box.height for word in cell) / 2 for cell in cells])
    boxes[:, 1], boxes[:, 3] = middle - half, middle + half
    boxes[:, 0::2] += slope * middle[:, None]
    is_prose = np.array([_is_prose(cell) for cell in cells])
    gap = ""
    for block in _blocks(np.arange(len(cells)), boxes, is_prose):
        for paragraph in _paragraphs(_rows(block, boxes), boxes):
            for row in paragraph:
                backwards = _runs_right_to_left([cells[index] for index in row])
                words = [word for index in (row[::-1] if backwards else row) for word in cells[index]]
                yield gap, words[0]
                yield from (("\t" if _far_apart(before, word) else " ", word) for before, word in pairwise(words))
                gap = "\n"
            gap = "\n\n"


def _runs_right_to_left(row: list[Line]) -> bool:
    kinds = [unicodedata.bidirectional(word.text[0]) for cell in row for word in cell if word.text]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def _far_apart(a: RecognisedWord, b: RecognisedWord) -> bool:
    return max(b.box.left - a.box.right, a.box.left - b.box.right) > TAB_GAP * max(a.box.height, b.box.height)


def _cells(line: Line) -> Iterator[Line]:
    start, height = 0, max(word.box.height for word in line)
    for index, (before, after) in enumerate(pairwise(line), 1):
        if max(after.box.left - before.box.right, before.box.left - after.box.right) > CELL_GAP * height:
            yield line[start:index]
            start = index
    yield line[start:]


def _is_prose(cell: Line) -> bool:
    # A Hangul or Chinese character fills two letters' room.
    letters = sum(1 + (character > "\u2e7f") for word in cell for character in word.text if character.isalpha())
    return letters >= PROSE_LETTERS


def _blocks(chosen: np.ndarray, boxes: np.ndarray, is_prose: np.ndarray) -> Iterator[np.ndarray]:
    waiting = [chosen]
    while waiting:
        block = waiting.pop()
        if parts := _split_at_gutter(boxes[block], is_prose[block]):
            waiting.extend(block[part] for part in reversed(parts) if part.any())
        else:
            yield block


def _split_at_gutter(boxes: np.ndarray, is_prose: np.ndarray) -> list[np.ndarray]:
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


def _paragraphs(rows: Sequence[list[int]], boxes: np.ndarray) -> Iterator[Sequence[list[int]]]:
    levels = np.array([boxes[row][:, 1::2].mean() for row in rows])
    steps, start = np.diff(levels), 0
    for index in np.flatnonzero(steps > 1.6 * np.quantile(steps, 0.4)).tolist() if steps.size else ():
        yield rows[start : index + 1]
        start = index + 1
    yield rows[start:]
