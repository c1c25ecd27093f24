"""What can be seen around a mention: hashed cues, which each field learns, and traits, which all fields share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from chartsift.apps.models.learning.fields.layout import layout_of
from chartsift.apps.models.learning.fields.mentions import Mentions
from chartsift.apps.models.learning.fields.traits import TRAIT
from chartsift.apps.models.learning.fields.words import Array, Words, at, code_of, stem_of

_BITS = 20
SLOTS = len(TRAIT) + (1 << _BITS)
"""Weights. The first few are the traits'."""
_BEFORE = np.array([0.6, 0.6, 0.5, 0.4, 0.3, 0.3, 0.2, 0.2])
_AFTER = np.array([0.5, 0.5, 0.4, 0.3, 0.2, 0.2])
_INSIDE = 5
_NAME_REACH = 7
_MIXER = np.int64(-7046029254386353131)


@dataclass(frozen=True, eq=False)
class Rows:
    """One row for each candidate: its score is `traits @ weights[:len(TRAIT)] + sum(strengths * weights[slots])`."""

    traits: Array
    slots: Array
    strengths: Array

    def __getitem__(self, some: Array | slice) -> "Rows":
        return Rows(self.traits[some], self.slots[some], self.strengths[some])

    def scores(self, weights: Array) -> Array:
        return self.traits @ weights[: len(TRAIT)] + np.einsum("ij,ij->i", weights[self.slots], self.strengths)


def slots_of(cue: str, codes: Array) -> Array:
    return _hashed(code_of(cue), codes)


def _hashed(cues: int | Array, codes: Array) -> Array:
    mixed = codes + (cues << 24)
    mixed *= _MIXER
    mixed >>= 64 - _BITS
    return mixed.astype(np.int32) + ((1 << _BITS - 1) + len(TRAIT))


def _both(first: Array, *more: Array) -> Array:
    for codes in more:
        first = (first + 1) * _MIXER + codes
    return first


def name_stems(name: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
    return tuple(dict.fromkeys(stem_of(word) for word in words if len(word) > 2 or len(words) == 1))


def describe(words: Words, mentions: Mentions, name: str, *, numeric: bool, phrases: bool) -> Rows:
    first, last = words.covering(mentions.start, mentions.end)
    cues = [*_context(words, first, last), *_place(words, first, last)]
    cues += _wording(words, first, last) if phrases else [("shape", 0.7, words.shape[first])]
    cues += [("reading", 1.0, _both(mentions.way, mentions.detail) * (mentions.detail != code_of("")))]
    traits = np.zeros((len(mentions), len(TRAIT)), np.float32)
    traits[np.arange(len(mentions)), mentions.way] = 1
    found = _name_traits(words, first, last, name) | _standing(words, mentions, first, last)
    if numeric:
        amounts = np.array([float(key) for key in mentions.keys])
        size = np.log2(1 + abs(amounts))[mentions.value]
        cues += [(f"size {shift}", 0.6, ((size + shift) // 1.5 + 1).astype(np.int64)) for shift in (0, 0.5, 1)]
        found |= _rank_among_alike(amounts[mentions.value], words.shape[first])
    for trait, values in found.items():
        traits[:, TRAIT[trait]] = values
    columns = [codes[:, None] if codes.ndim == 1 else codes for _, _, codes in cues]
    widths = [column.shape[1] for column in columns]
    codes = np.hstack(columns)
    strengths = np.concatenate([np.full(width, cue[1], np.float32) for cue, width in zip(cues, widths, strict=True)])
    return Rows(traits, _hashed(np.repeat([code_of(cue[0]) for cue in cues], widths), codes), (codes != 0) * strengths)


Cue = tuple[str, float | Array, Array]


def words_around(words: Words, first: Array, last: Array, before: int, after: int) -> tuple[Array, Array]:
    """The tokens of the nearest words on each side, nearest first, with -1 past the ends of the text."""
    places = words.word_tokens + 1
    left = at(places, words.words_before[first][:, None] - 1 - np.arange(before))
    right = at(places, words.words_before[last + 1][:, None] + np.arange(after))
    return left - 1, right - 1


def _context(words: Words, first: Array, last: Array) -> Iterator[Cue]:
    l1, l2, l3 = at(words.stem, first[:, None] - [1, 2, 3]).T
    r1, r2, r3 = at(words.stem, last[:, None] + [1, 2, 3]).T
    left, right = (at(words.stem, side) for side in words_around(words, first, last, len(_BEFORE), len(_AFTER)))
    kinds_before, kinds_after = at(words.sort, first[:, None] - [1, 2]).T, at(words.sort, last[:, None] + [1, 2]).T
    edge_before = _both(kinds_before[0], words.glued[first], words.opens_line[first])
    edge_after = _both(kinds_after[0], words.glued[last + 1], words.opens_line[last + 1])
    yield from [
        ("before", _BEFORE, left),
        ("after", _AFTER, right),
        ("word before", 0.6, left[:, 0]),
        ("word after", 0.5, right[:, 0]),
        ("two words before", 0.5, _both(left[:, 0], left[:, 1])),
        ("two words after", 0.4, _both(right[:, 0], right[:, 1])),
        ("token before", 0.6, l1),
        ("token after", 0.6, r1),
        ("two before", 0.6, _both(l1, l2)),
        ("two after", 0.6, _both(r1, r2)),
        ("three before", 0.5, _both(l1, l2, l3)),
        ("three after", 0.5, _both(r1, r2, r3)),
        ("between", 0.6, _both(l1, r1)),
        ("edge before", 0.7, edge_before),
        ("edge after", 0.7, edge_after),
        ("marks before", 0.5, _both(*kinds_before)),
        ("marks after", 0.5, _both(*kinds_after)),
        ("edges", 0.5, _both(edge_before, edge_after)),
    ]


def _place(words: Words, first: Array, last: Array) -> Iterator[Cue]:
    line_opener = np.searchsorted(words.line, words.line[first])
    yield "section", 0.5, words.section[first]
    yield "line", 0.5, np.log2(1 + words.line[first]).astype(np.int64) + 1
    yield "line opens with", 0.3, words.stem[line_opener] * (line_opener < first)
    layout = layout_of(words)
    beside, above, cell = (
        (at(words.stem, layout.beside[first]), at(words.stem, layout.above[first]), layout.cell[first] + 1)
        if layout
        else (np.zeros((len(first), width), np.int64) for width in (2, 3, 1))
    )
    yield from [("beside", 1.0, beside), ("above", np.array([1.0, 0.6, 0.6]), above), ("cell", 0.7, cell)]


def _wording(words: Words, first: Array, last: Array) -> Iterator[Cue]:
    places = first[:, None] + np.arange(_INSIDE)
    # The last tokens of a long phrase say more than its middle.
    places[:, -2:] = np.maximum(places[:, -2:], last[:, None] - [1, 0])
    places[places > last[:, None]] = -1
    length = last - first + 1
    shapes = at(words.shape, places)
    yield from [
        ("inside", 0.6, at(words.stem, places)),
        ("inside shape", 0.3, shapes),
        ("first", 0.7, words.stem[first]),
        ("last", 0.7, words.stem[last]),
        ("first shape", 0.5, words.shape[first]),
        ("last shape", 0.5, words.shape[last]),
        ("shape", 1.0, _both(*shapes.T, length)),
        ("outline", 1.0, _both(*at(words.sort, places).T)),
        ("wording", 0.7, _both(*at(words.stem, places).T, length)),
        ("ending", 0.8, words.ending[last]),
        ("long ending", 0.6, words.long_ending[last]),
        ("first ending", 0.4, words.ending[first]),
        ("beginning", 0.5, words.beginning[last]),
        ("ending before", 0.4, at(words.ending, first - 1)),
        ("ending after", 0.4, at(words.ending, last + 1)),
        ("tokens", 0.5, np.minimum(length, 8)),
        ("letters", 0.5, np.minimum(words.end[last] - words.start[last], 12) // 2 + 1),
    ]


def _name_traits(words: Words, first: Array, last: Array, name: str) -> dict[str, Array]:
    stems = name_stems(name)
    if not stems:
        return {}
    left, right = words_around(words, first, last, _NAME_REACH, _NAME_REACH)
    nearness = 0.7 ** np.arange(_NAME_REACH)
    layout = layout_of(words)
    seen = []
    for stem in stems:
        alike = [code_of(other) for other in _spellings(stem, words)]
        named = np.isin(words.stem, alike)
        before, after, total = at(named, left), at(named, right), np.concatenate([[0], np.cumsum(named)])
        numbers = np.concatenate([[0], np.cumsum(words.is_number)])
        # A label is spent on the first number after it.
        unspent = numbers[first] == numbers[left[:, 0] + 1]
        on_page = (
            [at(named, side[first]).any(1) for side in (layout.beside, layout.above)] if layout else [0 * first] * 2
        )
        seen.append(
            [
                before[:, 0] & unspent,
                (before * nearness).max(1) * (0.5 + 0.5 * unspent),
                (after * nearness).max(1),
                before[:, :5].any(1) | after[:, :5].any(1),
                total[last + 1] > total[first],
                *on_page,
            ]
        )
    just_before, before, after, nearby, inside, beside, above = np.array(seen, np.float32).transpose(1, 0, 2)
    return {
        "name just before": just_before.max(0) * nearby.mean(0),
        "name before": before.mean(0),
        "name after": after.mean(0),
        "whole name nearby": nearby.min(0) * (len(stems) > 1),
        "name inside": inside.max(0),
        "name beside on the page": beside.mean(0),
        "name above on the page": above.mean(0),
    }


def _spellings(stem: str, words: Words) -> list[str]:
    if len(stem) < 5:
        return [stem]
    return [found[0] for found in process.extract(stem, words.stems, scorer=OSA.distance, score_cutoff=1, limit=None)]


def _standing(words: Words, mentions: Mentions, first: Array, last: Array) -> dict[str, Array]:
    earliest = np.full(len(mentions.keys), len(words.tokens))
    np.minimum.at(earliest, mentions.value, first)
    solid = words.is_word | words.is_number
    joined = (words.glued[first] & at(solid, first - 1)) | (words.glued[last + 1] & at(solid, last + 1))
    return {
        "repeated": np.log(np.bincount(mentions.value)[mentions.value]),
        "first of its value": earliest[mentions.value] == first,
        "lateness": first / max(1, len(words.tokens)) - 0.5,
        "nearness to the top": 1 - np.log1p(first) / 4,
        "part of a word": joined
        & ~np.isin(mentions.way, [TRAIT[way] for way in TRAIT if way.endswith(" the option") or way == "option"]),
        "whole line": words.opens_line[first] & words.opens_line[last + 1],
        "after a colon": at(words.exact, first - 1) == code_of(":"),
        "crosses lines": np.log2(1 + words.line[last] - words.line[first]),
        "length": np.log1p(last - first) * (mentions.way == TRAIT["phrase"]),
    }


def _rank_among_alike(amounts: Array, shapes: Array) -> dict[str, Array]:
    whole = amounts == amounts.round()
    rank = np.zeros(len(amounts))
    for alike in (whole, ~whole):
        distinct, order = np.unique(amounts[alike], return_inverse=True)
        rank[alike] = (order + 1) / max(1, len(distinct))
    return {"largest": rank == 1, "size rank": rank - 0.5}
