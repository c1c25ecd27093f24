"""The `fast` and `careful` profiles: PP-OCR's detector and recogniser."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from chartsift.ocr.engines import networks, runtime
from chartsift.ocr.engines.detector import TILE_HEIGHT, TILE_WIDTH, find_lines
from chartsift.ocr.engines.recogniser import STRIP_WIDTH, CropSettings, Recogniser
from chartsift.ocr.engines.regions import Region
from chartsift.ocr.engines.weights import OcrWeights, classes_for
from chartsift.ocr.lines import Line
from chartsift.ocr.pages import ReadOptions

MIN_LINE_CONFIDENCE = 0.65  # mean confidence of a line's letters, below which it is a signature, a stamp or dirt


@dataclass(frozen=True)
class ProfileSettings:
    print_height: int  # pixels, as the detector sees it
    line_height: int  # pixels, as the recogniser sees it
    crop: CropSettings
    # Pairs of threshold and crop. A line below the threshold is read again, and the most confident result is kept.
    retries: tuple[tuple[float, CropSettings], ...]


PROFILE_SETTINGS = {
    "fast": ProfileSettings(
        9,
        32,
        CropSettings(stretch=0.95),
        ((MIN_LINE_CONFIDENCE, CropSettings(margin=0.12, stretch=1.35, smooth=True)),),
    ),
    "careful": ProfileSettings(
        12,
        48,
        CropSettings(margin=0.07, stretch=1.35),
        ((0.985, CropSettings(margin=0.15, stretch=1.7)), (0.9, CropSettings(margin=0.15, stretch=1.35, smooth=True))),
    ),
}


@dataclass(frozen=True)
class PpOcr:
    name: str
    detector: runtime.InferenceFunction
    recogniser: Recogniser
    warnings: tuple[str, ...] = ()

    def read(self, grey: np.ndarray, line_height: float, *, quick: bool = False) -> list[Line]:
        profile = PROFILE_SETTINGS[self.name]
        found = find_lines(self.detector, grey, profile.print_height / line_height)
        choices = [_candidate_orientations(region, grey) for region in found]
        all_regions = [region for candidates in choices for candidate in candidates for region in candidate]
        read = zip(all_regions, self.recogniser.read(grey, all_regions, profile.crop, quick=quick), strict=True)
        best = [
            pair
            for candidates in choices
            for pair in max((list(islice(read, len(candidate))) for candidate in candidates), key=_orientation_score)
        ]
        lines = [line for _, line in best]
        for threshold, crop in () if quick else profile.retries:
            # A small mark that gave no letter at all is dirt.
            doubtful = [
                place
                for place, (region, _) in enumerate(best)
                if _letter_confidence(lines[place]) < threshold and (lines[place] or region.length > 3 * region.height)
            ]
            again = self.recogniser.read(grey, [best[place][0] for place in doubtful], crop)
            for place, line in zip(doubtful, again, strict=True):
                lines[place] = max(lines[place], line, key=_letter_confidence)
        return [
            line if _letter_confidence(line) > MIN_LINE_CONFIDENCE else [word._replace(confidence=0) for word in line]
            for line in lines
            if line
        ]


def load(weights: OcrWeights, options: ReadOptions) -> PpOcr | None:
    """None if the weights cannot read one of the languages."""
    alphabet = runtime.alphabet_of(weights.recogniser)
    classes = classes_for(options.languages, alphabet)
    if classes is None:
        return None
    height = PROFILE_SETTINGS[options.profile].line_height
    provider = None
    if options.profile == "careful":
        from chartsift.ocr.engines import gpu

        provider = gpu.find_provider(weights.detector)
    if provider:
        detector = gpu.detector(weights.detector, provider)
        network = gpu.recogniser(weights.recogniser, provider, classes)
    else:
        integers = runtime.IS_X86
        detector = runtime.load_on_cpu(weights.detector, networks.build_detector, TILE_HEIGHT, TILE_WIDTH, integers)
        network = runtime.load_on_cpu(
            weights.recogniser, networks.build_recogniser, height, STRIP_WIDTH, classes, integers
        )
    return PpOcr(options.profile, detector, Recogniser(network, [alphabet[place] for place in classes], height))


def _candidate_orientations(region: Region, grey: np.ndarray) -> list[list[Region]]:
    """A tall region may be one narrow letter, a stack of short values, or print that runs along a margin."""
    if not region.is_tall:
        return [[region.fitted(grey)]]
    candidates = [region.stacked(grey), *([region.rotated(quarters).fitted(grey)] for quarters in (1, 3))]
    return [[region], *candidates] if region.height < 2.5 * region.length else candidates


def _letter_confidence(line: Line) -> float:
    letters = sum(len(word.text) for word in line)
    return math.exp(sum(math.log(word.confidence + 1e-30) for word in line) / letters) if letters else 0


def _orientation_score(candidate: list[tuple[Region, Line]]) -> float:
    return sum(len(word.text) * _letter_confidence([word]) ** 4 for _, line in candidate for word in line)
