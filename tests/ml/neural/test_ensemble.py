"""The ensemble of a deep model and the default learner."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.neural.ensemble import EnsembleWeights, combine, fit_ensemble_weights
from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.protocol import Candidate, Example, Item, Prediction, Task, TaskOption
from chartsift.ml.registry import load_learner, make_learner, save_learner
from tests.ml.neural.factories import ORDER, ordered
from tests.ml.synthetic import KEYWORDS, MANY, OPTIONS, TASK, chosen, examples, items, truth


def predictions(task, logits):
    tree = OptionTree(task)
    return list(map(tree.predict, tree.probabilities(np.array(logits, float), 0)))


@pytest.mark.parametrize("task", [TASK, MANY])
def test_zero_weight_or_a_missing_prediction_leaves_the_other_model(task):
    base, deep = (predictions(task, logits) for logits in np.random.default_rng(0).normal(size=(2, 5, 5)))
    for weights, side in ((EnsembleWeights(1, 0), base), (EnsembleWeights(0, 1), deep)):
        for joined, own in zip(combine(task, base, deep, weights), side, strict=True):
            assert joined.probabilities == pytest.approx(own.probabilities, abs=0.005)
    assert combine(task, base, [None, *deep[1:]])[0] == base[0]


def test_the_weights_favour_the_better_model():
    random = np.random.default_rng(0)
    answers = random.integers(2, size=300)
    good, noise = (predictions(ORDER, random.normal(size=(300, 2)) + lead * np.eye(2)[answers]) for lead in (2, 0))
    train = [Example(Item("", ""), (ORDER.options[i].key,)) for i in answers]
    weights = fit_ensemble_weights(ORDER, good, noise, train)
    assert weights.deep < EnsembleWeights().deep < 1 < weights.base
    assert fit_ensemble_weights(ORDER, noise, good, train).deep > 1
    assert fit_ensemble_weights(ORDER, [], [], []) == EnsembleWeights()


def test_an_option_added_after_the_deep_model_was_trained_can_win():
    task = replace(TASK, options=(*OPTIONS, TaskOption("letter", "Letter")))
    base = make_learner("default", task)
    base.fit(examples([*KEYWORDS, "letter"] * 8, signs=KEYWORDS | {"letter": ["dear", "sincerely", "regards"]}))
    frozen = predictions(TASK, [[0, 0, 0, 9, 0]])
    (predicted,) = combine(task, base.predict([Item("new", "dear sincerely regards")]), frozen)
    assert predicted.chosen[0].value == "letter"
    assert predicted.chosen[0].evidence


def test_a_fields_values_are_put_to_a_vote():
    task, five, seven = Task("size", "number"), Candidate("5", 0.5, ((0, 1),)), Candidate("7", 0.4, ((4, 5),))
    base = Prediction((five,), 0.5, (seven,))
    (predicted,) = combine(task, [base], [Prediction((replace(seven, confidence=0.9),), 0.9)], EnsembleWeights(1, 1))
    assert predicted.chosen == (replace(seven, confidence=0.65),)
    assert combine(task, [base], [Prediction((), 0.0)]) == [base]
    assert combine(task, [Prediction((), 0.95)], [Prediction((seven,), 0.4)])[0].chosen == ()


def test_the_ensemble_learns_what_only_its_deep_model_can(tmp_path):
    learner = make_learner("default+transformer", ORDER, settings=TrainingSettings(epochs=14, learning_rate=5e-3))
    learner.fit(ordered(200))
    asked = ordered(20, seed=1)
    assert chosen(learner, asked) == truth(asked)
    assert learner.weights.deep > EnsembleWeights().deep
    save_learner(learner, tmp_path)
    assert load_learner(tmp_path).predict(items(asked)) == learner.predict(items(asked))


def test_combining_predictions_loads_no_torch():
    code = "import sys, chartsift.ml.neural.ensemble; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
