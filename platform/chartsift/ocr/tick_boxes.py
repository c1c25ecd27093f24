"""Finds tick boxes and radio buttons in a page's pixels, and whether each is marked.

Candidates come from square and round outlines, and a network judges them. Boxes that a pen or a fax has disfigured
are then looked for in the same size, in line with those that were found.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box, RecognisedWord
from chartsift.ocr.ruled_lines import Outlines, straight_runs
from chartsift.ocr.tick_box_network import patch_around, probabilities

SIZES = 0.72, 2.8  # in line heights
MIN_PIXELS = 7
CERTAIN, LIKELY = 0.97, 0.6  # probabilities that a box needs alone, and in line with a certain one
MAX_CANDIDATES = 1000  # a picture may have any number
TEMPLATE_SIDE = 12


class TickBox(NamedTuple):
    box: Box
    is_round: bool
    is_marked: bool
    confidence: float  # in whether it is marked

    @property
    def word(self) -> RecognisedWord:
        return RecognisedWord("☒" if self.is_marked else "☐", self.box, self.confidence)


def find_tick_boxes(grey: np.ndarray, ink: np.ndarray, outlines: Outlines) -> list[TickBox]:
    least, most = max(MIN_PIXELS, SIZES[0] * outlines.line_height), SIZES[1] * outlines.line_height
    sums = cv2.integral(outlines.ink // 255)
    # Only level and upright strokes are kept for squares, which leaves out a tick's.
    strokes = cv2.bitwise_or(straight_runs(outlines.ink, 1, 0.7 * least), straight_runs(outlines.ink, 0.7 * least, 1))
    frames = cv2.findContours(strokes, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    shapes = {
        *(
            box
            for box, area in _standing_apart(frames, sums, least, most)
            if area > 0.75 and box.width < 1.6 * box.height
        ),
        *(
            box
            for box, area in _standing_apart(outlines.contours, sums, least, most)
            if area > 0.65 and box.width < 1.2 * box.height
        ),
    }
    candidates = [box.scaled(outlines.scale) for box in sorted(shapes)]
    # A solid shape is a bullet, unless it is in line with boxes.
    hollow = [box for box in candidates if ink[box.window(-0.2 * box.height)].mean() < 240]
    certain, found = _judged(hollow, grey, CERTAIN, []), list[TickBox]()
    for is_round in (False, True):
        if alike := [one for one in certain if one.is_round == is_round]:
            alike += _judged(_matches(alike, ink), grey, LIKELY, certain + found)
            found += _radio_buttons(alike) if is_round else alike
    return found


def _standing_apart(
    contours: Sequence[np.ndarray], sums: np.ndarray, least: float, most: float
) -> Iterator[tuple[Box, float]]:
    """The shapes that have more room beside them than letters have, and the share of its rectangle that each fills.

    `sums` is the integral image of the ink.
    """
    left, top, width, height = np.array(list(map(cv2.boundingRect, contours)), int).reshape(-1, 4).T
    right, bottom = left + width, top + height

    def inked(near: np.ndarray, reach: float) -> np.ndarray:
        far = np.clip(near + np.round(reach * height).astype(int), 0, sums.shape[1] - 1)
        return abs(sums[bottom, far] - sums[top, far] - sums[bottom, near] + sums[top, near]) / abs(reach * height**2)

    is_apart = np.maximum(inked(left, -0.3), inked(right, 0.3)) < 0.22
    is_apart &= np.minimum(inked(left, -0.7), inked(right, 0.7)) < 0.1
    for at in np.flatnonzero(is_apart & (least <= height) & (height < most) & (width > 0.8 * height)).tolist():
        area = cv2.contourArea(contours[at]) / ((width[at] - 1) * (height[at] - 1))
        yield Box(*map(float, (left[at], top[at], right[at], bottom[at]))), area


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
    return any(
        top - reach < y < bottom + reach and left - reach < x < right + reach for left, top, right, bottom in others
    )


def _matches(found: list[TickBox], ink: np.ndarray) -> list[Box]:
    """Places in a row or column with these boxes, where ink covers an outline like theirs and little lies round it."""
    corners = np.array([one.box for one in found]).reshape(-1, 2, 2)
    centres, size = corners.mean(1), np.median(corners[:, 1] - corners[:, 0], axis=0)
    top, zoom = max(0, round(centres[:, 1].min() - 14 * size[1])), TEMPLATE_SIDE / size
    band = cv2.dilate(
        ink[top : round(centres[:, 1].max() + 14 * size[1])],
        np.ones((3, 3), np.uint8) if size[1] > 18 else np.ones((1, 1)),
    )
    y, x = np.mgrid[-9:9, -9:9] + 0.5
    distance = np.hypot(x, y) if found[0].is_round else np.maximum(abs(x), abs(y))
    on, around = abs(distance - 5.4) < 0.6, abs(distance - 8) < 1
    template = (on / on.sum() - 0.6 * around / around.sum()) / 255
    scores = cv2.filter2D(cv2.resize(band, None, fx=zoom[0], fy=zoom[1]), cv2.CV_32F, template)
    peaks = np.argwhere((scores > 0.3) & (scores == cv2.dilate(scores, np.ones((11, 11), np.uint8))))
    places = peaks[:, ::-1] / zoom + (0, top)
    apart = abs(places[:, None] - centres)
    is_in_line = (apart < 0.3 * size[1] + 0.013 * apart[..., ::-1]).any((1, 2))
    return [Box(*(place - size / 2).tolist(), *(place + size / 2).tolist()) for place in places[is_in_line]]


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
