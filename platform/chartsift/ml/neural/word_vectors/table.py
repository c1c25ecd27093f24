"""Vectors for words and subwords. An unknown word gets the mean of its subwords' vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chartsift.ml.classification.matrices import l2_normalise
from chartsift.ml.neural.word_vectors.words import shared_subwords, subwords

Matrix = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class WordVectors:
    words: Sequence[str]
    """The commonest first."""
    ngrams: Sequence[str]
    rows: Matrix
    """One for each word, then one for each subword."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @cached_property
    def _ngram_index(self) -> dict[str, int]:
        return {ngram: i for i, ngram in enumerate(self.ngrams, len(self.words))}

    @property
    def size(self) -> int:
        return self.rows.shape[1]

    def subword_rows(self, word: str) -> list[int]:
        """The rows of those of its subwords that are known."""
        return (
            [self._ngram_index[ngram] for ngram in subwords(word) if ngram in self._ngram_index] if self.ngrams else []
        )

    def look_up(self, words: Sequence[str]) -> Matrix:
        """Unit vectors. A word of which nothing is known gets zeros."""
        bags = [[self.index[word]] if word in self.index else self.subword_rows(word) for word in words]
        return l2_normalise(averaging_matrix(bags, len(self.rows)) @ self.rows)

    def centred(self) -> Self:
        """Subtract the mean word vector."""
        return replace(self, rows=self.rows - self.rows[: len(self.words)].sum(axis=0) / max(len(self.words), 1))

    def with_subwords(self) -> Self:
        """A file holds whole words only, so each subword gets the mean of the words that have it."""
        known = self.rows[: len(self.words)]
        spelled = replace(self, ngrams=shared_subwords(self.words))
        holders: list[list[int]] = [[] for _ in spelled.ngrams]
        for i, word in enumerate(self.words):
            for row in spelled.subword_rows(word):
                holders[row - len(known)].append(i)
        return replace(spelled, rows=np.vstack([known, averaging_matrix(holders, len(known)) @ l2_normalise(known)]))


def averaging_matrix(bags: Sequence[Sequence[int]], columns: int) -> csr_array:
    """The matrix that takes the mean of each bag's rows."""
    sizes = np.array([len(bag) for bag in bags], int)
    members = np.array([row for bag in bags for row in bag], int)
    shares = np.repeat(1 / sizes.clip(1), sizes).astype(np.float32)
    return csr_array((shares, members, np.r_[0, sizes.cumsum()]), shape=(len(bags), columns))
