"""Reads quantities whole, with their sign, comparator, range, dimensions and unit: in running text, or as typed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from chartsift.text.folding import fold, normalise_text
from chartsift.text.names import ocr_name_key
from chartsift.text.numerals import NUMERAL, ROMAN, TYPED_NUMERAL, Notation, read_digits, read_fraction, read_numeral
from chartsift.text.quantities import (
    MAX_DIGITS,
    Quantity,
    UnclearValueError,
    convert,
    is_unit,
    largest_of,
    mean_of,
    smallest_of,
    units_compatible,
)
from chartsift.text.reference_ranges import is_reference

DIMENSION_RULES: dict[str, Callable[[Sequence[Quantity]], Quantity | None]] = {
    "largest": largest_of,
    "smallest": smallest_of,
    "mean": mean_of,
    "first": lambda sizes: sizes[0],
    "second": lambda sizes: sizes[1],
    "third": lambda sizes: sizes[2] if sizes[2:] else None,
}
"""Which number `2.3 x 1.9 cm` gives. A question that names no rule takes the largest."""

_MAX_DIMENSIONS = 4
_LOOK_BACK = 40
# Each replacement keeps the offsets.
_PLAIN_CHARACTERS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **{
        ord(variant): ord(plain)
        for plain, variants in {
            "-": "‐‑‒–—−﹣",
            "·": "∙⋅•‧",
            ".": "٫",
            "'": "’",
            "<": "﹤˂",
            ">": "﹥˃",
            "≤": "≦⩽",
            "≥": "≧⩾",
            "×": "✕⨯",
            "~": "∼〜",
            " ": "\u00a0\u2002\u2003\u3000",
            "\u2009": "\u202f\u2007",
        }.items()
        for variant in variants
    },
}

_LESS, _MORE = "less|fewer|smaller|lower|shorter|younger|closer", "more|greater|larger|higher|longer|bigger|older"
_COMPARATOR = re.compile(
    r"(?P<negated>\b(?:no|not)\s+)?(?:(?P<equal>\bequal\s+to\s+or\s+|=\s?(?:or\s|/)?(?=<)|=\s?(?:or\s|/))?"
    rf"(?:(?P<less><|&lt;|\b(?:{_LESS})\s+th[ae]n|\b(?:under|below))"
    rf"|(?P<more>(?<![->=])>|&gt;|\b(?:{_MORE})\s+th[ae]n|\b(?:over|above|exceed(?:s|ing)?|in\s+excess\s+of)))"
    r"(?P<or_equal>\s?(?:/|or)?\s?=|\s+or\s+equal(?:\s+to)?)?"
    r"|(?P<at_most>≤|\bat\s+most|\bwithin)|(?P<at_least>≥|\bat\s+least))\s{0,3}[$€£¥₩]?\Z",
    re.IGNORECASE,
)
_COMPARATOR_AFTER = re.compile(
    rf"\s(?:or|and(?= (?:under|below|over|above)(?! ?\w)))\s"
    rf"(?:(?P<less>{_LESS}|under|below)|{_MORE}|over|above)\b(?! than)",
    re.IGNORECASE,
)
_SIGN = re.compile(r"(?:(?<![^\s(\[:=<>≤≥~,;|])[-+][$€£¥₩\u2009]?|(?P<apart>(?<=[:=] )- )|\b(?i:minus) )\Z")
_BETWEEN = re.compile(r"\bbetween\s+\Z", re.IGNORECASE)
_CHANGE_FROM = re.compile(r"(?<!range )(?<!ranges )(?<!ranging )(?<!size )\bfrom\s+\Z", re.IGNORECASE)
_TO = re.compile(r"(?:[ \u2009]?(?:--?|~|\.\.)[ \u2009]?|[\s-]to[\s-])(?:\+|(?P<sign>-))?", re.IGNORECASE)
_AND = re.compile(r"\sand\s(?:\+|(?P<sign>-))?", re.IGNORECASE)
_BY = re.compile(r"(?: ?\([^\W\d][^()\d\n]{0,20}\))?\s{0,2}(?:[x×*]|by)\s{0,2}(?:(?:[<>]=?|[≤≥]) ?)?", re.IGNORECASE)
_LISTED = re.compile(r"(?:(?:, ?|,? (?:and|or) | ?(?:±|\+/-) ?| to )\d[\d.]{0,9}){1,6}")
# Part of a name, a date, a time or a longer number: Ki-67, 2020-01-05, 10:30.
_ATTACHED = re.compile(r"(?:[^\W\d]-?|\d[-/:])\Z")
_SLASH_FRACTION = re.compile(r"(?<![\w/.])(?:\d{1,3}[ -])?(?:1/[2348]|2/3|3/4|[357]/8)(?![\d/]|[.,]\d)")
_THOUSANDS_OR_TWO_NUMBERS = re.compile(r"[1-9]\d?(?: \d{3})+(?![\d/:-]|[.,]\d)")
_ROMAN_LABEL = re.compile(
    r"\b(?:grade|stage|level|class|type|score|group|category|phase|degree)s?\b[ :=(]{1,4}\Z", re.IGNORECASE
)
# The other half of a count, as in II/XXII, 0/V or I of X.
_COUNT_BEFORE = re.compile(rf"(?<![\w/.])(?:(?P<roman>{ROMAN})|\d\d?) ?/ ?\Z|\b(?-i:[IVX]+) of \Z", re.IGNORECASE)
_COUNT_AFTER = re.compile(rf"(?: ?/ ?|-| of )(?P<roman>(?!l\b){ROMAN})(?![\w/])|/\d\d?(?![\w/])", re.IGNORECASE)
_MULTIPLIER = re.compile(r" (thousand|million|billion)\b(?! ?/)", re.IGNORECASE)
_POWERS = {"thousand": 3, "million": 6, "billion": 9}

_UNIT = re.compile(
    r"(?P<gap>\s{0,3}|-)(?P<unit>%|[xX×*]? ?10(?:[\^*eE]\d\d?|[⁰¹²³⁴-⁹]{1,2}) ?/ ?[^\W_]+|/[^\W\d_]+[3³]?"
    r"|(?:° ?)?(?:[cm]m(?=[xX][\d.])|[^\W\d_]+[23²³]?(?:/[^\W\d_][^\W_]*)*(?:[ -]old)?(?!\w)))(?P<next> [^\W\d]+)?"
)
_UNIT_IN_LABEL = re.compile(r"(?:\(|\[|, |\bin )(?P<unit>[^\s()\[\]:=]+)(?:[)\]][:=]?|[:=])[ \t]*\Z")
_INCHES_END = re.compile(r"[.,)\n]| [x×] | ?-| to \d| or |\Z")
_MISREAD_UNITS = {ocr_name_key(unit): unit for unit in ("cm", "mm")}
_SUBUNITS = (("ft", "in"), ("lb", "oz"), ("h", "min"), ("y", "mo"), ("wk", "d"))
_TYPED_PREFIX = re.compile(
    r"(?:[=~≈] ?|(?:about|around|approx(?:imately|\.)?|circa|ca?\.) ?)?(?P<currency>[$€£¥₩])? ?", re.IGNORECASE
)


class Part(NamedTuple):
    """A number, a bound or a range. `2 x 3 cm` has two."""

    start: int
    end: int
    amount: Quantity
    unit: str
    """Its own, or the one that it shares with its neighbours or its label. Empty if there is none."""
    unit_end: int
    is_unit_inside: bool = False
    """As in "5 cm or more"."""

    def in_unit(self, unit: str) -> Quantity | None:
        """None if the written unit measures something else. Where either is missing, the number stays as it is."""
        return self.amount.converted(self.unit, unit) if self.unit and unit else self.amount


class QuantityMention(NamedTuple):
    start: int
    end: int
    parts: tuple[Part, ...]
    notation: Notation
    is_reference: bool = False
    """A reference range or limit, and so not a result."""
    is_ambiguous: bool = False
    """Another mention reads the same characters differently."""

    def value(self, unit: str = "", dimensions: str = "") -> Quantity | None:
        if len(self.parts) == 1:
            return self.parts[0].in_unit(unit)
        sizes = [size for part in self.parts if (size := part.in_unit(unit or self.parts[-1].unit))]
        is_length = not unit or units_compatible(unit, "mm") or not is_unit(unit.partition("/")[0])
        return DIMENSION_RULES[dimensions or "largest"](sizes) if is_length and len(sizes) == len(self.parts) else None


def find_quantities(text: str, unit: str = "") -> Iterator[QuantityMention]:
    """In order. `unit` is the one that is wanted, which is recognised even if it is not a known one."""
    text = _plain(text)
    found = list(_QuantityReader(text, unit).mentions())
    for at, mention in enumerate(found):
        before = next((one.parts[-1] for one in found[max(at - 2, 0) : at][::-1] if one.end <= mention.start), None)
        after = next((one.parts[0] for one in found[at + 1 : at + 3] if one.start >= mention.end), None)
        if len(mention.parts) == 1 and is_reference(text, mention.parts[0], before, after):
            mention = mention._replace(is_reference=True)
        yield mention


def parse_quantity(raw: str, unit: str = "", dimensions: str = "") -> Quantity:
    """One typed or imported quantity, in `unit`. A number without a unit is taken to be in `unit`."""
    text = _plain(normalise_text(raw)).removesuffix(".").replace("=>", ">=")
    text = re.sub(r"^- (?=\d)", "-", text)
    if text.upper() in ("X", "L", "XL"):
        raise UnclearValueError(f"“{raw}” may be a code, and not a Roman numeral. Enter the number in digits.")
    first = TYPED_NUMERAL.search(text)
    if first and sum(map(str.isdigit, first[0])) > MAX_DIGITS:
        raise UnclearValueError(f"“{raw}” has more than {MAX_DIGITS} digits.")
    readings = _QuantityReader(text, unit, is_typed=True).read(first) if first else []
    prefix = _TYPED_PREFIX.fullmatch(text, 0, readings[0].start) if readings else None
    if not prefix:
        raise UnclearValueError(f"“{raw}” is not {'one' if first and first['digits'] else 'a'} number.")
    mention, last = readings[0], readings[0].parts[-1]
    rest = text[last.unit_end :]
    is_count = _COUNT_AFTER.fullmatch(text, last.end)
    if is_count or (rest and not re.fullmatch(r"[ -]?(?:[^\W\d]|[%°$€£¥₩/])\D*", rest)):
        raise UnclearValueError(f"“{raw}” is not one number, a bound like <5, a range like 3-5, or a size like 2 x 3.")
    currency = [sign for sign in text[: last.end] if sign in "$€£¥₩"][:1]
    for written in filter(None, (*currency, rest and text[last.end :].strip(" -"), *(p.unit for p in mention.parts))):
        if rest or not units_compatible(written, unit):
            wanted = f"this question is in {unit}" if unit else "this question takes a number with no unit"
            raise UnclearValueError(f"“{raw}” is in {written}, but {wanted}.")
    values = [value for reading in readings if (value := reading.value(unit, dimensions))]
    if len(values) > 1:
        raise UnclearValueError(f"“{raw}” could mean {values[0]} or {values[1]}. Enter one of those.")
    if not values:
        raise UnclearValueError(f"“{raw}” has several numbers, and this question cannot choose among them. Enter one.")
    return values[0]


def parse_number(raw: str, unit: str = "") -> Decimal:
    """One exact number, where a bound, a range or a size would make no sense."""
    values = {parse_quantity(raw, unit, rule).exact for rule in ("largest", "smallest")}
    if len(values) > 1 or (value := values.pop()) is None:
        raise UnclearValueError(f"“{raw}” is a limit, a range or several numbers. Enter one exact number.")
    return value


def _plain(text: str) -> str:
    # A true minus is a sign even before a space, which a dash is not. A thin space keeps the two apart.
    return text if text.isascii() else text.replace("− ", "-\u2009").translate(_PLAIN_CHARACTERS)


class _WrittenNumber(NamedTuple):
    start: int
    end: int
    readings: tuple[Decimal, ...]
    notation: Notation
    unit: str
    unit_end: int


class _Term(NamedTuple):
    """A part, with an amount for each reading of its digits."""

    part: Part
    amounts: tuple[Quantity, ...]
    notation: Notation


@dataclass(frozen=True)
class _QuantityReader:
    text: str
    wanted_unit: str
    is_typed: bool = False

    def mentions(self) -> Iterator[QuantityMention]:
        at = doubtful_until = 0
        while found := NUMERAL.search(self.text, at):
            readings = self.read(found, at) if self._is_number(found) else []
            if readings and (whole := self._spaced_thousands(found, at)):
                doubtful_until = whole.end
                yield whole
            for one in readings:
                yield one._replace(is_ambiguous=True) if one.start < doubtful_until else one
            at = max([found.end(), *(one.parts[-1].unit_end for one in readings)])

    def read(self, found: re.Match[str], earliest: int = 0) -> list[QuantityMention]:
        """The readings of the quantity whose first numeral this is. What lies before `earliest` is another's."""
        number = self._number(found)
        sign = self._before(_SIGN, number.start, earliest)
        if not sign or number.notation == "roman":
            return self._quantity(number, earliest)
        readings = tuple(amount if sign[0][0] == "+" else -amount for amount in number.readings)
        found_signed = self._quantity(number._replace(start=sign.start(), readings=readings), earliest)
        line = self.text[max(sign.start() - _LOOK_BACK, 0) : sign.start()].rpartition("\n")[2]
        if self.is_typed or sign[0][0] != "-" or (line.strip() and not sign["apart"]):
            return found_signed
        # The dash may be a bullet, or part a label from its value.
        return [one._replace(is_ambiguous=True) for one in (*self._quantity(number, number.start), *found_signed)]

    def _before(self, pattern: re.Pattern[str], at: int, earliest: int = 0) -> re.Match[str] | None:
        return pattern.search(self.text, max(at - _LOOK_BACK, earliest, 0), at)

    def _is_number(self, found: re.Match[str]) -> bool:
        """I, V, X and IV are mostly words and abbreviations, unless a label or a scale shows otherwise."""
        written, after = found[0], self.text[found.end() : found.end() + 4]
        if not found["roman"] or not written.isascii():
            return True
        if written.upper() == "L":
            return False
        if self._before(_ROMAN_LABEL, found.start()):
            return written.upper() != "X" and "L" not in written.upper()
        if other := _COUNT_AFTER.match(self.text, found.end()) or self._before(_COUNT_BEFORE, found.start()):
            # In lower case, i/v is a route.
            return written.isupper() or (bool(other["roman"]) and len(written + other["roman"]) > 2)
        if not written.isupper() or written == "X" or "L" in written:
            return False
        is_alone = self.text.endswith((": ", ":\t"), 0, found.start()) and not re.match(r" ?[\w']|\.\w", after)
        return written not in ("I", "V", "IV") or is_alone

    def _spaced_thousands(self, found: re.Match[str], earliest: int) -> QuantityMention | None:
        """`2 500` as one number. It may as well be two."""
        spaced = _THOUSANDS_OR_TWO_NUMBERS.match(self.text, found.start())
        if not spaced or spaced.end() <= found.end() or self._before(_ATTACHED, found.start()):
            return None
        number = _WrittenNumber(*spaced.span(), read_digits(spaced[0]), "digits", *self._unit_at(spaced.end()))
        return next((one._replace(is_ambiguous=True) for one in self._quantity(number, earliest)), None)

    def _number(self, found: re.Match[str]) -> _WrittenNumber:
        start, end = found.span()
        if fraction := _SLASH_FRACTION.match(self.text, start):
            # Without a unit, 1/2 is as likely one node of two.
            unit, unit_end = self._unit_at(fraction.end())
            if unit or (self.is_typed and (self.wanted_unit or len(fraction[0]) > 3)):
                return _WrittenNumber(start, fraction.end(), (read_fraction(fraction[0]),), "digits", unit, unit_end)
        notation, readings = read_numeral(found)
        if notation == "misread" and found[0][-2:-1].isdigit() and units_compatible(found[0][-1], self.wanted_unit):
            notation, digits, end = "digits", found[0][:-1], end - 1  # The last letter is the unit.
            readings = read_digits(digits) if digits.replace(".", "").isdecimal() else ()
        if (times := _MULTIPLIER.match(self.text, end)) and times[1].lower() not in self.wanted_unit.lower():
            readings, end = tuple(amount.scaleb(_POWERS[fold(times[1])]) for amount in readings), times.end()
        return _WrittenNumber(
            start, end, readings, notation, *(("", end) if notation == "roman" else self._unit_at(end))
        )

    def _number_at(self, at: int) -> _WrittenNumber | None:
        found = (TYPED_NUMERAL if self.is_typed else NUMERAL).match(self.text, at)
        number = self._number(found) if found else None
        return number if number and number.readings else None

    def _quantity(self, number: _WrittenNumber, earliest: int) -> list[QuantityMention]:
        if not number.readings:
            return []
        terms = [self._term(number, earliest)]
        while len(terms) < _MAX_DIMENSIONS and (by := _BY.match(self.text, terms[-1].part.unit_end)):
            following = self._number_at(by.end())
            if not following or "roman" in (following.notation, number.notation):
                break
            terms.append(self._term(following, by.start()))
        # 2 x 500 mg is a count and a dose.
        if any(term.part.unit and not units_compatible(term.part.unit, "mm") for term in terms):
            terms = terms[:1]
        unit = next((term.part.unit for term in reversed(terms) if term.part.unit), "") or self._shared_unit(terms)
        parts = []
        for term in reversed(terms):
            unit = term.part.unit or unit
            parts.append(term.part._replace(unit=unit))
        parts.reverse()
        count = max(len(term.amounts) for term in terms)
        notation = "misread" if any(term.notation == "misread" for term in terms) else number.notation
        return [
            QuantityMention(
                parts[0].start,
                parts[-1].end,
                tuple(p._replace(amount=t.amounts[at % len(t.amounts)]) for p, t in zip(parts, terms, strict=True)),
                notation,
                is_ambiguous=count > 1,
            )
            for at in range(count)
        ]

    def _term(self, number: _WrittenNumber, earliest: int) -> _Term:
        number = self._with_subunit(number)
        start, last, amounts = number.start, number, tuple(map(Quantity.of, number.readings))
        between = self._before(_BETWEEN, start, earliest)
        if reach := self._range_from(number, _AND if between else _TO) or (between and self._range_from(number, _TO)):
            start, (last, amounts) = between.start() if between else start, reach
        end, unit, unit_end, comparator = last.end, last.unit or number.unit, last.unit_end, ""
        is_unit_inside = bool(number.unit and not last.unit)
        before = self._before(_COMPARATOR, start, earliest)
        # Directly after a number, it relates the two: 120 over 80.
        if before and not (
            earliest and before[0][0].isalpha() and before.start() - earliest < 2 and "than" not in before[0]
        ):
            start, comparator = before.start(), _comparator_of(before)
        elif after := _COMPARATOR_AFTER.match(self.text, unit_end):
            end, comparator, is_unit_inside = after.end(), "<=" if after["less"] else ">=", bool(unit)
            unit, unit_end = (unit, end) if unit else self._unit_at(end)
        elif amounts[0].low > 4 and re.match(r"\+(?! ?[\d/+-])", self.text[end : end + 3]):
            # Up to 4+ it is a grade.
            end, comparator = end + 1, ">="
            unit, unit_end = self._unit_at(end)
        if comparator:
            amounts = tuple(_bound(comparator, amount) for amount in amounts)
        notation = "misread" if last.notation == "misread" else number.notation
        return _Term(Part(start, end, amounts[0], unit, unit_end, is_unit_inside), amounts, notation)

    def _range_from(
        self, low: _WrittenNumber, joint: re.Pattern[str]
    ) -> tuple[_WrittenNumber, tuple[Quantity, ...]] | None:
        """The number that ends a range, and the range's readings in that number's unit."""
        to = joint.match(self.text, low.unit_end)
        high = self._number_at(to.end()) if to else None
        if not to or not high or (low.notation == "roman") != (high.notation == "roman"):
            return None
        is_padded = any(re.match(r"0\d", self.text[one.start : one.end]) for one in (low, high))
        is_longer = self._before(_ATTACHED, low.start) or re.match(r"[-:]\d", self.text[high.end : high.end + 2])
        if is_padded or is_longer or ("to" in to[0].lower() and self._before(_CHANGE_FROM, low.start)):
            return None
        ranges = []
        for at in range(max(len(low.readings), len(high.readings))):
            first, last = (one.readings[at % len(one.readings)] for one in (low, high))
            start = convert(first, low.unit, high.unit) if low.unit and high.unit else first
            if start is not None and start < (end := -last if to["sign"] else last):
                ranges.append(Quantity(start, end))
        return (high, tuple(ranges)) if ranges else None

    def _with_subunit(self, number: _WrittenNumber) -> _WrittenNumber:
        """`5 ft 10 in` is 70 in."""
        subunits = (small for large, small in _SUBUNITS if convert(Decimal(1), number.unit, large) == 1)
        subunit = next(subunits, "") if number.unit else ""
        if not subunit or not self.text.startswith(" ", number.unit_end):
            return number
        rest = _QuantityReader(self.text, subunit, self.is_typed)._number_at(number.unit_end + 1)
        if not rest or len(number.readings) > 1 or convert(Decimal(1), rest.unit, subunit) != 1:
            return number
        whole = convert(number.readings[0], number.unit, subunit) or Decimal()
        return rest._replace(start=number.start, readings=(whole + rest.readings[0].copy_sign(whole),))

    def _shared_unit(self, terms: Sequence[_Term]) -> str:
        """The unit that ends a list, as in "3, 4 and 5 cm", or that a label gives, as in "Size (cm): 3"."""
        if self.is_typed:
            return ""
        listed = _LISTED.match(self.text, terms[-1].part.end)
        if listed and not self._before(_ATTACHED, terms[0].part.start) and (unit := self._unit_at(listed.end())[0]):
            return unit
        if not (label := self._before(_UNIT_IN_LABEL, terms[0].part.start)):
            return ""
        unit = label["unit"]
        return unit if (_is_known(unit) and len(unit) > 1) or units_compatible(unit, self.wanted_unit) else ""

    def _unit_at(self, at: int) -> tuple[str, int]:
        """The unit that follows this place, and its end. One that does not fit counts too, to refuse the value."""
        text, wanted = self.text, self.wanted_unit
        if self.is_typed and wanted and units_compatible(rest := text[at:].lstrip(" -"), wanted):
            return rest, len(text)
        found = _UNIT.match(text, at)
        literal = _literal(wanted).match(text, at) if wanted else None
        if literal and not is_unit(wanted) and (not found or literal.end() >= found.end("unit")):
            return wanted, literal.end()
        if not found:
            return "", at
        unit = found["unit"]
        if found["next"] and (unit + found["next"]).lower() == "mm hg":
            return unit + found["next"], found.end()
        if not self.is_typed and len(unit) in (2, 3, 4) and unit.lower() != "mrn" and not is_unit(unit):
            unit = _MISREAD_UNITS.get(ocr_name_key(unit.lower()), unit)
        is_label = "\n" in found["gap"] and (unit[0].isupper() or text.startswith(":", found.end("unit")))
        is_preposition = unit.lower() == "in" and not _INCHES_END.match(text, found.end("unit"))
        # A lone letter may be a sex, a side or a flag, as in "45 M", and "second" may count.
        is_sure = unit != "second" and (len(unit) > 1 or not unit.isupper())
        if not (is_label or is_preposition) and (units_compatible(unit, wanted) or (_is_known(unit) and is_sure)):
            return unit, found.end("unit")
        return "", at


def _comparator_of(found: re.Match[str]) -> str:
    is_less = bool(found["less"] or found["at_most"])
    is_inclusive = any(found[name] for name in ("equal", "or_equal", "at_most", "at_least"))
    if found["negated"]:
        is_less, is_inclusive = not is_less, not is_inclusive
    return ("<" if is_less else ">") + ("=" if is_inclusive else "")


def _bound(comparator: str, amount: Quantity) -> Quantity:
    """Of a range it takes the wider bound: `<1-2` may mean "from under 1 to 2"."""
    if "<" in comparator:
        return Quantity.of(amount.high, "<=" if amount.is_range else comparator)
    return Quantity.of(amount.low, comparator)


def _is_known(unit: str) -> bool:
    return unit.startswith("°") or any(is_unit(part.strip()) for part in unit.split("/"))


@lru_cache(maxsize=256)
def _literal(unit: str) -> re.Pattern[str]:
    """A unit such as mL/min/1.73m2, with any case and spacing."""
    return re.compile(rf"[ -]?{' ?'.join(map(re.escape, unit.replace(' ', '')))}(?![\w/])", re.IGNORECASE)
