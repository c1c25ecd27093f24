"""How much an answer would teach about the rest of the pool.

Items are sketched in a few dimensions, where a Bayesian linear model says how much each candidate's answer would
shrink the variance at a reference sample of the pool (Cohn, Ghahramani and Jordan 1996). Before any answer, that
favours the middle of a large cluster; afterwards, whatever is unlike the answered items. Doubtful items, and those
that may be of a rare option, count for more, both in the reference and as candidates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from chartsift.ml.classification.feature_space import FeatureVector, dense_matrix
from chartsift.ml.classification.matrices import l2_normalise
from chartsift.ml.classification.option_tree import OptionTree

REFERENCE_SIZE = 600

_DIMENSIONS = 48
_NOISE = 0.05
_INTERCEPT = 0.3
_RARITY_POWER = 0.25


@dataclass(frozen=True, eq=False)
class AcquisitionFunction:
    axes: np.ndarray
    covariance: np.ndarray
    wanted: np.ndarray
    """The second moment of the reference sample, weighted by interest."""
    rarity: np.ndarray
    high_gain: float = 1.0

    def priorities(self, tree: OptionTree, points: Sequence[FeatureVector], chances: np.ndarray) -> np.ndarray:
        """From 0 to 1. A half is what the best tenth of the reference reaches, so the scale outlasts a refit."""
        gains = self._gains(_project(points, self.axes), _importance(tree, chances, self.rarity))
        return gains / (gains + self.high_gain)

    def _gains(self, sketches: np.ndarray, interest: np.ndarray) -> np.ndarray:
        spread = sketches @ self.covariance
        variance = (spread * sketches).sum(axis=1).clip(0)
        # A candidate also counts for itself, so that one unlike the whole reference is not passed over.
        taught = ((spread @ self.wanted) * spread).sum(axis=1).clip(0) + interest * variance**2
        return interest * taught / (variance + _NOISE)


def principal_axes(reference: Sequence[FeatureVector]) -> np.ndarray:
    dense = dense_matrix(reference)
    count = min(_DIMENSIONS, *dense.shape)
    return randomized_svd(dense, count, random_state=0)[2].T if count else np.empty((dense.shape[1], 0))


def fit_acquisition(
    tree: OptionTree,
    axes: np.ndarray,
    answered: Sequence[FeatureVector],
    named: np.ndarray,
    reference: Sequence[FeatureVector],
    chances: np.ndarray,
) -> AcquisitionFunction:
    known, sketches = _project(answered, axes), _project(reference, axes)
    covariance = np.linalg.inv(np.eye(known.shape[1]) + known.T @ known / _NOISE)
    counts = named.sum(axis=0) + 1
    rarity = (counts.max() / counts) ** _RARITY_POWER * tree.is_leaf
    interest = _importance(tree, chances, rarity)
    survey = AcquisitionFunction(axes, covariance, (sketches.T * interest) @ sketches, rarity)
    return replace(survey, high_gain=max(float(np.quantile(survey._gains(sketches, interest), 0.9)), 1e-12))


def _project(points: Sequence[FeatureVector], axes: np.ndarray) -> np.ndarray:
    placed = dense_matrix(points).reshape(len(points), len(axes)) @ axes
    return l2_normalise(np.column_stack([placed, np.full(len(points), _INTERCEPT)]))


def _importance(tree: OptionTree, chances: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    return tree.doubt(chances) * (chances @ rarity) / (chances @ tree.is_leaf)
