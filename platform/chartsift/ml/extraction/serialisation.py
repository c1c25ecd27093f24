"""A field's model as one JSON file and one file of arrays."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from chartsift.ml.extraction.calibration import PlattScaling
from chartsift.ml.extraction.document_similarity import DocumentVector, KernelRidgeModel
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.protocol import Task, TaskOption

_FACTS, _ARRAYS = "field.json", "field.npz"


def save_model(model: FieldModel, cues: dict[str, list[str]], folder: Path) -> None:
    settings, gists = model.field.settings, model.likeness.gists
    facts = {
        "task": asdict(model.field.task),
        "settings": vars(settings) | {"mappings": dict(settings.mappings)},
        "accepted": model.vocabulary.accepted,
        "passed_over": model.vocabulary.passed_over,
        "spelling": model.vocabulary.spelling,
        "counts": [model.answered, model.unstated],
        "common": model.common,
        "calibrations": [asdict(model.of_value), asdict(model.of_answer)],
        "cues": cues,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FACTS).write_text(json.dumps(facts))
    slots = np.flatnonzero(model.ranker.weights)
    np.savez_compressed(
        folder / _ARRAYS,
        slots=slots,
        weights=model.ranker.weights[slots],
        targets=model.likeness.targets,
        terms=np.concatenate([np.zeros(0, np.int32), *(gist.terms for gist in gists)]),
        ends=np.cumsum([len(gist.terms) for gist in gists], dtype=int),
        measurements=np.array([gist.measurements for gist in gists]),
    )


def load_model(folder: Path) -> tuple[FieldModel, dict[str, list[str]]]:
    facts = json.loads((folder / _FACTS).read_text())
    options = tuple(TaskOption(**_frozen(option)) for option in facts["task"]["options"])
    model = FieldModel(
        ExtractionField(
            Task(**_frozen(facts["task"] | {"options": options})), FieldSettings(**_frozen(facts["settings"]))
        )
    )
    model.vocabulary.accepted, model.vocabulary.passed_over = Counter(facts["accepted"]), Counter(facts["passed_over"])
    for key, value in facts["spelling"].items():
        model.vocabulary.spell(key, value)
    model.answered, model.unstated = facts["counts"]
    model.common = facts["common"]
    model.of_value, model.of_answer = (PlattScaling(**calibration) for calibration in facts["calibrations"])
    with np.load(folder / _ARRAYS) as arrays:
        model.ranker.weights[:] = 0
        model.ranker.weights[arrays["slots"]] = arrays["weights"]
        gists = list(map(DocumentVector, np.split(arrays["terms"], arrays["ends"]), arrays["measurements"]))
        model.likeness = KernelRidgeModel(gists, arrays["targets"])
    model.note_sizes()
    return model, facts["cues"]


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
