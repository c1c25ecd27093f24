"""Whether a column holds numbers, dates or text, and the value of each of its cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from chartsift.text import dates

Type = Literal["text", "number", "date"]
TYPES: tuple[Type, ...] = ("text", "number", "date")
Mark = Literal["point", "comma"]
MARKS: tuple[Mark, ...] = ("point", "comma")
LONGEST_CELL = 80
ENOUGH_WORDS = 1000  # different ones, with no number or date among them

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"0\d+(\.\d+)?")
# Means the same under either decimal mark, or can only have a decimal point.
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]*)(\.(?:[0-9]{1,2}|[0-9]{4,}))?")
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥₩]?) ?(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<exponent>[eE][-+]\d\d?)?"
    r" ?(?P<unit>(?:[^\W\d_]|[%°$€£¥₩/]){0,12})"
)
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")
_SIGNS = str.maketrans("−–’", "--'")
_SWAP_MARKS = str.maketrans(".,", ",.")
_NO_GROUPS = str.maketrans("", "", ",' ")


@dataclass(frozen=True)
class ColumnType:
    """`doubt` warns of an ambiguity. Only numbers in the column's single `unit` have a value."""

    type: Type = "text"
    mark: Mark = "point"
    order: dates.Order | None = None
    unit: str = ""
    doubt: str = ""

    def normalised(self, cell: str) -> str:
        """Like 1080.25 or 2025-03-04. Empty if the cell is written so already, or has no value."""
        if self.type == "date":
            return "" if _ISO_DATE.match(cell) else _iso_date(dates.without_time(cell), self.order)
        if self.type == "text" or len(cell) > LONGEST_CELL or _PLAIN.fullmatch(cell):
            return ""
        readings, unit = _readings(cell)
        value = readings.get(self.mark) or next(iter(readings.values()), "")
        return value if unit == self.unit and value != cell else ""


@lru_cache(maxsize=4096)
def _iso_date(cell: str, order: dates.Order | None) -> str:
    try:
        return str(dates.parse_in_order(cell, order) or "")
    except dates.DateError:
        return ""


def _readings(cell: str) -> tuple[dict[Mark, str], str]:
    """The number under each decimal mark that fits it, and its unit."""
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    if not (found := _QUANTITY.fullmatch(cell.strip())):
        return {}, ""
    spellings = zip(MARKS, (found["digits"], found["digits"].translate(_SWAP_MARKS)), strict=True)
    return {
        mark: f"{Decimal(found['sign'] + digits.translate(_NO_GROUPS) + (found['exponent'] or '')):f}"
        for mark, digits in spellings
        if _WITH_POINT.fullmatch(digits)
    }, (found["currency"] + found["unit"]).casefold()


class TypeDetector:
    """Infers a column's type from chunks of its cells. Equal cells in a chunk count once."""

    def __init__(self, given: Type | None) -> None:
        self.given = given
        self.words = self.dates = self.compact_dates = 0
        self.numbers: Counter[str] = Counter()  # by unit
        self.has_codes = False
        self.marks: set[Mark] = set()
        self.ambiguous_number = ""
        self.unordered_dates: dict[str, None] = {}

    def add(self, cells: Iterable[str]) -> None:
        if self.given == "text" or (not self.given and (self.has_codes or self._has_only_words)):
            return
        for cell in dict.fromkeys(cells):
            if _ISO_DATE.match(cell := cell.strip()):
                self.dates += 1
            elif plain := _PLAIN.fullmatch(cell):
                self.numbers[""] += 1
                self.compact_dates += len(cell) == 8 and bool(_COMPACT_DATE.fullmatch(cell))
                if plain[1]:
                    self.marks.add("point")
            elif len(cell) > LONGEST_CELL or not _DIGIT.search(cell):
                self.words += cell.casefold() not in dates.NO_VALUE
            elif _CODE.fullmatch(cell):
                self.has_codes = True
            elif not (self._add_number(cell) or self._add_date(dates.without_time(cell))):
                self.words += 1

    @property
    def _has_only_words(self) -> bool:
        return self.words > ENOUGH_WORDS and not self.dates and not self.numbers

    def _add_number(self, cell: str) -> bool:
        readings, unit = _readings(cell)
        if len(readings) == 1:
            self.marks.update(readings)
        elif len(set(readings.values())) > 1:
            self.ambiguous_number = self.ambiguous_number or cell
        if readings:
            self.numbers[unit] += 1
        return bool(readings)

    def _add_date(self, cell: str) -> bool:
        if cell in self.unordered_dates or dates.needs_order(cell):
            self.unordered_dates[cell] = None
        elif not _iso_date(cell, None):
            return False
        self.dates += 1
        return True

    @property
    def unit(self) -> str:
        """Numbers in different units cannot be compared."""
        return next(iter(self.numbers)) if len(self.numbers) == 1 else ""

    @property
    def type(self) -> Type:
        """A few words, such as “pending” or “<5”, do not make a column text. Leading zeros do."""
        numbers = self.numbers.get(self.unit, 0)
        others = self.words + self.numbers.total() - numbers
        if self.given or self.has_codes or 2 * max(numbers, self.dates) < max(others, 1):
            return self.given or "text"
        return "date" if self.dates > numbers or self.compact_dates == numbers else "number"

    def date_type(self, given: dates.Order | None) -> ColumnType:
        found = dates.ColumnOrder(given) if given else dates.infer_order(self.unordered_dates)
        doubt = found.problem and f"{found.problem} A search by date leaves such cells out until the order is chosen."
        return ColumnType("date", order=found.order, doubt=doubt)

    def number_type(self, given: Mark | None, in_table: set[Mark]) -> ColumnType:
        """`in_table` are the marks that any column shows. A comma in another one may only separate a list."""
        shown = self.marks or in_table
        mark: Mark = given or ("comma" if shown == {"comma"} else "point")
        if given or not self.ambiguous_number or len(self.marks) == 1 or shown == {"point"}:
            return ColumnType("number", mark, unit=self.unit)
        readings = _readings(self.ambiguous_number)[0]
        taken = readings.pop(mark)
        doubt = (
            f"“{self.ambiguous_number}” is read as {taken}, but may mean {readings.popitem()[1]}. "
            "Choose the decimal mark."
        )
        return ColumnType("number", mark, unit=self.unit, doubt=doubt)
