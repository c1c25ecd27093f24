"""Classifies whether a page starts a document, or whether it is a cover sheet.

It is a logistic regression that is regularised towards hand-set prior weights, so it works with no training and a few
wrong answers cannot move it far.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from chartsift.linkage.splitting.boundary_priors import BOUNDARY_PRIORS
from chartsift.linkage.splitting.cover_sheets import COVER_WEIGHTS
from chartsift.linkage.splitting.page_features import Features

STARTS, COVER = "starts a document", "cover sheet"
MAX_EXAMPLES = 10_000  # the last ones, so that a refit stays quick

_PRIORS = {
    STARTS: {name: weight for name, (weight, _) in BOUNDARY_PRIORS.items()},
    COVER: {f"cover: {name}": weight for name, weight in COVER_WEIGHTS.items()},
}
# The prior standard deviation of a built-in feature's weight, and of a heading word's.
_PRIOR_DEVIATIONS = {STARTS: (1.0, 0.4), COVER: (1.0, 1.0)}


class PageClassifier:
    def __init__(self, task: str) -> None:
        """`task` is STARTS or COVER."""
        self.task = task
        self._prior = _PRIORS[task]
        self._weights = dict(self._prior)

    def fit(self, examples: Sequence[tuple[Features, bool]]) -> None:
        labelled = [example for example in examples[-MAX_EXAMPLES:] if not self._fixed_answer(example[0])]
        columns = {name: at for at, name in enumerate(self._prior)}
        places, values, starts = [], [], [0]
        for features, _ in labelled:
            for name, value in features.items():
                if name in self._prior or name.startswith("head: "):
                    places.append(columns.setdefault(name, len(columns)))
                    values.append(value)
            starts.append(len(places))
        matrix = csr_array((values, places, starts), shape=(len(labelled), len(columns)), dtype=float)
        is_yes = np.array([answer for _, answer in labelled], float)
        prior = np.array([self._prior.get(name, 0.0) for name in columns])
        spread = np.where(np.arange(len(columns)) < len(self._prior), *_PRIOR_DEVIATIONS[self.task])

        def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
            odds = matrix @ (prior + spread * shift)
            log_loss = (np.logaddexp(0, odds) - is_yes * odds).sum()
            return log_loss + (shift**2).sum() / 2, spread * ((expit(odds) - is_yes) @ matrix) + shift

        shift = minimize(loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
        self._weights = dict(zip(columns, (prior + spread * shift).round(4).tolist(), strict=True))

    def probability(self, features: Features) -> float:
        if fixed := self._fixed_answer(features):
            return fixed[0]
        return float(expit(sum(value * self._weights.get(name, 0) for name, value in features.items())))

    def reason(self, features: Features) -> str:
        """Why the page starts a document or not: the feature that contributed most. It quotes nothing."""
        if fixed := self._fixed_answer(features):
            return fixed[1]
        sign = 1 if self.probability(features) > 0.5 else -1
        shares = {name: sign * value * self._weights.get(name, 0) for name, value in features.items()}
        reasons = {BOUNDARY_PRIORS[name][1]: share for name, share in shares.items() if name in BOUNDARY_PRIORS}
        reasons["Its heading is like those of pages that were filed so"] = sum(
            share for name, share in shares.items() if name.startswith("head: ")
        )
        reasons[""] = 0
        best = max(reasons, key=reasons.__getitem__)
        return best if reasons[best] > 0 else "No clear sign"

    def _fixed_answer(self, features: Features) -> tuple[float, str] | None:
        if self.task == STARTS and features.get("first"):
            return 1.0, "The first page of the fax"
        return (0.0, "A blank page") if features.get("blank") else None
