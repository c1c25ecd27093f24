"""Compiles a query's syntax tree to a Django `Q` on documents or on patients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import Exists, OuterRef, Q

from chartsift.apps.annotation.form import Form
from chartsift.apps.annotation.models import Fact, Kind, Level, Question
from chartsift.apps.documents.models import DocumentQuerySet
from chartsift.apps.search.index.lookup import ExpandedTerm, expand_finding, expand_term
from chartsift.apps.search.query import facts
from chartsift.apps.search.query.columns import BuiltinField
from chartsift.apps.search.query.comparisons import any_of
from chartsift.apps.search.query.fields import Qualifier, QueryField, field_named
from chartsift.apps.search.query.syntax import (
    CHANGE_MODES,
    And,
    Braces,
    Condition,
    Leaf,
    Node,
    Not,
    Or,
    QueryError,
    TextTerm,
    conjuncts,
    leaves,
)
from chartsift.errors import UserError


@dataclass(frozen=True)
class _Scope:
    among: DocumentQuerySet | None = None
    """Set while the condition is on a patient: the documents in which each leaf may hold."""
    row: dict[str, Any] | None = None
    """Set inside braces: how a fact is joined to the page or the row of a group."""
    qualifier: Q = field(default_factory=Q)
    is_wanted: bool = True
    """False if negated since the qualifier was set."""
    is_negated: bool = False


class Compiler:
    """It caches word and field lookups, so keep it for one request."""

    def __init__(self, project_id: int, form: Form) -> None:
        self.project_id, self.form = project_id, form
        self._fields: dict[str, QueryField] = {}
        self._expanded: dict[TextTerm, ExpandedTerm] = {}

    def on_documents(self, node: Node) -> Q:
        return self._compile(node, _Scope())

    def on_patients(self, node: Node, documents: DocumentQuerySet) -> Q:
        return self._compile(node, _Scope(among=documents.filter(patient=OuterRef("pk"))))

    def field(self, condition: Condition) -> QueryField:
        if condition.name not in self._fields:
            with errors_at(condition):
                self._fields[condition.name] = field_named(self.project_id, self.form, condition.name)
        return self._fields[condition.name]

    def expand(self, words: TextTerm) -> ExpandedTerm:
        if words not in self._expanded:
            question = self.form.question(words.text.casefold()) if words.mode in CHANGE_MODES else None
            if question and question.kind == Kind.FINDING:
                self._expanded[words] = expand_finding(self.project_id, words, question.terms or [question.name])
            else:
                self._expanded[words] = expand_term(self.project_id, words)
        return self._expanded[words]

    def fact_test(self, condition: Condition, *, is_negated: bool = False) -> Q:
        """A `Q` on `Fact`, for a condition on a question or a qualifier.

        One that will be negated also takes the bounds that may meet it, so that neither side finds them.
        """
        named = self.field(condition)
        with errors_at(condition):
            if isinstance(named, Question):
                return Q(question=named.pk) & facts.has_value(self.form, named, condition.values, or_maybe=is_negated)
            assert isinstance(named, Qualifier)
            asked = Q(question=named.question.pk) if named.question else Q()
            if named.question and named.name == facts.MAYBE:
                return asked & facts.maybe_has_value(self.form, named.question, condition.values)
            return asked & facts.QUALIFIERS[named.name](condition.values)

    def place_of(self, node: Node) -> tuple[str, str] | None:
        """The level and group that all of a node's questions share, if a document can hold several of those."""
        places = {(q.level, q.group) if (q := self.question_of(leaf)) else None for leaf, _ in leaves(node)}
        place = places.pop() if len(places) == 1 else None
        return place if place and (place[1] or place[0] == Level.PAGE) else None

    def question_of(self, leaf: Leaf) -> Question | None:
        named = self.field(leaf) if isinstance(leaf, Condition) else None
        return named.question if isinstance(named, Qualifier) else named if isinstance(named, Question) else None

    def undecided(self, node: Node) -> dict[Question, list[Condition]]:
        """For each number that the node compares, the conditions that find its undecided bounds and ranges."""
        found = defaultdict(list)
        for leaf, _ in leaves(node):
            named = self.field(leaf) if isinstance(leaf, Condition) else None
            if (
                isinstance(leaf, Condition)
                and leaf.values
                and isinstance(named, Question)
                and named.kind == Kind.NUMBER
            ):
                found[named].append(Condition(f"{named.key}.{facts.MAYBE}", leaf.values))
        return found

    def qualifiers_among(self, parts: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(part for part in parts if all(self._is_qualifier(leaf) for leaf, _ in leaves(part)))

    def asks_for_values(self, node: Node) -> bool:
        return any(is_wanted and self.question_of(leaf) for leaf, is_wanted in leaves(node))

    def _compile(self, node: Node, scope: _Scope) -> Q:
        match node:
            case And(parts):
                parts, scope = self._qualified(parts, scope)
                return Q(*(self._compile(part, scope) for part in parts))
            case Or(parts):
                return any_of(self._compile(part, scope) for part in parts)
            case Not(part):
                return ~self._compile(
                    part, replace(scope, is_wanted=not scope.is_wanted, is_negated=not scope.is_negated)
                )
        if scope.among is not None:
            return Q(Exists(scope.among.filter(self._compile(node, replace(scope, among=None)))))
        if isinstance(node, Braces):
            return self._together(node.part, scope)
        if isinstance(node, TextTerm):
            return self.expand(node).condition()
        if isinstance(named := self.field(node), BuiltinField):
            with errors_at(node):
                return named.condition(self.project_id, node.values)
        question = self.question_of(node)
        test = self.fact_test(node, is_negated=scope.is_negated)
        test &= scope.qualifier if scope.is_wanted and question else Q()
        return Q(Exists(Fact.objects.filter(test, **(scope.row or _join_to(question.level if question else "")))))

    def _qualified(self, parts: tuple[Node, ...], scope: _Scope) -> tuple[tuple[Node, ...], _Scope]:
        """`source` and `confidence` restrict the question conditions beside them, if there are any."""
        qualifiers = self.qualifiers_among(parts)
        if not qualifiers or not self.asks_for_values(And(parts)):
            return parts, scope
        inherited = scope.qualifier if scope.is_wanted else Q()
        qualifier = inherited & self.on_fact(And(qualifiers))
        rest = tuple(part for part in parts if part not in qualifiers)
        return rest, replace(scope, qualifier=qualifier, is_wanted=True)

    def _is_qualifier(self, leaf: Leaf) -> bool:
        return isinstance(leaf, Condition) and isinstance(named := self.field(leaf), Qualifier) and not named.question

    def on_fact(self, node: Node) -> Q:
        """A `Q` on `Fact`, for a node that holds only qualifiers."""
        match node:
            case And(parts):
                return Q(*map(self.on_fact, parts))
            case Or(parts):
                return any_of(map(self.on_fact, parts))
            case Not(part):
                return ~self.on_fact(part)
            case Braces(part):
                return self.on_fact(part)
        assert isinstance(node, Condition)
        return self.fact_test(node)

    def _together(self, node: Node, scope: _Scope) -> Q:
        if scope.row:
            return self._compile(node, scope)
        parts, scope = self._qualified(conjuncts(node), scope)
        by_place: dict[tuple[str, str] | None, list[Node]] = defaultdict(list)
        for part in parts:
            by_place[self.place_of(part)].append(part)
        found = Q()
        for place, paired in by_place.items():
            if place is None:
                found &= Q(*(self._compile(part, scope) for part in paired))
                continue
            level, group = place
            row = {"subject": OuterRef("subject")} | ({"row": OuterRef("row")} if group else {})
            asked = [
                question.pk for question in self.form.questions.values() if (question.level, question.group) == place
            ]
            tests = (self._compile(part, replace(scope, row=row)) for part in paired)
            found &= Q(Exists(Fact.objects.filter(*tests, question__in=asked, **_join_to(level))))
        return found


def _join_to(level: str) -> dict[str, OuterRef]:
    return {"subject__patient": OuterRef("patient")} if level == Level.PATIENT else {"document": OuterRef("pk")}


@contextmanager
def errors_at(leaf: Leaf) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise QueryError(str(error), leaf.at) from error
