"""What holds for every deep architecture."""

from importlib.util import find_spec

import pytest

from chartsift.ml.neural.settings import TrainingSettings
from chartsift.ml.protocol import Item
from chartsift.ml.registry import ARCHITECTURES, load_learner, make_learner, save_learner
from tests.ml.neural.factories import ORDER, ordered
from tests.ml.synthetic import chosen, items, truth

ODD = [Item(str(i), text) for i, text in enumerate(["", " \n", "\0\ud800", "😀 fever İß", "폐렴", "fever x " * 300])]
TEST = ordered(40, seed=1)


def share_right(learner):
    return sum(a == b for a, b in zip(chosen(learner, TEST), truth(TEST), strict=True)) / len(TEST)


@pytest.mark.parametrize("name", [name for name, i in ARCHITECTURES.items() if find_spec(i.partition(":")[0])])
def test_it_learns_word_order_and_answers_alike_alone_together_and_from_disk(name, tmp_path):
    learner, asked = (
        make_learner(name, ORDER, settings=TrainingSettings(epochs=14, learning_rate=5e-3)),
        [*items(TEST), *ODD],
    )
    learner.fit(ordered(200))
    assert share_right(learner) >= 0.9
    together = learner.predict(asked)
    for item, predicted in zip(asked, together, strict=True):
        assert sum(predicted.probabilities.values()) == pytest.approx(1)
        assert all(0 <= start < end <= len(item.text) for start, end in predicted.chosen[0].evidence)
    assert all(predicted.chosen[0].evidence for predicted in together[: len(TEST)])
    assert learner.predict(asked[2:3])[0].probabilities == pytest.approx(together[2].probabilities, abs=0.01)
    assert learner.predict([]) == []
    save_learner(learner, tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    assert load_learner(tmp_path).predict(asked) == together


def test_a_bag_of_words_cannot_learn_that_task():
    learner = make_learner("logistic-regression", ORDER)
    learner.fit(ordered(200))
    assert share_right(learner) == 0.5
