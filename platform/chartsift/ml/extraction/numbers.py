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
from chartsift.text.date_finder import find_dates
from chartsift.text.field_values import normalise
from chartsift.text.folding import unaccent
from chartsift.text.names import ocr_name_key
from chartsift.text.ocr_confusions import as_digits, repair_ocr
from chartsift.text.quantities import NUMBER_WORDS, UnclearValueError, convert, is_unit, plain_decimal

_NUMBER = re.compile(
    r"(?P<misread>(?<![^\W\d])(?=[\d.]*[OoIlS])(?=[OoIlS.]*[\d.]\w)[\dOoIlS]{1,4}(?:\.[\dOoIlS]+)?(?!\w)"
    r"|\b[Ol](?=/\d)|\b\d+ \.\d+)"
    r"|(?P<digits>(?:(?<![^\s(:=])[-−](?=\d)|(?<![^\s(:=])\.(?=\d))?\d+(?:[.,]\d+)*)"
    r"|\b(?P<spelled>[^\W\d_]{3,9})\b"
)
_ONES = re.compile(r"[- ]([a-z]{3,5})\b", re.IGNORECASE)
# In "2 x 3 x 4 cm", the last number's unit is that of all three.
_UNIT_AFTER = re.compile(r"(?: ?(?:[xX×-]|to|by) ?\d[\d.,]*){0,3}[\s-]{0,2}((?:[^\W\d_]+[23²³]?|%)(?:/[^\W\d_]+)?)")
_UNIT_BY_KEY = {ocr_name_key(unit): unit for unit in ("cm", "mm")}
_COMPACT_DATE = re.compile(r"(?<!\d)(?:19|20)\d{6}(?!\d)")
_COUNT = rf"(?:\d{{1,3}}|[Ol](?=/)|(?i:{'|'.join(filter(str.isalpha, NUMBER_WORDS))})(?:-[a-zA-Z]+)?)"
_REPEATED = r"(?: ?\(\d+\))?"
_FRACTION = re.compile(
    rf"(?<![\w/])(?<!\d[.,])(?P<above>{_COUNT}{_REPEATED})(?: ?/ ?|(?i:\W{{1,3}}(?:out )?of\s{{1,3}}))"
    rf"(?P<below>{_COUNT}\b{_REPEATED})(?!/|[.,]\d)"
)
_MAX_SUMMED = 30


@lru_cache(maxsize=50_000)
def _parsed_values(written: str) -> tuple[str, ...]:
    """One value, none, or the two that `1,234` may mean."""
    with suppress(UnclearValueError):
        return (normalise("number", written),)
    if re.fullmatch(r"[-−]?\d{1,3},\d{3}", written):
        return tuple(normalise("number", written.replace(",", mark)) for mark in ("", "."))
    return ()


def unit_after(text: str, place: int, wanted: str = "") -> str:
    found = _UNIT_AFTER.match(text, place)
    word = found[1].casefold() if found else ""
    word = word if word == "mrn" else _UNIT_BY_KEY.get(ocr_name_key(word), word)
    # In running text, "in" is nearly always the preposition.
    return word if word == wanted.casefold() or (word != "in" and is_unit(word.partition("/")[0])) else ""


def written_numbers(text: str) -> Iterator[ValueMention]:
    done = 0
    for found in _NUMBER.finditer(text):
        (start, end), written, match_type = found.span(), found[0], "number"
        if found["spelled"]:
            written, match_type = written.casefold(), "spelled number"
            if written not in NUMBER_WORDS or start < done:
                continue
            if (ones := _ONES.match(text, end)) and f"{written}-{ones[1].casefold()}" in NUMBER_WORDS:
                written, end = f"{written}-{ones[1]}", ones.end()
                done = end
        elif found["misread"]:
            written, match_type = as_digits(written).replace(" ", ""), "misread number"
        readings = _parsed_values(written)
        for number, value in enumerate(readings):
            yield ValueMention(
                start, end, value, *((match_type, "") if len(readings) == 1 else ("either notation", str(number)))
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
        return mention._replace(match_type="unit left out") if mention.match_type == "number" else mention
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
    """Totals of counts that are given part by part in the same words, such as nodes for each specimen."""
    series, roles = defaultdict(list), fraction_roles(words)
    firsts, lasts = words.covering(*np.array([mention[:2] for mention in numbers], int).reshape(-1, 2).T)
    for mention, first, last in zip(numbers, firsts, lasts, strict=True):
        if mention.key.isdigit() and len(mention.key) < 4:
            after = stem_of(words.tokens[last + 1]) if last + 1 < len(words.tokens) else ""
            if roles[first] > 1:
                if "/" in words.tokens[max(0, first - 1) : last + 2]:
                    series[f"{roles[first]} {words.tokens[first - roles[first] * 2 + 3] == '('}"].append(mention)
            elif len(after) > 2:
                series[f"{mention.match_type} {after}"].append(mention)
    for pattern, parts in series.items():
        if 1 < len(parts) <= _MAX_SUMMED:
            counts = [int(part.key) for part in parts]
            total, largest = sum(counts), max(counts)
            # A count may be repeated, or the total may be stated already.
            restated = total == 2 * largest > 2 or (largest > 3 and counts.count(largest) > 1)
            match_type = "doubtful sum" if restated else "sum"
            yield from (
                ValueMention(part.start, part.end, str(total), match_type, pattern) for part in parts if total > largest
            )


@lru_cache(maxsize=256)
def date_spans(words: TokenisedText) -> list[int]:
    return [mention.start << 32 | mention.end for mention in find_date_mentions(words, None)]


def find_date_mentions(words: TokenisedText, day_first: bool | None) -> Iterator[ValueMention]:
    """Where the order of day and month is not known, both dates are candidates and the ranker learns it."""
    text = repair_ocr(unaccent(words.item.text))
    for start, end, written in sorted(
        {*find_dates(text), *((*found.span(), found[0]) for found in _COMPACT_DATE.finditer(text))}
    ):
        readings = {}
        for order in (True, False) if day_first is None else (day_first,):
            with suppress(UnclearValueError):
                readings[normalise("date", written, day_first=order)] = order
        for value, order in readings.items():
            match_type = ("date", "") if len(readings) == 1 else ("either order", f"day first: {order}")
            yield ValueMention(start, end, value, *match_type)
