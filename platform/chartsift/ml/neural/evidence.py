"""Turns token attributions into the words shown as evidence."""

from dataclasses import replace

import numpy as np

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.neural.network import TokenSequence
from chartsift.ml.protocol import Prediction, Span

_TOKENS_SHOWN = 6
_MIN_RELATIVE_ATTRIBUTION = 0.25  # of the highest
_MAX_WORD_LENGTH = 30


def explain(
    prediction: Prediction, text: str, tokens: TokenSequence, attribution: np.ndarray, tree: OptionTree
) -> Prediction:
    chosen = []
    for candidate in prediction.chosen:
        own = attribution
        if attribution.ndim == 2:
            centred = attribution if tree.many else attribution - attribution.mean(axis=1, keepdims=True)
            own = centred[:, tree.within[tree.column[candidate.value]]].sum(axis=1)
        best = np.argsort(-own, kind="stable")[:_TOKENS_SHOWN]
        shown = tokens.spans[best[own[best] > max(_MIN_RELATIVE_ATTRIBUTION * own[best[0]], 0)]].tolist()
        words = sorted(whole_word(text, start, end) for start, end in shown if start < end)
        # Punctuation is shown only if there is nothing else.
        words = [span for span in words if any(map(str.isalnum, text[slice(*span)]))] or words
        chosen.append(replace(candidate, evidence=_merge(text, words)))
    return replace(prediction, chosen=tuple(chosen))


def whole_word(text: str, start: int, end: int) -> Span:
    first, last = max(0, start - _MAX_WORD_LENGTH), min(len(text), end + _MAX_WORD_LENGTH)
    while start > first and _within_word(text[start - 1 : start + 1]):
        start -= 1
    while end < last and _within_word(text[end - 1 : end + 1]):
        end += 1
    return start, end


def _within_word(pair: str) -> bool:
    """Chinese and Japanese put no space between words, and Korean joins particles to them."""
    return pair.isalnum() and max(pair) < "\u2e80"


def _merge(text: str, words: list[Span]) -> tuple[Span, ...]:
    """Neighbouring words become one phrase."""
    phrases: list[Span] = []
    for start, end in words:
        if phrases and text[phrases[-1][1] : start] in ("", " "):
            phrases[-1] = phrases[-1][0], max(end, phrases[-1][1])
        else:
            phrases.append((start, end))
    return tuple(phrases)
