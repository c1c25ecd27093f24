"""Finds tick boxes and radio buttons in a page's pixels, and whether each is marked.

Plain ones are found from their outlines. Those that a pen or a fax has disfigured are then looked for in the same size,
in line with the plain ones. Each candidate is scaled to a patch in which its outline lies at a distance of 1.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box, RecognisedWord
from chartsift.ocr.ruled_lines import straight_runs

SIZES = 0.6, 2.8  # in line heights
MIN_PIXELS = 7
MARKED, DOUBTFUL = 0.055, (0.03, 0.09)  # shares of a box's middle that are inked
RADIUS, REACH = 12, 30  # pixels of a patch from its centre to the outline, and to its edge
TEMPLATE_SIDE = 16

_Y, _X = (np.mgrid[-REACH:REACH, -REACH:REACH] + 0.5) / RADIUS
_DIRECTIONS = np.exp(2j * np.pi * np.arange(32) / 32)
_TO_SQUARE = _DIRECTIONS / np.maximum(abs(_DIRECTIONS.real), abs(_DIRECTIONS.imag))


class TickBox(NamedTuple):
    box: Box
    is_round: bool
    ink: float  # the share of its middle, or 1 if it is circled

    @property
    def is_marked(self) -> bool:
        return self.ink > MARKED

    @property
    def word(self) -> RecognisedWord:
        confidence = 0.5 if DOUBTFUL[0] < self.ink < DOUBTFUL[1] else 1.0
        return RecognisedWord("☒" if self.is_marked else "☐", self.box, confidence)


def find_tick_boxes(
    grey: np.ndarray, ink: np.ndarray, outlines: Sequence[np.ndarray], line_height: float
) -> list[TickBox]:
    """`outlines` are the contours of the ink."""
    least, most = max(MIN_PIXELS, SIZES[0] * line_height), SIZES[1] * line_height
    squares = [box for box in _frames(ink, least) if least <= min(box.width, box.height) and box.height < most]
    circles = [box for box in _circles(outlines, least) if box.height < most]
    found: list[TickBox] = []
    for is_round, candidates in ((False, squares), (True, circles)):
        plain = _distinct(found, [one for box in candidates if (one := _examine(grey, box, is_round, is_plain=True))])
        others = (_examine(grey, box, is_round, is_plain=False) for box in _like(plain, ink))
        alike = plain + _distinct(found + plain, [one for one in others if one])
        found += _radio_buttons(alike) if is_round else alike
    return found


def _frames(ink: np.ndarray, least: float) -> Iterator[Box]:
    """Where level and upright strokes make something like a square. A tick's slanting strokes are left out."""
    length = max(5, 0.7 * least)
    strokes = cv2.bitwise_or(straight_runs(ink, 1, length), straight_runs(ink, length, 1))
    for outline in cv2.findContours(strokes, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        if min(width, height) >= 0.8 * least and 0.78 < width / height < 1.5:
            # The outline of a hole lies inside the stroke.
            stroke = round(0.05 * height) if cv2.contourArea(outline, oriented=True) > 0 else 0
            yield Box(left - stroke, top - stroke, left + width + stroke, top + height + stroke)


def _circles(outlines: Sequence[np.ndarray], least: float) -> Iterator[Box]:
    for outline in outlines:
        left, top, width, height = cv2.boundingRect(outline)
        if height >= least and 0.87 < width / height < 1.15 and -cv2.contourArea(outline, True) > 0.55 * width * height:
            yield Box(left, top, left + width, top + height)


def _distinct(known: list[TickBox], new: list[TickBox]) -> list[TickBox]:
    kept: list[TickBox] = []
    for one in sorted(new, key=lambda one: one.box.height):
        if not any(one.box.contains_centre_of(other.box) for other in (*known, *kept)):
            kept.append(one)
    return kept


def _like(plain: list[TickBox], ink: np.ndarray) -> Iterator[Box]:
    """Places in a row or column with these boxes, where ink covers an outline of their size and little lies round it."""
    if not plain:
        return
    boxes = np.array([one.box for one in plain])
    width, height = np.median(boxes[:, 2:] - boxes[:, :2], axis=0)
    top = max(0, round(boxes[:, 1].min() - 10 * height))
    band, zoom = ink[top : round(boxes[:, 3].max() + 10 * height)], TEMPLATE_SIDE / np.array([width, height])
    small = cv2.resize(band, None, fx=zoom[0], fy=zoom[1])
    y, x = np.mgrid[-11:11, -11:11] + 0.5
    distance = np.hypot(x, y) if plain[0].is_round else np.maximum(abs(x), abs(y))
    on, around = (distance > 6.9) & (distance < 7.9), (distance > 9) & (distance < 11)
    scores = cv2.filter2D(small, cv2.CV_32F, (on / on.sum() - 0.7 * around / around.sum()) / 255)
    rows, columns = np.nonzero((scores > 0.35) & (scores == cv2.dilate(scores, np.ones((13, 13), np.uint8))))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    for centre in np.column_stack([columns, rows]) / zoom + (0, top):
        apart = abs(centres - centre)
        if (apart < 0.3 * height + 0.013 * apart[:, ::-1]).any() and apart.max(1).min() > height:
            yield Box(*(centre - (width / 2, height / 2)).tolist(), *(centre + (width / 2, height / 2)).tolist())


def _radio_buttons(circles: list[TickBox]) -> list[TickBox]:
    """A ring may be a bullet or the letter O, unless one like it is marked or stands beside it."""
    if len({one.is_marked for one in circles}) == 2:
        return circles
    levels = np.array([one.box.top for one in circles])
    return [one for one in circles if len(circles) > 3 and (abs(levels - one.box.top) < one.box.height / 2).sum() > 1]


def _examine(grey: np.ndarray, box: Box, is_round: bool, *, is_plain: bool) -> TickBox | None:
    darkness = _patch(grey, box)
    ink, directions = darkness > 0.45, _DIRECTIONS if is_round else _TO_SQUARE
    outline = _along(ink, directions, 0.82, 1.13).any(1)
    if outline.mean() < (0.93 if is_plain else 0.8) or (not is_round and outline[4::8].sum() < 3 + is_plain):
        return None
    distance = np.hypot(_X, _Y) if is_round else np.maximum(abs(_X), abs(_Y))
    middle = (darkness > 0.35)[distance < (0.55 if box.height > 12 else 0.45)].mean()
    if _is_circled(ink & (distance > 1.15)):
        return TickBox(box, is_round, 1.0)
    # A letter has another close beside it, and a cell's borders run on past its corners.
    is_bare = not is_round and middle < MARKED
    near, far = (_clear_sides(ink, reach) for reach in (1.25 if is_bare else 1.4, 1.7))
    if min(near[:2]) < 0.55 or max(far[:2]) < 0.55 or max(near[2:]) < 0.55 or _is_cell(ink):
        return None
    if is_plain and (_along(ink, directions, 0.55, 0.62).mean() > (0.3 if is_round else 0.65) or middle > 0.85):
        return None  # bold print, or a bullet
    return None if middle > MARKED and _holds_character(ink, distance) else TickBox(box, is_round, middle)


def _patch(grey: np.ndarray, box: Box) -> np.ndarray:
    """The box and its surroundings, from 0 for the paper to 1 for the ink of its outline."""
    across, down = box.width / 2 / RADIUS, box.height / 2 / RADIUS
    left, top = (box.left + box.right - 1) / 2, (box.top + box.bottom - 1) / 2
    matrix = np.array([[across, 0, left - (REACH - 0.5) * across], [0, down, top - (REACH - 0.5) * down]])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    patch = cv2.warpAffine(grey, matrix, (2 * REACH, 2 * REACH), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    paper = float(np.sort(patch[::3, ::3], axis=None)[-80])
    black = float(np.sort(_along(patch, _TO_SQUARE, 0.6, 1.1).min(1))[12])
    return (paper - patch) / max(40, paper - black)


def _along(patch: np.ndarray, directions: np.ndarray, start: float, end: float) -> np.ndarray:
    """For each direction, the pixels between two distances from the centre."""
    points = directions[:, None] * np.arange(start * RADIUS, end * RADIUS, 0.7) + complex(REACH, REACH)
    return patch[points.imag.astype(int), points.real.astype(int)]


def _clear_sides(ink: np.ndarray, reach: float) -> list[float]:
    """Left, right, above and below: the share of the side that has only paper up to this distance."""
    beside, level = slice(REACH + RADIUS + 2, round(REACH + reach * RADIUS) + 1), slice(REACH - 10, REACH + 10)
    return [1 - turned[level, beside].any(1).mean() for turned in (ink[:, ::-1], ink, ink.T[:, ::-1], ink.T)]


def _is_cell(ink: np.ndarray) -> bool:
    beyond = slice(REACH + RADIUS + 1, REACH + RADIUS + 8)
    edges = slice(REACH - RADIUS - 1, REACH - RADIUS + 3), slice(REACH + RADIUS - 3, REACH + RADIUS + 1)
    turns = ink, ink[:, ::-1], ink.T, ink.T[:, ::-1]
    return any(all(turned[edge, beyond].any(0).all() for edge in edges) for turned in turns)


def _is_circled(around: np.ndarray) -> bool:
    curved = around.astype(np.uint8)
    curved &= ~(straight_runs(curved, 1, 2.2 * RADIUS) | straight_runs(curved, 2.2 * RADIUS, 1))
    rays = _along(curved, _DIRECTIONS, 1.1, 2.4)
    first = rays.argmax(1)
    return bool(rays.any(1).mean() > 0.87 and np.quantile(abs(first - np.roll(first, 1)), 0.8) <= 3 and around.mean() < 0.3)


def _holds_character(ink: np.ndarray, distance: np.ndarray) -> bool:
    """A digit or a letter in a box is an entry. It stands free of the outline, and is narrow or has a stem."""
    _, labels = cv2.connectedComponents(ink.astype(np.uint8))
    free = ink & (distance < 0.85) & ~np.isin(labels, labels[(distance > 0.85) & (distance < 1)])
    _, _, width, height = cv2.boundingRect(free.astype(np.uint8))
    if height < 0.7 * RADIUS or free.sum() > 0.65 * width * height > 0.45 * height**2:
        return False
    return width < 0.72 * height or (free.sum(0).max() > 0.8 * height and width < 1.1 * height)


def erase_tick_boxes(boxes: Sequence[TickBox], grey: np.ndarray, ink: np.ndarray) -> None:
    """Paints them out with the strokes that run over their edges, which OCR would read as letters."""
    for box, _, inked in boxes:
        rows, columns = box.window(box.height)
        y, x = np.ogrid[rows.start : min(rows.stop, len(ink)), columns.start : min(columns.stop, ink.shape[1])]
        beside, above = np.maximum(box.left - x, x - box.right + 1), np.maximum(box.top - y, y - box.bottom + 1)
        erased = np.maximum(beside, above) < 2
        _, labels = cv2.connectedComponents(ink[rows, columns])
        touching = labels[erased] if inked < 1 else labels[np.maximum(beside, above) < 0.3 * box.height]
        for label in set(touching.tolist()) - {0} if inked > MARKED else ():
            stroke = (labels == label) & (np.maximum(beside, above) < 0.8 * box.height)
            # A stroke may have run into the label.
            is_long = ((labels == label) & (beside > 0.7 * box.height)).any()
            erased |= stroke & ~((beside > 0.2 * box.height) & (above < 0.15 * box.height) & is_long)
        erased = cv2.dilate(erased.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        grey[rows, columns][erased] = np.quantile(grey[rows, columns], 0.7)
        ink[rows, columns][erased] = 0
