"""The words and subwords that have vectors."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from chartsift.text import tokens
from chartsift.text.folding import fold_case

MAX_SUBWORDS = 50_000
MAX_WORD_LENGTH = 40
_NGRAM_LENGTHS = range(3, 7)
_KOREAN = re.compile(f"[{tokens.HANGUL}]")
WORD = re.compile(f"{tokens.WORD.pattern}|[.,;:?+-]")
"""Punctuation counts as a word, because it can end or express a negation."""


def fold(word: str) -> str:
    return fold_case(word)[:MAX_WORD_LENGTH]


def is_korean(text: str) -> bool:
    return bool(_KOREAN.search(text))


def subwords(word: str) -> list[str]:
    """fastText's character n-grams. Hangul is decomposed first, since an ending can change a stem's syllable."""
    letters = f"<{unicodedata.normalize('NFD', word)}>"
    ngrams = (letters[start : start + size] for size in _NGRAM_LENGTHS for start in range(len(letters) - size + 1))
    return list(dict.fromkeys(ngrams))


def shared_subwords(words: Iterable[str]) -> list[str]:
    """The most frequent of the subwords that occur in several words."""
    counts = Counter(ngram for word in words for ngram in subwords(word))
    return [ngram for ngram, count in counts.most_common(MAX_SUBWORDS) if count > 1]
