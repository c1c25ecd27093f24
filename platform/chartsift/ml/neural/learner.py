"""The `Learner` for any neural network: encoding, training, prediction and files."""

import hashlib
import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from chartsift.errors import UserError
from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.findings.aggregation import OUTCOMES, answer_of
from chartsift.ml.neural import checkpoints
from chartsift.ml.neural.augmentation import excerpts
from chartsift.ml.neural.batches import score
from chartsift.ml.neural.devices import choose_device, retry_on_out_of_memory
from chartsift.ml.neural.evidence import explain
from chartsift.ml.neural.losses import EncodedExample, Loss
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence
from chartsift.ml.neural.settings import TrainingCallbacks, TrainingSettings
from chartsift.ml.neural.training_loop import Trainer, TrainingResult
from chartsift.ml.protocol import Example, Item, Prediction, Task, TaskOption, reading_model, task_from_dict
from chartsift.ml.registry import ARCHITECTURES
from chartsift.ml.splits import train_test_split

_FORMAT = 1
_METADATA, _WEIGHTS = "deep.json", "weights.safetensors"
_MIN_TO_HOLD_OUT = 40
_HELD_OUT_SHARE = 0.1
_MIN_HELD_OUT, _MAX_HELD_OUT = 10, 1000
_BATCH_CHARACTERS = 2_000_000


class DeepLearner:
    """For a choice or a finding. Every `fit` trains from scratch."""

    per_token = False

    def __init__(
        self,
        task: Task,
        name: str,
        settings: TrainingSettings | None = None,
        callbacks: TrainingCallbacks | None = None,
    ) -> None:
        self.task, self.name = task, name
        self.settings, self.callbacks = settings or TrainingSettings(), callbacks or TrainingCallbacks()
        self.network: NeuralNetwork | None = None
        self.result = TrainingResult()
        self.held_out: list[Example] = []
        """The validation examples of the last `fit`, used for early stopping and calibration."""
        self._fitted_task = task
        self._example_count = 0

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        tree = self._tree(self.task)
        examples = self._usable(tree, examples)
        network, result, held_out = None, TrainingResult(), list[Example]()
        if examples and tree.keys:
            train, held_out = _hold_out(examples, self.settings.seed)
            train += [] if self.per_token else [*excerpts(self.task, train)]
            device = choose_device(self.settings.device)
            with torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else []):
                torch.manual_seed(self.settings.seed)
                network = self._create_or_resume(examples, pool, len(tree.keys))
                retry_on_out_of_memory(network, lambda: network.to(device))
                encoded = [self._encode(network, tree, part) for part in (train, held_out)]
                loss = Loss(tree, device, per_token=self.per_token)
                result = Trainer(network, loss, encoded[0], encoded[1], self.settings, self.callbacks).run()
        self.network, self.result, self.held_out = network, result, held_out
        self._fitted_task, self._example_count = self.task, len(examples)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        tree = self._tree(self._fitted_task)
        if not self.network:
            return [self._untrained_prediction(tree) for _ in items]
        found: list[Prediction] = []
        # Evidence holds a number for each token and option.
        most = _BATCH_CHARACTERS // (1 + evidence * len(tree.keys) // 16)
        slices = np.cumsum([len(item.text) + 1 for item in items]) // most
        for number in np.unique(slices):
            part = [items[i] for i in np.flatnonzero(slices == number).tolist()]
            texts = self.network.tokenise([_encodable(item.text) for item in part])
            found += self._predictions(tree, part, texts, evidence)
        return found

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        about = {
            "format": _FORMAT,
            "name": self.name,
            "task": asdict(self._fitted_task),
            "answers": self._example_count,
            "settings": asdict(self.settings),
            "outcome": self.result.to_json(),
        }
        if self.network:
            _save_network(self.network, folder)
        (folder / _METADATA).write_text(json.dumps(about))

    @classmethod
    def load(cls, folder: Path, *, device: str = "auto") -> Self:
        with reading_model(folder, RuntimeError, SafetensorError):
            about = json.loads((folder / _METADATA).read_text())
            if about["format"] != _FORMAT:
                raise UserError(f"The model in {folder} was saved by another version of ChartSift. Train it again.")
            learner = cls(
                task_from_dict(about["task"]), about["name"], TrainingSettings(**about["settings"] | {"device": device})
            )
            learner.result, learner._example_count = TrainingResult.from_json(about["outcome"]), about["answers"]
            if learner.result.epochs:
                learner.network = learner._load_network(folder, len(learner._tree(learner.task).keys))
        if network := learner.network:
            retry_on_out_of_memory(network, lambda: network.to(choose_device(device)))
        return learner

    def _architecture(self) -> type[NeuralNetwork]:
        return resolve_name(ARCHITECTURES[self.name])

    def _tree(self, task: Task) -> OptionTree:
        if task.kind == "finding" and not task.options:
            task = replace(task, options=tuple(TaskOption(key, key) for key in OUTCOMES))
        return OptionTree(task)

    def _usable(self, tree: OptionTree, examples: Sequence[Example]) -> list[Example]:
        if self.task.kind == "finding":
            examples = [replace(example, values=(answer_of(example),)) for example in examples]
        # An answer whose options have all been retired does not mean "none of these".
        return [
            example
            for example in examples
            if example.weight > 0 and (set(example.values) & set(tree.keys) or (tree.many and not example.values))
        ]

    def _encode(self, network: NeuralNetwork, tree: OptionTree, examples: Sequence[Example]) -> list[EncodedExample]:
        texts = network.tokenise([_encodable(example.item.text) for example in examples]) if examples else []
        return [
            EncodedExample(tokens, targets, example.weight)
            for example, tokens, targets in zip(examples, texts, self._targets(tree, examples, texts), strict=True)
        ]

    def _targets(
        self, tree: OptionTree, examples: Sequence[Example], texts: Sequence[TokenSequence]
    ) -> list[np.ndarray]:
        return list(tree.targets(tree.binarise([example.values for example in examples]))[:, None])

    def _untrained_prediction(self, tree: OptionTree) -> Prediction:
        if not tree.keys:
            return Prediction((), 0.0)
        return tree.predict(tree.probabilities(np.zeros((1, len(tree.keys))), smoothing=1)[0])

    def _predictions(
        self, tree: OptionTree, items: Sequence[Item], texts: Sequence[TokenSequence], evidence: bool
    ) -> list[Prediction]:
        assert self.network
        logits, attributions = score(self.network, texts, explain=evidence)
        # Smoothing by two uninformative examples prevents high confidence from only a few.
        probabilities = tree.probabilities(
            np.vstack(logits).astype(float) * self.result.inverse_temperature, 2 / (self._example_count + 4)
        )
        found = []
        for item, tokens, row, attribution in zip(items, texts, probabilities, attributions, strict=True):
            prediction = tree.predict(row)
            if self.task.kind == "finding":
                chosen = tuple(replace(one, uncertain=one.value == "uncertain") for one in prediction.chosen)
                prediction = replace(prediction, chosen=chosen)
            if attribution is not None:
                prediction = explain(prediction, item.text, tokens, attribution, tree)
            found.append(prediction)
        return found

    def _create_or_resume(self, examples: Sequence[Example], pool: Sequence[Item], outputs: int) -> NeuralNetwork:
        """A new network, or the initial network of this same training if it was interrupted."""
        folder = self.callbacks.checkpoints
        if not folder:
            return self._create(examples, pool, outputs)
        answers = [(e.item.id, e.item.group, e.values, e.spans, e.weight) for e in examples]
        given = (self.name, self.task, replace(self.settings, device="auto"), answers)
        start = folder / f"start-{hashlib.sha256(ascii(given).encode()).hexdigest()[:32]}"
        if (start / _WEIGHTS).exists():
            return self._load_network(start, outputs)
        (folder / checkpoints.FILE).unlink(missing_ok=True)
        for stale in folder.glob("start-*"):
            shutil.rmtree(stale)
        network = self._create(examples, pool, outputs)
        start.mkdir(parents=True)
        _save_network(network, start)
        return network

    def _create(self, examples: Sequence[Example], pool: Sequence[Item], outputs: int) -> NeuralNetwork:
        texts = {item.id: item.text for item in (*(example.item for example in examples), *pool)}
        due: dict[str, float] = {}

        def on_stage(stage: str, share: float) -> None:
            if (now := time.monotonic()) >= due.get(stage, now):
                due[stage] = now + self.callbacks.every_seconds
                self.callbacks.preparing(stage, share)

        return self._architecture().create([*map(_encodable, texts.values())], outputs, self.settings, on_stage)

    def _load_network(self, folder: Path, outputs: int) -> NeuralNetwork:
        network = self._architecture().from_config(folder, outputs)
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return network


def _save_network(network: NeuralNetwork, folder: Path) -> None:
    network.save_config(folder)
    checkpoints.write_tensors(folder / _WEIGHTS, network.state_dict())


def _hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """A patient's documents, and near-duplicates, stay on one side."""
    if len(examples) < _MIN_TO_HOLD_OUT:
        return list(examples), []
    count = min(max(_HELD_OUT_SHARE * len(examples), _MIN_HELD_OUT), _MAX_HELD_OUT)
    train, held = train_test_split(
        [e.item for e in examples], count / len(examples), [e.values for e in examples], seed
    )
    if len(held) > len(train):
        return list(examples), []
    return [examples[i] for i in train], [examples[i] for i in held]


def _encodable(text: str) -> str:
    """Each lone surrogate becomes one question mark, so no offset moves."""
    return text.encode(errors="replace").decode()
