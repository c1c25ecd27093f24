"""Person names: their words, their usual orders, and whether two are the same."""

import re
import unicodedata
from functools import lru_cache
from itertools import product

from rapidfuzz.distance import OSA

from chartsift.text.folding import fold, folded_spellings
from chartsift.text.ocr_confusions import lookalike_characters, merge_letter_pairs
from chartsift.text.tokens import MARKS

TITLES = frozenset({"mr", "mrs", "ms", "miss", "mx", "master", "mme", "herr", "frau", "sra"})
SUFFIXES = frozenset({"jr", "sr", "ii", "iii", "iv"})
_PARTICLES = "van von de del della der den di da dos du la le bin ibn al el"
PARTICLES = frozenset(_PARTICLES.split())
MAX_WORDS = 12
FIRST_UNSPACED_CHARACTER = "\u1100"
"""From Hangul on, one character can be a whole word, and a name may run into the next word."""

_WORD = re.compile(rf"(?:[^\W_]|[{MARKS}])++(?:['’](?:[^\W_]|[{MARKS}])++)*+")
_WORD_WITH_PARTICLES = re.compile(rf"(?i)(?:(?:{'|'.join(sorted(PARTICLES))})\s+)*{_WORD.pattern}")
_APOSTROPHES = re.compile("['’‘`´ʼʻ]")


def name_words(name: str) -> list[str]:
    """The folded words, initials included: "O'Brien-Sø, J." gives obrien, so and j."""
    unpointed = "".join(one for one in fold(_APOSTROPHES.sub("", name)) if not unicodedata.combining(one))
    return _WORD.findall(unpointed)[:MAX_WORDS]


def is_initial(word: str) -> bool:
    return len(word) == 1 and word < FIRST_UNSPACED_CHARACTER


@lru_cache(100_000)
def ocr_name_key(word: str) -> str:
    """Equal for two OCR results of one word of a name. Hangul is decomposed, so one wrong stroke is one edit."""
    letters = unicodedata.normalize("NFKD", fold(_APOSTROPHES.sub("", word)))
    return lookalike_characters(merge_letter_pairs(letters))


def words_similar(one: str, other: str) -> bool:
    """Whether two folded words are equal, or have at least four letters and differ by one typing error."""
    return OSA.distance(one, other) <= (len(one) >= 4)


def names_agree(one: str, other: str) -> bool:
    """Whether two typed names are the same but for order, case, accents, punctuation, initials and missing words."""
    return one == other or any(
        _words_agree(name_words(a), name_words(b)) for a, b in product(folded_spellings(one), folded_spellings(other))
    )


def _words_agree(ones: list[str], others: list[str]) -> bool:
    fewer, more = sorted((ones, others), key=len)
    if "".join(fewer) in {"".join(more[shift:] + more[:shift]) for shift in range(len(more))}:
        return True
    for word in sorted(fewer, key=len, reverse=True):
        matches = [other for other in more if other in (word, word[0]) or other[0] == word]
        if not matches:
            return False
        more.remove(word if word in matches else matches[0])
    return True


def written_words(name: str) -> tuple[str, ...]:
    """The words as written, without initials."""
    return tuple(word for word in _WORD.findall(unicodedata.normalize("NFC", name)) if not is_initial(word))


def name_orders(name: str) -> set[tuple[str, ...]]:
    """The ways to write a full name: family name first or last, with or without middle names.

    One word is not a full name, except in a script without spaces.
    """
    words = written_words(name)
    if len(words) < 2:
        return {words} if words and words[0] >= FIRST_UNSPACED_CHARACTER and len(words[0]) > 2 else set()
    rotations = {(*words[shift:], *words[:shift]) for shift in range(len(words))}
    # A particle stays with the next word, or "de la" would be a name of Maria de la Cruz.
    first, *rest = filter(None, map(written_words, _WORD_WITH_PARTICLES.findall(unicodedata.normalize("NFC", name))))
    pairs = {pair for other in rest[:1] + rest[-1:] for pair in ((first, other), (other, first))}
    return rotations | {(*one, *two) for one, two in pairs} | {(one[-1], two[-1]) for one, two in pairs}
