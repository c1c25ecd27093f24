"""A patient's lab results, by test and by date."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact
from chartsift.apps.charts.patients.group_rows import GroupRow, group_rows
from chartsift.apps.charts.patients.sources import FactSources
from chartsift.apps.documents.models import Reading
from chartsift.text.labs.collection_dates import RecordDates
from chartsift.text.labs.units import in_usual_unit, usual_spelling
from chartsift.text.labs.vocabulary import BLOOD, name_in, panel_of, shipped_tests, specimen_in, words_of
from chartsift.text.quantities import Quantity

TEST = "lab_test"
_FLAG_MARKS = {"high": "H", "low": "L", "critical_high": "HH", "critical_low": "LL", "abnormal": "A", "critical": "AA"}
# As in "Cr 1.71 (was 1.88)" and "up from 1.2".
_BEFORE_EARLIER_VALUE = re.compile(
    r"(?i)(?:[(,;]\s*was|\b(?:from|previous(?:ly)?|prior|baseline)(?: of| was)?)[\s:~]*\Z"
)
_CONTEXT = 30
QUOTED_WITHIN = timedelta(days=60)


@dataclass(frozen=True)
class FlowsheetResult:
    row: GroupRow
    quantity: Quantity | None
    """In the test's usual unit, where converting is certain. None for a result in words."""
    unit: str
    zeros: str
    """Those that end the printed number and that a stored one lacks, such as ".0"."""
    is_earlier: bool
    """The text gives it as an earlier value, for comparison."""
    printed_on: str
    """For a result without any date, the day that its page was printed, as it stands there."""

    @property
    def collected(self) -> date | None:
        return fact.date if (fact := self.row.cells.get("lab_date")) else None

    @property
    def date(self) -> date | None:
        return self.collected or self.row.source.date

    @property
    def value(self) -> str:
        return self.row.text("lab_text") if self.quantity is None else str(self.quantity)

    @property
    def label(self) -> str:
        return self.value if self.is_converted else self.value + self.zeros

    @property
    def printed(self) -> str:
        return (
            f"{self.row.text('lab_value') or self.row.text('lab_text')}{self.zeros} {self.row.text('lab_unit')}".strip()
        )

    @property
    def is_converted(self) -> bool:
        return self.quantity is not None and self.quantity != self.row.cells["lab_value"].quantity

    @property
    def may_be_latest(self) -> bool:
        return not (self.row.source.names_another_patient or (self.is_earlier and not self.collected))

    @property
    def flag(self) -> str:
        return self.row.option("lab_flag")

    @property
    def flag_name(self) -> str:
        return self.row.text("lab_flag")

    @property
    def flag_mark(self) -> str:
        return _FLAG_MARKS.get(self.flag, self.flag_name)

    @property
    def reference_range(self) -> str:
        """In the printed unit."""
        return self.row.text("lab_range")


@dataclass(frozen=True)
class TestResults:
    name: str
    results: list[FlowsheetResult]
    """Newest first, with the undated last."""

    @property
    def panel(self) -> str:
        return panel_of(self.name)

    @cached_property
    def unit(self) -> str:
        """The commonest."""
        units = Counter(result.unit for result in self.results if result.unit)
        return units.most_common(1)[0][0] if units else ""

    @cached_property
    def distinct(self) -> list[FlowsheetResult]:
        """Faxes repeat themselves. Of one day's equal values, the best supported stands for the others.

        A report that gives a recently collected value again, without a collection date, is taken to quote it.
        """
        kept: dict[tuple[date | None, str, str], FlowsheetResult] = {}
        for one in sorted(
            self.results,
            key=lambda r: (
                not r.may_be_latest,
                r.row.is_model,
                bool(r.row.doubts),
                not r.collected,
                not r.flag,
                not r.unit,
            ),
        ):
            kept.setdefault((one.date, one.value.casefold(), one.unit or self.unit), one)
        ids = set(map(id, kept.values()))
        collected = defaultdict(list)
        for result in self.results:
            if result.collected and not result.row.source.names_another_patient:
                collected[result.value, result.unit or self.unit].append(result.collected)
        last = max(map(max, collected.values()), default=date.min)

        def is_quoted(result: FlowsheetResult) -> bool:
            if result.collected or not (reported := result.date):
                return False
            days = collected[result.value, result.unit or self.unit]
            # After the last collection, a return to an earlier value may be a new result.
            return any(day <= reported <= day + QUOTED_WITHIN and (reported <= last or day == last) for day in days)

        return [result for result in self.results if id(result) in ids and not is_quoted(result)]

    @cached_property
    def latest(self) -> list[FlowsheetResult]:
        """Every value of the last collection date, since nothing tells which of one day's came last.

        A report may quote an old value, so its own date counts only where no collection date is known.
        """
        own = [result for result in self.results if result.may_be_latest]
        day = max(filter(None, (result.collected for result in own)), default=None)
        day = day or max(filter(None, (result.date for result in own)), default=None)
        return [r for r in self.distinct if day and r.date == day and r.may_be_latest]

    @cached_property
    def may_be_newer(self) -> list[FlowsheetResult]:
        """Other values that have no collection date, from reports that are later or undated."""
        day, known = self.latest[0].date if self.latest else None, {result.value for result in self.latest}
        later = (result for result in self.distinct if not (day and result.date and result.date <= day))
        return [r for r in later if r.value not in known and r.may_be_latest]

    @cached_property
    def trend(self) -> list[FlowsheetResult]:
        """The numbers that can share an axis, oldest first. A report's date counts only if it is all that is known."""
        has_one_unit = len({usual_spelling(result.row.text("lab_unit")) for result in self.results} - {""}) < 2
        numbers = [
            result
            for result in reversed(self.distinct)
            if result.quantity is not None and result.date and result.may_be_latest
            if result.unit == self.unit or (has_one_unit and not result.unit)
        ]
        return [result for result in numbers if result.collected] or numbers


def flowsheet(form: Form, facts: Iterable[Fact], sources: FactSources) -> list[TestResults]:
    """In the order of the vocabulary's panels, and then by name."""
    by_test = defaultdict(list)
    rows = group_rows(form, facts, sources, TEST, "lab_value", "lab_text")
    readings = Reading.objects.filter(pk__in={row.fact.spans[0]["reading"] for row in rows if row.fact.spans})
    texts = dict(readings.values_list("pk", "text"))

    @cache
    def printed_on(reading_id: int) -> str:
        found = RecordDates(texts[reading_id], None).printed
        return texts[reading_id][found.start : found.end] if found else ""

    for row in rows:
        name, quantity, unit = _test_name(row), None, usual_spelling(row.text("lab_unit"))
        if number := row.cells.get("lab_value"):
            quantity, unit = in_usual_unit(name, number.quantity, unit)
        zeros, is_earlier = "", False
        for span in number.spans[:1] if number else ():
            text, start = texts[span["reading"]], span["start"]
            zeros = _dropped_zeros(row.text("lab_value"), text[start : span["end"]])
            is_earlier = bool(_BEFORE_EARLIER_VALUE.search(text[max(start - _CONTEXT, 0) : start].rpartition("\n")[2]))
        is_undated = "lab_date" not in row.cells and not row.source.date and row.fact.spans
        printed = printed_on(row.fact.spans[0]["reading"]) if is_undated else ""
        by_test[name].append(FlowsheetResult(row, quantity, unit, zeros, is_earlier, printed))
    places = {name: place for place, name in enumerate(shipped_tests())}
    return [
        TestResults(name, sorted(by_test[name], key=lambda result: result.date or date.min, reverse=True))
        for name in sorted(by_test, key=lambda name: (places.get(name, len(places)), name.casefold()))
    ]


def _dropped_zeros(stored: str, quoted: str) -> str:
    printed = re.sub(r"\s", "", quoted)
    rest = printed.removeprefix(stored)
    return rest if printed.startswith(stored) and re.fullmatch("0+" if "." in stored else r"\.0+", rest) else ""


def _test_name(row: GroupRow) -> str:
    """Someone who corrects only the specimen of "Creatinine" has moved it to "Creatinine, urine"."""
    name, specimen = row.text(TEST), row.option("lab_specimen")
    known = shipped_tests().get(name)
    if not specimen or specimen == (known.specimen if known else specimen_in(words_of(name)) or BLOOD):
        return name
    return name_in(known.analyte if known else name, specimen)
