"""Adds clinical synonyms and abbreviations to a query's words.

They only ever add results: a word that is quoted, exact, negated or has a wildcard gets none.
"""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from chartsift.apps.search.query.parser import MAX_CONDITIONS, parse
from chartsift.apps.search.query.syntax import (
    And,
    Braces,
    Node,
    Or,
    QueryError,
    TextTerm,
    WithSynonyms,
    all_of,
    format_query,
    leaves,
)
from chartsift.ml.findings.lexicon import lexicon
from chartsift.text.labs.vocabulary import lab_tests
from chartsift.text.medications.vocabulary import drugs
from chartsift.text.tokens import folded_words

MAX_NAME_WORDS = 6


@dataclass(frozen=True)
class Addition:
    typed: str
    added: list[str]


def synonyms_of(name: str) -> list[str]:
    """Other names for the same thing, then those of its kinds."""
    names, everyday = _thesaurus()
    if name in everyday:
        return []
    found = names.get(_key(name), [])
    # The lexicon may know the thing only by another of its names.
    found = [*found, *(other for one in (name, *found[:1]) for other in lexicon().synonyms(one))]
    distinct = {_key(name): name}
    for other in found:
        if other.casefold() not in everyday:
            distinct.setdefault(_key(other), other)
    return list(distinct.values())[1:]


def add_synonyms(tree: Node) -> Node:
    """The result stays within the limit on conditions, so that it can be written out as a query."""
    room = MAX_CONDITIONS - sum(1 for _ in leaves(tree))

    def expand(node: Node) -> Node:
        match node:
            case TextTerm():
                return all_of(expand_runs([node]))
            case And(parts):
                return all_of(expand_runs(parts))
            case Or(parts):
                return Or(tuple(map(expand, parts)))
            case Braces(part):
                return Braces(expand(part))
        return node

    def expand_runs(parts: Sequence[Node]) -> Iterator[Node]:
        """Words side by side may be one name, as in `heart attack`. The longest name wins."""
        nonlocal room
        at = 0
        while at < len(parts):
            run, names = _longest_name(parts[at : at + MAX_NAME_WORDS])
            if 0 < len(names) <= room:
                room -= len(names)
                added = (TextTerm(name, run[0].mode, run[0].at, is_quoted=True) for name in names)
                yield WithSynonyms((all_of(run), *added))
                at += len(run)
            else:
                yield parts[at] if isinstance(parts[at], TextTerm) else expand(parts[at])
                at += 1

    return expand(tree)


def has_synonyms(query: str) -> bool:
    with suppress(QueryError):
        return bool(additions(add_synonyms(parse(query))))
    return False


def additions(node: Node) -> list[Addition]:
    match node:
        case WithSynonyms((typed, *added)):
            return [Addition(" ".join(_texts(typed)), _texts(Or(tuple(added))))]
        case And(parts) | Or(parts):
            return [addition for part in parts for addition in additions(part)]
        case Braces(part):
            return additions(part)
    return []


def written_out(tree: Node) -> str:
    """A query that finds the same without synonyms, whatever names a later release adds."""

    def plain(node: Node) -> Node:
        match node:
            case TextTerm():
                return replace(node, is_quoted=True)
            case And(parts):
                return And(tuple(map(plain, parts)))
            case Or(parts):
                return Or(tuple(map(plain, parts)))
            case Braces(part):
                return Braces(plain(part))
        return node

    return format_query(plain(tree))


def _texts(node: Node) -> list[str]:
    return [leaf.text for leaf, _ in leaves(node) if isinstance(leaf, TextTerm)]


def _longest_name(parts: Sequence[Node]) -> tuple[list[TextTerm], list[str]]:
    """The words at the start that make a name, and its synonyms."""
    run: list[TextTerm] = []
    for part in parts:
        if not isinstance(part, TextTerm) or not _is_plain(part) or (run and (part.mode or run[0].mode)):
            break
        run.append(part)
    while run:
        if names := synonyms_of(" ".join(word.text for word in run)):
            return run, names
        run.pop()
    return [], []


def _is_plain(word: TextTerm) -> bool:
    """A sign is part of what is sought: a synonym of HIV would find more than HIV+."""
    return not (word.is_quoted or word.mode == "exact" or "*" in word.text or word.text.endswith(("+", "-", "−")))


def _key(name: str) -> tuple[str, ...]:
    """Equal for names that differ only in case, punctuation or a plural ending."""
    words = (f"{word[:-3]}y" if word.endswith("ies") else word for word in folded_words(name))
    return tuple(word.removesuffix("s") if len(word) > 3 else word for word in words)


@cache
def _thesaurus() -> tuple[dict[tuple[str, ...], list[str]], frozenset[str]]:
    data = tomllib.loads((files(__package__) / "synonyms.toml").read_text(encoding="utf-8"))
    groups = [[part.split(", ") for part in line.split(" > ")] for line in data["names"]]
    groups += [[[entry.name, *entry.synonyms]] for entry in (*lab_tests(), *drugs())]
    names: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for same, *kinds in groups:
        for key in dict.fromkeys(map(_key, same)):
            names[key] += [name for part in (same, *kinds) for name in part]
    return dict(names), frozenset(data["everyday_words"].split())
