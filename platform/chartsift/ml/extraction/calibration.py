"""Confidences put right by how earlier suggestions fared, each made before its answer was known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from chartsift.ml.extraction.tokens import Array

_PRIOR = np.array([0.8, 0.0])
_PRIOR_PRECISION = np.array([25.0, 4.0])
CalibrationPoint = tuple[float, bool]
"""A raw confidence, and whether the suggestion was right."""


@dataclass(frozen=True)
class PlattScaling:
    """Platt's scaling."""

    slope: float = float(_PRIOR[0])
    shift: float = float(_PRIOR[1])

    def __call__(self, chance: float) -> float:
        return float(expit(self.slope * _log_odds(np.asarray(chance)) + self.shift))


def _log_odds(chances: Array) -> Array:
    return logit(chances.clip(1e-6, 0.999))


def calibrate(trials: Sequence[CalibrationPoint]) -> PlattScaling:
    chances, right = np.array(trials, float).reshape(-1, 2).T
    design = np.stack([_log_odds(chances), np.ones(len(right))], 1)
    weights = _PRIOR.copy()
    # This bound on the curvature makes every step an improvement.
    curvature = design.T @ design / 4 + np.diag(_PRIOR_PRECISION)
    for _ in range(30):
        slope = design.T @ (expit(design @ weights) - right) + _PRIOR_PRECISION * (weights - _PRIOR)
        weights -= np.linalg.solve(curvature, slope)
    return PlattScaling(max(0.1, float(weights[0])), float(weights[1]))
