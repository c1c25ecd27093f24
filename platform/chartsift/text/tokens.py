"""Splitting text into words and tokens. A pattern with special needs is built from the character classes here."""

import re
from typing import NamedTuple

from chartsift.text.folding import ACCENTS, fold

Span = tuple[int, int]
"""A start and an end, in code points."""

HANGUL = "\u1100-\u11ff\u3130-\u318f\uac00-\ud7a3"
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese, which are written without spaces."""
MARKS = f"{ACCENTS}\u0900-\u0963\u0966-\u0eff"
"""Accents, and the scripts of India and South-East Asia, whose vowel signs `\\w` does not match."""

WORD = re.compile(f"[{HANGUL}]+|[{UNSPACED}]|(?:[^\\W_{HANGUL}{UNSPACED}]++|[{MARKS}]++)++")
"""A run of letters and digits. Each Chinese character is a word, and so is a Korean particle after an English word."""
LETTERS = re.compile(r"[^\W\d_]+")
_STOP_WORDS = """a an and are as at be been but by for from had has have he her his if in into is it its no not of on
    or she than that the their then there these they this to was we were which who with without"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|{LETTERS.pattern}|\S")
"""A number, a run of letters, or any other character but a space: "pT2, 1.5cm" is pT, 2, a comma, 1.5 and cm."""


class Mention(NamedTuple):
    """A value in its canonical form, and where the text states it."""

    value: str
    start: int
    end: int


def folded_words(text: str) -> list[str]:
    """The text's words, without case or accents."""
    return WORD.findall(fold(text))
