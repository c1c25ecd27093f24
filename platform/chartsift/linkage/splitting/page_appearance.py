"""How a page looks: where its words lie, how large they are, and where its ink is."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

_GRID = 24, 32
_MIN_WORDS = 5


@dataclass(frozen=True)
class PageAppearance:
    """Positions and sizes are fractions of the page."""

    left: float
    right: float
    top: float
    bottom: float
    """Of the body: the lines of several words."""
    letter_width: float
    line_step: float
    heading: float
    """How much larger than the body's is the largest print near the top."""
    centred: int
    """Short centred lines near the top."""


def measure_appearance(text: str, words: Sequence[Sequence[float]]) -> PageAppearance | None:
    """Each word is its start, end, left, top, right, bottom and confidence."""
    rows = np.array([word[:6] for word in words if text[int(word[0]) : int(word[1])].strip()]).reshape(-1, 6)
    if len(rows) < _MIN_WORDS:
        return None
    start, end, left, top, right, bottom = rows.T
    breaks = [at for at, character in enumerate(text) if character == "\n"]
    firsts = np.unique(np.searchsorted(breaks, start), return_index=True)[1]
    counts = np.diff([*firsts, len(rows)])
    lefts, rights = np.minimum.reduceat(left, firsts), np.maximum.reduceat(right, firsts)
    levels = np.add.reduceat(top + bottom, firsts) / counts / 2
    body = counts >= min(5, counts.max())
    widths, is_long = (right - left) / (end - start), end - start >= min(3, (end - start).max())
    usual = max(1e-4, float(np.median(widths[is_long])))
    steps = np.diff(np.sort(levels[body]))
    is_centred = (abs(lefts + rights - 1) < 0.12) & (rights - lefts < 0.55) & (rights - lefts > 0.1) & (levels < 0.22)
    return PageAppearance(
        left=float(np.quantile(lefts[body], 0.25)),
        right=float(np.quantile(rights[body], 0.85)),
        top=float(levels[body].min()),
        bottom=float(np.quantile(levels[body], 0.9)),
        letter_width=usual,
        line_step=float(np.quantile(steps, 0.35)) if len(steps) > 2 else 0.0,
        heading=float(widths[is_long & (top < 0.22)].max(initial=usual)) / usual,
        centred=int(is_centred.sum()),
    )


def ink_map(image: bytes) -> np.ndarray:
    """The share of each cell of a coarse grid that is ink."""
    picture = Image.open(io.BytesIO(image), formats=["PNG", "JPEG"])
    picture.draft("L", (picture.width // 8, picture.height // 8))
    light = np.asarray(picture.convert("L").resize(_GRID, Image.Resampling.BOX), np.float32)
    return np.clip(1 - light / max(1, float(np.quantile(light, 0.9))), 0, 1)
