"""The loss for single-label and multi-label tasks, flat or hierarchical."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.neural.network import TokenSequence

_INVERSE_TEMPERATURES = np.exp(np.linspace(-2, 1, 31))
_PRIOR_STD = 0.5


@dataclass(frozen=True, eq=False)
class EncodedExample:
    tokens: TokenSequence
    targets: np.ndarray
    """As `OptionTree.targets`: one row, or a row for each token."""
    weight: float = 1.0


class Loss:
    """Each row's cross-entropy, under the probabilities that `OptionTree` gives."""

    def __init__(self, tree: OptionTree, device: torch.device, *, per_token: bool = False) -> None:
        self.per_token = per_token
        self._many = tree.many
        _, parent = np.unique(tree.within & ~np.eye(len(tree.keys), dtype=bool), axis=0, return_inverse=True)
        self._siblings = torch.tensor(parent.reshape(-1, 1) == parent.reshape(1, -1), device=device).float()

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self._many:
            return (softplus(-targets * logits.float()) * targets.abs()).sum(dim=1)
        logits = (logits.float() - logits.detach().amax(dim=1, keepdim=True)).clamp(min=-80)
        return (((logits.exp() @ self._siblings).log() - logits) * (targets > 0)).sum(dim=1)

    def calibrate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """Temperature scaling: the best inverse temperature, with a prior near 1, and the total loss with it."""
        given, wanted = (torch.from_numpy(array).to(self._siblings.device) for array in (logits, targets))
        totals = torch.stack([self(given * factor, wanted).sum() for factor in _INVERSE_TEMPERATURES]).numpy(force=True)
        best = np.argmin(totals + (np.log(_INVERSE_TEMPERATURES) / _PRIOR_STD) ** 2 / 2)
        return float(_INVERSE_TEMPERATURES[best]), float(totals[best])
