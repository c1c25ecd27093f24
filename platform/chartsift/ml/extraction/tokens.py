"""A text as arrays of tokens, shared by all the fields of a form."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar, cast
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chartsift.ml.protocol import Item
from chartsift.text.assertion.rules import AssertionDetector, detector_of
from chartsift.text.quantities import NUMBER_WORDS
from chartsift.text.sections import find_sections
from chartsift.text.tokens import STOP_WORDS, TOKEN

Array = NDArray[Any]
STEM_LENGTH = 6
_Analysis = TypeVar("_Analysis", bound=Callable[..., Any])
_FEW_VALUES = 24
_MAX_TOKENS_FOR_BULKY = 1500
_ZERO_IN_A_CODE = re.compile(r"(?<=\b[a-z][A-Z])O\b")
_DIGIT_IN_A_WORD = re.compile(r"(?<=[A-Z]{3})[01](?=[A-Z]++\b)(?!C\b)|(?<=\b[A-Z])0(?=[A-Z]{3,}+\b)")
_RUNS = re.compile(r"(.)\1{2,}")


@lru_cache(maxsize=10_000)
def hash_of(text: str) -> int:
    return crc32(text.encode(errors="replace")) + 1


@lru_cache(maxsize=100_000)
def stem_of(token: str) -> str:
    lower = token.casefold()
    return "9" if token[0].isdigit() or lower in NUMBER_WORDS else lower[:STEM_LENGTH].removesuffix("s") or "s"


@lru_cache(maxsize=100_000)
def _describe(token: str) -> tuple[int, ...]:
    letters = "".join("9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in token)
    shape = _RUNS.sub(r"\1\1\1", letters) if token[0].isdigit() else _RUNS.sub(r"\1\1", letters)
    lower = token.casefold()
    codes = map(hash_of, (lower, stem_of(token), shape, letters.lower()[0], lower[-3:], lower[-5:], lower[:4]))
    return *codes, token[0].isalpha(), token[0].isdigit()


@dataclass(frozen=True, eq=False)
class TokenisedText:
    """Each array has an entry for each token. From `exact` on they are hashes, with 0 for "no token"."""

    item: Item
    tokens: list[str]
    start: Array
    end: Array
    line: Array
    is_word: Array
    is_number: Array
    exact: Array
    stem: Array
    shape: Array
    char_class: Array
    """Letter, digit, or the punctuation mark itself."""
    ending: Array
    long_ending: Array
    beginning: Array
    analyses: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @cached_property
    def no_space_before(self) -> Array:
        """It has one more entry, False, for the end of the text."""
        return np.concatenate([[False], self.start[1:] == self.end[:-1], [False]])[: len(self.tokens) + 1]

    @cached_property
    def opens_line(self) -> Array:
        return np.diff(self.line, prepend=-1, append=-1) != 0

    @cached_property
    def word_tokens(self) -> Array:
        return np.flatnonzero(self.is_word & (self.stem != hash_of("9")))

    @cached_property
    def words_before(self) -> Array:
        return np.searchsorted(self.word_tokens, np.arange(len(self.tokens) + 1))

    @cached_property
    def stems(self) -> list[str]:
        return sorted(set(map(stem_of, set(self.tokens))))

    @cached_property
    def section_names(self) -> list[tuple[str, int, int]]:
        return [(section.name.casefold(), section.start, section.end) for section in find_sections(self.item.text)]

    @cached_property
    def section(self) -> Array:
        codes = np.zeros(len(self.tokens), np.int64)
        for name, start, end in self.section_names:
            codes[slice(*np.searchsorted(self.start, (start, end)))] = hash_of(name)
        return codes

    @cached_property
    def assertions(self) -> AssertionDetector:
        return detector_of(self.item.text)

    @cached_property
    def lower(self) -> list[str]:
        return [token.casefold() for token in self.tokens]

    @cached_property
    def is_capitalised(self) -> Array:
        return np.array([token[0].isupper() for token in self.tokens], bool)

    @cached_property
    def is_stop_word(self) -> Array:
        return self.is_one_of(STOP_WORDS)

    def is_one_of(self, tokens: Iterable[str]) -> Array:
        """Whatever the case."""
        if (wanted := frozenset(tokens)) not in self.analyses:
            self.analyses[wanted] = is_among(self.exact, [hash_of(token) for token in wanted & self.vocabulary])
            self.analyses[wanted].flags.writeable = False
        return cast(Array, self.analyses[wanted])

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.lower)

    def gap_before(self, place: int) -> str:
        return self.item.text[self.end[place - 1] if place else 0 : self.start[place]]

    def goes_on_after(self, place: int) -> bool:
        """Whether a word follows in the same line and cell."""
        return bool(self.is_word[place + 1 : place + 2].any()) and self.gap_before(place + 1) == " "

    def around(self, first: Array, last: Array, before: int, after: int) -> tuple[Array, Array]:
        """The tokens of the nearest words on each side, nearest first, with -1 past the ends of the text."""
        places = self.word_tokens + 1
        left = take_or_zero(places, self.words_before[first][:, None] - 1 - np.arange(before))
        right = take_or_zero(places, self.words_before[last + 1][:, None] + np.arange(after))
        return left - 1, right - 1

    def covering(self, starts: ArrayLike, ends: ArrayLike) -> tuple[Array, Array]:
        """The first and last token of each span."""
        return self.end.searchsorted(np.asarray(starts), "right"), self.start.searchsorted(np.asarray(ends)) - 1


def cached_per_text(analyse: _Analysis) -> _Analysis:
    """Keep a function's results with the text that is its first argument, so that all fields share them."""

    @wraps(analyse)
    def cached(words: TokenisedText, *arguments: Hashable) -> Any:
        if (analyse, arguments) not in words.analyses:
            words.analyses[analyse, arguments] = analyse(words, *arguments)
        return words.analyses[analyse, arguments]

    return cast(_Analysis, cached)


def cached_per_short_text(analyse: _Analysis) -> _Analysis:
    """As `cached_per_text`, for results so bulky that those of many long texts would fill the memory."""
    cached = cached_per_text(analyse)

    @wraps(analyse)
    def either(words: TokenisedText, *arguments: Hashable) -> Any:
        return (cached if len(words.tokens) <= _MAX_TOKENS_FOR_BULKY else analyse)(words, *arguments)

    return cast(_Analysis, either)


def is_among(values: Array, wanted: Collection[Any]) -> Array:
    """`np.isin`, without its overhead, which is most of the time for arrays as small as these."""
    if len(wanted) > _FEW_VALUES and values.size > _FEW_VALUES:
        known = np.sort(np.asarray(wanted))
        return known.take(known.searchsorted(values), mode="clip") == values
    return np.equal.outer(np.asarray(wanted), values).any(0)


def take_or_zero(values: Array, places: Array) -> Array:
    """`values[places]`, with 0 outside the array."""
    padded = np.zeros(len(values) + 2, values.dtype)
    padded[1:-1] = values
    return padded.take(places + 1, mode="clip")


def with_zeros(text: str) -> str:
    """OCR reads pN0 as pNO, which is no word, and NODES as N0DES."""
    return _DIGIT_IN_A_WORD.sub(lambda digit: "OI"[int(digit[0])], _ZERO_IN_A_CODE.sub("0", text))


@lru_cache(maxsize=256)
def tokenise_item(item: Item) -> TokenisedText:
    found = list(TOKEN.finditer(with_zeros(item.text)))
    tokens = [match[0] for match in found]
    start, end = np.array([match.span() for match in found], np.int64).reshape(-1, 2).T
    *hashes, is_word, is_number = np.array([_describe(token) for token in tokens], np.int64).reshape(-1, 9).T
    breaks = [match.end() for match in re.finditer(r"[\r\n\f]\s*", item.text)]
    return TokenisedText(
        item, tokens, start, end, np.searchsorted(breaks, start, "right"), is_word > 0, is_number > 0, *hashes
    )
