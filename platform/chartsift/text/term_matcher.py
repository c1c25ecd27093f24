"""Finding a vocabulary's names and synonyms in a text.

Each name is kept as its words run together, in one sorted list. Words that OCR split or joined therefore match at no
cost, a binary search says whether any name starts with what has been read so far, and adding a name needs no rebuild.
"""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from chartsift.text.cache import cached_by_text
from chartsift.text.folding import ACCENTS, fold, fold_case
from chartsift.text.ocr_confusions import (
    MIN_LENGTH_FOR_LOOKALIKES,
    MIN_LENGTH_TO_CORRECT,
    is_safe_correction,
    lookalike_key,
    one_error_variants,
)

MAX_ABBREVIATION_LENGTH = 4
MAX_WORD_LENGTH = 60
CACHE_SIZE = 100_000

Keys = tuple[str, ...]
_NOTHING: Keys = ("",)

# A Hangul syllable is a word, so particles never hide a term. The signs of "ER+" and "ER-" are words too.
_WORD = re.compile(rf"[가-힣]|(?:[^\W_가-힣]++[{ACCENTS}]*+)++|\+|(?<=\w)-(?=[ ,;/)]|$)")
_DIVIDERS = re.compile(r"[.,;:!?]|\n\s*\n")
_NON = re.compile(r"\bnon[-\s]{1,3}$", re.IGNORECASE)
_STOP_WORDS = frozenset({"a", "an", "and", "as", "at", "be", "in", "is", "no", "of", "on", "or", "the", "to"})


@dataclass(frozen=True, slots=True)
class VocabularyEntry:
    code: str
    """Unique in its vocabulary. A term that came without one has its name as its code."""
    name: str
    synonyms: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    """Their codes."""


@dataclass(frozen=True, slots=True)
class TermMatch:
    term: VocabularyEntry
    start: int
    end: int
    """In code points."""
    name: str
    """The name or synonym that matched."""
    exact: bool
    """False if a word had to be corrected."""


class TermMatcher:
    def __init__(self, terms: Iterable[VocabularyEntry] = ()) -> None:
        self._entries: dict[str, tuple[tuple[VocabularyEntry, str], ...]] = {}
        self._words: set[str] = set()
        self._by_lookalike_key: dict[str, tuple[str, ...]] = {}
        self._heads: set[str] = set()
        self._tails: set[str] = set()
        self._never_first = lru_cache(1)(_no_words)
        """Words that begin no name. It is a cache, so that an erasure empties it."""
        self._correct = lru_cache(CACHE_SIZE)(self._corrections)
        self._step = lru_cache(CACHE_SIZE)(self._extend)
        self._keys = sorted(key for term in terms for key in self._enter(term))

    def add(self, term: VocabularyEntry) -> None:
        for key in self._enter(term):
            insort(self._keys, key)
        self._never_first.cache_clear()
        self._correct.cache_clear()
        self._step.cache_clear()

    def discard(self, term: VocabularyEntry) -> None:
        for name in (term.name, *term.synonyms):
            key = _run_together(_words_of(name))
            if key in self._entries:
                self._entries[key] = tuple(entry for entry in self._entries[key] if entry[0].code != term.code)
                if not self._entries[key]:
                    del self._entries[key], self._keys[bisect_left(self._keys, key)]
        self._step.cache_clear()

    def find(self, text: str) -> list[TermMatch]:
        """The longest matches, from left to right. A name that several terms share gives a match for each."""
        if not self._keys:
            return []
        tokens, words, places, distinct = _tokenise(text)
        found: list[TermMatch] = []
        covered = 0
        for first in sorted(place for word in self._first_words(distinct) for place in places[word]):
            if first < covered:
                continue
            stems, keys = self._step(_NOTHING, words[first])
            end = first + 1
            spelled = [(end, keys)] if keys else []
            while stems and end < len(words):
                stems, keys = self._step(stems, words[end])
                end += 1
                if keys:
                    spelled.append((end, keys))
            while spelled:
                end, keys = spelled.pop()
                matches = list(self._confirm(text, tokens[first:end], words[first:end], keys))
                found += matches
                if matches:
                    covered = end
                    break
        return found

    def _first_words(self, words: set[str]) -> set[str]:
        """Those that may begin a name. Nearly all others are ruled out in one set operation."""
        never = self._never_first()
        if len(never) > CACHE_SIZE:
            never.clear()
        left = words - never
        unused = {word for word in left if not any(map(self._begins_a_key, self._corrections(word)))}
        never |= unused
        return left - unused

    def _enter(self, term: VocabularyEntry) -> list[str]:
        """Returns the keys that are new."""
        new = []
        for name in (term.name, *term.synonyms):
            words = _words_of(name)
            if not (key := _run_together(words)):
                continue
            entries = self._entries.get(key, ())
            if not entries:
                new.append(key)
            if (term, name) not in entries:
                self._entries[key] = (*entries, (term, name))
            for word in words:
                if word not in self._words:
                    self._words.add(word)
                    self._heads.update((word[:2], word[:3]))
                    self._tails.update((word[-2:], word[-3:]))
                    if len(word) >= MIN_LENGTH_TO_CORRECT:
                        shape = lookalike_key(word)
                        self._by_lookalike_key[shape] = (*self._by_lookalike_key.get(shape, ()), word)
        return new

    def _corrections(self, word: str) -> Keys:
        """The word, then what it may stand for. One that the vocabulary knows is never taken for another."""
        if not MIN_LENGTH_TO_CORRECT <= len(word) <= MAX_WORD_LENGTH or word.isdigit():
            return (word,)
        meant = {word[:-1]} & self._words if word.endswith("s") else set()
        if word not in self._words:
            # One error leaves the word's head or its tail whole.
            half = min(3, len(word) // 2)
            if lookalikes := self._by_lookalike_key.get(lookalike_key(word)):
                meant.update(lookalikes)
            elif word[:half] in self._heads or word[-half:] in self._tails:
                meant.update(self._words.intersection(one_error_variants(word)))
        return (word, *sorted(meant))

    def _begins_a_key(self, stem: str) -> bool:
        position = bisect_left(self._keys, stem)
        return position < len(self._keys) and self._keys[position].startswith(stem)

    def _extend(self, stems: Keys, word: str) -> tuple[Keys, Keys]:
        """With one more word: the beginnings of keys that are left, and those of them that are whole keys."""
        joined = (_append(stem, reading) for stem in stems for reading in self._correct(word))
        longer = tuple(filter(self._begins_a_key, joined))
        return longer, tuple(filter(self._entries.__contains__, longer))

    def _confirm(self, text: str, tokens: list[re.Match[str]], words: list[str], keys: Keys) -> Iterator[TermMatch]:
        start, end = tokens[0].start(), tokens[-1].end()
        spelled = _run_together(words)
        exact = spelled == keys[0]
        if not exact and not is_safe_correction(spelled, keys[0]):
            return
        if not exact and len({term.code for key in keys for term, _ in self._entries[key]}) > 1 and len(keys) > 1:
            return  # It could be a misreading of either of two terms.
        if _NON.search(text, max(0, start - 6), start):
            return  # "non-Hodgkin lymphoma" is no Hodgkin lymphoma.
        if len(keys[0]) == 1 and start and text[start - 1].isalpha():
            return  # One syllable inside a Korean word.
        fitting = {
            term.code: (term, name)
            for term, name in self._entries[keys[0]][::-1]
            if _fits(text[start:end], words, name)
        }
        for term, name in reversed(fitting.values()):
            yield TermMatch(term, start, end, name, exact)


def is_abbreviation(name: str) -> bool:
    """It matches only in capitals."""
    return len(name) <= MAX_ABBREVIATION_LENGTH and name.isalpha() and name.isupper()


@cached_by_text
def _tokenise(text: str) -> tuple[list[re.Match[str]], list[str], dict[str, list[int]], set[str]]:
    """The tokens, their folded words, each word's positions, and the distinct words."""
    tokens = list(_WORD.finditer(text))
    words = list(map(str.lower if text.isascii() else _fold, map(re.Match.group, tokens)))
    places = defaultdict(list)
    for place, word in enumerate(words):
        places[word].append(place)
    return tokens, words, places, set(places)


def _no_words() -> set[str]:
    return set()


def _fits(written: str, words: list[str], name: str) -> bool:
    """Whether the capitals, punctuation and spaces of the text allow what its letters spell."""
    if is_abbreviation(name) and written.removesuffix("s") != name:
        return False  # "all" is not ALL, nor "AIDS" AID.
    if len(words) == 1:
        return True
    if not set(_DIVIDERS.findall(written)) <= set(name):
        return False
    own = _words_of(name)
    if len(words) <= len(own) or any(map(str.isdigit, words)) or not written.isascii():
        return True
    # OCR splits words, but "a typical" is not "atypical".
    return len(name) >= MIN_LENGTH_FOR_LOOKALIKES and (
        "-" in written or not _STOP_WORDS.intersection(words).difference(own)
    )


def _fold(word: str) -> str:
    """Superscripts count as digits here, so that "m²" matches "m2"."""
    return fold(fold_case(word))


def _words_of(name: str) -> list[str]:
    if name.isascii():
        return _WORD.findall(name.lower())
    return [_fold(word) for word in _WORD.findall(name)]


def _append(stem: str, word: str) -> str:
    # "1 2" and "1.2" are not "12".
    return f"{stem} {word}" if word[:1].isdigit() and stem[-1:].isdigit() else stem + word


def _run_together(words: list[str]) -> str:
    key = ""
    for word in words:
        key = _append(key, word)
    return key
