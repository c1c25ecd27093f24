"""Learns which pages clerks rotate, such as a tracing that lies sideways under an upright heading."""

from collections.abc import Iterable

from chartsift.linkage.splitting.blank_pages import head_words
from chartsift.linkage.splitting.page_features import Features
from chartsift.linkage.training_examples import consensus

_MAX_ROTATED = 200
_MIN_WORDS, _MIN_SHARED = 3, 0.6


class RotationModel:
    def __init__(self, filed: Iterable[tuple[Features, int, int]]) -> None:
        """Each page's features, its fax, and its quarter turns clockwise. The newest come first."""
        self._filed = [(head_words(features), fax, quarters) for features, fax, quarters in filed]
        self._rotated = [words for words, _, quarters in self._filed if quarters][:_MAX_ROTATED]

    def propose(self, features: Features) -> int:
        """Each fax counts once, since one that was fed upside down says nothing about the form."""
        own = head_words(features)
        if not any(_are_alike(own, words) for words in self._rotated):
            return 0
        said = {(fax, quarters) for words, fax, quarters in self._filed if _are_alike(own, words)}
        return consensus((own, quarters) for _, quarters in said).get(own, 0)


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= max(_MIN_WORDS, _MIN_SHARED * max(len(one), len(other)))
