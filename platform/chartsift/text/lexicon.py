"""The word lists that each word is in. They guide OCR and the de-identification tagger, and mark rare words."""

import lzma
from enum import IntFlag
from functools import cache, lru_cache
from pathlib import Path

LEXICON_FILE = Path(__file__).with_name("word_lists") / "lexicon.txt.xz"


class Listed(IntFlag):
    ENGLISH = 1
    """A dictionary has it in lower case."""
    MEDICAL = 2
    """It is part of the name of a disease, sign, drug or gene. This includes eponyms.

    A name and the word after it in a medical term are listed as a pair too: `graves_disease`, `white_matter`.
    """
    COMMON_NAME = 4
    RARE_NAME = 8
    PLACE = 16


@cache
def load_lexicon() -> dict[str, int]:
    """Folded words with their `Listed` flags. Each line of the file is a sum of flags and the words that have it."""
    lines = (line.split() for line in lzma.decompress(LEXICON_FILE.read_bytes()).decode().splitlines())
    return {word: flags for first, *words in lines for flags in [int(first)] for word in words}


def is_listed(word: str, lists: Listed) -> bool:
    """`word` is folded."""
    return bool(load_lexicon().get(word, 0) & lists.value)


@lru_cache(100_000)
def is_word(word: str) -> bool:
    """Whether a folded word is English, or medical and nobody's name."""
    return is_listed(word, Listed.ENGLISH) or load_lexicon().get(word) == Listed.MEDICAL
