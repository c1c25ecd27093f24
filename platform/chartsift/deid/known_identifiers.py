"""Finds identifiers that are on file, the patient's own or the whole project's, however they are spaced or misread."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import ahocorasick
from rapidfuzz.distance import OSA

from chartsift.deid.replacements import Span
from chartsift.text.dates import MONTHS
from chartsift.text.folding import fold, folded_spellings, unaccent
from chartsift.text.lexicon import is_word
from chartsift.text.names import PARTICLES, SUFFIXES, TITLES, name_orders, ocr_name_key, written_words
from chartsift.text.ocr_confusions import lookalike_characters, repair_ocr

_CHARACTER = re.compile(r"[^\W_]|\|")
# Glued words part where the case changes: JoseOkafor.
_WORD = re.compile(r"(?:[A-Z]'*)?[a-z](?:[a-z]|'(?!s\b))*+|[A-Z](?:[A-Z](?![a-z])|'(?![Ss]\b))*+|[^\W\d_A-Za-z]++")
_NOT_NAME_PARTS = PARTICLES | SUFFIXES | TITLES | {"dr", "md", "patient", "unknown"}
_MIN_OWN_NUMBER, _MIN_PROJECT_DIGITS = 4, 6
_MIN_TO_MISREAD = 5
_MIN_INSIDE_WORDS = 8


@dataclass(frozen=True)
class Known:
    """What is on file about one document's patient."""

    names: Sequence[str] = ()
    numbers: Sequence[str] = ()
    dates: Sequence[dt.date] = ()
    phrases: Sequence[str] = ()


class PhraseMatcher:
    """Finds phrases by their letters and digits alone, in any case and with lookalike characters."""

    def __init__(self, phrases: Iterable[tuple[str, str]]) -> None:
        """Each phrase comes with its kind."""
        self._automaton = ahocorasick.Automaton()
        for phrase, kind in phrases:
            for squeezed in squeezed_forms(phrase):
                key = lookalike_characters(squeezed)
                if (squeezed, kind) not in (entries := self._automaton.get(key, ())):
                    self._automaton.add_word(key, (*entries, (squeezed, kind)))
        self._automaton.make_automaton()

    def find(self, text: str) -> Iterator[tuple[Span, int]]:
        """Each match, even inside a word, and the number of its letters and digits. `text` is unaccented."""
        if not len(self._automaton):
            return
        offsets = [match.start() for match in _CHARACTER.finditer(text)]
        squeezed = "".join([text[offset] for offset in offsets])
        for last, entries in self._automaton.iter(lookalike_characters(squeezed)):
            for spelling, kind in entries:
                first = last + 1 - len(spelling)
                if len(spelling) >= _MIN_TO_MISREAD or squeezed[first : last + 1].lower() == spelling:
                    yield Span(offsets[first], offsets[last] + 1, kind), len(spelling)


class ProjectIdentifiers:
    """Whole names, addresses and long numbers that a project has on file, and the phrases that managers marked."""

    def __init__(
        self,
        names: Iterable[str] = (),
        addresses: Iterable[str] = (),
        numbers: Iterable[str] = (),
        marked: Iterable[str] = (),
    ) -> None:
        phrases = [(spelling, "name") for name in names for spelling in _name_spellings(name)]
        phrases += [(address, "email" if "@" in address else "place") for address in addresses]
        phrases += [(number, "id") for number in numbers if sum(map(str.isdigit, number)) >= _MIN_PROJECT_DIGITS]
        self._on_file = PhraseMatcher(phrases)
        self._marked = PhraseMatcher((phrase, "redacted") for phrase in marked)

    def find(self, text: str) -> Iterator[Span]:
        """Stricter than `find_known`: among 100,000 patients, loose matches would occur by chance."""
        text = unaccent(text)
        yield from _find_phrases(text, self._marked)
        for span, length in self._on_file.find(text):
            written = text[span.start : span.end]
            if span.kind == "id":
                # "120/80, 72" and "120 130" are measurements, and "is loss" is not 151055.
                is_one_number = length >= 9 or not re.search(r"[^\w|-]", written)
                if not is_one_number or sum(map(str.isdigit, written)) < _MIN_PROJECT_DIGITS - 2:
                    continue
            if _is_whole(text, span) or (span.kind == "name" and _is_glued(text, span, length)):
                yield span


def find_known(text: str, known: Known) -> Iterator[Span]:
    """The patient's whole names, numbers and dates, and the added phrases. `text` is unaccented."""
    yield from _find_phrases(text, _details(tuple(known.names), tuple(known.numbers), tuple(known.dates)))
    yield from _find_phrases(text, _phrases(tuple(known.phrases)))


def find_name_parts(text: str, names: Sequence[str]) -> Iterator[Span]:
    """Each word of each name, also if misread, misspelt, broken in two or glued to others. `text` is unaccented."""
    words = {word for name in names for spelling in folded_spellings(name) for word in written_words(spelling)}
    parts = {word: ocr_name_key(word) for word in words - _NOT_NAME_PARTS}
    keys = set(parts.values())
    for reading in dict.fromkeys((text, repair_ocr(text))) if parts else ():
        matches = list(_WORD.finditer(reading))
        found = {word for word in {match[0] for match in matches} if _holds_part(word, parts)}
        for before, match in zip([None, *matches], matches, strict=False):
            if match[0] in found:
                yield Span(*match.span(), "name")
            elif before and match.start() - before.end() <= 2 and ocr_name_key(before[0] + match[0]) in keys:
                yield Span(before.start(), match.end(), "name")


def _holds_part(word: str, parts: Mapping[str, str]) -> bool:
    """`parts` has each folded word of the names, with its OCR key."""
    key, folded = ocr_name_key(word), fold(word)
    if key in parts.values():
        return True
    if is_word(folded):
        return False
    for part, part_key in parts.items():
        if len(part) >= _MIN_TO_MISREAD:
            if part in folded or part_key in key or OSA.distance(key, part_key) <= (len(key) >= 4) + (len(key) >= 8):
                return True
        elif len(part) > 2 and (folded.startswith(part) or folded.endswith(part)):
            rest = folded.replace(part, "", 1)
            if len(rest) <= 2 or rest in parts or is_word(rest):
                return True
    return False


def _find_phrases(text: str, matcher: PhraseMatcher) -> Iterator[Span]:
    for span, length in matcher.find(text):
        is_measurement = span.kind == "id" and length < 7 and re.search(r"[,/]|\d\.\d", text[span.start : span.end])
        if length >= _MIN_INSIDE_WORDS or (_is_whole(text, span) and not is_measurement):
            yield span


def _is_whole(text: str, span: Span) -> bool:
    """Whether no letter continues a word, and no digit a number. Korean particles follow without a space."""
    edges = ((text[span.start - 1 : span.start], text[span.start]), (text[span.end : span.end + 1], text[span.end - 1]))
    return not any(
        outer.isalnum() and (outer + inner).isascii() and outer.isdigit() == inner.isdigit() for outer, inner in edges
    )


def _is_glued(text: str, span: Span, length: int) -> bool:
    """Whether a long name stands inside something that is no word, as in a file name."""
    before = re.search(r"[A-Za-z]*\Z", text[max(0, span.start - 30) : span.start])
    after = re.match(r"[A-Za-z]*", text[span.end : span.end + 30])
    words = re.findall(r"[A-Za-z]+", f"{before and before[0]}{text[span.start : span.end]}{after and after[0]}".lower())
    return length >= _MIN_INSIDE_WORDS and not all(map(is_word, words))


@lru_cache(16)
def _details(names: tuple[str, ...], numbers: tuple[str, ...], dates: tuple[dt.date, ...]) -> PhraseMatcher:
    phrases = [(spelling, "name") for name in names for spelling in _name_spellings(name)]
    # A Korean name is one word, and the given name is its last two syllables.
    korean = re.findall(r"(?<![가-힣])[가-힣]([가-힣]{2})(?![가-힣])", unicodedata.normalize("NFC", " ".join(names)))
    phrases += [(given, "name") for given in korean]
    spellings = (spelling for number in numbers for spelling in (number, number.lstrip("0")))
    phrases += [(spelling, "id") for spelling in spellings if len(_CHARACTER.findall(spelling)) >= _MIN_OWN_NUMBER]
    return PhraseMatcher(phrases + [(spelling, "date") for date in dates for spelling in _date_spellings(date)])


@lru_cache(4)
def _phrases(phrases: tuple[str, ...]) -> PhraseMatcher:
    return PhraseMatcher((phrase, "redacted") for phrase in phrases)


def _name_spellings(name: str) -> set[str]:
    words = [word for word in written_words(name) if fold(word) not in TITLES | SUFFIXES | {"dr", "md"}]
    orders = {"".join(order) for order in name_orders(" ".join(words))}
    if words and words[0] >= "가":
        orders.add("".join(written_words(name.replace(" ", ""))))
    as_written = {name} if len(words) > 1 else set()
    return {spelling for order in orders | as_written for spelling in (order, *folded_spellings(order))}


def _date_spellings(date: dt.date) -> Iterator[str]:
    name = MONTHS[date.month - 1]
    for day, month in ((f"{date:%d}", f"{date:%m}"), (date.day, date.month), (date.day, name), (date.day, name[:3])):
        yield from (f"{day}{month}{date.year}", f"{month}{day}{date.year}", f"{date.year}{month}{day}")


def squeezed_forms(text: str) -> set[str]:
    """The letters and digits alone, unaccented and in lower case. Hangul has two forms, composed and not."""
    forms = (text,) if text.isascii() else (unaccent(unicodedata.normalize(form, text)) for form in ("NFC", "NFD"))
    return {squeezed for form in forms if (squeezed := "".join(_CHARACTER.findall(form)).lower())}
