"""The rotated rectangle around a line of text, and cropping it upright."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from chartsift.ocr.lines import Box

MARGIN = 0.1  # above and below the letters, in their height


@dataclass(frozen=True)
class Region:
    """A slanted rectangle: a corner, and the vectors from it along the line and down its letters.

    Points and vectors are complex numbers, x + iy.
    """

    corner: complex
    along: complex
    down: complex

    @classmethod
    def around(cls, points: np.ndarray, direction: complex) -> Self:
        direction /= abs(direction)
        flat = points / direction
        low, high = complex(flat.real.min(), flat.imag.min()), complex(flat.real.max(), flat.imag.max())
        return cls(low * direction, (high - low).real * direction, (high - low).imag * 1j * direction)

    @property
    def length(self) -> float:
        return abs(self.along)

    @property
    def height(self) -> float:
        return abs(self.down)

    @property
    def is_tall(self) -> bool:
        return self.height > 1.2 * self.length

    @property
    def corners(self) -> list[complex]:
        return [self.corner + x + y for x in (0, self.along) for y in (0, self.down)]

    def expanded(self, lengthwise: float, crosswise: float) -> "Region":
        x, y = self.along / self.length * lengthwise, self.down / self.height * crosswise
        return Region(self.corner - x - y, self.along + 2 * x, self.down + 2 * y)

    def rows(self, top: float, bottom: float) -> "Region":
        """The part between two shares of the height."""
        return Region(self.corner + self.down * top, self.along, self.down * (bottom - top))

    def columns(self, start: float, end: float) -> "Region":
        """The part between two shares of the length."""
        return Region(self.corner + self.along * start, self.along * (end - start), self.down)

    def rotated(self, quarters: int) -> "Region":
        """The same place, for print that runs downwards (1), backwards (2) or upwards (3)."""
        return Region(self.corner + self.along, self.down, -self.along).rotated(quarters - 1) if quarters else self

    def box(self, start: float, end: float) -> Box:
        """The upright box around the stretch between two shares of the length."""
        along, down = self.along * (end - start) / 2, self.down * 0.45
        middle = self.corner + self.along * start + along + self.down / 2
        x, y = abs(along.real) + abs(down.real), abs(along.imag) + abs(down.imag)
        return Box(middle.real - x, middle.imag - y, middle.real + x, middle.imag + y)

    def crop(self, grey: np.ndarray, width: int, height: int) -> np.ndarray:
        # Sampling large print straight down to size would miss thin strokes, and turn shading into stripes.
        fine = 2 if self.height > 1.2 * height else 1
        along, down = self.along / (width * fine), self.down / (height * fine)
        origin = self.corner + (along + down - 1 - 1j) / 2
        matrix = np.array([[along.real, down.real, origin.real], [along.imag, down.imag, origin.imag]])
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if self.height < 0.7 * height else cv2.INTER_LINEAR)
        line = cv2.warpAffine(grey, matrix, (width * fine, height * fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return line if fine == 1 else cv2.resize(line, (width, height), interpolation=cv2.INTER_AREA)

    def fitted(self, grey: np.ndarray) -> "Region":
        """With an even margin above and below the letters, whose size decides how finely they must be read."""
        rows = 32
        row_ink = self._strokes(grey, rows)
        peak = rows // 4 + int(row_ink[rows // 4 : -rows // 4].argmax())
        top, bottom = peak + 1 - _line_extent(row_ink[peak::-1]), peak + _line_extent(row_ink[peak:])
        middle, half = (top + bottom) / 2 / rows, max((bottom - top) / rows, 0.5) * (0.5 + MARGIN)
        fitted = self.rows(middle - half, middle + half)
        # The detector often stops just short of a long line's last full stop.
        return fitted.expanded(min(0.22 * fitted.height, 0.02 * fitted.length), 0)

    def leading_phrase(self, grey: np.ndarray) -> list["Region"]:
        """What stands before the first wide gap, if that is some words long and the line goes on."""
        line = self.crop(grey, max(8, round(self.length / self.height * 32)), 32)
        strokes = np.flatnonzero((cv2.absdiff(line[:, 2:], line[:, :-2]) > 60).sum(0) > 1)
        ends = strokes[:-1][np.diff(strokes) > 12]
        if not ends.size or ends[0] < 40:
            return []
        return [self.columns(0, (ends[0] + 8) / line.shape[1]).fitted(grey)]

    def stacked(self, grey: np.ndarray) -> list["Region"]:
        """One region for each run of inked rows, as in a table's column of short values."""
        rows = max(8, round(self.height / self.length * 32))
        row_ink = self._strokes(grey, rows)
        edges = np.flatnonzero(np.diff(row_ink > 0.05 * row_ink.max(), prepend=False, append=False)).tolist()
        runs = [(top, bottom, 0.2 * (bottom - top)) for top, bottom in zip(edges[::2], edges[1::2], strict=True)]
        return [self.rows((top - rim) / rows, (bottom + rim) / rows) for top, bottom, rim in runs if bottom - top > 5]

    def _strokes(self, grey: np.ndarray, rows: int) -> np.ndarray:
        """How much each row changes along the line. Letters do; a rule or even shading does not."""
        line = self.crop(grey, max(8, round(self.length / self.height * rows)), rows)
        line = cv2.GaussianBlur(line, (5, 1), 0)
        return np.square(cv2.absdiff(line[:, 3:], line[:, :-3]), dtype=np.float32).sum(1)


def _line_extent(row_ink: np.ndarray) -> int:
    """How many rows, going out from the busiest, belong to this line and not to the paper or the next line."""
    lowest = np.minimum.accumulate(row_ink)
    ends = (row_ink < 0.05 * row_ink[0]) | ((lowest < 0.3 * row_ink[0]) & (row_ink > lowest + 0.1 * row_ink[0]))
    ends[-1] = lowest[-1] < 0.2 * row_ink[0]
    return int(row_ink[: ends.argmax() + 1].argmin()) if ends.any() else len(row_ink)


def join_overlapping(regions: list[Region]) -> list[Region]:
    """Pieces of one line become one, so that no letter is read twice or cut in half."""
    regions = sorted(regions, key=lambda region: -region.length)
    starts = np.array([region.corner + region.down / 2 for region in regions])
    ends = starts + np.array([region.along for region in regions])
    heights = np.array([region.height for region in regions])
    free = np.ones(len(regions), bool)
    joined = []
    for number, region in enumerate(regions):
        if not free[number]:
            continue
        free[number] = False
        while True:
            direction = region.along / region.length
            first, last = ((points - region.corner - region.down / 2) / direction for points in (starts, ends))
            touching = (last.real > 0) & (first.real < region.length) & (heights < 1.6 * region.height)
            level = np.maximum(abs(first.imag), abs(last.imag)) < 0.35 * region.height
            pieces = np.flatnonzero(free & touching & level)
            if not pieces.size:
                break
            free[pieces] = False
            corners = [corner for piece in [region, *(regions[n] for n in pieces)] for corner in piece.corners]
            region = Region.around(np.array(corners), direction)
        joined.append(region)
    return joined
