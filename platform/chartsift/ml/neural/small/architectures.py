"""MedicAI's LSTM and CNN-LSTM, and the pneumonia paper's CNN and Bi-LSTM with attention."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chartsift.ml.neural.network import NetworkOutput, TokenSequence
from chartsift.ml.neural.small.network import WordNetwork

_HIDDEN_SIZE = 128
_FILTERS = 100
_WIDTHS = (3, 4, 5)
_POOL = 2
_DROPOUT = 0.3
_PUNCTUATION_PENALTY = 1e4

_lstm = partial(nn.LSTM, hidden_size=_HIDDEN_SIZE, batch_first=True)


class Lstm(WordNetwork):
    def build(self, size: int, outputs: int) -> None:
        self.lstm, self.head = _lstm(size), _MaxPoolHead(_HIDDEN_SIZE, outputs)

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        vectors, mask = self.embed(texts)
        return self.head(self.lstm(vectors)[0], mask, explain)


class Cnn(WordNetwork):
    """Kim (2014): filters over runs of three, four and five words, and each filter's highest value."""

    def build(self, size: int, outputs: int) -> None:
        self.filters = nn.ModuleList(_Filters(size, width) for width in _WIDTHS)
        self.head = _MaxPoolHead(len(_WIDTHS) * _FILTERS, outputs)

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        vectors, mask = self.embed(texts)
        logits, attribution = self.head(torch.cat([filters(vectors) for filters in self.filters], dim=2), mask, explain)
        return NetworkOutput(logits, _smooth(attribution, mask) if explain else None)


class CnnLstm(WordNetwork):
    """Filters find phrases, pooling halves their number, and an LSTM reads them in order."""

    def build(self, size: int, outputs: int) -> None:
        self.filters = _Filters(size, _WIDTHS[0])
        self.lstm, self.head = _lstm(_FILTERS), _MaxPoolHead(_HIDDEN_SIZE, outputs)

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        vectors, mask = self.embed(texts)
        phrases = functional.max_pool1d((self.filters(vectors) * mask[..., None]).mT, _POOL, ceil_mode=True).mT
        logits, attribution = self.head(self.lstm(phrases)[0], mask[:, ::_POOL], explain)
        if not explain:
            return NetworkOutput(logits)
        return NetworkOutput(logits, _smooth(attribution.repeat_interleave(_POOL, dim=1)[:, : mask.shape[1]], mask))


class BilstmAttention(WordNetwork):
    """The text is the mean of both directions' states, weighted by attention. Those weights are its evidence."""

    default_words = "subwords"

    def build(self, size: int, outputs: int) -> None:
        # Two LSTMs, since one that reads both ways needs packed batches, which train slowly on a CPU.
        self.onward, self.back = _lstm(size), _lstm(size)
        self.attention = nn.Sequential(
            nn.Linear(2 * _HIDDEN_SIZE, _HIDDEN_SIZE), nn.Tanh(), nn.Linear(_HIDDEN_SIZE, 1, bias=False)
        )
        self.head = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(2 * _HIDDEN_SIZE, outputs))

    def forward(self, texts: Sequence[TokenSequence], explain: bool = False) -> NetworkOutput:
        vectors, mask = self.embed(texts)
        states = torch.cat([self.onward(vectors)[0], _reversed(self.back(_reversed(vectors, mask))[0], mask)], dim=2)
        is_punctuation, _ = self.pad([TokenSequence(np.equal(*text.spans.T), text.spans) for text in texts])
        # Attention would otherwise settle on full stops, which are useless as evidence.
        scores = self.attention(states)[..., 0] - _PUNCTUATION_PENALTY * is_punctuation
        weights = scores.masked_fill(~mask, -torch.inf).softmax(dim=1)
        return NetworkOutput(self.head((weights[:, None] @ states)[:, 0]), weights)


class _Filters(nn.Conv1d):
    """A convolution centred on each word."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__(size, _FILTERS, width, padding=width // 2)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors.mT).relu().mT[:, : vectors.shape[1]]


class _MaxPoolHead(nn.Module):
    """Max pooling over the text. A word's attribution comes from the features that peak at it."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, states: Tensor, mask: Tensor, explain: bool) -> NetworkOutput:
        peaks, places = states.masked_fill(~mask[..., None], -torch.inf).max(dim=1, keepdim=True)
        logits = self.linear(functional.dropout(peaks[:, 0], _DROPOUT, self.training))
        if not explain:
            return NetworkOutput(logits)
        return NetworkOutput(logits, torch.zeros_like(states).scatter(1, places, peaks) @ self.linear.weight.T)


def _reversed(rows: Tensor, mask: Tensor) -> Tensor:
    """Each text from its last word to its first. Its padding stays behind it."""
    order = (mask.sum(dim=1, keepdim=True) - 1 - torch.arange(mask.shape[1], device=mask.device)) % mask.shape[1]
    return rows.gather(1, order[..., None].expand_as(rows))


def _smooth(attribution: Tensor, mask: Tensor) -> Tensor:
    """Spread each attribution to the neighbouring words, which the filter also covered."""
    return functional.avg_pool1d((attribution * mask[..., None]).mT, 3, stride=1, padding=1).mT
