"""The characters that OCR confuses. Every function here is derived from the one table, `_CONFUSIONS`.

Only characters that look alike are exchanged. A general edit distance would take "urethral" for "ureteral",
"macrocytic" for "microcytic" and "dysphasia" for "dysphagia".
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache


class Resemblance(IntEnum):
    """How alike two characters look. A function that takes a level also applies the levels before it."""

    IDENTICAL = 1
    CLOSE = 2
    SIMILAR = 3
    SLIGHT = 4


# The first member of a group represents it. Capitals apply only to text that has kept its case.
# The word index stores `lookalike_key`, and erased names are stored as hashes of `lookalike_characters`, so a change
# to the lower-case entries of the first three levels needs a migration.
_CONFUSIONS = {
    Resemblance.IDENTICAL: "o O Q 0, i I l | 1, m rn",
    Resemblance.CLOSE: "s S 5, b B 8, i !, d cl, w vv",
    Resemblance.SIMILAR: "z Z 2, e c, o D, 6 G",
    Resemblance.SLIGHT: "c o, n h, b h, n u, u v, v y, t i, t l, i j, g q, g 9, b 6, a 4, e 3, r n",
}

MIN_LENGTH_TO_CORRECT = 4
MIN_LENGTH_FOR_LOOKALIKES = 6
MIN_LENGTH_FOR_ANY_ERROR = 8
_EASILY_LOST = "il"


def _groups(*levels: Resemblance) -> list[list[str]]:
    return [group.split() for level in levels for group in _CONFUSIONS[level].split(",")]


@cache
def _representatives(level: Resemblance) -> dict[str, str]:
    groups = _groups(*(closer for closer in Resemblance if closer <= level))
    return {member: group[0] for group in groups for member in group}


@cache
def _character_table(level: Resemblance) -> dict[int, str]:
    return {ord(member): first for member, first in _representatives(level).items() if len(member) == 1}


@cache
def _letter_pairs(level: Resemblance) -> list[tuple[str, str]]:
    return [(member, first) for member, first in _representatives(level).items() if len(member) == 2]


@cache
def _digit_table(level: Resemblance) -> dict[int, str]:
    return {ord(character): digit for digit in "0123456789" for character in lookalikes(digit, level)}


@cache
def lookalikes(character: str, level: Resemblance = Resemblance.CLOSE) -> str:
    """The character and those that it may be read as: "5" gives "5sS"."""
    firsts = _representatives(level)
    same = (other for other, first in firsts.items() if first == firsts.get(character) and len(other) == 1)
    return "".join(dict.fromkeys((character, *same)))


def as_digits(text: str, level: Resemblance = Resemblance.SIMILAR) -> str:
    """Replace every character that looks like a digit, in text that is known to be a number: "1O5l" gives "1051"."""
    return text.translate(_digit_table(level))


def merge_letter_pairs(text: str, level: Resemblance = Resemblance.IDENTICAL) -> str:
    """Replace each pair of letters that looks like one letter, such as "rn" for "m"."""
    for pair, letter in _letter_pairs(level):
        text = text.replace(pair, letter)
    return text


_CLOSE_CHARACTERS = _character_table(Resemblance.CLOSE)
_SIMILAR_CHARACTERS = _character_table(Resemblance.SIMILAR) | dict.fromkeys(map(ord, lookalikes("1")), "1")


@lru_cache(100_000)
def lookalike_key(word: str) -> str:
    """Equal for folded words that look alike. A final number is kept, as in "brca2", unless it is a lone 1."""
    letters = word if word.endswith("1") and word[:-1].isalpha() else word.rstrip("0123456789")
    return merge_letter_pairs(letters, Resemblance.CLOSE).translate(_CLOSE_CHARACTERS) + word[len(letters) :]


def lookalike_characters(text: str) -> str:
    """Equal for unaccented texts that look alike. Looser than `lookalike_key`, and it keeps every offset."""
    return text.lower().translate(_SIMILAR_CHARACTERS)


def lookalike_pattern(phrases: str) -> str:
    """A regular expression for any of the space-separated phrases, in any case and as OCR may read them.

    `_` stands for a space within a phrase.
    """
    longest_first = sorted(phrases.split(), key=len, reverse=True)
    choices = ("".join(map(_letter_pattern, phrase)) for phrase in longest_first)
    return f"(?i:{'|'.join(choices)})"


@cache
def _letter_pattern(letter: str) -> str:
    if letter == "_":
        return r"[\s.-]{0,3}"
    others = [one for one in lookalikes(letter, Resemblance.SIMILAR) if not one.isupper()] if letter.islower() else []
    pattern = f"[{''.join(others)}]" if len(others) > 1 else re.escape(letter)
    pairs = [pair for pair, single in _letter_pairs(Resemblance.IDENTICAL) if single == letter]
    return f"(?:{'|'.join([pattern, *pairs])})" if pairs else pattern


def is_safe_correction(written: str, meant: str) -> bool:
    """Whether `meant` is long enough to be read into `written`. Short words are often a letter apart: falls, fails."""
    if len(meant) >= MIN_LENGTH_FOR_ANY_ERROR or written == f"{meant}s":
        return True
    is_long_enough = len(meant) >= MIN_LENGTH_FOR_LOOKALIKES or not written.isalpha()
    return is_long_enough and lookalike_key(written) == lookalike_key(meant)


@cache
def _substitutions() -> dict[str, list[str]]:
    """The confusions of lower-case characters that `lookalike_key` does not cover."""
    others: dict[str, list[str]] = defaultdict(list)
    for group in _groups(Resemblance.SIMILAR, Resemblance.SLIGHT):
        members = [member for member in group if not member.isupper()]
        for member in members:
            others[member] += [other for other in members if other != member]
    return dict(others)


def one_error_variants(word: str) -> Iterator[str]:
    """The words that give this folded word if one letter is misread, lost or doubled."""
    substitutions = _substitutions()
    for position, letter in enumerate(word.rstrip("0123456789")):
        head, tail = word[:position], word[position + 1 :]
        for other in substitutions.get(letter, ()):
            yield head + other + tail
        # A letter more or less at the front changes the meaning: "typical", "atypical".
        if position > 1:
            for lost in {*_EASILY_LOST, letter}:
                yield head + lost + letter + tail
            if tail and letter == tail[0]:
                yield head + tail


# Of the lower-case letters, only o and l are common enough as misread digits to be repaired.
_DIGIT = "".join(one for one in map(chr, _digit_table(Resemblance.SIMILAR)) if not one.islower() and one != "!") + "ol"
_NUMBER = re.compile(rf"(?<![A-Za-z0-9])[{_DIGIT}]++(?:[/.~-][{_DIGIT}]{{1,9}}+){{0,4}}(?![A-Za-z])")
_CODE = re.compile(r"[SBDGQ](?:\d{1,3}|\d{1,2}[/.-][A-Z]?\d+)")  # B12, S1-S2 and S19-4412 are not misread.
_AS_LETTERS = {one: _representatives(Resemblance.CLOSE)[one].replace("i", "l") for one in "0158|"}
_MIXED_WORD = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+[0158|])(?:[A-Za-z]|[0158|](?![0-9|])){3,30}+(?![A-Za-z0-9])")


def repair_ocr(text: str) -> str:
    """Correct letters inside numbers and digits inside words, keeping every offset: "J0hn 2O24" gives "John 2024"."""
    return _MIXED_WORD.sub(_repair_word, _NUMBER.sub(_repair_number, text))


def _repair_number(match: re.Match[str]) -> str:
    written = match[0].replace("~", "-")
    digits, letters = sum(map(str.isdigit, written)), sum(map(str.isalpha, written))
    return as_digits(written) if digits and digits >= letters and not _CODE.fullmatch(match[0]) else written


def _repair_word(match: re.Match[str]) -> str:
    word = match[0]
    if sum(map(str.isalpha, word)) * 2 <= len(word):
        return word
    letters = "".join(_AS_LETTERS.get(character, character) for character in word)
    return letters.upper() if word.isupper() else letters if word[0].islower() else letters[0].upper() + letters[1:]
