"""Fields that repeat together, such as each specimen's side, size and grade.

The answers show how documents set their rows apart. Each passage is then a small document with one value a field.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.learner import FieldLearner
from chartsift.ml.extraction.passages import DIVIDERS, Excerpt, divide
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task

_JUDGED_ON = 10
_MOST_EMPTY = 6
_LEAST_FOR_A_ROW = 0.5
_FILE = "group.json"


@dataclass(frozen=True)
class GroupExample:
    item: Item
    rows: tuple[tuple[str | None, ...], ...]
    """Each row has a value for each task, in their order, or None for "not stated"."""


@dataclass(frozen=True)
class _Placing:
    found: float
    """The share of the values that stand in their row's passage."""
    passages: list[tuple[Item, tuple[str | None, ...]]]


class GroupLearner:
    def __init__(self, tasks: Sequence[Task], settings: Mapping[str, FieldSettings] | None = None) -> None:
        """`settings` are by task name."""
        self.learners = [FieldLearner(replace(task, many=False), (settings or {}).get(task.name)) for task in tasks]
        self.way = next(iter(DIVIDERS))
        self._placings: dict[tuple[GroupExample, str], _Placing] = {}

    def fit(self, examples: Sequence[GroupExample]) -> None:
        current = set(examples)
        self._placings = {key: placing for key, placing in self._placings.items() if key[0] in current}
        judged = [example for example in examples if example.rows][:_JUDGED_ON]
        self.way = max(DIVIDERS, key=lambda way: sum(self._place(example, way).found for example in judged))
        passages = [passage for example in examples for passage in self._place(example, self.way).passages]
        for column, learner in enumerate(self.learners):
            learner.fit([Example(item, (value,) if (value := row[column]) else ()) for item, row in passages])

    def predict(self, items: Sequence[Item]) -> list[list[tuple[Prediction, ...]]]:
        """For each item, its rows in the order of the text, each with a prediction for each task."""
        return [self._rows(item) for item in items]

    def save(self, folder: Path) -> None:
        for column, learner in enumerate(self.learners):
            learner.save(folder / str(column))
        (folder / _FILE).write_text(json.dumps({"way": self.way, "fields": len(self.learners)}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        facts, group = json.loads((folder / _FILE).read_text()), cls(())
        group.way, group.learners = facts["way"], [FieldLearner.load(folder / str(n)) for n in range(facts["fields"])]
        return group

    def _rows(self, item: Item) -> list[tuple[Prediction, ...]]:
        excerpts = divide(item, self.way)
        columns = [learner.predict([excerpt.item for excerpt in excerpts]) for learner in self.learners]
        return [
            tuple(_in_whole(cell, excerpt) for cell in row)
            for excerpt, *row in zip(excerpts, *columns, strict=True)
            if any(value.evidence and value.confidence >= _LEAST_FOR_A_ROW for cell in row for value in cell.chosen)
        ]

    def _place(self, example: GroupExample, way: str) -> _Placing:
        """Give each row the passage that holds most of its values."""
        if (example, way) not in self._placings:
            items = [excerpt.item for excerpt in divide(example.item, way)]
            held = np.zeros((len(items), len(example.rows)))
            for column, learner in enumerate(self.learners):
                for place, item in enumerate(items):
                    held[place] += learner.field.mentions_each(
                        tokenise_item(item), [row[column] for row in example.rows]
                    )
            pairs = {place: row for place, row in zip(*linear_sum_assignment(-held), strict=True) if held[place, row]}
            empty = [place for place in np.argsort(-held.sum(1), kind="stable") if place not in pairs][:_MOST_EMPTY]
            blank = (None,) * len(self.learners)
            self._placings[example, way] = _Placing(
                sum(held[pair] for pair in pairs.items()) / max(1, len(example.rows) * len(self.learners)),
                [(items[p], example.rows[pairs[p]] if p in pairs else blank) for p in sorted([*pairs, *empty])],
            )
        return self._placings[example, way]


def _in_whole(prediction: Prediction, excerpt: Excerpt) -> Prediction:
    def moved(candidates: tuple[Candidate, ...]) -> tuple[Candidate, ...]:
        return tuple(replace(found, evidence=tuple(map(excerpt.in_whole, found.evidence))) for found in candidates)

    return replace(prediction, chosen=moved(prediction.chosen), runners_up=moved(prediction.runners_up))
