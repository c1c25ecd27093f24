"""The interface of an architecture. The training loop, the losses and the file format are shared.

To add one, subclass `NeuralNetwork` and name it in `registry.ARCHITECTURES`. It then has the commands, and the tests in
tests/ml/neural/test_architectures.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from chartsift.ml.neural.settings import StageCallback, TrainingSettings, ignore_stage


@dataclass(frozen=True, eq=False)
class TokenSequence:
    """A tokenised text. It has at least one token, which may have an empty span."""

    ids: np.ndarray
    """An integer, or a row of them, for each token."""
    spans: np.ndarray
    """Each token's start and end, in code points."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class TrainingSchedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int = 3
    """Epochs without a better held-out loss, after which it stops."""
    weight_decay: float = 0.01
    min_steps: int = 150
    """A small set gets more epochs, up to five times as many, to reach this."""


class NetworkOutput(NamedTuple):
    logits: Tensor
    """[texts, outputs]"""
    attribution: Tensor | Sequence[Tensor] | None = None
    """For each text: [tokens] or [tokens, outputs], padded or not. Only with `explain`."""


class NeuralNetwork(nn.Module):
    """The attribute names of layers and parameters are keys in saved weights, so they must not change."""

    schedule: TrainingSchedule
    mixed_precision = True
    token_budget = 1 << 16
    """The most tokens to hold at once, padding included. Running out of memory halves it."""

    @classmethod
    def create(
        cls, texts: Sequence[str], outputs: int, settings: TrainingSettings, on_stage: StageCallback = ignore_stage
    ) -> Self:
        """An untrained network. `texts` are the project's, labelled or not. torch is seeded already."""
        raise NotImplementedError

    def save_config(self, folder: Path) -> None:
        """Write what `from_config` needs, such as the vocabulary. The state dict is saved by the caller."""
        raise NotImplementedError

    @classmethod
    def from_config(cls, folder: Path, outputs: int) -> Self:
        """The same shapes, with any weights. It downloads nothing."""
        raise NotImplementedError

    def tokenise(self, texts: Sequence[str]) -> list[TokenSequence]:
        raise NotImplementedError

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        """A text's scores must not depend on the other texts, or on padding."""
        raise NotImplementedError

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad], "lr": rate}]

    def augment(self, text: TokenSequence, random: np.random.Generator) -> TokenSequence:
        """Data augmentation for one training step."""
        return text

    def padded(self, length: int) -> int:
        """The length by which texts are batched."""
        return length

    def release(self) -> None:
        """Free the memory that only training needs."""
        self.zero_grad()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def pad(self, texts: Sequence[TokenSequence], at_least: int = 1) -> tuple[Tensor, Tensor]:
        """The ids, padded with zeros at the end, and the mask of real tokens, both on the network's device."""
        lengths = np.array([len(text) for text in texts])
        mask = np.arange(max(lengths.max(), at_least)) < lengths[:, None]
        ids = np.zeros((*mask.shape, *texts[0].ids.shape[1:]), np.int64)
        ids[mask] = np.concatenate([text.ids for text in texts])
        return self.send(ids), self.send(mask)

    def send(self, array: np.ndarray) -> Tensor:
        """Pinned memory lets the copy queue behind the GPU's work, where a plain one would wait for it."""
        tensor, device = torch.from_numpy(array), self.device
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
