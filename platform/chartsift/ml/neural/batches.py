"""Batches of texts of like length, and scoring in them."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from chartsift.ml.neural.devices import autocast, retry_on_out_of_memory
from chartsift.ml.neural.network import NeuralNetwork, TokenSequence

_BATCHES_SORTED_TOGETHER = 16
# On a CPU, larger batches fall out of the cache and run slower.
_CPU_SCORING_TOKENS = 2048


def shuffled_batches(lengths: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Sorting a few batches' worth at a time saves most padding, and still mixes the texts anew in each epoch."""
    order, batches = random.permutation(len(lengths)), []
    for start in range(0, len(order), size * _BATCHES_SORTED_TOGETHER):
        part = order[start : start + size * _BATCHES_SORTED_TOGETHER]
        # Noise keeps a label that goes with length from filling whole batches.
        part = part[np.argsort(lengths[part] * random.uniform(0.9, 1.1, len(part)))]
        batches += [part[at : at + size] for at in range(0, len(part), size)]
    return [batches[at] for at in random.permutation(len(batches))]


def micro_batches(room: int, network: NeuralNetwork, texts: Sequence[TokenSequence]) -> Iterator[list[int]]:
    """Positions of texts that fit the room together. A text that is larger goes alone."""
    part: list[int] = []
    rows = 0.0
    for at in sorted(range(len(texts)), key=lambda at: network.padded(len(texts[at]))):
        width = network.padded(len(texts[at]))
        if part and rows * width + len(texts[at]) > room:
            yield part
            part, rows = [], 0
        part.append(at)
        rows += len(texts[at]) / width
    if part:
        yield part


def score(
    network: NeuralNetwork, texts: Sequence[TokenSequence], *, per_token: bool = False, explain: bool = False
) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
    """For each text: its logits, as one row or a row for each token, and its tokens' pull."""

    def work() -> tuple[list[np.ndarray], list[np.ndarray | None]]:
        room = network.room if network.device.type == "cuda" else min(network.room, _CPU_SCORING_TOKENS)
        logits: dict[int, np.ndarray] = {}
        pulls: list[np.ndarray | None] = [None] * len(texts)
        with torch.no_grad(), autocast(network):
            done = [
                (part, network([texts[at] for at in part], explain)) for part in micro_batches(room, network, texts)
            ]
        # Fetched last, so that the GPU never waits for the next batch.
        for part, scores in done:
            ends = np.cumsum([len(texts[at]) if per_token else 1 for at in part])
            logits.update(zip(part, np.split(scores.logits.float().numpy(force=True), ends[:-1]), strict=True))
            if explain and scores.pull is not None:
                for at, pull in zip(part, scores.pull, strict=True):
                    pulls[at] = pull[: len(texts[at])].float().numpy(force=True)
        return [logits[at] for at in range(len(texts))], pulls

    network.eval()
    return retry_on_out_of_memory(network, work)
