import json
from dataclasses import replace

import numpy as np
import pytest
import skops.io

from chartsift.cli import main
from chartsift.errors import UserError
from chartsift.ml.baselines.cleaning import clean
from chartsift.ml.baselines.comparison import compare, hold_out
from chartsift.ml.baselines.learner import BaselineLearner
from chartsift.ml.baselines.spec import FEATURES, METHODS, BaselineSpec
from chartsift.ml.protocol import Example, Item, Task, TaskOption

TREE = (
    TaskOption("scan", "Scan"),
    TaskOption("ct", "CT", "scan"),
    TaskOption("mri", "MRI", "scan"),
    TaskOption("lab", "Lab"),
)
TASK = Task("type", options=TREE)
KEYWORDS = {"ct": "contrast axial slices", "mri": "gadolinium weighted sequence", "lab": "serum sodium potassium"}
FILLER = ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfghjk"), (30, 5))]


def examples(labels, seed=0):
    random = np.random.default_rng(seed)
    return [
        Example(Item(f"{seed}-{i}", " ".join([*random.choice(FILLER, 8), *map(KEYWORDS.get, keys * 2)])), tuple(keys))
        for i, keys in enumerate(map(str.split, labels))
    ]


def chosen(learner, asked):
    return [
        {one.value for one in predicted.chosen} for predicted in learner.predict([example.item for example in asked])
    ]


@pytest.mark.parametrize("name", [*METHODS, *(f"svm+{features}" for features in FEATURES), "svm+pp1+lemmas"])
def test_every_method_learns_and_shows_why(name):
    learner, asked = BaselineLearner(TASK, name), examples(KEYWORDS, 1)
    learner.fit(examples([*KEYWORDS] * 6))
    for example, predicted in zip(asked, learner.predict([example.item for example in asked]), strict=True):
        assert (predicted.chosen[0].value,) == example.values
        words = {example.item.text[start:end] for start, end in predicted.chosen[0].evidence}
        assert words & set(KEYWORDS[example.values[0]].split())
        assert predicted.probabilities["scan"] == pytest.approx(
            predicted.probabilities["ct"] + predicted.probabilities["mri"]
        )
        assert predicted.probabilities["scan"] + predicted.probabilities["lab"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["naive-bayes", "pca-logistic-regression", "decision-tree", "nearest-neighbours"])
def test_many_labels_survive_saving(name, tmp_path):
    labels = ["ct lab", "mri", "ct", "lab", ""]
    learner, asked = BaselineLearner(replace(TASK, many=True), name), examples(labels, 1)
    learner.fit(examples(labels * 12))
    assert chosen(learner, asked)[:3] == [{"ct", "lab"}, {"mri"}, {"ct"}]
    learner.save(tmp_path)
    loaded, items = BaselineLearner.load(tmp_path), [example.item for example in asked]
    assert (loaded.task, loaded.predict(items)) == (learner.task, learner.predict(items))


@pytest.mark.parametrize("name", ["svm", "pca-logistic-regression", "nearest-neighbours"])
def test_next_to_nothing_to_learn_from(name):
    learner, asked = BaselineLearner(TASK, name), examples(["ct"])
    learner.fit([])
    assert learner.predict([asked[0].item])[0].confidence == pytest.approx(1 / 3)
    learner.fit(examples(["lab"]))
    assert chosen(learner, asked) == [{"lab"}]
    assert learner.predict([asked[0].item])[0].confidence < 0.7
    for text in ("", "same text"):
        learner.fit([Example(Item(str(i), text), (key,)) for i, key in enumerate(["mri", "mri", "lab"])])
        assert chosen(learner, asked) == [{"mri"}]


@pytest.mark.parametrize(
    ("step", "text", "cleaned"),
    [
        ("ocr-repair", "5can of b0ne, 20 mg, 25mg on 5/8", "scan of bone, 20 mg, 25mg on 5/8"),
        ("no-numbers", "Na: 140 (high)", "na high"),
        ("no-stop-words", "the lung", " lung"),
        ("lemmas", "Kidneys were", "kidney be"),
        ("spelling", "pateint 폐렴", "patient 폐렴"),
    ],
)
def test_cleaning(step, text, cleaned):
    assert clean(text, [step]) == cleaned


def test_names():
    assert str(BaselineSpec.parse("PP1 + Naive Bayes")) == "naive-bayes+counts+ocr-repair+no-numbers+no-stop-words"
    with pytest.raises(UserError, match=r"called 'svn'.*naive-bayes"):
        BaselineSpec.parse("svn")
    with pytest.raises(UserError, match="one method"):
        BaselineSpec.parse("svm+decision-tree")


def test_a_comparison_does_not_train_on_its_test():
    known, test = examples([*KEYWORDS] * 8), examples([*KEYWORDS] * 3, 1)
    assert hold_out(known + test, test) == (known, test)
    first, second = compare(TASK, *hold_out(known), ["svm", "naive-bayes"])
    assert (first["accuracy"], first["tested_on"], first["p"], second["p"]) == (1, 6, None, 1)
    with pytest.raises(UserError, match="too few"):
        list(compare(TASK, *hold_out(known[:1])))


def test_the_command_keeps_a_patient_on_one_side(tmp_path, capsys):
    rows = [
        f"{example.item.text};{example.values[0].upper() if i % 2 else example.values[0]};{i // 12}"
        for i, example in enumerate(examples([*KEYWORDS] * 8))
    ]
    table = tmp_path / "labelled.csv"
    table.write_text("\n".join(["Text;Label;Patient ID", *rows, "not labelled yet;;9"]))
    assert main(["compare", "--train", str(table), "--model", "svm", "--model", "svm+characters"]) == 0
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["model"], row["accuracy"], row["tested_on"]) for row in found] == [
        ("svm", 1, 12),
        ("svm+characters", 1, 12),
    ]


@pytest.mark.parametrize("content", [b"half", skops.io.dumps([print, print])], ids=["damaged", "untrusted"])
def test_a_damaged_or_untrusted_file_is_refused(content, tmp_path):
    learner = BaselineLearner(TASK, "svm")
    learner.fit(examples(KEYWORDS))
    learner.save(tmp_path)
    (tmp_path / "estimators.skops").write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        BaselineLearner.load(tmp_path)
