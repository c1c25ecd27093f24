"""Text recognition. The network takes a fixed strip size, so lines are packed into strips side by side."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.engines.ctc import DecodedWord, Step, tokens_of
from chartsift.ocr.engines.regions import Region
from chartsift.ocr.engines.runtime import InferenceFunction
from chartsift.ocr.lines import Box

STEP = 8  # pixels of a line for each of the network's outputs
STRIP_WIDTH = 1024
STRIP_STEPS = STRIP_WIDTH // STEP
CONTEXT_STEPS = 6  # steps that the pieces of a long line see beyond their own
MIN_PROBABILITY = 1e-3  # of a letter at a step, below which it is not considered


@dataclass(frozen=True)
class CropSettings:
    """How a line is shown to the network."""

    margin: float = 0  # added above and below, in line heights
    stretch: float = 1
    extra_steps: int = 0  # stretching adds too little to a short value
    smooth: bool = False  # blurs away a fax's dots and shading, and makes light print dark


@dataclass(frozen=True, eq=False)
class RecognisedLine:
    region: Region
    steps: Sequence[Step]

    @cached_property
    def tokens(self) -> list[DecodedWord]:
        return list(tokens_of(self.steps))

    @cached_property
    def letter_confidence(self) -> float:
        """The geometric mean of its letters' probabilities, or 0 if it has none."""
        letters = sum(len(token.text) for token in self.tokens)
        return math.exp(sum(math.log(token.confidence + 1e-30) for token in self.tokens) / letters) if letters else 0

    def place(self, token: DecodedWord, text: str) -> Iterator[tuple[str, Box]]:
        """The words of a text that stands where the token does, each with its box."""
        count, half_letter = len(self.steps), 0.3 * self.region.height / self.region.length
        start, end = max(0, (token.first + 0.5) / count - half_letter), min(1, (token.last + 0.5) / count + half_letter)
        letter = (end - start) / max(1, len(text))
        for word in text.split():
            yield unicodedata.normalize("NFC", word), self.region.box(start, start + letter * len(word))
            start += letter * (len(word) + 1)


class _Segment(NamedTuple):
    """Steps `start` to `end` of a line are shown to the network, and `first` to `last` are kept."""

    line: int
    start: int
    first: int
    last: int
    end: int


@dataclass(frozen=True)
class Recogniser:
    network: InferenceFunction
    alphabet: Sequence[str]  # the network's classes: "" first and " " last
    height: int

    def read(self, grey: np.ndarray, regions: Sequence[Region], settings: CropSettings) -> list[RecognisedLine]:
        found = self._run([self._crop(grey, region, settings) for region in regions])
        return [RecognisedLine(region, steps) for region, steps in zip(regions, found, strict=True)]

    def _crop(self, grey: np.ndarray, region: Region, settings: CropSettings) -> np.ndarray:
        """Time goes with width, and a letter needs a little over one step. So the width follows the count of
        strokes: a typewriter's wide letters are squeezed, and narrow print is stretched."""
        natural = max(3, round(region.length / region.height * 4))
        middle = region.rows(0.375, 0.625).crop(grey, natural * STEP, 8)
        light = cv2.threshold(middle, 0, 1, cv2.THRESH_OTSU)[1]
        strokes = np.count_nonzero(light[:, 1:] > light[:, :-1]) / len(middle)
        steps = min(max(0.9 * strokes + 0.25 * natural + 1, 0.6 * natural, 3), 1.5 * natural)
        shown = region.expanded(0, settings.margin * region.height)
        crop = shown.crop(grey, (round(steps * settings.stretch) + settings.extra_steps) * STEP, self.height)
        if not settings.smooth:
            return crop
        crop = cv2.GaussianBlur(crop, (0, 0), self.height / 36)
        crop = cv2.normalize(crop, crop, 0, 255, cv2.NORM_MINMAX)
        return 255 - crop if np.median(crop) < crop.mean() else crop

    def _run(self, crops: list[np.ndarray]) -> list[list[Step]]:
        results: list[list[Step]] = [[[]] * (crop.shape[1] // STEP) for crop in crops]
        for strip in _pack([piece for line, crop in enumerate(crops) for piece in _segments(line, crop)]):
            pixels, line_ids = np.full((self.height, STRIP_WIDTH), 255, np.uint8), np.full(STRIP_STEPS, -1, np.float32)
            for at, (line, start, _, _, end) in strip:
                pixels[:, at * STEP : (at + end - start) * STEP] = crops[line][:, start * STEP : end * STEP]
                line_ids[at : at + end - start] = at
            steps = self._steps(self.network(pixels[None, None], line_ids)[0])
            for at, (line, start, first, last, _) in strip:
                results[line][first:last] = steps[at + first - start : at + last - start]
        return results

    def _steps(self, probabilities: np.ndarray) -> list[Step]:
        places, classes = np.divmod(np.flatnonzero(probabilities > MIN_PROBABILITY), probabilities.shape[1])
        found = probabilities[places, classes]
        order = np.lexsort((-found, places))
        letters = list(zip(map(self.alphabet.__getitem__, classes[order].tolist()), found[order].tolist(), strict=True))
        starts = np.searchsorted(places, np.arange(len(probabilities) + 1)).tolist()
        return [letters[start:end] or [("", 1)] for start, end in pairwise(starts)]


def _segments(line: int, crop: np.ndarray) -> Iterator[_Segment]:
    """A line longer than a strip is split where it has least ink: at a space, if there is one."""
    steps, start, first = crop.shape[1] // STEP, 0, 0
    while steps - start > STRIP_STEPS:
        latest = start + STRIP_STEPS - CONTEXT_STEPS
        last = max(range(latest, latest - 16, -1), key=lambda step: crop[:, step * STEP - 4 : step * STEP + 4].mean())
        yield _Segment(line, start, first, last, last + CONTEXT_STEPS)
        start, first = last - CONTEXT_STEPS, last
    yield _Segment(line, start, first, steps, steps)


def _pack(pieces: list[_Segment]) -> list[list[tuple[int, _Segment]]]:
    """First-fit decreasing bin packing. Each strip lists its segments with their first steps."""
    strips: list[list[tuple[int, _Segment]]] = []
    used: list[int] = []
    for piece in sorted(pieces, key=lambda piece: piece.start - piece.end):
        size = piece.end - piece.start
        place = next((place for place, taken in enumerate(used) if taken + size <= STRIP_STEPS), len(used))
        if place == len(used):
            strips.append([])
            used.append(0)
        strips[place].append((used[place], piece))
        used[place] += size + 1
    return strips
