"""A page's ink, and the ruled lines in it that part a table's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box

MIN_RULE_LENGTH = 3.5  # line heights, which is more than the letters of a heading


class VerticalRule(NamedTuple):
    """Its ends are points, x + iy."""

    top: complex
    bottom: complex
    thickness: float


class Outlines(NamedTuple):
    """The ink at a coarser scale, at which letters run together and broken strokes close, and its contours."""

    ink: np.ndarray
    contours: Sequence[np.ndarray]
    rectangles: np.ndarray  # the left, top, width and height of each
    scale: int  # pixels of the page to each of its own
    line_height: float


def find_outlines(ink: np.ndarray, line_height: float) -> Outlines:
    scale = max(1, int(line_height / 9.5))
    coarse = np.ascontiguousarray(cv2.dilate(ink, np.ones((scale, scale), np.uint8), anchor=(0, 0))[::scale, ::scale])
    contours = cv2.findContours(coarse, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangles = np.array(list(map(cv2.boundingRect, contours)), int).reshape(-1, 4)
    return Outlines(coarse, contours, rectangles, scale, line_height / scale)


def ink_mask(grey: np.ndarray) -> np.ndarray:
    """Pixels darker than their background. A shaded row is background, but a filled box is ink."""
    paper = cv2.morphologyEx(grey[::4, ::8], cv2.MORPH_CLOSE, np.ones((5, 11), np.uint8))
    limit = cv2.resize(cv2.convertScaleAbs(paper, alpha=0.75), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.compare(grey, limit, cv2.CMP_LT)


def straight_runs(ink: np.ndarray, height: float, width: float) -> np.ndarray:
    """The ink in which a bar of this size fits."""
    return cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((int(height) | 1, int(width) | 1), np.uint8))


def find_vertical_rules(ink: np.ndarray, line_height: float) -> list[VerticalRule]:
    # Every fourth row is enough. Widening lets a rule lean a little.
    wide = cv2.dilate(ink[::4], np.ones((1, 3), np.uint8))
    bars = straight_runs(wide, MIN_RULE_LENGTH * line_height / 4, 1)
    rules = []
    for outline in cv2.findContours(bars, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        window = np.s_[top : top + height, left : left + width]
        rows, columns = np.nonzero(bars[window] & ink[::4][window])
        thickness = len(rows) / height
        if 0.8 < thickness < 0.3 * line_height and height > 2:
            lean, start = np.polyfit(rows, columns + left, 1)
            rule = VerticalRule(
                complex(start, 4 * top - 2), complex(start + lean * height, 4 * (top + height)), thickness
            )
            rules += [rule] if _is_unbroken_and_bare(rule, ink) else []
    return rules


def _is_unbroken_and_bare(rule: VerticalRule, ink: np.ndarray) -> bool:
    """Letters that stand above each other in close lines have gaps between them, and strokes to their sides."""
    top, bottom, thickness = rule
    rows, reach = np.arange(max(0, round(top.imag) + 4), min(len(ink), round(bottom.imag) - 4)), int(thickness / 2) + 3
    middle = np.interp(rows, (top.imag, bottom.imag), (top.real, bottom.real)).round().astype(int)
    across = ink[rows[:, None], (middle[:, None] + np.arange(-reach, reach + 1)).clip(0, ink.shape[1] - 1)]
    return bool(across[:, 2:-2].any(1).mean() > 0.9 and across[:, [0, 1, -2, -1]].any(1).mean() < 0.3)


@dataclass(frozen=True)
class Ruling:
    """The ink and the vertical rules of a page, after turning it about its corner by `turn` to level its lines."""

    page_ink: np.ndarray
    page_rules: list[VerticalRule]
    turn: complex = 1

    @cached_property
    def ink(self) -> np.ndarray:
        if self.turn == 1:
            return self.page_ink
        matrix = np.array([[self.turn.real, -self.turn.imag, 0], [self.turn.imag, self.turn.real, 0]])
        return cv2.warpAffine(self.page_ink, matrix, self.page_ink.shape[::-1], flags=cv2.INTER_NEAREST)

    @cached_property
    def _vertical(self) -> list[tuple[complex, complex]]:
        return [(rule.top * self.turn, rule.bottom * self.turn) for rule in self.page_rules]

    def crossing(self, line: Box) -> list[float]:
        """Where vertical rules cross the level of this line, from left to right."""
        level = (line.top + line.bottom) / 2
        return sorted(
            top.real + (bottom - top).real * (level - top.imag) / (bottom - top).imag
            for top, bottom in self._vertical
            if top.imag < line.bottom - line.height / 4 and bottom.imag > line.top + line.height / 4
        )

    def has_horizontal(self, strip: Box, words: list[Box], line_height: float) -> bool:
        """Whether a rule runs along the strip. It is looked for only beside the words, which have level strokes too."""
        rows, columns = strip.window(0)
        is_free = np.zeros(self.ink.shape[1], bool)
        is_free[columns] = True
        for word in words:
            is_free[word.window(0)[1]] = False
        ink = self.ink[rows][:, is_free] > 0
        # A fax breaks a rule into dashes, and turns shading into dots on every row.
        return bool(ink.size and ink.any(0).mean() > 0.55 and np.median(ink.sum(0)) < 0.35 * line_height)


UNRULED = Ruling(np.zeros((1, 1), np.uint8), [])
