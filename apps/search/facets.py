"""Counts of each field's values among a search's matches.

A field's own condition is left out of its counts, so each says what choosing that value alone would find.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib.postgres.aggregates import ArrayAgg
from django.contrib.postgres.fields import ArrayField
from django.db.models import BooleanField, Count, F, Func, Min, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from chartsift.accounts import audit
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import blind_subject_ids
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Status
from chartsift.apps.annotation.repeating_groups import reader_of
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search import filters
from chartsift.apps.search.engine import Search, deadline, time_limit
from chartsift.apps.search.exposure import SMALL_RESULT, record_search_exposure
from chartsift.apps.search.query.columns import COLUMNS, BuiltinField
from chartsift.apps.search.query.comparisons import slug
from chartsift.apps.search.query.fields import name_of
from chartsift.apps.search.query.syntax import And, Condition, Node, Not, Range, conjuncts
from chartsift.apps.search.raw_sql import sql_of
from chartsift.apps.search.results import MAX_COUNT, CappedCount
from chartsift.compiled_queries import among
from chartsift.sql import fetch_rows

MAX_VALUES = 10
MAX_PREFETCHED = 5 * MAX_COUNT
_RANGED = (Kind.NUMBER, Kind.DATE)
# The documents that fail none, or exactly one, of the ticked conditions, grouped by which.
_NEAR_MISSES = """
    SELECT misses[1], array_agg(id) FROM (
        SELECT id, array_positions(holds, false) AS misses FROM ({} OFFSET 0) tested (id, holds)
        WHERE cardinality(array_positions(holds, false)) <= 1 LIMIT %s
    ) near GROUP BY 1
"""
# The path from a fact to what is counted, by (patients are counted, the fact is about a patient).
_OWNERS = {
    (False, False): "document",
    (False, True): "subject__patient__documents",
    (True, False): "document__patient",
    (True, True): "subject__patient",
}


@dataclass(frozen=True)
class FacetChoice:
    label: str
    value: str
    count: CappedCount | None
    is_chosen: bool
    query: str
    """With this choice ticked, or unticked if it is chosen."""
    depth: int = 0
    model_count: int = 0
    """How many of `count` have this value only from a model."""


class _ValueCount(NamedTuple):
    label: str
    value: str
    total: int
    model_count: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Facet:
    name: str
    label: str
    choices: tuple[FacetChoice, ...] = ()
    limits: Range | None = None
    """Set if it takes a range."""
    example: str = ""
    is_qualifier: bool = False


def facets_of(search: Search, *, of_patients: bool = False) -> list[Facet]:
    counter = _FacetCounter(search, of_patients)
    with time_limit(), deadline():
        counter.prefetch_matches()
        facets = [*map(counter.question_facet, _filtered_questions(search)), *counter.column_facets()]
        for tree in counter.known:
            record_search_exposure(search, tree, of_patients=of_patients)
        audit.record(search.member, "search.counted")
    return [facet for facet in facets if facet.choices or facet.limits]


def _filtered_questions(search: Search) -> list[Question]:
    """A lab result's value or unit, or a dose, means nothing apart from its test or drug."""
    return [
        question
        for question in search.form.live()
        if question.kind in (Kind.CODE, Kind.CHOICE)
        or question in search.questions
        or not reader_of(search.form, question)
    ]


class _FacetCounter:
    def __init__(self, search: Search, of_patients: bool) -> None:
        self.search, self.of_patients = search, of_patients
        # Otherwise the ids are those of documents, even if their patients are counted.
        self.has_patient_ids = of_patients and not search.is_same_document
        self.qualifiers = search.compiler.qualifiers_among(conjuncts(search.tree))
        self.known: dict[Node, list[int]] = {}
        self._counted: dict[int, list[Any]] = {}

    def ids(self, tree: Node) -> list[int]:
        if tree not in self.known:
            found = self.search.patients(tree) if self.has_patient_ids else self._documents(tree)
            self.known[tree] = found.values("pk")[: MAX_COUNT + 1].aggregate(ids=ArrayAgg("pk"))["ids"] or []
        return self.known[tree]

    def _documents(self, tree: Node) -> QuerySet[Document]:
        found = self.search.documents(tree)
        return found.exclude(patient=None) if self.of_patients else found

    def prefetch_matches(self) -> None:
        """Each ticked field needs the matches of the rest of the query. One statement finds all, if they are few."""
        listing = (question for question in self.search.form.live() if question.kind not in _RANGED)
        ticked = [part for q in listing if isinstance(part := filters.filter_condition(self.search, q), Condition)]
        if self.has_patient_ids or not ticked:
            return
        tests = (self.search.compiler.on_documents(And((part, *self.qualifiers))) for part in ticked)
        holds = Func(*tests, template="ARRAY[%(expressions)s]", output_field=ArrayField(BooleanField()))
        sql, values = sql_of(self._documents(self._others(*ticked)).values_list("pk", holds))
        by_miss = dict(fetch_rows(_NEAR_MISSES.format(sql), [*values, MAX_PREFETCHED]))
        if sum(map(len, by_miss.values())) < MAX_PREFETCHED:
            matches = self.known[self._others()] = by_miss.get(None, [])[: MAX_COUNT + 1]
            for number, part in enumerate(ticked, 1):
                self.known[self._others(part)] = (matches + by_miss.get(number, []))[: MAX_COUNT + 1]

    def question_facet(self, question: Question) -> Facet:
        facet = Facet(question.key, question.name)
        if question.kind in _RANGED:
            return self._ranged(facet, question, question.unit if question.kind == Kind.NUMBER else "YYYY-MM-DD")
        count = self._count_options if question.has_options else self._count_texts
        return self._choosing(facet, question, self._rests[question], list(count(question)))

    def column_facets(self) -> Iterator[Facet]:
        for name, example in (("date", "YYYY-MM-DD"), ("age", "years")):
            column = COLUMNS[name]
            yield self._ranged(Facet(name_of(self.search.form, column), column.help), column, example)
        sex = COLUMNS["sex"]
        rest = self._without(filters.filter_condition(self.search, sex))
        model, column_name = (Patient, "sex") if self.has_patient_ids else (Document, "patient__sex")
        count = Count("*") if self.of_patients == self.has_patient_ids else Count("patient", distinct=True)
        counts = dict(model.objects.filter(among("pk", self.ids(rest))).values_list(column_name).annotate(count=count))
        listed = [_ValueCount(value.capitalize(), value, counts.get(value, 0)) for value in sex.choices]
        yield self._choosing(Facet(name_of(self.search.form, sex), "Patient's sex"), sex, rest, listed)
        if self.search.form.live():
            name = "by" if self.search.form.question("source") else "source"
            part = Not(Condition(name, ("model",)))
            old = next((qualifier for qualifier in self.qualifiers if qualifier == part), None)
            query = filters.replaced(self.search, old, None if old else part)
            yield Facet(
                name,
                "Source of values",
                (FacetChoice("Exclude model values", "-model", None, bool(old), query),),
                is_qualifier=True,
            )

    def _without(self, *dropped: Node | None) -> And:
        return And(tuple(part for part in conjuncts(self.search.tree) if not any(part is other for other in dropped)))

    def _others(self, *dropped: Node | None) -> And:
        """The rest of the query, for a question's facet. Qualifiers go too if no condition is left for them."""
        rest = self._without(*dropped)
        return rest if self.search.compiler.asks_for_values(rest) else self._without(*dropped, *self.qualifiers)

    @cached_property
    def _rests(self) -> dict[Question, And]:
        listing = (question for question in _filtered_questions(self.search) if question.kind not in _RANGED)
        return {question: self._others(filters.filter_condition(self.search, question)) for question in listing}

    def _rows_of(self, question: Question) -> list[Any]:
        """One statement counts all the questions of its sort that share the rest of the query."""

        def sort_of(one: Question) -> tuple[object, ...]:
            return self._rests[one], one.level == Level.PATIENT, one.has_options

        if question.pk not in self._counted:
            alike = [other.pk for other in self._rests if sort_of(other) == sort_of(question)]
            facts = self._facts(alike, self._rests[question], is_personal=question.level == Level.PATIENT)
            self._counted |= {pk: [] for pk in alike}
            for pk, *row in _owners_by_option(facts) if question.has_options else _commonest_texts(facts):
                self._counted[pk].append(row)
        return self._counted[question.pk]

    def _facts(self, question_ids: list[int], rest: Node, *, is_personal: bool) -> QuerySet[Fact]:
        ids, member = self.ids(rest), self.search.member
        facts = Fact.objects.annotate(
            found=F(_OWNERS[self.has_patient_ids, is_personal]), owner=F(_OWNERS[self.of_patients, is_personal])
        )
        facts = facts.filter(
            among("found", ids), self.search.compiler.on_fact(And(self.qualifiers)), question__in=question_ids
        )
        if member.may(Right.LABEL) and self._are_few(ids):
            origins = {origin or subject for origin, subject in facts.values_list("origin", "subject")}
            blind = blind_subject_ids(member, origins)
            facts = facts.exclude(subject__in=blind).exclude(origin__in=blind)
        return facts

    def _are_few(self, ids: list[int]) -> bool:
        if len(ids) <= SMALL_RESULT or self.of_patients == self.has_patient_ids:
            return len(ids) <= SMALL_RESULT
        return Document.objects.filter(among("pk", ids)).values("patient").distinct().count() <= SMALL_RESULT

    def _count_options(self, question: Question) -> Iterator[_ValueCount]:
        form, owners, confirmed = self.search.form, defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
        for option_id, state, ids in self._rows_of(question):
            for option in form.lineage(option_id) if option_id in form.options else ():
                owners[option.pk].update(ids)
                confirmed[option.pk].update(() if state in Fact.BY_MODEL else ids)
        for option in form.tree(question):
            total, depth = len(owners[option.pk]), len(form.lineage(option.pk)) - 1
            yield _ValueCount(option.name, option.key, total, total - len(confirmed[option.pk]), depth)

    def _count_texts(self, question: Question) -> Iterator[_ValueCount]:
        for text, total, confirmed in self._rows_of(question):
            yield _ValueCount(text, text, total, total - confirmed)

    def _choosing(self, facet: Facet, field: Question | BuiltinField, rest: Node, counted: list[_ValueCount]) -> Facet:
        chosen, is_capped = filters.chosen_values(self.search, field), len(self.ids(rest)) > MAX_COUNT
        choices, unlisted = [], [value for value in chosen if isinstance(value, str)]
        for label, value, count, model_count, depth in counted:
            ticked = [typed for typed in chosen if isinstance(typed, str) and _spells(typed, label, value)]
            unlisted = [typed for typed in unlisted if typed not in ticked]
            if count or ticked or (is_capped and isinstance(field, Question)):
                values = tuple(typed for typed in chosen if typed not in ticked) if ticked else (*chosen, value)
                query = filters.with_values(self.search, facet.name, values)
                choices.append(
                    FacetChoice(label, value, CappedCount(count, is_capped), bool(ticked), query, depth, model_count)
                )
        for typed in unlisted:
            query = filters.with_values(self.search, facet.name, tuple(value for value in chosen if value != typed))
            choices.append(FacetChoice(typed, typed, None, True, query))
        return replace(facet, choices=tuple(choices))

    def _ranged(self, facet: Facet, field: Question | BuiltinField, example: str) -> Facet:
        return replace(facet, limits=filters.shown_ends(self.search, field), example=example)


def _owners_by_option(facts: QuerySet[Fact]) -> QuerySet[Any, Any]:
    chosen = facts.filter(option__isnull=False).values_list("question", "option", "state")
    return chosen.annotate(owners=ArrayAgg("owner"))


def _commonest_texts(facts: QuerySet[Fact]) -> QuerySet[Any, Any]:
    counted = (
        facts.filter(status=Status.GIVEN)
        .values("question", "key")
        .annotate(
            spelling=Min("text"),
            total=Count("owner", distinct=True),
            confirmed=Count("owner", distinct=True, filter=~Q(state__in=Fact.BY_MODEL)),
        )
    )
    placed = counted.annotate(place=Window(RowNumber(), "question", ["-total", "key"])).filter(place__lte=MAX_VALUES)
    return placed.order_by("place").values_list("question", "spelling", "total", "confirmed")


def _spells(typed: str, label: str, value: str) -> bool:
    return typed.casefold() in (label.casefold(), value.casefold()) or slug(typed) == value
