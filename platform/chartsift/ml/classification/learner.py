"""The default learner for choices."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from chartsift.ml.classification.acquisition import REFERENCE_SIZE, AcquisitionFunction, fit_acquisition, principal_axes
from chartsift.ml.classification.calibration import PRIOR_CALIBRATION, EnsembleCalibration, calibrate
from chartsift.ml.classification.evidence import explain
from chartsift.ml.classification.feature_cache import BATCH_SIZE, FeatureCache
from chartsift.ml.classification.feature_space import FeatureSpace, FeatureVector, dense_matrix
from chartsift.ml.classification.model import ChoiceModel, load_model, save_model, score_in_batches
from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.classification.svm import KernelCache, TrainingData, train
from chartsift.ml.protocol import Example, Item, Prediction, Task
from chartsift.ml.splits import assign_folds

_NAME_WEIGHT = 0.12
_PHRASE_WEIGHT = 0.5
_PRIOR = 20
_PRIOR_HALVES_AT = 100
_MAX_WEIGHT = 50
_MIN_TO_CALIBRATE = 10
_CALIBRATION_ROWS = 2000
_RECALIBRATE_SHARE = 0.1


class ChoiceLearner:
    def __init__(self, task: Task, *, cache: Path | None = None) -> None:
        self.task = task
        self._features = FeatureCache(cache)
        self._likeness = KernelCache()
        self._model: ChoiceModel | None = None
        self._answered: TrainingData | None = None
        self._calibrated_on: set[tuple[str, tuple[str, ...]]] = set()
        self._reference: tuple[FeatureSpace, list[FeatureVector], np.ndarray] | None = None
        self._survey: AcquisitionFunction | None = None

    @property
    def notices(self) -> list[str]:
        return self._features.embedder.notices

    def prepare(self, items: Sequence[Item]) -> None:
        self._features.prepare(items)

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """A pool is remembered, so a refit after each answer need not be given one."""
        tree = OptionTree(self.task)
        # An answer whose options have all been withdrawn does not mean "none of these".
        examples = [e for e in examples if e.weight > 0 and (not e.values or any(v in tree.column for v in e.values))]
        self._features.keep_up([example.item for example in examples], pool, [o.name for o in self.task.options])
        if not tree.keys:
            self._model = None
            return
        lessons = self._lessons(tree, self.task, examples)
        members = train(lessons, self._likeness)
        assert self._features.space
        calibration = self._calibrate(tree, examples, lessons, self._features.space)
        self._model = ChoiceModel(self.task, self._features.space, members, calibration, len(examples))
        self._answered, self._survey = lessons.only(np.arange(len(examples))), None

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        if not self._ready():
            return [Prediction((), 0.0) for _ in items]
        return [prediction for _, _, part in self._judge(items, evidence) for prediction in part]

    def predict_with_priorities(self, items: Sequence[Item], *, evidence: bool) -> list[tuple[Prediction, float]]:
        model = self._ready()
        if not model:
            return [(Prediction((), 0.0), 1.0) for _ in items]
        survey = self._survey = self._survey or self._take_survey(model)
        found: list[tuple[Prediction, float]] = []
        for points, chances, predictions in self._judge(items, evidence):
            priorities = survey.priorities(model.tree, points, chances) if survey else model.tree.doubt(chances)
            found += zip(predictions, priorities.tolist(), strict=True)
        return found

    def suggest_unseen(self, examples: Sequence[Example], fold_of: Sequence[int]) -> list[Prediction]:
        """For each example, the suggestion of a model that learned from the other folds. This model stays as it is."""
        model = self._ready()
        if not model or not examples:
            return [Prediction((), 0.0) for _ in examples]
        lessons = self._lessons(model.tree, model.task, examples)
        rows, scores = self._held_out(lessons, np.array(fold_of), len(examples))
        chances = model.calibration.chances(model.tree, scores[:, np.argsort(rows)], len(examples))
        return [model.tree.predict(row) for row in chances]

    def save(self, folder: Path) -> None:
        save_model(folder, self.task, self._model)

    @classmethod
    def load(cls, folder: Path, *, cache: Path | None = None) -> Self:
        task, model = load_model(folder)
        learner = cls(task, cache=cache)
        if model:
            learner._model = model
            learner._features.use(model.space)
        return learner

    def _ready(self) -> ChoiceModel | None:
        if not self._model:
            self.fit([])
        elif self._model.space is not self._features.space:  # A fit failed half way.
            self._features.use(self._model.space)
        return self._model

    def _judge(
        self, items: Sequence[Item], evidence: bool
    ) -> Iterator[tuple[list[FeatureVector], np.ndarray, list[Prediction]]]:
        model = self._model
        assert model
        for start in range(0, len(items), BATCH_SIZE):
            part = items[start : start + BATCH_SIZE]
            points = self._features.points(part)
            chances = model.chances(points)
            predictions = [model.tree.predict(row) for row in chances]
            if evidence:
                predictions = [
                    explain(prediction, item.text, point, model)
                    for prediction, item, point in zip(predictions, part, points, strict=True)
                ]
            yield points, chances, predictions

    def _lessons(self, tree: OptionTree, task: Task, examples: Sequence[Example]) -> TrainingData:
        """The examples, then the options' names and phrases as light examples of their own."""
        phrases = [(option.name, option.key, _NAME_WEIGHT) for option in task.options]
        phrases += [(text, option.key, _PHRASE_WEIGHT) for option in task.options for text in option.examples]
        points = self._features.hold([example.item for example in examples])
        points += self._features.phrase_points([text for text, _, _ in phrases])
        named = tree.named([*(example.values for example in examples), *([key] for _, key, _ in phrases)])
        weights = np.array([*(example.weight for example in examples), *(weight for _, _, weight in phrases)])
        targets = tree.targets(named)
        describes = (targets[len(examples) :] > 0).astype(np.float32)
        meanings = dense_matrix(points[len(examples) :]).T @ (describes / describes.sum(axis=0))
        prior = meanings * _PRIOR / (1 + len(examples) / _PRIOR_HALVES_AT)
        return TrainingData(points, named, targets, weights.clip(1 / _MAX_WEIGHT**2, _MAX_WEIGHT), prior)

    def _calibrate(
        self, tree: OptionTree, examples: Sequence[Example], lessons: TrainingData, space: FeatureSpace
    ) -> EnsembleCalibration:
        """Cross-validation costs several fits, so it waits until a tenth of the answers are new."""
        answers = {(example.item.id, example.values) for example in examples}
        last = self._model
        unchanged = len(answers ^ self._calibrated_on) <= _RECALIBRATE_SHARE * len(answers)
        if last and last.task == self.task and last.space is space and unchanged:
            return last.calibration
        calibration = PRIOR_CALIBRATION
        if len(examples) >= _MIN_TO_CALIBRATE:
            fold_of = np.array(assign_folds([e.item for e in examples], labels=[e.values for e in examples]))
            if len(set(fold_of)) > 1:
                rows, scores = self._held_out(lessons, fold_of, _CALIBRATION_ROWS)
                calibration = calibrate(tree, scores, lessons.targets[rows], len(examples))
        self._calibrated_on = answers
        return calibration

    def _held_out(self, lessons: TrainingData, fold_of: np.ndarray, enough: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their scores from models that did not see their fold. The smaller folds go first."""
        rows: list[np.ndarray] = []
        scores = []
        for fold in np.argsort(np.bincount(fold_of), kind="stable"):
            held = np.flatnonzero(fold_of == fold)
            if len(held) and sum(map(len, rows)) < enough:
                members = train(lessons.only(np.setdiff1d(np.arange(len(lessons.points)), held)), self._likeness)
                rows.append(held)
                scores.append(score_in_batches(members, lessons.only(held).points))
        return np.concatenate(rows), np.hstack(scores)

    def _take_survey(self, model: ChoiceModel) -> AcquisitionFunction | None:
        if not self._features.sample or not self._answered:
            return None
        if not self._reference or self._reference[0] is not model.space:
            points = self._features.points(self._features.sample[:REFERENCE_SIZE])
            self._reference = model.space, points, principal_axes(points)
        _, points, axes = self._reference
        answered = self._answered
        return fit_acquisition(model.tree, axes, answered.points, answered.named, points, model.chances(points))
