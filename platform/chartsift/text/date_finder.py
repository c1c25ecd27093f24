"""Finds whole dates in running text, with the month as a number or as a name in one of seven languages."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from chartsift.text.dates import MONTHS, DateError, Order, parse_in_order
from chartsift.text.names import ocr_name_key
from chartsift.text.ocr_confusions import repair_ocr

_OTHER_MONTH_NAMES = (
    "jan januar janvier janv enero ene janeiro gennaio januari",
    "feb februar fevrier fevr febrero fevereiro febbraio februari",
    "mar marz mars marzo marco maart",
    "apr avril avr abril abr aprile",
    "mai mayo maio maggio mei",
    "jun juni juin junio junho giugno",
    "jul juli juillet juil julio julho luglio",
    "aug aout agosto augustus",
    "sep sept septembre septiembre setembro settembre",
    "oct oktober okt octobre octubre outubro ottobre",
    "nov novembre noviembre novembro",
    "dec dezember dez decembre diciembre dic dezembro dicembre",
)
_MONTH_BY_KEY = {
    ocr_name_key(name): month
    for month, others in zip(MONTHS, _OTHER_MONTH_NAMES, strict=True)
    for name in (month, *others.split())
}
_YEAR, _MARK, _GAP = r"(?:[12]\d{3})", r" ?[-/.,] ?", r"[-/., ]{0,3}"
_MONTH, _DAY = r"(?P<month>[a-z][a-z01]{1,8}[a-z])", r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_END = r"(?!\d(?!\d?:\d\d))"  # OCR may drop the space before a time.
_NUMERIC = re.compile(
    rf"(?<!\d)(?<!\d[-/.])(?:(?P<a>{_YEAR}|\d\d(?= ?[년年]))"
    rf"(?:{_MARK}| ?[년年] ?)(?P<b>\d\d?)(?:{_MARK}| ?[월月] ?)(?P<c>\d\d?)(?: ?[일日])?"
    rf"|(?P<d>\d ?\d|\d)(?:{_MARK}| )(?P<e>\d ?\d|\d)(?:{_MARK})(?P<f>[12] ?[09] ?\d ?\d|\d{{4}})"
    rf"|(?P<g>\d\d?)(?P<mark>[-/.]) ?(?P<h>\d\d?) ?(?P=mark) ?(?P<i>\d\d)(?![-/.]\d)){_END}"
)
_WITH_MONTH_NAME = [
    re.compile(pattern + _END, re.IGNORECASE)
    for pattern in (
        rf"(?<![\d:]){_DAY}(?: of| de\b)?{_GAP}{_MONTH}(?: de)?{_GAP}'?(?P<year>{_YEAR}|\d\d(?![:\d]|,? {_YEAR}))",
        rf"(?<![a-z]){_MONTH}{_GAP}{_DAY}[-/., ]{{1,3}}'?(?P<year>{_YEAR}|\d\d(?![:\d]))",
        rf"(?<!\d)(?P<year>{_YEAR}){_GAP}{_MONTH}{_GAP}{_DAY}",
    )
]
# These are matched with the spaces removed, and accept any character as a separator.
_DAMAGED = [
    re.compile(pattern + _END, re.IGNORECASE)
    for pattern in (
        r"(?P<year>(?:19|20)\d\d).??(?P<month>[01]\d).??(?P<day>[0-3]\d)",
        r"(?P<first>[0-3]\d).?(?P<second>[0-3]\d).?(?P<year>(?:19|20)\d\d)",
        r"(?=.{0,5}[-/.])(?P<first>[0-3]\d).(?P<second>[0-3]\d).(?P<year>\d\d)",
        r"(?P<day>\d\d?)\W?(?P<month>[a-z][a-z01]{1,8}[a-z1])\W{0,2}(?P<year>(?:19|20)\d\d)",
        r"(?P<month>[a-z][a-z01]{1,8}[a-z])\W?(?P<day>\d\d?)\D{0,2}(?P<year>(?:19|20)\d\d)",
        r"(?P<first>\d{1,4})[-/.](?P<second>\d\d?)[-/.](?P<year>\d{1,4})",
    )
]
_MAX_DAMAGED_LENGTH = 22
_TIME = re.compile(r" \d\d?[:;]\d")

# Stricter patterns, in English only, for building into others: in a table of results, most numbers are no date.
_MMM = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|ju[l1I]y?|aug(?:ust)?|[s5]ep(?:t(?:ember)?)?"
    r"|[o0]ct(?:[o0]ber)?|n[o0]v(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_DD, _YYYY = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
WHOLE_DATE = (
    rf"(?<![\w./])(?:{_YYYY}[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.]{_YYYY}"
    rf"|[0-3]?\d/[0-3]?\d/\d\d|[0-3]?\d-[0-3]?\d-\d\d|[0-3]\d\.[01]\d\.\d\d|{_YYYY}[-/ ]{_MMM}[-/ ]{_DD}"
    rf"|{_DD}(?: of)?[-/. \n]?{_MMM}\.?(?:[-/., \n]{{0,2}}{_YYYY}|[-/. ]?'?\d\d(?![:.]\d|,? {_YYYY}))"
    rf"|{_MMM}[-/. \n]{{0,2}}{_DD}(?:[-/,. \n]{{1,3}}{_YYYY}|[-/]\d\d))(?![\d/])"
)
SHORT_DATE = rf"(?<![\w./])(?:[0-3]?\d/[0-3]?\d|{_DD}[- \n]{_MMM}|{_MMM}\.?[- \n]{_DD})(?![\w/]|\.\d)"
"""Without a year."""
DATE = f"(?:{WHOLE_DATE}|{SHORT_DATE})"
TIME = r"(?:(?:[ ,@T]|at ){1,3}(?:[0-2]?\d:\d\d(?::\d\d)?(?: ?(?i:[ap]\.?m\b\.?))?|[0-2]\d[0-5]\d(?![\w./])))"


class DateMatch(NamedTuple):
    start: int
    end: int
    spelling: str
    """In a form that `parse_date` reads. It may not be a day in the calendar."""


def find_dates(text: str) -> Iterator[DateMatch]:
    """Matches may overlap, and come in no order. Pass `repair_ocr(unaccent(text))`, which has the same offsets."""
    for match in _NUMERIC.finditer(text):
        parts = [part.replace(" ", "") for name, part in match.groupdict().items() if part and name != "mark"]
        yield DateMatch(*match.span(), ("{}년{}월{}일" if match["a"] else "{}/{}/{}").format(*parts))
    for pattern in _WITH_MONTH_NAME:
        position = 0
        while named := pattern.search(text, position):
            position = named.start() + 1
            if month := month_named(named["month"]):
                position = named.end()
                yield DateMatch(*named.span(), f"{named['day']} {month} {named['year']}")


def damaged_dates_at(text: str, start: int) -> Iterator[DateMatch]:
    """Dates with lost or misread separators. Use it only where a label says that a date starts here."""
    time = _TIME.search(text, start, start + _MAX_DAMAGED_LENGTH + 6)
    end = min(len(text), start + _MAX_DAMAGED_LENGTH, time.start() if time else len(text))
    offsets = [offset for offset in range(start, end) if text[offset] != " "]
    unspaced = repair_ocr("".join(text[offset] for offset in offsets))
    for match in filter(None, (pattern.match(unspaced) for pattern in _DAMAGED)):
        parts, end = match.groupdict(), offsets[match.end() - 1] + 1
        if "first" in parts:
            yield DateMatch(start, end, "{first}/{second}/{year}".format(**parts))
        elif parts["month"].isdigit():
            yield DateMatch(start, end, "{year}년{month}월{day}일".format(**parts))
        elif month := month_named(parts["month"], min_misread_length=3):
            yield DateMatch(start, end, f"{parts['day']} {month} {parts['year']}")


@lru_cache(4096)
def month_named(word: str, min_misread_length: int = 5) -> str | None:
    """The month's English name. A name of at least `min_misread_length` letters may have one wrong letter."""
    key = ocr_name_key(word)
    if key in _MONTH_BY_KEY:
        return _MONTH_BY_KEY[key]
    names = (name for name in _MONTH_BY_KEY if len(name) >= min_misread_length)
    near = {_MONTH_BY_KEY[name] for name in names if Levenshtein.distance(key, name) == 1}
    return near.pop() if len(near) == 1 else None


def past_date_in_order(spelling: str, order: Order, today: dt.date | None = None) -> dt.date | None:
    """None if it is not a date in that order. A two-digit year is the latest that is not after `today`."""
    with suppress(DateError):
        return parse_in_order(spelling, order, birth=True, today=today)
    return None


def possible_past_dates(spelling: str, today: dt.date | None = None) -> set[dt.date]:
    """The dates that it means with the day first and with the month first."""
    dates = past_date_in_order(spelling, "day_first", today), past_date_in_order(spelling, "month_first", today)
    return {date for date in dates if date}
