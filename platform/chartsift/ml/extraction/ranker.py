"""A log-linear ranker, trained on the marginal likelihood of the correct candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from chartsift.ml.extraction.features import EMBEDDING, SLOTS, FeatureRows, embedding_scores
from chartsift.ml.extraction.priors import DENSE_COLUMN, PRIOR_MEAN, PRIOR_SPREAD
from chartsift.ml.extraction.tokens import Array


@dataclass(frozen=True, eq=False)
class RankingGroups:
    """Candidates in groups. A group's likelihood is the total probability of its correct candidates."""

    rows: FeatureRows
    offset: Array
    """Added to the score, to correct for negative sampling."""
    group: Array
    right: Array
    weight: Array
    """For each group."""
    has_null_candidate: bool
    """Each group has one more candidate, which scores 0 and is correct when no other is."""


@dataclass(frozen=True, eq=False)
class _BatchFactor:
    slots: Array
    precision: Array
    weighted_mean: Array


class Ranker:
    """The Gaussian posterior of the weights is the prior times one factor for each batch.

    Refitting a batch replaces only its factor (as in expectation propagation, with a diagonal Laplace approximation),
    so the cost of an answer does not grow with the number of batches.
    """

    def __init__(self) -> None:
        self.weights = np.zeros(SLOTS, np.float32)
        self.weights[: len(DENSE_COLUMN)] = PRIOR_MEAN
        self._factors: dict[int, _BatchFactor] = {}

    def forget(self, batch: int) -> None:
        if factor := self._factors.pop(batch, None):
            precision, weighted_mean = self._posterior(factor.slots, batch)
            self.weights[factor.slots] = weighted_mean / precision

    def _posterior(self, slots: Array, without: int) -> tuple[Array, Array]:
        precision, weighted_mean = np.ones(SLOTS, np.float32), np.zeros(SLOTS, np.float32)
        precision[: len(DENSE_COLUMN)], weighted_mean[: len(DENSE_COLUMN)] = (
            PRIOR_SPREAD**-2,
            PRIOR_MEAN * PRIOR_SPREAD**-2,
        )
        for batch, factor in self._factors.items():
            if batch != without:
                precision[factor.slots] += factor.precision
                weighted_mean[factor.slots] += factor.weighted_mean
        return precision[slots].astype(float), weighted_mean[slots].astype(float)

    def fit(self, batch: int, groups: RankingGroups, steps: int) -> None:
        design = _Design(groups.rows)
        start = self.weights[design.slots].astype(float)
        self.forget(batch)
        precision, weighted_mean = self._posterior(design.slots, batch)
        mean = weighted_mean / precision

        def curvature(weights: Array) -> Array:
            probability = _likelihood(design.scores(weights), groups)[2]
            return design.gather(probability * (1 - probability) * groups.weight[groups.group], power=2)

        scale = (precision + curvature(start)) ** -0.5

        def loss(step: Array) -> tuple[float, Array]:
            weights = start + step * scale
            value, gradient, _ = _likelihood(design.scores(weights), groups)
            gap = weights - mean
            return value + (precision * gap) @ gap / 2, (design.gather(gradient) + precision * gap) * scale

        options = {"maxiter": steps, "maxcor": 5, "ftol": 1e-4}
        weights = start + scale * minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options).x
        added = curvature(weights)
        self._factors[batch] = _BatchFactor(
            design.slots, added, ((precision + added) * weights - weighted_mean).astype(np.float32)
        )
        self.weights[design.slots] = weights


class _Design:
    """Rows as a matrix over just the slots that they use."""

    def __init__(self, rows: FeatureRows) -> None:
        present = rows.scales != 0
        slots = rows.slots[present]
        column = np.zeros(SLOTS, np.int32)
        column[: EMBEDDING.stop] = column[slots] = 1
        self.slots = np.flatnonzero(column != 0)
        column[self.slots] = np.arange(len(self.slots))
        ends = np.concatenate([[0], np.cumsum(present.sum(1))]).astype(np.int32)
        self._sparse = csr_array((rows.scales[present], column[slots], ends), (len(present), len(self.slots)))
        self._dense = rows.dense
        self._embeddings = rows.embeddings() if rows.words.size else None

    def scores(self, weights: Array) -> Array:
        weights = weights.astype(np.float32)
        scores = self._sparse @ weights + self._dense @ weights[: len(DENSE_COLUMN)]
        if self._embeddings:
            scores += embedding_scores(*self._embeddings, weights)
        return scores

    def gather(self, by_row: Array, power: int = 1) -> Array:
        """For each slot, the sum over rows of `by_row` times the slot's entry to this power."""

        def raised(matrix: Any) -> Any:
            if power == 1:
                return matrix
            if not isinstance(matrix, csr_array):
                return matrix**power
            # SciPy's own power would first sort every row.
            return csr_array((matrix.data**power, matrix.indices, matrix.indptr), matrix.shape)

        by_row = by_row.astype(np.float32)
        total = raised(self._sparse).T @ by_row
        total[: len(DENSE_COLUMN)] = by_row @ raised(self._dense)
        if self._embeddings:
            vectors, uses = map(raised, self._embeddings)
            total[EMBEDDING] = (vectors.T @ (uses.T @ by_row).reshape(len(vectors), -1)).ravel()
        return total


def _likelihood(scores: Array, groups: RankingGroups) -> tuple[float, Array, Array]:
    """The negative log likelihood, its gradient by score, and each candidate's probability."""
    group, count = groups.group, len(groups.weight)
    odds = np.exp((scores + groups.offset).clip(-200, 200), dtype=float)
    total = np.bincount(group, odds, count) + groups.has_null_candidate
    right = np.bincount(group, odds * groups.right, count)
    right[right == 0] = 1
    probability = odds / total[group]
    gradient = (probability - odds * groups.right / right[group]) * groups.weight[group]
    return float(groups.weight @ np.log(total / right)), gradient, probability
