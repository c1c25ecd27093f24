"""Counts of each field's values among a search's matches, and of those that have no value for a field that it uses.

A field's own condition is left out of its counts, so each says what choosing that value alone would find.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import BooleanField, Count, F, Func, Min, QuerySet, Value

from chartsift.accounts import audit
from chartsift.accounts.roles import Right
from chartsift.apps.annotation.blinding import still_blind_for
from chartsift.apps.annotation.models import Fact, Kind, Level, Question, Status
from chartsift.apps.documents.models import Document, Patient
from chartsift.apps.search.browsing import refining
from chartsift.apps.search.browsing.results import MOST_COUNTED, Tally
from chartsift.apps.search.language.columns import COLUMNS, Column
from chartsift.apps.search.language.comparing import slug
from chartsift.apps.search.language.fields import Qualifier, name_of
from chartsift.apps.search.language.syntax import And, Condition, Node, Not, Range, conjuncts, leaves, write
from chartsift.apps.search.matching import Search, time_limit

MOST_VALUES = 10
FEW = 100  # among so few, a count would give away the facts of a document that is to be labelled blind
# From a fact to what is counted: by whether patients are, and whether the fact is a patient's.
_OWNERS = {
    (False, False): "document",
    (False, True): "subject__patient__documents",
    (True, False): "document__patient",
    (True, True): "subject__patient",
}


@dataclass(frozen=True)
class Choice:
    label: str
    value: str
    count: Tally | None
    is_chosen: bool
    query: str
    """With this choice ticked, or unticked if it is chosen."""
    depth: int = 0


@dataclass(frozen=True)
class Facet:
    name: str
    label: str
    choices: tuple[Choice, ...] = ()
    limits: Range | None = None
    """Set if it takes a range."""
    example: str = ""


@dataclass(frozen=True)
class Gap:
    """Those that meet the search's other conditions, and have no value for this field."""

    name: str
    label: str
    count: Tally
    query: str


@dataclass(frozen=True)
class Summary:
    facets: list[Facet]
    gaps: list[Gap]


def summarise(search: Search, *, of_patients: bool = False) -> Summary:
    counter = _Counter(search, of_patients)
    with time_limit():
        facets = [*map(counter.question_facet, search.form.live()), *counter.column_facets()]
        summary = Summary([facet for facet in facets if facet.choices or facet.limits], list(counter.gaps()))
        audit.record(search.member, "search.counted")
    return summary


class _Counter:
    def __init__(self, search: Search, of_patients: bool) -> None:
        self.search, self.of_patients = search, of_patients
        self.qualifiers = search.compiler.qualifiers_among(conjuncts(search.tree))
        self.ids: Callable[[Node], list[int]] = cache(self._ids)
        self.owners: Callable[[Node, bool], dict[int, dict[int | None, set[int]]]] = cache(self._owners)

    def question_facet(self, question: Question) -> Facet:
        facet, rest = Facet(question.key, question.name), self._others(refining.own_part(self.search, question))
        if question.kind in (Kind.NUMBER, Kind.DATE):
            return self._ranged(facet, question, question.unit if question.kind == Kind.NUMBER else "YYYY-MM-DD")
        count = self._count_options if question.has_options else self._count_texts
        return self._choosing(facet, question, rest, list(count(question, rest)))

    def column_facets(self) -> Iterator[Facet]:
        for name, example in (("date", "YYYY-MM-DD"), ("age", "years")):
            column = COLUMNS[name]
            yield self._ranged(Facet(name_of(self.search.form, column), column.help), column, example)
        sex = COLUMNS["sex"]
        rest = self._without(refining.own_part(self.search, sex))
        model, column_name = (Patient, "sex") if self.of_patients else (Document, "patient__sex")
        rows = model.objects.filter(_among("pk", self.ids(rest))).values_list(column_name).annotate(count=Count("*"))
        counts = dict(rows)
        listed = [(value.capitalize(), value, counts.get(value, 0), 0) for value in sex.choices]
        yield self._choosing(Facet(name_of(self.search.form, sex), "Patient's sex"), sex, rest, listed)
        if self.search.form.live():
            name = "by" if self.search.form.question("source") else "source"
            part = Not(Condition(name, ("model",)))
            old = next((qualifier for qualifier in self.qualifiers if qualifier == part), None)
            query = refining.replaced(self.search, old, None if old else part)
            yield Facet(name, "Source of values", (Choice("Leave out a model's", "-model", None, bool(old), query),))

    def gaps(self) -> Iterator[Gap]:
        search, seen = self.search, set()
        for leaf, _ in leaves(search.tree):
            field = search.compiler.field(leaf) if isinstance(leaf, Condition) else None
            if field is None or isinstance(field, Qualifier):
                continue
            name = field.key if isinstance(field, Question) else name_of(search.form, field)
            if name in seen or (isinstance(field, Column) and not field.reports_gap):
                continue
            seen.add(name)
            rest = self._others(*(part for part in conjuncts(search.tree) if self._mentions(part, field)))
            lacking = And((*conjuncts(rest), Not(Condition(name))))
            if isinstance(field, Question) and not self.qualifiers and FEW < len(self.ids(rest)) <= MOST_COUNTED:
                valued = self.owners(rest, field.level == Level.PATIENT)[field.pk].values()
                count = Tally(len(self.ids(rest)) - len(set().union(*valued)))
            else:
                count = Tally.of(self._matching(lacking))
            yield Gap(name, field.name if isinstance(field, Question) else field.help, count, write(lacking))

    def _mentions(self, node: Node, field: Question | Column) -> bool:
        conditions = (leaf for leaf, _ in leaves(node) if isinstance(leaf, Condition))
        return any(refining.is_same(self.search.compiler.field(condition), field) for condition in conditions)

    def _without(self, *dropped: Node | None) -> And:
        return And(tuple(part for part in conjuncts(self.search.tree) if not any(part is other for other in dropped)))

    def _others(self, *dropped: Node | None) -> And:
        """For a question. Qualifiers will speak of its values, so they must not stand alone."""
        rest = self._without(*dropped)
        return rest if self.search.compiler.asks_for_values(rest) else self._without(*dropped, *self.qualifiers)

    def _matching(self, tree: Node) -> QuerySet[Any]:
        return self.search.patients(tree) if self.of_patients else self.search.documents(tree)

    def _ids(self, tree: Node) -> list[int]:
        found = self._matching(tree).values("pk")[: MOST_COUNTED + 1]
        return list(found.aggregate(ids=ArrayAgg("pk"))["ids"] or [])

    def _facts(self, rest: Node, are_personal: bool) -> QuerySet[Fact]:
        ids, member = self.ids(rest), self.search.member
        facts = Fact.objects.annotate(owner=F(_OWNERS[self.of_patients, are_personal]))
        facts = facts.filter(
            _among("owner", ids), self.search.compiler.on_fact(And(self.qualifiers)), status=Status.GIVEN
        )
        if len(ids) <= FEW and member.may(Right.LABEL):
            behind = {origin or subject for origin, subject in facts.values_list("origin", "subject")}
            blind = still_blind_for(member, behind)
            facts = facts.exclude(subject__in=blind).exclude(origin__in=blind)
        return facts

    def _owners(self, rest: Node, are_personal: bool) -> dict[int, dict[int | None, set[int]]]:
        """By question, then by option."""
        found: dict[int, dict[int | None, set[int]]] = defaultdict(dict)
        rows = self._facts(rest, are_personal).values_list("question", "option").annotate(owners=ArrayAgg("owner"))
        for question_id, option_id, owners in rows:
            found[question_id][option_id] = set(owners)
        return found

    def _count_options(self, question: Question, rest: Node) -> Iterator[tuple[str, str, int, int]]:
        form, owners = self.search.form, defaultdict[int, set[int]](set)
        for option_id, ids in self.owners(rest, question.level == Level.PATIENT)[question.pk].items():
            for option in form.lineage(option_id) if option_id in form.options else ():
                owners[option.pk] |= ids
        for option in form.tree(question):
            yield option.name, option.key, len(owners[option.pk]), len(form.lineage(option.pk)) - 1

    def _count_texts(self, question: Question, rest: Node) -> Iterator[tuple[str, str, int, int]]:
        facts = self._facts(rest, question.level == Level.PATIENT).filter(question=question)
        counted = facts.values("key").annotate(spelling=Min("text"), count=Count("owner", distinct=True))
        counts = dict(counted.order_by("-count", "key").values_list("spelling", "count")[:MOST_VALUES])
        yield from ((text, text, count, 0) for text, count in counts.items())

    def _choosing(
        self, facet: Facet, field: Question | Column, rest: Node, counted: list[tuple[str, str, int, int]]
    ) -> Facet:
        chosen, is_capped = refining.chosen_values(self.search, field), len(self.ids(rest)) > MOST_COUNTED
        choices, unlisted = [], [value for value in chosen if isinstance(value, str)]
        for label, value, count, depth in counted:
            ticked = [typed for typed in chosen if isinstance(typed, str) and _spells(typed, label, value)]
            unlisted = [typed for typed in unlisted if typed not in ticked]
            if count or ticked or (is_capped and isinstance(field, Question)):
                values = tuple(typed for typed in chosen if typed not in ticked) if ticked else (*chosen, value)
                query = refining.with_values(self.search, facet.name, values)
                choices.append(Choice(label, value, Tally(count, is_capped), bool(ticked), query, depth))
        for typed in unlisted:
            query = refining.with_values(self.search, facet.name, tuple(value for value in chosen if value != typed))
            choices.append(Choice(typed, typed, None, True, query))
        return replace(facet, choices=tuple(choices))

    def _ranged(self, facet: Facet, field: Question | Column, example: str) -> Facet:
        limits = next(iter(refining.chosen_values(self.search, field)), Range())
        return replace(facet, limits=Range(limits, limits) if isinstance(limits, str) else limits, example=example)


def _spells(typed: str, label: str, value: str) -> bool:
    return typed.casefold() in (label.casefold(), value.casefold()) or slug(typed) == value


def _among(column: str, ids: list[int]) -> Func:
    """Quicker to build and to plan than a list of 10,000 parameters."""
    listed = Value("{" + ",".join(map(str, ids)) + "}")
    return Func(
        F(column), listed, template="%(expressions)s::bigint[])", arg_joiner=" = ANY(", output_field=BooleanField()
    )
