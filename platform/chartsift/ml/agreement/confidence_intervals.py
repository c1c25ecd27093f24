"""Cohen's κ and its 95% interval.

κ = 1 − observed / chance disagreement, where two different answers disagree by |a − b| ** power (Cohen 1968).

The usual interval, κ ± 1.96 standard errors, is too narrow when a finding or a disagreement is rare, because the
standard error shrinks with the very counts that are missing. This one is built as Clopper and Pearson's is for a
proportion. The lower bound comes from the table with one more disagreement, and the upper bound from the table with one
more agreement on the rarest answer. Each is a quantile of the beta distribution on [−1, 1] that is fitted to that
table's κ and variance (Fleiss, Cohen and Everitt 1969). `benchmarks/kappa_intervals.py` measures the coverage.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chartsift.ml.agreement.ratings import Codes, Numbers

TAIL = 0.025
TINY = 1e-9


def kappa_with_interval(
    points: Numbers, rows: Codes, columns: Codes, counts: Codes, power: int
) -> tuple[Numbers, Numbers, Numbers]:
    """κ, its lower bound and its upper bound, for each row of `counts`: a table with two answers or more.

    `points` are the answers' places on the scale, sorted. `rows` and `columns` index them for each cell.
    """
    from scipy.special import betaincinv  # Slow to import, and few pages need it.

    shares = counts / counts.sum(axis=1, keepdims=True)
    first, second = (_marginal(codes, shares, len(points)) for codes in (rows, columns))
    pooled = (first + second) / 2
    is_used, remoteness = pooled > 0, _mean_distance(points, pooled, power)
    rarest = np.where(is_used, remoteness, -1).argmax(axis=1)
    if power:
        a, b = is_used.argmax(axis=1), len(points) - 1 - is_used[:, ::-1].argmax(axis=1)
    else:
        a, b = np.argsort(pooled, axis=1, kind="stable")[:, -2:].T
    # The added disagreement is between a and b: the ends of the scale, or else the two commonest answers. It goes
    # half in each direction, and is scaled to the distance of an average disagreement.
    average = (pooled * remoteness).sum(axis=1) / (1 - (pooled**2).sum(axis=1))
    added = np.zeros((3, len(counts), 3))  # Three more cells, for the estimate and for each bound.
    added[1, :, :2] = (average / np.abs(points[a] - points[b]) ** power)[:, None] / 2
    added[2, :, 2] = 1

    def extended(cells: Codes, more: NDArray[Any]) -> NDArray[Any]:
        shape = (3, len(counts), -1)
        parts = [np.broadcast_to(part, (*shape[:2], part.shape[-1])) for part in (cells, more)]
        return np.concatenate(parts, axis=2).reshape(3 * len(counts), -1)

    kappa, variance = (
        figure.reshape(3, -1)
        for figure in kappa_and_variance(
            points,
            extended(rows, np.stack([a, b, rarest], axis=1)),
            extended(columns, np.stack([b, a, rarest], axis=1)),
            extended(counts, added),
            power,
        )
    )
    mean = np.clip((1 + kappa[1:]) / 2, TINY, 1 - TINY)
    size = mean * (1 - mean) / np.maximum(variance[1:] / 4, TINY**2)
    low, high = 2 * betaincinv(mean * size, (1 - mean) * size, [[TAIL], [1 - TAIL]]) - 1
    return kappa[0], np.minimum(low, kappa[0]), np.maximum(high, kappa[0])


def kappa_and_variance(
    points: Numbers, rows: Codes, columns: Codes, counts: Numbers, power: int
) -> tuple[Numbers, Numbers]:
    """Each table's κ, and its large-sample variance."""
    items = counts.sum(axis=1, keepdims=True)
    shares, table = counts / items, np.arange(len(counts))[:, None]

    def mean(values: Numbers) -> Numbers:
        return (shares * values).sum(axis=1, keepdims=True)

    from_row = _mean_distance(points, _marginal(columns, shares, len(points)), power)[table, rows]
    from_column = _mean_distance(points, _marginal(rows, shares, len(points)), power)[table, columns]
    distance = (rows != columns) * np.abs(points[rows] - points[columns]) ** power
    chance = mean(from_row)
    ratio = mean(distance) / chance
    influence = (distance - ratio * (from_row + from_column)) / chance
    return 1 - ratio, mean((influence - mean(influence)) ** 2) / items


def _marginal(codes: Codes, shares: Numbers, width: int) -> Numbers:
    keys = np.arange(len(shares))[:, None] * width + codes
    return np.bincount(keys.ravel(), shares.ravel(), len(shares) * width).reshape(-1, width).astype(float)


def _mean_distance(points: Numbers, shares: Numbers, power: int) -> Numbers:
    """From each of the sorted points to one drawn by `shares`, without building the square table of distances."""
    if power == 0:
        return 1 - shares
    mean = (shares @ points)[:, None]
    if power == 1:
        return points * (2 * shares.cumsum(axis=1) - 1) + mean - 2 * (shares * points).cumsum(axis=1)
    squares = (points - mean) ** 2
    return squares + (shares * squares).sum(axis=1, keepdims=True)
