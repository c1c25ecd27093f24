"""A text as words, and a word as subwords."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

MAX_SUBWORDS = 50_000
MAX_WORD_LENGTH = 40
_NGRAM_LENGTHS = range(3, 7)
_HANGUL = "\u1100-\u11ff\u3130-\u318f\uac00-\ud7a3"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0eff"
_KOREAN = re.compile(f"[{_HANGUL}]")
WORD = re.compile(f"[{_HANGUL}]+|[{_UNSPACED}]|(?:[^\\W_{_HANGUL}{_UNSPACED}]|[{_MARKS}])+|[.,;:?+-]")
"""A Korean particle is parted from the English word that it follows. Marks count, since they end or make a negation."""


def fold(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()[:MAX_WORD_LENGTH]


def is_korean(text: str) -> bool:
    return bool(_KOREAN.search(text))


def subwords(word: str) -> list[str]:
    """fastText's runs of 3 to 6 letters. Hangul is spelled out first, since an ending can change a stem's syllable."""
    letters = f"<{unicodedata.normalize('NFD', word)}>"
    runs = (letters[start : start + size] for size in _NGRAM_LENGTHS for start in range(len(letters) - size + 1))
    return list(dict.fromkeys(runs))


def shared_subwords(words: Iterable[str]) -> list[str]:
    """The commonest of those that several words have."""
    counts = Counter(run for word in words for run in subwords(word))
    return [run for run, count in counts.most_common(MAX_SUBWORDS) if count > 1]
