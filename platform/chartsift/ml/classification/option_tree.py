"""A question's options as a tree. It encodes labels as targets, and turns scores into probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from chartsift.errors import UserError
from chartsift.ml.protocol import MAX_RUNNERS_UP, Candidate, Prediction, Task, option_paths

MAX_OPTIONS = 1000


class OptionTree:
    def __init__(self, task: Task) -> None:
        paths = option_paths(task)
        if len(paths) > MAX_OPTIONS:
            raise UserError(f"“{task.name}” has {len(paths):,} options. The learner takes up to {MAX_OPTIONS:,}.")
        self.many = task.many
        self.keys = list(paths)
        self.column = {key: column for column, key in enumerate(self.keys)}
        self.within = np.zeros((len(paths), len(paths)), bool)
        """Whether the row's option is the column's, or a descendant of it."""
        children_of: dict[int | None, list[int]] = {}
        for key, path in sorted(paths.items(), key=lambda entry: len(entry[1])):
            known = [self.column[step] for step in path if step in self.column]
            self.within[self.column[key], known] = True
            children_of.setdefault(known[-2] if len(known) > 1 else None, []).append(self.column[key])
        self._children = children_of  # by parent, from the root down
        self.is_leaf = np.array([column not in children_of for column in range(len(paths))], bool)

    def binarise(self, answers: Sequence[Sequence[str]]) -> np.ndarray:
        indicators = np.zeros((len(answers), len(self.keys)), bool)
        for row, values in enumerate(answers):
            indicators[row, [self.column[value] for value in values if value in self.column]] = True
        return indicators

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """1 where a label has the option, -1 where it has not, and 0 (unknown) below a parent at which it stops."""
        within = self.within.astype(np.float32)
        has = labels @ within > 0
        stops = has & ~(has @ (within - np.eye(len(within), dtype=np.float32)) > 0)
        return np.where(has, 1, np.where(stops @ within.T > 0, 0, -1)).astype(np.float32)

    def probabilities(self, logits: np.ndarray, smoothing: float) -> np.ndarray:
        """`smoothing` is the weight of a uniform distribution. No option is more probable than its parent."""
        leaves = self.within[self.is_leaf].sum(axis=0) / max(self.is_leaf.sum() + self.many, 1)
        if self.many:
            probabilities = (1 - smoothing) * expit(logits) + smoothing * leaves
            for parent, children in reversed(self._children.items()):
                if parent is not None:
                    probabilities[:, parent] = probabilities[:, [parent, *children]].max(axis=1)
            return probabilities
        probabilities = np.empty(logits.shape)
        for parent, children in self._children.items():
            probabilities[:, children] = softmax(logits[:, children], axis=1) * (
                1 if parent is None else probabilities[:, [parent]]
            )
        return ((1 - smoothing) * probabilities + smoothing * leaves).clip(0, 1)

    def likelihood(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The probability of each label. In a multi-label task, one for each option."""
        if self.many:
            return np.where(targets > 0, probabilities, np.where(targets < 0, 1 - probabilities, 1))
        return np.where(targets > 0, probabilities, 1).min(axis=1, keepdims=True)

    def uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """Margin uncertainty, from 0 to 1."""
        leaves = probabilities[:, self.is_leaf]
        if self.many:
            return 1 - np.abs(2 * leaves - 1).min(axis=1)
        if leaves.shape[1] < 2:
            return np.ones(len(leaves))
        top = np.sort(leaves, axis=1)
        return 1 - (top[:, -1] - top[:, -2])

    def predict(self, probabilities: np.ndarray) -> Prediction:
        order = np.argsort(-probabilities, kind="stable")
        leaves = order[self.is_leaf[order]].tolist()
        if self.many:
            likely = probabilities > 0.5
            chosen = [i for i in order[likely[order]].tolist() if likely[self.within[:, i]].sum() == 1]
            others = [i for i in leaves if not likely[i]]
            confidence = float(probabilities[chosen].prod() * (1 - probabilities[others]).prod())
        else:
            chosen, others = leaves[:1], leaves[1:]
            confidence = float(probabilities[chosen[0]])
        first, rest = (
            tuple(Candidate(self.keys[i], float(probabilities[i])) for i in columns)
            for columns in (chosen, others[:MAX_RUNNERS_UP])
        )
        return Prediction(first, confidence, rest, dict(zip(self.keys, probabilities.tolist(), strict=True)))
