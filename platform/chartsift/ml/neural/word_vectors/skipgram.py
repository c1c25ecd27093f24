"""word2vec's skip-gram with negative sampling (Mikolov 2013), and fastText's subwords (Bojanowski 2017).

Both draw pairs of words, and negatives, at random. Here the pairs are counted once, and each step follows the expected
loss of a block of words against every context. So the time grows with the vocabulary, and hardly with the text.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array

from chartsift.ml.neural.settings import StageCallback, ignore_stage
from chartsift.ml.neural.word_vectors.table import WordVectors, averaging_matrix
from chartsift.ml.neural.word_vectors.words import shared_subwords

DIMENSIONS = 100
MAX_WORDS = 30_000
MAX_CONTEXTS = 3000
MIN_COUNT = 2
WINDOW = 5
NEGATIVES = 5
PASSES = 15
MIN_STEPS = 100
_BLOCK = 512
_RATE = 0.1
_SUBSAMPLING = 1e-3
_BATCH_TEXTS = 1000


def vocabulary(uses: Counter[str]) -> list[str]:
    return [word for word, count in uses.most_common(MAX_WORDS) if count >= MIN_COUNT]


def train_vectors(
    texts: Sequence[Sequence[str]],
    *,
    with_subwords: bool,
    seed: int = 0,
    device: torch.device | str = "cpu",
    on_stage: StageCallback = ignore_stage,
) -> WordVectors:
    """`texts` are lists of folded words."""
    uses = Counter(word for text in texts for word in text)
    words = vocabulary(uses)
    ngrams = shared_subwords(words) if with_subwords else []
    random = np.random.default_rng(seed)
    vectors = WordVectors(
        words, ngrams, random.normal(0, 0.1, (len(words) + len(ngrams), DIMENSIONS)).astype(np.float32)
    )
    pairs = _count_pairs(texts, vectors.index, np.array([uses[word] for word in words]), on_stage)
    if not pairs.nnz:
        return vectors
    composing = averaging_matrix([[i, *vectors.subword_rows(word)] for i, word in enumerate(words)], len(vectors.rows))
    noise = pairs.sum(axis=0) ** 0.75
    noise = torch.tensor(NEGATIVES * noise / noise.sum(), device=device)
    rows = torch.tensor(vectors.rows, device=device)
    contexts = torch.tensor(random.normal(0, 0.1, (pairs.shape[1], DIMENSIONS)).astype(np.float32), device=device)
    row_squares, context_squares = (torch.zeros(len(table), 1, device=device) for table in (rows, contexts))
    blocks = [
        _block(composing[part], pairs[part], device)
        for part in np.array_split(random.permutation(len(words)), -(-len(words) // _BLOCK))
    ]
    steps = max(PASSES * len(blocks), MIN_STEPS)
    for step in range(steps):
        on_stage("Training word vectors", step / steps)
        used, compose, compose_transposed, counts = blocks[step % len(blocks)]
        centres, seen = compose @ rows[used], counts.to_dense()
        gradient = (centres @ contexts.T).sigmoid_().mul_(torch.addr(seen, seen.sum(dim=1), noise)).sub_(seen)
        to_rows, to_contexts = compose_transposed @ (gradient @ contexts), gradient.T @ centres
        # AdaGrad, with one rate for each vector.
        row_squares[used] += to_rows.square().mean(dim=1, keepdim=True)
        context_squares += to_contexts.square().mean(dim=1, keepdim=True)
        rows[used] -= _RATE * to_rows / (row_squares[used].sqrt() + 1e-8)
        contexts -= _RATE * to_contexts / (context_squares.sqrt() + 1e-8)
    learned = rows.cpu().numpy()
    return replace(vectors, rows=np.vstack([composing @ learned, learned[len(words) :]])).centred()


def _count_pairs(
    texts: Sequence[Sequence[str]], index: dict[str, int], uses: np.ndarray, on_stage: StageCallback
) -> csr_array:
    """The expected count of each pair in word2vec, with its dynamic window and subsampling of frequent words."""
    shape = (len(index), min(len(index), MAX_CONTEXTS))
    kept = np.sqrt(_SUBSAMPLING * uses.sum() / uses).clip(max=1).astype(np.float32)
    pairs = csr_array(shape, dtype=np.float32)
    for start in range(0, len(texts), _BATCH_TEXTS):
        on_stage("Counting pairs of words", start / len(texts))
        gap = [""] * WINDOW
        ids = np.array([index.get(word, -1) for text in texts[start : start + _BATCH_TEXTS] for word in (*text, *gap)])
        for distance in range(1, WINDOW + 1):
            before, after = ids[:-distance], ids[distance:]
            centre, context = np.r_[before, after], np.r_[after, before]
            known = (centre >= 0) & (context >= 0) & (context < shape[1])
            centre, context = centre[known], context[known]
            weights = kept[centre] * kept[context] * (1 - (distance - 1) / WINDOW)
            pairs += coo_array((weights, (centre, context)), shape=shape).tocsr()
    return pairs


def _block(composing: csr_array, pairs: csr_array, device: torch.device | str) -> tuple[torch.Tensor, ...]:
    """The rows that a block's words use, the matrix that composes the words from them, its transpose, and the pairs."""
    used = np.unique(composing.indices)
    matrices = (matrix.tocoo() for matrix in (composing[:, used], composing[:, used].T, pairs))
    with torch.sparse.check_sparse_tensor_invariants():
        tensors = [
            torch.sparse_coo_tensor(torch.tensor(np.array(m.coords)), m.data, m.shape).coalesce() for m in matrices
        ]
    return tuple(tensor.to(device) for tensor in (torch.tensor(used, dtype=torch.long), *tensors))
