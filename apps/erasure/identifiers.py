"""A patient's names and record numbers, as they may stand in a file, a file's name or something that was typed."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unicodedata import normalize

from django.db.models import Q

from chartsift.apps.erasure.letters import ACCENTS, pattern_of, plain, plain_forms, steady_parts
from chartsift.deid.words import PARTICLES
from chartsift.parsers.erasure import ERASED

_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")
_PART = re.compile(rf"(?i)(?:(?:{'|'.join(sorted(PARTICLES))})\s+)*{_WORD.pattern}")
_LETTER = rf"[^\W\d_]|[{ACCENTS}]"
_FIRST_UNSPACED = "\u1100"  # From Hangul on, a name may run into the next word.
_NOT_IN_A_CODE = r"(?:(?<![a-z])|(?<=mrn|pid)|(?<=patient))(?!(?<=\d\.)\d)"
_NO_DECIMALS = r"(?!(?<=\d)\.0*[1-9])"
_PATIENT_FIELD = re.compile(r"(?i)(\bpatient\s*[:=]\s*)((?:\"[^\"]*\"|[^\s\"(){}])+)")


def words_of(name: str) -> tuple[str, ...]:
    """Initials are left out."""
    return tuple(word for word in _WORD.findall(normalize("NFC", name)) if len(word) > 1 or word >= _FIRST_UNSPACED)


def spellings_of(name: str) -> set[tuple[str, ...]]:
    """With the family name first or last, and with or without the middle names. One word is no whole name."""
    words = words_of(name)
    if len(words) < 2:
        return {words} if words and words[0] >= _FIRST_UNSPACED and len(words[0]) > 2 else set()
    whole = {(*words[turn:], *words[:turn]) for turn in range(len(words))}
    # A particle belongs to the next word. Else "de la" would be a name of Maria de la Cruz.
    first, *more = filter(None, map(words_of, _PART.findall(normalize("NFC", name))))
    pairs = {pair for other in more[:1] + more[-1:] for pair in ((first, other), (other, first))}
    return whole | {(*one, *two) for one, two in pairs} | {(one[-1], two[-1]) for one, two in pairs}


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
        """A text that has none of these when it is made plain holds no mark. They are far quicker to look for."""
        parts = ([part for word in words for part in steady_parts(plain(word))] for words in self._plain_phrases)
        return {max(some, key=len) for some in parts}

    def may_be_in(self, column: str) -> Q:
        """The rows that may hold a mark."""
        hints = (pattern_of(normalize("NFC", hint)) for hint in sorted(self.hints))
        return Q(**{f"{column}__iregex": "|".join(hints)}) if self.hints else Q(pk__in=[])

    @cached_property
    def _plain_phrases(self) -> list[tuple[str, ...]]:
        forms = ((plain_forms(" ".join(words)), len(words)) for words in self.phrases)
        return [tuple(form.split(" ", count - 1)) for some, count in forms for form in sorted(some)]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        start, end = (_NOT_IN_A_CODE, _NO_DECIMALS) if self.ignores_codes else ("", "")
        return re.compile(f"{start}(?:{'|'.join(map(_pattern, self._plain_phrases)) or '(?!)'}){end}", re.IGNORECASE)

    def are_in(self, text: str) -> bool:
        bare = plain(text)
        return any(hint in bare for hint in self.hints) and bool(self.pattern.search(text))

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
    before, after = _same_class(words[0][0]), _same_class(words[-1][-1])
    joined = r"[\W_]*".join(map(pattern_of, words))
    return (before and f"(?<!{before})") + joined + (after and f"(?!{after})")


def _same_class(character: str) -> str:
    return r"\d" if character.isdigit() else _LETTER if character < _FIRST_UNSPACED else ""
