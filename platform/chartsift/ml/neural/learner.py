"""The learner around any network: its lessons, its training, its suggestions and its files."""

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
from chartsift.ml.neural.training_loop import Trainer, TrainingResult, result_from_dict
from chartsift.ml.protocol import Example, Item, Prediction, Task, TaskOption, task_from_dict
from chartsift.ml.registry import ARCHITECTURES
from chartsift.ml.splits import train_test_split

_FORMAT = 1
_METADATA, _WEIGHTS = "deep.json", "weights.safetensors"
_MIN_TO_HOLD_OUT = 40
_HELD_OUT_SHARE = 0.1
_MIN_HELD_OUT, _MAX_HELD_OUT = 10, 1000
_BATCH_CHARACTERS = 2_000_000


class DeepLearner:
    """Answers a choice or a finding. Every `fit` trains anew."""

    per_token = False

    def __init__(
        self, task: Task, name: str, settings: TrainingSettings | None = None, watch: TrainingCallbacks | None = None
    ) -> None:
        self.task, self.name = task, name
        self.settings, self.watch = settings or TrainingSettings(), watch or TrainingCallbacks()
        self.network: NeuralNetwork | None = None
        self.outcome = TrainingResult()
        self.held_out: list[Example] = []
        """The examples of the last `fit` that stopped and calibrated it, and that it did not learn from."""
        self._taught = task
        self._answers = 0

    def fit(self, examples: Sequence[Example], pool: Sequence[Item] = ()) -> None:
        tree = self._tree(self.task)
        examples = self._usable(tree, examples)
        network, outcome, held_out = None, TrainingResult(), list[Example]()
        if examples and tree.keys:
            learned, held_out = _hold_out(examples, self.settings.seed)
            learned += [] if self.per_token else [*excerpts(self.task, learned)]
            device = choose_device(self.settings.device)
            with torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else []):
                torch.manual_seed(self.settings.seed)
                network = self._start(examples, pool, len(tree.keys))
                retry_on_out_of_memory(network, lambda: network.to(device))
                lessons = [self._lessons(network, tree, part) for part in (learned, held_out)]
                loss = Loss(tree, device, per_token=self.per_token)
                outcome = Trainer(network, loss, lessons[0], lessons[1], self.settings, self.watch).run()
        self.network, self.outcome, self.held_out = network, outcome, held_out
        self._taught, self._answers = self.task, len(examples)

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        tree = self._tree(self._taught)
        if not self.network:
            return [self._guess(tree) for _ in items]
        found: list[Prediction] = []
        # Evidence holds a number for each token and option.
        most = _BATCH_CHARACTERS // (1 + evidence * len(tree.keys) // 16)
        slices = np.cumsum([len(item.text) + 1 for item in items]) // most
        for number in np.unique(slices):
            part = [items[at] for at in np.flatnonzero(slices == number).tolist()]
            texts = self.network.tokenise([_encodable(item.text) for item in part])
            logits, pulls = score(self.network, texts, per_token=self.per_token, explain=evidence)
            found += self._predictions(tree, part, texts, logits, pulls)
        return found

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        about = {"format": _FORMAT, "name": self.name, "task": asdict(self._taught), "answers": self._answers}
        about |= {"settings": asdict(self.settings), "outcome": asdict(self.outcome)}
        if self.network:
            _save_network(self.network, folder)
        (folder / _METADATA).write_text(json.dumps(about))

    @classmethod
    def load(cls, folder: Path, *, device: str = "auto") -> Self:
        try:
            about = json.loads((folder / _METADATA).read_text())
            if about["format"] != _FORMAT:
                raise UserError(f"The model in {folder} was saved by another version of ChartSift. Train it again.")
            learner = cls(
                task_from_dict(about["task"]), about["name"], TrainingSettings(**about["settings"] | {"device": device})
            )
            learner.outcome, learner._answers = result_from_dict(about["outcome"]), about["answers"]
            if learner.outcome.epochs:
                learner.network = learner._load_network(folder, len(learner._tree(learner.task).keys))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise UserError(f"The model in {folder} is damaged. Train it again.") from error
        if network := learner.network:
            retry_on_out_of_memory(network, lambda: network.to(choose_device(device)))
        return learner

    def _architecture(self) -> type[NeuralNetwork]:
        return resolve_name(ARCHITECTURES[self.name])

    def _tree(self, task: Task) -> OptionTree:
        if task.kind == "finding" and not task.options:
            task = replace(task, options=tuple(TaskOption(outcome, outcome) for outcome in OUTCOMES))
        return OptionTree(task)

    def _usable(self, tree: OptionTree, examples: Sequence[Example]) -> list[Example]:
        if self.task.kind == "finding":
            examples = [replace(example, values=(answer_of(example),)) for example in examples]
        # An answer whose options have all been withdrawn does not mean "none of these".
        return [
            example
            for example in examples
            if example.weight > 0 and (set(example.values) & set(tree.keys) or (tree.many and not example.values))
        ]

    def _lessons(self, network: NeuralNetwork, tree: OptionTree, examples: Sequence[Example]) -> list[EncodedExample]:
        texts = network.tokenise([_encodable(example.item.text) for example in examples]) if examples else []
        return [
            EncodedExample(tokens, targets, example.weight)
            for example, tokens, targets in zip(examples, texts, self._targets(tree, examples, texts), strict=True)
        ]

    def _targets(
        self, tree: OptionTree, examples: Sequence[Example], texts: Sequence[TokenSequence]
    ) -> list[np.ndarray]:
        return list(tree.targets(tree.named([example.values for example in examples]))[:, None])

    def _guess(self, tree: OptionTree) -> Prediction:
        if not tree.keys:
            return Prediction((), 0.0)
        return tree.predict(tree.probabilities(np.zeros((1, len(tree.keys))), ignorance=1)[0])

    def _predictions(
        self,
        tree: OptionTree,
        items: Sequence[Item],
        texts: Sequence[TokenSequence],
        logits: Sequence[np.ndarray],
        pulls: Sequence[np.ndarray | None],
    ) -> list[Prediction]:
        # Two imagined answers that say nothing keep a model from being sure on the strength of a few.
        chances = tree.probabilities(np.vstack(logits).astype(float) * self.outcome.sharpness, 2 / (self._answers + 4))
        found = []
        for item, tokens, row, pull in zip(items, texts, chances, pulls, strict=True):
            said = tree.predict(row)
            if self.task.kind == "finding":
                said = replace(said, chosen=tuple(replace(c, uncertain=c.value == "uncertain") for c in said.chosen))
            found.append(said if pull is None else explain(said, item.text, tokens, pull, tree))
        return found

    def _start(self, examples: Sequence[Example], pool: Sequence[Item], outputs: int) -> NeuralNetwork:
        """A new network, or the one that this same training began with before it was interrupted."""
        folder = self.watch.checkpoints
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

        def tell(stage: str, share: float) -> None:
            if (now := time.monotonic()) >= due.get(stage, now):
                due[stage] = now + self.watch.every_seconds
                self.watch.preparing(stage, share)

        return self._architecture().create([*map(_encodable, texts.values())], outputs, self.settings, tell)

    def _load_network(self, folder: Path, outputs: int) -> NeuralNetwork:
        network = self._architecture().rebuild(folder, outputs)
        network.load_state_dict(load_file(folder / _WEIGHTS))
        return network


def _save_network(network: NeuralNetwork, folder: Path) -> None:
    network.describe(folder)
    checkpoints.write_tensors(folder / _WEIGHTS, network.state_dict())


def _hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """A patient's documents, and near-duplicates, stay on one side."""
    if len(examples) < _MIN_TO_HOLD_OUT:
        return list(examples), []
    count = min(max(_HELD_OUT_SHARE * len(examples), _MIN_HELD_OUT), _MAX_HELD_OUT)
    learned, held = train_test_split(
        [e.item for e in examples], count / len(examples), [e.values for e in examples], seed
    )
    if len(held) > len(learned):
        return list(examples), []
    return [examples[at] for at in learned], [examples[at] for at in held]


def _encodable(text: str) -> str:
    """Each lone surrogate becomes one question mark, so no offset moves."""
    return text.encode(errors="replace").decode()
