"""Which of a PDF page's characters a reader can see.

A character is visible if the page looks different without it. That one test finds text under a box, a picture or an
annotation, in a layer that is off, outside its clipping path, and in the colour of its background. Text objects that
overlap are removed in separate renderings, so that neither is credited with the other's pixels. Most pages need one.
"""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median, mode
from typing import Any

import cv2
import numpy as np
import pypdfium2.raw as raw

from chartsift.ocr.lines import Box, bounding_box
from chartsift.ocr.pdf.characters import Character, TextObject
from chartsift.text.typography import UNKNOWN

CONTRAST = 12  # grey levels
MIN_FONT_SIZE = 2  # points
MAX_RENDERINGS = 4
HOLLOW = "二ニこ"  # letters with no ink in their middle rows


def split_overlays(characters: Sequence[Character]) -> tuple[list[Character], list[Character]]:
    """The body of the page, and what is no part of its lines: watermarks, stamps and turned text."""
    by_source = _by_source(characters)
    watermarks = _watermark_styles({source: own for source, own in by_source.items() if source.is_horizontal})
    apart = {
        source
        for source, own in by_source.items()
        # Text in a broken font stays in the image, for OCR.
        if (not source.is_horizontal or source.style in watermarks) and all(one.text != UNKNOWN for one in own)
    }
    return [one for one in characters if one.source not in apart], [one for one in characters if one.source in apart]


def _watermark_styles(by_source: Mapping[TextObject, list[Character]]) -> set[Hashable]:
    """Of text that is large, pale or askew and lies across ordinary text, or that is both huge and pale."""
    if not by_source:
        return set()
    sources = [source for source, own in by_source.items() for _ in own]
    size, direction = median(one.size for one in sources), mode(one.direction for one in sources)
    odd = {one for one in by_source if one.size >= 2 * size or one.is_pale or abs(one.direction - direction) > 0.02}
    if not odd:
        return set()
    ordinary = [one.ink for source, own in by_source.items() if source not in odd for one in own]
    x, y = np.array(ordinary).reshape(-1, 2, 2).mean(1).T
    styles = set()
    for source in odd:
        ink = bounding_box(one.ink for one in by_source[source])
        crossed = np.count_nonzero((x > ink.left) & (x < ink.right) & (y > ink.top) & (y < ink.bottom))
        if crossed >= 3 or (source.is_pale and source.size >= 3 * size):
            styles.add(source.style)
    return styles


def group_overprinted(objects: dict[int, Any], listed: set[int]) -> dict[int, list[Any]]:
    """Text is made bold by drawing it several times. PDFium lists only the first, so the rest go with that one."""
    copies: dict[int, list[Any]] = {}
    first = None
    for key, item in objects.items():
        if key in listed:
            first, copies[key] = key, [item]
        elif first and np.allclose(_bounds(item), _bounds(objects[first]), atol=1.5):
            copies[first].append(item)
    return copies


def _bounds(item: Any) -> list[float]:
    sides = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(item, *sides)
    return [side.value for side in sides]


def remove_text(
    characters: Sequence[Character], objects: Mapping[int, Any], grey: np.ndarray, render: Callable[[], np.ndarray]
) -> np.ndarray:
    """Remove the characters from the page, whose rendering is `grey`. Marks the visible ones, and renders again."""
    by_source = _by_source(characters)
    for group in _groups_without_overlap(by_source, grey.shape):
        for source in group:
            for item in objects.get(source.address, ()):
                raw.FPDFPageObj_SetIsActive(item, False)
        before, grey = grey, render()
        _mark_visible([one for source in group for one in by_source[source] if not _is_too_small(one)], before, grey)
    for one, following in pairwise(characters):
        if not one.is_visible:
            following.separator = "\n"  # leaves room for a word that was written in its place
    return grey


def _is_too_small(character: Character) -> bool:
    """Its box is asked too, as a Type 3 font's stated size says nothing of its glyphs."""
    source = character.source
    return abs(source.em) < MIN_FONT_SIZE and max(character.box.width, character.box.height) < 5


def _by_source(characters: Sequence[Character]) -> dict[TextObject, list[Character]]:
    by_source = defaultdict(list)
    for character in characters:
        by_source[character.source].append(character)
    return by_source


def _groups_without_overlap(
    by_source: Mapping[TextObject, list[Character]], shape: tuple[int, ...]
) -> Iterator[list[TextObject]]:
    """Greedy colouring, on a coarse map of the page for each group."""
    groups: list[tuple[list[TextObject], np.ndarray]] = []
    for source, own in by_source.items():
        ink = Box(*own[0].ink) if len(own) == 1 else bounding_box(one.ink for one in own)
        # Neighbours touch through kerning and tight line spacing, which is no overlap.
        x, y = min(0.2 * source.size, 0.4 * ink.width), 0.25 * ink.height
        window = Box(ink.left + x, ink.top + y, ink.right - x, ink.bottom - y).scaled(0.5).window(0)
        group = next((group for group in groups if not np.count_nonzero(group[1][window])), None)
        if not group and len(groups) < MAX_RENDERINGS:
            groups.append(([], np.zeros((shape[0] // 2, shape[1] // 2), bool)))
        sources, taken = group or groups[-1]
        sources.append(source)
        taken[window] = True
    return (sources for sources, _ in groups)


def _mark_visible(characters: Sequence[Character], before: np.ndarray, after: np.ndarray) -> None:
    if not characters:
        return
    sums = cv2.integral(cv2.threshold(cv2.absdiff(before, after), CONTRAST, 1, cv2.THRESH_BINARY)[1])

    def changed(boxes: np.ndarray, *margins: float) -> np.ndarray:
        inset, limits = (boxes[:, 2:] - boxes[:, :2]) * margins, before.shape[::-1]
        left, top = np.clip(np.floor(boxes[:, :2] + inset), 0, limits).astype(int).T
        right, bottom = np.clip(np.ceil(boxes[:, 2:] - inset), 0, limits).astype(int).T
        return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0

    inks = np.array([one.ink for one in characters])
    # A font that stands in for a missing one may draw anywhere within the character's width.
    widths = np.array([(one.box.left, one.ink[1], one.box.right, one.ink[3]) for one in characters])
    anywhere = changed(inks, 0, 0) | changed(widths, 0.2, 0)
    inside = changed(widths, 0.1, 0.2)
    crossed = np.any([changed(boxes, 0.05, 0.35) & changed(boxes, 0.35, 0) for boxes in (inks, widths)], axis=0)
    for index, one in enumerate(characters):
        # The tips of letters stick out from under a tight box, so a letter must show in its middle.
        has_case = one.text.lower() != one.text.upper()
        is_other_letter = one.text.isalpha() and one.text not in HOLLOW
        shown = crossed if has_case or one.text.isdecimal() else inside if is_other_letter else anywhere
        one.has_ink, one.is_visible = anywhere[index], shown[index]
