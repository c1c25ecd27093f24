"""The two linear models whose scores are blended.

The broad member compares items by every view at once. The keyword member weighs each term by how well it tells the
options apart, which wins where a few words decide. Both are support vector machines with a squared hinge loss.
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

# More examples than this are dealt into shards whose models are averaged, so time and memory grow linearly.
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
    """What there is to learn from, one row for each example."""

    points: Sequence[FeatureVector]
    named: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    prior: np.ndarray
    """Dense weights from the meaning of the options' names, which the examples then correct."""

    def only(self, rows: np.ndarray) -> "TrainingData":
        return TrainingData(
            [self.points[row] for row in rows], self.named[rows], self.targets[rows], self.weights[rows], self.prior
        )


@dataclass(frozen=True, eq=False)
class SvmEnsemble:
    term_columns: np.ndarray
    term_weights: np.ndarray
    dense_weights: np.ndarray
    keyword_columns: np.ndarray
    telling: np.ndarray
    keyword_weights: np.ndarray
    biases: np.ndarray

    def score(self, points: Sequence[FeatureVector]) -> np.ndarray:
        """For each member, point and option: about 1 for yes and -1 for no."""
        broad = term_matrix(points)[:, self.term_columns] @ self.term_weights
        broad += dense_matrix(points) @ self.dense_weights
        keyword = keyword_rows(points, self.keyword_columns, self.telling) @ self.keyword_weights
        return np.array([broad, keyword]) + self.biases[:, None]


class KernelCache:
    """The broad member's kernel. It remembers the last one, so that a new answer costs one row."""

    def __init__(self) -> None:
        self._rows: dict[FeatureVector, int] = {}
        self._kernel = np.empty((0, 0), np.float32)

    def among(self, points: Sequence[FeatureVector], terms: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
        rows = np.array([self._rows.get(point, -1) for point in points])
        new = np.flatnonzero(rows < 0)
        if len(new) > len(points) // 20:
            kernel = gram(terms) + dense @ dense.T
        else:
            kernel = self._kernel[np.ix_(rows, rows)]
            if not len(new):
                return kernel
            shared = np.unique(terms[new].indices)
            narrow = terms[:, shared]
            kernel[:, new] = narrow @ narrow[new].toarray().T + dense @ dense[new].T
            kernel[new] = kernel[:, new].T
        self._rows, self._kernel = {point: row for row, point in enumerate(points)}, kernel
        return kernel


def train(lessons: TrainingData, kernel_cache: KernelCache) -> SvmEnsemble:
    options = lessons.targets.shape[1]
    keyword_columns, telling = _keyword_relevance(lessons)
    counts = np.zeros(COLUMNS, np.int32)
    for point in lessons.points:
        counts[point.columns] += 1
    term_columns = most_frequent(counts, _MAX_WEIGHTS // options)
    shapes = (len(term_columns), len(lessons.points[0].dense), len(keyword_columns), 2)
    term_weights, dense_weights, keyword_weights, biases = (np.zeros((n, options), np.float32) for n in shapes)
    shards = _shard_rows(lessons)
    for shard in map(lessons.only, shards):
        terms, dense = term_matrix(shard.points), dense_matrix(shard.points)
        broad = _solve(kernel_cache.among(shard.points, terms, dense), shard, _BROAD_RIDGE, dense @ lessons.prior)
        broad /= len(shards)
        term_weights += terms[:, term_columns].T @ broad
        dense_weights += dense.T @ broad
        rows = keyword_rows(shard.points, keyword_columns, telling)
        keyword = _solve(gram(rows), shard, _KEYWORD_RIDGE) / len(shards)
        keyword_weights += rows.T @ keyword
        biases += _bias(shard) * np.array([broad.sum(axis=0), keyword.sum(axis=0)])
    dense_weights += lessons.prior
    biases += _BASE_SCORE
    return SvmEnsemble(term_columns, term_weights, dense_weights, keyword_columns, telling, keyword_weights, biases)


def keyword_rows(points: Sequence[FeatureVector], columns: np.ndarray, telling: np.ndarray) -> sparse.csr_array:
    rows = keyword_matrix(points)[:, columns]
    rows.data = telling[rows.indices]
    rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)).clip(0.1), np.diff(rows.indptr))
    return rows


def _solve(kernel: np.ndarray, lessons: TrainingData, noise: float, start: np.ndarray | float = 0.0) -> np.ndarray:
    """Each example's dual coefficient for each option, on top of the scores that it has at the `start`.

    A squared hinge loss is ridge regression on targets that may move away from the boundary for free. Accelerated
    projected gradient steps move them, for all options at once and with one inverse. An unknown target moves freely.
    """
    noises = (noise / lessons.weights).astype(np.float32)
    system = kernel + np.float32(_bias(lessons))
    system[np.diag_indices_from(system)] += noises
    inverse = linalg.inv(system, overwrite_a=True, check_finite=False, assume_a="pos")
    signs, margins = lessons.targets, _margins(lessons)
    start = start + _BASE_SCORE
    moved = ahead = signs * margins
    for step in range(_STEPS):
        free = ahead - noises[:, None] * (inverse @ (ahead - start))
        bounded = np.where(signs == 0, free, signs * np.maximum(signs * free, margins))
        moved, ahead = bounded, bounded + step / (step + 3) * (bounded - moved)
    return inverse @ (moved - start)


def _bias(lessons: TrainingData) -> float:
    """How far an option's score may follow its frequency. A few answers say little about that."""
    total = lessons.weights.sum()
    return _BIAS * total / (total + _BIAS_HALF_AT)


def _margins(lessons: TrainingData) -> np.ndarray:
    """An option with far fewer examples than the rest gets a wider margin, or it would never be suggested."""
    counts = np.maximum((lessons.targets > 0).sum(axis=0), 3)
    wider = _RARE_MARGIN * (1 / counts - 1 / counts.mean()).clip(0)
    return (1 + wider * (lessons.targets > 0)).astype(np.float32)


def _keyword_relevance(lessons: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """The keywords' columns, and for each, one less the scaled entropy of its smoothed rates in the answers."""
    keywords = keyword_matrix(lessons.points)
    counts = column_counts(keywords)
    columns = most_frequent(counts, _MAX_WEIGHTS // lessons.targets.shape[1])
    answers = np.column_stack([lessons.named, ~lessons.named.any(axis=1)])
    answers = answers[:, answers.any(axis=0)].astype(np.float32)
    rates = keywords[:, columns].T @ answers
    totals = rates.sum(axis=0) + 1
    rates = rates / totals + 2 / totals.sum()
    rates /= rates.sum(axis=1, keepdims=True)
    telling = 1 + xlogy(rates, rates).sum(axis=1) / np.log(max(len(totals), 2))
    telling *= _KEYWORD_SHARES[columns >> VIEW_BITS] * np.where(counts[columns] < 2, _SINGLETON_WEIGHT, 1)
    return columns, telling.clip(0).astype(np.float32)


def _shard_rows(lessons: TrainingData) -> list[np.ndarray]:
    """Rows for each shard. Every shard gets the examples of rare options, which averaging would drown."""
    rows = np.arange(len(lessons.points))
    if len(rows) <= SHARD_SIZE:
        return [rows]
    sizes = np.where(lessons.named, lessons.named.sum(axis=0), len(rows)).min(axis=1)
    rarest = np.argsort(sizes, kind="stable")[: min((sizes <= _RARE_OPTION).sum(), SHARD_SIZE // 4)]
    rest = np.random.default_rng(0).permutation(np.setdiff1d(rows, rarest))
    count = -(-len(rest) // (SHARD_SIZE - len(rarest)))
    return [np.concatenate([rarest, part]) for part in np.array_split(rest, count)]
