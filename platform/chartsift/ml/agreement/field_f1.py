"""Agreement on fields, where there is no fixed list of options to correct for chance: F1 of spans and of values."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from chartsift.ml.agreement.ratings import label_key
from chartsift.ml.agreement.statistic import NO_OVERLAP, NOTHING_MARKED, Statistic, undefined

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
    """F1 = 2 × matches / (one's marks + the other's), summed over shared items. It favours neither rater."""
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
    """The most one-to-one matches: the span that ends first takes the partner that ends first."""
    waiting = sorted((span[:-2], span[-1], span[-2], side) for side in (0, 1) for span in (first, second)[side])
    taken: set[int] = set()
    for at, (text, end, _, side) in enumerate(waiting):
        if at in taken:
            continue
        for later in range(at + 1, len(waiting)):
            other_text, _, other_start, other_side = waiting[later]
            if other_text != text:
                break
            if other_side != side and other_start < end and later not in taken:
                taken.add(later)
                break
    return len(taken)
