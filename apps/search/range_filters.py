"""The From and To boxes of a filter. An exclusive end is written >65 or <80."""

import re

from chartsift.apps.search.engine import Search
from chartsift.apps.search.filters import is_same
from chartsift.apps.search.query.fields import QueryField
from chartsift.apps.search.query.syntax import Condition, Node, Not, Range, all_of, conjuncts

_LOW = re.compile(r"(?:>=|≥|(>))?\s*(.*?)\+?", re.DOTALL)
_HIGH = re.compile(r"(?:<=|≤|(<))?\s*(.*)", re.DOTALL)


def shown_ends(search: Search, field: QueryField) -> Range:
    return _read(search, field)[0]


def with_ends(search: Search, name: str, low: str, high: str) -> str:
    """The query with these ends in place of those that were shown."""
    field = search.compiler.field(Condition(name))
    old, new = _read(search, field)[1], _conditions(name, low, high)
    parts: list[Node] = []
    for part in conjuncts(search.tree):
        is_lack = new and part == Not(Condition(name))
        parts += new if old and part is old[0] else [] if part in old or is_lack else [part]
    return search.format(all_of(parts if old else parts + new))


def _conditions(name: str, low: str, high: str) -> list[Node]:
    first, last = _LOW.fullmatch(low.strip()), _HIGH.fullmatch(high.strip())
    assert first
    assert last
    if first[1] or last[1]:
        ranges = [Range(first[2], "", bool(first[1])), Range("", last[2], bool(last[1]))]
    else:
        ranges = [Range(first[2], last[2])]
    return [Condition(name, (ends,)) for ends in ranges if ends.low or ends.high]


def _read(search: Search, field: QueryField) -> tuple[Range, list[Node]]:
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
