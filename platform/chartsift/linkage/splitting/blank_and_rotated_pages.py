"""Learns from clerks which pages are blank despite some words, and which lie sideways despite an upright heading."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median_low

from chartsift.linkage.splitting.page_features import Features
from chartsift.linkage.training_examples import consensus

_MORE_INK = 1.25
_MAX_ROTATED = 200
_MIN_WORDS, _MIN_SHARED = 3, 0.6


class BlankPageModel:
    """Learns wordings such as "Diese Seite bleibt leer"."""

    def __init__(self, answers: Iterable[tuple[Features, bool]]) -> None:
        """Each page's features, and whether it was labelled blank."""
        said = [(_wording(features), is_blank, features["ink"]) for features, is_blank in answers if _wording(features)]
        meant = consensus((wording, is_blank) for wording, is_blank, _ in said)
        inks: dict[frozenset[str], list[float]] = defaultdict(list)
        for wording, is_blank, ink in said:
            if is_blank and meant.get(wording):
                inks[wording].append(ink)
        # Use the median, or one smudged page would let later pages with handwriting count as blank.
        self._most_ink = {wording: median_low(found) * _MORE_INK for wording, found in inks.items()}

    def include(self, features: Features) -> bool:
        """A page with more ink than the examples is not blank, since OCR misses handwriting and pictures."""
        wording = _wording(features)
        return wording in self._most_ink and features["ink"] <= self._most_ink[wording]


def _head_words(features: Features) -> frozenset[str]:
    return frozenset(name for name in features if name.startswith("head: "))


def _wording(features: Features) -> frozenset[str]:
    return _head_words(features) if "ink" in features else frozenset()


class RotationModel:
    def __init__(self, filed: Iterable[tuple[Features, int, int]]) -> None:
        """Each page's features, its fax, and its quarter turns clockwise. The newest come first."""
        self._filed = [(_head_words(features), fax, quarters) for features, fax, quarters in filed]
        self._rotated = [words for words, _, quarters in self._filed if quarters][:_MAX_ROTATED]

    def propose(self, features: Features) -> int:
        """Each fax counts once, since one that was fed upside down says nothing about the form."""
        own = _head_words(features)
        if not any(_are_alike(own, words) for words in self._rotated):
            return 0
        said = {(fax, quarters) for words, fax, quarters in self._filed if _are_alike(own, words)}
        return consensus((own, quarters) for _, quarters in said).get(own, 0)


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= max(_MIN_WORDS, _MIN_SHARED * max(len(one), len(other)))
