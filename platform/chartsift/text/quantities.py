"""Numbers, bounds and ranges, and their units."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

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
# A blood count's unit: x10^9/L, 10*9/L, 10E9/L, 10⁹/L or K/uL.
_POWER_IN_UNIT = re.compile(r"[x×*]?10(?:[\^*e]|(?=[²³¹⁰-⁹]))([\d²³¹⁰-⁹]{1,2})(?=/)")
_POWER_IN_WORDS = re.compile(r"^(?:(?P<thousand>k|thou(?:sands?)?)|mill(?:ions?)?|m(?=/[μu]l))(?=/)")
INFINITY = Decimal("Infinity")
MAX_DIGITS = 20
_ROUNDING = Decimal("1e-12")


class UnclearValueError(UserError):
    """A value cannot be read without guessing. The message says why."""


@dataclass(frozen=True)
class Quantity:
    """An exact number, a bound or a range: the interval in which the true value lies.

    Its text is what answers store: `2.5`, `<0.01`, `>=50` or `10 to 15`.
    """

    low: Decimal = -INFINITY
    high: Decimal = INFINITY
    is_strict: bool = False
    """A bound that excludes its end. A range includes both of its ends."""

    @classmethod
    def of(cls, amount: Decimal, comparator: str = "") -> "Quantity":
        low, high = -INFINITY if "<" in comparator else amount, INFINITY if ">" in comparator else amount
        return cls(low, high, comparator in ("<", ">"))

    @classmethod
    def load(cls, stored: str) -> "Quantity":
        low, is_range, high = stored.partition(" to ")
        if is_range:
            return cls(Decimal(low), Decimal(high))
        amount = stored.lstrip("<>=")
        return cls.of(Decimal(amount), stored.removesuffix(amount))

    def __str__(self) -> str:
        if self.is_range:
            return f"{plain_decimal(self.low)} to {plain_decimal(self.high)}"
        return self.comparator + plain_decimal(self.midpoint)

    def __neg__(self) -> "Quantity":
        return Quantity(-self.high, -self.low, self.is_strict)

    @property
    def exact(self) -> Decimal | None:
        return self.low if self.low == self.high else None

    @property
    def comparator(self) -> str:
        """Empty unless it is a bound."""
        sign = "<" if self.low.is_infinite() else ">" if self.high.is_infinite() else ""
        return sign if self.is_strict or not sign else f"{sign}="

    @property
    def is_range(self) -> bool:
        return self.low != self.high and not self.comparator

    @property
    def midpoint(self) -> Decimal:
        """A range's middle or a bound's end. It places the quantity in an order, and is not its value."""
        return (self.low + self.high) / 2 if self.is_range else self.high if self.low.is_infinite() else self.low

    def compare(self, operator: str, other: "Quantity") -> bool | None:
        """Whether `<`, `<=`, `=`, `>=` or `>` holds, or None if that depends on where the true values lie."""
        if ">" in operator:
            return other.compare(operator.replace(">", "<"), self)
        if operator == "<=":
            is_above = other.compare("<", self)
            return None if is_above is None else not is_above
        if operator == "=":
            if self.compare("<", other) or other.compare("<", self):
                return False
            return True if self.exact is not None and self == other else None
        if self.high < other.low or (self.high == other.low and (self.is_strict or other.is_strict)):
            return True
        return False if other.high <= self.low else None

    def converted(self, written: str, wanted: str) -> "Quantity | None":
        low, high = (convert(end, written, wanted) for end in (self.low, self.high))
        return None if low is None or high is None else Quantity(low, high, self.is_strict)


def sum_of(quantities: Sequence[Quantity]) -> Quantity | None:
    """None if the sum could be anything, as with `<1` and `>2`."""
    low, high = sum((one.low for one in quantities), Decimal()), sum((one.high for one in quantities), Decimal())
    if low.is_infinite() and high.is_infinite():
        return None
    return Quantity(low, high, any(one.is_strict for one in quantities))


def mean_of(quantities: Sequence[Quantity]) -> Quantity | None:
    total = sum_of(quantities) if quantities else None
    return total and replace(
        total, low=rounded(total.low / len(quantities)), high=rounded(total.high / len(quantities))
    )


def largest_of(quantities: Sequence[Quantity]) -> Quantity | None:
    """Where the largest of the true values lies: that of `<5` and `2` is `2 to 5`."""
    if not quantities:
        return None
    low, high = max(one.low for one in quantities), max(one.high for one in quantities)
    if low.is_infinite():
        return Quantity(low, high, all(one.is_strict for one in quantities if one.high == high))
    return Quantity(low, high, high.is_infinite() and any(one.is_strict for one in quantities if one.low == low))


def smallest_of(quantities: Sequence[Quantity]) -> Quantity | None:
    largest = largest_of([-one for one in quantities])
    return largest and -largest


def rounded(amount: Decimal) -> Decimal:
    """Cut short the endless decimals of a division."""
    endless = len(amount.as_tuple().digits) > MAX_DIGITS
    return amount.quantize(_ROUNDING) if endless and abs(amount) < 10**12 else amount


def plain_decimal(amount: Decimal) -> str:
    return f"{(amount + 0).normalize():f}"


def convert(amount: Decimal, written: str, wanted: str) -> Decimal | None:
    """The amount in the wanted unit, or None when the two units measure different things."""
    (dimension, size), (wanted_dimension, wanted_size) = _measure(written), _measure(wanted)
    return rounded(amount * size / wanted_size) if dimension == wanted_dimension else None


def units_compatible(written: str, wanted: str) -> bool:
    return _measure(written)[0] == _measure(wanted)[0]


def is_unit(word: str) -> bool:
    return _unit(word.casefold()) is not None


def _unit(name: str) -> tuple[str, Decimal] | None:
    # "ms" is not metres.
    return _UNITS.get(name) or (_UNITS.get(name.removesuffix("s")) if len(name) > 2 else None)


@lru_cache(maxsize=1000)
def _measure(unit: str) -> tuple[str, Decimal]:
    """What a unit measures, and its size. A unit that we do not know fits only itself."""
    name = re.sub(r"[ -]old$| ", "", normalise_text(unit).casefold())
    name = _POWER_IN_WORDS.sub(lambda found: "10^3" if found["thousand"] else "10^6", name)
    if known := _unit(name):
        return known
    if power := _POWER_IN_UNIT.match(name):
        dimension, size = _measure(name[power.end() :])
        return dimension, size.scaleb(int(unicodedata.normalize("NFKC", power[1])))
    above, slash, below = name.partition("/")
    if not slash:
        return name, Decimal(1)
    (top, top_size), (bottom, bottom_size) = (_unit(part) or (part, Decimal(1)) for part in (above, below))
    return f"{top}/{bottom}", top_size / bottom_size
