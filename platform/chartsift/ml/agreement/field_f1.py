"""Agreement on fields, where there is no fixed list of options to correct for chance: F1 of spans and of values."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from chartsift.ml.agreement.statistic import NO_OVERLAP, NOTHING_MARKED, Statistic, undefined
from chartsift.ml.protocol import label_key

Span = tuple[Any, ...]
"""Start and end, after anything that tells texts apart: (start, end) or (reading, start, end)."""
Annotations = Iterable[tuple[Hashable, Hashable, Collection[Any]]]


@dataclass(frozen=True)
class FieldAgreement:
    overall: Statistic
    pairs: dict[tuple[Any, Any], Statistic]


def value_f1(answers: Annotations) -> FieldAgreement:
    """From (item, rater, values). Letter case and spacing do not count."""
    return _f1(((item, rater, [label_key(value) for value in values]) for item, rater, values in answers), _identical)


def span_f1(answers: Annotations, *, exact: bool = True) -> FieldAgreement:
    """From (item, rater, spans). Unless `exact`, spans match if they overlap, each with at most one other."""
    return _f1(answers, _identical if exact else _overlapping)


def _f1(answers: Annotations, matches: Callable[[set[Any], set[Any]], int]) -> FieldAgreement:
    """F1 = 2 × matches / (the sum of both raters' annotations), over shared items. It is symmetric."""
    by_item: dict[Hashable, dict[Hashable, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for item, rater, marks in answers:
        by_item[item][rater].update(marks)
    totals: dict[tuple[Any, Any], list[int]] = defaultdict(lambda: [0, 0, 0])
    for marked in by_item.values():
        for first, second in combinations(sorted(marked, key=str), 2):
            total = totals[first, second]
            total[0] += matches(marked[first], marked[second])
            total[1] += len(marked[first]) + len(marked[second])
            total[2] += 1
    shared = sum(len(marked) > 1 for marked in by_item.values())
    overall = _f1_statistic(
        sum(total[0] for total in totals.values()), sum(total[1] for total in totals.values()), shared
    )
    return FieldAgreement(overall, {pair: _f1_statistic(*total) for pair, total in totals.items()})


def _f1_statistic(matches: int, marks: int, items: int) -> Statistic:
    return Statistic(2 * matches / marks, items) if marks else undefined(NOTHING_MARKED if items else NO_OVERLAP, items)


def _identical(first: set[Any], second: set[Any]) -> int:
    return len(first & second)


def _overlapping(first: set[Span], second: set[Span]) -> int:
    """The size of the largest one-to-one matching of overlapping spans."""
    from scipy.sparse import csgraph, csr_array  # Slow to import, and few pages need it.

    overlaps = [[a[:-2] == b[:-2] and a[-2] < b[-1] and b[-2] < a[-1] for b in second] for a in first]
    if min(len(first), len(second)) < 2:
        return int(any(map(any, overlaps)))
    return int((csgraph.maximum_bipartite_matching(csr_array(overlaps)) >= 0).sum())
