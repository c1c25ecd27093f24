"""Mentions of numbers and dates."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from chartsift.ml.extraction.mentions import ValueMention, token_mention
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, with_zeros
from chartsift.ml.protocol import Span
from chartsift.text.date_finder import find_dates
from chartsift.text.field_values import normalise
from chartsift.text.folding import unaccent
from chartsift.text.ocr_confusions import repair_ocr
from chartsift.text.quantities import UnclearValueError, is_unit
from chartsift.text.quantity_parser import QuantityMention, find_quantities

_COMPACT_DATE = re.compile(r"(?<!\d)(?:19|20)\d{6}(?!\d)")
_NUMBER_SIGN = re.compile(r"(?i:no)(?:\. ?\d|\.? [IVXL]+\b)")
_YEAR = re.compile(r"\b(?:in|since) ((?:19|20)\d\d)\b")
NEGATIONS, _NEGATION_REACH = ("no", "none", "nil", "negative", "free", "without", "absent"), 6
_NOTATIONS = {"digits": "number", "spelled": "spelled number", "roman": "roman numeral", "misread": "misread number"}


@cached_per_text
def quantities_in(words: TokenisedText, unit: str = "") -> list[QuantityMention]:
    return list(find_quantities(with_zeros(words.item.text), unit))


@cached_per_text
def find_numbers(words: TokenisedText, unit: str, dimensions: str) -> list[ValueMention]:
    """Each quantity whole and in the field's unit. A key is a `Quantity`'s text."""
    return list(_number_mentions(words, unit, dimensions))


def _number_mentions(words: TokenisedText, wanted: str, dimensions: str) -> Iterator[ValueMention]:
    # The parser finds the usual units unasked, so most fields share one reading of the text.
    is_usual = not wanted or wanted == "%" or (len(wanted) > 1 and is_unit(wanted))
    for found in quantities_in(words) if is_usual else quantities_in(words, wanted):
        if (value := found.value(wanted, dimensions)) is None:
            continue
        unit, text = found.parts[-1].unit.casefold(), words.item.text
        if not unit and text[found.start - 1 : found.start].isalpha() and text[found.end : found.end + 2].isalnum():
            continue  # It is part of an identifier.
        match_type, detail = _NOTATIONS[found.notation], f"{unit} {len(found.parts)} {value.exact is None}"
        if found.notation == "roman" and "/" in text[found.start - 1 : found.end + 1]:
            match_type = "spelled number"
        if found.is_reference:
            match_type = "reference range"
        elif found.is_ambiguous and (unit or not wanted):
            match_type, detail = "either notation", f"{value.midpoint < 0} {value.midpoint < 1000}"
        elif wanted and (not unit or (text.startswith(", ", found.end) and found.parts[-1].unit_end == found.end)):
            # In "grade 2, 1.9 cm" the unit need not be shared.
            match_type = "unit left out"
        yield ValueMention(found.start, found.end, str(value), match_type, detail)


@cached_per_text
def ends_of_measurements(words: TokenisedText) -> list[int]:
    return [found.end for found in quantities_in(words) if found.parts[-1].unit or len(found.parts) > 1]


@cached_per_text
def in_reference_range(words: TokenisedText) -> Array:
    return _inside(words, [(found.start, found.end) for found in quantities_in(words) if found.is_reference])


@cached_per_text
def units_of(words: TokenisedText) -> Array:
    """Which tokens are a number's unit."""
    return _inside(words, [(found.end, found.parts[-1].unit_end) for found in quantities_in(words)])


@cached_per_text
def in_date(words: TokenisedText) -> Array:
    years = [found.span(1) for found in _YEAR.finditer(words.item.text)]
    return _inside(words, [*years, *((mention.start, mention.end) for mention in find_date_mentions(words, None))])


def _inside(words: TokenisedText, spans: list[Span]) -> Array:
    inside = np.zeros(len(words.tokens), bool)
    for first, last in zip(*words.covering(*np.array(spans, np.int64).reshape(-1, 2).T), strict=True):
        inside[first : last + 1] = True
    return inside


def find_negations(words: TokenisedText, named: Array) -> Iterator[ValueMention]:
    """A negation near the field's name may mean a count of 0, as in "the nodes are free of tumour"."""
    for place in np.flatnonzero(words.is_one_of(NEGATIONS)).tolist():
        near = named[max(0, place - _NEGATION_REACH) : place + _NEGATION_REACH + 1]
        is_abbreviation = _NUMBER_SIGN.match(words.item.text, words.start[place])
        if (
            near.any()
            and not is_abbreviation
            and not {"done", "performed", "available"}.intersection(words.lower[place + 1 : place + 3])
        ):
            yield token_mention(words, place, place, "0", "negation", words.lower[place])


@cached_per_text
def date_spans(words: TokenisedText) -> list[int]:
    return [mention.start << 32 | mention.end for mention in find_date_mentions(words, None)]


@cached_per_text
def find_date_mentions(words: TokenisedText, day_first: bool | None) -> list[ValueMention]:
    """Where the order of day and month is not known, both dates are candidates and the ranker learns it."""
    mentions = []
    for start, end, written in _dates_in(words):
        readings = {}
        for order in (True, False) if day_first is None else (day_first,):
            with suppress(UnclearValueError):
                readings[normalise("date", written, day_first=order)] = order
        for value, order in readings.items():
            match_type = ("date", "") if len(readings) == 1 else ("either order", f"day first: {order}")
            mentions.append(ValueMention(start, end, value, *match_type))
    return mentions


@cached_per_text
def _dates_in(words: TokenisedText) -> list[tuple[int, int, str]]:
    text = repair_ocr(unaccent(words.item.text))
    return sorted({*find_dates(text), *((*found.span(), found[0]) for found in _COMPACT_DATE.finditer(text))})
