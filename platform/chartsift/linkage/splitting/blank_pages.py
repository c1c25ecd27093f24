"""Learns the wording of pages that clerks set aside as blank, such as "Diese Seite bleibt leer"."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median_low

from chartsift.linkage.splitting.page_features import Features
from chartsift.linkage.training_examples import consensus

_MORE_INK = 1.25


class BlankPageModel:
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


def head_words(features: Features) -> frozenset[str]:
    return frozenset(name for name in features if name.startswith("head: "))


def _wording(features: Features) -> frozenset[str]:
    return head_words(features) if "ink" in features else frozenset()
