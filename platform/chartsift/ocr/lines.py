"""Words and lines in pixels, as engines and a PDF's own text give them, before they are put in order."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# It counts as a number, since mg for mcg is a dose that is wrong by a thousand times.
DOSE_UNIT = r"(?<![^\W\d])(?i:mc?g|[µμu]g)\b(?!/)"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def scaled(self, factor: float) -> "Box":
        return Box(self.left * factor, self.top * factor, self.right * factor, self.bottom * factor)

    def window(self, margin: float) -> tuple[slice, slice]:
        """The rows and columns of an image that it covers."""
        left, top = (max(0, math.floor(side - margin)) for side in self[:2])
        right, bottom = (max(0, math.ceil(side + margin)) for side in self[2:])
        return slice(top, bottom), slice(left, right)

    def contains_centre_of(self, other: "Box") -> bool:
        x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= x <= self.right and self.top <= y <= self.bottom


def bounding_box(boxes: Iterable[Sequence[float]]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


class RecognisedWord(NamedTuple):
    text: str
    box: Box
    confidence: float


# Words that follow each other on one baseline, within one column or cell. Never empty.
Line = list[RecognisedWord]


def text_of(line: Line) -> str:
    return " ".join(word.text for word in line)


def mean_confidence(lines: Iterable[Line]) -> float:
    """Weighted by length, so that a stray mark counts for less than a word. 0 if there are no words."""
    words = [word for line in lines for word in line]
    return sum(word.confidence * len(word.text) for word in words) / max(1, sum(len(word.text) for word in words))
