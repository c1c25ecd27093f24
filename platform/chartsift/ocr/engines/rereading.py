"""Decodes each word. Those that the first pass of the recogniser leaves unsure are cropped and read again.

Every pass gives the texts that it finds possible. These are pooled, and weighed by the language model.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np

from chartsift.ocr.engines.ctc import DecodedWord, Step, likeliest_texts
from chartsift.ocr.engines.language_model import LanguageModel
from chartsift.ocr.engines.recogniser import CropSettings, RecognisedLine, Recogniser
from chartsift.ocr.lines import DOSE_UNIT, Line, RecognisedWord
from chartsift.text.ocr_confusions import Resemblance, as_digits

SURE_LISTED = 0.93  # a listed word that reads this well is not read again
UNLIKELY = 1e-3  # a text whose prior is lower, such as a long unlisted word, is read again however it reads
CONTEXT_STEPS = 2
NEAR_STEPS = 5  # a neighbour further away than this is no context
UNSEEN = 1e-4  # the probability of a text that a pass did not find
NO_ROOM = 0.02  # the same, where a squeezed pass may have had no room for it
OVERRULED = 0.05  # the lexicon may choose a text that reads worse than this only after another pass
WEIGHTS = {1: (1,), 2: (0.5, 0.8), 3: (0.4, 0.55, 0.55)}  # by the number of passes
# CTC needs a blank step between equal characters. Without room for one, 1100 is confidently read as 110.
# A decimal point needs a step too, or 5.5 is read as 55. Squeezing also makes O like 0, and l like 1.
CROWDED = re.compile(
    r"11|II|\b1/|(\d)\1\1|(?<![\w.,/:-])(?!(?:19|20)\d\d)\d{2,4}(?![.,/:-]?\d)|[A-Za-z][01]+[A-Za-z]|\d[OoIl]+\d"
)
_NUMBER = re.compile(rf"{DOSE_UNIT}|[<>≤≥]|(?:(?<![\w.])[-.])?\d+(?:[.,:/-]\d+)*[⁰¹²³⁴-⁹]*")
_LIKE_A_NUMBER = re.compile(r"[SsOolI]{1,4}(?:\.[SsOolI]+)?")
_DOSE = re.compile(rf"(?:{DOSE_UNIT}|mL|mEq)[.,]?")
_LETTERS = re.compile(r"[^\W_]+")
_RANGE_DASH = re.compile(r"(?<=\d) ?[-–—~]+ ?(?=\d)")


@dataclass(frozen=True)
class OcrPass:
    """A word is read again in this way while the probability of its text is below the threshold for its kind."""

    crop: CropSettings
    words_below: float
    numbers_below: float


@dataclass
class _Word:
    token: DecodedWord
    text: str
    probability: float = 1  # that its letters and figures are right
    number_probability: float = 1  # that its numbers are right, or that it has none
    prior: float = 1
    passes: list[dict[str, float]] = field(default_factory=list)

    def add_pass(self, steps: Sequence[Step], language: LanguageModel) -> None:
        self.passes.append(language.with_repairs(likeliest_texts(steps)))
        scores = {text: language.prior(text) for texts in self.passes for text in texts}
        first, *later = self.passes
        if later:
            # The first pass is squeezed, and may have had no room for a space, a point or a repeated figure.
            floor = NO_ROOM if CROWDED.search(self.token.text) else 0
            first = {
                text: max(first.get(text, floor), NO_ROOM * first.get(text.replace(" ", ""), 0)) for text in scores
            }
        # A weighted geometric mean, since passes over the same pixels are far from independent.
        for texts, weight in zip([first, *later], WEIGHTS[len(self.passes)], strict=True):
            scores = {text: score * (texts.get(text, 0) + UNSEEN) ** weight for text, score in scores.items()}
        # A number that may be a speck stays, as a doubtful one.
        choices = [text for text in scores if text or not _NUMBER.search(self.token.text)] or [""]
        self.text, total = max(choices, key=scores.__getitem__), sum(scores.values())
        rivals = [(text, score / total) for text, score in scores.items() if text != self.text and score > 1e-3 * total]
        self.prior = language.prior(self.text)
        letters, numbers = _letters(self.text), _numbers(self.text)
        self.probability = 1 - sum(share for text, share in rivals if _letters(text) != letters)
        self.number_probability = 1 - sum(
            share
            for text, share in rivals
            # C02 casts no doubt on CO2, nor 5O on 50.
            if _numbers(text) != numbers and (_shape(text) != _shape(self.text) or language.prior(text) >= self.prior)
        )

    def needs(self, ocr_pass: OcrPass) -> bool:
        if len(self.passes) == 1 and (
            self.prior < UNLIKELY or self.passes[0][self.text] < OVERRULED or CROWDED.search(self.text)
        ):
            return True
        return self.probability < ocr_pass.words_below or self.number_probability < ocr_pass.numbers_below

    def confidence(self, text: str, language: LanguageModel) -> float:
        """Of one of the words in its text."""
        if _NUMBER.search(text):
            return self.number_probability
        if not self.passes or language.is_listed(text):
            return self.probability
        # The texts that a pass finds share all its probability, even for a scrawl that spells none of them.
        return min(self.probability, max(self.token.confidence, *(texts.get(self.text, 0) for texts in self.passes)))


def _letters(text: str) -> list[str]:
    return _LETTERS.findall(text.casefold())


def _shape(text: str) -> str:
    return as_digits(text, Resemblance.IDENTICAL)


def _numbers(text: str) -> list[str]:
    return _NUMBER.findall(_RANGE_DASH.sub("-", text))


def decode_words(
    grey: np.ndarray,
    lines: Sequence[RecognisedLine],
    recogniser: Recogniser,
    passes: Sequence[OcrPass],
    language: LanguageModel,
) -> list[Line]:
    words = [list(_first_pass(line, language)) for line in lines]
    for ocr_pass in passes:
        runs = [
            (line, own, [place for place, _ in run])
            for line, own in zip(lines, words, strict=True)
            for is_unsure, run in groupby(enumerate(own), lambda placed: placed[1].needs(ocr_pass))  # noqa: B023
            if is_unsure
        ]
        extents = [_extent(line, places[0], places[-1]) for line, _, places in runs]
        regions = [
            line.region.columns(*(end / len(line.steps) for end in extent))
            for (line, _, _), extent in zip(runs, extents, strict=True)
        ]
        again = recogniser.read(grey, regions, ocr_pass.crop)
        for (line, own, places), extent, found in zip(runs, extents, again, strict=True):
            cuts = [_cut(line, place, extent, found.steps) for place in (*places, places[-1] + 1)]
            for place, (start, end) in zip(places, pairwise(cuts), strict=True):
                own[place].add_pass(found.steps[start:end], language)
    return [
        _with_doses(
            [
                RecognisedWord(text, box, word.confidence(text, language))
                for word in own
                for text, box in line.place(word.token, word.text)
            ]
        )
        for line, own in zip(lines, words, strict=True)
    ]


def _with_doses(line: Line) -> Line:
    """Letters that look like figures and stand before a unit are a number, though a doubtful one: SO mg."""
    for place, (word, unit) in enumerate(pairwise(line)):
        if _LIKE_A_NUMBER.fullmatch(word.text) and _DOSE.fullmatch(unit.text):
            line[place] = RecognisedWord(as_digits(word.text), word.box, min(word.confidence, 0.5))
    return line


def _first_pass(line: RecognisedLine, language: LanguageModel) -> Iterator[_Word]:
    cuts = [0, *((before.last + after.first + 1) // 2 for before, after in pairwise(line.tokens)), len(line.steps)]
    for token, (start, end) in zip(line.tokens, pairwise(cuts), strict=True):
        word = _Word(token, token.text)
        if token.confidence < SURE_LISTED or not language.is_listed(token.text) or _NUMBER.search(token.text):
            word.add_pass(line.steps[start:end], language)
        yield word


def _extent(line: RecognisedLine, first: int, last: int) -> tuple[float, float]:
    """The steps that show these tokens, and a little of their neighbours."""
    tokens, start, end = line.tokens, 0, len(line.steps)
    if first:
        before, own = tokens[first - 1].last, tokens[first].first
        start = max(start, before + 1 - CONTEXT_STEPS if own - before <= NEAR_STEPS else own - CONTEXT_STEPS)
    if last + 1 < len(tokens):
        own, after = tokens[last].last, tokens[last + 1].first
        end = min(end, after + CONTEXT_STEPS if after - own <= NEAR_STEPS else own + 1 + CONTEXT_STEPS)
    return start, end


def _cut(line: RecognisedLine, place: int, extent: tuple[float, float], steps: Sequence[Step]) -> int:
    """The step of a later pass at which the token at `place` begins: the likeliest space in the gap before it."""
    if not 0 < place < len(line.tokens):
        return place and len(steps)
    start, end = extent
    gap = line.tokens[place - 1].last, line.tokens[place].first
    left, right = ((side + 0.5 - start) / (end - start) * len(steps) - 0.5 for side in gap)
    if left < -0.5 or right > len(steps) - 0.5:
        return 0 if left < -0.5 else len(steps)

    def merit(step: int) -> float:
        letters = dict(steps[step])
        return 2 * letters.get(" ", 0) + letters.get("", 0) - abs(step - (left + right) / 2) / (right - left)

    return max(range(round(left), round(right) + 1), key=merit)
