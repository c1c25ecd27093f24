"""The forms and synonyms of a finding's name, read from `lexicon.toml`."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import permutations

from chartsift.text.term_matcher import is_abbreviation
from chartsift.text.tokens import folded_words

MIN_STEM_AND_ENDING = 4
_IGNORED = frozenset({"of", "the", "in"})


@dataclass(frozen=True)
class ShortName:
    name: str
    short: str
    context: frozenset[str]
    unless: frozenset[str]


class Lexicon:
    def __init__(self, source: str) -> None:
        data = tomllib.loads(source)
        self.links, self.between, self.barriers, self.other_prefixes = (
            frozenset(data[name].split()) for name in ("links", "between", "barriers", "other_prefixes")
        )
        self.other_meanings = _listed(data["other_meanings"])
        self._spellings = [pair for both in data["spellings"] for pair in permutations(both.split())]
        self._endings: dict[str, tuple[list[str], list[str]]] = {}
        for family in data["endings"]:
            nouns, others = (part.split() for part in family.split("/"))
            for ending in nouns:
                self._endings.setdefault(ending, (nouns, others))
        self._same_words = {word: group for group in map(_listed, data["words"]) for word in group}
        self._names: dict[frozenset[str], list[str]] = defaultdict(list)
        for line in data["names"]:
            same, _, kinds = line.partition(">")
            for name in _listed(same):
                self._names[self._key(name)] += _listed(f"{same},{kinds}")
        self._short_names = [
            ShortName(one["name"], one["short"], *(frozenset(one[part].split()) for part in ("context", "unless")))
            for one in data["short_names"]
        ]

    def synonyms(self, term: str) -> list[str]:
        """The term first."""
        return list(dict.fromkeys((term, *self._names.get(self._key(term), ()))))

    def spellings(self, term: str) -> list[str]:
        """The term and its synonyms, with the forms of those that are one word."""
        names = self.synonyms(term)
        forms = (form for name in names if name.isalpha() for form in sorted(self.forms(name.lower())))
        return [*names, *forms]

    def short_names(self, names: Iterable[str]) -> list[ShortName]:
        keys = set(map(self._key, names))
        return [short for short in self._short_names if self._key(short.name) in keys]

    def forms(self, word: str, *, in_phrase: bool = False, nouns_only: bool = False) -> set[str]:
        """The word's spellings and forms. Plurals in -s are left to the term matcher."""
        if is_abbreviation(word):
            return {word}
        words = {word, *(word.replace(one, other) for one, other in self._spellings if _spelled(word, one, other))}
        if len(word) > MIN_STEM_AND_ENDING and word.endswith("s") and not word.endswith(("ss", "is", "us")):
            words |= {one[:-1] for one in words if not self._ending_of(one)}
        if in_phrase:
            words |= {same for one in words for same in self._same_words.get(one, ())}
        for one in list(words):
            if ending := self._ending_of(one):
                nouns, others = self._endings[ending]
                words.update(one.removesuffix(ending) + other for other in (nouns if nouns_only else nouns + others))
        return words

    def _ending_of(self, word: str) -> str:
        endings = (word[start:] for start in range(1, len(word)) if len(word) >= MIN_STEM_AND_ENDING)
        return next(filter(self._endings.__contains__, endings), "")

    def _key(self, name: str) -> frozenset[str]:
        """Equal for names that differ only in their words' order, spelling or form."""
        words = [word.lower() for word in name_words(name)]
        return frozenset(min(self.forms(word, in_phrase=len(words) > 1, nouns_only=True)) for word in words)


def name_words(name: str) -> list[str]:
    """Folded, except for abbreviations."""
    words = (one for part in name.split() for one in ([part] if is_abbreviation(part) else folded_words(part)))
    return [word for word in words if word not in _IGNORED]


def _spelled(word: str, one: str, other: str) -> bool:
    return one in word and not (one in other and other in word)


def _listed(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


@cache
def lexicon() -> Lexicon:
    return Lexicon((files(__package__) / "lexicon.toml").read_text(encoding="utf-8"))
