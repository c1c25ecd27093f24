"""The dates in a record, and which of them says when a specimen was collected."""

import datetime as dt
import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from rapidfuzz.distance import Levenshtein

from chartsift.text.date_finder import WHOLE_DATE
from chartsift.text.dates import MONTHS, AmbiguousDateError, DateError, infer_order, parse_date
from chartsift.text.lines import Line, lines_of
from chartsift.text.tokens import Mention

COLLECTED, WRITTEN, ADMITTED, DISCHARGED = "collected", "written", "admitted", "discharged"
BORN, FAXED, OTHER = "born", "faxed", "other"
SERVICE = "service"
"""A lab report's date of service is that of the collection. Any other report's is the day that it was written."""
_LABELS = {
    BORN: r"d\.?o\.?b|born|birth",
    COLLECTED: r"co[l1I]{2}e[ce]t(?:ed|ion)|coll?|drawn?|sampled|taken|obtained|(?:specimen|sample|lab|test)(?= date)"
    r"|(?<=date of )(?:specimen|sample|test|labs?|draw)|sampling|phlebotomy|(?:specimen|sample)(?= time)",
    ADMITTED: r"admi(?:t|tted|ssion)",
    DISCHARGED: r"discharged?",
    SERVICE: "service",
    WRITTEN: r"visit|encounter|dos|seen|clinic|consult(?:ation)?|exam|note|letter",
    OTHER: r"rec(?:ei)?ved|recd|rcvd|report(?:ed)?|print(?:ed)?|result(?:ed)|order(?:ed)?|verified|signed|sent"
    r"|fax(?:ed)?|entered|released|issued|due|next|authori[sz]ed|generated|accessioned|requested|registered"
    r"|run(?= date| on)|created|exported",
}
_LABEL = re.compile("|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in _LABELS.items()), re.IGNORECASE)
_AFTER_LABEL = re.compile(
    r"(?:[\s:.,/&()#=-]|date|time|d/t|dt|tm|and|on|at|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\d\d?:\d\d|[ap]m)*",
    re.IGNORECASE,
)
_BARE_LABEL = re.compile(r"(?:^|\t|  )\s*(?:(?:today's )?dated?\s*:?\s*)?$", re.IGNORECASE)
_MISREAD_MONTH = re.compile(r"(?i)0ct|n0v|5ep|ju[1i]")
_MONTHS = [name[:3] for name in MONTHS]
_AS_LETTERS = str.maketrans("015i", "olsl")
_REFERENCE_HEADING = re.compile(r"(?i)\b(?:ref\w*\.?|normal) (?:range|interval|values)")
_WHOLE_DATE = re.compile(WHOLE_DATE)
_MONTH_FIRST_COUNTRY = re.compile(r"\b[A-Z]{2},? +\d{5}\b|\(\d{3}\) ?\d{3}-\d{4}|\bm[gG]/d[lL]|mEq/L|K/uL")
_DAY_FIRST_COUNTRY = re.compile(
    r"\bNHS\b|\b[A-Z]{1,2}\d\d? \d[A-Z]{2}\b|\b(?:NSW|VIC|QLD)\b|(?i:\bhaem|\d\.\d\d\.20\d\d)"
)
_COLLECTION_LABEL = re.compile(rf"(?i)\b(?:{_LABELS[COLLECTED]})(?: date| on|/time)*:\s*(?=\w{{0,3}} ?\d)")
_FAX_BANNER = re.compile(r"(?i)^(?=.*\d:\d\d).*(?:\bfax|\bp(?:age)?\W{0,2}\d|\bfrom:|\d{3}-\d{4})")
_PRINT_LABEL = re.compile(r"(?i)\b(?:print(?:ed)?|generated|run|created|exported)\b\D*$")
_SHORT_YEAR = re.compile(r"^(\d\d?([-/.])\d\d?\2)(?=\d\d$)")
_LOOK_BACK = 50
_DAYS_AHEAD = 31


class RecordDates:
    def __init__(self, text: str, day_first: bool | None) -> None:
        self.text, self._day_first = text, day_first
        self.unsure: set[Mention] = set()
        """Those whose day and month could be the other way round, or whose label is not understood."""
        self._dated_below: set[int] = set()

    def read(self, start: int, end: int) -> Mention | None:
        """A date without a year takes it from the whole date before it."""
        written = " ".join(self.text[start:end].replace(" of ", " ").split())
        if _WHOLE_DATE.fullmatch(written):
            return self._parse(written, start, end)
        if not (near := _closest(self._recent, start)):
            return None
        latest = dt.date.fromisoformat(near.value) + dt.timedelta(_DAYS_AHEAD)
        joint = "/" if "/" in written else " "
        found = (self._parse(f"{written}{joint}{year}", start, end) for year in (latest.year, latest.year - 1))
        return next((one for one in found if one and one.value <= latest.isoformat()), None)

    def repaired(self, start: int, end: int) -> Mention | None:
        """One whose month has a wrong letter, as "Jam 07, 2025" has. It is unsure."""
        word = re.search(r"\b\w?[A-Za-z]\w?\w?\b", self.text[start:end])
        near = [one for one in _MONTHS if word and Levenshtein.distance(word[0].lower(), one) <= 1]
        found = word and len(near) == 1 and self._parse(word.string.replace(word[0], near[0]), start, end)
        self.unsure.update([found] if found else [])
        return found or None

    def of_kind(self, kind: str, offset: int) -> Mention | None:
        """Such as the date of the admission, for a result “on admission”."""
        return _closest(self._by_kind[kind], offset)

    def collected(self, line: Line, *, from_earlier_page: bool = True) -> Mention | None:
        """The one above the line on its page, or else below it, or else that of a report which runs on to this page."""
        dates = self._by_kind[COLLECTED]
        at = bisect_right(dates, line.end, key=lambda one: one.start)
        above, below = dates[at - 1] if at else None, dates[at] if at < len(dates) else None
        last = bisect_right(self._unreadable, line.end)
        if last and (not above or above.start < self._unreadable[last - 1]):
            return None
        for one in (above, below):
            if one and self._pages[one] == line.page:
                return one
        begun = (self.of_kind(kind, line.start) for kind in (WRITTEN, ADMITTED, DISCHARGED))
        is_other_document = above and any(
            one and one.start < line.start and self._pages[one] > self._pages[above] and one.value != above.value
            for one in begun
        )
        return above if from_earlier_page and not is_other_document else None

    def of_row(self, line: Line) -> Mention | None:
        """Where a page's first results have their date below them, so do its others."""
        dates, found = self._by_kind[COLLECTED], self.collected(line)
        at = bisect_right(dates, line.end, key=lambda one: one.start)
        if found and found.start > line.end:
            # The rows could also be the end of the report on the page before.
            if at and dates[at - 1].value != found.value and self._pages[dates[at - 1]] not in self._dated_below:
                self.unsure.add(found)
            else:
                self._dated_below.add(line.page)
        if line.page in self._dated_below and at < len(dates) and self._pages[dates[at]] == line.page:
            self.unsure.update([dates[at]] if found and found.value != dates[at].value else [])
            return dates[at]
        return found or self._guessed(line)

    def _guessed(self, line: Line) -> Mention | None:
        """A lab report's only date above its table whose label is not understood. It is unsure."""
        dates = self._unlabelled.get(line.page, [])
        if not dates or dates[0].value != dates[-1].value:
            return None
        if not _REFERENCE_HEADING.search(self.text, dates[0].end, min(line.start, dates[0].end + 20 * _LOOK_BACK)):
            return None
        self.unsure.add(dates[0])
        return dates[0]

    def may_be_dated(self, offset: int, reach: int) -> bool:
        """Whether a date that was not understood stands this near, so that a result without one may have lost it."""
        at = bisect_right(self._not_understood, offset + reach // 4)
        return bool(at) and self._not_understood[at - 1] > offset - reach

    def may_be_of_visit(self, offset: int) -> bool:
        """A note's table of results without a date may be of that day, or of the admission."""
        return any((date := self.of_kind(kind, offset)) and date.start < offset for kind in (WRITTEN, ADMITTED))

    @cached_property
    def _not_understood(self) -> list[int]:
        return sorted([*self._unreadable, *(one.start for some in self._unlabelled.values() for one in some)])

    @cached_property
    def _unlabelled(self) -> dict[int, list[Mention]]:
        """By page, without those in a page's first line, where a fax machine prints its own."""
        dates = defaultdict(list)
        for one in self._by_kind[""]:
            before = self.text[max(one.start - 4 * _LOOK_BACK, 0) : one.start].rpartition("\f")[2]
            if "\n" in before.strip(" ").lstrip("\n"):
                dates[self._pages[one]].append(one)
        return dates

    @cached_property
    def _unreadable(self) -> list[int]:
        """Where a collection date is announced, but none can be read."""
        ends = (found.end() for found in _COLLECTION_LABEL.finditer(self.text))
        return [end for end in ends if not _WHOLE_DATE.search(self.text, end, end + 30) and not self._is_time(end)]

    def _is_time(self, offset: int) -> bool:
        return bool(re.match(r"\d\d?:?\d\d(?![\d/.-])", self.text[offset : offset + 6]))

    def _parse(self, written: str, start: int, end: int) -> Mention | None:
        written = re.sub(r"[,.]+(?=\s)", "", written)
        written = _MISREAD_MONTH.sub(lambda found: found[0].lower().translate(_AS_LETTERS), written)
        with suppress(DateError):
            try:
                return Mention(str(parse_date(written)), start, end)
            except AmbiguousDateError:
                day_first, is_sure = self._order
                found = Mention(str(parse_date(written, day_first)), start, end)
                self.unsure.update(() if is_sure else (found,))
                return found
        return None

    @cached_property
    def _order(self) -> tuple[bool, bool]:
        """Whether the day comes first, and whether that is sure. An outside record may differ from the setting."""
        if order := infer_order([_SHORT_YEAR.sub(r"\g<1>20", one) for one in _WHOLE_DATE.findall(self.text)]).order:
            return order == "day_first", self._day_first in (None, order == "day_first")
        if self._day_first is not None:
            return self._day_first, True
        by_day, by_month = (bool(signs.search(self.text)) for signs in (_DAY_FIRST_COUNTRY, _MONTH_FIRST_COUNTRY))
        return (by_day or "mol/L" in self.text.replace("mmol", "")) and not by_month, by_day != by_month

    @cached_property
    def _labelled(self) -> list[tuple[str, Mention, int]]:
        """Each whole date, with the kind of its label and its page."""
        found, above = [], None
        for line in lines_of(self.text):
            for match in _WHOLE_DATE.finditer(self.text, line.start, line.end):
                if date := self._parse(match[0], *match.span()):
                    is_banner = (not above or above.page != line.page) and _FAX_BANNER.search(line.content)
                    kind = self._kind(line, above, *match.span())
                    found.append((FAXED if is_banner and kind in ("", WRITTEN) else kind, date, line.page))
            above = line if line.content else above
        reported = {page for kind, _, page in found if kind == OTHER}
        reported -= {page for kind, _, page in found if kind == COLLECTED}
        service_kinds = {page: COLLECTED for page in reported if self._is_lab_report}
        return [
            (service_kinds.get(page, WRITTEN) if kind == SERVICE else kind, date, page) for kind, date, page in found
        ]

    @cached_property
    def _is_lab_report(self) -> bool:
        return bool(_REFERENCE_HEADING.search(self.text))

    def _kind(self, line: Line, above: Line | None, start: int, end: int) -> str:
        before = self.text[max(line.start, start - _LOOK_BACK) : start]
        labels = list(_LABEL.finditer(before))
        if labels and _AFTER_LABEL.fullmatch(before, labels[-1].end()):
            return labels[-1].lastgroup or ""
        cell = line.cell_at(start)
        # A form may print each label above its value.
        if above and len(above.cells) == len(line.cells) and not self.text[line.cells[cell][0] : start].strip():
            heading = self.text[slice(*above.cells[cell])]
            if (label := _LABEL.search(heading)) and _AFTER_LABEL.fullmatch(heading, label.end()):
                return label.lastgroup or ""
        is_dateline = _BARE_LABEL.search(before) and (bool(before.strip()) or not self.text[end : line.end].strip(" ."))
        return WRITTEN if is_dateline else ""

    @cached_property
    def _by_kind(self) -> dict[str, list[Mention]]:
        dates = defaultdict(list)
        for kind, date, _ in self._labelled:
            dates[kind].append(date)
        return dates

    @cached_property
    def _recent(self) -> list[Mention]:
        """The labelled dates show when a record was written. Others may be from the patient's history."""
        labelled = [date for kind, date, _ in self._labelled if kind not in (BORN, FAXED, "")]
        return labelled or self._by_kind[""] or self._by_kind[FAXED]

    @cached_property
    def _pages(self) -> dict[Mention, int]:
        return {date: page for _, date, page in self._labelled}

    @cached_property
    def printed(self) -> Mention | None:
        """When it was printed, which may be years after the collection."""
        dates = self._by_kind[OTHER]
        return next((one for one in dates if _PRINT_LABEL.search(self.text, max(one.start - 30, 0), one.start)), None)

    def is_about_something_else(self, date: Mention) -> bool:
        return date in self._unrelated

    @cached_property
    def _unrelated(self) -> set[Mention]:
        return {*self._by_kind[BORN], *self._by_kind[OTHER], *self._by_kind[FAXED]}


def _closest(dates: list[Mention], offset: int) -> Mention | None:
    """The last before the offset, or else the first."""
    return dates[max(bisect_right(dates, offset, key=lambda one: one.start) - 1, 0)] if dates else None
