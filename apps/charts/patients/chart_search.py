"""Searches one patient's documents, and lists each page that has the words, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import islice

from chartsift.accounts.models import Member
from chartsift.apps.annotation.blinding import record_exposure
from chartsift.apps.annotation.models import Subject
from chartsift.apps.charts.patients.contents import Contents, contents_of
from chartsift.apps.charts.patients.date_proposals import with_proposed_dates
from chartsift.apps.charts.patients.sources import ChartSource, source_at
from chartsift.apps.documents.models import DocumentQuerySet, Patient
from chartsift.apps.documents.text import PageText, texts_of
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.exposure import record_search_exposure
from chartsift.apps.search.index.snippets import Offsets, Snippet, hits_by_page, page_snippets
from chartsift.apps.search.results import Unsearched, audit_search, count_unsearched
from chartsift.text.tokens import folded_words

PAGE_SIZE = 30
MAX_SNIPPETS = 8  # of one page


class ChartSearch(Search):
    def __init__(self, member: Member, patient: Patient, query: str, *, synonyms: bool = True) -> None:
        super().__init__(member, query, synonyms=synonyms)
        self.patient = patient

    @property
    def everything(self) -> DocumentQuerySet:
        return super().everything.filter(patient=self.patient)

    def names(self, name: str) -> bool:
        """Whether one of the words, or a synonym of it, is part of this name."""
        words = set(folded_words(name))
        return any(words.issuperset(folded_words(term.text)) for term in self.words)


@dataclass(frozen=True)
class PageHit:
    source: ChartSource
    page: PageText | None
    places: list[Offsets]

    @cached_property
    def snippets(self) -> list[Snippet]:
        return page_snippets(self.page, self.places, MAX_SNIPPETS) if self.page else []

    @property
    def more(self) -> int:
        """How many hits on the page have no snippet."""
        return len(self.places) - sum(len(snippet.spans) for snippet in self.snippets)


@dataclass(frozen=True)
class ChartResults:
    search: ChartSearch
    document_count: int
    hits: list[PageHit]
    next_offset: int | None
    unsearched: Unsearched


def search_chart(search: ChartSearch, *, offset: int = 0, limit: int = PAGE_SIZE) -> ChartResults:
    with time_limit():
        record_search_exposure(search, search.tree)
        documents = list(search.documents())
        if search.uses_facts:
            subjects = Subject.objects.filter(document__in=documents)
            record_exposure(search.member.user_id, subjects.values_list("pk", flat=True))
        contents = list(with_proposed_dates(contents_of(search.member, documents)).values())
        hits = list(islice(_hits(search, contents), offset, offset + limit + 1))
        listed = sorted({hit.source.document.pk for hit in hits[:limit]})
        audit_search(search, found=len(documents), patients=[search.patient.pk], documents=listed)
        next_offset = offset + limit if len(hits) > limit else None
        pending = search.pending_documents().filter(document__patient=search.patient)
        [counts] = count_unsearched(search.member.project_id, search.everything, pending)
        return ChartResults(search, len(documents), hits[:limit], next_offset, Unsearched(*counts))


def _hits(search: Search, documents: Sequence[Contents]) -> Iterator[PageHit]:
    """The reports within all documents are sorted first, so that only the texts that are shown get loaded."""
    reports = [
        (contents, pages)
        for contents in documents
        for pages in [range(e.first_page, e.last_page + 1) for e in contents.entries]
        or [range(1, contents.document.page_count + 1)]
    ]
    reports.sort(key=lambda one: (one[0].date_at(one[1].start)[0] or date.min, one[0].document.pk), reverse=True)
    texts: dict[int, dict[int, PageText]] = {}
    found: dict[int, dict[int, list[Offsets]]] = {}
    for at, (contents, pages) in enumerate(reports):
        if (pk := contents.document.pk) not in found:
            ahead = texts_of({one.document.pk for one, _ in reports[at : at + PAGE_SIZE + 1]} - found.keys())
            texts |= {pk: {page.number: page for page in text.pages} for pk, text in ahead.items()}
            found |= hits_by_page(search, ahead)
        # A document that was found by a field has no hits, and is listed by its first page.
        places = found[pk] or {1: []}
        yield from (PageHit(source_at(contents, n), texts[pk].get(n), places[n]) for n in pages if n in places)
