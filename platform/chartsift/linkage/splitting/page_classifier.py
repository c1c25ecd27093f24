"""Classifies whether a page starts a document, or whether it is a cover sheet.

It is a logistic regression that is regularised towards hand-set prior weights, so it works with no training and a few
wrong answers cannot move it far.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from chartsift.linkage.splitting.boundary_priors import BOUNDARY_PRIORS
from chartsift.linkage.splitting.cover_sheets import COVER_WEIGHTS
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task, TaskOption

YES, NO = "yes", "no"
_OPTIONS = TaskOption(YES, "Yes"), TaskOption(NO, "No")
STARTS = Task("Starts a new document", options=_OPTIONS)
COVER = Task("Cover sheet", options=_OPTIONS)
MAX_EXAMPLES = 10_000  # the last ones, so that a refit stays quick

_PRIORS = {
    STARTS.name: {name: weight for name, (weight, _) in BOUNDARY_PRIORS.items()},
    COVER.name: {f"cover: {name}": weight for name, weight in COVER_WEIGHTS.items()},
}
# The prior standard deviation of a built-in feature's weight, and of a heading word's.
_PRIOR_DEVIATIONS = {STARTS.name: (1.0, 0.4), COVER.name: (1.0, 1.0)}


@dataclass(frozen=True)
class PageItem(Item):
    text: str = ""
    features: Mapping[str, float] = field(default_factory=dict, compare=False)
    """From `bundle_cues`."""


class PageClassifier:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._prior = _PRIORS[task.name]
        self._weights = dict(self._prior)

    def fit(self, examples: Sequence[Example]) -> None:
        labelled = [(cast(PageItem, one.item).features, one) for one in examples[-MAX_EXAMPLES:] if one.values]
        labelled = [(features, one) for features, one in labelled if self._fixed_answer(features) is None]
        columns = {name: at for at, name in enumerate(self._prior)}
        places, values, starts = [], [], [0]
        for features, _ in labelled:
            for name, value in features.items():
                if name in self._prior or name.startswith("head: "):
                    places.append(columns.setdefault(name, len(columns)))
                    values.append(value)
            starts.append(len(places))
        matrix = csr_array((values, places, starts), shape=(len(labelled), len(columns)), dtype=float)
        is_yes = np.array([one.values == (YES,) for _, one in labelled], float)
        counts = np.array([one.weight for _, one in labelled], float)
        prior = np.array([self._prior.get(name, 0.0) for name in columns])
        spread = np.where(np.arange(len(columns)) < len(self._prior), *_PRIOR_DEVIATIONS[self.task.name])

        def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
            odds = matrix @ (prior + spread * shift)
            log_loss = counts @ (np.logaddexp(0, odds) - is_yes * odds)
            return log_loss + (shift**2).sum() / 2, spread * ((counts * (expit(odds) - is_yes)) @ matrix) + shift

        shift = minimize(loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
        self._weights = dict(zip(columns, (prior + spread * shift).round(4).tolist(), strict=True))

    def predict(self, items: Sequence[PageItem]) -> list[Prediction]:
        predictions = []
        for item in items:
            probability = self._probability(item.features)
            probabilities = {YES: probability, NO: 1 - probability}
            best, other = (
                Candidate(key, probabilities[key]) for key in ((YES, NO) if probability > 0.5 else (NO, YES))
            )
            predictions.append(Prediction((best,), best.confidence, (other,), probabilities))
        return predictions

    def reason(self, item: PageItem) -> str:
        """Describes the feature that contributed most. It quotes nothing from the page."""
        features = item.features
        if fixed := self._fixed_answer(features):
            return fixed[1]
        sign = 1 if self._probability(features) > 0.5 else -1
        if self.task == COVER:
            return "Looks like a cover sheet" if sign > 0 else "Does not look like a cover sheet"
        shares = {name: sign * value * self._weights.get(name, 0) for name, value in features.items()}
        reasons = {BOUNDARY_PRIORS[name][1]: share for name, share in shares.items() if name in BOUNDARY_PRIORS}
        reasons["Its heading is like those of pages that were filed so"] = sum(
            share for name, share in shares.items() if name.startswith("head: ")
        )
        reasons[""] = 0
        best = max(reasons, key=reasons.__getitem__)
        return best if reasons[best] > 0 else "No clear sign"

    def _fixed_answer(self, features: Mapping[str, float]) -> tuple[float, str] | None:
        if self.task == STARTS and features.get("first"):
            return 1.0, "The first page of the fax"
        return (0.0, "A blank page") if features.get("blank") else None

    def _probability(self, features: Mapping[str, float]) -> float:
        if fixed := self._fixed_answer(features):
            return fixed[0]
        return float(expit(sum(value * self._weights.get(name, 0) for name, value in features.items())))
