"""What the index takes for a word, and which other spellings a search treats as the same word."""

import re
from collections.abc import Iterator

import Stemmer

from chartsift.text.folding import fold
from chartsift.text.ocr_confusions import (
    MIN_LENGTH_FOR_ANY_ERROR,
    MIN_LENGTH_TO_CORRECT,
    is_safe_correction,
    lookalike_key,
    one_error_variants,
)
from chartsift.text.tokens import WORD

MAX_WORD_LENGTH = 80

_JOINER = r"\u00ad++|(?<=\d)\.(?=\d)"  # a soft hyphen, or a decimal point
_ENDING = r"(?:['’][sS]\b|([+−-])(?![\w*-]))?"
SIGNED_WORD = re.compile(f"((?:{WORD.pattern})(?:(?:{_JOINER})(?:{WORD.pattern}))*+){_ENDING}")
"""The groups are the word, without a possessive, and its sign, as in HER2+. Changing this needs a migration."""
WILDCARD_WORD = re.compile(rf"(\**+(?:{WORD.pattern})(?:(?:{_JOINER}|\*++)(?:{WORD.pattern}))*+\**+){_ENDING}")
_KOREAN = re.compile("[가-힣]+")

_LATIN_PLURALS = (
    (re.compile(r"(?<=..s)is$"), "es"),
    (re.compile(r"(?<=...[^o])us$"), "i"),
    (re.compile(r"(?<=....)um$"), "a"),
)
# Snowball would stem these like "position" and "negate".
_OWN_STEMS = re.compile(r"(positiv|negativ)(?:e|es|ely|ity)")
# Snowball strips every suffix, so that "medical" and "medication" share a stem. The first class that fits decides.
_SUFFIX_CLASSES = {
    "process": re.compile(r".*i[sz](?:e|es|ed|ing|at\w+|ers?)"),
    "inflammation": re.compile(r".*itis"),
    "agent": re.compile(r".*[ast]ors?"),
    "adjective": re.compile(r"(?:al|ic|ous|ful|ism|it[yi]).*"),
    "action": re.compile(r"(?:at|ion|iv|[ae]n[tc]|e?ment|[ai]b[il]).*"),
}
# Words that look like another word with a suffix, or without one, and are unrelated to it.
_UNRELATED = re.compile(
    r"(several|later|intern|digit|secret|creat|aids|miner|generic|clinic|memorial|department|experiment|extremit"
    r"|emergenc|international|universit)(?:s|y|ies)?"
)

# These may follow a word of one syllable. The others end too many nouns: 결과 is not 결 with 과.
_SURE_PARTICLES = "은 는 을 를 에 에서 에는 에도 에서는 에서도 에게 으로 으로는 부터 까지 입니다"
_OTHER_PARTICLES = (
    "이 가 의 와 과 도 로 만 나 이나 보다 처럼 로는 로서 으로서 과의 와의 에서의 이며 이고 이다 임 들 들이 들은 들을"
)
_VERB_ENDINGS = (
    "됨 된 되는 되어 되며 되고 되지 됩니다 되었음 되었다 함 한 하는 하여 하며 하고 하지 합니다 하였음 하였다"
)
_SURE = _SURE_PARTICLES.split()
_ENDINGS = [*_SURE, *_OTHER_PARTICLES.split(), *_VERB_ENDINGS.split()]


def index_form(word: str) -> str:
    return (fold(word) or word)[:MAX_WORD_LENGTH]  # A lone accent folds to nothing.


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


def is_form_of(word: str, other: str, stem: str) -> bool:
    """Whether two words with one stem mean the same.

    A word without a suffix matches its adjective and its action: diabetes and diabetic, infected and infection. Other
    words match only within their class, so "medications" is not "medical", nor "hospitalized" "hospital".
    """
    first, second = (match[1] if (match := _UNRELATED.fullmatch(one)) else "" for one in (word, other))
    if first or second:
        return first == second
    classes = {_suffix_class(word, stem), _suffix_class(other, stem)}
    return len(classes) == 1 or classes in ({"", "adjective"}, {"", "action"})


def _suffix_class(word: str, stem: str) -> str:
    suffix = word[len(stem) :]
    return next((name for name, pattern in _SUFFIX_CLASSES.items() if pattern.fullmatch(suffix)), "")


def singular_or_plural(word: str) -> list[str]:
    """Needed besides stemming, because the documents may have this form only with an OCR error."""
    other = word.removesuffix("s") if word.endswith("s") else f"{word}s"
    stem, other_stem = stems([word, other])
    return [other] if stem == other_stem and is_form_of(word, other, stem) else []


def with_particles(word: str) -> set[str]:
    """A Korean word with each particle, in place of any that it has."""
    if not _KOREAN.fullmatch(word):
        return set()
    bare = {word.removesuffix(ending) for ending in _ENDINGS if len(word) - len(ending) > (ending not in _SURE)}
    return {stem + ending for stem in bare | {word} for ending in ("", *_ENDINGS)}


def may_be_misread(word: str) -> bool:
    """False for numbers and codes, where one different character is a different value."""
    return len(word) >= MIN_LENGTH_TO_CORRECT and word.isascii() and word.isalpha()


def misreadings(word: str) -> Iterator[str]:
    """The word with one OCR error. Spellings with look-alike characters are found by `lookalike_key` instead."""
    # `lookalike_key` reads "cl" as "d", and so misses the l in "carclnoma".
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
