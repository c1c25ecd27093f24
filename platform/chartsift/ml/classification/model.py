"""A fitted classifier, and its file format."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from chartsift.errors import UserError
from chartsift.ml.classification.calibration import EnsembleCalibration
from chartsift.ml.classification.feature_cache import BATCH_SIZE
from chartsift.ml.classification.feature_space import FeatureSpace, FeatureVector
from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.classification.svm import SvmEnsemble
from chartsift.ml.classification.term_features import COLUMNS
from chartsift.ml.protocol import Task, reading_model, task_from_dict

_FORMAT = 1
_CENTRE = "centre of "
# Each attribute, and the name of its array in the file.
_SPACE_ARRAYS = {"idf": "rarity", "topic_columns": "topic_columns", "topics": "topics"}
_SVM_ARRAYS = {field.name: field.name for field in fields(SvmEnsemble)} | {"keyword_relevance": "telling"}


@dataclass(frozen=True, eq=False)
class ChoiceModel:
    task: Task
    space: FeatureSpace
    svms: SvmEnsemble
    calibration: EnsembleCalibration
    answers: int

    @cached_property
    def tree(self) -> OptionTree:
        return OptionTree(self.task)

    def probabilities(self, vectors: Sequence[FeatureVector]) -> np.ndarray:
        return self.calibration.probabilities(self.tree, score_in_batches(self.svms, vectors), self.answers)


def score_in_batches(svms: SvmEnsemble, vectors: Sequence[FeatureVector]) -> np.ndarray:
    return np.hstack([svms.score(vectors[start : start + BATCH_SIZE]) for start in range(0, len(vectors), BATCH_SIZE)])


def save_model(folder: Path, task: Task, model: ChoiceModel | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    about = {"format": _FORMAT, "task": asdict(model.task if model else task)}
    if model:
        about |= {"networks": model.space.networks, "calibration": asdict(model.calibration), "answers": model.answers}
        arrays = {key: getattr(model.svms, name) for name, key in _SVM_ARRAYS.items()}
        arrays |= {key: getattr(model.space, name) for name, key in _SPACE_ARRAYS.items()}
        arrays |= {_CENTRE + view: centre for view, centre in model.space.centres.items()}
        np.savez_compressed(folder / "weights.npz", allow_pickle=False, **arrays)
    (folder / "choices.json").write_text(json.dumps(about))


def load_model(folder: Path) -> tuple[Task, ChoiceModel | None]:
    with reading_model(folder):
        about = json.loads((folder / "choices.json").read_text())
        if about["format"] != _FORMAT:
            raise UserError(f"The model in {folder} was saved by another version of ChartSift. Train it again.")
        task = task_from_dict(about["task"])
        if "answers" not in about:
            return task, None
        with (folder / "weights.npz").open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        centres = {name.removeprefix(_CENTRE): array for name, array in arrays.items() if name.startswith(_CENTRE)}
        # A model that was saved with fewer views gives the others no weight.
        arrays["rarity"] = np.pad(arrays["rarity"], (0, COLUMNS - len(arrays["rarity"])))
        space = FeatureSpace(about["networks"], centres=centres, **{n: arrays[key] for n, key in _SPACE_ARRAYS.items()})
        svms = SvmEnsemble(**{name: arrays[key] for name, key in _SVM_ARRAYS.items()})
        return task, ChoiceModel(task, space, svms, EnsembleCalibration(**about["calibration"]), about["answers"])
