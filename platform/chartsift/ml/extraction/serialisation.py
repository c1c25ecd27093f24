"""A field's model as one JSON file and one file of arrays."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from chartsift.ml.extraction.calibration import PlattScaling
from chartsift.ml.extraction.document_similarity import DocumentVector, KernelRidgeModel
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.protocol import task_from_dict

_FACTS, _ARRAYS = "field.json", "field.npz"


def save_model(model: FieldModel, context: dict[str, list[str]], folder: Path) -> None:
    settings, vectors = model.field.settings, model.similarity.vectors
    facts = {
        "task": asdict(model.field.task),
        "settings": vars(settings) | {"mappings": dict(settings.mappings)},
        "accepted": model.vocabulary.accepted,
        "passed_over": model.vocabulary.passed_over,
        "spelling": model.vocabulary.spelling,
        "counts": [model.answered, model.unstated],
        "common": model.common,
        "calibrations": [asdict(model.value_calibration), asdict(model.answer_calibration)],
        "cues": context,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FACTS).write_text(json.dumps(facts))
    slots = np.flatnonzero(model.ranker.weights)
    np.savez_compressed(
        folder / _ARRAYS,
        slots=slots,
        weights=model.ranker.weights[slots],
        targets=model.similarity.targets,
        terms=np.concatenate([np.zeros(0, np.int32), *(vector.terms for vector in vectors)]),
        ends=np.cumsum([len(vector.terms) for vector in vectors], dtype=int),
        measurements=np.array([vector.measurements for vector in vectors]),
    )


def load_model(folder: Path) -> tuple[FieldModel, dict[str, list[str]]]:
    facts = json.loads((folder / _FACTS).read_text())
    settings = FieldSettings(**facts["settings"] | {"blocked": tuple(facts["settings"]["blocked"])})
    model = FieldModel(ExtractionField(task_from_dict(facts["task"]), settings))
    model.vocabulary.accepted, model.vocabulary.passed_over = Counter(facts["accepted"]), Counter(facts["passed_over"])
    for key, value in facts["spelling"].items():
        model.vocabulary.spell(key, value)
    model.answered, model.unstated = facts["counts"]
    model.common = facts["common"]
    model.value_calibration, model.answer_calibration = (
        PlattScaling(**calibration) for calibration in facts["calibrations"]
    )
    with np.load(folder / _ARRAYS) as arrays:
        model.ranker.weights[:] = 0
        model.ranker.weights[arrays["slots"]] = arrays["weights"]
        vectors = list(map(DocumentVector, np.split(arrays["terms"], arrays["ends"]), arrays["measurements"]))
        model.similarity = KernelRidgeModel(vectors, arrays["targets"])
    model.count_sizes()
    return model, facts["cues"]
