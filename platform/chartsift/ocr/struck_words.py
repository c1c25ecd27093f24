"""Words of a scan that have a level line through them."""

from collections.abc import Sequence

import cv2
import numpy as np

from chartsift.ocr.lines import Box, Line, RecognisedWord
from chartsift.ocr.ruled_lines import straight_runs

STRUCK = "Words that look struck out were left out. Check them on the scan."
MIN_HEIGHT = 16  # pixels. In smaller print, letters run together into lines of their own.
OVERHANG = 1.2  # line heights. A line that runs on further is a rule under misplaced text.
_HAVE_BARS = frozenset("4AEFHeft+-–—=_")  # these may join up by themselves


def without_struck(lines: Sequence[Line], ink: np.ndarray) -> tuple[list[Line], tuple[str, ...]]:
    """A struck word is left empty, so that it keeps its place. Returns a warning too, if there is one."""
    words = [word for line in lines for word in line if word.box.height >= MIN_HEIGHT and len(word.text) > 1]
    if not words:
        return list(lines), ()
    boxes = np.array([word.box for word in words])
    left, top, right, bottom = boxes.T
    height = float(np.median(bottom - top))
    struck = set()
    for outline in cv2.findContours(straight_runs(ink, 1, height), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, length, rise = cv2.boundingRect(outline)
        is_level = abs(y + rise / 2 - (top + bottom) / 2) < 0.2 * (bottom - top)
        crossed = np.flatnonzero(
            is_level & (np.minimum(x + length, right) - np.maximum(x, left) > 0.75 * (right - left))
        )
        if crossed.size and max(left[crossed].min() - x, x + length - right[crossed].max()) < OVERHANG * height:
            stroke = Box(x, y, x + length, y + rise)
            struck |= {words[at] for at in crossed if _is_struck(words[at], stroke, ink)}
    kept = [[word._replace(text="") if word in struck else word for word in line] for line in lines]
    return kept, (STRUCK,) if struck else ()


def _is_struck(word: RecognisedWord, stroke: Box, ink: np.ndarray) -> bool:
    """Letters stand on both sides of the stroke, and between them there is nothing but the stroke."""
    box = word.box._replace(left=max(word.box.left, stroke.left), right=min(word.box.right, stroke.right))
    rows, columns = box.window(0)
    inked = ink[rows, columns] > 0
    if _HAVE_BARS.issuperset(word.text) or stroke.height > 0.4 * box.height:
        return False
    above, below = inked[: max(0, int(stroke.top) - rows.start - 1)], inked[int(stroke.bottom) - rows.start + 1 :]
    is_crossed = min(above.any(0).mean(), below.any(0).mean()) > 0.4
    inner = np.vstack([above, below])[:, len(inked) // 4 : -len(inked) // 4]
    return bool(is_crossed and not inner.any(0).all())
