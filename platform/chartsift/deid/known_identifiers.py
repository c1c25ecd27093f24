"""Finds what is known of the patient, and the phrases that a manager added, however they are spaced or misread."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import ahocorasick
from rapidfuzz.distance import OSA

from chartsift.deid.dates import MONTHS
from chartsift.deid.ocr_confusions import plain, shape
from chartsift.deid.replacements import Span
from chartsift.deid.words import ALSO_WORDS, NEVER_NAMES, PARTICLES, is_clinical, is_eponym

_CHARACTER = re.compile(r"[^\W_]|\|")
_PART = re.compile(r"[A-Z]?[a-z']++|[A-Z']+(?![a-z])|[^\W\d_A-Za-z]++")
_TITLES = frozenset({"dr", "mr", "mrs", "ms", "miss", "md", "jr", "sr", "ii", "iii", "iv", "patient", "unknown"})
_SHORTEST_NUMBER = 4
_SHORTEST_TO_MISREAD = 5
_SHORTEST_INSIDE_WORDS = 8


@dataclass(frozen=True)
class Known:
    names: Sequence[str] = ()
    numbers: Sequence[str] = ()
    dates: Sequence[dt.date] = ()
    phrases: Sequence[str] = ()


class ProjectIdentifiers:
    """Whole names, addresses and long numbers that a project has on file, and the phrases that managers marked."""

    def __init__(
        self,
        names: Iterable[str] = (),
        addresses: Iterable[str] = (),
        numbers: Iterable[str] = (),
        marked: Iterable[str] = (),
    ) -> None:
        spellings = [(spelling, "name") for name in names for spelling in _name_spellings(name)]
        spellings += [(address, "place") for address in addresses]
        spellings += [(number, "id") for number in numbers if sum(map(str.isdigit, number)) >= 6]
        self._search = _search(spellings + [(phrase, "redacted") for phrase in marked])

    def find(self, text: str) -> Iterator[Span]:
        return _find(plain(text), [self._search])


def find_known(text: str, known: Known) -> Iterator[Span]:
    """`text` is plain, and not repaired."""
    facts = _facts(tuple(known.names), tuple(known.numbers), tuple(known.dates))
    return _find(text, [facts, _phrases(tuple(known.phrases))])


def _find(text: str, searches: list[Any]) -> Iterator[Span]:
    searches = [search for search in searches if len(search)]
    places = [match.start() for match in _CHARACTER.finditer(text)] if searches else []
    squeezed = "".join([text[place] for place in places])
    for search in searches:
        for last, entries in search.iter(shape(squeezed)):
            for spelling, kind in entries:
                first = last + 1 - len(spelling)
                find = Span(places[first], places[last] + 1, kind)
                if _stands_there(text, find, spelling, squeezed[first : last + 1].lower()):
                    yield find


def find_known_names(text: str, names: Sequence[str]) -> Iterator[Span]:
    """Each part of each name, alone: misread, misspelt by a letter, or broken in two. `text` is repaired."""
    parts = {_name_shape(part) for name in names for part in _parts(name)}
    if not parts:
        return
    words = list(_PART.finditer(text))
    verdicts = {word: _is_part(word, parts) for word in {match[0] for match in words}}
    for match in words:
        if verdicts[match[0]] and not is_eponym(text, *match.span()):
            yield Span(*match.span(), "name")
    for one, other in pairwise(words):
        if other.start() - one.end() <= 2 and not one[0].islower() and _name_shape(one[0] + other[0]) in parts:
            yield Span(one.start(), other.end(), "name")


def _parts(name: str) -> Iterator[str]:
    words = re.findall(r"[^\W\d_](?:[^\W\d_]|')*", plain(unicodedata.normalize("NFC", name)))
    yield from (word for word in words if len(word) > 1 and word.lower() not in PARTICLES | _TITLES)


def _name_shape(word: str) -> str:
    return shape(word.lower().replace("'", "").replace("rn", "m"))


def _is_part(word: str, parts: set[str]) -> bool:
    seen = _name_shape(word)
    if word.islower():
        return seen in parts and word not in ALSO_WORDS and word not in NEVER_NAMES
    slips = 0 if is_clinical(word.lower()) else (len(seen) >= 4) + (len(seen) >= 8)
    if slips and any(len(part) >= 6 and seen.startswith(part) for part in parts):
        return True
    return any(OSA.distance(seen, part) <= (slips if len(part) >= 5 else 0) for part in parts)


def _stands_there(text: str, find: Span, spelling: str, seen: str) -> bool:
    if len(spelling) < _SHORTEST_TO_MISREAD and seen != spelling:
        return False
    if len(spelling) >= _SHORTEST_INSIDE_WORDS or not spelling.isascii():
        return True
    if find.kind == "id" and re.search(r"[,/]|\d\.\d", text[find.start : find.end]) and len(spelling) < 7:
        return False
    edges = ((text[find.start - 1 : find.start], seen[0]), (text[find.end : find.end + 1], seen[-1]))
    return not any(out.isascii() and out.isalnum() and out.isdigit() == inside.isdigit() for out, inside in edges)


@lru_cache(16)
def _facts(names: tuple[str, ...], numbers: tuple[str, ...], dates: tuple[dt.date, ...]) -> Any:
    spelt = [(spelling, "name") for name in names for spelling in _name_spellings(name)]
    for number in numbers:
        spelt += [(s, "id") for s in (number, number.lstrip("0")) if len(_CHARACTER.findall(s)) >= _SHORTEST_NUMBER]
    return _search(spelt + [(spelling, "date") for day in dates for spelling in _date_spellings(day)])


@lru_cache(4)
def _phrases(phrases: tuple[str, ...]) -> Any:
    return _search((phrase, "redacted") for phrase in phrases)


def _name_spellings(name: str) -> Iterator[str]:
    words = unicodedata.normalize("NFC", name).replace(",", " ").replace("^", " ").split()
    if len(words) > 1 or not plain(name).isascii():
        yield from (name, "".join(words[1:] + words[:1]), "".join(words[-1:] + words[:-1]))
    if korean := re.search(r"(?<![가-힣])[가-힣]([가-힣]{2})(?![가-힣])", " ".join(words)):
        yield from (korean[0], korean[1])


def _date_spellings(date: dt.date) -> Iterator[str]:
    name = MONTHS.split()[date.month - 1]
    for day, month in ((f"{date:%d}", f"{date:%m}"), (date.day, date.month), (date.day, name), (date.day, name[:3])):
        yield from (f"{day}{month}{date.year}", f"{month}{day}{date.year}", f"{date.year}{month}{day}")


def squeezed_forms(text: str) -> set[str]:
    """As known details are compared: only letters and digits, without accents, and in lower case."""
    forms = ("".join(_CHARACTER.findall(plain(unicodedata.normalize(form, text)))).lower() for form in ("NFC", "NFD"))
    return set(filter(None, forms))


def _search(spellings: Iterable[tuple[str, str]]) -> Any:
    search = ahocorasick.Automaton()
    for spelling, kind in spellings:
        for squeezed in squeezed_forms(spelling):
            search.add_word(shape(squeezed), {*search.get(shape(squeezed), ()), (squeezed, kind)})
    search.make_automaton()
    return search
