"""From the members' scores to probabilities that mean what they say."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from chartsift.ml.classification.option_tree import OptionTree

# What is believed before any answer has been held out, and how loosely: the log of the sharpness, the log odds of the
# keyword member's share, and the offset.
_PRIOR = np.array([np.log(3.0), -0.8, 0.0])
_PRIOR_STD = np.array([0.4, 0.4, 1.0])


@dataclass(frozen=True)
class EnsembleCalibration:
    broad: float
    keyword: float
    offset: float

    def chances(self, tree: OptionTree, scores: np.ndarray, answers: int) -> np.ndarray:
        logits = self.broad * scores[0].astype(float) + self.keyword * scores[1] + self.offset
        # Two imagined answers that say nothing keep a model from being sure on the strength of a few.
        return tree.probabilities(logits, ignorance=2 / (answers + 4))


def calibrate(tree: OptionTree, scores: np.ndarray, targets: np.ndarray, answers: int) -> EnsembleCalibration:
    """The most probable blend, given held-out scores. With few of them it stays near the prior."""

    def surprise(parameters: np.ndarray) -> float:
        fit = tree.likelihood(_unpack(parameters).chances(tree, scores, answers), targets)
        return -np.log(fit.clip(1e-12)).sum() + (((parameters - _PRIOR) / _PRIOR_STD) ** 2).sum() / 2

    bounds = list(zip(_PRIOR - 4, _PRIOR + 4, strict=True))
    return _unpack(minimize(surprise, _PRIOR, method="L-BFGS-B", bounds=bounds, tol=1e-6).x)


def _unpack(parameters: np.ndarray) -> EnsembleCalibration:
    sharpness, share = float(np.exp(parameters[0])), float(expit(parameters[1]))
    return EnsembleCalibration(sharpness * (1 - share), sharpness * share, float(parameters[2]))


PRIOR_CALIBRATION = _unpack(_PRIOR)
