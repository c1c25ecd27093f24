"""Where on a patient's documents a value or a word stands, and the date of the report there."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date

from chartsift.apps.annotation.models import Fact, Subject
from chartsift.apps.charts.patients.contents import Contents
from chartsift.apps.documents.models import Document, Reading


@dataclass(frozen=True)
class ChartSource:
    document: Document
    page: int | None
    title: str
    """That of the report within a long document, or else the document's."""
    date: date | None
    is_date_proposed: bool
    names_another_patient: bool


def source_at(contents: Contents, page: int | None) -> ChartSource:
    entry = contents.entry_at(page)
    title = entry.title if entry and entry.title and contents.is_worth_showing else contents.document.title
    is_stranger = bool(entry and page in entry.other_patient_pages)
    return ChartSource(contents.document, page, title, *contents.date_at(page), is_stranger)


class FactSources:
    """A fact's page is that of its evidence, or else the page that it is about."""

    def __init__(self, contents: Mapping[int, Contents], facts: Iterable[Fact]) -> None:
        self._contents = contents
        paged = [fact for fact in facts if contents[fact.document_id or 0].document.page_count > 1]
        readings = Reading.objects.filter(pk__in={fact.spans[0]["reading"] for fact in paged if fact.spans})
        subjects = Subject.objects.filter(pk__in={fact.subject_id for fact in paged if not fact.spans})
        self._of_reading = dict(readings.values_list("pk", "page__number"))
        self._of_subject = dict(subjects.values_list("pk", "page__number"))
        self._sources: dict[tuple[int, int | None], ChartSource] = {}
        self._dates: dict[int, list[tuple[int, int, Fact]]] = defaultdict(list)

    def add_collection_date(self, value: Fact, collected: Fact) -> None:
        """From now on, a fact that has this lab value as its evidence has its date, and not its report's."""
        for span in value.spans[:1]:
            self._dates[span["reading"]].append((span["start"], span["end"], collected))

    def __call__(self, fact: Fact) -> ChartSource:
        page = self._of_reading.get(fact.spans[0]["reading"]) if fact.spans else self._of_subject.get(fact.subject_id)
        place = fact.document_id or 0, page
        if place not in self._sources:
            self._sources[place] = source_at(self._contents[place[0]], page)
        for span in fact.spans[:1] if (fact.number, fact.low, fact.high) != (None, None, None) else ():
            for start, end, collected in self._dates.get(span["reading"], ()):
                if start < span["end"] and span["start"] < end:
                    is_proposed = collected.state in Fact.BY_MODEL
                    return replace(self._sources[place], date=collected.date, is_date_proposed=is_proposed)
        return self._sources[place]
