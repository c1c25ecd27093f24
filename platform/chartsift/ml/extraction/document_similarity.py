"""Predicts values that a text implies without stating, from its similarity to labelled documents."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from chartsift.ml.extraction.features import hashed_slots
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, hash_of
from chartsift.ml.protocol import Span

TERMS = 1 << 17
_RIDGE = (0.5, 1.0)
_CODE = re.compile(r"(?<![A-Z])[A-Z](?:\d(?!\d)|O(?![A-Za-z])(?<=[a-z]..))")
_MIN_DOCUMENTS, _MIN_PRECISION = 3, 0.85
VIEWS = ("similar wording", "similar codes")


def _word_terms(words: TokenisedText) -> tuple[Array, Array]:
    stems = words.stem[words.word_tokens]
    return hashed_slots("word", stems) % TERMS, hashed_slots("pair", stems[1:] * 31 + stems[:-1]) % TERMS


@cached_per_text
def document_terms(words: TokenisedText) -> Array:
    """The hashes of its words and word pairs, then from `TERMS` on those of its codes."""
    codes = [hash_of(found[0].upper().replace("O", "0")) for found in _CODE.finditer(words.item.text)]
    coded = hashed_slots("code", np.array(codes, np.int64)) % TERMS + TERMS
    return np.unique(np.concatenate([*_word_terms(words), coded]))


class _Corpus:
    """The part of the regression that does not depend on the answers, and takes most of its time."""

    def __init__(self, documents: Sequence[Array]) -> None:
        terms = np.concatenate([np.zeros(0, np.int32), *documents])
        counts = np.bincount(terms, minlength=2 * TERMS)
        self.idf = (np.log((1 + len(documents)) / (1 + counts)) + 0.1).astype(np.float32)
        # Two rows for each document: its words, then its codes.
        row = 2 * np.repeat(np.arange(len(documents)), [len(one) for one in documents]) + (terms >= TERMS)
        idf = np.where(terms < TERMS, self.idf[terms], 1)
        lengths = np.sqrt(np.bincount(row, idf**2))
        ends = np.searchsorted(row, np.arange(2 * len(documents) + 1))
        wording = csr_array((idf / lengths[row], terms, ends), (2 * len(documents), 2 * TERMS))
        self.by_term = wording.T.tocsr()
        kernels = (wording @ self.by_term).toarray()
        # The constant lets each answer have its own base rate, which is then taken out again.
        self.inverses = [
            np.linalg.inv(kernels[view::2, view::2] + 1 + ridge * np.eye(len(documents)))
            for view, ridge in enumerate(_RIDGE)
        ]


_corpora: WeakValueDictionary[tuple[int, ...], _Corpus] = WeakValueDictionary()
"""A form's fields mostly learn from the same documents."""


class KernelRidgeModel:
    """Kernel ridge regression of each answer on each view of the documents."""

    def __init__(self, documents: Sequence[Array], targets: Array) -> None:
        """`targets` has a row for each document, with 1 under each of its answers."""
        self.documents, self.targets = documents, targets
        key = tuple(hash(terms.tobytes()) for terms in documents)
        self._corpus = _corpora[key] = _corpora.get(key) or _Corpus(documents)
        self._solutions, held_out = [], []
        for inverse in self._corpus.inverses:
            solution = inverse @ targets
            self._solutions.append(solution)
            others = (targets.sum(0) - targets) / max(1, len(documents) - 1)
            held_out.append(targets - solution / inverse.diagonal()[:, None] - others)
        self.held_out = np.stack(held_out, -1)
        """Leave-one-out predictions for the training documents."""

    def predict(self, terms: Array) -> Array:
        """By answer and view: how much likelier than usual the answer is."""
        usual = self.targets.sum(0) / max(1, len(self.targets))
        known, weights = self._term_weights
        rows = known.searchsorted(terms)
        scores = []
        for view, solution in zip((terms < TERMS, terms >= TERMS), self._solutions, strict=True):
            idf = np.where(terms[view] < TERMS, self._corpus.idf[terms[view]], 1)
            shared = idf * (known[rows[view]] == terms[view]) / (np.sqrt(idf @ idf) or 1)
            scores.append(shared @ weights[rows[view]] + solution.sum(0) - usual)
        return np.stack(scores, -1)

    @cached_property
    def _term_weights(self) -> tuple[Array, Array]:
        """The known terms and each one's weight for each answer. The last entry matches no term."""
        solutions = np.stack(self._solutions, 1).reshape(2 * len(self.targets), self.targets.shape[1])
        known = np.flatnonzero(np.diff(self._corpus.by_term.indptr))
        weights = self._corpus.by_term[known] @ solutions
        return np.append(known, 2 * TERMS), np.pad(weights.astype(np.float32), ((0, 1), (0, 0)))

    def evidence(self, words: TokenisedText, answer: int) -> list[Span]:
        """The words that go with this answer too reliably for chance, strongest first."""
        terms, strength = self._associations
        spans = []
        for more, found in enumerate(_word_terms(words) if strength[:, answer].any() else ()):
            row = np.searchsorted(terms, found).clip(max=len(terms) - 1)
            score = strength[row, answer] * (terms[row] == found)
            for at in np.flatnonzero(score):
                first, last = words.word_tokens[[at, at + more]]
                if last - first <= 2 and not words.is_stop_word[[first, last]].all():
                    spans.append((-score[at], int(words.start[first]), int(words.end[last])))
        return [(start, end) for _, start, end in sorted(spans)]

    @cached_property
    def _associations(self) -> tuple[Array, Array]:
        """Terms, and for each answer a G-test's statistic, or 0 where it fails a Bonferroni correction."""
        present = (self._corpus.by_term[:TERMS, ::2] > 0).astype(np.float32)
        terms = np.flatnonzero(present.sum(1) >= _MIN_DOCUMENTS)
        holding = present[terms].sum(1)[:, None]
        share, usual = present[terms] @ self.targets / holding, self.targets.mean(0)
        statistic = holding * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual))
        is_reliable = (share >= _MIN_PRECISION) & (share > usual) & (statistic > np.log(1 + len(terms)) + 0.5)
        return terms, np.where(is_reliable, statistic, 0)


def targets_of(answers: Sequence[Collection[str]], keys: Sequence[str]) -> Array:
    return np.array([[key in answer for key in keys] for answer in answers], float).reshape(len(answers), len(keys))
