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
CERTAIN, LIKELY = 0.97, 0.8  # probabilities that a box needs alone, and in line with a certain one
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
    candidates = [box.scaled(outlines.scale) for box in _candidates(outlines)]
    # A solid shape is a bullet, unless it is in line with boxes.
    hollow = [box for box in candidates if ink[box.window(-0.2 * box.height)].mean() < 240]
    certain, found = _judged(hollow, grey, CERTAIN, []), list[TickBox]()
    for is_round in (False, True):
        if alike := [one for one in certain if one.is_round == is_round]:
            alike += _judged(_matches(alike, ink), grey, LIKELY, certain + found)
            found += _radio_buttons(alike) if is_round else alike
    return found


def _candidates(outlines: Outlines) -> Iterator[Box]:
    """Closed square or round shapes with more room beside them than letters have, and squares within tall shapes."""
    ink, contours, rectangles, _, line_height = outlines
    least, most = max(MIN_PIXELS, SIZES[0] * line_height), SIZES[1] * line_height
    left, top, width, height = rectangles.T
    right, bottom, sums = left + width, top + height, cv2.integral(ink & 1)

    def inked(near: np.ndarray, reach: float) -> np.ndarray:
        far = np.clip(near + np.round(reach * height).astype(int), 0, sums.shape[1] - 1)
        return abs(sums[bottom, far] - sums[top, far] - sums[bottom, near] + sums[top, near]) / abs(reach * height**2)

    has_room = (np.minimum(inked(left, -0.7), inked(right, 0.7)) < 0.1) & (least <= height) & (width > 0.6 * height)
    is_apart = (np.maximum(inked(left, -0.3), inked(right, 0.3)) < 0.22) & (width < 1.6 * height) & (height < most)
    is_tall = (height > 1.3 * line_height) & (height < 1.5 * most) & (width < 8 * height)
    for at in np.flatnonzero(has_room & (is_apart | is_tall)).tolist():
        box = Box(*map(int, (left[at], top[at], right[at], bottom[at])))
        if (
            is_apart[at]
            and box.width > 0.8 * box.height
            and _fills(contours[at], 0.68 if box.width < 1.2 * box.height else 0.85)
        ):
            yield box
        if box.height > line_height and not _fills(contours[at], 0.85):
            # Level and upright strokes leave out a tick that runs over the edge.
            part = ink[box.window(0)]
            strokes = straight_runs(part, 1, 0.7 * least) | straight_runs(part, 0.7 * least, 1)
            for frame in cv2.findContours(
                strokes, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(int(box.left), int(box.top))
            )[0]:
                x, y, across, down = cv2.boundingRect(frame)
                if least <= down < most and 0.8 < across / down < 1.3 and _fills(frame, 0.8):
                    yield Box(x, y, x + across, y + down)


def _fills(contour: np.ndarray, share: float) -> bool:
    _, _, width, height = cv2.boundingRect(contour)
    return cv2.contourArea(contour) > share * (width - 1) * (height - 1)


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
    band = ink[top : round(centres[:, 1].max() + 14 * size[1])]
    band = cv2.dilate(band, np.ones((3, 3), np.uint8)) if size[1] > 18 else band
    y, x = np.mgrid[-9:9, -9:9] + 0.5
    distance = np.hypot(x, y) if found[0].is_round else np.maximum(abs(x), abs(y))
    on, around = abs(distance - 5.4) < 0.6, abs(distance - 8) < 1
    template = (on / on.sum() - 0.6 * around / around.sum()) / 255
    scores = cv2.filter2D(cv2.resize(band, None, fx=zoom[0], fy=zoom[1]), cv2.CV_32F, template)
    peaks = np.argwhere((scores > 0.3) & (scores == cv2.dilate(scores, np.ones((11, 11), np.uint8))))
    places = peaks[:, ::-1] / zoom + (0, top)
    apart = abs(places[:, None] - centres)
    is_in_line = (apart < 0.3 * size[1] + 0.013 * apart[..., ::-1]).any((1, 2))
    is_in_line &= ~(apart < (1.7 * size[0], size[1] / 2)).all(2).any(1)  # a label's first letter
    is_in_line &= ~(apart < (size[0] / 2, 1.15 * size[1])).all(2).any(1)  # the space between two boxes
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
