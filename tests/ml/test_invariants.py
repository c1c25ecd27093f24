"""What holds for every learner of choices in the registry."""

import subprocess
import sys
from dataclasses import replace

import pytest

from chartsift.errors import UserError
from chartsift.ml.active_learning import predict_with_priorities
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.protocol import Example, Item
from chartsift.ml.registry import architecture_in, learner_names, load_learner, make_learner, save_learner
from tests.ml.neural.factories import tiny_encoder
from tests.ml.synthetic import KEYWORDS, MANY, TASK, chosen, examples, items, truth, without_networks

TRAIN = examples([*KEYWORDS] * 8)
TEST = examples([*KEYWORDS] * 3, seed=1)
ODD = [Item(f"odd {i}", text) for i, text in enumerate(["", " \n", "\0\ud800", "😀 serum İß", "폐렴", "x" * 20_000])]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    without_networks(monkeypatch)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


# The other architectures share all but their layers with these, and have tests of their own.
@pytest.fixture(params=[*learner_names(), "cnn", "transformer", "default+transformer"])
def name(request, monkeypatch):
    if architecture_in(request.param):
        monkeypatch.setenv("CHARTSIFT_TRANSFORMER", request.getfixturevalue("encoder"))
    return request.param


def fitted(name, task=TASK, train=TRAIN):
    learner = make_learner(name, task, settings=TrainingSettings(epochs=8, batch_size=8, learning_rate=5e-3))
    learner.fit(train)
    return learner


def check(task, item, predicted):
    probabilities = predicted.probabilities
    assert set(probabilities) == {option.key for option in task.options}
    assert all(0 <= probability <= 1 for probability in (predicted.confidence, *probabilities.values()))
    assert all(probabilities[o.key] <= probabilities[o.parent] + 1e-9 for o in task.options if o.parent)
    if not task.many:
        assert probabilities["scan"] == pytest.approx(probabilities["ct"] + probabilities["mri"])
        assert probabilities["scan"] + probabilities["lab"] + probabilities["bill"] == pytest.approx(1)
        assert (
            predicted.confidence
            == probabilities[predicted.chosen[0].value]
            == max(probabilities[key] for key in KEYWORDS)
        )
    assert all(0 <= start < end <= len(item.text) for one in predicted.chosen for start, end in one.evidence)


def test_it_learns_and_gives_the_same_answers_alone_together_and_from_disk(name, tmp_path):
    learner, asked = fitted(name), [*items(TEST), *ODD]
    assert sum(a == b for a, b in zip(chosen(learner, TEST), truth(TEST), strict=True)) >= 9
    together = predict_with_priorities(learner, asked, evidence=True)
    for item, (predicted, priority) in zip(asked, together, strict=True):
        check(TASK, item, predicted)
        assert 0 <= priority <= 1
    ((alone, priority),) = predict_with_priorities(learner, asked[2:3])
    rounding = 0.01 if architecture_in(name) else 1e-4  # Deep models may work in half precision.
    assert alone.probabilities == pytest.approx(together[2][0].probabilities, abs=rounding)
    assert priority == pytest.approx(together[2][1], abs=max(rounding, 1e-3))
    assert learner.predict([]) == []
    save_learner(learner, tmp_path)
    loaded = load_learner(tmp_path)
    assert loaded.task == TASK
    assert loaded.predict(asked) == [predicted for predicted, _ in together]


def test_several_labels_stay_consistent_up_the_tree(name):
    learner = fitted(name, MANY, examples(["ct", "mri", "lab", "bill", "ct lab", "mri bill", ""] * 2))
    asked = [*items(TEST[:4]), *ODD[:2]]
    for item, predicted in zip(asked, learner.predict(asked, evidence=False), strict=True):
        check(MANY, item, predicted)


@pytest.mark.parametrize("labels", [[], ["lab"], ["lab", "lab", "ct"]])
def test_a_few_answers_never_make_it_sure(name, labels):
    for item, predicted in zip(items(TEST), fitted(name, train=examples(labels)).predict(items(TEST)), strict=True):
        check(TASK, item, predicted)
        assert predicted.confidence < 0.9


def test_a_refit_forgets_withdrawn_answers_and_ignores_unknown_options(name):
    swap = {"lab": "bill", "bill": "lab"}
    train = examples(["lab", "bill"] * 8)
    learner = fitted(name, train=train)
    learner.fit([*(replace(e, values=(swap[e.values[0]],)) for e in train), Example(ODD[3], ("withdrawn",))])
    predicted = learner.predict([Item("new", " ".join(KEYWORDS["lab"]))])[0]
    assert predicted.chosen[0].value == "bill"
    assert "withdrawn" not in predicted.probabilities


def test_unknown_names_and_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match="svm"):
        make_learner("magic", TASK)
    with pytest.raises(UserError, match="saved model"):
        load_learner(tmp_path)


def test_listing_the_names_loads_no_learning_library():
    code = "from chartsift.ml.registry import *; learner_names(); check_name('svm'); "
    code += "check_name('default+cnn'); import sys; "
    code += "print(*{'numpy', 'sklearn', 'onnxruntime', 'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
