"""Learns the wording of pages that clerks set aside as blank, such as "Diese Seite bleibt leer"."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median_low

from chartsift.linkage.training_examples import consensus

_MORE_INK = 1.25

Features = Mapping[str, float]


class BlankPageModel:
    def __init__(self, answers: Iterable[tuple[Features, bool]]) -> None:
        """Each page's cues, and whether it was called blank."""
        said = [(_wording(cues), is_blank, cues["ink"]) for cues, is_blank in answers if _wording(cues)]
        meant = consensus((wording, is_blank) for wording, is_blank, _ in said)
        inks = defaultdict(list)
        for wording, is_blank, ink in said:
            if is_blank and meant.get(wording):
                inks[wording].append(ink)
        # Not the most ink, or one smudged page would let every later one hide a note.
        self._most_ink = {wording: median_low(found) * _MORE_INK for wording, found in inks.items()}

    def include(self, cues: Features) -> bool:
        """Not with more ink than those had: OCR gives no words for handwriting or a picture."""
        wording = _wording(cues)
        return wording in self._most_ink and cues["ink"] <= self._most_ink[wording]


def head_words(cues: Features) -> frozenset[str]:
    return frozenset(name for name in cues if name.startswith("head: "))


def _wording(cues: Features) -> frozenset[str]:
    return head_words(cues) if "ink" in cues else frozenset()
