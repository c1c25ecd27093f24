"""Aligns Korean word vectors with English ones, without a dictionary.

As in MUSE (Lample 2018), a rotation is fitted to pairs of words, new pairs are found with it by CSLS, and so on. MUSE
gets its first pairs by adversarial training. Here they are the words spelled alike in both languages, such as numbers
and English terms, or, with too few of those, words with similar similarity distributions (Artetxe 2018).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from chartsift.ml.neural.settings import StageCallback, ignore_stage
from chartsift.ml.neural.word_vectors.table import WordVectors
from chartsift.ml.neural.word_vectors.words import is_korean

ALIGNED_WORDS = 4000
NEIGHBOURS = 10
MIN_SHARED_WORDS = 25
_KEEP_PROBABILITIES = (0.1, 0.1, 0.2, 0.4, 0.8, 1.0)
_ROUNDS = 12


def map_onto_english(
    korean: WordVectors,
    english: WordVectors,
    *,
    seed: int = 0,
    device: torch.device | str = "cpu",
    on_stage: StageCallback = ignore_stage,
) -> WordVectors:
    """One table for both languages. A word that both have is taken from the side of its script."""
    source, target = (
        torch.tensor(side.look_up(side.words[:ALIGNED_WORDS]), device=device) for side in (korean, english)
    )
    alike = [word for word in korean.words if word in english.index and not is_korean(word)]
    anchored = torch.tensor(korean.look_up(alike).T @ english.look_up(alike), device=device)
    if len(alike) >= MIN_SHARED_WORDS:
        rotation = _procrustes(anchored)
    else:
        pairs = _pairs_by_similarity(source, target)
        rotation = _procrustes(source[pairs[0]].T @ target[pairs[1]])
    random = torch.Generator(device).manual_seed(seed)
    shares = np.repeat(_KEEP_PROBABILITIES, _ROUNDS).tolist()
    for done, share in enumerate(shares):
        on_stage("Mapping Korean onto English", done / len(shares))
        scores = csls(source @ rotation @ target.T)
        # Dropping most scores at first helps to escape a poor initialisation.
        scores.masked_fill_(torch.rand(scores.shape, generator=random, device=device) >= share, -torch.inf)
        pairs = _nearest(scores)
        rotation = _procrustes(source[pairs[0]].T @ target[pairs[1]] + anchored)
    return _merge_tables(english, replace(korean, rows=korean.rows @ rotation.cpu().numpy()))


def csls(similarity: Tensor) -> Tensor:
    """Cross-domain similarity local scaling: cosines minus each word's mean cosine to its nearest neighbours."""
    rows, columns = (
        similarity.topk(min(NEIGHBOURS, similarity.shape[axis]), dim=axis).values.mean(dim=axis, keepdim=True)
        for axis in (1, 0)
    )
    return 2 * similarity - rows - columns


def _nearest(scores: Tensor) -> Tensor:
    """Two rows of positions: each source word with its best target, and each target word with its best source."""
    sources, targets = (torch.arange(count, device=scores.device) for count in scores.shape)
    return torch.stack([torch.cat([sources, scores.argmax(dim=0)]), torch.cat([scores.argmax(dim=1), targets])])


def _pairs_by_similarity(source: Tensor, target: Tensor) -> Tensor:
    def profiles(side: Tensor) -> Tensor:
        left, strengths, _ = torch.linalg.svd(side[: min(len(source), len(target))], full_matrices=False)
        ranked = torch.nn.functional.normalize(((left * strengths) @ left.T).sort(dim=1).values)
        return torch.nn.functional.normalize(ranked - ranked.mean(dim=0))

    return _nearest(csls(profiles(source) @ profiles(target).T))


def _procrustes(products: Tensor) -> Tensor:
    """The rotation that brings pairs closest, from the sum of their outer products."""
    left, _, right = torch.linalg.svd(products)
    return left @ right


def _merge_tables(english: WordVectors, korean: WordVectors) -> WordVectors:
    def merged(first: Sequence[str], second: Sequence[str], first_at: int, second_at: int) -> dict[str, np.ndarray]:
        rows = dict(zip(first, english.rows[first_at:], strict=False))
        others = zip(second, korean.rows[second_at:], strict=False)
        return rows | {key: row for key, row in others if is_korean(key) or key not in rows}

    words = merged(english.words, korean.words, 0, 0)
    ngrams = merged(english.ngrams, korean.ngrams, len(english.words), len(korean.words))
    return WordVectors(list(words), list(ngrams), np.array([*words.values(), *ngrams.values()]))
