"""Dates as people write them. Nothing that is missing is filled in, and no order is guessed."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from chartsift.errors import UserError

Order = Literal["day_first", "month_first", "year_first"]
ORDERS: tuple[Order, ...] = ("day_first", "month_first", "year_first")
MAX_CHARACTERS = 80
# A two-digit year may lie this far ahead, unless it is a year of birth.
YEARS_AHEAD = 10
EARLIEST_YEAR = 1850

NO_VALUE = {"", "-", "--", "?", ".", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "\\n", "unknown", "0000-00-00"}
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = tuple(_MONTH_NAMES.split())
_MONTHS = {name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, 4, len(name))}
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,?\s+)?"
_CLOCK = r"(?:오[전후]\s*)?\d{1,2}(?::\d\d(?::\d\d(?:[.,:]\d+)?)?|\s*시(?:\s*\d+분)?|(?=\s*[ap]m))(?:\s*[ap]\.?m\.?)?"
_ZONE = r"(?:\s*(?:z|utc|gmt|[a-z]{1,3}t))?(?:\s*[+-]\d\d(?::?\d\d)?)?"
_TIME = rf"\.?(?:\s*\(\w\))?(?:(?:t|(?<=\d{{4}}):|,?\s+(?:at\s+)?){_CLOCK})?{_ZONE}"
_DAY, _YEAR, _GAP = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"'?(?P<year>\d{4}|\d\d)", r"\s*[-/. ]\s*"
_NAME = r"[-/., ]*(?P<month>[a-z]{3,9})[-/., ]*"
_SPELLINGS = [
    re.compile(_WEEKDAY + spelling + _TIME)
    for spelling in (
        rf"(?P<year>\d{{4}}){_GAP}(?P<month>\d\d?){_GAP}(?P<day>\d\d?)",
        rf"(?P<first>\d\d?){_GAP}(?P<second>\d\d?){_GAP}{_YEAR}",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:t?(?:\d\d){1,3}(?:\.\d+)?)?",
        rf"{_DAY}(?: of)?{_NAME}{_YEAR}",
        rf"{_NAME}{_DAY}(?: \d\d:\d\d:\d\d(?: [a-z]{{3,4}})?)?[-/., ]+{_YEAR}",
        rf"(?P<year>\d{{4}}){_NAME}{_DAY}",
        rf"{_YEAR}\s*[년年]\s*(?P<month>\d\d?)\s*[월月]\s*(?P<day>\d\d?)\s*[일日]?(?:\s*\w요일)?",
    )
]

_TIME_OF_DAY = re.compile(r"(?<=\d)[ T]\d\d?:\d\d[\d:.]{0,12}(?: ?[AaPp][Mm])?$")
# What databases and spreadsheets write for a birth date that is not known: a year, and its other two numbers.
_PLACEHOLDERS = {
    (0, 0, 0),
    (1, 1, 1),
    (1753, 1, 1),
    (1800, 1, 1),
    (1899, 12, 30),
    (1899, 12, 31),
    (1900, 0, 1),
    (1900, 1, 1),
    (2999, 12, 31),
    (9999, 1, 1),
    (9999, 9, 9),
    (9999, 12, 31),
    (9999, 99, 99),
}


class DateError(UserError):
    """The text is not a whole date."""


class AmbiguousDateError(DateError):
    """The text is one date with the day first, and another with the month first."""


@lru_cache(maxsize=4096)
def _parts(text: str) -> dict[str, str] | None:
    """Empty where the text says that there is no date, and None where it is not understood."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().replace("–", "-").split())
    if text in NO_VALUE:
        return {}
    found = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    return found.groupdict() if found else None


def _parts_of(text: str) -> dict[str, str] | None:
    return _parts(text.strip()) if len(text.strip()) <= MAX_CHARACTERS else None


def _today() -> dt.date:
    return dt.datetime.now(dt.UTC).date() + dt.timedelta(days=1)  # It may be tomorrow where the user is.


def _date(year: str, month: str, day: str, birth: bool, today: dt.date | None) -> dt.date | None:
    number, month_and_day = int(year), (int(month) if month.isdigit() else _MONTHS.get(month, 0), int(day))
    if len(year) == 2:
        today = today or _today()
        latest = (today.year, today.month, today.day) if birth else (today.year + YEARS_AHEAD, 12, 31)
        number += latest[0] // 100 * 100
        number -= 100 if (number, *month_and_day) > latest else 0
    try:
        return dt.date(number, *month_and_day) if number >= EARLIEST_YEAR else None
    except ValueError:
        return None


def _readings(parts: dict[str, str], birth: bool, today: dt.date | None) -> dict[Order, dt.date | None]:
    first, second, last = parts["first"], parts["second"], parts["year"]
    return {
        "day_first": _date(last, second, first, birth, today),
        "month_first": _date(last, first, second, birth, today),
        "year_first": _date(first, second, last, birth, today) if len(first) == len(last) == 2 else None,
    }


def needs_order(text: str) -> bool:
    """Whether the text is three numbers that do not start with a whole year."""
    return "first" in (_parts_of(text) or {})


def without_time(text: str) -> str:
    """A column of timestamps has far fewer days than cells, so a cache can hold them."""
    return _TIME_OF_DAY.sub("", text) if ":" in text else text


def is_placeholder(text: str) -> bool:
    """Whether the text is a date such as 1900-01-01 or 12/31/9999, which stands for an unknown one."""
    if not (parts := _parts_of(text)) or len(parts["year"]) < 4 or int(parts["year"]) in range(1901, 2999):
        return False
    others = (parts["first"], parts["second"]) if "first" in parts else (parts["month"], parts["day"])
    numbers = sorted(int(part) if part.isdigit() else _MONTHS.get(part, -1) for part in others)
    return (int(parts["year"]), *numbers) in _PLACEHOLDERS


def check_birth_date(born: dt.date, clinical_date: dt.date | None) -> None:
    if born > _today():
        raise DateError(f"The birth date, {born}, is in the future.")
    if clinical_date and born > clinical_date:
        raise DateError(f"The birth date, {born}, is after the report's date, {clinical_date}.")


def parse_date(text: str, day_first: bool | None = None) -> dt.date | None:
    """The date as written, whatever time or zone follows it. None for a blank or `NA`; otherwise DateError."""
    order: Order | None = None if day_first is None else "day_first" if day_first else "month_first"
    return parse_in_order(text, order)


def parse_in_order(
    text: str, order: Order | None, *, birth: bool = False, today: dt.date | None = None
) -> dt.date | None:
    """As `parse_date`. A two-digit year of `birth` is the latest that is not after `today`."""
    parts, shown = _parts_of(text), text.strip()[:MAX_CHARACTERS]
    if parts is None and re.fullmatch(r"[1-5]\d{4}(\.\d+)?", shown):
        raise DateError(f"“{shown}” is not a date. If it is a spreadsheet's serial number, format the column as dates.")
    if parts is None:
        raise DateError(f"“{shown}” is not a date with a day, a month and a year. Write it like 2025-03-04.")
    if not parts:
        return None
    if "first" not in parts:
        date = _date(parts["year"], parts["month"], parts["day"], birth, today)
    else:
        readings = _readings(parts, birth, today)
        by_day, by_month = readings["day_first"], readings["month_first"]
        if not order and by_day and by_month and by_day != by_month:
            raise AmbiguousDateError(f"“{shown}” may be {by_day} or {by_month}. Say whether the day comes first.")
        date = readings[order] if order else by_day or by_month
        if order and not date:
            raise DateError(f"“{shown}” is not a date with the {order.replace('_', ' ')}.")
    if not date:
        raise DateError(f"“{shown}” is not a day in the calendar.")
    return date


@dataclass(frozen=True)
class ColumnOrder:
    """`problem` is the question to put to the user. With neither it nor an order, the column needs no order."""

    order: Order | None = None
    problem: str = ""
    mixed: bool = False

    @property
    def day_first(self) -> bool | None:
        return {"day_first": True, "month_first": False}.get(self.order or "")


def infer_order(texts: Iterable[str], *, today: dt.date | None = None) -> ColumnOrder:
    """The one order that fits a whole column. Cells that are not dates in any order are ignored."""
    today = today or _today()
    ruled_out_by: dict[Order, str] = {}
    unsure = ""
    for text in texts:
        if "first" not in (parts := _parts_of(text) or {}):
            continue
        readings = _readings(parts, False, today)
        if (by_year := readings["year_first"]) and by_year > today:
            readings["year_first"] = None
        if dates := set(filter(None, readings.values())):
            unsure = unsure or (text.strip() if len(dates) > 1 else "")
            ruled_out_by = {order: text.strip() for order in ORDERS if not readings[order]} | ruled_out_by
    match [order for order in ORDERS if order not in ruled_out_by]:
        case []:
            examples = " and ".join(f"“{text}”" for text in dict.fromkeys(ruled_out_by.values()))
            return ColumnOrder(problem=f"The dates mix different orders, as in {examples}.", mixed=True)
        case [order]:
            return ColumnOrder(order)
        case orders if unsure:
            choices = " or the ".join(order.removesuffix("_first") for order in orders)
            return ColumnOrder(problem=f"It cannot be told whether the {choices} comes first in “{unsure}”.")
    return ColumnOrder()
