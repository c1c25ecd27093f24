"""The dates on a page, each with the kind of its label."""

import datetime as dt
from dataclasses import dataclass
from functools import lru_cache

from chartsift.linkage.page_text.labels import LabelledPage
from chartsift.text.date_finder import damaged_dates_at, find_dates, possible_past_dates

_DATE_KINDS = ("unrelated", "birth", "service", "discharge", "admission", "report", "date")


@dataclass(frozen=True)
class LabelledDate:
    start: int
    end: int
    spelling: str
    """In a form that `parse_date` reads. It may not be a day in the calendar."""
    kind: str

    def days(self, today: dt.date | None = None) -> set[dt.date]:
        return possible_past_dates(self.spelling, today)


@lru_cache(64)
def labelled_dates(form: LabelledPage) -> list[LabelledDate]:
    """In page order. Of overlapping matches, the first wins, and then one that is a real day."""
    starts = (form.value_after(label) for label in form.labels if label.kind in _DATE_KINDS)
    matches = [*find_dates(form.text), *(match for start in starts for match in damaged_dates_at(form.text, start))]
    found: list[LabelledDate] = []
    for match in sorted(matches, key=lambda one: (one.start, not possible_past_dates(one.spelling))):
        if not found or match.start >= found[-1].end:
            found.append(LabelledDate(*match, form.kind_of(match.start)))
    return found
