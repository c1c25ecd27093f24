"""The acquisition function for active learning: expected variance reduction over the pool.

Items are projected to a few dimensions, where a Bayesian linear model gives how much each candidate's label would
reduce the variance on a reference sample of the pool (Cohn, Ghahramani and Jordan 1996). With no labels this favours
the centre of a large cluster, and later whatever is unlike the labelled items. Uncertain items, and those that may
belong to a rare option, get more weight, both in the reference and as candidates.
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
    reference_moment: np.ndarray
    """The second moment of the reference sample, weighted by importance."""
    rarity: np.ndarray
    gain_scale: float = 1.0

    def priorities(self, tree: OptionTree, vectors: Sequence[FeatureVector], probabilities: np.ndarray) -> np.ndarray:
        """From 0 to 1. The reference's 90th percentile maps to 0.5, so priorities stay comparable after a refit."""
        gains = self._gains(_project(vectors, self.axes), _importance(tree, probabilities, self.rarity))
        return gains / (gains + self.gain_scale)

    def _gains(self, projections: np.ndarray, importance: np.ndarray) -> np.ndarray:
        covariances = projections @ self.covariance
        variance = (covariances * projections).sum(axis=1).clip(0)
        # The candidate's own variance counts too, so that an outlier is not ignored.
        reduction = ((covariances @ self.reference_moment) * covariances).sum(axis=1).clip(0) + importance * variance**2
        return importance * reduction / (variance + _NOISE)


def principal_axes(reference: Sequence[FeatureVector]) -> np.ndarray:
    dense = dense_matrix(reference)
    count = min(_DIMENSIONS, *dense.shape)
    return randomized_svd(dense, count, random_state=0)[2].T if count else np.empty((dense.shape[1], 0))


def fit_acquisition(
    tree: OptionTree,
    axes: np.ndarray,
    answered: Sequence[FeatureVector],
    labels: np.ndarray,
    reference: Sequence[FeatureVector],
    probabilities: np.ndarray,
) -> AcquisitionFunction:
    answered_projections, projections = _project(answered, axes), _project(reference, axes)
    covariance = np.linalg.inv(
        np.eye(answered_projections.shape[1]) + answered_projections.T @ answered_projections / _NOISE
    )
    counts = labels.sum(axis=0) + 1
    rarity = (counts.max() / counts) ** _RARITY_POWER * tree.is_leaf
    importance = _importance(tree, probabilities, rarity)
    function = AcquisitionFunction(axes, covariance, (projections.T * importance) @ projections, rarity)
    return replace(function, gain_scale=max(float(np.quantile(function._gains(projections, importance), 0.9)), 1e-12))


def _project(vectors: Sequence[FeatureVector], axes: np.ndarray) -> np.ndarray:
    projected = dense_matrix(vectors).reshape(len(vectors), len(axes)) @ axes
    return l2_normalise(np.column_stack([projected, np.full(len(vectors), _INTERCEPT)]))


def _importance(tree: OptionTree, probabilities: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    return tree.uncertainty(probabilities) * (probabilities @ rarity) / (probabilities @ tree.is_leaf)
