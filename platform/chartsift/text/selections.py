"""What a person means by selecting words: without stray punctuation, and a number with its sign, limit and unit."""

import re

from chartsift.text.quantities import NUMBER_WORDS, is_unit, units_compatible

CONTEXT = 120  # characters on each side of a number in which its unit is looked for
_PAIRS = {"(": ")", "[": "]", "{": "}", "“": "”", '"': '"'}
_LEADING = re.compile(r"(?:[\s;:•|]|[.,](?!\d))*")
_INITIALS = re.compile(r"(?<![^\W\d])(?:[^\W\d]\.){2}$")  # the end of "b.i.d."

_DIGITS = r"[.,]?\d+(?:[.,]\d+)*"
_WORDS = "|".join(sorted(NUMBER_WORDS, key=len, reverse=True))
_NUMBER = re.compile(rf"(?<![\w.,])\.\d+|\d+(?:[.,]\d+)*|\b(?:{_WORDS})\b", re.IGNORECASE)
# A dash after a number makes a range, and one at the start of a line is a bullet.
_SIGNS = re.compile(r"(?:(?:[<>]=?|[≤≥]) ?[-−]?|(?<=[^\d\s] )[-−]|(?<=[(:=])[-−]|[$€£¥₩])$")
_JOINT = r"\s*(?:[x×*,\-–—±]|\+/-|by|to|,?\s*(?:and|or))\s*"
_MORE_NUMBERS = re.compile(rf"(?:{_JOINT}{_DIGITS})*", re.IGNORECASE)
_UNIT = re.compile(
    r"(?P<gap>\s*|-)(?P<unit>%|(?:° ?)?[^\W\d_]+[23²³]?(?:/[^\W_]+)*(?:[ -]old)?(?!\w))(?P<next> [^\W\d]+)?"
)
_UNIT_IN_LABEL = re.compile(
    rf"(?:\(|\[|, |\bin )(?P<unit>[^\s()\[\]:=]+)(?:[)\]][:=]?|[:=])[ \t]*(?:{_DIGITS}{_JOINT})*$"
)


def trim(text: str) -> tuple[int, int]:
    """The start and end of the text without the punctuation of the sentence around it. `HER2-` keeps its sign."""
    start, end = 0, len(text)
    while True:
        leading = _LEADING.match(text, start, end)
        start = leading.end() if leading else start
        kept = text[start:end]
        if len(kept) < 2:
            return (start, end) if kept else (0, len(text))
        first, last = kept[0], kept[-1]
        if last.isspace() or last in ",;:!|" or (last == "." and not _INITIALS.search(kept[-6:])):
            end -= 1
        elif first in _PAIRS and kept.find(_PAIRS[first], 1) in (-1, len(kept) - 1):
            start += 1
        elif any(last == close and opening not in kept[:-1] for opening, close in _PAIRS.items()):
            end -= 1
        else:
            return start, end


def quantity_at(text: str, start: int, end: int, wanted_unit: str) -> tuple[int, int, str]:
    """The selected number, whole, and how to write it: the first 2 of "2 x 2 x 1.1 cm" is "2 cm".

    A selection that is more than one number and its unit comes back as it is.
    """
    nearby = _NUMBER.finditer(text, max(start - CONTEXT, 0), end + CONTEXT)
    number = next((found for found in nearby if found.end() > start), None)
    if number is None or number.start() >= end:
        return start, end, text[start:end]
    before = text[max(number.start() - CONTEXT, 0) : number.start()]
    signs = _SIGNS.search(before)
    first = min(start, number.start() - (len(signs[0]) if signs else 0))
    unit, unit_end = _unit_at(text, number.end(), wanted_unit)
    if end > unit_end:
        return first, end, text[first:end]
    last = unit_end if end > number.end() else number.end()
    if not unit and (more := _MORE_NUMBERS.match(text, number.end(), number.end() + CONTEXT)):
        unit = _unit_at(text, more.end(), wanted_unit)[0]
    if not unit and (label := _UNIT_IN_LABEL.search(before)) and units_compatible(label["unit"], wanted_unit):
        unit = label["unit"]
    if not wanted_unit:
        return first, last, text[first:last]
    return first, last, f"{text[first : number.end()]} {unit}".strip()


def _unit_at(text: str, at: int, wanted: str) -> tuple[str, int]:
    """The unit that follows this place, and its end. One that does not fit counts too, so that the value is refused."""
    found = _UNIT.match(text, at, at + CONTEXT)
    if not found:
        return "", at
    unit = found["unit"]
    if found["next"] and units_compatible(unit + found["next"], wanted):
        return unit + found["next"], found.end()  # mm Hg
    is_label = "\n" in found["gap"] and (unit[0].isupper() or text.startswith(":", found.end("unit")))
    is_preposition = unit.lower() == "in" and not text.startswith((".", ",", ")", " x "), found.end("unit"))
    # A lone letter may be a sex or a side, as in "45 M", and "second" may count.
    is_sure = unit not in ("second", "L") and (len(unit) > 1 or not unit.isupper())
    is_known = unit.startswith("°") or any(map(is_unit, unit.split("/")))
    if not (is_label or is_preposition) and (units_compatible(unit, wanted) or (is_known and is_sure)):
        return unit, found.end("unit")
    return "", at
