"""Struck-out text in a PDF, found in the page as it looks without its text.

So it does not matter whether the line is a stroke, a thin rectangle, a picture or an annotation, and a line that
cannot be seen does not count. A strike-through runs through the small letters and ends where the text does. One that
runs on may be a table's rule under misplaced text, so that text is kept, with a warning.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.lines import Box, bounding_box
from chartsift.ocr.pdf.characters import Character

CONTRAST, STRONG_CONTRAST = 40, 110  # grey levels
BAND = 0.07, 0.62  # of the font's size above the baseline. Underlines and leaders lie below it.
OVERHANG = 1.5  # font sizes


class Stroke(NamedTuple):
    start: float
    end: float
    contrast: float
    has_free_ends: bool


def find_struck(
    characters: Sequence[Character], background: np.ndarray, marked: Sequence[Box]
) -> tuple[list[Box], bool]:
    """Sets `is_struck`, also in the `marked` areas. Returns what OCR must not read, and whether there is a doubt."""
    drawn = [one for one in characters if one.has_ink]  # a thick line hides the middle of the letters
    in_doubt = _mark_crossed(drawn, background)
    _mark_crossed_out_by_typing(drawn)
    for area in marked:
        for one in drawn:
            one.is_struck |= area.contains_centre_of(one.box)
    stretches = groupby(drawn, lambda one: one.is_struck and one.source)
    struck = [bounding_box(one.box for one in stretch) for is_struck, stretch in stretches if is_struck]
    return [*marked, *struck], in_doubt


def _by_baseline(characters: Iterable[Character]) -> dict[tuple[complex, int], list[Character]]:
    rows = defaultdict(list)
    for one in characters:
        rows[one.source.direction, round(one.source.baseline)].append(one)
    return rows


def _mark_crossed(characters: Sequence[Character], background: np.ndarray) -> bool:
    """Returns whether a line that may or may not be a strike-through crosses other text."""
    in_doubt = False
    for (direction, baseline), row in _by_baseline(characters).items():
        size = median(one.source.size for one in row)
        in_doubt |= _is_typed_over(row)
        reach = (OVERHANG + 0.5) * size
        along = min(one.start for one in row) - reach, max(one.end for one in row) + reach
        for stroke in strokes(background, direction, along, (baseline - BAND[1] * size, baseline - BAND[0] * size)):
            crossed = [one for one in row if stroke.start < (one.start + one.end) / 2 < stroke.end]
            if not crossed:
                continue
            start, end = min(one.start for one in crossed), max(one.end for one in crossed)
            fits = max(start - stroke.start, stroke.end - end) < OVERHANG * size
            if fits and stroke.has_free_ends and stroke.end - stroke.start > 0.7 * (end - start):
                for one in crossed:
                    one.is_struck = True
            elif stroke.contrast > STRONG_CONTRAST and sum(one.text.isalnum() for one in crossed) >= 3:
                in_doubt = True
    return in_doubt


def _mark_crossed_out_by_typing(characters: Sequence[Character]) -> None:
    """A row of Xs typed over a word cancels it. A single X is a tick, which chooses what it lies on."""
    rows = _by_baseline(one for one in characters if one.text.isalnum())
    for (direction, baseline), row in rows.items():
        groups: list[list[Character]] = []
        for cross in sorted((one for one in row if one.text in "Xx"), key=lambda one: one.start):
            if not groups or cross.start - groups[-1][-1].end > 0.2 * cross.source.size:
                groups.append([])
            groups[-1].append(cross)
        if not (groups := [group for group in groups if len(group) > 1]):
            continue
        reach, starts = round(0.25 * groups[0][0].source.size), [group[0].start for group in groups]
        near = (one for at in range(baseline - reach, baseline + reach + 1) for one in rows.get((direction, at), ()))
        used = set()
        for one in near:
            middle = (one.start + one.end) / 2
            if one.text not in "Xx" and (index := bisect(starts, middle)) and middle < groups[index - 1][-1].end:
                one.is_struck = True
                used.add(index - 1)
        for cross in (cross for index in used for cross in groups[index]):
            cross.is_struck = True


def _is_typed_over(row: Sequence[Character]) -> bool:
    """Older systems strike out with hyphens, but they also fill in a blank that is drawn with them."""
    hyphens = sorted((one.start + one.end) / 2 for one in row if one.text in "-–—")
    letters = (one for one in row if one.text.isalnum()) if len(hyphens) > 1 else ()
    return sum(bisect(hyphens, one.start) < bisect(hyphens, one.end) for one in letters) > 1


def strokes(
    background: np.ndarray, direction: complex, along: tuple[float, float], across: tuple[float, float]
) -> Iterator[Stroke]:
    """The lines that run lengthwise through a strip of the image, without touching the strip's long edges."""
    along = max(along[0], -sum(background.shape)), min(along[1], sum(background.shape))
    width, height = round(along[1] - along[0]), round(across[1] - across[0]) + 1
    if width < 1 or not 3 <= height < len(background):
        return
    corner = complex(along[0], across[0]) * direction - (0.5 + 0.5j)
    matrix = np.array([[direction.real, -direction.imag, corner.real], [direction.imag, direction.real, corner.imag]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    strip = cv2.warpAffine(background, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    darkest, lightest = strip.min(0).astype(int), strip.max(0).astype(int)
    if (lightest - darkest).max() <= CONTRAST:
        return
    edges = strip[[0, -1]]
    contrast = np.maximum(edges.min(0) - darkest, lightest - edges.max(0))
    columns = np.flatnonzero(contrast > CONTRAST)
    # A line goes on past a vertical rule that it crosses.
    for part in np.split(columns, np.flatnonzero(np.diff(columns) > 5) + 1):
        if len(part) >= 4:
            first, last = int(part[0]), int(part[-1]) + 1
            ink = abs(strip[:, max(0, first - 3) : last + 3] - np.median(edges[:, part])) > CONTRAST
            yield Stroke(along[0] + first, along[0] + last, float(np.median(contrast[part])), _has_free_ends(ink))


def _has_free_ends(ink: np.ndarray) -> bool:
    """False for the edge of a box, and for a line that only passes through the strip, such as part of a signature."""
    heights = ink.sum(0)
    ends = np.concatenate([heights[:3], heights[-3:]])
    # At a corner the ink is higher than the line, but does not cross the strip as a table's rule does.
    has_corner = ((ends > np.median(heights) + 1) & (ends < len(ink))).any()
    line = ink[:, 3:-3][:, heights[3:-3] < len(ink)]
    leaves = line.size and np.ptp(line.argmax(0)) > 2 and line[[1, -2]][:, [0, -1]].any()
    return not (has_corner or leaves)
