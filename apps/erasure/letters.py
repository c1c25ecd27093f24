"""One name, as it is written with its accents and without them: Müller, Muller and Mueller."""

import re
from functools import cache
from unicodedata import normalize

ACCENTS = "\u0300-\u036f"
_ALPHABETS = (*range(0xC0, 0x530), *range(0x1E00, 0x2000))  # Latin, Greek and Cyrillic
# Unicode does not take these apart.
_STAND_INS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th", "’": "'"}
_NOT_PLAIN = re.compile(f"[{ACCENTS}{''.join(_STAND_INS)}]")
# As on a passport.
_PAIRS = {"aa": "å", "ae": "äæ", "oe": "öøœ", "ss": "ß", "th": "þ", "ue": "ü"}
_SPELT_OUT = str.maketrans({letter: pair for pair, letters in _PAIRS.items() for letter in letters})
_UNSTEADY = re.compile("(?:(?=aa|ae|oe|ue).)+.|'")  # `plain` itself spells out ß and þ.


def plain(text: str) -> str:
    """In lower case, and without accents. It is for comparing, and not for showing."""
    if text.isascii():
        return text.lower()
    return _NOT_PLAIN.sub(lambda found: _STAND_INS.get(found[0], ""), normalize("NFD", text.casefold()))


def plain_forms(name: str) -> set[str]:
    """With its accents dropped, and with them spelt out."""
    if name.isascii():
        return {name.lower()}
    return {normalize("NFC", plain(form)) for form in (name, normalize("NFC", name.lower()).translate(_SPELT_OUT))}


def steady_parts(form: str) -> list[str]:
    """Of a plain form, the runs of letters that every way of writing it has."""
    return _UNSTEADY.split(form)


def pattern_of(form: str) -> str:
    """Matches a plain form with any accents, if case is ignored. PostgreSQL reads it too."""
    return "".join(_letter(form[place - 1 : place], one, form[place + 1 : place + 2]) for place, one in enumerate(form))


def _letter(before: str, letter: str, after: str) -> str:
    if letter == "'":
        return "['’]?"
    accented = _accented().get(letter)
    ways = [f"[{letter}{accented}][{ACCENTS}]*" if accented else _either_form(letter)]
    # One letter that stands for a pair is taken at the second of the two.
    ways += (_either_form(one) for one in _PAIRS.get(before + letter, ""))
    ways += (f"(?={_either_form(one)})" for one in _PAIRS.get(letter + after, ""))
    return f"(?:{'|'.join(ways)})" if len(ways) > 1 else ways[0]


def _either_form(character: str) -> str:
    """A Mac may save a letter in its parts."""
    apart = normalize("NFD", character)
    return re.escape(character) if apart == character else f"(?:{character}|{apart})"


@cache
def _accented() -> dict[str, str]:
    found: dict[str, str] = {}
    for letter in filter(str.isalpha, map(chr, _ALPHABETS)):
        found[plain(letter)] = found.get(plain(letter), "") + letter
    return found
