"""Applies the filters beside the results by editing the query: AND across fields, OR within one."""

import copy
import re

from chartsift.apps.annotation.models import Question
from chartsift.apps.search.engine import Search
from chartsift.apps.search.query.columns import BuiltinField
from chartsift.apps.search.query.fields import QueryField
from chartsift.apps.search.query.same_document import spans_documents
from chartsift.apps.search.query.syntax import (
    SAME_DOCUMENT,
    Braces,
    Condition,
    Node,
    Not,
    Range,
    all_of,
    conjuncts,
    format_query,
    leaves,
)

# In a range filter's From and To boxes, an exclusive end is written >65 or <80.
_LOW = re.compile(r"(?:>=|≥|(>))?\s*(.*?)\+?", re.DOTALL)
_HIGH = re.compile(r"(?:<=|≤|(<))?\s*(.*)", re.DOTALL)


def for_filters(search: Search, *, of_patients: bool) -> Search:
    """Filters apply to one document, unless the query already spans several documents of a patient."""
    filtered = copy.copy(search)
    filtered.is_same_document |= not (of_patients and spans_documents(search.compiler, search.tree))
    return filtered


def with_other_scope(search: Search) -> str | None:
    """The query with `same:document` put in or taken out, if that could change which patients it finds."""
    if not spans_documents(search.compiler, search.tree):
        return None
    return format_query(search.tree if search.is_same_document else all_of([*conjuncts(search.tree), SAME_DOCUMENT]))


def filter_condition(search: Search, field: QueryField) -> Node | None:
    """The first part of the query that a field's facet could have written."""
    for part in conjuncts(search.tree):
        inner = part.part if isinstance(part, Not) and part.part == Condition(getattr(part.part, "name", "")) else part
        if isinstance(inner, Condition) and is_same(search.compiler.field(inner), field):
            return part
    return None


def is_same(one: QueryField, other: QueryField) -> bool:
    return one.name == other.name if isinstance(one, BuiltinField) and isinstance(other, BuiltinField) else one == other


def chosen_values(search: Search, field: QueryField) -> tuple[str | Range, ...]:
    part = filter_condition(search, field)
    return part.values if isinstance(part, Condition) else ()


def replaced(search: Search, old: Node | None, new: Node | None) -> str:
    parts = [new if part is old else part for part in conjuncts(search.tree)]
    return search.format(all_of(filter(None, parts if old else [*parts, new])))


def with_values(search: Search, name: str, values: tuple[str | Range, ...]) -> str:
    """With no values, the field's condition is dropped."""
    own = filter_condition(search, search.compiler.field(Condition(name)))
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


def with_braces(search: Search) -> str | None:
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
            return search.format(all_of([*others, Braces(all_of(parts))]))
    return None


def shown_ends(search: Search, field: QueryField) -> Range:
    return _read_range(search, field)[0]


def with_ends(search: Search, name: str, low: str, high: str) -> str:
    """The query with these ends in place of those that were shown."""
    field = search.compiler.field(Condition(name))
    old, new = _read_range(search, field)[1], _range_conditions(name, low, high)
    parts: list[Node] = []
    for part in conjuncts(search.tree):
        is_lack = new and part == Not(Condition(name))
        parts += new if old and part is old[0] else [] if part in old or is_lack else [part]
    return search.format(all_of(parts if old else parts + new))


def _range_conditions(name: str, low: str, high: str) -> list[Node]:
    first, last = _LOW.fullmatch(low.strip()), _HIGH.fullmatch(high.strip())
    assert first
    assert last
    if first[1] or last[1]:
        ranges = [Range(first[2], "", bool(first[1])), Range("", last[2], bool(last[1]))]
    else:
        ranges = [Range(first[2], last[2])]
    return [Condition(name, (ends,)) for ends in ranges if ends.low or ends.high]


def _read_range(search: Search, field: QueryField) -> tuple[Range, list[Node]]:
    """The ends, and the parts of the query that give them. A part that the boxes cannot show is left alone."""
    low = high = ""
    parts: list[Node] = []
    for part in conjuncts(search.tree):
        if isinstance(part, Condition) and len(part.values) == 1 and is_same(search.compiler.field(part), field):
            [value] = part.values
            ends = Range(value, value) if isinstance(value, str) else value
            if not (low and ends.low) and not (high and ends.high):
                low = low or (ends.low and ">" * ends.is_strict + ends.low)
                high = high or (ends.high and "<" * ends.is_strict + ends.high)
                parts.append(part)
    return Range(low, high), parts
