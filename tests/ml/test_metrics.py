import json

import numpy as np
import pytest
from sklearn import metrics as reference
from statsmodels.stats import contingency_tables, proportion

from chartsift.ml.metrics import evaluate
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task, TaskOption
from chartsift.ml.significance import mcnemar

TREE = (
    TaskOption("scan", "Scan"),
    TaskOption("ct", "CT", "scan"),
    TaskOption("mri", "MRI", "scan"),
    TaskOption("lab", "Lab"),
)


def truths(*answers):
    return [Example(Item(str(i), ""), tuple(answer.split())) for i, answer in enumerate(answers)]


def predicted(*answers):
    return [Prediction(tuple(Candidate(value, 0.9) for value in answer.split()), 0.9) for answer in answers]


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_scikit_learn_and_statsmodels(seed):
    random, keys = np.random.default_rng(seed), np.array(list("abc"))
    true = random.integers(3, size=300)
    probabilities = ((random.dirichlet([1, 1, 1], 300) + 0.3 * np.eye(3)[true]) / 1.3).round(1)
    chosen = probabilities.argmax(axis=1)
    predictions = [
        Prediction((Candidate(keys[row.argmax()], row.max()),), row.max(), (), dict(zip(keys, row, strict=True)))
        for row in probabilities
    ]
    found = evaluate(Task("q"), truths(*keys[true]), predictions)
    interval = proportion.proportion_confint((true == chosen).sum(), 300, method="beta")
    assert (found["accuracy"]["low"], found["accuracy"]["high"]) == pytest.approx(interval)
    assert found["levels"][0]["macro_f1"] == pytest.approx(reference.f1_score(true, chosen, average="macro"))
    assert len(found["levels"][0]["classes"]) == 3
    for i, one in enumerate(found["levels"][0]["classes"]):
        expected = {
            "precision": reference.precision_score(true == i, chosen == i),
            "recall": reference.recall_score(true == i, chosen == i),
            "specificity": reference.recall_score(true != i, chosen != i),
            "auroc": reference.roc_auc_score(true == i, probabilities[:, i]),
            "average_precision": reference.average_precision_score(true == i, probabilities[:, i]),
        }
        assert {name: one[name] for name in expected} == pytest.approx(expected)
    assert json.loads(json.dumps(found, allow_nan=False)) == found


def test_each_level_of_a_tree():
    found = evaluate(Task("q", options=TREE), truths("ct", "mri", "lab", "scan"), predicted("mri", "mri", "lab", "ct"))
    top, leaves = found["levels"]
    assert (top["accuracy"]["value"], top["accuracy"]["items"]) == (1, 4)
    assert leaves["accuracy"] == found["accuracy"]
    assert (found["accuracy"]["value"], found["wrong"]) == (2 / 3, ["0"])
    assert found["calibration"]["error"] == pytest.approx(0.9 - 2 / 3)
    ct = leaves["classes"][0]
    assert (ct["name"], ct["precision"], ct["confused_with"]) == ("CT", None, {"key": "mri", "items": 1})
    assert {"true": "ct", "predicted": "mri", "ids": ["0"]} in leaves["confusion"]["cells"]


def test_many_labels():
    level = evaluate(Task("q", many=True), truths("a b", "a", "", ""), predicted("a", "a", "c", ""))["levels"][0]
    assert (level["accuracy"]["value"], level["micro"]["f1"]) == (0.5, 2 / 3)
    cells = {(cell["true"], cell["predicted"]): cell["ids"] for cell in level["confusion"]["cells"]}
    assert cells == {("a", "a"): ["0", "1"], ("b", ""): ["0"], ("", "c"): ["2"], ("", ""): ["3"]}


def test_fields():
    found = evaluate(Task("q", "text", True), truths("Left lung", "", "x"), predicted("left LUNG", "y", "x z"))
    assert (found["values"]["precision"], found["values"]["recall"], found["wrong"]) == (3 / 5, 1, ["1", "2"])


@pytest.mark.parametrize("kind", ["choice", "finding", "date"])
def test_metrics_of_an_empty_sample_are_undefined(kind):
    found = json.loads(json.dumps(evaluate(Task("q", kind), [], []), allow_nan=False))
    assert found["accuracy"]["value"] is found["calibration"]["error"] is None


@pytest.mark.parametrize(("first", "second", "better"), [(0, 0, None), (3, 7, None), (2, 14, "second")])
def test_mcnemar_matches_statsmodels(first, second, better):
    versions = predicted(*"a" * (5 + first), *"b" * second), predicted(*"a" * 5, *"b" * first, *"a" * second)
    found = mcnemar(Task("q"), truths(*"a" * (5 + first + second)), *versions)
    assert found["p"] == pytest.approx(contingency_tables.mcnemar([[5, first], [second, 0]]).pvalue)
    assert found["better"] == better
