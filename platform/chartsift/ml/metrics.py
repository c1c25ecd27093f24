"""How good a model is, from settled answers and its predictions. Every result is plain JSON.

A figure that is not defined, such as the precision of a class that was never predicted, is None.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, betaincinv

from chartsift.ml.agreement.ratings import label_key
from chartsift.ml.protocol import Example, Prediction, Task

Json = dict[str, Any]
NO_VALUE = ""
"""Stands for "not stated" in a confusion matrix."""
CURVE_POINTS = 40
CALIBRATION_BINS = 10


def evaluate(task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Json:
    """Accuracy counts an item as right only if all of its values are. `levels` runs from the top of the option tree."""
    cases = list(zip(examples, predictions, strict=True))
    evaluation: Json = {"items": len(cases), "levels": [], "values": None}
    if _has_classes(task):
        paths = option_paths(task, {value for case in cases for value in (*case[0].values, *_chosen(case[1]))})
        parents = {parent for path in paths.values() for parent in path[:-1]}
        for depth in range(1, max(map(len, paths.values()), default=1) + 1):
            # An answer that stops at "Radiology" cannot judge a choice between CT and MRI.
            cases = [c for c in cases if not any(v in parents and len(paths[v]) < depth for v in c[0].values)]
            evaluation["levels"].append(
                _level_metrics(task, cases, {key: path[:depth][-1] for key, path in paths.items()})
            )
    else:
        sets = [(_folded(example.values), _folded(_chosen(prediction))) for example, prediction in cases]
        hits = sum(len(true & said) for true, said in sets)
        evaluation["values"] = _scores(hits, sum(len(said) for _, said in sets), sum(len(true) for true, _ in sets))
    right = np.array([is_right(task, example.values, prediction) for example, prediction in cases], bool)
    confidence = np.array([prediction.confidence for _, prediction in cases], float)
    return evaluation | {
        "accuracy": proportion(int(right.sum()), len(right)),
        "wrong": [example.item.id for (example, _), good in zip(cases, right, strict=True) if not good],
        "calibration": _calibration(confidence, right),
        "coverage": [
            {"threshold": threshold, "share": taken / len(right), "precision": hits / taken}
            for threshold, taken, hits in _thin(_sweep(confidence, right))
        ],
    }


def is_right(task: Task, values: Iterable[str], prediction: Prediction) -> bool:
    """Whether exactly these values were chosen. A field's letter case and spacing do not count."""
    same = set if _has_classes(task) else _folded
    return same(values) == same(_chosen(prediction))


def mcnemar(task: Task, examples: Sequence[Example], first: Sequence[Prediction], second: Sequence[Prediction]) -> Json:
    """McNemar's exact two-sided test: are the items that only one version gets right split like a coin's tosses?"""
    outcomes = Counter(
        (is_right(task, example.values, one), is_right(task, example.values, other))
        for example, one, other in zip(examples, first, second, strict=True)
    )
    return mcnemar_from_counts(len(examples), outcomes[True, False], outcomes[False, True])


def mcnemar_from_counts(items: int, only_first: int, only_second: int) -> Json:
    """The same test, from the counts of items that only one version gets right."""
    p = min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))
    better = None if p >= 0.05 else "first" if only_first > only_second else "second"
    return {"items": items, "only_first": only_first, "only_second": only_second, "p": p, "better": better}


def proportion(hits: int, total: int) -> Json:
    """A share with its exact 95% interval (Clopper and Pearson 1934)."""
    if not total:
        return {"value": None, "low": None, "high": None, "items": 0}
    low = float(betaincinv(hits, total - hits + 1, 0.025)) if hits else 0.0
    high = float(betaincinv(hits + 1, total - hits, 0.975)) if hits < total else 1.0
    return {"value": hits / total, "low": low, "high": high, "items": total}


def option_paths(task: Task, others: Iterable[str] = ()) -> dict[str, list[str]]:
    """Each option's key, after those of its ancestors. `others` that the task lacks stand alone."""
    parents = {option.key: option.parent for option in task.options}
    paths = {key: [key] for key in (*parents, *sorted(others))}
    for path in paths.values():
        while (parent := parents.get(path[0])) is not None and parent not in path:
            path.insert(0, parent)
    return paths


def _level_metrics(task: Task, cases: list[tuple[Example, Prediction]], lifted: dict[str, str]) -> Json:
    truths = [{lifted[value] for value in example.values} for example, _ in cases]
    chosen = [{lifted[value] for value in _chosen(prediction)} for _, prediction in cases]
    cells: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (example, _), true, said in zip(cases, truths, chosen, strict=True):
        for row, column in _confusion_cells(true, said):
            cells[row, column].append(example.item.id)
    used = {key for cell in cells for key in cell}
    keys = [key for key in dict.fromkeys(lifted.values()) if key in used]
    names = {option.key: option.name for option in task.options}
    classes: list[Json] = []
    for key in keys:
        is_true, is_said = (np.array([key in values for values in side], bool) for side in (truths, chosen))
        chances = np.array(
            [_class_probability(prediction, key, said) for (_, prediction), said in zip(cases, chosen, strict=True)]
        )
        mistaken = Counter({column: len(ids) for (row, column), ids in cells.items() if row == key != column})
        confusion = next(({"key": other, "items": count} for other, count in mistaken.most_common(1)), None)
        classes.append(
            {"key": key, "name": names.get(key, key), "confused_with": confusion}
            | _class_metrics(is_true, is_said, chances)
        )
    right = sum(true == said for true, said in zip(truths, chosen, strict=True))
    return {
        "accuracy": proportion(right, len(cases)),
        "macro_f1": _ratio(sum(one["f1"] for one in classes), len(classes)),
        "micro": _scores(*(sum(one[name] for one in classes) for name in ("hits", "predicted", "items"))),
        "classes": classes,
        "confusion": {
            "keys": keys + [NO_VALUE] * (NO_VALUE in used),
            "cells": [{"true": row, "predicted": column, "ids": ids} for (row, column), ids in sorted(cells.items())],
        },
    }


def _confusion_cells(true: set[str], said: set[str]) -> list[tuple[str, str]]:
    """Shared values lie on the diagonal. Each missed value is set against each extra one."""
    if true == said:
        return [(key, key) for key in true or [NO_VALUE]]
    wrong = [(row, column) for row in true - said or [NO_VALUE] for column in said - true or [NO_VALUE]]
    return [(key, key) for key in true & said] + wrong


def _class_metrics(true: NDArray[np.bool_], said: NDArray[np.bool_], chances: NDArray[np.float64]) -> Json:
    """AUROC is the chance that an item of the class outscores one outside it, with ties counting half."""
    positives, negatives = int(true.sum()), int((~true).sum())
    sweep = _sweep(chances, true)
    taken, found = np.array([(0, 0), *(point[1:] for point in sweep)]).T
    return _scores(int((true & said).sum()), int(said.sum()), positives) | {
        "specificity": _ratio((~true & ~said).sum(), negatives),
        "auroc": _ratio(np.trapezoid(found, taken - found), positives * negatives),
        "average_precision": _ratio(np.diff(found) @ (found[1:] / taken[1:]), positives),
        "curve": [
            {"threshold": threshold, "recall": hits / positives, "precision": hits / count}
            for threshold, count, hits in _thin([sweep[at] for at in np.flatnonzero(np.diff(found))])
        ],
    }


def _sweep(scores: NDArray[np.float64], good: NDArray[np.bool_]) -> list[tuple[float, int, int]]:
    """For each distinct score, from the highest: how many items reach it, and how many of those are good."""
    lowered, step, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(step[good], minlength=len(counts))
    return list(zip((-lowered).tolist(), counts.cumsum().tolist(), hits.cumsum().tolist(), strict=True))


def _thin(points: list[tuple[float, int, int]]) -> list[tuple[float, int, int]]:
    return [points[at] for at in np.linspace(0, len(points) - 1, min(len(points), CURVE_POINTS)).round().astype(int)]


def _calibration(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> Json:
    """Bins of about equal size. `error` is the mean distance between stated confidence and accuracy."""
    count = int(np.clip(len(right) // 20, 1, CALIBRATION_BINS))
    place = np.searchsorted(np.sort(confidence), confidence) * count // max(len(right), 1)
    bins = [
        {"confidence": float(confidence[inside].mean())} | proportion(int(right[inside].sum()), int(inside.sum()))
        for inside in (place == at for at in np.unique(place))
    ]
    gap = sum(one["items"] * abs(one["value"] - one["confidence"]) for one in bins)
    return {"error": _ratio(gap, len(right)), "bins": bins}


def _scores(hits: int, predicted: int, items: int) -> Json:
    counts: Json = {"items": items, "predicted": predicted, "hits": hits}
    f1 = _ratio(2 * hits, predicted + items)
    return counts | {"precision": _ratio(hits, predicted), "recall": _ratio(hits, items), "f1": f1}


def _class_probability(prediction: Prediction, key: str, said: set[str]) -> float:
    if prediction.probabilities:
        return prediction.probabilities.get(key, 0.0)
    return prediction.confidence if key in said else 0.0


def _ratio(part: Any, whole: int) -> float | None:
    return float(part / whole) if whole else None


def _has_classes(task: Task) -> bool:
    return task.kind in ("choice", "finding")


def _chosen(prediction: Prediction) -> list[str]:
    return [candidate.value for candidate in prediction.chosen]


def _folded(values: Iterable[str]) -> set[str]:
    return set(map(label_key, values))
