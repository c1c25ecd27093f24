"""A field's model as one JSON file and one file of arrays."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from chartsift.ml.extraction.calibration import PlattScaling
from chartsift.ml.extraction.document_similarity import TERMS, KernelRidgeModel
from chartsift.ml.extraction.features import EMBEDDING
from chartsift.ml.extraction.field import ExtractionField, FieldSettings
from chartsift.ml.extraction.measurements import MeasurementModel
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.tokens import Array
from chartsift.ml.protocol import task_from_dict

_FACTS, _ARRAYS = "field.json", "field.npz"
_FIRST_FEATURES = """phrase, number, spelled number, misread number, unit left out, either notation, sum, doubtful
    sum, date, either order, term, misread term, option, broader than the option, narrower than the option, numeral,
    numeral of a finer option, stray numeral, shared word, field named, denied option, word of the option, option
    cut short, implied, common value, not stated, something else, name just before, name before, name after, whole
    name nearby, means the name, name inside, name beside on the page, name above on the page, repeated, first of
    its value, lateness, nearness to the top, largest, size rank, part of a word, whole line, after a colon, crosses
    lines, part of a code, numbers an item, part of a sum, small and repeated, measurement, opens a line, closes a
    line, cuts a name, length, small word at an end, small word inside, stop inside, accepted before, passed over
    before, typical size, usual, usual when implied, similar wording, similar measurements, similar codes, similar
    fractions"""
"""The dense features of a file that does not list its own."""
_FIRST_EMBEDDING_SCALE, _FIRST_SPARSE_SCALES = 1.6, {"number": 0.8, "date": 0.8}
"""The size of its other features, relative to today's."""


def save_model(model: FieldModel, context: dict[str, list[str]], folder: Path) -> None:
    settings, documents, measurements = model.field.settings, model.similarity.documents, model.measurements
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
        "features": list(DENSE_COLUMN),
        "needs_context": model.needs_context,
        "openness": model.openness,
        "measured": measurements and [measurements.kind, measurements.usual_score],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FACTS).write_text(json.dumps(facts))
    slots = np.flatnonzero(model.ranker.weights)
    np.savez_compressed(
        folder / _ARRAYS,
        slots=slots,
        weights=model.ranker.weights[slots],
        targets=model.similarity.targets,
        terms=np.concatenate([np.zeros(0, np.int32), *documents]),
        ends=np.cumsum([len(terms) for terms in documents], dtype=int),
        measurement_weights=measurements.weights if measurements else [],
        measurement_ratios=measurements.ratios if measurements else [],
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
    model.needs_context = facts.get("needs_context", False)
    model.openness = facts.get("openness", model.openness)
    features = facts.get("features") or [" ".join(name.split()) for name in _FIRST_FEATURES.split(",")]
    # Hashed features lie after the dense ones, so they move when those change in number.
    shift = len(DENSE_COLUMN) - len(features)
    with np.load(folder / _ARRAYS) as arrays:
        _set_weights(model.ranker.weights, features, arrays["slots"], arrays["weights"])
        if "features" not in facts:
            model.ranker.weights[EMBEDDING] *= _FIRST_EMBEDDING_SCALE
            model.ranker.weights[EMBEDDING.stop :] *= _FIRST_SPARSE_SCALES.get(model.field.task.kind, 1)
        terms = (arrays["terms"] + shift) % TERMS + arrays["terms"] // TERMS * TERMS
        model.similarity = KernelRidgeModel(np.split(terms, arrays["ends"])[:-1], arrays["targets"])
        if measured := facts.get("measured"):
            kind, usual_score = measured
            model.measurements = MeasurementModel(
                kind, usual_score, arrays["measurement_weights"], arrays["measurement_ratios"]
            )
    model.count_sizes()
    return model, facts["cues"]


def _set_weights(weights: Array, features: list[str], slots: Array, saved: Array) -> None:
    """A dense feature that the file lacks keeps its prior."""
    is_dense = slots < len(features)
    weights[slots[~is_dense] + len(DENSE_COLUMN) - len(features)] = saved[~is_dense]
    for slot, weight in zip(slots[is_dense], saved[is_dense], strict=True):
        if features[slot] in DENSE_COLUMN:
            weights[DENSE_COLUMN[features[slot]]] = weight
