"""Realistic stand-ins for identifiers. The same key always gives the same stand-in for the same word or number."""

import datetime as dt
import hashlib
import json
import re
import string
from dataclasses import dataclass
from functools import cache

from chartsift.deid.model_files import SURROGATE_WORDS_FILE
from chartsift.deid.replacements import OLD_AGE, label
from chartsift.text.date_finder import month_named, past_date_in_order
from chartsift.text.dates import MONTHS
from chartsift.text.folding import fold

_NAME_WORD = re.compile(r"[^\W_](?:[^\W_]|['’\u0300-\u036f])*")
_GENERIC_PLACE_WORDS = """
    the of in at and hospital clinic medical health center centre general memorial regional community university
    institute county street st avenue ave road rd drive dr lane ln boulevard blvd court way apt suite unit floor po box
"""
_GENERIC = rf"\b(?i:{'|'.join(_GENERIC_PLACE_WORDS.split())})\b"
_PLACE_WORD = rf"(?!{_GENERIC})[^\W_][\w'’\u0300-\u036f-]*"
_PLACE_PART = re.compile(rf"(?P<generic>{_GENERIC})|(?P<code>\w*\d\w*)|{_PLACE_WORD}(?: (?!\w*\d){_PLACE_WORD})*")
_KOREAN_NAME = ("김이박최정강조윤장임", "민서지현수영준도하은", "준우호진연아희훈윤경")
_DATE_PART = re.compile(r"(?P<number>\d+)(?P<ordinal>(?i:st|nd|rd|th))?|[^\W\d_]+")
_DATE_FILLERS = ("of", "the", "년", "월", "일", "년생")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ANY_YEAR = "2002"


@dataclass(frozen=True)
class Surrogates:
    """Use one key and one shift for each patient. What has no safe stand-in gets its label."""

    key: bytes
    shift: dt.timedelta | None
    """Added to dates. With None, dates get their label."""
    day_first: bool | None = None
    """How to read 3/4/21. With None, such a date gets its label."""
    earliest: dt.date | None = None
    """An earlier date gets its label, because it could show an age over 89."""

    def __call__(self, kind: str, original: str) -> str:
        match kind:
            case "name":
                surrogate = _NAME_WORD.sub(lambda word: self._name(word[0]), original)
            case "place":
                surrogate = _PLACE_PART.sub(self._place, original)
            case "id" | "phone":
                surrogate = self._code(original)
            case "email":
                surrogate = f"{self._pick('surname', original).lower()}@example.org"
            case "url":
                surrogate = f"https://example.org/{self._digest(fold(original), 4).hex()}"
            case "date":
                surrogate = self._date(original) or original
            case _:
                surrogate = "90+" if kind == OLD_AGE else original
        return label(kind) if fold(surrogate) == fold(original) else surrogate

    def _digest(self, value: str, size: int) -> bytes:
        return hashlib.shake_256(self.key + b"\0" + value.encode(errors="replace")).digest(size)

    def _pick(self, pool: str, original: str) -> str:
        words = _pools()[pool]
        at = int.from_bytes(self._digest(fold(original), 8)) % len(words)
        return words[at - 1] if fold(words[at]) == fold(original) else words[at]

    def _name(self, word: str) -> str:
        """Word by word, so that a family name alone agrees with the full name."""
        if "가" <= word[0] <= "힣":
            picks = zip(_KOREAN_NAME, self._digest(word[-2:], 3), strict=True)
            return "".join(syllables[byte % len(syllables)] for syllables, byte in picks)[-len(word) :]
        if len(word) == 1:
            return self._code(word)
        pool = next((pool for pool in ("male", "female") if fold(word).title() in _pools()[pool]), "surname")
        return _in_case_of(word, self._pick(pool, word))

    def _place(self, part: re.Match[str]) -> str:
        if part["generic"]:
            return part[0]
        if part["code"]:
            return self._code(part[0])
        return _in_case_of(part[0], self._pick("state" if len(part[0]) == 2 and part[0].isupper() else "town", part[0]))

    def _code(self, code: str) -> str:
        """Keeps the layout. The same number gets the same digits however it is spaced."""
        characters = "".join(filter(str.isalnum, code))
        draws = iter(self._digest(fold(characters), len(characters)))

        def other(character: str) -> str:
            choices = string.digits if character.isdigit() else string.ascii_lowercase
            return _in_case_of(character, choices[next(draws) % len(choices)])

        return "".join(other(character) if character.isalnum() else character for character in code)

    def _date(self, written: str) -> str | None:
        """The shifted date in the same format. A missing day or month counts as the middle of its period."""
        if self.shift is None:
            return None
        if compact := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", written):
            return (self._date("-".join(compact.groups())) or "").replace("-", "")
        parts = [part for part in _DATE_PART.finditer(written) if part[0].lower() not in _DATE_FILLERS]
        readings = {}
        for roles in _date_roles(written, parts):
            values = {role: part["number"] or month_named(part[0]) for role, part in zip(roles, parts, strict=True)}
            spelling = (
                f"{values.get('d', 15 if 'm' in values else 1)} {values.get('m', 7)} {values.get('y', _ANY_YEAR)}"
            )
            if date := past_date_in_order(spelling, "day_first"):
                readings[roles] = date
        if len(set(readings.values())) > 1 and self.day_first is not None:
            readings = {r: date for r, date in readings.items() if (r.index("d") < r.index("m")) == self.day_first}
        if len(set(readings.values())) != 1:
            return None
        roles, date = next(iter(readings.items()))
        first_possible = date.replace(month=date.month if "m" in roles else 1, day=date.day if "d" in roles else 1)
        if ("y" in roles and self.earliest and first_possible < self.earliest) or ("w" in roles and "y" not in roles):
            return None
        numbers = [part["number"] for role, part in zip(roles, parts, strict=True) if role in "dm" and part["number"]]
        # Padding that depended on the true day would give it away, so it depends on the format alone.
        is_padded = len(numbers) == 2 and "월" not in written
        for role, part in reversed(list(zip(roles, parts, strict=True))):
            written = (
                written[: part.start()] + _date_part(role, part, date + self.shift, is_padded) + written[part.end() :]
            )
        return written


def _date_roles(written: str, parts: list[re.Match[str]]) -> list[str]:
    """The ways to read the parts, with a letter for each: year, month, day or weekday."""

    def shape(part: re.Match[str]) -> str:
        if number := part["number"]:
            is_year = (
                len(number) == 4 or written[: part.start()].endswith(("'", "’")) or written[part.end() :][:1] == "년"
            )
            return "y" if is_year else "n"
        is_weekday = len(part[0]) > 2 and any(day.startswith(part[0].lower()) for day in _WEEKDAYS)
        return "w" if is_weekday else "m" if month_named(part[0]) else "?"

    shapes = "".join(map(shape, parts))
    weekday = "w" * shapes.startswith("w")
    ways = {"nny": "mdy dmy", "nnn": "mdy dmy", "nn": "md" if "월" in written else "md dm", "ynn": "ymd", "ny": "my"}
    ways |= {"yn": "ym", "mny": "mdy", "mnn": "mdy", "nmy": "dmy", "nmn": "dmy", "ymn": "ymd", "nm": "dm"}
    ways |= {"mn": "" if "-" in written else "md", "my": "my", "m": "m", "y": "y"}
    # In "May 3-5" the second number is no year.
    is_range = shapes.endswith("mnn") and re.search(r" \d+ ?(?:-|–) ?\d+$", written)
    return [] if is_range else [weekday + roles for roles in ways.get(shapes.removeprefix("w"), "").split()]


def _date_part(role: str, part: re.Match[str], date: dt.date, is_padded: bool) -> str:
    if role == "y":
        return str(date.year)[-len(part[0]) :]
    if not part["number"]:
        name = _WEEKDAYS[date.weekday()] if role == "w" else MONTHS[date.month - 1]
        return _in_case_of(part[0], (name if part[0].lower() in MONTHS + _WEEKDAYS else name[:3]).title())
    number = date.day if role == "d" else date.month
    if part["ordinal"]:
        ending = "th" if number in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number}{_in_case_of(part['ordinal'], ending)}"
    return str(number).zfill(2 if is_padded else 1)


def _in_case_of(original: str, word: str) -> str:
    return word.upper() if original.isupper() else word.lower() if original.islower() else word


@cache
def _pools() -> dict[str, list[str]]:
    return {pool: words.split() for pool, words in json.loads(SURROGATE_WORDS_FILE.read_bytes()).items()}
