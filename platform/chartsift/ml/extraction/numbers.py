"""Mentions of numbers and dates."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

import numpy as np

from chartsift.ml.extraction.mentions import ValueMention
from chartsift.ml.extraction.tokens import Array, TokenisedText, stem_of
from chartsift.text.field_values import UnclearValueError, normalise
from chartsift.text.quantities import NUMBER_WORDS, convert, is_unit, plain_decimal

AS_DIGITS = str.maketrans("OoIlS", "00115")
_NUMBER = re.compile(
    r"(?P<misread>(?<![^\W\d])(?=[\d.]*[OoIlS])(?=[OoIlS.]*[\d.]\w)[\dOoIlS]{1,4}(?:\.[\dOoIlS]+)?(?!\w)"
    r"|\b[Ol](?=/\d)|\b\d+ \.\d+)"
    r"|(?P<digits>(?:(?<![^\s(:=])[-−](?=\d)|(?<![^\s(:=])\.(?=\d))?\d+(?:[.,]\d+)*)"
    r"|\b(?P<spelled>[^\W\d_]{3,9})\b"
)
_ONES = re.compile(r"[- ]([a-z]{3,5})\b", re.IGNORECASE)
# In "2 x 3 x 4 cm", the last number's unit is that of all three.
_UNIT_AFTER = re.compile(r"(?: ?(?:[xX×-]|to|by) ?\d[\d.,]*){0,3}[\s-]{0,2}((?:[^\W\d_]+[23²³]?|%)(?:/[^\W\d_]+)?)")
_MISREAD_UNITS = {"em": "cm", "crn": "cm", "rnm": "mm", "rnrn": "mm"}
_DAY, _YEAR, _MONTH = r"\d{1,2}(?:st|nd|rd|th)?", r"'?(?:\d{4}|\d\d)", r"[^\W\d_]{3,9}\.?"
_DIGIT = r"[\dOIl]"
_DATE = re.compile(
    rf"(?<!\d)(?=(?P<numeric>{_DIGIT}{{1,4}} ?[./-] ?{_DIGIT}{{1,2}} ?[./-] ?(?:{_DIGIT}{{4}}|{_DIGIT}{{1,2}})"
    rf"|(?:19|20)\d{{6}})(?!\d)"
    rf"|(?P<worded>{_DAY}\.?[ /-]?(?:of )?{_MONTH},?[ /-]?{_YEAR}|\b{_MONTH} ?{_DAY}(?:, ?| ){_YEAR}"
    r"|\d{4} ?[년年] ?\d\d? ?[월月] ?\d\d? ?[일日])(?!\d))"
)
_COUNT = rf"(?:\d{{1,3}}|[Ol](?=/)|(?i:{'|'.join(filter(str.isalpha, NUMBER_WORDS))})(?:-[a-zA-Z]+)?)"
_REPEATED = r"(?: ?\(\d+\))?"
_FRACTION = re.compile(
    rf"(?<![\w/])(?<!\d[.,])(?P<above>{_COUNT}{_REPEATED})(?: ?/ ?|(?i:\W{{1,3}}(?:out )?of\s{{1,3}}))"
    rf"(?P<below>{_COUNT}\b{_REPEATED})(?!/|[.,]\d)"
)
_MOST_SUMMED = 30


@lru_cache(maxsize=50_000)
def _readings(written: str) -> tuple[str, ...]:
    """One value, none, or the two that `1,234` may mean."""
    with suppress(UnclearValueError):
        return (normalise("number", written),)
    if re.fullmatch(r"[-−]?\d{1,3},\d{3}", written):
        return tuple(normalise("number", written.replace(",", mark)) for mark in ("", "."))
    return ()


def unit_after(text: str, place: int, wanted: str = "") -> str:
    found = _UNIT_AFTER.match(text, place)
    word = found[1].casefold() if found else ""
    word = _MISREAD_UNITS.get(word, word)
    # In running text, "in" is nearly always the preposition.
    return word if word == wanted.casefold() or (word != "in" and is_unit(word.partition("/")[0])) else ""


def written_numbers(text: str) -> Iterator[ValueMention]:
    done = 0
    for found in _NUMBER.finditer(text):
        (start, end), written, way = found.span(), found[0], "number"
        if found["spelled"]:
            written, way = written.casefold(), "spelled number"
            if written not in NUMBER_WORDS or start < done:
                continue
            if (ones := _ONES.match(text, end)) and f"{written}-{ones[1].casefold()}" in NUMBER_WORDS:
                written, end = f"{written}-{ones[1]}", ones.end()
                done = end
        elif found["misread"]:
            written, way = written.translate(AS_DIGITS).replace(" ", ""), "misread number"
        readings = _readings(written)
        for number, value in enumerate(readings):
            yield ValueMention(
                start, end, value, *((way, "") if len(readings) == 1 else ("either notation", str(number)))
            )


def find_numbers(words: TokenisedText, unit: str) -> list[ValueMention]:
    text = words.item.text
    found = list(written_numbers(text))
    if unit:
        return [converted for mention in found if (converted := _in_unit(mention, text, unit))]
    return [*found, *_sums(words, found)]


def _in_unit(mention: ValueMention, text: str, unit: str) -> ValueMention | None:
    written = unit_after(text, mention.end, unit)
    if not written:
        return mention._replace(way="unit left out") if mention.way == "number" else mention
    amount = convert(Decimal(mention.key), written, unit)
    return None if amount is None else mention._replace(key=plain_decimal(amount))


@lru_cache(maxsize=256)
def fraction_roles(words: TokenisedText) -> Array:
    """For each token: 2 above the line of "3/12" or "three (3) of twelve", 3 below it, and otherwise 1."""
    roles = np.ones(len(words.tokens), np.int64)
    for found in _FRACTION.finditer(words.item.text):
        for role, side in enumerate(("above", "below"), 2):
            first, last = words.covering(*found.span(side))
            roles[first : last + 1] = role
    return roles


def _sums(words: TokenisedText, numbers: list[ValueMention]) -> Iterator[ValueMention]:
    """A count is often given part by part, each in the same words, and its total nowhere."""
    series, roles = defaultdict(list), fraction_roles(words)
    firsts, lasts = words.covering(*np.array([mention[:2] for mention in numbers], int).reshape(-1, 2).T)
    for mention, first, last in zip(numbers, firsts, lasts, strict=True):
        if mention.key.isdigit() and len(mention.key) < 4:
            after = stem_of(words.tokens[last + 1]) if last + 1 < len(words.tokens) else ""
            if roles[first] > 1:
                if "/" in words.tokens[max(0, first - 1) : last + 2]:
                    series[f"{roles[first]} {words.tokens[first - roles[first] * 2 + 3] == '('}"].append(mention)
            elif len(after) > 2:
                series[f"{mention.way} {after}"].append(mention)
    for pattern, parts in series.items():
        if 1 < len(parts) <= _MOST_SUMMED:
            counts = [int(part.key) for part in parts]
            total, largest = sum(counts), max(counts)
            # The text has said one thing twice, or has given the total itself.
            restated = total == 2 * largest > 2 or (largest > 3 and counts.count(largest) > 1)
            way = "doubtful sum" if restated else "sum"
            yield from (
                ValueMention(part.start, part.end, str(total), way, pattern) for part in parts if total > largest
            )


@lru_cache(maxsize=256)
def date_spans(words: TokenisedText) -> list[int]:
    return [mention.start << 32 | mention.end for mention in find_date_mentions(words, None)]


def find_date_mentions(words: TokenisedText, day_first: bool | None) -> Iterator[ValueMention]:
    """Where the order of day and month is not known, both readings are offered and the answers teach it."""
    for found in _DATE.finditer(words.item.text):
        group = "numeric" if found["numeric"] else "worded"
        written = found[group].translate(AS_DIGITS).replace(" ", "") if found["numeric"] else found[group]
        readings = {}
        for order in (True, False) if day_first is None else (day_first,):
            with suppress(UnclearValueError):
                readings[normalise("date", written, day_first=order)] = order
        for value, order in readings.items():
            way = ("date", "") if len(readings) == 1 else ("either order", f"day first: {order}")
            yield ValueMention(*found.span(group), value, *way)
