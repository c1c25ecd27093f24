"""A log-linear model that picks among candidates, and is told only which candidates would have been right."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from chartsift.apps.models.learning.fields.cues import SLOTS, Rows
from chartsift.apps.models.learning.fields.traits import PRIOR_MEAN, PRIOR_SPREAD, TRAIT
from chartsift.apps.models.learning.fields.words import Array


@dataclass(frozen=True, eq=False)
class Contests:
    """Candidates, each in one contest. A contest's likelihood is the total chance of its right candidates."""

    rows: Rows
    offset: Array
    """Added to a score, so that a sampled candidate stands for those left out."""
    contest: Array
    right: Array
    weight: Array
    """For each contest."""
    refusable: bool
    """Each contest has one more candidate, "no", which scores 0 and is right when no other is."""


@dataclass(frozen=True, eq=False)
class _Share:
    slots: Array
    precision: Array
    pull: Array


class Ranker:
    """Learns from batches. The Gaussian belief about the weights is the prior times one factor for each batch.

    Fitting a batch again replaces only its own factor (as in expectation propagation, with a diagonal Laplace
    approximation), so that the cost of an answer does not grow with the number of batches.
    """

    def __init__(self) -> None:
        self.weights = np.zeros(SLOTS, np.float32)
        self.weights[: len(TRAIT)] = PRIOR_MEAN
        self._shares: dict[int, _Share] = {}

    def forget(self, batch: int) -> None:
        if share := self._shares.pop(batch, None):
            precision, pull = self._belief(share.slots, batch)
            self.weights[share.slots] = pull / precision

    def _belief(self, slots: Array, without: int) -> tuple[Array, Array]:
        precision, pull = np.ones(SLOTS, np.float32), np.zeros(SLOTS, np.float32)
        precision[: len(TRAIT)], pull[: len(TRAIT)] = PRIOR_SPREAD**-2, PRIOR_MEAN * PRIOR_SPREAD**-2
        for batch, share in self._shares.items():
            if batch != without:
                precision[share.slots] += share.precision
                pull[share.slots] += share.pull
        return precision[slots].astype(float), pull[slots].astype(float)

    def fit(self, batch: int, contests: Contests, steps: int) -> None:
        slots, design = _design(contests.rows)
        start = self.weights[slots].astype(float)
        self.forget(batch)
        precision, pull = self._belief(slots, batch)
        mean, transposed = pull / precision, design.T

        def likelihood(weights: Array) -> tuple[float, Array, Array]:
            return _likelihood(design @ weights.astype(np.float32) + contests.offset, contests)

        def curvature(weights: Array) -> Array:
            chance = likelihood(weights)[2]
            return squares @ (chance * (1 - chance) * contests.weight[contests.contest]).astype(np.float32)

        squares = csr_array((design.data**2, design.indices, design.indptr), design.shape).T
        scale = (precision + curvature(start)) ** -0.5

        def loss(step: Array) -> tuple[float, Array]:
            weights = start + step * scale
            value, slope, _ = likelihood(weights)
            gap = weights - mean
            return value + (precision * gap) @ gap / 2, (
                transposed @ slope.astype(np.float32) + precision * gap
            ) * scale

        options = {"maxiter": steps, "maxcor": 5, "ftol": 1e-4}
        weights = start + scale * minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options).x
        added = curvature(weights)
        self._shares[batch] = _Share(slots, added, ((precision + added) * weights - pull).astype(np.float32))
        self.weights[slots] = weights


def _design(rows: Rows) -> tuple[Array, csr_array]:
    """The slots in use, and the rows as a matrix over just those."""
    count = len(rows.traits)
    values = np.hstack([rows.traits, rows.strengths])
    present = values != 0
    slots = np.hstack([np.broadcast_to(np.arange(len(TRAIT), dtype=np.int32), rows.traits.shape), rows.slots])[present]
    column = np.zeros(SLOTS, np.int32)
    column[slots] = 1
    used = np.flatnonzero(column != 0)
    column[used] = np.arange(len(used))
    ends = np.concatenate([[0], np.cumsum(present.sum(1))]).astype(np.int32)
    return used, csr_array((values[present], column[slots], ends), (count, len(used)))


def _likelihood(scores: Array, contests: Contests) -> tuple[float, Array, Array]:
    """The negative log likelihood, its slope by each score, and each candidate's chance."""
    contest, count = contests.contest, len(contests.weight)
    odds = np.exp(scores.clip(-200, 200), dtype=float)
    total = np.bincount(contest, odds, count) + contests.refusable
    right = np.bincount(contest, odds * contests.right, count)
    right[right == 0] = 1
    chance = odds / total[contest]
    slope = (chance - odds * contests.right / right[contest]) * contests.weight[contest]
    return float(contests.weight @ np.log(total / right)), slope, chance
