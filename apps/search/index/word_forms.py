"""What a word is, and which other spellings may mean it."""

import re
import unicodedata
from collections.abc import Iterator

import Stemmer

from chartsift.text.folding import normalise_text
from chartsift.text.ocr_confusions import (
    MIN_LENGTH_FOR_ANY_ERROR,
    MIN_LENGTH_TO_CORRECT,
    is_safe_correction,
    lookalike_key,
    one_error_variants,
)

LONGEST_WORD = 80

_HANGUL, _IDEOGRAPHS = "가-힣\u1100-\u11ff", "\u3040-\u30ff\u3400-\u9fff"
_LETTER = f"[^\\W_{_HANGUL}{_IDEOGRAPHS}]"
# The first group is the word, and the second its sign, as in HER2+. A decimal is one word; a possessive is dropped.
_WORD = (
    "((?:{star}[{hangul}]{star})++|(?:{letter}++(?:[\u0300-\u036f\u00ad]++|(?<=\\d)\\.(?=\\d))?+)++|[{ideographs}])"
    "(?:['’][sS]\\b|([+−-])(?![\\w*-]))?"
)
_ANY_WORD = re.compile(_WORD.format(star="", letter=_LETTER, hangul=_HANGUL, ideographs=_IDEOGRAPHS))
_ASCII_WORD = re.compile(r"([A-Za-z0-9]++(?:(?<=\d)\.(?=\d)[A-Za-z0-9]++)*+)(?:'[sS]\b|([+-])(?![\w*-]))?")
WORD_OR_PATTERN = re.compile(
    _WORD.format(star=r"\**+", letter=f"(?:{_LETTER}|\\*)", hangul=_HANGUL, ideographs=_IDEOGRAPHS)
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_KOREAN = re.compile("[가-힣]+")

_LATIN_PLURALS = (
    (re.compile(r"(?<=..s)is$"), "es"),
    (re.compile(r"(?<=...[^o])us$"), "i"),
    (re.compile(r"(?<=....)um$"), "a"),
)
# Snowball would take these for "position" and "negate".
_OWN_STEMS = re.compile(r"(positiv|negativ)(?:e|es|ely|ity)")

# After these, one syllable is still a word. The others end too many nouns: 결과 is not 결 with 과.
_SURE_PARTICLES = "은 는 을 를 에 에서 에는 에도 에서는 에서도 에게 으로 으로는 부터 까지 입니다"
_OTHER_PARTICLES = (
    "이 가 의 와 과 도 로 만 나 이나 보다 처럼 로는 로서 으로서 과의 와의 에서의 이며 이고 이다 임 들 들이 들은 들을"
)
_VERB_ENDINGS = (
    "됨 된 되는 되어 되며 되고 되지 됩니다 되었음 되었다 함 한 하는 하여 하며 하고 하지 합니다 하였음 하였다"
)
_SURE = _SURE_PARTICLES.split()
_ENDINGS = [*_SURE, *_OTHER_PARTICLES.split(), *_VERB_ENDINGS.split()]


def words_in(text: str) -> Iterator[re.Match[str]]:
    """The two patterns agree. The plain one is several times quicker."""
    return (_ASCII_WORD if text.isascii() else _ANY_WORD).finditer(text)


def fold(word: str) -> str:
    """Without letter case or accents."""
    if not word.isascii():
        word = unicodedata.normalize(
            "NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", normalise_text(word).casefold()))
        )
    return word.lower()[:LONGEST_WORD]


def stems(words: list[str]) -> list[str]:
    english = Stemmer.Stemmer("english", 0)  # not shared, because it is not safe between threads

    def stem(word: str) -> str:
        if len(word) < 4 or not (word.isascii() and word.isalpha()):
            return word
        if own := _OWN_STEMS.fullmatch(word):
            return f"{own[1]}e"
        for singular, plural in _LATIN_PLURALS:
            word = singular.sub(plural, word)
        return str(english.stemWord(word))

    return list(map(stem, words))


def singular_or_plural(word: str) -> list[str]:
    """The plain plural or singular, which may stand in the documents only as OCR misread it."""
    other = word.removesuffix("s") if word.endswith("s") else f"{word}s"
    return [other] if len(set(stems([word, other]))) == 1 else []


def with_particles(word: str) -> set[str]:
    """A Korean word with each particle, in place of any that it has."""
    if not _KOREAN.fullmatch(word):
        return set()
    bare = {word.removesuffix(ending) for ending in _ENDINGS if len(word) - len(ending) > (ending not in _SURE)}
    return {stem + ending for stem in bare | {word} for ending in ("", *_ENDINGS)}


def may_be_misread(word: str) -> bool:
    """Never a number or a code: those are a character apart from each other."""
    return len(word) >= MIN_LENGTH_TO_CORRECT and word.isascii() and word.isalpha()


def misreadings(word: str) -> Iterator[str]:
    """The word with one slip. Those that only print alike are found by their outline instead."""
    # An outline takes "cl" for "d", and so misses the l in "carclnoma".
    yield word.replace("ci", "cl")
    yield word.replace("cl", "ci")
    if len(word) >= MIN_LENGTH_FOR_ANY_ERROR:
        for position in range(2, len(word)):
            yield word[:position] + word[position + 1 :]
            yield word[:position] + word[position - 1 :]
        yield from one_error_variants(word)


def is_misreading(written: str, meant: str) -> bool:
    prints_alike = lookalike_key(written) == lookalike_key(meant) or written.replace("l", "i") == meant.replace(
        "l", "i"
    )
    return is_safe_correction(written, meant) and (prints_alike or meant in one_error_variants(written))
