"""The dates that stand on a page, and the days that each may mean."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from chartsift.deid.ocr_confusions import repaired
from chartsift.linkage.labels import Form, word_key
from chartsift.text.dates import DateError, Order, parse_in_order

_MONTHS = """
    january jan januar janvier janv enero ene janeiro gennaio januari
    february feb februar fevrier fevr febrero fevereiro febbraio februari
    march mar marz mars marzo marco maart
    april apr avril avr abril abr aprile
    may mai mayo maio maggio mei
    june jun juni juin junio junho giugno
    july jul juli juillet juil julio julho luglio
    august aug aout agosto augustus
    september sep sept septembre septiembre setembro settembre
    october oct oktober okt octobre octubre outubro ottobre
    november nov novembre noviembre novembro
    december dec dezember dez decembre diciembre dic dezembro dicembre
"""
_ENGLISH = {word_key(name): line.split()[0] for line in _MONTHS.strip().splitlines() for name in line.split()}
_YEAR, _MARK, _GAP = r"(?:[12]\d{3})", r" ?[-/.,] ?", r"[-/., ]{0,3}"
_MONTH, _DAY = r"(?P<month>[a-z][a-z01]{1,8}[a-z])", r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_END = r"(?!\d(?!\d?:\d\d))"  # OCR may drop the space before a time
_IN_NUMBERS = re.compile(
    rf"(?<!\d)(?<!\d[-/.])(?:(?P<a>{_YEAR}|\d\d(?= ?[년年]))"
    rf"(?:{_MARK}| ?[년年] ?)(?P<b>\d\d?)(?:{_MARK}| ?[월月] ?)(?P<c>\d\d?)(?: ?[일日])?"
    rf"|(?P<d>\d ?\d|\d)(?:{_MARK}| )(?P<e>\d ?\d|\d)(?:{_MARK})(?P<f>[12] ?[09] ?\d ?\d|\d{{4}})"
    rf"|(?P<g>\d\d?)(?P<mark>[-/.]) ?(?P<h>\d\d?) ?(?P=mark) ?(?P<i>\d\d)(?![-/.]\d)){_END}"
)
# After a date's label, its spaces are dropped, and any character may stand for a stroke.
_BROKEN = [
    re.compile(spelling + _END, re.IGNORECASE)
    for spelling in (
        r"(?P<year>(?:19|20)\d\d).??(?P<month>[01]\d).??(?P<day>[0-3]\d)",
        r"(?P<first>[0-3]\d).?(?P<second>[0-3]\d).?(?P<year>(?:19|20)\d\d)",
        r"(?=.{0,5}[-/.])(?P<first>[0-3]\d).(?P<second>[0-3]\d).(?P<year>\d\d)",
        r"(?P<day>\d\d?)\W?(?P<month>[a-z][a-z01]{1,8}[a-z1])\W{0,2}(?P<year>(?:19|20)\d\d)",
        r"(?P<month>[a-z][a-z01]{1,8}[a-z])\W?(?P<day>\d\d?)\D{0,2}(?P<year>(?:19|20)\d\d)",
        r"(?P<first>\d{1,4})[-/.](?P<second>\d\d?)[-/.](?P<year>\d{1,4})",
    )
]
_BROKEN_REACH = 22
_CLOCK = re.compile(r" \d\d?[:;]\d")
_IN_WORDS = [
    re.compile(spelling + _END, re.IGNORECASE)
    for spelling in (
        rf"(?<![\d:]){_DAY}(?: of| de)?{_GAP}{_MONTH}(?: de)?{_GAP}'?(?P<year>{_YEAR}|\d\d(?![:\d]|,? {_YEAR}))",
        rf"(?<![a-z]){_MONTH}{_GAP}{_DAY}[-/., ]{{1,3}}'?(?P<year>{_YEAR}|\d\d(?![:\d]))",
        rf"(?<!\d)(?P<year>{_YEAR}){_GAP}{_MONTH}{_GAP}{_DAY}",
    )
]
_DATE_KINDS = ("unrelated", "birth", "service", "discharge", "admission", "report", "date")


@dataclass(frozen=True)
class WrittenDate:
    start: int
    end: int
    spelling: str
    """As `parse_date` reads it. It may be no day in the calendar."""
    kind: str

    def days(self, today: dt.date | None = None) -> set[dt.date]:
        return days_of(self.spelling, today)


@lru_cache(64)
def written_dates(form: Form) -> list[WrittenDate]:
    found: list[WrittenDate] = []
    broken = (
        one for label in form.labels if label.kind in _DATE_KINDS for one in _broken(form.text, form.value_after(label))
    )
    for start, end, spelling in sorted([*_spellings(form), *broken], key=lambda one: (one[0], not days_of(one[2]))):
        if not found or start >= found[-1].end:
            found.append(WrittenDate(start, end, spelling, form.kind_of(start)))
    return found


def day_in_order(spelling: str, order: Order, today: dt.date | None = None) -> dt.date | None:
    """A year of two digits is the latest that is not after `today`."""
    with suppress(DateError):
        return parse_in_order(spelling, order, birth=True, today=today)
    return None


def days_of(spelling: str, today: dt.date | None = None) -> set[dt.date]:
    days = day_in_order(spelling, "day_first", today), day_in_order(spelling, "month_first", today)
    return {day for day in days if day}


def _spellings(form: Form) -> Iterator[tuple[int, int, str]]:
    for match in _IN_NUMBERS.finditer(form.text):
        parts = [part.replace(" ", "") for name, part in match.groupdict().items() if part and name != "mark"]
        yield *match.span(), ("{}년{}월{}일" if match["a"] else "{}/{}/{}").format(*parts)
    for pattern in _IN_WORDS:
        at = 0
        while named := pattern.search(form.text, at):
            at = named.start() + 1
            if month := _month(word_key(named["month"])):
                at = named.end()
                yield *named.span(), f"{named['day']} {month} {named['year']}"


def _broken(text: str, start: int) -> Iterator[tuple[int, int, str]]:
    clock = _CLOCK.search(text, start, start + _BROKEN_REACH + 6)
    end = min(len(text), start + _BROKEN_REACH, clock.start() if clock else len(text))
    places = [at for at in range(start, end) if text[at] != " "]
    squeezed = repaired("".join(text[at] for at in places))
    for match in filter(None, (pattern.match(squeezed) for pattern in _BROKEN)):
        parts, end = match.groupdict(), places[match.end() - 1] + 1
        if "first" in parts:
            yield start, end, "{first}/{second}/{year}".format(**parts)
        elif parts["month"].isdigit():
            yield start, end, "{year}년{month}월{day}일".format(**parts)
        elif month := _month(word_key(parts["month"]), 3):
            yield start, end, f"{parts['day']} {month} {parts['year']}"


@lru_cache(4096)
def _month(key: str, shortest_misread: int = 5) -> str | None:
    if key in _ENGLISH:
        return _ENGLISH[key]
    names = (name for name in _ENGLISH if len(name) >= shortest_misread)
    near = {_ENGLISH[name] for name in names if Levenshtein.distance(key, name) == 1}
    return near.pop() if len(near) == 1 else None
