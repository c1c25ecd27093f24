"""Unicode normalisation, and folding of case and accents. Use `fold` to ask whether two words are the same."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache

ACCENTS = "\u0300-\u036f"
"""The combining accents, as a range for a regular expression's character class."""

# NFKC would turn 10² into 102 and 1½ into 11⁄2, so those are skipped. A subscript after a letter is not: HbA₁c.
_SAFE_FOR_NFKC = re.compile(r"[^²³¹¼-¾⁰-₟⅐-⅟]+|(?<=[A-Za-z])[₀-₉]+")
_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‐‑‒–—−", "-"),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys("\0\u00ad\u200b\u200e\u200f\u2060\ufeff", ""),
}
_TYPOGRAPHIC = re.compile(f"[{''.join(_PLAIN_PUNCTUATION)}]")

# Unicode does not decompose these into a base letter and an accent.
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i"}
_BASE_LETTERS = _STROKED | {"ð": "d", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th", "ʼ": "'", "ʻ": "'"}
_ACCENTED = re.compile(f"[{ACCENTS}{''.join(_BASE_LETTERS)}]")
# The pairs that stand for a letter in a passport's machine-readable zone.
_DIGRAPHS = {"aa": "å", "ae": "äæ", "ij": "ĳ", "oe": "öøœ", "ss": "ß", "th": "þ", "ue": "ü"}
_AS_DIGRAPHS = str.maketrans({letter: pair for pair, letters in _DIGRAPHS.items() for letter in letters})
_VARIABLE_LETTERS = re.compile("(?:(?=aa|ae|oe|ue).)+.|'")
# Latin, Greek and Cyrillic, and the full-width and half-width forms.
_ALPHABETS = (*range(0xC0, 0x530), *range(0x1E00, 0x2000), *range(0xFF10, 0xFFDD))

_SINGLE_REPLACEMENTS = _STROKED | {"Ø": "O", "Ł": "L", "Đ": "D", "ß": "s"} | dict.fromkeys("’‘`", "'")
# Combining accents and invisible characters become apostrophes, because those do not split a word.
_CATEGORY_REPLACEMENTS = {"Pd": "-", "Zs": " ", "Mn": "'", "Cf": "'", "Cs": "?"}


def replace_unstorable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL cannot store, keeping every offset."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def normalise_characters(text: str) -> str:
    """Replace ligatures, full-width forms and typographic dashes and quotes, and drop invisible characters."""
    composed = _SAFE_FOR_NFKC.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return _TYPOGRAPHIC.sub(lambda found: _PLAIN_PUNCTUATION[found[0]], composed)


def normalise_text(text: str) -> str:
    """Normalise the characters, and put the text on one line with single spaces. The result is fit to show."""
    return " ".join(normalise_characters(text).split())


def fold(text: str) -> str:
    """Remove case and accents, for comparing: Søren, Soren and SØREN all give "soren". The length may change."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", normalise_characters(text).casefold())
    return unicodedata.normalize("NFC", _ACCENTED.sub(lambda found: _BASE_LETTERS.get(found[0], ""), decomposed))


def fold_case(text: str) -> str:
    """Remove case but keep accents. Saved models hash their features from this, so its output must not change."""
    return unicodedata.normalize("NFKC", text).casefold()


def folded_spellings(text: str) -> set[str]:
    """The text folded, and with its accents spelled out: Müller gives "muller" and "mueller"."""
    if text.isascii():
        return {text.lower()}
    return {fold(text), fold(unicodedata.normalize("NFC", text.lower()).translate(_AS_DIGRAPHS))}


def unaccent(text: str) -> str:
    """Remove accents and unify dashes, spaces and apostrophes, keeping the case and every character's offset.

    Erased patients' names are stored as hashes of this, so its output must not change.
    """
    return text if text.isascii() else "".join(map(_unaccent_character, text))


def accent_pattern(folded: str, *, gap: str = "", also: Mapping[str, str] | None = None) -> str:
    """A regular expression, for Python or PostgreSQL, that matches a folded word with any accents.

    Use it with case ignored. `gap` may come between letters, and `also` gives more characters that a letter may be.
    """
    return gap.join(
        _letter_pattern(folded[at - 1 : at], letter, folded[at + 1 : at + 2], (also or {}).get(letter, ""))
        for at, letter in enumerate(folded)
    )


def invariant_parts(folded: str) -> list[str]:
    """The parts of a folded word that every match of its `accent_pattern` contains once folded. For prefiltering."""
    return _VARIABLE_LETTERS.split(folded)


@lru_cache(20_000)
def _unaccent_character(character: str) -> str:
    base = unicodedata.normalize("NFKD", character)[0]
    replacement = _SINGLE_REPLACEMENTS.get(character) or _CATEGORY_REPLACEMENTS.get(unicodedata.category(character))
    return replacement or (base if base.isascii() else character)


def _letter_pattern(before: str, letter: str, after: str, also: str) -> str:
    if letter == "'":
        return "['’‘ʼʻ]?"
    variants = _accented_variants().get(letter, "") + also
    choices = [f"[{letter}{variants}][{ACCENTS}]*" if variants else _composed_or_not(letter)]
    # Where one character stands for a pair, the pair's first letter looks ahead to it and the second consumes it.
    choices += (_either_case(one) for one in _DIGRAPHS.get(before + letter, ""))
    choices += (f"(?={_either_case(one)})" for one in _DIGRAPHS.get(letter + after, ""))
    return f"(?:{'|'.join(choices)})" if len(choices) > 1 else choices[0]


def _either_case(letter: str) -> str:
    """A database in the C locale ignores the case of ASCII letters only."""
    return f"(?:{_composed_or_not(letter)}|{'ẞ' if letter == 'ß' else letter.upper()})"


def _composed_or_not(character: str) -> str:
    """macOS saves accented letters and Hangul decomposed, and half-width katakana always is."""
    parts = unicodedata.normalize("NFD", character)
    if parts == character:
        return re.escape(character)
    variants = _accented_variants()
    return f"(?:{character}|{''.join(f'[{part}{variants[part]}]' if part in variants else part for part in parts)})"


@cache
def _accented_variants() -> dict[str, str]:
    variants: dict[str, str] = defaultdict(str)
    for letter in filter(str.isalnum, map(chr, _ALPHABETS)):
        variants[fold(letter)] += letter
    return dict(variants)
