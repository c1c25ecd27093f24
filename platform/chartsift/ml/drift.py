"""Drift detection: whether recent documents differ from earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

from chartsift.ml.protocol import Item
from chartsift.ml.splits import leakage_groups

MIN_DOCUMENTS = 20
MAX_DOCUMENTS = 1000
PERMUTATIONS = 999
ALPHA = 0.002
"""Checked every week, a steady stream raises about one false alarm in ten years."""
NEIGHBOURS = 10
MIN_DISTANCE = 0.03
"""Large samples can prove a difference too small to matter."""
MAX_SHOWN = 10
MIN_DOCUMENT_FREQUENCY = 5
"""Rarer words, such as a patient's name, are neither compared nor shown."""


@dataclass(frozen=True)
class Drift:
    drifted: bool
    p: float | None = None
    distance: float | None = None
    """About 0 when the periods are indistinguishable, and 1 when they are fully separated."""
    words: tuple[str, ...] = ()
    """The words whose frequency rose most."""
    ids: tuple[str, ...] = ()
    """The recent items that show the change best."""
    reason: str = ""
    """Why nothing could be tested."""


def detect_drift(earlier: Sequence[Item], recent: Sequence[Item]) -> Drift:
    """A permutation test of whether documents' nearest neighbours come from their own period (Schilling 1986).

    One item stands for each patient and each set of near-duplicates, or one long chart would look like a trend.
    """
    random = np.random.default_rng(0)
    sampled = [
        (side[i], is_late)
        for is_late, side in enumerate((earlier, recent))
        for i in random.permutation(len(side))[:MAX_DOCUMENTS].tolist()
    ]
    sampled = [sampled[i] for i in random.permutation(len(sampled))]
    chosen = list(dict(zip(leakage_groups([item for item, _ in sampled]), sampled, strict=True)).values())
    is_recent = np.array([is_late for _, is_late in chosen], bool)
    if min(is_recent.sum(), (~is_recent).sum()) < MIN_DOCUMENTS:
        return Drift(False, reason=f"it takes {MIN_DOCUMENTS} unrelated documents from each period")
    # Numbers are left out because dates always change.
    vectorizer = TfidfVectorizer(
        token_pattern=r"[^\W\d_]{2,}", min_df=MIN_DOCUMENT_FREQUENCY, binary=True, dtype=np.float32
    )
    try:
        vectors = vectorizer.fit_transform([item.text for item, _ in chosen])
    except ValueError:
        return Drift(False, reason="the documents have no words in common")
    similarity = (vectors @ vectors.T).toarray()
    np.fill_diagonal(similarity, -1)
    neighbours = np.argpartition(-similarity, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    new, old = int(is_recent.sum()), int((~is_recent).sum())

    def separation(is_late: NDArray[np.bool_]) -> float:
        among_recent = is_late[neighbours].mean(axis=1)
        return float(among_recent[is_late].mean() - among_recent[~is_late].mean())

    distance = separation(is_recent)
    p = (1 + sum(separation(random.permutation(is_recent)) >= distance for _ in range(PERMUTATIONS))) / (
        PERMUTATIONS + 1
    )
    if p > ALPHA or distance < MIN_DISTANCE:
        return Drift(False, p, distance)
    rise = np.where(is_recent, 1 / new, -1 / old) @ vectors
    words = vectorizer.get_feature_names_out()[np.argsort(-rise)[: min(MAX_SHOWN, (rise > 0).sum())]]
    typical = np.argsort(np.where(is_recent, -(vectors @ rise), np.inf))[:MAX_SHOWN]
    return Drift(True, p, distance, tuple(words), tuple(chosen[i][0].id for i in typical))
