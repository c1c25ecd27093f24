"""The default classifier. It is refitted after every answer."""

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
from chartsift.ml.protocol import Example, Item, Prediction, Task, reading_model
from chartsift.ml.splits import assign_folds

_ACQUISITION_FILE = "acquisition.npz"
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
        self._kernel_cache = KernelCache()
        self._model: ChoiceModel | None = None
        self._labelled: TrainingData | None = None
        self._calibrated_on: set[tuple[str, tuple[str, ...]]] = set()
        self._reference: tuple[FeatureSpace, list[FeatureVector], np.ndarray] | None = None
        self._acquisition: AcquisitionFunction | None = None

    @property
    def notices(self) -> list[str]:
        return self._features.embedder.notices

    def prepare(self, items: Sequence[Item]) -> None:
        self._features.prepare(items)

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        """The pool is remembered, so a refit after each answer can omit it."""
        tree = OptionTree(self.task)
        # An answer whose options have all been retired does not mean "none of these".
        examples = [e for e in examples if e.weight > 0 and (not e.values or any(v in tree.column for v in e.values))]
        self._features.update_space([example.item for example in examples], pool, [o.name for o in self.task.options])
        if not tree.keys:
            self._model = None
            return
        data = self._training_data(tree, self.task, examples)
        svms = train(data, self._kernel_cache)
        assert self._features.space
        calibration = self._calibrate(tree, examples, data, self._features.space)
        self._model = ChoiceModel(self.task, self._features.space, svms, calibration, len(examples))
        self._labelled, self._acquisition = data.subset(np.arange(len(examples))), None

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        if not self._fitted_model():
            return [Prediction((), 0.0) for _ in items]
        return [prediction for _, _, part in self._predict_batches(items, evidence) for prediction in part]

    def predict_with_priorities(self, items: Sequence[Item], *, evidence: bool) -> list[tuple[Prediction, float]]:
        model = self._fitted_model()
        if not model:
            return [(Prediction((), 0.0), 1.0) for _ in items]
        acquisition = self._acquisition = self._acquisition or self._fit_acquisition(model)
        found: list[tuple[Prediction, float]] = []
        for vectors, probabilities, predictions in self._predict_batches(items, evidence):
            priorities = (
                acquisition.priorities(model.tree, vectors, probabilities)
                if acquisition
                else model.tree.uncertainty(probabilities)
            )
            found += zip(predictions, priorities.tolist(), strict=True)
        return found

    def cross_val_predict(self, examples: Sequence[Example], fold_of: Sequence[int]) -> list[Prediction]:
        """Each example's prediction by a model trained on the other folds. The fitted model is unchanged."""
        model = self._fitted_model()
        if not model or not examples:
            return [Prediction((), 0.0) for _ in examples]
        data = self._training_data(model.tree, model.task, examples)
        rows, scores = self._held_out_scores(data, np.array(fold_of), len(examples))
        probabilities = model.calibration.probabilities(model.tree, scores[:, np.argsort(rows)], len(examples))
        return [model.tree.predict(row) for row in probabilities]

    def save(self, folder: Path) -> None:
        save_model(folder, self.task, self._model)
        # So that a loaded copy orders the queue as this one does.
        if acquisition := self._acquisition or (self._model and self._fit_acquisition(self._model)):
            np.savez(folder / _ACQUISITION_FILE, allow_pickle=False, **vars(acquisition))

    @classmethod
    def load(cls, folder: Path, *, cache: Path | None = None) -> Self:
        task, model = load_model(folder)
        learner = cls(task, cache=cache)
        if model:
            learner._model = model
            learner._features.use(model.space)
        if (folder / _ACQUISITION_FILE).exists():
            with reading_model(folder), (folder / _ACQUISITION_FILE).open("rb") as file:
                learner._acquisition = AcquisitionFunction(**np.load(file, allow_pickle=False))
        return learner

    def _fitted_model(self) -> ChoiceModel | None:
        if not self._model:
            self.fit([])
        elif self._model.space is not self._features.space:  # A fit failed half way.
            self._features.use(self._model.space)
        return self._model

    def _predict_batches(
        self, items: Sequence[Item], evidence: bool
    ) -> Iterator[tuple[list[FeatureVector], np.ndarray, list[Prediction]]]:
        model = self._model
        assert model
        for start in range(0, len(items), BATCH_SIZE):
            part = items[start : start + BATCH_SIZE]
            vectors = self._features.vectors(part)
            probabilities = model.probabilities(vectors)
            predictions = [model.tree.predict(row) for row in probabilities]
            if evidence:
                predictions = [
                    explain(prediction, item.text, vector, model)
                    for prediction, item, vector in zip(predictions, part, vectors, strict=True)
                ]
            yield vectors, probabilities, predictions

    def _training_data(self, tree: OptionTree, task: Task, examples: Sequence[Example]) -> TrainingData:
        """The examples, followed by the options' names and phrases as low-weight examples."""
        phrases = [(option.name, option.key, _NAME_WEIGHT) for option in task.options]
        phrases += [(text, option.key, _PHRASE_WEIGHT) for option in task.options for text in option.examples]
        vectors = self._features.pin([example.item for example in examples])
        vectors += self._features.phrase_vectors([text for text, _, _ in phrases])
        labels = tree.binarise([*(example.values for example in examples), *([key] for _, key, _ in phrases)])
        weights = np.array([*(example.weight for example in examples), *(weight for _, _, weight in phrases)])
        targets = tree.targets(labels)
        describes = (targets[len(examples) :] > 0).astype(np.float32)
        meanings = dense_matrix(vectors[len(examples) :]).T @ (describes / describes.sum(axis=0))
        prior = meanings * _PRIOR / (1 + len(examples) / _PRIOR_HALVES_AT)
        return TrainingData(vectors, labels, targets, weights.clip(1 / _MAX_WEIGHT**2, _MAX_WEIGHT), prior)

    def _calibrate(
        self, tree: OptionTree, examples: Sequence[Example], data: TrainingData, space: FeatureSpace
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
                rows, scores = self._held_out_scores(data, fold_of, _CALIBRATION_ROWS)
                calibration = calibrate(tree, scores, data.targets[rows], len(examples))
        self._calibrated_on = answers
        return calibration

    def _held_out_scores(self, data: TrainingData, fold_of: np.ndarray, enough: int) -> tuple[np.ndarray, np.ndarray]:
        """Row indices and their out-of-fold scores, from the smallest fold up until there are `enough`."""
        rows: list[np.ndarray] = []
        scores = []
        for fold in np.argsort(np.bincount(fold_of), kind="stable"):
            held = np.flatnonzero(fold_of == fold)
            if len(held) and sum(map(len, rows)) < enough:
                svms = train(data.subset(np.setdiff1d(np.arange(len(data.vectors)), held)), self._kernel_cache)
                rows.append(held)
                scores.append(score_in_batches(svms, data.subset(held).vectors))
        return np.concatenate(rows), np.hstack(scores)

    def _fit_acquisition(self, model: ChoiceModel) -> AcquisitionFunction | None:
        if not self._features.sample or not self._labelled:
            return None
        if not self._reference or self._reference[0] is not model.space:
            vectors = self._features.vectors(self._features.sample[:REFERENCE_SIZE])
            self._reference = model.space, vectors, principal_axes(vectors)
        _, vectors, axes = self._reference
        labelled = self._labelled
        return fit_acquisition(
            model.tree, axes, labelled.vectors, labelled.labels, vectors, model.probabilities(vectors)
        )
