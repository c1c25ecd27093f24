"""Text recognition. The network takes a fixed strip size, so lines are packed into strips side by side."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from chartsift.ocr.engines.regions import Region
from chartsift.ocr.engines.runtime import InferenceFunction
from chartsift.ocr.lines import Line, RecognisedWord

STEP = 8  # pixels of a line for each of the network's outputs
STRIP_WIDTH = 1024
STRIP_STEPS = STRIP_WIDTH // STEP
CONTEXT_STEPS = 6  # steps that the pieces of a long line see beyond their own
WIDE_STRETCH = 1.35
CROWDED = re.compile(
    r"([1I])\x00*\1|(\d)\x00*\2\x00*\2"  # a run of one figure
    r"|[A-Za-z]\x00*[01]+\x00*[A-Za-z]|\d\x00*[OoIl]+\x00*\d"  # a figure among letters, or its lookalike among figures
)
SPACE_THRESHOLD = 0.15  # the network under-predicts spaces, so this probability is enough


@dataclass(frozen=True)
class CropSettings:
    """How a line is shown to the network."""

    margin: float = 0  # added above and below, in line heights
    stretch: float = 1
    smooth: bool = False  # blurs away a fax's dots and shading, and makes light print dark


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

    def read(
        self, grey: np.ndarray, regions: Sequence[Region], settings: CropSettings, *, quick: bool = False
    ) -> list[Line]:
        """The words of each region, which may be none."""
        crops = [self._crop(grey, region, settings) for region in regions]
        steps = self._run(crops)
        if settings.stretch < WIDE_STRETCH and not quick:
            crowded = [line for line, found in enumerate(steps) if self._is_crowded(found)]
            wider = [self._crop(grey, regions[line], replace(settings, stretch=WIDE_STRETCH)) for line in crowded]
            for line, found in zip(crowded, self._run(wider), strict=True):
                steps[line] = found
        return [self._words(region, found) for region, found in zip(regions, steps, strict=True)]

    def _is_crowded(self, steps: np.ndarray) -> bool:
        """CTC needs a blank step between equal characters. Without room for one, 1100 is confidently read as 110.

        This affects narrow digits and repeated digits, where a miscount matters most.
        Squeezing also makes O like 0, and l like 1.
        """
        path = "".join(self.alphabet[int(found)] or "\0" for found in steps[0])
        return CROWDED.search(path) is not None

    def _crop(self, grey: np.ndarray, region: Region, settings: CropSettings) -> np.ndarray:
        """Time goes with width, and a letter needs a little over one step. So the width follows the count of
        strokes: a typewriter's wide letters are squeezed, and narrow print is stretched."""
        natural = max(3, round(region.length / region.height * 4))
        middle = region.rows(0.375, 0.625).crop(grey, natural * STEP, 8)
        light = cv2.threshold(middle, 0, 1, cv2.THRESH_OTSU)[1]
        strokes = np.count_nonzero(light[:, 1:] > light[:, :-1]) / len(middle)
        steps = min(max(0.9 * strokes + 0.25 * natural + 1, 0.6 * natural, 3), 1.5 * natural)
        shown = region.expanded(0, settings.margin * region.height)
        crop = shown.crop(grey, round(steps * settings.stretch) * STEP, self.height)
        if not settings.smooth:
            return crop
        crop = cv2.GaussianBlur(crop, (0, 0), self.height / 36)
        crop = cv2.normalize(crop, crop, 0, 255, cv2.NORM_MINMAX)
        return 255 - crop if np.median(crop) < crop.mean() else crop

    def _run(self, crops: list[np.ndarray]) -> list[np.ndarray]:
        """For each crop, three rows: each step's best class, its probability, and that of a space."""
        results = [np.zeros((3, crop.shape[1] // STEP), np.float32) for crop in crops]
        for strip in _pack([piece for line, crop in enumerate(crops) for piece in _segments(line, crop)]):
            pixels, line_ids = np.full((self.height, STRIP_WIDTH), 255, np.uint8), np.full(STRIP_STEPS, -1, np.float32)
            for at, (line, start, _, _, end) in strip:
                pixels[:, at * STEP : (at + end - start) * STEP] = crops[line][:, start * STEP : end * STEP]
                line_ids[at : at + end - start] = at
            probabilities = self.network(pixels[None, None], line_ids)[0]
            best = np.stack([probabilities.argmax(1), probabilities.max(1), probabilities[:, -1]])
            for at, (line, start, first, last, _) in strip:
                results[line][:, first:last] = best[:, at + first - start : at + last - start]
        return results

    def _words(self, region: Region, steps: np.ndarray) -> Line:
        """Greedy CTC decoding. A word's confidence is the product of its letters' probabilities."""
        words: list[list[tuple[str, int, float]]] = [[]]
        previous = ""
        for step, (found, probability, space) in enumerate(steps.T.tolist()):
            letter = self.alphabet[int(found)]
            if letter.isspace() or (not letter and space > SPACE_THRESHOLD):
                words.append([])
            elif letter and letter == previous:
                words[-1][-1] = max(words[-1][-1], (letter, step, probability), key=lambda seen: seen[2])
            elif letter:
                words[-1].append((letter, step, probability))
            previous = letter
        count, half_letter = steps.shape[1], 0.3 * region.height / region.length
        line = []
        for word in filter(None, words):
            letters, places, scores = zip(*word, strict=True)
            start, end = (places[0] + 0.5) / count - half_letter, (places[-1] + 0.5) / count + half_letter
            text = unicodedata.normalize("NFC", "".join(letters))
            line.append(RecognisedWord(text, region.box(max(0, start), min(1, end)), min(1, math.prod(scores))))
        return line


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
