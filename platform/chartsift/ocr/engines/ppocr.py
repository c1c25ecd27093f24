"""The `fast` and `careful` profiles: PP-OCR's detector and recogniser."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from chartsift.ocr.engines import networks, runtime
from chartsift.ocr.engines.detector import TILE_HEIGHT, TILE_WIDTH, find_lines
from chartsift.ocr.engines.language_model import LanguageModel
from chartsift.ocr.engines.recogniser import STRIP_WIDTH, CropSettings, RecognisedLine, Recogniser
from chartsift.ocr.engines.regions import Region
from chartsift.ocr.engines.rereading import OcrPass, decode_words
from chartsift.ocr.engines.weights import OcrWeights, classes_for
from chartsift.ocr.lines import Line, RecognisedWord
from chartsift.ocr.pages import ReadOptions

MIN_LINE_CONFIDENCE = 0.76  # mean confidence of a line's letters, below which it is a signature, a stamp or dirt
MIN_CELL_CONFIDENCE, MIN_LABEL_CONFIDENCE = 0.4, 0.85


@dataclass(frozen=True)
class ProfileSettings:
    print_height: int  # pixels, as the detector sees it
    line_height: int  # pixels, as the recogniser sees it
    crop: CropSettings
    later_passes: tuple[OcrPass, ...]


SMOOTHED = CropSettings(margin=0.12, stretch=1.35, smooth=True)  # for a line that could not be read as it is
PROFILE_SETTINGS = {
    "fast": ProfileSettings(9, 32, CropSettings(stretch=0.95), (OcrPass(CropSettings(0.07, 1.25, 2), 0.85, 0.99),)),
    "careful": ProfileSettings(
        12,
        48,
        CropSettings(margin=0.07, stretch=1.35),
        (OcrPass(CropSettings(0, 1.1), 0.98, 0.999), OcrPass(CropSettings(0.15, 1.7), 0.9, 0.99)),
    ),
}


@dataclass(frozen=True)
class PpOcr:
    name: str
    detector: runtime.InferenceFunction
    recogniser: Recogniser
    language: LanguageModel
    warnings: tuple[str, ...] = ()

    def read(self, grey: np.ndarray, line_height: float, *, quick: bool = False) -> list[Line]:
        profile = PROFILE_SETTINGS[self.name]
        found = find_lines(self.detector, grey, profile.print_height / line_height)
        choices = [_candidate_orientations(region, grey) for region in found]
        all_regions = [region for candidates in choices for candidate in candidates for region in candidate]
        read = iter(self.recogniser.read(grey, all_regions, profile.crop))
        lines = [
            line
            for candidates in choices
            for line in max((list(islice(read, len(candidate))) for candidate in candidates), key=_orientation_score)
        ]
        if quick:
            return [_as_first_read(line) for line in lines if line.tokens]
        lines = self._retry(grey, lines)
        legible = [line for line in lines if line.letter_confidence > MIN_LINE_CONFIDENCE]
        rest = [line for line in lines if line.letter_confidence <= MIN_LINE_CONFIDENCE]
        cells = [line for line in rest if _is_short_cell(line, legible)]
        decoded = decode_words(grey, legible + cells, self.recogniser, profile.later_passes, self.language)
        return list(filter(None, decoded + [_as_first_read(line) for line in rest if line not in cells]))

    def _retry(self, grey: np.ndarray, lines: list[RecognisedLine]) -> list[RecognisedLine]:
        """Illegible lines are read again, smoothed. So is the start of each: handwriting often follows a label."""
        kept = [line for line in lines if line.letter_confidence > MIN_LINE_CONFIDENCE]
        # A small mark that gave no letter at all is dirt.
        poor = [one for one in lines if one not in kept and (one.tokens or one.region.length > 3 * one.region.height)]
        regions = [[line.region, *line.region.leading_phrase(grey)] for line in poor]
        again = iter(self.recogniser.read(grey, [region for own in regions for region in own], SMOOTHED))
        for line, own in zip(poor, regions, strict=True):
            whole, *label = islice(again, len(own))
            if label and label[0].letter_confidence > MIN_LABEL_CONFIDENCE > whole.letter_confidence:
                kept += line, label[0]
            else:
                kept.append(max(line, whole, key=lambda line: line.letter_confidence))
        return kept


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
    recogniser = Recogniser(network, [alphabet[place] for place in classes], height)
    return PpOcr(options.profile, detector, recogniser, LanguageModel(options.languages == ("eng",)))


def _candidate_orientations(region: Region, grey: np.ndarray) -> list[list[Region]]:
    """A tall region may be one narrow letter, a stack of short values, or print that runs along a margin."""
    if not region.is_tall:
        return [[region.fitted(grey)]]
    candidates = [region.stacked(grey), *([region.rotated(quarters).fitted(grey)] for quarters in (1, 3))]
    return [[region], *candidates] if region.height < 2.5 * region.length else candidates


def _is_short_cell(line: RecognisedLine, legible: list[RecognisedLine]) -> bool:
    """One unsure letter sinks a short value. It is print all the same if it has the level and size of other print."""
    own, letters = line.region, "".join(token.text for token in line.tokens)
    if line.letter_confidence < MIN_CELL_CONFIDENCE or len(letters) > 5 or not any(map(str.isalnum, letters)):
        return False
    offsets = ((other.region, (own.corner - other.region.corner) / other.region.down) for other in legible)
    return any(abs(offset.real) < 0.5 and abs(own.down / other.down - 1) < 0.25 for other, offset in offsets)


def _as_first_read(line: RecognisedLine) -> Line:
    is_legible = line.letter_confidence > MIN_LINE_CONFIDENCE
    return [
        RecognisedWord(text, box, token.confidence * is_legible)
        for token in line.tokens
        for text, box in line.place(token, token.text)
    ]


def _orientation_score(candidate: list[RecognisedLine]) -> float:
    return sum(len(one.text) * one.confidence ** (4 / len(one.text)) for line in candidate for one in line.tokens)
