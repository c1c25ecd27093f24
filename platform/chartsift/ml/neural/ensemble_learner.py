"""The default learner and a deep model as one learner, such as `default+transformer`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

from chartsift.errors import UserError
from chartsift.ml.neural.ensemble import EnsembleWeights, combine, fit_ensemble_weights
from chartsift.ml.neural.ensemble_archive import BASE_FOLDER, DEEP_FOLDER, WEIGHTS_FILE
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.protocol import CachingLearner, Example, Item, Learner, Prediction, Task
from chartsift.ml.registry import load_learner, save_learner


def fit_weights_on_held_out(
    quick: Learner, deep: DeepLearner, examples: Sequence[Example], pool: Sequence[Item] = ()
) -> EnsembleWeights:
    """The blend, judged on what the fitted deep model held out. `quick` is left fitted on the rest."""
    if not deep.held_out or deep.per_token:
        return EnsembleWeights()
    items = [example.item for example in deep.held_out]
    unseen = {item.id for item in items}
    quick.fit([example for example in examples if example.item.id not in unseen], pool)
    said = [learner.predict(items, evidence=False) for learner in (quick, deep)]
    return fit_ensemble_weights(deep.task, said[0], said[1], deep.held_out)


class EnsembleLearner:
    def __init__(self, quick: Learner, deep: DeepLearner, blend: EnsembleWeights | None = None) -> None:
        self.quick, self.deep, self.blend = quick, deep, blend or EnsembleWeights()

    @property
    def task(self) -> Task:
        return self.quick.task

    @task.setter
    def task(self, task: Task) -> None:
        self.quick.task = self.deep.task = task

    @property
    def notices(self) -> list[str]:
        return self.quick.notices if isinstance(self.quick, CachingLearner) else []

    def prepare(self, items: Sequence[Item]) -> None:
        if isinstance(self.quick, CachingLearner):
            self.quick.prepare(items)

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        self.deep.fit(examples, pool)
        self.blend = fit_weights_on_held_out(self.quick, self.deep, examples, pool)
        self.quick.fit(examples, pool)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        quick = self.quick.predict(items, evidence=evidence)
        if not self.deep.network:
            return quick
        return combine(self.task, quick, self.deep.predict(items, evidence=evidence), self.blend)

    def save(self, folder: Path) -> None:
        save_learner(self.quick, folder / BASE_FOLDER)
        save_learner(self.deep, folder / DEEP_FOLDER)
        (folder / WEIGHTS_FILE).write_text(json.dumps(asdict(self.blend)))

    @classmethod
    def load(cls, folder: Path, *, cache: Path | None = None) -> Self:
        try:
            blend = EnsembleWeights(**json.loads((folder / WEIGHTS_FILE).read_text()))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"The model in {folder} is damaged. Train it again.") from error
        deep = load_learner(folder / DEEP_FOLDER)
        assert isinstance(deep, DeepLearner)
        return cls(load_learner(folder / BASE_FOLDER, cache=cache), deep, blend)
