"""Numbers and their units."""

import re
from decimal import Decimal

from chartsift.errors import UserError
from chartsift.text.folding import normalise_text

_SIZES: dict[str, dict[str, str]] = {
    "length": {
        "μm um micron micrometre micrometer": "0.001",
        "mm millimetre millimeter": "1",
        "cm centimetre centimeter": "10",
        "m metre meter": "1000",
        "in inch inches": "25.4",
        "ft foot feet": "304.8",
    },
    "mass": {
        "ng nanogram": "0.000000001",
        "μg ug mcg microgram": "0.000001",
        "mg milligram": "0.001",
        "g gm gram gramme": "1",
        "kg kilogram kilo": "1000",
        "oz ounce": "28.349523125",
        "lb pound": "453.59237",
    },
    "volume": {
        "μl ul mm3 mm³ microlitre microliter": "0.001",
        "ml cc cm3 cm³ millilitre milliliter": "1",
        "dl decilitre deciliter": "100",
        "l litre liter": "1000",
    },
    "area": {"mm2 mm²": "1", "cm2 cm²": "100", "m2 m²": "1000000"},
    "amount": {"pmol": "0.000001", "nmol": "0.001", "μmol umol": "1", "mmol": "1000", "mol": "1000000"},
    "time": {"s sec second": "1", "min minute": "60", "h hr hour": "3600", "d day": "86400", "wk week": "604800"},
    # Months have no fixed length in days, so the two are not converted.
    "calendar time": {"mo month": "1", "y yr year y/o yo year-old": "12"},
    "share": {"% percent": "1"},
    "radiation dose": {"cgy": "1", "gy": "100"},
}
_UNITS = {
    name: (dimension, Decimal(size))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)
}
NUMBER_WORDS |= {
    f"{tens}{joint}{one}": NUMBER_WORDS[tens] + NUMBER_WORDS[one]
    for tens in _TENS.split()
    for one in _SMALL.split()[1:10]
    for joint in "- "
}
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[$€£¥₩]?) ?"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?|(?:{'|'.join(sorted(NUMBER_WORDS, key=len, reverse=True))})\b)"
    r"(?:[ -]?(?P<after>(?:[^\W\d]|[%°$€£¥₩/]).*?))?\.?"
)
_BOUND = re.compile(r"[<>≤≥~≈±]|\d ?(?:-|to|x|×) ?\d|\d ?\+$")
_PLAIN = re.compile(r"\d*[.,]?\d+")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*)(?:(?!(?P=mark))[.,](?P<part>\d+))?"
)
MAX_DIGITS = 20
_ROUNDING = Decimal("1e-12")


class UnclearValueError(UserError):
    """A value cannot be read without guessing. The message says why."""


def parse_number(raw: str, unit: str = "") -> str:
    """A plain decimal in `unit`. A number written without a unit is taken to be in `unit`."""
    text = normalise_text(raw).casefold()
    found = _QUANTITY.fullmatch(text)
    if not found or (found["after"] and _BOUND.search(text)):
        cause = "is a limit, a range or several numbers" if _BOUND.search(text) else "is not a number"
        raise UnclearValueError(f"“{raw}” {cause}. Enter one exact number.")
    amount = _read_digits(found["digits"], raw)
    written = found["before"] + (found["after"] or "")
    if written:
        converted = convert(amount, written, unit)
        if converted is None:
            wanted = f"this question is in {unit}" if unit else "this question takes a number with no unit"
            raise UnclearValueError(f"“{raw}” is in {written}, but {wanted}.")
        amount = converted
    return plain_decimal(-amount if found["sign"] == "-" else amount)


def plain_decimal(amount: Decimal) -> str:
    return f"{(amount + 0).normalize():f}"


def convert(amount: Decimal, written: str, wanted: str) -> Decimal | None:
    """The amount in the wanted unit, or None when the two units measure different things."""
    (dimension, size), (wanted_dimension, wanted_size) = _measure(written), _measure(wanted)
    if dimension != wanted_dimension:
        return None
    converted = amount * size / wanted_size
    endless = len(converted.as_tuple().digits) > MAX_DIGITS
    return converted.quantize(_ROUNDING) if endless and converted < 10**12 else converted


def units_compatible(written: str, wanted: str) -> bool:
    return _measure(written)[0] == _measure(wanted)[0]


def is_unit(word: str) -> bool:
    return _unit(word.casefold()) is not None


def _unit(name: str) -> tuple[str, Decimal] | None:
    # "ms" is not metres.
    return _UNITS.get(name) or (_UNITS.get(name.removesuffix("s")) if len(name) > 2 else None)


def _measure(unit: str) -> tuple[str, Decimal]:
    """What a unit measures, and its size. A unit that we do not know fits only itself."""
    name = re.sub(r"[ -]old$| ", "", normalise_text(unit).casefold())
    if known := _unit(name):
        return known
    above, slash, below = name.partition("/")
    if not slash:
        return name, Decimal(1)
    (top, top_size), (bottom, bottom_size) = (_unit(part) or (part, Decimal(1)) for part in (above, below))
    return f"{top}/{bottom}", top_size / bottom_size


def _read_digits(digits: str, raw: str) -> Decimal:
    if digits in NUMBER_WORDS:
        return Decimal(NUMBER_WORDS[digits])
    if sum(map(str.isdigit, digits)) > MAX_DIGITS:
        raise UnclearValueError(f"“{raw}” has more than {MAX_DIGITS} digits.")
    if _THOUSANDS_OR_DECIMALS.fullmatch(digits):
        raise UnclearValueError(
            f"“{raw}” could mean {digits.replace(',', '')} or {digits.replace(',', '.')}. Enter one of those."
        )
    if _PLAIN.fullmatch(digits):
        return Decimal(digits.replace(",", "."))
    if grouped := _GROUPED.fullmatch(digits):
        return Decimal(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['part'] or 0}")
    raise UnclearValueError(f"“{raw}” is not one number.")
