"""Finds and replaces a patient's names and record numbers in files, file names and typed text."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from chartsift.text.folding import (
    ACCENTS,
    accent_pattern,
    fold,
    folded_spellings,
    invariant_parts,
    normalise_characters,
)
from chartsift.text.names import FIRST_UNSPACED_CHARACTER

ERASED = "erased"
_LETTER = rf"[^\W\d_]|[{ACCENTS}]"
_NOT_IN_A_CODE = r"(?:(?<![a-z])|(?<=mrn|pid)|(?<=patient))(?!(?<=\d\.)\d)"
_NO_DECIMALS = r"(?!(?<=\d)\.0*[1-9])"
_PATIENT_FIELD = re.compile(r"(?i)(\bpatient\s*[:=]\s*)((?:\"[^\"]*\"|[^\s\"(){}])+)")


def number_variants(record_numbers: Iterable[str]) -> set[str]:
    """With and without the authority that assigned each."""
    return {spelling for number in record_numbers for spelling in (number, number.rpartition("@")[0]) if spelling}


@dataclass(frozen=True)
class IdentifierMatcher:
    """A number of fewer than `min_digits` may mean anything, so it counts only after a search's `patient:`."""

    numbers: Collection[str]
    names: Collection[tuple[str, ...]]
    min_digits: int
    ignores_codes: bool = False
    """Then a number counts in `MRN123456`, and not in `LOT123456` or `0.123456`."""

    @cached_property
    def phrases(self) -> list[tuple[str, ...]]:
        long = [(n,) for n in self.numbers if len(n) >= self.min_digits - (0 if n.isdigit() else 2)]
        return sorted({*long, *self.names}, key=lambda words: (-len("".join(words)), words))

    @cached_property
    def hints(self) -> set[str]:
        """A fast prefilter: every match contains one of these once folded."""
        parts = ([part for word in words for part in invariant_parts(fold(word))] for words in self._folded_phrases)
        return {max(some, key=len) for some in parts}

    def may_be_in(self, column: str) -> dict[str, Any]:
        """A database lookup for the rows that may hold a match."""
        as_written = (word for words in self._unusual_phrases for word in words)
        hints = map(accent_pattern, [*sorted(self.hints), *as_written])
        return {f"{column}__iregex": "|".join(hints)} if self.hints else {"pk__in": []}

    @cached_property
    def _folded_phrases(self) -> list[tuple[str, ...]]:
        forms = ((folded_spellings(" ".join(words)), len(words)) for words in self.phrases)
        return [tuple(form.split(" ", count - 1)) for some, count in forms for form in sorted(some)]

    @cached_property
    def _unusual_phrases(self) -> list[tuple[str, ...]]:
        """Folding replaces characters such as an en dash or a ligature, so these are also looked for as written."""
        return [words for words in self.phrases if any(normalise_characters(word) != word for word in words)]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        start, end = (_NOT_IN_A_CODE, _NO_DECIMALS) if self.ignores_codes else ("", "")
        choices = "|".join(map(_pattern, [*self._unusual_phrases, *self._folded_phrases]))
        return re.compile(f"{start}(?:{choices or '(?!)'}){end}", re.IGNORECASE)

    def are_in(self, text: str) -> bool:
        folded = fold(text)
        return any(hint in folded for hint in self.hints) and bool(self.pattern.search(text))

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
        """Keeps the separators, since a name may span cells or fields. `keeps_length` also keeps span offsets."""
        piece = re.compile(rf"[^\W_][^{re.escape(separators)}]*")

        def replacement(found: re.Match[str]) -> str:
            return "*" * len(found[0]) if keeps_length else ERASED

        return self.pattern.sub(lambda found: piece.sub(replacement, found[0]), text)

    def _without_numbers(self, field: re.Match[str]) -> str:
        numbers = {number.lower() for number in self.numbers}
        return field[1] + ",".join(ERASED if n.strip('"').lower() in numbers else n for n in field[2].split(","))


def _pattern(words: tuple[str, ...]) -> str:
    """It matches in `MRN123456_scan.pdf`, and not in `91234567`."""
    before, after = _same_class(words[0][0]), _same_class(words[-1][-1])
    joined = r"[\W_]*".join(map(accent_pattern, words))
    return (before and f"(?<!{before})") + joined + (after and f"(?!{after})")


def _same_class(character: str) -> str:
    return r"\d" if character.isdigit() else _LETTER if character < FIRST_UNSPACED_CHARACTER else ""
