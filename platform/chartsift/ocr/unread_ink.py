"""Finds handwriting, stamps and other ink that a page's text does not account for."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from chartsift.ocr.geometry import find_ink, shrink
from chartsift.ocr.lines import Box
from chartsift.ocr.pages import WordBox

# The page is shrunk until a line of print has this height. The sizes below are in its pixels.
LINE_HEIGHT = 8
MAX_SIDE = 1400
RULE_LENGTH, LONG_RULE_LENGTH = 21, 81
MIN_STROKE = 5  # a shorter mark is a speck, or a dot of shading
REACH = 5, 19  # down and across, within which marks belong together
MIN_SIZE = 7, 14  # height and width of what is worth marking
MIN_INK = 55
MAX_DARK_SHARE = 0.5  # above this it is a punched hole, a bar or a shadow
EDGE = 0.025  # the share of the page along each side where scanners leave streaks
MIN_CONFIDENCE = 0.4  # a word that reads worse was not read


def find_unread_ink(
    grey: np.ndarray, words: Iterable[WordBox], line_height: float
) -> tuple[tuple[float, float, float, float], ...]:
    """Boxes in shares of the page, as the words' are."""
    zoom = min(1, max(LINE_HEIGHT / line_height, 600 / max(grey.shape)), MAX_SIDE / max(grey.shape))
    small = shrink(grey, zoom, zoom)
    ink, (height, width) = _without_rules(find_ink(small)), small.shape
    for word in words:
        if word.confidence >= MIN_CONFIDENCE:
            box = Box(word.left * width, word.top * height, word.right * width, word.bottom * height)
            ink[box.window(1 + 0.2 * min(box.width, box.height))] = 0
    shares = (np.divide(box, (width, height) * 2).round(4).tolist() for box in _clusters(ink, small))
    return tuple(
        (left, top, right, bottom)
        for left, top, right, bottom in sorted(shares, key=lambda box: box[1])
        if min(right, bottom) > EDGE * 2 and max(left, top) < 1 - EDGE * 2
    )


def _without_rules(ink: np.ndarray) -> np.ndarray:
    def runs(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones(shape, np.uint8))

    rules = np.zeros_like(ink)
    for order in 1, -1:
        # Thickened first, so that a thin rule stays whole where it slants.
        thick = cv2.dilate(ink, np.ones((2, 1)[::order], np.uint8))
        # Letters run together as well, but they are taller than a short rule is thick.
        thin = cv2.subtract(
            runs(thick, (1, RULE_LENGTH)[::order]),
            runs(cv2.dilate(ink, np.ones((1, 3)[::order], np.uint8)), (5, 1)[::order]),
        )
        rules |= thin | runs(thick, (1, LONG_RULE_LENGTH)[::order])
    return cv2.subtract(ink, rules)


def _clusters(ink: np.ndarray, grey: np.ndarray) -> Iterator[Box]:
    strokes = np.zeros_like(ink)
    for outline in cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(outline) > 4:
            left, top, width, height = cv2.boundingRect(outline)
            if max(width, height) >= MIN_STROKE and min(width, height) >= 3:
                window = np.s_[top : top + height, left : left + width]
                strokes[window] = ink[window]
    joined = cv2.dilate(strokes, np.ones(REACH, np.uint8))
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        window = np.s_[top : top + height, left : left + width]
        x, y, width, height = cv2.boundingRect(strokes[window])
        box = Box(left + x, top + y, left + x + width, top + y + height)
        is_large = height >= MIN_SIZE[0] and width >= MIN_SIZE[1] and cv2.countNonZero(strokes[window]) >= MIN_INK
        if is_large and (grey[box.window(0)] < 100).mean() < MAX_DARK_SHARE:
            yield box
