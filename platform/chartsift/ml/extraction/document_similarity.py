"""Predicts values that a text implies without stating, from its similarity to labelled documents."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from chartsift.ml.extraction.features import hashed_slots
from chartsift.ml.extraction.numbers import fraction_roles, unit_after, written_numbers
from chartsift.ml.extraction.tokens import Array, TokenisedText, hash_of
from chartsift.text.quantities import convert

_TERMS = 1 << 17
_BASE_UNITS = ("mm", "g", "%", "year")
_RIDGE = (0.5, 1.0, 1.0, 1.0)
_CODE = re.compile(r"(?<![A-Z])[A-Z](?:\d(?!\d)|O(?![A-Za-z])(?<=[a-z]..))")
_SUMMARY = 2 * len(_BASE_UNITS) + 2
_WIDTH = 0.2
VIEWS = ("similar wording", "similar codes", "similar measurements", "similar fractions")


@dataclass(frozen=True, eq=False)
class DocumentVector:
    terms: Array
    measurements: Array
    """For each kind of unit, the logarithms of the first and of the most repeated amount, or NaN."""


@lru_cache(maxsize=256)
def document_vector(words: TokenisedText) -> DocumentVector:
    stems = words.stem[words.word_tokens]
    terms = np.concatenate([hashed_slots("word", stems), hashed_slots("pair", stems[1:] * 31 + stems[:-1])])
    codes = [hash_of(found[0].upper().replace("O", "0")) for found in _CODE.finditer(words.item.text)]
    terms = np.concatenate([terms % _TERMS, hashed_slots("code", np.array(codes, np.int64)) % _TERMS + _TERMS])
    return DocumentVector(np.unique(terms), np.array([*_measurements(words.item.text), *_fractions(words)], np.float32))


def _fractions(words: TokenisedText) -> list[float]:
    above = [
        float(token)
        for token, role in zip(words.tokens, fraction_roles(words).tolist(), strict=True)
        if role == 2 and token.isdecimal()
    ]
    return [np.log1p(max(above)), np.log1p(min(above))] if above else [np.nan, np.nan]


def _measurements(text: str) -> list[float]:
    amounts: dict[str, list[tuple[float, bool]]] = {base: [] for base in _BASE_UNITS}
    for mention in written_numbers(text):
        if (unit := unit_after(text, mention.end)) and "x" not in text[
            max(0, mention.start - 3) : mention.start
        ].lower():
            alone = "x" not in text[mention.end : mention.end + 3].lower()
            for base, found in amounts.items():
                if (amount := convert(Decimal(mention.key), unit, base)) and amount > 0:
                    found.append((float(np.log(float(amount))), alone))
    summary = []
    for found in amounts.values():
        every = [amount for amount, _ in found]
        lone = [amount for amount, alone in found if alone] or every or [np.nan]
        summary += [lone[0], max(lone[:30], key=every.count)]
    return summary


class KernelRidgeModel:
    """Kernel ridge regression of each answer on each view of the documents."""

    def __init__(self, vectors: Sequence[DocumentVector], targets: Array) -> None:
        """`targets` has a row for each document, with 1 under each of its answers."""
        self.vectors, self.targets = vectors, targets
        counts = np.bincount(
            np.concatenate([np.zeros(0, int), *(vector.terms for vector in vectors)]), minlength=2 * _TERMS
        )
        self._idf = (np.log((1 + len(vectors)) / (1 + counts)) + 0.1).astype(np.float32)
        self._known_wording = self._wording(vectors).T.tocsr()
        self._known_measurements = np.array([vector.measurements for vector in vectors]).reshape(-1, _SUMMARY)
        self._solutions, held_out = [], []
        for kernel, ridge in zip(self._kernels(vectors), _RIDGE, strict=True):
            # The constant lets each answer have its own base rate, which is then taken out again.
            inverse = np.linalg.inv(kernel + 1 + ridge * np.eye(len(vectors)))
            solution = inverse @ targets
            self._solutions.append(solution)
            others = (targets.sum(0) - targets) / max(1, len(vectors) - 1)
            held_out.append(targets - solution / inverse.diagonal()[:, None] - others)
        self.held_out = np.stack(held_out, -1)
        """Leave-one-out predictions for the training documents."""

    def predict(self, vectors: Sequence[DocumentVector]) -> Array:
        """By document, answer and view: how much likelier than usual the answer is."""
        usual = self.targets.sum(0) / max(1, len(self.targets))
        views = zip(self._kernels(vectors), self._solutions, strict=True)
        return np.stack([(kernel + 1) @ solution - usual for kernel, solution in views], -1)

    def _wording(self, vectors: Sequence[DocumentVector]) -> csr_array:
        """Two rows for each document: its words, then its codes."""
        terms = np.concatenate([np.zeros(0, np.int32), *(vector.terms for vector in vectors)])
        row = 2 * np.repeat(np.arange(len(vectors)), [len(vector.terms) for vector in vectors]) + (terms >= _TERMS)
        idf = np.where(terms < _TERMS, self._idf[terms], 1)
        lengths = np.sqrt(np.bincount(row, idf**2))
        ends = np.searchsorted(row, np.arange(2 * len(vectors) + 1))
        return csr_array((idf / lengths[row], terms, ends), (2 * len(vectors), 2 * _TERMS))

    def _kernels(self, vectors: Sequence[DocumentVector]) -> list[Array]:
        wording = (self._wording(vectors) @ self._known_wording).toarray()
        measurements = np.array([vector.measurements for vector in vectors]).reshape(-1, _SUMMARY)
        near = np.nan_to_num(np.exp(-(((measurements[:, None] - self._known_measurements) / _WIDTH) ** 2) / 2))
        return [wording[::2, ::2], wording[1::2, 1::2], near[..., :-2].sum(-1) / 4, near[..., -2:].mean(-1)]


def targets_of(answers: Sequence[Collection[str]], keys: Sequence[str]) -> Array:
    return np.array([[key in answer for key in keys] for answer in answers], float).reshape(len(answers), len(keys))
