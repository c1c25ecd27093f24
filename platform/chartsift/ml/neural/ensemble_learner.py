"""The default learner and a deep model as one learner, such as `default+transformer`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from chartsift.ml.neural.ensemble import EnsembleWeights, combine, fit_ensemble_weights
from chartsift.ml.neural.ensemble_archive import BASE_FOLDER, DEEP_FOLDER, WEIGHTS_FILE
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.protocol import CachingLearner, Example, Item, Learner, Prediction, Task, reading_model
from chartsift.ml.registry import load_learner, save_learner


def fit_weights_on_held_out(
    base: Learner, deep: DeepLearner, examples: Sequence[Example], pool: Sequence[Item] = ()
) -> EnsembleWeights:
    """Fit the weights on the examples that the deep model held out. `base` is left fitted on the others."""
    if not deep.held_out or deep.per_token:
        return EnsembleWeights()
    items = [example.item for example in deep.held_out]
    held_out_ids = {item.id for item in items}
    base.fit([example for example in examples if example.item.id not in held_out_ids], pool)
    by_base, by_deep = (learner.predict(items, evidence=False) for learner in (base, deep))
    return fit_ensemble_weights(deep.task, by_base, by_deep, deep.held_out)


class EnsembleLearner:
    def __init__(self, base: Learner, deep: DeepLearner, weights: EnsembleWeights | None = None) -> None:
        self.base, self.deep, self.weights = base, deep, weights or EnsembleWeights()

    @property
    def task(self) -> Task:
        return self.base.task

    @task.setter
    def task(self, task: Task) -> None:
        self.base.task = self.deep.task = task

    @property
    def notices(self) -> list[str]:
        return self.base.notices if isinstance(self.base, CachingLearner) else []

    def prepare(self, items: Sequence[Item]) -> None:
        if isinstance(self.base, CachingLearner):
            self.base.prepare(items)

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        self.deep.fit(examples, pool)
        self.weights = fit_weights_on_held_out(self.base, self.deep, examples, pool)
        self.base.fit(examples, pool)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        base = self.base.predict(items, evidence=evidence)
        if not self.deep.network:
            return base
        return combine(self.task, base, self.deep.predict(items, evidence=evidence), self.weights)

    def save(self, folder: Path) -> None:
        save_learner(self.base, folder / BASE_FOLDER)
        save_learner(self.deep, folder / DEEP_FOLDER)
        (folder / WEIGHTS_FILE).write_text(json.dumps(self.weights.to_json()))

    @classmethod
    def load(cls, folder: Path, *, cache: Path | None = None) -> Self:
        with reading_model(folder):
            weights = EnsembleWeights.from_json(json.loads((folder / WEIGHTS_FILE).read_text()))
        deep = load_learner(folder / DEEP_FOLDER)
        assert isinstance(deep, DeepLearner)
        return cls(load_learner(folder / BASE_FOLDER, cache=cache), deep, weights)
