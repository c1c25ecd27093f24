"""What later answers do to the suggestions of a frozen network."""

from types import SimpleNamespace

import pytest

from chartsift.apps.models.deep import serving
from chartsift.ml.neural.ensemble import EnsembleWeights
from chartsift.ml.protocol import Candidate, Item, Prediction, Task, TaskOption

TASK = Task("scan", options=(TaskOption("ct", "CT"), TaskOption("mri", "MRI")))
NOT_STATED = Prediction((), 0.97, (), {"ct": 0.03, "mri": 0.0})


def predicted(chance):
    probabilities = {"ct": chance, "mri": 1 - chance}
    best = max(probabilities, key=probabilities.get)
    return Prediction((Candidate(best, probabilities[best]),), probabilities[best], (), probabilities)


def followed(stored, then, today, monkeypatch, is_ensemble=False):
    monkeypatch.setattr(serving, "stored_predictions", lambda *_: [stored])
    base = SimpleNamespace(predict=lambda *_, **__: [then])
    return serving.DeepVersion(
        SimpleNamespace(ensemble_weights=EnsembleWeights().to_json()), is_ensemble, base, TASK
    ).predict_with_online([Item("1", "")], [today])[0]


@pytest.mark.parametrize(
    ("network", "then", "today", "expected"),
    [
        pytest.param(0.1, 0.8, 0.8, 0.1, id="with no news the network stands"),
        pytest.param(0.1, 0.8, 0.81, 0.106, id="one answer counts a little"),
        pytest.param(0.1, 0.8, 0.99, 0.754, id="answers that bear the default out correct the network"),
        pytest.param(0.001, 0.1, 0.7, 0.7, id="a new kind of document overrules it"),
        pytest.param(0.7, 0.9999, 0.99, 0.7, id="a default that is a little less sure does not turn it against both"),
    ],
)
def test_later_answers_move_a_frozen_network(network, then, today, expected, monkeypatch):
    found = followed(predicted(network), predicted(then), predicted(today), monkeypatch)
    assert found.probabilities["ct"] == pytest.approx(expected, abs=0.003)
    assert found.chosen[0].value == predicted(expected).chosen[0].value


@pytest.mark.parametrize(
    ("stored", "then"), [(None, NOT_STATED), (predicted(0.9), predicted(0.9))], ids=["unread", "taught"]
)
def test_not_stated_never_turns_into_a_sure_value(stored, then, monkeypatch):
    assert followed(stored, then, NOT_STATED, monkeypatch, is_ensemble=True) == NOT_STATED
