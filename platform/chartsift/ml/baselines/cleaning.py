"""The papers' steps for cleaning text."""

import importlib
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from importlib.resources import files
from types import ModuleType
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from chartsift.errors import UserError
from chartsift.text.tokens import LETTERS

_LETTER = r"[^\W\d_]"
# The scanned-records paper's own OCR repair, kept as published: five digits, with a letter on one side and a letter or
# a space on the other.
_MISREAD = re.compile(rf"(?<={_LETTER})[50248](?={_LETTER}|\s|$)|(?<!\S)[50248](?={_LETTER})")
_DIGIT_TO_LETTER = dict(zip("50248", "sozab", strict=True))
_MAX_WORD_LENGTH = 30


def clean(text: str, steps: Iterable[str]) -> str:
    text = text.lower()
    for step in steps:
        text = _STEPS[step](text)
    return text


def _each_word(change: Callable[[str], str]) -> Callable[[str], str]:
    cached = lru_cache(maxsize=200_000)(change)
    return lambda text: LETTERS.sub(lambda word: cached(word[0]), text)


def _correct_spelling(word: str) -> str:
    if len(word) > _MAX_WORD_LENGTH or not word.isascii():
        return word
    found = _speller().lookup(word, _import_extra("symspellpy").Verbosity.TOP)
    return found[0].term if found else word


@cache
def _speller() -> Any:
    speller = _import_extra("symspellpy").SymSpell()
    speller.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1, encoding="utf-8")
    return speller


def _import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError("Lemmas and spelling need an extra. Run: pip install 'chartsift[papers]'") from None


_STEPS: dict[str, Callable[[str], str]] = {
    "ocr-repair": lambda text: _MISREAD.sub(lambda digit: _DIGIT_TO_LETTER[digit[0]], text),
    "no-numbers": lambda text: " ".join(LETTERS.findall(text)),
    "spelling": _each_word(_correct_spelling),
    "no-stop-words": _each_word(lambda word: "" if word in ENGLISH_STOP_WORDS else word),
    "lemmas": _each_word(lambda word: _import_extra("simplemma").lemmatize(word, lang="en").lower()),
}
