"""The queue, the relabel queue and the map."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from chartsift.ml.active_learning import predict_with_priorities, simulate_queue
from chartsift.ml.document_map import map_coordinates
from chartsift.ml.label_errors import rank_label_errors
from chartsift.ml.protocol import Item, Task
from chartsift.ml.registry import make_learner
from tests.ml.synthetic import FILLER, KEYWORDS, MANY, TASK, examples, items, without_networks


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    without_networks(monkeypatch)


def test_active_learning_finds_a_rare_class_early():
    pool = examples(["ct"] * 120 + ["mri"] * 60 + ["lab"] * 14 + ["bill"] * 6)
    for seed in range(3):  # Twelve random picks meet all four about one time in six.
        asked = islice(simulate_queue(make_learner("default", Task("type")), pool, seed), 12)
        assert {example.values[0] for example in asked} == set(KEYWORDS)


def test_the_queue_asks_each_once_and_ends():
    pool = examples([*KEYWORDS] * 4)
    asked = list(simulate_queue(make_learner("default", TASK), pool, 0))
    assert sorted(items(asked), key=str) == sorted(items(pool), key=str)


def test_uncertain_and_novel_items_get_the_highest_priority():
    learner = make_learner("default", TASK)
    learner.fit(examples(["ct", "mri", "lab"] * 20), items(examples([*KEYWORDS] * 30, seed=1)))
    found = predict_with_priorities(learner, items(examples(["ct lab", "bill", "ct", "mri", "lab"], seed=2)))
    priorities = [priority for _, priority in found]
    assert min(priorities[:2]) > max(priorities[2:])


@pytest.mark.parametrize(("name", "task"), [("default", TASK), ("default", MANY), ("svm", TASK)])
def test_wrong_answers_lead_the_relabel_queue(name, task):
    given = examples([*KEYWORDS] * 20)
    given[0] = replace(given[0], values=("bill",))
    given[2] = replace(given[2], values=("scan",))
    given[1] = replace(given[1], values=("scan",))  # right, though less exact
    learner = make_learner(name, task)
    learner.fit(given)
    before = learner.predict(items(given))
    suspects = rank_label_errors(learner, given)
    assert {(s.example.item.id, s.prediction.chosen[0].value) for s in suspects[:2]} == {("0-0", "ct"), ("0-2", "lab")}
    assert suspects[1].error_probability > 0.3 > suspects[2].error_probability
    assert learner.predict(items(given)) == before


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_relabel_queue_flags_nothing_on_little_evidence(count):
    given = examples(["ct", "lab"][:count])
    assert [s.error_probability < 0.3 for s in rank_label_errors(make_learner("default", TASK), given)] == [
        True
    ] * count


def test_neighbours_on_the_map_are_of_one_kind():
    given = examples([*KEYWORDS] * 15)
    short = [replace(e.item, text=" ".join(w for w in e.item.text.split() if w not in FILLER[10:])) for e in given]
    places = np.array(map_coordinates(short))
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert np.mean([given[i].values == given[other].values for i, other in enumerate(nearest)]) > 0.85


@pytest.mark.parametrize("texts", [[], ["one"], [""] * 5, ["the same"] * 70])
def test_map_coordinates_are_between_0_and_1(texts):
    places = map_coordinates([Item(str(i), text) for i, text in enumerate(texts)])
    assert [0 <= x <= 1 and 0 <= y <= 1 for x, y in places] == [True] * len(texts)


def test_a_pool_of_several_chunks_is_all_scored(monkeypatch):
    monkeypatch.setattr("chartsift.ml.active_learning.POOL_CHUNK", 40)
    monkeypatch.setattr("chartsift.ml.active_learning.RESCORED_PER_ANSWER", 5)
    pool = examples(["ct"] * 130 + ["mri"] * 69 + ["bill"])
    asked = islice(simulate_queue(make_learner("default", Task("type")), pool, 0), 15)
    assert ("bill",) in {example.values for example in asked}
