"""Calibrates confidences on earlier predictions, each made before its answer was known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from chartsift.ml.extraction.tokens import Array

_PRIOR_PRECISION = np.array([25.0, 4.0])
_LEAST, _MOST = 1e-6, 0.999
CalibrationPoint = tuple[float, bool]
"""A raw confidence, and whether the suggestion was right."""


@dataclass(frozen=True)
class PlattScaling:
    slope: float = 0.8
    shift: float = 0.0

    def __call__(self, probability: float) -> float:
        return float(expit(self.slope * logit(min(max(probability, _LEAST), _MOST)) + self.shift))


UNTRAINED = PlattScaling()
FOR_A_CHOICE = PlattScaling(0.68, 0.2)
"""A stated option outscores the others by far, and yet the text or the answer may be wrong."""
FOR_ONE_VALUE = PlattScaling(1.05, 1.2)
"""With few answers, the ranker leaves too much probability with a text's many other numbers and phrases."""


def _log_odds(probabilities: Array) -> Array:
    return logit(probabilities.clip(_LEAST, _MOST))


def calibrate(points: Sequence[CalibrationPoint], prior: PlattScaling = UNTRAINED) -> PlattScaling:
    probabilities, right = np.array(points, float).reshape(-1, 2).T
    design = np.stack([_log_odds(probabilities), np.ones(len(right))], 1)
    mean = np.array([prior.slope, prior.shift])
    weights = mean.copy()
    # This bound on the curvature makes every step an improvement.
    curvature = design.T @ design / 4 + np.diag(_PRIOR_PRECISION)
    for _ in range(30):
        gradient = design.T @ (expit(design @ weights) - right) + _PRIOR_PRECISION * (weights - mean)
        weights -= np.linalg.solve(curvature, gradient)
    return PlattScaling(max(0.1, float(weights[0])), float(weights[1]))
