"""Batching by length, and batched inference."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from chartsift.ml.neural.devices import autocast, retry_on_out_of_memory
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence

_BATCHES_SORTED_TOGETHER = 16
# On a CPU, padding costs as much as text, and larger batches fall out of the cache.
_CPU_TOKEN_BUDGET = 2048


def shuffled_batches(lengths: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Sorting a few batches at a time avoids most padding, and still shuffles the texts in each epoch."""
    order, batches = random.permutation(len(lengths)), []
    for start in range(0, len(order), size * _BATCHES_SORTED_TOGETHER):
        part = order[start : start + size * _BATCHES_SORTED_TOGETHER]
        # Noise keeps a label that goes with length from filling whole batches.
        part = part[np.argsort(lengths[part] * random.uniform(0.9, 1.1, len(part)))]
        batches += [part[i : i + size] for i in range(0, len(part), size)]
    return [batches[i] for i in random.permutation(len(batches))]


def micro_batches(network: NeuralNetwork, texts: Sequence[TokenSequence]) -> Iterator[list[int]]:
    """Indices of texts that fit the token budget together. A larger text gets a batch of its own."""
    token_budget = min(network.token_budget, math.inf if network.device.type == "cuda" else _CPU_TOKEN_BUDGET)
    part: list[int] = []
    rows = 0.0
    for i in sorted(range(len(texts)), key=lambda i: network.padded(len(texts[i]))):
        width = network.padded(len(texts[i]))
        if part and rows * width + len(texts[i]) > token_budget:
            yield part
            part, rows = [], 0
        part.append(i)
        rows += len(texts[i]) / width
    if part:
        yield part


def score(
    network: NeuralNetwork, texts: Sequence[TokenSequence], *, per_token: bool = False, explain: bool = False
) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
    """For each text: its logits (one row, or one for each token), and its tokens' attributions."""

    def work() -> tuple[list[np.ndarray], list[np.ndarray | None]]:
        logits: dict[int, np.ndarray] = {}
        attributions: list[np.ndarray | None] = [None] * len(texts)
        with torch.no_grad(), autocast(network):
            done = [(part, network([texts[i] for i in part], explain)) for part in micro_batches(network, texts)]
        # Fetched last, so that the GPU never waits for the next batch.
        for part, scores in done:
            ends = np.cumsum([len(texts[i]) if per_token else 1 for i in part])
            logits.update(zip(part, np.split(scores.logits.float().numpy(force=True), ends[:-1]), strict=True))
            if explain and scores.attribution is not None:
                for i, attribution in zip(part, scores.attribution, strict=True):
                    attributions[i] = attribution[: len(texts[i])].float().numpy(force=True)
        return [logits[i] for i in range(len(texts))], attributions

    network.eval()
    return retry_on_out_of_memory(network, work)
