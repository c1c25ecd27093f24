"""Agreement between two raters: Cohen's κ and the confusion matrix."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from chartsift.ml.agreement.confidence_intervals import kappa_with_interval
from chartsift.ml.agreement.ratings import Codes, Label, Numbers, Ratings, concatenated_ranges, count_keys, ranks
from chartsift.ml.agreement.statistic import NO_ORDER, Statistic, undefined, why_undefined

CELLS_PER_BATCH = 10_000


@dataclass(frozen=True)
class PairAgreement:
    raters: tuple[Any, Any]
    items: int
    observed: float
    """The share of their items on which the two agree."""
    kappa: Statistic
    linear: Statistic
    quadratic: Statistic


def pairwise_kappa(ratings: Ratings, order: Sequence[str] | None = None) -> list[PairAgreement]:
    """Every two raters who share an item. Weighted κ needs an `order` of the answers, unless they are numbers."""
    steps = ranks(ratings, order)
    width = len(ratings.values)
    found: list[PairAgreement] = []
    tables = _tables(ratings.overlap)
    # All pairs of a batch are computed at once. A crowd has thousands, too many for a scikit-learn call each.
    while batch := list(islice(tables, max(1, CELLS_PER_BATCH // max(1, width**2)))):
        raters, own_cells, own_counts = zip(*batch, strict=True)
        cells, columns = np.unique(np.concatenate(own_cells), return_inverse=True)
        counts = np.zeros((len(batch), len(cells)), int)
        counts[np.repeat(range(len(batch)), list(map(len, own_cells))), columns] = np.concatenate(own_counts)
        first, second = np.divmod(cells, width)
        items = counts.sum(axis=1).tolist()
        observed = (counts[:, first == second].sum(axis=1) / items).tolist()
        linear, quadratic = (
            [undefined(NO_ORDER, n) for n in items]
            if steps is None
            else _kappas(steps[first], steps[second], counts, power)
            for power in (1, 2)
        )
        unweighted = _kappas(first.astype(float), second.astype(float), counts, 0)
        found += map(PairAgreement, raters, items, observed, unweighted, linear, quadratic)
    return found


def confusion_matrix(
    ratings: Ratings, raters: tuple[Hashable, Hashable] | None = None
) -> dict[tuple[Label, Label], list[Any]]:
    """The items in each filled cell of one rater's answers (rows) against another's (columns).

    Without `raters`, the whole team's: an item is on the diagonal if all agree, and otherwise in both cells of every
    two answers that it was given.
    """
    if raters:
        first, second = (_answers_of(ratings, rater) for rater in raters)
        given = {item: [(value, second[item])] for item, value in first.items() if item in second}
    else:
        answers = defaultdict(list)
        for item, value in zip(*(codes.tolist() for codes in ratings.overlap.votes[:2]), strict=True):
            answers[item].append(value)
        given = {
            item: [(a, b) for a in values for b in values if a != b or len(values) == 1]
            for item, values in answers.items()
        }
    cells = defaultdict(list)
    for item, places in given.items():
        for row, column in places:
            cells[ratings.values[row], ratings.values[column]].append(ratings.items[item])
    return dict(cells)


def _answers_of(ratings: Ratings, rater: Hashable) -> dict[int, int]:
    theirs = ratings.rater == (ratings.raters.index(rater) if rater in ratings.raters else -1)
    return dict(zip(ratings.item[theirs].tolist(), ratings.value[theirs].tolist(), strict=True))


def _tables(ratings: Ratings) -> Iterator[tuple[tuple[Any, Any], Codes, Codes]]:
    """For each pair of raters, the filled cells of their table, numbered row by row, and the count in each."""
    width = len(ratings.values)
    ends = np.cumsum(ratings.sizes)[ratings.item]
    whose = ratings.rater * width * width + ratings.value
    by_rater = np.split(np.argsort(ratings.rater, kind="stable"), np.cumsum(np.bincount(ratings.rater))[:-1])
    for rater, own in enumerate(by_rater):
        later = ends[own] - own - 1
        if not later.any():
            continue
        keys = whose[concatenated_ranges(own + 1, later)] + np.repeat(ratings.value[own] * width, later)
        cells, counts = count_keys(keys, len(ratings.raters) * width * width)
        others, starts = np.unique(cells // (width * width), return_index=True)
        for other, start, end in zip(others, starts, [*starts[1:], len(cells)], strict=True):
            names = ratings.raters[rater], ratings.raters[other]
            yield names, cells[start:end] % (width * width), counts[start:end]


def _kappas(first: Numbers, second: Numbers, counts: Codes, power: int) -> list[Statistic]:
    """κ for each row of `counts`. `first` and `second` are the two answers of each cell."""
    points, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    rows, columns = np.split(codes, 2)
    items = counts.sum(axis=1).tolist()
    lowest = np.where(counts, np.minimum(rows, columns), len(points)).min(axis=1)
    highest = np.where(counts, np.maximum(rows, columns), -1).max(axis=1)
    statistics = [
        undefined(why_undefined(n, 1 + varies), n) for n, varies in zip(items, (lowest < highest).tolist(), strict=True)
    ]
    if defined := [at for at, statistic in enumerate(statistics) if not statistic.reason]:
        estimates = np.transpose(kappa_with_interval(points, rows, columns, counts[defined], power)).tolist()
        for at, (kappa, low, high) in zip(defined, estimates, strict=True):
            statistics[at] = Statistic(kappa, items[at], low, high)
    return statistics
