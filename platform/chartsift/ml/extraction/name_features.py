"""Features for the field's name appearing near a mention. They work before any training."""

import re
from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from chartsift.ml.extraction.layout import layout_of
from chartsift.ml.extraction.tokens import STOP_WORDS, Array, TokenisedText, hash_of, stem_of, take_or_zero
from chartsift.text.tokens import LETTERS

_REACH = 7
_MIN_FUZZY_LENGTH = 5


def name_stems(name: str) -> tuple[str, ...]:
    words = LETTERS.findall(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
    return tuple(dict.fromkeys(stem_of(word) for word in words if word not in STOP_WORDS))


def named_tokens(words: TokenisedText, stems: Sequence[str]) -> Array:
    """For each stem, which tokens spell it."""
    named = np.zeros((len(stems), len(words.tokens)), bool)
    for row, stem in zip(named, stems, strict=True):
        max_edits = int(len(stem) >= _MIN_FUZZY_LENGTH)
        for spelling, *_ in process.extract(stem, words.stems, scorer=OSA.distance, score_cutoff=max_edits, limit=None):
            row |= words.stem == hash_of(spelling)
    return named


def name_features(words: TokenisedText, first: Array, last: Array, stems: Sequence[str]) -> dict[str, Array]:
    if not stems:
        return {}
    left, right = words.around(first, last, _REACH, _REACH)
    nearness = 0.7 ** np.arange(_REACH)
    numbers = np.concatenate([[0], np.cumsum(words.is_number)])
    # A label applies only to the first number after it.
    unspent = numbers[first] == numbers[left[:, 0] + 1]
    layout = layout_of(words)
    on_page = (layout.beside[first], layout.above[first]) if layout else (np.full((len(first), 1), -1),) * 2
    seen = []
    for named in named_tokens(words, stems):
        before, after, total = (
            take_or_zero(named, left),
            take_or_zero(named, right),
            np.concatenate([[0], np.cumsum(named)]),
        )
        seen.append(
            [
                before[:, 0] & unspent,
                (before * nearness).max(1) * (0.5 + 0.5 * unspent),
                (after * nearness).max(1),
                before[:, :5].any(1) | after[:, :5].any(1),
                total[last + 1] > total[first],
                *(take_or_zero(named, side).any(1) for side in on_page),
            ]
        )
    just_before, before, after, nearby, inside, beside, above = np.array(seen, np.float32).transpose(1, 0, 2)
    return {
        "name just before": just_before.max(0) * nearby.mean(0),
        "name before": before.mean(0),
        "name after": after.mean(0),
        "whole name nearby": nearby.min(0) * (len(stems) > 1),
        "name inside": inside.max(0),
        "name beside on the page": beside.mean(0),
        "name above on the page": above.mean(0),
    }
