"""A patient's names and record numbers, as they may stand in a file, a file's name or something that was typed."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

ERASED = "erased"
_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_APOSTROPHE = re.compile("['’]")
_LETTER = r"[^\W\d_]"
_FIRST_UNSPACED = "\u1100"  # From Hangul on, a name may run into the next word.
_NOT_IN_A_CODE = r"(?:(?<![a-z])|(?<=mrn|pid)|(?<=patient))"
_PATIENT_FIELD = re.compile(r"(?i)(\bpatient\s*[:=]\s*)((?:\"[^\"]*\"|[^\s\"(){}])+)")


def words_of(name: str) -> tuple[str, ...]:
    """Initials are left out."""
    return tuple(word for word in _WORD.findall(normalize("NFC", name)) if len(word) > 1 or word >= _FIRST_UNSPACED)


def spellings_of(name: str) -> set[tuple[str, ...]]:
    """With the family name first or last, and with or without the middle names. One word is no whole name."""
    words = words_of(name)
    if len(words) < 2:
        return {words} if words and words[0] >= _FIRST_UNSPACED and len(words[0]) > 2 else set()
    first, second, last = words[0], words[1], words[-1]
    pairs = {(first, last), (last, first), (first, second), (second, first)}
    return {words, (last, *words[:-1]), (*words[1:], first), *pairs}


def numbers_of(record_numbers: Iterable[str]) -> set[str]:
    """With and without the authority that assigned each."""
    return {spelling for number in record_numbers for spelling in (number, number.rpartition("@")[0]) if spelling}


@dataclass(frozen=True)
class Marks:
    """A number of fewer than `fewest_digits` may mean anything, so it counts only after a search's `patient:`."""

    numbers: Collection[str]
    names: Collection[tuple[str, ...]]
    fewest_digits: int
    spares_codes: bool = False
    """Then a number that is joined to letters counts in `MRN123456`, and not in `LOT123456`."""

    @cached_property
    def phrases(self) -> list[tuple[str, ...]]:
        long = [(n,) for n in self.numbers if len(n) >= self.fewest_digits - (0 if n.isdigit() else 2)]
        return sorted({*long, *self.names}, key=lambda words: (-len("".join(words)), words))

    @cached_property
    def hints(self) -> set[str]:
        """A text without any of these, in lower case, holds no mark. They are far quicker to look for."""
        longest = (max(_APOSTROPHE.split("'".join(words)), key=len).lower() for words in self.phrases)
        return {form for word in longest for form in (word, normalize("NFD", word))}

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        start = _NOT_IN_A_CODE if self.spares_codes else ""
        return re.compile(f"{start}(?:{'|'.join(map(_pattern, self.phrases)) or '(?!)'})", re.IGNORECASE)

    def are_in(self, text: str) -> bool:
        lowered = text.lower()
        return any(hint in lowered for hint in self.hints) and bool(self.pattern.search(text))

    def removed_from(self, value: Any) -> Any:
        """From a text, or from every text in a list or in JSON."""
        if isinstance(value, list):
            return [self.removed_from(part) for part in value]
        if isinstance(value, dict):
            return {key: self.removed_from(part) for key, part in value.items()}
        if not isinstance(value, str):
            return value
        return self.pattern.sub(ERASED, _PATIENT_FIELD.sub(self._without_numbers, value))

    def removed_between(self, text: str, separators: str, *, keeps_length: bool = False) -> str:
        """A name may run over several cells or fields, none of which must shift. Nor must the offsets of a span."""
        piece = re.compile(rf"[^\W_][^{re.escape(separators)}]*")

        def stand_in(found: re.Match[str]) -> str:
            return "*" * len(found[0]) if keeps_length else ERASED

        return self.pattern.sub(lambda found: piece.sub(stand_in, found[0]), text)

    def _without_numbers(self, field: re.Match[str]) -> str:
        numbers = {number.lower() for number in self.numbers}
        return field[1] + ",".join(ERASED if n.strip('"').lower() in numbers else n for n in field[2].split(","))


def _pattern(words: tuple[str, ...]) -> str:
    """It matches in `MRN123456_scan.pdf`, and not in `91234567`."""
    before, after = _alike(words[0][0]), _alike(words[-1][-1])
    joined = r"[\W_]*".join(_APOSTROPHE.sub("['’]?", "".join(map(_either_form, word))) for word in words)
    return (before and f"(?<!{before})") + joined + (after and f"(?!{after})")


def _either_form(character: str) -> str:
    """A Mac may save an accent apart from its letter."""
    apart = normalize("NFD", character)
    return re.escape(character) if apart == character else f"(?:{character}|{apart})"


def _alike(character: str) -> str:
    return r"\d" if character.isdigit() else _LETTER if character < _FIRST_UNSPACED else ""
