"""The default learner for choices."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer

from chartsift.apps.models.learning.protocol import Candidate, Example, Item, Option, Prediction, Task

WORDS = HashingVectorizer(n_features=2**15, alternate_sign=False, binary=True)


class ChoiceLearner:
    def __init__(self, task: Task, *, cache: Path | None = None) -> None:
        self.task = task
        self.notices: list[str] = []
        self.fit([])

    def prepare(self, items: Sequence[Item]) -> None:
        WORDS.transform(["", *(item.text for item in items)])

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        options = self.task.options
        texts = [" ".join((o.name, *o.examples)) for o in options] + [e.item.text for e in examples]
        values = [(o.key,) for o in options] + [e.values for e in examples]
        targets = np.array([[o.key in chosen for o in options] for chosen in values], dtype=float)
        words = WORDS.transform(texts)
        self.weights = words.T @ np.linalg.solve((words @ words.T).toarray() + 0.3 * np.eye(len(texts)), targets)

    def suggest(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        if not items:
            return []
        keys = [o.key for o in self.task.options]
        found = []
        for row in softmax(6 * (WORDS.transform([item.text for item in items]) @ self.weights), axis=1).tolist():
            ranked = sorted((Candidate(k, p) for k, p in zip(keys, row, strict=True)), key=lambda c: -c.confidence)
            found.append(Prediction((ranked[0],), max(row), tuple(ranked[1:4]), dict(zip(keys, row, strict=True))))
        return found

    def save(self, folder: Path) -> None:
        np.save(folder / "weights.npy", self.weights)
        (folder / "task.json").write_text(json.dumps(asdict(self.task)))

    @classmethod
    def load(cls, folder: Path, *, cache: Path | None = None) -> Self:
        task = json.loads((folder / "task.json").read_text())
        learner = cls(Task(**{**task, "options": tuple(Option(**o) for o in task["options"])}))
        learner.weights = np.load(folder / "weights.npy")
        return learner
