"""A vector for each word, and for subwords, from which a word that was never seen gets one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from chartsift.ml.neural.word_vectors.words import shared_subwords, subwords

Matrix = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class WordVectors:
    words: Sequence[str]
    """The commonest first."""
    runs: Sequence[str]
    rows: Matrix
    """One for each word, then one for each subword."""

    @cached_property
    def place(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.words)}

    @cached_property
    def _run_place(self) -> dict[str, int]:
        return {run: at for at, run in enumerate(self.runs, len(self.words))}

    @property
    def size(self) -> int:
        return self.rows.shape[1]

    def parts(self, word: str) -> list[int]:
        """The rows of those of its subwords that are known."""
        return [self._run_place[run] for run in subwords(word) if run in self._run_place] if self.runs else []

    def look_up(self, words: Sequence[str]) -> Matrix:
        """Unit vectors. A word of which nothing is known gets zeros."""
        bags = [[self.place[word]] if word in self.place else self.parts(word) for word in words]
        return unit(averaging_matrix(bags, len(self.rows)) @ self.rows)

    def centred(self) -> Self:
        """Without the direction that all words share, which tells none apart."""
        return replace(self, rows=self.rows - self.rows[: len(self.words)].sum(axis=0) / max(len(self.words), 1))

    def with_subwords(self) -> Self:
        """A file holds whole words only, so each subword gets the mean of the words that have it."""
        known = self.rows[: len(self.words)]
        spelled = replace(self, runs=shared_subwords(self.words))
        holders: list[list[int]] = [[] for _ in spelled.runs]
        for at, word in enumerate(self.words):
            for row in spelled.parts(word):
                holders[row - len(known)].append(at)
        return replace(spelled, rows=np.vstack([known, averaging_matrix(holders, len(known)) @ unit(known)]))


def unit(rows: Matrix) -> Matrix:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def averaging_matrix(bags: Sequence[Sequence[int]], columns: int) -> csr_array:
    """The matrix that takes the mean of each bag's rows."""
    sizes = np.array([len(bag) for bag in bags], int)
    members = np.array([row for bag in bags for row in bag], int)
    shares = np.repeat(1 / sizes.clip(1), sizes).astype(np.float32)
    return csr_array((shares, members, np.r_[0, sizes.cumsum()]), shape=(len(bags), columns))
