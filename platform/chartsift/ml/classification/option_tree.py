"""A question's options as a tree: answers become targets, and scores become probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from chartsift.errors import UserError
from chartsift.ml.metrics import option_paths
from chartsift.ml.protocol import Candidate, Prediction, Task

MAX_OPTIONS = 1000
_RUNNERS_UP = 3


class OptionTree:
    def __init__(self, task: Task) -> None:
        paths = option_paths(task)
        if len(paths) > MAX_OPTIONS:
            raise UserError(f"“{task.name}” has {len(paths):,} options. The learner takes up to {MAX_OPTIONS:,}.")
        self.many = task.many
        self.keys = list(paths)
        self.column = {key: column for column, key in enumerate(self.keys)}
        self.within = np.zeros((len(paths), len(paths)), bool)
        """Whether the row's option is the column's, or lies under it."""
        families: dict[int | None, list[int]] = {}
        for key, path in sorted(paths.items(), key=lambda entry: len(entry[1])):
            known = [self.column[step] for step in path if step in self.column]
            self.within[self.column[key], known] = True
            families.setdefault(known[-2] if len(known) > 1 else None, []).append(self.column[key])
        self._families = families  # each parent's children, from the top down
        self.is_leaf = np.array([column not in families for column in range(len(paths))], bool)

    def named(self, answers: Sequence[Sequence[str]]) -> np.ndarray:
        marks = np.zeros((len(answers), len(self.keys)), bool)
        for row, values in enumerate(answers):
            marks[row, [self.column[value] for value in values if value in self.column]] = True
        return marks

    def targets(self, named: np.ndarray) -> np.ndarray:
        """1 where an answer has the option, -1 where it has not, and 0 under a parent at which it stops."""
        within = self.within.astype(np.float32)
        has = named @ within > 0
        stops = has & ~(has @ (within - np.eye(len(within), dtype=np.float32)) > 0)
        return np.where(has, 1, np.where(stops @ within.T > 0, 0, -1)).astype(np.float32)

    def probabilities(self, logits: np.ndarray, ignorance: float) -> np.ndarray:
        """A share `ignorance` of each probability ignores the scores. No option is likelier than its parent."""
        leaves = self.within[self.is_leaf].sum(axis=0) / max(self.is_leaf.sum() + self.many, 1)
        if self.many:
            chances = (1 - ignorance) * expit(logits) + ignorance * leaves
            for parent, children in reversed(self._families.items()):
                if parent is not None:
                    chances[:, parent] = chances[:, [parent, *children]].max(axis=1)
            return chances
        chances = np.empty(logits.shape)
        for parent, children in self._families.items():
            chances[:, children] = softmax(logits[:, children], axis=1) * (
                1 if parent is None else chances[:, [parent]]
            )
        return ((1 - ignorance) * chances + ignorance * leaves).clip(0, 1)

    def likelihood(self, chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The chance of each answer. Where many options apply, of each option's part in it."""
        if self.many:
            return np.where(targets > 0, chances, np.where(targets < 0, 1 - chances, 1))
        return np.where(targets > 0, chances, 1).min(axis=1, keepdims=True)

    def doubt(self, chances: np.ndarray) -> np.ndarray:
        """From 0 to 1: how close the closest decision is."""
        leaves = chances[:, self.is_leaf]
        if self.many:
            return 1 - np.abs(2 * leaves - 1).min(axis=1)
        if leaves.shape[1] < 2:
            return np.ones(len(leaves))
        top = np.sort(leaves, axis=1)
        return 1 - (top[:, -1] - top[:, -2])

    def predict(self, chances: np.ndarray) -> Prediction:
        order = np.argsort(-chances, kind="stable")
        leaves = order[self.is_leaf[order]].tolist()
        if self.many:
            likely = chances > 0.5
            chosen = [at for at in order[likely[order]].tolist() if likely[self.within[:, at]].sum() == 1]
            others = [at for at in leaves if not likely[at]]
            confidence = float(chances[chosen].prod() * (1 - chances[others]).prod())
        else:
            chosen, others = leaves[:1], leaves[1:]
            confidence = float(chances[chosen[0]])
        first, rest = (
            tuple(Candidate(self.keys[at], float(chances[at])) for at in columns)
            for columns in (chosen, others[:_RUNNERS_UP])
        )
        return Prediction(first, confidence, rest, dict(zip(self.keys, chances.tolist(), strict=True)))
