"""Options that were chosen by circling them, which read as ☑ before the circled one and ☐ before the others."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box, Line, RecognisedWord, bounding_box, text_of
from chartsift.ocr.ruled_lines import Outlines
from chartsift.text.assertion.forms import is_answer

_INSTRUCTION = re.compile(r"\b(?:en)?circle\b(?! of)", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"[^/]+|/")


class Ring(NamedTuple):
    hull: np.ndarray
    box: Box


def find_rings(ink: np.ndarray, outlines: Outlines) -> list[Ring]:
    """Thin, roughly oval strokes that enclose print."""
    _, contours, rectangles, scale, line_height = outlines
    width, height = rectangles[:, 2:].T / line_height
    sized = np.flatnonzero((height > 1.3) & (height < 5) & (width > 0.7 * height) & (width < 30)).tolist()
    rings: list[Ring] = []
    for at in sorted(sized, key=lambda at: -width[at]):
        corner, size = rectangles[at, :2] * scale, rectangles[at, 2:] * scale
        hull, box = cv2.convexHull(contours[at]) * scale + scale // 2, Box(*corner.tolist(), *(corner + size).tolist())
        is_new = _is_oval(hull) and not any(ring.box.contains_centre_of(box) for ring in rings)
        if is_new and _is_drawn_round_print(hull - corner, ink[box.window(0)], line_height * scale):
            rings.append(Ring(hull, box))
    return rings


def _is_oval(hull: np.ndarray) -> bool:
    """An ellipse fills .79 of its rectangle. The hull of a word or a picture has long straight sides."""
    if len(hull) <= 10 or not 0.7 < cv2.contourArea(hull) / math.prod(cv2.minAreaRect(hull)[1]) < 0.89:
        return False
    sides = np.linalg.norm((hull - np.roll(hull, 1, 0))[:, 0], axis=1)
    return bool(np.sort(sides)[-2:].sum() < 0.55 * sides.sum())


def _is_drawn_round_print(hull: np.ndarray, ink: np.ndarray, line_height: float) -> bool:
    inside = cv2.fillConvexPoly(np.zeros(np.add(ink.shape, 2), np.uint8), hull + 1, (1,))
    depth, inked = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1] / line_height, ink > 0
    edge, gap, core = (depth > 0) & (depth < 1.2 / line_height), (depth > 0.22) & (depth < 0.33), depth > 0.4
    is_near = cv2.dilate(ink, np.ones((round(0.2 * line_height) | 1,) * 2, np.uint8)) > 0
    if not core.any() or not gap.any() or is_near[edge].mean() < 0.85:
        return False
    # The loop of a large letter, or of handwriting, encloses only its own stroke.
    _, labels = cv2.connectedComponents(ink)
    is_apart = (inked & ~np.isin(labels, labels[edge]))[core].mean() > 0.03 or ink.shape[1] > 1.5 * len(ink)
    is_light = max(inked[gap].mean(), inked[depth == 0].mean()) < 0.3
    return bool(is_apart and is_light and 0.06 < inked[core].mean() < 0.6)


def erase_rings(rings: Sequence[Ring], grey: np.ndarray, ink: np.ndarray, line_height: float) -> None:
    """OCR would read a ring as brackets, or not read what is in it."""
    for hull, box in rings:
        paper, pen = float(np.quantile(grey[box.window(0)], 0.7)), round(0.3 * line_height)
        cv2.polylines(grey, [hull], True, (paper,), pen)
        cv2.polylines(ink, [hull], True, (0,), pen)


def with_circled_options(lines: list[Line], rings: Sequence[Box], ink: np.ndarray) -> list[Line]:
    """A ring is a choice among Yes and No, among words between slashes, or under a request to circle. Any other
    ring only draws attention to something."""

    if not rings:
        return lines
    lines = [[part for word in line for part in _alternatives(_unringed(word, rings), rings)] for line in lines]
    lines = [line for line in lines if line]
    stray = ink.copy()
    for word in (word for line in lines for word in line):
        stray[word.box.window(0)] = 0

    def is_circled(option: Line) -> bool:
        box = bounding_box(word.box for word in option)
        return any(ring.contains_centre_of(word.box) for word in option for ring in rings) or _has_arcs(box, stray)

    signs: dict[RecognisedWord, str] = {}
    for options in _groups(_rows(lines)):
        if any(chosen := list(map(is_circled, options))):
            signs |= {option[0]: "☑" if is_chosen else "☐" for option, is_chosen in zip(options, chosen, strict=True)}
    return [[part for word in line for part in _signed(word, signs.get(word))] for line in lines]


def _has_arcs(box: Box, ink: np.ndarray) -> bool:
    """Whether strokes pass on all four sides, as those of a ring do that a fax has broken up."""
    left, top, right, bottom = box
    reach = 1.3 * box.height + 0.1 * box.width
    beside = Box(left - reach, top, left, bottom), Box(right, top, right + reach, bottom)
    along = Box(left, top - 0.6 * box.height, right, top), Box(left, bottom, right, bottom + 0.6 * box.height)
    shares = [
        ink[side.window(0)].any(axis).sum() / size
        for sides, axis, size in ((beside, 1, box.height), (along, 0, box.width))
        for side in sides
    ]
    return sorted(shares)[1] > 0.3 and min(shares[:2]) > 0.3


def _unringed(word: RecognisedWord, rings: Sequence[Box]) -> RecognisedWord:
    """What is left of a ring reads as punctuation."""
    bare = word.text.strip("(),.'_-")
    return (
        word._replace(text=bare)
        if is_answer(bare) and any(ring.contains_centre_of(word.box) for ring in rings)
        else word
    )


def _signed(word: RecognisedWord, sign: str | None) -> Line:
    return (
        [RecognisedWord(sign, word.box._replace(left=word.box.left - 2, right=word.box.left), 1.0), word]
        if sign
        else [word]
    )


def _alternatives(word: RecognisedWord, rings: Sequence[Box]) -> Iterator[RecognisedWord]:
    """ "Yes/No" is three words, if a ring takes in only a part of it."""
    left, top, _, bottom = word.box
    step = word.box.width / max(1, len(word.text))
    parts = [
        word._replace(text=part[0], box=Box(left + step * part.start(), top, left + step * part.end(), bottom))
        for part in _ALTERNATIVE.finditer(word.text)
    ]
    is_circled = {any(ring.contains_centre_of(part.box) for ring in rings) for part in parts if part.text != "/"}
    yield from parts if len(is_circled) == 2 or word.text.strip("/") != word.text else [word]


def _rows(lines: list[Line]) -> list[Line]:
    rows: list[Line] = []
    for line in sorted(lines, key=lambda line: line[0].box.top + line[0].box.bottom):
        box, last = line[0].box, rows[-1][-1].box if rows else None
        if last and box.top + box.bottom - last.top - last.bottom < min(box.height, last.height):
            rows[-1] += line
        else:
            rows.append(list(line))
    return [sorted(row, key=lambda word: word.box.left) for row in rows]


def _groups(rows: list[Line]) -> Iterator[list[Line]]:
    """The options of each question."""
    listed: list[Line] | None = None
    for above, row in pairwise([rows[0], *rows] if rows else []):
        pairs = list(_inline_groups(row))
        yield from pairs
        text, space = text_of(row), bounding_box(word.box for word in row).top - above[0].box.bottom
        is_request = bool(_INSTRUCTION.search(text))
        if listed and (is_request or pairs or text.endswith(":") or "?" in text or space > 2.5 * row[0].box.height):
            yield listed
            listed = None
        if is_request:
            ends = [index for index, word in enumerate(row, 1) if word.text[-1:] in (":", ")", "?")]
            listed = list(_items(row[ends[-1] :])) if ends and not pairs else []
        elif listed is not None and not pairs:
            listed += _items(row)
    yield listed or []


def _inline_groups(row: Line) -> Iterator[list[Line]]:
    words = [(index, word) for index, word in enumerate(row) if word.text not in ("/", "or", "|")]
    group: list[Line] = []
    for (at, word), (next_at, following) in pairwise([*words, (0, row[0]._replace(text=""))]):
        group.append([word])
        is_repeat = following.text in (option[0].text for option in group)
        is_slashed = next_at > at + 1 and row[at + 1].text == "/" and word.text.isalpha() and following.text.isalpha()
        if is_repeat or not (is_slashed or (is_answer(word.text) and is_answer(following.text))):
            if len(group) > 1:
                yield group
            group = []


def _items(row: Line) -> Iterator[Line]:
    item: Line = []
    for word in row:
        if item and (
            item[-1].text[-1:] in ",;" or word.text == "/" or word.box.left - item[-1].box.right > word.box.height
        ):
            yield item
            item = []
        item += [word] if word.text != "/" else []
    if item:
        yield item
