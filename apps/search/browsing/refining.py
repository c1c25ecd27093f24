"""Edits to a query's text, as the facets make them: AND across fields, OR within one."""

import copy

from chartsift.apps.annotation.models import Question
from chartsift.apps.search.language.columns import Column
from chartsift.apps.search.language.fields import Field
from chartsift.apps.search.language.scope import spans_documents
from chartsift.apps.search.language.syntax import (
    SAME_DOCUMENT,
    Condition,
    Node,
    Not,
    Range,
    Together,
    all_of,
    conjuncts,
    leaves,
    write,
)
from chartsift.apps.search.matching import Search


def for_filters(search: Search, *, of_patients: bool) -> Search:
    """Filters mean one document. Only a query that already looks across a patient's documents goes on doing so."""
    filtered = copy.copy(search)
    filtered.is_same_document |= not (of_patients and spans_documents(search.compiler, search.tree))
    return filtered


def with_other_scope(search: Search) -> str | None:
    """The query with `same:document` put in or taken out, if that could change which patients it finds."""
    if not spans_documents(search.compiler, search.tree):
        return None
    return write(search.tree if search.is_same_document else all_of([*conjuncts(search.tree), SAME_DOCUMENT]))


def own_part(search: Search, field: Field) -> Node | None:
    """The first part of the query that a field's facet could have written."""
    for part in conjuncts(search.tree):
        inner = part.part if isinstance(part, Not) and part.part == Condition(getattr(part.part, "name", "")) else part
        if isinstance(inner, Condition) and is_same(search.compiler.field(inner), field):
            return part
    return None


def is_same(one: Field, other: Field) -> bool:
    return one.name == other.name if isinstance(one, Column) and isinstance(other, Column) else one == other


def chosen_values(search: Search, field: Field) -> tuple[str | Range, ...]:
    part = own_part(search, field)
    return part.values if isinstance(part, Condition) else ()


def replaced(search: Search, old: Node | None, new: Node | None) -> str:
    parts = [new if part is old else part for part in conjuncts(search.tree)]
    return search.write(all_of(filter(None, parts if old else [*parts, new])))


def with_values(search: Search, name: str, values: tuple[str | Range, ...]) -> str:
    """With no values, the field's condition is dropped."""
    own = own_part(search, search.compiler.field(Condition(name)))
    return replaced(search, own, Condition(name, values) if values else None)


def with_ticked(search: Search, name: str, value: str, *, is_ticked: bool) -> str:
    """A name that starts with a minus leaves the value out."""
    if name.startswith("-"):
        part = Not(Condition(name[1:], (value,)))
        old = next((other for other in conjuncts(search.tree) if other == part), None)
        return replaced(search, old, part if is_ticked else None)
    chosen = chosen_values(search, search.compiler.field(Condition(name)))
    others = tuple(typed for typed in chosen if str(typed).casefold() != value.casefold())
    return with_values(search, name, (*others, value) if is_ticked else others)


def paired(search: Search) -> str | None:
    """The query with braces, if it names several questions of a repeating group that may hold in different rows."""
    groups: dict[str, list[Node]] = {}
    for part in conjuncts(search.tree):
        question = search.compiler.question_of(part) if isinstance(part, Condition) else None
        if question and question.group:
            groups.setdefault(question.group, []).append(part)
    for parts in groups.values():
        asked: list[Question | None] = [search.compiler.question_of(leaf) for part in parts for leaf, _ in leaves(part)]
        if len(set(asked)) == len(asked) > 1:
            others = (part for part in conjuncts(search.tree) if part not in parts)
            return search.write(all_of([*others, Together(all_of(parts))]))
    return None
