"""Training: stopping, resuming, memory and bad settings."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from chartsift.errors import UserError
from chartsift.ml import registry
from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.neural.losses import Loss
from chartsift.ml.neural.network import TrainingSchedule
from chartsift.ml.neural.settings import TrainingCallbacks, TrainingCancelledError, TrainingSettings
from chartsift.ml.neural.transformer.network import Transformer, WindowEncoder
from tests.ml.neural.factories import ORDER, ordered
from tests.ml.synthetic import KEYWORDS, MANY, TASK, examples, items

TRAIN = examples([*KEYWORDS] * 12)
QUICK = TrainingSettings(epochs=3, learning_rate=5e-3)


def fitted(train=TRAIN, settings=QUICK, task=TASK, **callbacks):
    learner = registry.make_learner(
        "transformer", task, settings=settings, callbacks=TrainingCallbacks(every_seconds=0, **callbacks)
    )
    learner.fit(train)
    return learner


def test_progress_rises_to_the_end_and_a_seed_decides_the_result():
    reported = []
    learner = fitted(progress=reported.append)
    assert [one.share for one in reported] == pytest.approx(np.arange(1, 10) / 9)
    assert reported[0].seconds_left > 0 == reported[-1].seconds_left
    assert reported[-1].epochs == learner.result.epochs
    assert reported[-1].epochs[-1].loss < reported[-1].epochs[0].loss
    assert fitted().result == learner.result != fitted(settings=replace(QUICK, seed=1)).result


@pytest.mark.parametrize("how", ["cancelled", "killed"])
def test_a_resumed_training_ends_as_an_unbroken_one(how, tmp_path):
    reported = []

    def stop():
        if len(reported) == 5 and how == "killed":
            raise KeyboardInterrupt
        return len(reported) == 5

    with pytest.raises(KeyboardInterrupt if how == "killed" else TrainingCancelledError):
        fitted(progress=reported.append, cancelled=stop, checkpoints=tmp_path, checkpoint_seconds=0)
    later = []
    resumed = fitted(progress=later.append, checkpoints=tmp_path)
    assert len(later) == (5 if how == "killed" else 4)
    assert resumed.predict(items(TRAIN)) == fitted().predict(items(TRAIN))


def test_other_answers_or_a_damaged_checkpoint_start_afresh(tmp_path):
    fitted(checkpoints=tmp_path, checkpoint_seconds=0)
    changed = [replace(TRAIN[0], values=("lab",)), *TRAIN[1:]]
    wanted = fitted(changed).result
    assert fitted(changed, checkpoints=tmp_path, checkpoint_seconds=0).result == wanted
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half")
    assert fitted(changed, checkpoints=tmp_path).result == wanted


def test_it_stops_early_on_noise_and_keeps_patients_whole(monkeypatch):
    random = np.random.default_rng(0)
    noise = [replace(e, values=(str(random.choice(["before", "after"])),)) for e in ordered(100)]
    monkeypatch.setattr(Transformer, "schedule", TrainingSchedule(30, 32, 0, patience=3, min_steps=0))
    learner = fitted(noise, TrainingSettings(learning_rate=5e-3), ORDER)
    losses = [epoch.held_out_loss for epoch in learner.result.epochs]
    assert learner.result.best_epoch == np.argmin(losses) + 1 == len(losses) - 3 < 20
    groups = {e.item.group for e in learner.held_out}
    assert groups
    assert [e for e in noise if e.item.group in groups] == learner.held_out
    assert max(predicted.confidence for predicted in learner.predict(items(ordered(20, seed=1)))) < 0.75


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("can't allocate memory")])
def test_running_out_of_memory_shrinks_the_batch_or_says_so(monkeypatch, error):
    unlimited, read, limit = fitted(), WindowEncoder.forward, 400

    def limited(self, cells):
        if cells.shape[0] * cells.shape[1] > limit:
            raise error
        return read(self, cells)

    monkeypatch.setattr(WindowEncoder, "forward", limited)
    monkeypatch.setattr("gc.collect", lambda: 0)
    big = replace(QUICK, batch_size=32)
    learner = fitted(settings=big)
    assert learner.network.token_budget == 256 < unlimited.network.token_budget
    limit = 10**6
    assert learner.result.epochs[-1].loss == pytest.approx(fitted(settings=big).result.epochs[-1].loss, abs=0.01)
    limit = 0
    with pytest.raises(UserError, match="ran out of memory"):
        fitted()


@pytest.mark.parametrize("task", [TASK, MANY])
def test_the_loss_is_the_cross_entropy_of_the_predicted_probabilities(task):
    tree, logits = OptionTree(task), np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
    logits[:, 0] = logits.max() + 1  # A parent likelier than its children, as it is once it has learned.
    targets = tree.targets(tree.binarise([["ct"], ["scan"], ["lab"], ["mri"]]))
    wanted = -np.log(tree.likelihood(tree.probabilities(logits, 0), targets)).sum(axis=1)
    found = Loss(tree, torch.device("cpu"))(torch.from_numpy(logits), torch.from_numpy(targets))
    assert found.numpy() == pytest.approx(wanted, abs=1e-4)


def test_bad_settings_and_names_are_refused_with_the_cause(monkeypatch):
    with pytest.raises(UserError, match="batch size"):
        TrainingSettings(batch_size=0)
    with pytest.raises(UserError, match="learning rate"):
        TrainingSettings(learning_rate=float("nan"))
    with pytest.raises(UserError, match="runs alone"):
        registry.check_name("svm+cnn")
    with pytest.raises(UserError, match="bilstm-attention"):
        registry.check_name("bert")
    with pytest.raises(UserError, match="cannot fill in fields"):
        registry.make_learner("cnn", replace(TASK, kind="number"))
    assert registry.architecture_in(" Default + CNN_LSTM ") == "cnn-lstm"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="no GPU"):
        fitted(settings=TrainingSettings(device="cuda"))
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"chartsift\[deep\]"):
        registry.check_name("default+lstm")
