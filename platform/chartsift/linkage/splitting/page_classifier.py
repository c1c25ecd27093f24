"""Learns a yes or no about a page: whether it starts a document, or whether it is a cover sheet.

It is a logistic regression whose weights start at general values, and are pulled back towards them. So it is of use
before anyone has answered, and a few answers cannot lead it far astray.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from chartsift.errors import UserError
from chartsift.linkage.splitting.boundary_features import fax_features
from chartsift.linkage.splitting.boundary_priors import BOUNDARY_PRIORS
from chartsift.linkage.splitting.cover_sheets import COVER_WEIGHTS
from chartsift.linkage.splitting.page_features import FaxPageInput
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
# How far a weight is expected to lie from where it starts: a general cue's, and a word's.
_SPREADS = {STARTS.name: (1.0, 0.4), COVER.name: (1.0, 1.0)}
_FILE = "pages.json"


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

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        taught = [(_cues(one.item), one) for one in examples[-MAX_EXAMPLES:] if one.values]
        taught = [(cues, one) for cues, one in taught if self._settled(cues) is None]
        columns = {name: at for at, name in enumerate(self._prior)}
        places, values, starts = [], [], [0]
        for cues, _ in taught:
            for name, value in cues.items():
                if name in self._prior or name.startswith("head: "):
                    places.append(columns.setdefault(name, len(columns)))
                    values.append(value)
            starts.append(len(places))
        matrix = csr_array((values, places, starts), shape=(len(taught), len(columns)), dtype=float)
        is_yes = np.array([one.values == (YES,) for _, one in taught], float)
        counts = np.array([one.weight for _, one in taught], float)
        prior = np.array([self._prior.get(name, 0.0) for name in columns])
        spread = np.where(np.arange(len(columns)) < len(self._prior), *_SPREADS[self.task.name])

        def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
            odds = matrix @ (prior + spread * shift)
            misfit = counts @ (np.logaddexp(0, odds) - is_yes * odds)
            return misfit + (shift**2).sum() / 2, spread * ((counts * (expit(odds) - is_yes)) @ matrix) + shift

        shift = minimize(loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
        self._weights = dict(zip(columns, (prior + spread * shift).round(4).tolist(), strict=True))

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        predictions = []
        for item in items:
            chance = self._chance(_cues(item))
            chances = {YES: chance, NO: 1 - chance}
            best, other = (Candidate(key, chances[key]) for key in ((YES, NO) if chance > 0.5 else (NO, YES)))
            predictions.append(Prediction((best,), best.confidence, (other,), chances))
        return predictions

    def reason(self, item: Item) -> str:
        """The cue that did most for the suggestion. It quotes nothing from the page."""
        cues = _cues(item)
        if settled := self._settled(cues):
            return settled[1]
        sign = 1 if self._chance(cues) > 0.5 else -1
        if self.task == COVER:
            return "Looks like a cover sheet" if sign > 0 else "Does not look like a cover sheet"
        shares = {name: sign * value * self._weights.get(name, 0) for name, value in cues.items()}
        reasons = {BOUNDARY_PRIORS[name][1]: share for name, share in shares.items() if name in BOUNDARY_PRIORS}
        reasons["Its heading is like those of pages that were filed so"] = sum(
            share for name, share in shares.items() if name.startswith("head: ")
        )
        reasons[""] = 0
        best = max(reasons, key=reasons.__getitem__)
        return best if reasons[best] > 0 else "No clear sign"

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_text(json.dumps({"task": self.task.name, "weights": self._weights}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            saved = json.loads((folder / _FILE).read_text())
            learner = cls({STARTS.name: STARTS, COVER.name: COVER}[saved["task"]])
            learner._weights |= {name: float(weight) for name, weight in saved["weights"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{folder} does not hold a saved model.") from None
        return learner

    def _settled(self, cues: Mapping[str, float]) -> tuple[float, str] | None:
        if self.task == STARTS and cues.get("first"):
            return 1.0, "The first page of the fax"
        return (0.0, "A blank page") if cues.get("blank") else None

    def _chance(self, cues: Mapping[str, float]) -> float:
        if settled := self._settled(cues):
            return settled[0]
        return float(expit(sum(value * self._weights.get(name, 0) for name, value in cues.items())))


def _cues(item: Item) -> Mapping[str, float]:
    """An item that comes without its fax is judged by itself."""
    if isinstance(item, PageItem):
        return item.features
    return fax_features([FaxPageInput(item.text, image=item.image)])[0] | {"first": 0}
