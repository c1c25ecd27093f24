"""Fields that repeat together, such as each specimen's side, size and grade.

The answers decide how documents are divided into passages. Each passage then has one value for each field.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from chartsift.ml.extraction.excerpts import Excerpt
from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.extraction.learner import FieldLearner
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.protocol import Example, Item, Prediction, Task

_DIVIDER_SAMPLE = 10
_MAX_EMPTY = 6
_MIN_ROW_CONFIDENCE = 0.5
_FILE = "group.json"

_OPENING = r"(?:^[ \t]*|(?<=[.:;] ))(?:[^\W\d_]{{3,12}} #?(?={0}[.):]))?\(?(?P<label>{0})(?:\)|[.:](?=\s))"
DIVIDERS = {
    "letters": re.compile(_OPENING.format("[A-Z]"), re.MULTILINE),
    "numbers": re.compile(_OPENING.format(r"\d\d?"), re.MULTILINE),
    "paragraphs": re.compile(r"\n[ \t\r]*\n"),
    "lines": re.compile(r"\n"),
    "sentences": re.compile(r"(?<=[.!?])\s+(?![a-z\d])"),
    "clauses": re.compile(r"(?<=[.;])\s|\n"),
}


def divide(item: Item, divider: str) -> list[Excerpt]:
    """Passages with one label, such as specimen B's diagnosis and its description further down, are joined."""
    pattern = DIVIDERS[divider]
    cuts = [
        (found.start(), found["label"] if pattern.groups else found.start()) for found in pattern.finditer(item.text)
    ]
    pieces = defaultdict(list)
    for (start, label), (end, _) in pairwise([(0, -1), *cuts, (len(item.text), -1)]):
        if item.text[start:end].strip():
            pieces[label].append((start, end))
    return [Excerpt(item, tuple(spans)) for spans in pieces.values()]


@dataclass(frozen=True)
class GroupExample:
    item: Item
    rows: tuple[tuple[str | None, ...], ...]
    """Each row has a value for each task, in their order, or None for "not stated"."""


@dataclass(frozen=True)
class _RowAssignment:
    found: float
    """The share of the values that stand in their row's passage."""
    passages: list[tuple[Item, tuple[str | None, ...]]]


class GroupLearner:
    def __init__(self, tasks: Sequence[Task], settings: Mapping[str, FieldSettings] | None = None) -> None:
        """`settings` are by task name."""
        self.learners = [FieldLearner(replace(task, many=False), (settings or {}).get(task.name)) for task in tasks]
        self.divider = ""
        """Empty until an answer has a row. Without one, any numbered passage would pass for a row."""
        self._assignments: dict[tuple[GroupExample, str], _RowAssignment] = {}

    def fit(self, examples: Sequence[GroupExample]) -> None:
        current = set(examples)
        self._assignments = {key: assignment for key, assignment in self._assignments.items() if key[0] in current}
        judged = [example for example in examples if example.rows][:_DIVIDER_SAMPLE]
        if not judged:
            self.divider = ""
            return
        self.divider = max(DIVIDERS, key=lambda divider: sum(self._place(example, divider).found for example in judged))
        passages = [passage for example in examples for passage in self._place(example, self.divider).passages]
        for column, learner in enumerate(self.learners):
            learner.fit([Example(item, (value,) if (value := row[column]) else ()) for item, row in passages])

    def predict(self, items: Sequence[Item]) -> list[list[tuple[Prediction, ...]]]:
        """For each item, its rows in the order of the text, each with a prediction for each task."""
        return [self._rows(item) if self.divider else [] for item in items]

    def save(self, folder: Path) -> None:
        for column, learner in enumerate(self.learners):
            learner.save(folder / str(column))
        (folder / _FILE).write_text(json.dumps({"way": self.divider, "fields": len(self.learners)}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        facts, group = json.loads((folder / _FILE).read_text()), cls(())
        group.divider, group.learners = (
            facts["way"],
            [FieldLearner.load(folder / str(n)) for n in range(facts["fields"])],
        )
        return group

    def _rows(self, item: Item) -> list[tuple[Prediction, ...]]:
        excerpts = divide(item, self.divider)
        columns = [learner.predict([excerpt.item for excerpt in excerpts]) for learner in self.learners]
        return [
            tuple(excerpt.in_whole(cell) for cell in row)
            for excerpt, *row in zip(excerpts, *columns, strict=True)
            if any(value.evidence and value.confidence >= _MIN_ROW_CONFIDENCE for cell in row for value in cell.chosen)
        ]

    def _place(self, example: GroupExample, divider: str) -> _RowAssignment:
        """Give each row the passage that holds most of its values."""
        if (example, divider) not in self._assignments:
            items = [excerpt.item for excerpt in divide(example.item, divider)]
            held = np.zeros((len(items), len(example.rows)))
            for column, learner in enumerate(self.learners):
                for place, item in enumerate(items):
                    held[place] += learner.field.mentions_each(
                        tokenise_item(item), [row[column] for row in example.rows]
                    )
            pairs = {place: row for place, row in zip(*linear_sum_assignment(-held), strict=True) if held[place, row]}
            empty = [place for place in np.argsort(-held.sum(1), kind="stable") if place not in pairs][:_MAX_EMPTY]
            blank = (None,) * len(self.learners)
            self._assignments[example, divider] = _RowAssignment(
                sum(held[pair] for pair in pairs.items()) / max(1, len(example.rows) * len(self.learners)),
                [(items[p], example.rows[pairs[p]] if p in pairs else blank) for p in sorted([*pairs, *empty])],
            )
        return self._assignments[example, divider]
