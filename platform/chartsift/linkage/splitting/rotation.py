"""Learns which pages clerks rotate, such as a tracing that lies sideways under an upright heading."""

from collections.abc import Iterable

from chartsift.linkage.splitting.blank_pages import Features, head_words
from chartsift.linkage.training_examples import consensus

_MOST_TURNED = 200
_FEWEST_WORDS, _LEAST_SHARED = 3, 0.6


class RotationModel:
    def __init__(self, filed: Iterable[tuple[Features, int, int]]) -> None:
        """Each page's cues, its fax, and its quarter turns clockwise. The newest come first."""
        self._filed = [(head_words(cues), fax, quarters) for cues, fax, quarters in filed]
        self._turned = [words for words, _, quarters in self._filed if quarters][:_MOST_TURNED]

    def propose(self, cues: Features) -> int:
        """Each fax counts once, since one that was fed upside down says nothing about the form."""
        own = head_words(cues)
        if not any(_are_alike(own, words) for words in self._turned):
            return 0
        said = {(fax, quarters) for words, fax, quarters in self._filed if _are_alike(own, words)}
        return consensus((own, quarters) for _, quarters in said).get(own, 0)


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= max(_FEWEST_WORDS, _LEAST_SHARED * max(len(one), len(other)))
