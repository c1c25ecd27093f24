"""One page of search results, with counts of the documents that could not be searched."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Count, F, Func, IntegerField, OuterRef, QuerySet, Subquery, Window
from django.db.models.functions import Coalesce, RowNumber

from chartsift.accounts import audit
from chartsift.accounts.models import Project
from chartsift.apps.annotation import blinding
from chartsift.apps.annotation.models import Level
from chartsift.apps.documents.models import Document, Page, Patient
from chartsift.apps.search import ordering
from chartsift.apps.search.engine import Search, time_limit
from chartsift.apps.search.exposure import record_search_exposure
from chartsift.apps.search.fact_display import DisplayedFact, display_facts
from chartsift.apps.search.index.indexing import pending_documents
from chartsift.apps.search.index.snippets import Snippet, evidence, snippets
from chartsift.apps.search.ordering import Order
from chartsift.apps.search.query.same_document import is_about_patient
from chartsift.apps.search.query.syntax import Condition, Or, leaves
from chartsift.apps.search.raw_sql import sql_of
from chartsift.compiled_queries import among, compiled
from chartsift.sql import execute, fetch_rows

PAGE_SIZE = 25
MAX_COUNT = 10_000
MAX_SCANNED_IDS = 30_000  # ids
DOCUMENTS_PER_PATIENT = 5


@dataclass(frozen=True)
class CappedCount:
    number: int
    is_capped: bool = False
    """There may be more."""

    def __str__(self) -> str:
        return f"{self.number:,}{'+' if self.is_capped else ''}"

    def __bool__(self) -> bool:
        return bool(self.number)

    @classmethod
    def of(cls, rows: QuerySet[Any]) -> "CappedCount":
        return cls.capped(rows.values("pk")[: MAX_COUNT + 1].count())

    @classmethod
    def capped(cls, number: int) -> "CappedCount":
        return cls(min(number, MAX_COUNT), number > MAX_COUNT)


@dataclass(frozen=True)
class DocumentHit:
    document: Document
    facts: list[DisplayedFact]
    """The document's, then its patient's."""
    is_withheld: bool
    snippets: list[Snippet]


@dataclass(frozen=True)
class PatientHit:
    patient: Patient
    facts: list[DisplayedFact]
    hits: list[DocumentHit]
    """The latest of the documents that meet any condition."""
    documents: int


@dataclass(frozen=True)
class Unsearched:
    """Documents of the whole project whose words a search cannot see."""

    unread: int
    unreadable: int
    unindexed: int
    partly_read: int
    unread_ink: int


@dataclass(frozen=True)
class SearchResults:
    count: CappedCount
    older: int | None
    """The `before` of the next page."""
    unsearched: Unsearched
    rows: list[Any] = field(default_factory=list)


_Page = tuple[CappedCount, list[int], int | None]
"""The count, the ids, and the cursor of the next page."""


def find_documents(
    search: Search, *, before: int | None = None, size: int = PAGE_SIZE, order: str = Order.NEWEST, reveal: bool = False
) -> SearchResults:
    with time_limit():
        record_search_exposure(search, search.tree)
        if not search.condition and (order, size) == (Order.NEWEST, PAGE_SIZE):
            count, ids, older = _page_of_all(search.member.project_id, before)
        else:
            count, ids, older = _page(search, search.documents(), before, size, order, ordering.rank(search, order))
        documents = {document.pk: document for document in _with_patients(search.member.project_id, ids)}
        hits = _hits(search, [documents[pk] for pk in ids if pk in documents], reveal)
        audit_search(search, found=count.number, documents=ids)
        return SearchResults(count, older, unsearched(search), hits)


def find_patients(
    search: Search, *, before: int | None = None, size: int = PAGE_SIZE, order: str = Order.NEWEST
) -> SearchResults:
    """A patient has the rank of their best document."""
    with time_limit():
        record_search_exposure(search, search.tree, of_patients=True)
        theirs = _supporting_documents(search)
        ranks = theirs.filter(patient=OuterRef("pk")).annotate(rank=ordering.rank(search, order))
        best = Coalesce(Subquery(ranks.order_by("-rank").values("rank")[:1]), 0)
        count, ids, older = _page(search, search.patients(), before, size, order, best)
        theirs = theirs.filter(patient__in=ids)
        latest = [F("clinical_date").desc(nulls_last=True), F("pk").desc()]
        theirs = theirs.annotate(place=Window(RowNumber(), "patient", latest), siblings=Window(Count("pk"), "patient"))
        documents = list(theirs.filter(place__lte=DOCUMENTS_PER_PATIENT).select_related("patient").order_by("place"))
        hits = defaultdict(list)
        for hit in _hits(search, documents, reveal=False, with_patients=False):
            hits[hit.document.patient_id].append(hit)
        facts = blinding.show_patient_facts(search.member, ids, reveal=search.uses_facts).by_patient
        rows = [
            PatientHit(
                patient,
                display_facts(search.form, facts[patient.pk]),
                hits[patient.pk],
                max((vars(hit.document)["siblings"] for hit in hits[patient.pk]), default=0),
            )
            for patient in sorted(Patient.objects.filter(pk__in=ids), key=lambda patient: ids.index(patient.pk))
        ]
        audit_search(search, found=count.number, patients=ids, documents=[d.pk for d in documents])
        return SearchResults(count, older, unsearched(search), rows)


def unsearched(search: Search) -> Unsearched:
    [counts] = _count_unsearched(search.member.project_id, not search.needs_assertions)
    return Unsearched(*counts)


@compiled
def _count_unsearched(project_id: int, words_only: bool) -> QuerySet[Project, tuple[int, ...]]:
    documents = Document.objects.filter(project=project_id).current()
    return count_unsearched(project_id, documents, pending_documents(project_id, words_only=words_only))


def count_unsearched(
    project_id: int, documents: QuerySet[Document], pending: QuerySet[Any]
) -> QuerySet[Project, tuple[int, ...]]:
    """One row, with the fields of `Unsearched`."""
    failed = Page.objects.filter(trouble=Page.Trouble.FAILED).values("document")
    kinds = (
        documents.filter(state=Document.State.READING),
        documents.filter(state=Document.State.UNREADABLE),
        pending,
        documents.filter(pk__in=failed, state=Document.State.READY),
        documents.filter(pk__in=Page.objects.filter(has_unread_ink=True).values("document")),
    )
    counts = (Subquery(rows.values(count=Func("pk", function="count"))) for rows in kinds)
    return Project.objects.filter(pk=project_id).values_list(*counts)


@compiled
def _with_patients(project_id: int, document_ids: Sequence[int]) -> QuerySet[Document]:
    documents = Document.objects.filter(among("pk", document_ids), project=project_id).select_related("patient")
    unshown = (
        "header_identifiers",
        "normalised_metadata",
        "patient__normalised_attributes",
        "patient__details_history",
    )
    return documents.defer(*unshown)


def _supporting_documents(search: Search) -> QuerySet[Document]:
    """The documents that are shown under the patients found."""
    if search.is_same_document:
        return search.documents()
    wanted = (leaf for leaf, is_wanted in leaves(search.tree) if is_wanted)
    conditions = tuple(leaf for leaf in wanted if not is_about_patient(search.compiler, leaf))
    return search.documents(Or(conditions)) if conditions else search.everything


def _page(search: Search, found: QuerySet[Any], before: int | None, size: int, order: str, rank: Any) -> _Page:
    if order == Order.NEWEST:
        return _newest(search, found, before, size)
    placed = found.annotate(position=ordering.position(rank, order))
    rest = placed if before is None else placed.filter(position__lt=before)
    rows = list(rest.order_by("-position").values_list("pk", "position")[: size + 1])
    return CappedCount.of(found), [pk for pk, _ in rows[:size]], rows[size - 1][1] if len(rows) > size else None


def _page_of_all(project_id: int, before: int | None) -> _Page:
    """The plain list is opened most often. Its query never changes, since whoever may search sees every document."""
    [(number, ids)] = _count_and_newest_of_all(project_id, before or sys.maxsize)
    return CappedCount.capped(number), ids[:PAGE_SIZE], ids[PAGE_SIZE - 1] if len(ids) > PAGE_SIZE else None


@compiled
def _count_and_newest_of_all(project_id: int, before: int) -> QuerySet[Project, tuple[int, list[int]]]:
    ids = Document.objects.filter(project=project_id).current().values("pk")
    number = Func(ArraySubquery(ids[: MAX_COUNT + 1]), function="cardinality", output_field=IntegerField())
    newest = ArraySubquery(ids.filter(pk__lt=before).order_by("-pk")[: PAGE_SIZE + 1])
    return Project.objects.filter(pk=project_id).values_list(number, newest)


def _newest(search: Search, found: QuerySet[Any], before: int | None, size: int) -> _Page:
    """PostgreSQL cannot estimate how rare a phrase is, or where its matches are, so the plan is chosen here.

    A few matches are all fetched and sorted. Many are found by scanning back from the newest row, unless all are old.
    """
    # A parallel worker costs more than it saves here, and the planner underestimates the cost of testing words.
    scans = ("enable_seqscan", "enable_mergejoin") if search.words and not search.has_fields else ()
    with _planned_without("max_parallel_workers_per_gather", *scans):
        counted = search.document_ids() if found.model is Document else found.values("pk")
        number, ids = _count_and_newest(counted[: MAX_COUNT + 1], before, size + 1)
    count = CappedCount.capped(number)
    if count.is_capped:
        rest = found if before is None else found.filter(pk__lt=before)
        ids = _scan_backwards(search.member.project_id, rest, before, size + 1)
        if len(ids) <= size:
            _, ids = _count_and_newest(rest.values("pk"), None, size + 1)
    return count, ids[:size], ids[size - 1] if len(ids) > size else None


def _count_and_newest(ids: QuerySet[Any, Any], before: int | None, most: int) -> tuple[int, list[int]]:
    """If a slice of `ids` has reached the cap, its newest are of no use, and are left out."""
    sql, parameters = sql_of(ids)
    [(number, newest)] = fetch_rows(
        "SELECT cardinality(ids), CASE WHEN cardinality(ids) = %s THEN '{}' ELSE"
        " ARRAY(SELECT id FROM unnest(ids) id WHERE id < %s IS NOT FALSE ORDER BY id DESC LIMIT %s) END"
        f" FROM (SELECT ARRAY({sql} OFFSET 0) OFFSET 0) found (ids)",
        [ids.query.high_mark, before, most, *parameters],
    )
    return number, newest


def _scan_backwards(project_id: int, found: QuerySet[Any], before: int | None, most: int) -> list[int]:
    top = before or _newest_id(project_id, found.model is Document)[0]
    with _planned_without("enable_sort", "enable_bitmapscan"):
        return list(found.filter(pk__gt=top - MAX_SCANNED_IDS).order_by("-pk").values_list("pk", flat=True)[:most])


@compiled
def _newest_id(project_id: int, of_documents: bool) -> QuerySet[Any, int]:
    rows = (Document if of_documents else Patient).objects.filter(project=project_id)
    return rows.order_by("-pk").values_list("pk", flat=True)[:1]


@contextmanager
def _planned_without(*settings: str) -> Iterator[None]:
    """Turn off planner settings. Use it inside a transaction, which resets them after an error."""
    execute("; ".join(f"SET LOCAL {name} = 0" for name in settings))
    yield
    execute("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in settings))


def _hits(search: Search, documents: Sequence[Document], reveal: bool, with_patients: bool = True) -> list[DocumentHit]:
    # A search on facts reveals the facts of what it lists, so the searcher can no longer label those blind.
    ids, reveal = [document.pk for document in documents], reveal or search.uses_facts
    own = blinding.show_facts(search.member, ids, reveal=reveal)
    personal = blinding.ShownPatientFacts()
    if with_patients and search.form.live(Level.PATIENT):
        patient_ids = {document.patient_id for document in documents if document.patient_id}
        personal = blinding.show_patient_facts(search.member, patient_ids, reveal=reveal)
    facts = defaultdict(list)
    for one in display_facts(search.form, chain(*own.by_document.values())):
        facts[one.first.document_id].append(one)
    used = search.matching_facts(list(chain(*own.by_document.values())))
    sentences, words = evidence(used), snippets(search, ids)
    reasons = defaultdict(list)
    for fact in used:
        if fact.pk in sentences:
            reasons[fact.document_id].append(sentences[fact.pk])
    return [
        DocumentHit(
            document,
            facts[document.pk] + display_facts(search.form, personal.by_patient[document.patient_id or 0]),
            document.pk in own.withheld or document.patient_id in personal.withheld,
            [s for s in words[document.pk] if s.spans] or reasons[document.pk][:2] or words[document.pk],
        )
        for document in documents
    ]


def audit_search(search: Search, **shown: Any) -> None:
    """The audit trail gets the fields that were searched, and never the search terms."""
    used = {leaf.name.partition(".")[0] if isinstance(leaf, Condition) else "text" for leaf, _ in leaves(search.tree)}
    audit.record(search.member, "search.run", fields=sorted(used), **shown)
