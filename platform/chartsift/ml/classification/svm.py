"""The default classifier's two linear SVMs, with a squared hinge loss, and their incremental solver.

The broad SVM uses every view. The keyword SVM weights each term by how well it separates the options, and does better
where a few words decide the label.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import xlogy

from chartsift.ml.classification.feature_space import (
    KEYWORD_VIEW_WEIGHTS,
    FeatureVector,
    dense_matrix,
    keyword_matrix,
    term_matrix,
)
from chartsift.ml.classification.matrices import column_counts, gram, most_frequent
from chartsift.ml.classification.term_features import COLUMNS, VIEW_BITS, VIEWS

# Larger training sets are split into shards whose models are averaged, so time and memory grow linearly.
SHARD_SIZE = 4000

_BROAD_RIDGE = 0.12
_KEYWORD_RIDGE = 0.5
_BIAS = 0.1
_BIAS_HALF_AT = 20
_BASE_SCORE = -0.3
_RARE_MARGIN = 16
_STEPS = 15
_MAX_WEIGHTS = 1 << 24
_SINGLETON_WEIGHT = 0.3
_RARE_OPTION = 50
_KEYWORD_SHARES = np.array([KEYWORD_VIEW_WEIGHTS.get(view, 0) for view in VIEWS], np.float32)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """One row for each example."""

    vectors: Sequence[FeatureVector]
    labels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    prior: np.ndarray
    """Initial dense weights, from the embeddings of the options' names."""

    def subset(self, rows: np.ndarray) -> "TrainingData":
        return TrainingData(
            [self.vectors[row] for row in rows], self.labels[rows], self.targets[rows], self.weights[rows], self.prior
        )


@dataclass(frozen=True, eq=False)
class SvmEnsemble:
    term_columns: np.ndarray
    term_weights: np.ndarray
    dense_weights: np.ndarray
    keyword_columns: np.ndarray
    keyword_relevance: np.ndarray
    keyword_weights: np.ndarray
    biases: np.ndarray

    def score(self, vectors: Sequence[FeatureVector]) -> np.ndarray:
        """Indexed by SVM, item and option: about 1 for yes and -1 for no."""
        broad = term_matrix(vectors)[:, self.term_columns] @ self.term_weights
        broad += dense_matrix(vectors) @ self.dense_weights
        keyword = keyword_rows(vectors, self.keyword_columns, self.keyword_relevance) @ self.keyword_weights
        return np.array([broad, keyword]) + self.biases[:, None]


class KernelCache:
    """The broad SVM's kernel matrix. The last one is kept, so that a new example costs one row."""

    def __init__(self) -> None:
        self._rows: dict[FeatureVector, int] = {}
        self._kernel = np.empty((0, 0), np.float32)

    def among(self, vectors: Sequence[FeatureVector], terms: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
        rows = np.array([self._rows.get(vector, -1) for vector in vectors])
        new = np.flatnonzero(rows < 0)
        if len(new) > len(vectors) // 20:
            kernel = gram(terms) + dense @ dense.T
        else:
            kernel = self._kernel[np.ix_(rows, rows)]
            if not len(new):
                return kernel
            shared = np.unique(terms[new].indices)
            narrow = terms[:, shared]
            kernel[:, new] = narrow @ narrow[new].toarray().T + dense @ dense[new].T
            kernel[new] = kernel[:, new].T
        self._rows, self._kernel = {vector: row for row, vector in enumerate(vectors)}, kernel
        return kernel


def train(data: TrainingData, kernel_cache: KernelCache) -> SvmEnsemble:
    options = data.targets.shape[1]
    keyword_columns, relevance = _keyword_relevance(data)
    counts = np.zeros(COLUMNS, np.int32)
    for vector in data.vectors:
        counts[vector.columns] += 1
    term_columns = most_frequent(counts, _MAX_WEIGHTS // options)
    shapes = (len(term_columns), len(data.vectors[0].dense), len(keyword_columns), 2)
    term_weights, dense_weights, keyword_weights, biases = (np.zeros((n, options), np.float32) for n in shapes)
    shards = _shard_rows(data)
    for shard in map(data.subset, shards):
        terms, dense = term_matrix(shard.vectors), dense_matrix(shard.vectors)
        broad = _solve(kernel_cache.among(shard.vectors, terms, dense), shard, _BROAD_RIDGE, dense @ data.prior)
        broad /= len(shards)
        term_weights += terms[:, term_columns].T @ broad
        dense_weights += dense.T @ broad
        rows = keyword_rows(shard.vectors, keyword_columns, relevance)
        keyword = _solve(gram(rows), shard, _KEYWORD_RIDGE) / len(shards)
        keyword_weights += rows.T @ keyword
        biases += _bias(shard) * np.array([broad.sum(axis=0), keyword.sum(axis=0)])
    dense_weights += data.prior
    biases += _BASE_SCORE
    return SvmEnsemble(term_columns, term_weights, dense_weights, keyword_columns, relevance, keyword_weights, biases)


def keyword_rows(vectors: Sequence[FeatureVector], columns: np.ndarray, relevance: np.ndarray) -> sparse.csr_array:
    rows = keyword_matrix(vectors)[:, columns]
    rows.data = relevance[rows.indices]
    rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)).clip(0.1), np.diff(rows.indptr))
    return rows


def _solve(kernel: np.ndarray, data: TrainingData, ridge: float, start: np.ndarray | float = 0.0) -> np.ndarray:
    """Each example's dual coefficient for each option, on top of the scores in `start`.

    A squared hinge loss is ridge regression on targets that may move away from the boundary for free. Accelerated
    projected gradient steps move them, for all options at once and with one inverse. An unknown target moves freely.
    """
    ridges = (ridge / data.weights).astype(np.float32)
    system = kernel + np.float32(_bias(data))
    system[np.diag_indices_from(system)] += ridges
    inverse = linalg.inv(system, overwrite_a=True, check_finite=False, assume_a="pos")
    signs, margins = data.targets, _margins(data)
    start = start + _BASE_SCORE
    moved = ahead = signs * margins
    for step in range(_STEPS):
        free = ahead - ridges[:, None] * (inverse @ (ahead - start))
        bounded = np.where(signs == 0, free, signs * np.maximum(signs * free, margins))
        moved, ahead = bounded, bounded + step / (step + 3) * (bounded - moved)
    return inverse @ (moved - start)


def _bias(data: TrainingData) -> float:
    """The intercept's prior variance. It starts small, since a few examples say little about class frequencies."""
    total = data.weights.sum()
    return _BIAS * total / (total + _BIAS_HALF_AT)


def _margins(data: TrainingData) -> np.ndarray:
    """A rare option gets a wider margin, or it would never be predicted."""
    counts = np.maximum((data.targets > 0).sum(axis=0), 3)
    wider = _RARE_MARGIN * (1 / counts - 1 / counts.mean()).clip(0)
    return (1 + wider * (data.targets > 0)).astype(np.float32)


def _keyword_relevance(data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """The keywords' columns, and their relevance: one minus the normalised entropy of their rates by class."""
    keywords = keyword_matrix(data.vectors)
    counts = column_counts(keywords)
    columns = most_frequent(counts, _MAX_WEIGHTS // data.targets.shape[1])
    answers = np.column_stack([data.labels, ~data.labels.any(axis=1)])
    answers = answers[:, answers.any(axis=0)].astype(np.float32)
    rates = keywords[:, columns].T @ answers
    totals = rates.sum(axis=0) + 1
    rates = rates / totals + 2 / totals.sum()
    rates /= rates.sum(axis=1, keepdims=True)
    relevance = 1 + xlogy(rates, rates).sum(axis=1) / np.log(max(len(totals), 2))
    relevance *= _KEYWORD_SHARES[columns >> VIEW_BITS] * np.where(counts[columns] < 2, _SINGLETON_WEIGHT, 1)
    return columns, relevance.clip(0).astype(np.float32)


def _shard_rows(data: TrainingData) -> list[np.ndarray]:
    """The rows of each shard. All shards get the examples of rare options, which averaging would otherwise lose."""
    rows = np.arange(len(data.vectors))
    if len(rows) <= SHARD_SIZE:
        return [rows]
    sizes = np.where(data.labels, data.labels.sum(axis=0), len(rows)).min(axis=1)
    rarest = np.argsort(sizes, kind="stable")[: min((sizes <= _RARE_OPTION).sum(), SHARD_SIZE // 4)]
    rest = np.random.default_rng(0).permutation(np.setdiff1d(rows, rarest))
    count = -(-len(rest) // (SHARD_SIZE - len(rarest)))
    return [np.concatenate([rarest, part]) for part in np.array_split(rest, count)]
