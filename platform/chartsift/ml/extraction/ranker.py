"""A log-linear model that picks among candidates, and is told only which candidates would have been right."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from chartsift.ml.extraction.features import MEANING, SLOTS, FeatureRows, scores_by_meaning
from chartsift.ml.extraction.priors import DENSE_COLUMN, PRIOR_MEAN, PRIOR_SPREAD
from chartsift.ml.extraction.tokens import Array


@dataclass(frozen=True, eq=False)
class RankingGroups:
    """Candidates, each in one contest. A contest's likelihood is the total chance of its right candidates."""

    rows: FeatureRows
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
        self.weights[: len(DENSE_COLUMN)] = PRIOR_MEAN
        self._shares: dict[int, _Share] = {}

    def forget(self, batch: int) -> None:
        if share := self._shares.pop(batch, None):
            precision, pull = self._belief(share.slots, batch)
            self.weights[share.slots] = pull / precision

    def _belief(self, slots: Array, without: int) -> tuple[Array, Array]:
        precision, pull = np.ones(SLOTS, np.float32), np.zeros(SLOTS, np.float32)
        precision[: len(DENSE_COLUMN)], pull[: len(DENSE_COLUMN)] = PRIOR_SPREAD**-2, PRIOR_MEAN * PRIOR_SPREAD**-2
        for batch, share in self._shares.items():
            if batch != without:
                precision[share.slots] += share.precision
                pull[share.slots] += share.pull
        return precision[slots].astype(float), pull[slots].astype(float)

    def fit(self, batch: int, contests: RankingGroups, steps: int) -> None:
        design = _Design(contests.rows)
        start = self.weights[design.slots].astype(float)
        self.forget(batch)
        precision, pull = self._belief(design.slots, batch)
        mean = pull / precision

        def curvature(weights: Array) -> Array:
            chance = _likelihood(design.scores(weights), contests)[2]
            return design.gather(chance * (1 - chance) * contests.weight[contests.contest], power=2)

        scale = (precision + curvature(start)) ** -0.5

        def loss(step: Array) -> tuple[float, Array]:
            weights = start + step * scale
            value, slope, _ = _likelihood(design.scores(weights), contests)
            gap = weights - mean
            return value + (precision * gap) @ gap / 2, (design.gather(slope) + precision * gap) * scale

        options = {"maxiter": steps, "maxcor": 5, "ftol": 1e-4}
        weights = start + scale * minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options).x
        added = curvature(weights)
        self._shares[batch] = _Share(design.slots, added, ((precision + added) * weights - pull).astype(np.float32))
        self.weights[design.slots] = weights


class _Design:
    """Rows as a matrix over just the slots that they use."""

    def __init__(self, rows: FeatureRows) -> None:
        present = rows.strengths != 0
        slots = rows.slots[present]
        column = np.zeros(SLOTS, np.int32)
        column[: MEANING.stop] = column[slots] = 1
        self.slots = np.flatnonzero(column != 0)
        column[self.slots] = np.arange(len(self.slots))
        ends = np.concatenate([[0], np.cumsum(present.sum(1))]).astype(np.int32)
        self._cues = csr_array((rows.strengths[present], column[slots], ends), (len(present), len(self.slots)))
        self._traits = rows.traits
        self._meanings = rows.meanings() if rows.words.size else None

    def scores(self, weights: Array) -> Array:
        weights = weights.astype(np.float32)
        scores = self._cues @ weights + self._traits @ weights[: len(DENSE_COLUMN)]
        if self._meanings:
            scores += scores_by_meaning(*self._meanings, weights)
        return scores

    def gather(self, by_row: Array, power: int = 1) -> Array:
        """For each slot, the sum over rows of `by_row` times the slot's entry to this power."""

        def raised(matrix: Any) -> Any:
            if power == 1:
                return matrix
            # scipy's own power would first sort every row.
            sparse = isinstance(matrix, csr_array)
            return (
                csr_array((matrix.data**power, matrix.indices, matrix.indptr), matrix.shape)
                if sparse
                else matrix**power
            )

        by_row = by_row.astype(np.float32)
        total = raised(self._cues).T @ by_row
        total[: len(DENSE_COLUMN)] = by_row @ raised(self._traits)
        if self._meanings:
            vectors, uses = map(raised, self._meanings)
            total[MEANING] = (vectors.T @ (uses.T @ by_row).reshape(len(vectors), -1)).ravel()
        return total


def _likelihood(scores: Array, contests: RankingGroups) -> tuple[float, Array, Array]:
    """The negative log likelihood, its slope by each score, and each candidate's chance."""
    contest, count = contests.contest, len(contests.weight)
    odds = np.exp((scores + contests.offset).clip(-200, 200), dtype=float)
    total = np.bincount(contest, odds, count) + contests.refusable
    right = np.bincount(contest, odds * contests.right, count)
    right[right == 0] = 1
    chance = odds / total[contest]
    slope = (chance - odds * contests.right / right[contest]) * contests.weight[contest]
    return float(contests.weight @ np.log(total / right)), slope, chance
