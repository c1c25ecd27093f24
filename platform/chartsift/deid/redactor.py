"""Finds a text's identifiers with the tagger, the exact patterns and what is on file, and replaces them."""

import hashlib
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from chartsift import __version__
from chartsift.deid.known_identifiers import Known, ProjectIdentifiers, find_known, find_name_parts
from chartsift.deid.korean import KOREAN
from chartsift.deid.patterns import EXACT, find_all, find_whole_dates, is_measurement
from chartsift.deid.replacements import MIN_SCORE, THRESHOLD, Redacted, Span, merge_spans, replace
from chartsift.deid.tagger import load_tagger
from chartsift.deid.token_classifier import load_token_classifier
from chartsift.errors import UserError
from chartsift.ml.hub import MissingWeightsError
from chartsift.text.folding import fold, unaccent
from chartsift.text.lexicon import Listed, is_listed, is_word
from chartsift.text.ocr_confusions import repair_ocr
from chartsift.text.tokens import LETTERS, WORD

SETTING, ENCODER_SETTING = "CHARTSIFT_REDACTION_MODEL", "CHARTSIFT_REDACTION_ENCODER"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BUILT_IN, OFF = "built-in", "off"

_SURE, _SUSPECT = 0.8, 0.02
_NOTHING_KNOWN = Known()
_NEXT_WORD = re.compile(r"(?:'[Ss]?)?[ -]([A-Za-z]+)")
_BETWEEN_DATES = re.compile(r"(?i)[,;]? (?:and|or|to|-)\b ?|[,;] ")
_WEEKDAY = re.compile(r"\b(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)[.,]{0,2} \Z")
_UNIT = "(?:one|two|three|four|five|six|seven|eight|nine)"
_UNDER_100 = rf"(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:[ -]{_UNIT})?|oh {_UNIT}|ten|eleven|twelve|[a-z]+teen)"
_YEAR_IN_WORDS = re.compile(
    rf"(?i),?\s(?:(?:nineteen|twenty)[ -]{_UNDER_100}|two thousand(?:(?: and)? (?:{_UNDER_100}|{_UNIT}))?)\b"
)

Model = TypeVar("Model")


@dataclass(frozen=True)
class Detection:
    spans: list[Span]
    """The identifiers to replace, in order."""
    candidates: list[Span]
    """Spans that scored below the threshold and stay in the text, the likeliest miss first."""
    rare_words: list[Span]
    """Words that stay in the text and are neither English nor medical."""


class Redactor:
    """Raises a UserError if a model cannot be used, unless models are turned off. A process loads a model once."""

    def __init__(self, model: str | None = None) -> None:
        """`model` is `BUILT_IN`, `OFF`, or a token-classification model to run beside the built-in tagger."""
        name = model or os.environ.get(SETTING, "").strip() or BUILT_IN
        encoder = os.environ.get(ENCODER_SETTING, "").strip() or ENCODER
        self._tagger = None if name.lower() == OFF else _load(load_tagger, encoder, ENCODER_SETTING, ENCODER)
        is_named = name.lower() not in (OFF, BUILT_IN)
        self._extra = _load(load_token_classifier, name, SETTING, "the model") if is_named else None

    @property
    def description(self) -> str:
        """For a data sheet. It names no folder of this machine."""
        found = "Identifiers were found from what is on file"
        if not self._tagger:
            return (
                f"{found} and by a few exact patterns. The tagger was turned off, so other people's names, places, "
                "partial dates and short numbers remain."
            )
        extra = ", beside a model that the operator chose" if self._extra else ""
        return f"{found}, by exact patterns and by ChartSift's learned tagger (on {ENCODER}){extra}."

    @property
    def version(self) -> str:
        """Changes whenever `tag` could give another result for the same text."""
        parts = (_package_digest(), bool(self._tagger), self._extra and self._extra.fingerprint)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def tag(self, texts: Iterable[str]) -> list[list[Span]]:
        """The costly step. It depends only on the text and `version`, so its result can be cached."""
        return [self._tag(unaccent(text)) for text in texts]

    def _tag(self, text: str) -> list[Span]:
        spans: list[Span] = []
        # The repaired text can add a find. The text as written is always searched too.
        for reading in dict.fromkeys((text, repair_ocr(text))):
            spans += [*find_whole_dates(reading), *find_all(EXACT if text.isascii() else KOREAN + EXACT, reading)]
        date_ends = sorted({span.end for span in spans if span.kind == "date"})
        tagged = (span for model in (self._tagger, self._extra) if model for span in model.tag(text))
        tagged = (span for span in tagged if span.kind != "date" or not is_measurement(text, span))
        spans += [part for span in tagged for part in _split_after_dates(text, span, date_ends)]
        spans += _repeats(text, spans)
        return list(dict.fromkeys(_whole_date(text, span) for span in spans))

    def find(
        self,
        text: str,
        known: Known = _NOTHING_KNOWN,
        project: ProjectIdentifiers | None = None,
        tagged: Sequence[Span] | None = None,
    ) -> Detection:
        """`tagged` is what `tag` gave for this text."""
        text = unaccent(text)
        tagged = self._tag(text) if tagged is None else tagged
        scores = _scores(text, tagged)
        on_file = [*find_name_parts(text, known.names), *(project.find(text) if project else ())]
        found = [span for span in on_file if not self._is_ordinary_use(text, span, scores)]
        spans = merge_spans(text, [*find_known(text, known), *found, *(s for s in tagged if s.score >= THRESHOLD)])
        removed = _scores(text, spans) > 0
        left = [span for span in tagged if span.score >= _SUSPECT and not removed[span.start : span.end].any()]
        candidates = sorted(merge_spans(text, left), key=lambda span: -span.score)
        rare = [Span(*word.span(), "word", float(scores[word.start()])) for word in _rare_words(text)]
        return Detection(spans, candidates, [span for span in rare if not removed[span.start : span.end].any()])

    def redact(
        self, text: str, known: Known = _NOTHING_KNOWN, surrogates: Callable[[str, str], str] | None = None
    ) -> Redacted:
        return replace(text, self.find(text, known).spans, surrogates)

    def _is_ordinary_use(self, text: str, span: Span, scores: np.ndarray) -> bool:
        """Whether a name on file is a plain word here. The tagger and the word lists must both say so."""
        written, score = text[span.start : span.end], scores[span.start : span.end].max()
        if span.kind != "name" or score >= _SUSPECT:
            return False
        if _is_medical_term(text, span.start, span.end) and (" " not in written or written.islower()):
            return True
        around = text[max(0, span.start - 1) : span.end + 2]
        if (
            score >= MIN_SCORE
            or re.search(r"[\d_@\\]|\w\.\w", around)
            or not all(map(is_word, LETTERS.findall(fold(written))))
        ):
            return False
        is_all_capitals = text[max(0, span.start - 20) : span.end + 20].isupper()
        return written.islower() or (is_all_capitals and self._tagger is not None)


def _scores(text: str, spans: Iterable[Span]) -> np.ndarray:
    """For each character, the highest score of a span that holds it."""
    scores = np.zeros(len(text))
    for start, end, _, score in sorted(spans, key=lambda span: span.score):
        scores[start:end] = score
    return scores


def _is_medical_term(text: str, start: int, end: int) -> bool:
    """Whether the word and the next are a pair such as "Graves disease"."""
    following = _NEXT_WORD.match(text, end)
    return following is not None and is_listed(fold(f"{text[start:end]}_{following[1]}"), Listed.MEDICAL)


def _repeats(text: str, spans: list[Span]) -> Iterator[Span]:
    """A word that is surely an identifier in one place is one elsewhere, if it is rare or the tagger is in doubt."""
    sure = (span for span in spans if span.score >= _SURE and span.kind in ("name", "place", "id"))
    kinds = {word.lower(): span.kind for span in sure for word in WORD.findall(text, span.start, span.end)}
    kinds = {word: kind for word, kind in kinds.items() if word.isascii() and len(word) >= (3 if word.isalpha() else 5)}
    scores = _scores(text, spans)
    for match in WORD.finditer(text) if kinds else ():
        kind, score = kinds.get(match[0].lower()), scores[match.start()]
        if not kind or score >= THRESHOLD or _is_medical_term(text, *match.span()):
            continue
        if not is_word(match[0].lower()) or (kind == "name" and score >= _SUSPECT):
            yield Span(*match.span(), kind, _SURE)


def _split_after_dates(text: str, span: Span, date_ends: list[int]) -> Iterator[Span]:
    """A tagger may run a list of dates together, and each must be shifted by itself."""
    start = span.start
    for end in date_ends[bisect_right(date_ends, span.start) : bisect_left(date_ends, span.end)]:
        if span.kind == "date" and start < end and (link := _BETWEEN_DATES.match(text, end, span.end)):
            yield span._replace(start=start, end=end)
            start = link.end()
    if start < span.end:
        yield span._replace(start=start)


def _whole_date(text: str, span: Span) -> Span:
    """Adds a dictated year, and a weekday, which beside a shifted date would give away part of the shift."""
    if span.kind != "date":
        return span
    weekday, year = _WEEKDAY.search(text, max(0, span.start - 14), span.start), _YEAR_IN_WORDS.match(text, span.end)
    return span._replace(start=weekday.start() if weekday else span.start, end=year.end() if year else span.end)


def _rare_words(text: str) -> Iterator[re.Match[str]]:
    for word in LETTERS.finditer(text):
        is_comparable = len(word[0]) > 2 and word[0] < "\u1100"
        if is_comparable and not is_word(word[0].lower()) and not _is_medical_term(text, *word.span()):
            yield word


@cache
def _package_digest() -> str:
    folder = Path(__file__).parent
    files = sorted([*folder.glob("*.py"), *folder.glob("model/*")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files) + __version__.encode()).hexdigest()


def _load(load: Callable[[str], Model], name: str, setting: str, wanted: str) -> Model:
    try:
        return load(name)
    except MissingWeightsError as error:
        raise UserError(
            f"Text cannot be redacted, because a model cannot be used: {error}. Leave out the free text, or ask the "
            f"operator to set {setting} to a folder with a copy of {wanted}."
        ) from error
