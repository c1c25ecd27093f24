"""Sees through accents, unusual punctuation and OCR's slips."""

import re
import unicodedata
from functools import lru_cache

_STAND_INS = dict(zip("’‘`øØłŁđĐıß", "'''oOlLdDis", strict=True))
# Accents that follow their letter, and invisible characters, become apostrophes: those keep a word whole.
_BY_CATEGORY = {"Pd": "-", "Zs": " ", "Mn": "'", "Cf": "'", "Cs": "?"}
_AS_DIGITS = str.maketrans("OoDQIl|SBZG~", "00001115826-")
_AS_LETTERS = {"0": "o", "1": "l", "|": "l", "5": "s", "8": "b"}
_NUMBER = re.compile(r"(?<![A-Za-z0-9])[0-9OoDQIl|SBZG]++(?:[/.~-][0-9OoDQIl|SBZG]{1,9}+){0,4}(?![A-Za-z])")
_SLIPPED_WORD = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+[0158|])(?:[A-Za-z]|[0158|](?![0-9|])){3,30}+(?![A-Za-z0-9])")
# B12, S1-S2 and S19-4412 are what they seem.
_LABEL = re.compile(r"[SBDGQ](?:\d{1,3}|\d{1,2}[/.-][A-Z]?\d+)")
_STRAY_SPACE = re.compile(r"(?<=[ \t])[ \t]| (?=\n)|(?<=[\d/@]) (?=[\d/@]|-\d)")
_LOOKALIKES = {"i": "[il1!]", "l": "[li1!]", "o": "[o0]", "s": "[s5]", "e": "[ec]", "c": "[ce]", "m": "(?:m|rn)"}
_SHAPES = str.maketrans("0il|!58c2", "o1111sbez")


def plain(text: str) -> str:
    """Latin letters without accents, and one kind of dash, space and apostrophe."""
    return text if text.isascii() else "".join(map(_plain_character, text))


def repaired(text: str) -> str:
    """The digits that were read as letters, and the letters that were read as digits, put right."""
    return _SLIPPED_WORD.sub(_word, _NUMBER.sub(_number, text))


def tightened(text: str) -> tuple[str, list[int]]:
    """Without doubled spaces and those inside numbers, and where each of its characters was."""
    dropped = {match.start() for match in _STRAY_SPACE.finditer(text)}
    places = [at for at in range(len(text)) if at not in dropped]
    return "".join([text[at] for at in places]).replace("~", "-").replace("\t", " "), places


def shape(text: str) -> str:
    """The same for characters that look alike, and as long as the plain text that is given."""
    return text.lower().translate(_SHAPES)


def any_of(phrases: str, *, may_break: bool = False) -> str:
    """A pattern for these phrases, in any case and as OCR may read them. `_` stands for a space."""
    spellings = _LOOKALIKES | {"_": r"[\s.-]{0,3}"}
    longest_first = sorted(phrases.split(), key=len, reverse=True)
    choices = (
        (" ?" if may_break else "").join(spellings.get(letter) or re.escape(letter) for letter in phrase)
        for phrase in longest_first
    )
    return f"(?i:{'|'.join(choices)})"


@lru_cache(20_000)
def _plain_character(character: str) -> str:
    first = unicodedata.normalize("NFKD", character)[0]
    stand_in = _STAND_INS.get(character) or _BY_CATEGORY.get(unicodedata.category(character))
    return stand_in or (first if first.isascii() else character)


def _number(match: re.Match[str]) -> str:
    digits, letters = sum(map(str.isdigit, match[0])), sum(map(str.isalpha, match[0]))
    is_number = digits and digits >= letters and not _LABEL.fullmatch(match[0])
    return match[0].translate(_AS_DIGITS) if is_number else match[0].replace("~", "-")


def _word(match: re.Match[str]) -> str:
    word = match[0]
    if sum(map(str.isalpha, word)) * 2 <= len(word):
        return word
    mended = "".join(_AS_LETTERS.get(character, character) for character in word)
    return mended.upper() if word.isupper() else mended if word[0].islower() else mended[0].upper() + mended[1:]
