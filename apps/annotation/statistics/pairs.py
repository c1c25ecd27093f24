"""Agreement between two raters: Cohen's κ, and where their answers part."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chartsift.apps.annotation.statistics.figures import NO_ORDER, Figure, undefined, why_undefined
from chartsift.apps.annotation.statistics.ratings import Codes, Numbers, Ratings, Value, label, ranks, runs, tally

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Pair:
    raters: tuple[Any, Any]
    items: int
    observed: float
    """The share of their items on which the two agree."""
    kappa: Figure
    linear: Figure
    quadratic: Figure


@dataclass(frozen=True)
class Confusion:
    values: list[Value]
    cells: dict[tuple[Value, Value], list[Any]]
    """The items of each cell that has any."""


def pairs(ratings: Ratings, order: Sequence[str] | None = None) -> list[Pair]:
    """Every two raters who share an item. Weighted κ needs an `order` of the answers, unless they are numbers."""
    steps = ranks(ratings, order)
    found = []
    for raters, first, second, counts in _tables(ratings.overlap):
        items = int(counts.sum())
        linear, quadratic = (
            undefined(NO_ORDER, items) if steps is None else _kappa(steps[first], steps[second], counts, power)
            for power in (1, 2)
        )
        plain = _kappa(first.astype(float), second.astype(float), counts, 0)
        found.append(Pair(raters, items, float(counts[first == second].sum() / items), plain, linear, quadratic))
    return found


def confusion(ratings: Ratings, raters: tuple[Hashable, Hashable] | None = None) -> Confusion:
    """One rater's answers (rows) against another's (columns).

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
    return Confusion(sorted({value for cell in cells for value in cell}, key=label), dict(cells))


def _answers_of(ratings: Ratings, rater: Hashable) -> dict[int, int]:
    theirs = ratings.rater == (ratings.raters.index(rater) if rater in ratings.raters else -1)
    return dict(zip(ratings.item[theirs].tolist(), ratings.value[theirs].tolist(), strict=True))


def _tables(ratings: Ratings) -> Iterator[tuple[tuple[Any, Any], Codes, Codes, Codes]]:
    """For each pair of raters, the filled cells of their table: one's value, the other's, and the count."""
    width = len(ratings.values)
    ends = np.cumsum(ratings.sizes)[ratings.item]
    whose = ratings.rater * width * width + ratings.value
    by_rater = np.split(np.argsort(ratings.rater, kind="stable"), np.cumsum(np.bincount(ratings.rater))[:-1])
    for rater, own in enumerate(by_rater):
        later = ends[own] - own - 1
        if not later.any():
            continue
        keys = whose[runs(own + 1, later)] + np.repeat(ratings.value[own] * width, later)
        cells, counts = tally(keys, len(ratings.raters) * width * width)
        others, starts = np.unique(cells // (width * width), return_index=True)
        for other, start, end in zip(others, starts, [*starts[1:], len(cells)], strict=True):
            own_cells = cells[start:end]
            names = ratings.raters[rater], ratings.raters[other]
            yield names, own_cells // width % width, own_cells % width, counts[start:end]


def _kappa(first: Numbers, second: Numbers, counts: Codes, power: int) -> Figure:
    """κ = 1 − observed / chance disagreement, where two different answers disagree by |a − b| ** power (Cohen 1968).

    The interval uses the variance of Fleiss, Cohen and Everitt (1969). That variance is zero under perfect agreement,
    which a few items cannot prove, so there the exact binomial bound on an unseen disagreement takes its place.
    """
    items = int(counts.sum())
    points, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    if reason := why_undefined(items, len(points)):
        return undefined(reason, items)
    rows, columns, shares = codes[: len(first)], codes[len(first) :], counts / items
    from_row = _mean_distance(points, columns, shares, power)[rows]
    from_column = _mean_distance(points, rows, shares, power)[columns]
    distance = (first != second) * np.abs(first - second) ** power
    chance = shares @ from_row
    ratio = shares @ distance / chance
    influence = (distance - ratio * (from_row + from_column)) / chance
    variance = shares @ (influence - shares @ influence) ** 2 / items
    unseen = (1 - 0.025 ** (1 / items)) * (points[-1] - points[0]) ** power / chance
    margin = Z_95 * variance**0.5 if variance > 1e-20 else unseen
    kappa = float(1 - ratio)
    return Figure(kappa, items, max(-1.0, float(kappa - margin)), min(1.0, float(kappa + margin)))


def _mean_distance(points: Numbers, codes: Codes, weights: Numbers, power: int) -> Numbers:
    """From each of the sorted points to one drawn by weight, without building the square table of distances."""
    shares = np.bincount(codes, weights, len(points)).astype(float)
    if power == 0:
        return 1 - shares
    mean = shares @ points
    if power == 1:
        return points * (2 * np.cumsum(shares) - 1) + mean - 2 * np.cumsum(shares * points)
    return (points - mean) ** 2 + shares @ (points - mean) ** 2
