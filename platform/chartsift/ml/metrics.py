"""Evaluation metrics, as plain JSON. An undefined metric, such as the precision of a class never predicted, is None."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, confusion_matrix, precision_recall_curve, roc_auc_score

from chartsift.ml.diagnostic_accuracy import exact_interval
from chartsift.ml.protocol import Example, Prediction, Task, is_exact_match, label_key, option_paths

Json = dict[str, Any]
NO_VALUE = ""
"""Stands for "not stated" in a confusion matrix."""
CURVE_POINTS = 40
CALIBRATION_BINS = 10


def evaluate(task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Json:
    """`accuracy` is the exact-match rate. `levels` has the metrics at each depth of the option tree, from the root."""
    cases = list(zip(examples, predictions, strict=True))
    evaluation: Json = {"items": len(cases), "levels": [], "values": None}
    if task.has_classes:
        paths = option_paths(task, {value for case in cases for side in case for value in side.values})
        parents = {parent for path in paths.values() for parent in path[:-1]}
        for depth in range(1, max(map(len, paths.values()), default=1) + 1):
            # A label that stops at "Radiology" cannot evaluate a choice between CT and MRI.
            cases = [c for c in cases if not any(v in parents and len(paths[v]) < depth for v in c[0].values)]
            ancestors = {key: path[:depth][-1] for key, path in paths.items()}
            evaluation["levels"].append(_level_metrics(task, cases, ancestors))
    else:
        sets = [[set(map(label_key, side.values)) for side in case] for case in cases]
        counts = [(len(true & predicted), len(predicted), len(true)) for true, predicted in sets]
        evaluation["values"] = _f1_from_counts(*(sum(row[column] for row in counts) for column in range(3)))
    correct = np.array([is_exact_match(task, example.values, prediction) for example, prediction in cases], bool)
    confidence = np.array([prediction.confidence for _, prediction in cases], float)
    return evaluation | {
        "accuracy": proportion(int(correct.sum()), len(correct)),
        "wrong": [example.item.id for (example, _), is_correct in zip(cases, correct, strict=True) if not is_correct],
        "calibration": _calibration(confidence, correct),
        "coverage": [
            {"threshold": threshold, "share": float(taken.mean()), "precision": float(correct[taken].mean())}
            for threshold in _subsample(np.unique(confidence)[::-1])
            for taken in [confidence >= threshold]
        ],
    }


def proportion(hits: int, total: int) -> Json:
    """A proportion with its exact 95% interval (Clopper and Pearson 1934)."""
    if not total:
        return {"value": None, "low": None, "high": None, "items": 0}
    low, high = exact_interval(hits, total)
    return {"value": hits / total, "low": low, "high": high, "items": total}


def _level_metrics(task: Task, cases: list[tuple[Example, Prediction]], ancestors: dict[str, str]) -> Json:
    """`ancestors` maps each option to the one that represents it at this level."""
    pairs = [[{ancestors[value] for value in side.values} for side in case] for case in cases]
    cells: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (example, _), pair in zip(cases, pairs, strict=True):
        for cell in _confusion_cells(*pair):
            cells[cell].append(example.item.id)
    used = {key for cell in cells for key in cell}
    keys = [key for key in dict.fromkeys(ancestors.values()) if key in used]
    names = {option.key: option.name for option in task.options}
    classes: list[Json] = []
    for key in keys:
        is_true, is_predicted = np.array([[key in values for values in pair] for pair in pairs]).T
        # A model that gives no probabilities is scored by its confidence.
        scores = [
            prediction.probabilities.get(key, 0.0) if prediction.probabilities else prediction.confidence * is_chosen
            for (_, prediction), is_chosen in zip(cases, is_predicted, strict=True)
        ]
        mistakes = Counter({column: len(ids) for (row, column), ids in cells.items() if row == key != column})
        confusion = next(({"key": other, "items": count} for other, count in mistakes.most_common(1)), None)
        about = {"key": key, "name": names.get(key, key), "confused_with": confusion}
        classes.append(about | _class_metrics(is_true, is_predicted, scores))
    return {
        "accuracy": proportion(sum(true == predicted for true, predicted in pairs), len(cases)),
        "macro_f1": _ratio(sum(one["f1"] for one in classes), len(classes)),
        "micro": _f1_from_counts(*(sum(one[name] for one in classes) for name in ("hits", "predicted", "items"))),
        "classes": classes,
        "confusion": {
            "keys": keys + [NO_VALUE] * (NO_VALUE in used),
            "cells": [{"true": row, "predicted": column, "ids": ids} for (row, column), ids in sorted(cells.items())],
        },
    }


def _confusion_cells(true: set[str], predicted: set[str]) -> list[tuple[str, str]]:
    """Shared values go on the diagonal. With several labels, each missed value is paired with each extra one."""
    if true == predicted:
        return [(key, key) for key in true or [NO_VALUE]]
    wrong = [(row, column) for row in true - predicted or [NO_VALUE] for column in predicted - true or [NO_VALUE]]
    return [(key, key) for key in true & predicted] + wrong


def _class_metrics(true: NDArray[np.bool_], predicted: NDArray[np.bool_], scores: list[float]) -> Json:
    (tn, fp), (fn, tp) = confusion_matrix(true, predicted, labels=[False, True]).tolist()
    return _f1_from_counts(tp, tp + fp, tp + fn) | {
        "specificity": _ratio(tn, tn + fp),
        "auroc": float(roc_auc_score(true, scores)) if 0 < true.sum() < len(true) else None,
        "average_precision": float(average_precision_score(true, scores)) if true.any() else None,
        "curve": _precision_recall_points(true, scores) if true.any() else [],
    }


def _precision_recall_points(true: NDArray[np.bool_], scores: list[float]) -> list[Json]:
    """The points at which recall rises, from the highest threshold."""
    precision, recall, thresholds = precision_recall_curve(true, scores)
    return [
        {"threshold": float(thresholds[i]), "recall": float(recall[i]), "precision": float(precision[i])}
        for i in _subsample(np.flatnonzero(np.diff(recall))[::-1])
    ]


def _subsample(points: np.ndarray) -> list[Any]:
    return points[np.linspace(0, len(points) - 1, min(len(points), CURVE_POINTS)).round().astype(int)].tolist()


def _calibration(confidence: NDArray[np.float64], correct: NDArray[np.bool_]) -> Json:
    """The expected calibration error, over bins of about equal size. scikit-learn's curve omits the bins' sizes."""
    count = int(np.clip(len(correct) // 20, 1, CALIBRATION_BINS))
    bin_of = np.searchsorted(np.sort(confidence), confidence) * count // max(len(correct), 1)
    bins = [
        {"confidence": float(confidence[inside].mean())} | proportion(int(correct[inside].sum()), int(inside.sum()))
        for inside in (bin_of == number for number in np.unique(bin_of))
    ]
    gap = sum(one["items"] * abs(one["value"] - one["confidence"]) for one in bins)
    return {"error": _ratio(gap, len(correct)), "bins": bins}


def _f1_from_counts(hits: int, predicted: int, items: int) -> Json:
    counts: Json = {"items": items, "predicted": predicted, "hits": hits}
    f1 = _ratio(2 * hits, predicted + items)
    return counts | {"precision": _ratio(hits, predicted), "recall": _ratio(hits, items), "f1": f1}


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
