"""Finds tick boxes and radio buttons in a page's pixels, and whether each is marked.

Candidates come from square and round outlines, and a network judges them. Boxes that a pen or a fax has disfigured
are then looked for in the same size, in line with those that were found.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box, RecognisedWord
from chartsift.ocr.ruled_lines import straight_runs
from chartsift.ocr.tick_box_network import patch_around, probabilities

SIZES = 0.6, 2.8  # in line heights
MIN_PIXELS = 7
CERTAIN, LIKELY = 0.97, 0.6  # probabilities that a box needs alone, and in line with a certain one
MAX_CANDIDATES = 1000  # a picture may have any number
TEMPLATE_SIDE = 16


class TickBox(NamedTuple):
    box: Box
    is_round: bool
    is_marked: bool
    confidence: float  # in whether it is marked

    @property
    def word(self) -> RecognisedWord:
        return RecognisedWord("☒" if self.is_marked else "☐", self.box, self.confidence)


def find_tick_boxes(
    grey: np.ndarray, ink: np.ndarray, outlines: Sequence[np.ndarray], line_height: float
) -> list[TickBox]:
    """`outlines` are the contours of the ink."""
    least, most = max(MIN_PIXELS, SIZES[0] * line_height), SIZES[1] * line_height
    shapes = (*_frames(ink, least), *_circles(outlines, least))
    candidates = [box for box in shapes if least <= box.height < most and _ends_word(box, ink)]
    # A solid shape is a bullet, unless it is in line with boxes.
    certain = _judged([box for box in candidates if ink[box.window(-0.2 * box.height)].mean() < 240], grey, CERTAIN, [])
    found: list[TickBox] = []
    for is_round in (False, True):
        alike = [one for one in certain if one.is_round == is_round]
        if alike:
            centres = np.array([one.box for one in alike]).reshape(-1, 2, 2).mean(1)
            height = float(np.median([one.box.height for one in alike]))
            others = [*(box for box in candidates if 0.8 < box.height / height < 1.25), *_matches(alike, ink)]
            alike += _judged([box for box in others if _is_in_line(box, centres)], grey, LIKELY, certain + found)
            found += _radio_buttons(alike) if is_round else alike
    return found


def _frames(ink: np.ndarray, least: float) -> Iterator[Box]:
    """Where level and upright strokes make something like a square. A tick's slanting strokes are left out."""
    length = max(5, 0.7 * least)
    strokes = cv2.bitwise_or(straight_runs(ink, 1, length), straight_runs(ink, length, 1))
    for outline in cv2.findContours(strokes, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        if height >= 0.8 * least and 0.78 < width / height < 1.6:
            is_hole = cv2.contourArea(outline, oriented=True) > 0
            if is_hole or cv2.contourArea(cv2.convexHull(outline)) > 0.72 * (width - 1) * (height - 1):
                stroke = round(0.05 * height) * is_hole
                yield Box(left - stroke, top - stroke, left + width + stroke, top + height + stroke)


def _circles(outlines: Sequence[np.ndarray], least: float) -> Iterator[Box]:
    for outline in outlines:
        left, top, width, height = cv2.boundingRect(outline)
        if height >= least and 0.85 < width / height < 1.18 and abs(cv2.contourArea(outline)) > 0.55 * width * height:
            yield Box(left, top, left + width, top + height)


def _ends_word(box: Box, ink: np.ndarray) -> bool:
    """Whether there is space on at least one side. This spares the network most letters."""
    left, top, right, bottom = box
    near, far = 0.1 * box.height + 1, 0.4 * box.height + 1
    sides = Box(left - far, top, left - near, bottom), Box(right + near, top, right + far, bottom)
    return any(np.count_nonzero(ink[side.window(0)].any(1)) < 0.5 * box.height for side in sides)


def _judged(candidates: Sequence[Box], grey: np.ndarray, needed: float, known: Iterable[TickBox]) -> list[TickBox]:
    """Of candidates for one box, the network's likeliest is kept."""
    taken, kept = [one.box for one in known], []
    new = [box for box in candidates[:MAX_CANDIDATES] if not _overlaps(box, taken)]
    if not new:
        return []
    found = probabilities(np.stack([patch_around(box, grey) for box in new]))
    for index in np.argsort(found[:, 0]).tolist():
        is_box, by_shape = 1 - found[index, 0], found[index, 1:].reshape(2, 2)
        if is_box > needed and not _overlaps(new[index], taken):
            taken.append(new[index])
            is_round, is_marked = (bool(by_shape.sum(axis).argmax()) for axis in (1, 0))
            kept.append(TickBox(new[index], is_round, is_marked, float(by_shape.sum(0).max() / is_box)))
    return kept


def _overlaps(box: Box, others: list[Box]) -> bool:
    x, y, reach = (box.left + box.right) / 2, (box.top + box.bottom) / 2, 0.3 * box.height
    return any(top - reach < y < bottom + reach and left - reach < x < right + reach for left, top, right, bottom in others)


def _is_in_line(box: Box, centres: np.ndarray) -> bool:
    apart = abs(centres - ((box.left + box.right) / 2, (box.top + box.bottom) / 2))
    return bool((apart < 0.3 * box.height + 0.013 * apart[:, ::-1]).any())


def _matches(found: list[TickBox], ink: np.ndarray) -> Iterator[Box]:
    """Places near these boxes where ink covers an outline like theirs, and little lies round it."""
    boxes = np.array([one.box for one in found])
    size = np.median(boxes[:, 2:] - boxes[:, :2], axis=0)
    top, zoom = max(0, round(boxes[:, 1].min() - 10 * size[1])), TEMPLATE_SIDE / size
    small = cv2.resize(ink[top : round(boxes[:, 3].max() + 10 * size[1])], None, fx=zoom[0], fy=zoom[1])
    y, x = np.mgrid[-11:11, -11:11] + 0.5
    distance = np.hypot(x, y) if found[0].is_round else np.maximum(abs(x), abs(y))
    on, around = abs(distance - 7.2) < 0.8, abs(distance - 10) < 1
    scores = cv2.filter2D(small, cv2.CV_32F, (on / on.sum() - 0.6 * around / around.sum()) / 255)
    rows, columns = np.nonzero((scores > 0.22) & (scores == cv2.dilate(scores, np.ones((13, 13), np.uint8))))
    for centre in np.column_stack([columns, rows]) / zoom + (0, top):
        yield Box(*(centre - size / 2).tolist(), *(centre + size / 2).tolist())


def _radio_buttons(circles: list[TickBox]) -> list[TickBox]:
    """A ring may be a bullet or the letter O, unless one like it is marked or several rows have two."""
    if len({one.is_marked for one in circles}) == 2:
        return circles
    levels = np.array([one.box.top for one in circles])
    paired = [one for one in circles if (abs(levels - one.box.top) < one.box.height / 2).sum() > 1]
    return paired if len(paired) > 3 and not paired[0].is_marked else []


def erase_tick_boxes(boxes: Sequence[TickBox], grey: np.ndarray, ink: np.ndarray) -> None:
    """Paints them out with the strokes that run over their edges, which OCR would read as letters."""
    for box, _, is_marked, _ in boxes:
        rows, columns = box.window(box.height)
        y, x = np.ogrid[rows.start : min(rows.stop, len(ink)), columns.start : min(columns.stop, ink.shape[1])]
        beside, above = np.maximum(box.left - x, x - box.right + 1), np.maximum(box.top - y, y - box.bottom + 1)
        erased = np.maximum(beside, above) < 2
        _, labels = cv2.connectedComponents(ink[rows, columns])
        touching = labels[(above < 0.3 * box.height) & (beside < 2)]
        for label in set(touching.tolist()) - {0} if is_marked else ():
            stroke = (labels == label) & (np.maximum(beside, above) < 0.8 * box.height)
            # A stroke may have run into the label.
            is_long = ((labels == label) & (beside > 0.7 * box.height)).any()
            erased |= stroke & ~((beside > 0.2 * box.height) & (above < 0.15 * box.height) & is_long)
        erased = cv2.dilate(erased.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        grey[rows, columns][erased] = np.quantile(grey[rows, columns], 0.7)
        ink[rows, columns][erased] = 0
