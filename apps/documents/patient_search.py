"""Finding patients by what a person types, and noticing one who is probably on file already.

Typed words become regular expressions that accept every spelling of each letter, so the database needs no extension.
"""

import re
import unicodedata
from collections import defaultdict
from datetime import date
from functools import cache
from itertools import chain

from django.db.models import Q, QuerySet
from rapidfuzz.distance import OSA

from chartsift.apps.documents.models import Patient
from chartsift.errors import UserError
from chartsift.text.dates import EARLIEST_YEAR, parse_date

MOST_WORDS = 8
LONGEST_DATE = 4  # words, as in "4th of March 1950"
MOST_DUPLICATES = 5
MOST_COMPARED = 500

_APOSTROPHES = "'’‘`´ʼʻ"
_WITHIN_WORD = f"[{_APOSTROPHES}.\u0300-\u036f-]*"
_BETWEEN_WORDS = f"[{_APOSTROPHES}. \u0300-\u036f-]*"
_ALPHABETS = (range(0x41, 0x250), range(0x370, 0x530), range(0x1E00, 0x2000))
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th"})
_SPELLED_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}


def fold(word: str) -> str:
    """Its letters and digits, without case or accents."""
    bare = re.sub(f"[{_APOSTROPHES}\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))
    kept = (c for c in unicodedata.normalize("NFC", bare) if unicodedata.category(c)[0] in "LMN")
    return "".join(kept).translate(_PLAIN)


def matching(typed: str) -> Q:
    """Each word is a part of the name, a record number, or the year or date of birth."""
    words, tests = typed.replace(",", " ").split()[:MOST_WORDS], []
    while words:
        length = next((n for n in range(min(LONGEST_DATE, len(words)), 1, -1) if _days(" ".join(words[:n]))), 1)
        phrase, words = " ".join(words[:length]), words[length:]
        if fold(phrase):
            tests.append(_matching_word(phrase) if length == 1 else Q(birth_date__in=_days(phrase)))
    as_number = Q(record_number__istartswith=typed)
    if re.search(r"\d", typed) and len(tests) > 1:
        as_number |= same_number(typed)
    return as_number | Q(*tests) if tests else as_number


def same_number(typed: str) -> Q:
    """The whole record number, whatever its leading zeros, letter case and punctuation. Its prefix may be left out."""
    prefix, rest = re.findall(r"(?s)^(\D*)0*(.*)", fold(typed))[0]
    if not rest:
        return Q(record_number__iexact=typed)
    start = "[^[:alnum:]]*".join(["^", *prefix]) if prefix else "^[^0-9]*"
    pattern = start + r"(?:0|[^[:alnum:]])*" + "[^[:alnum:]]*".join(rest) + "$"
    return Q(record_number__iregex=pattern)


def likely_duplicates(patients: QuerySet[Patient], new: Patient) -> list[Patient]:
    """The same number written another way, a similar name born that day, or the same name and a similar birth date."""
    found = list(patients.filter(same_number(new.record_number))[:MOST_DUPLICATES])
    words, birth_date = _name_words(new.name), new.birth_date
    if words and birth_date:
        born_then = patients.filter(birth_date=birth_date)[:MOST_COMPARED]
        found += [other for other in born_then if _share_a_word(words, _name_words(other.name))]
    if words:
        # A middle name may be missing on either side.
        namesakes = patients.filter(_in_name(words[0]), _in_name(words[-1]))
        found += [
            other
            for other in namesakes.order_by("-pk")[:MOST_COMPARED]
            if {words[0], words[-1]} <= set(_name_words(other.name)) and _may_be_same_day(birth_date, other.birth_date)
        ]
    return list(dict.fromkeys(found))[:MOST_DUPLICATES]


def _matching_word(word: str) -> Q:
    if not re.search(r"\d", word):
        return _in_name(word)
    test = Q(record_number__istartswith=word) | same_number(word) | Q(name__icontains=word)
    if re.fullmatch(r"[12]\d{3}", word) and int(word) >= EARLIEST_YEAR:
        return test | Q(birth_date__year=int(word))
    return test | Q(birth_date__in=_days(word))


def _in_name(word: str) -> Q:
    """Inside one word of the name, or from the start of one into the next, as `deleon` is in De León."""
    spelled_out = unicodedata.normalize("NFC", word.casefold()).translate(str.maketrans(_SPELLED_OUT))
    patterns = [
        pattern
        for spelling in dict.fromkeys(map(fold, (word, spelled_out)))
        for pattern in (_pattern(spelling, _WITHIN_WORD), "(?:^|[ ,^])" + _pattern(spelling, _BETWEEN_WORDS))
    ]
    return Q(name__regex="|".join(patterns))


def _pattern(folded: str, gap: str) -> str:
    spellings = _spellings()

    def one(letters: str) -> str:
        if len(letters) == 1:
            return f"[{spellings.get(letters, letters + letters.upper())}]"
        return f"(?:{gap.join(map(one, letters))}|[{spellings[letters]}])"

    pairs = "|".join(letters for letters in spellings if len(letters) == 2)
    return gap.join(map(one, re.findall(f"{pairs}|.", folded)))


@cache
def _spellings() -> dict[str, str]:
    """The characters that a plain letter, or a pair such as `ss`, may stand for."""
    found: dict[str, str] = defaultdict(str)
    for character in filter(str.isalpha, map(chr, chain(*_ALPHABETS))):
        if len(plain := fold(character)) == 1 or plain in ("ss", "ae", "oe", "th"):
            found[plain] += character
    for character, pair in _SPELLED_OUT.items():
        found[pair] += character + character.upper()
    return dict(found)


def _days(typed: str) -> set[date]:
    days = set()
    for day_first in (True, False):
        try:
            days.add(parse_date(typed, day_first, birth=True))
        except UserError:
            continue
    return {day for day in days if day}


def _name_words(name: str) -> list[str]:
    """Without initials."""
    words = [fold(word) for word in re.split(r"[\s,^-]+", name)]
    return [word for word in words if len(word) > 1 or (word and not word.isascii())][:MOST_WORDS]


def _share_a_word(ones: list[str], others: list[str]) -> bool:
    """A word of four letters or more may have one slip."""
    return any(OSA.distance(one, other) <= (len(one) >= 4) for one in ones for other in others)


def _may_be_same_day(one: date | None, other: date | None) -> bool:
    """One is unknown, has a slip in its digits, or has the day and the month swapped."""
    if not one or not other:
        return True
    is_swapped = (one.year, one.month, one.day) == (other.year, other.day, other.month)
    return is_swapped or OSA.distance(one.isoformat(), other.isoformat()) <= 1
