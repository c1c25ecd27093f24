"""A mention's features: dense ones with priors that all fields share, and sparse hashed ones that each field learns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from chartsift.ml.extraction.counts import fraction_roles
from chartsift.ml.extraction.layout import layout_of
from chartsift.ml.extraction.mentions import MentionTable
from chartsift.ml.extraction.name_features import Name, name_features
from chartsift.ml.extraction.numbers import date_spans
from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.series import follow_series
from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.tick_boxes import TICKED, ticks_of
from chartsift.ml.extraction.tokens import (
    Array,
    TokenisedText,
    cached_per_short_text,
    cached_per_text,
    hash_of,
    is_among,
    take_or_zero,
)
from chartsift.ml.extraction.value_features import (
    mark_other_subjects,
    midpoint_of,
    number_features,
    option_features,
    statement_features,
)
from chartsift.ml.extraction.word_embeddings import DIMENSIONS, word_embeddings, word_ids
from chartsift.ml.protocol import Task

_BITS = 20
ROLES = np.array([0, 1, 2, 3, 3, 3, 3, 3])
"""The role of each embedded word: a phrase's last word, the word before, the word after, and five words inside."""
EMBEDDING = slice(len(DENSE_COLUMN), len(DENSE_COLUMN) + 4 * DIMENSIONS)
SLOTS = EMBEDDING.stop + (1 << _BITS)
"""The number of weights: dense features, then an embedding direction for each role, then hashed features."""
_ROLE_SCALES = np.array([2.0, 1.0, 1.0, 3.0], np.float32)
_BEFORE = np.array([0.6, 0.6, 0.5, 0.4, 0.3, 0.3, 0.2, 0.2])
_AFTER = np.array([0.5, 0.5, 0.4, 0.3, 0.2, 0.2])
_SCALE, _SCALE_FOR_A_CHOICE = 1.5, 0.85
_INSIDE = 5
_LABEL_WORDS = 4
_NEAR_WORDS = slice(len(_BEFORE) + len(_AFTER) + _LABEL_WORDS + 9)
"""The columns of the sparse features that `_words_nearby` gives."""
_AFTER_THE_LAST = [hash_of(f"{what}after") for what in ("", "word ", "two words ", "token ", "two ", "three ")]
_AFTER_THE_LAST += [hash_of("edge after"), hash_of("marks after")]
"""The features of a mention's surroundings that depend on its last token. The others depend on its first."""
_CODED = [DENSE_COLUMN[way] for way in ("option", "lone code", "broader than the option", "narrower than the option")]
_MIXER = np.int64(-7046029254386353131)


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """One row for each candidate. `slots` and `scales` hold the sparse features' indices and values."""

    dense: Array
    slots: Array
    scales: Array
    words: Array
    """Word embedding ids, with a column for each of `ROLES`, or with no columns."""

    @classmethod
    def joined(cls, parts: Sequence["FeatureRows"]) -> "FeatureRows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def embeddings(self) -> tuple[Array, csr_array]:
        """The distinct words' vectors, and each row's weight for each word in each role."""
        distinct, which = np.unique(self.words, return_inverse=True)
        inside = np.maximum(1, np.count_nonzero(self.words[:, 3:], 1))[:, None]
        scales = (_ROLE_SCALES[ROLES] / np.where(ROLES == 3, inside, 1)).astype(np.float32)
        columns, ends = which.reshape(self.words.shape) * 4 + ROLES, np.arange(len(self.words) + 1) * len(ROLES)
        uses = csr_array((scales.ravel(), columns.ravel(), ends), (len(self.words), 4 * len(distinct)))
        return word_embeddings().vectors[distinct], uses

    def __getitem__(self, some: Array | slice) -> "FeatureRows":
        return FeatureRows(self.dense[some], self.slots[some], self.scales[some], self.words[some])

    def scores(self, weights: Array) -> Array:
        scores = self.dense @ weights[: len(DENSE_COLUMN)] + _sparse_scores(weights, self.slots, self.scales)
        if self.words.size and len(some := np.flatnonzero(self.words.any(1))):
            scores[some] += embedding_scores(*self[some].embeddings(), weights)
        return scores

    def word_scores(self, weights: Array) -> Array:
        """The part of the scores that comes from the words around each mention."""
        return _sparse_scores(weights, self.slots[:, _NEAR_WORDS], self.scales[:, _NEAR_WORDS])


def _sparse_scores(weights: Array, slots: Array, scales: Array) -> Array:
    return np.einsum("ij,ij->i", weights.take(slots), scales)


def embedding_scores(vectors: Array, uses: csr_array, weights: Array) -> Array:
    return uses @ (vectors @ weights[EMBEDDING].reshape(DIMENSIONS, -1)).ravel()


def hashed_slots(feature: str, codes: Array) -> Array:
    return _hashed(hash_of(feature), codes)


def _hashed(sparse: int | Array, codes: Array) -> Array:
    mixed = codes + (sparse << 24)
    mixed *= _MIXER
    mixed >>= 64 - _BITS
    return mixed.astype(np.int32) + ((1 << _BITS - 1) + EMBEDDING.stop)


def _combine(first: Array, *more: Array) -> Array:
    for codes in more:
        first = (first + 1) * _MIXER + codes
    return first


def mention_rows(words: TokenisedText, mentions: MentionTable, task: Task, names: tuple[Name, ...]) -> FeatureRows:
    phrases = task.kind in ("text", "code")
    first, last = words.covering(mentions.start, mentions.end)
    sparse: list[SparseFeature] = (
        list(_wording(words, first, last))
        if phrases
        else [("shape", 0.7, words.shape[first]), ("fraction", 1.0, fraction_roles(words)[first] + 1)]
    )
    sparse += [("reading", 1.0, _combine(mentions.match_type, mentions.detail) * (mentions.detail != hash_of("")))]
    dense = np.zeros((len(mentions), len(DENSE_COLUMN)), np.float32)
    dense[np.arange(len(mentions)), mentions.match_type] = 1
    found = name_features(words, first, last, names) | _position_features(words, mentions, first, last)
    if not phrases:
        found |= statement_features(words, mentions, names, first)
    if task.kind == "choice":
        found |= option_features(words, mentions, task, first, last)
    if task.kind == "number":
        amounts = np.array([midpoint_of(key) for key in mentions.keys])
        size = np.log2(1 + abs(amounts))[mentions.value]
        sparse += [(f"size {shift}", 0.6, ((size + shift) // 1.5 + 1).astype(np.int64)) for shift in (0, 0.5, 1)]
        found |= number_features(words, mentions, task, names, amounts[mentions.value], found["repeated"])
    if phrases:
        found |= _phrase_features(words, first, last)
    for feature_name, values in found.items():
        dense[:, DENSE_COLUMN[feature_name]] = values
    if task.kind == "number":
        follow_series(words, mentions, dense)
    if not phrases:
        mark_other_subjects(words, mentions, task, names, dense)
    names_hashed, scales, codes = map(np.hstack, zip(*_surroundings(words, first, last), _stacked(sparse), strict=True))
    scales *= _SCALE_FOR_A_CHOICE if task.kind == "choice" else _SCALE
    # Near the field's name, a word can favour one option over another, so its feature is specific to the option.
    if task.kind == "choice":
        codes += (codes != 0) * ((mentions.match_type == DENSE_COLUMN["field named"]) * mentions.detail)[:, None]
    embedded = np.zeros((len(mentions), len(ROLES) * phrases), np.int32)
    return FeatureRows(dense, _hashed(names_hashed, codes), (codes != 0) * scales, embedded)


def add_embeddings(rows: FeatureRows, some: Array, words: TokenisedText, mentions: MentionTable, title: str) -> None:
    """Give these phrases their words' embeddings. It is a step of its own, since the encoder is slow."""
    first, last = words.covering(mentions.start[some], mentions.end[some])
    rows.words[some] = ids = word_ids(words, np.column_stack([last, first - 1, last + 1, _inside(first, last)]))
    vectors, (name,) = word_embeddings().vectors, word_embeddings().ids([title.replace("_", " ").casefold()])
    distinct, which = np.unique(ids[:, 0], return_inverse=True)
    rows.dense[some, DENSE_COLUMN["means the name"]] = (vectors[distinct] @ vectors[name])[which]


def embedding_reach(weights: Array) -> float:
    """About the most that embeddings add to a score."""
    return 1.5 + 0.25 * float(np.linalg.norm(weights[EMBEDDING].reshape(DIMENSIONS, -1), axis=0) @ _ROLE_SCALES)


SparseFeature = tuple[str, float | Array, Array]


class _Columns(NamedTuple):
    """Sparse features side by side: each column's hashed name, its scale, and its code in each row."""

    names: Array
    scales: Array
    codes: Array

    def of(self, name: str) -> int:
        return int((self.names == hash_of(name)).argmax())


def _stacked(sparse: Sequence[SparseFeature]) -> _Columns:
    names: list[int] = []
    scales: list[float] = []
    for name, scale, codes in sparse:
        width = 1 if codes.ndim == 1 else codes.shape[1]
        names += [hash_of(name)] * width
        scales += [scale] * width if isinstance(scale, float) else scale.tolist()
    return _Columns(np.array(names), np.array(scales, np.float32), np.column_stack([codes for *_, codes in sparse]))


@cached_per_short_text
def _surroundings_of_tokens(words: TokenisedText) -> tuple[_Columns, Array]:
    """With the columns that a mention takes from its last token."""
    places = np.arange(len(words.tokens))
    columns = _stacked([*_words_nearby(words, places), *_context(words, places), *_place(words, places)])
    return columns, is_among(columns.names, _AFTER_THE_LAST)


def _surroundings(words: TokenisedText, first: Array, last: Array) -> tuple[_Columns, _Columns]:
    tokens, from_last = _surroundings_of_tokens(words)
    codes = np.where(from_last, tokens.codes[last], tokens.codes[first])
    both = [
        (name, scale, _combine(codes[:, tokens.of(f"{what} before")], codes[:, tokens.of(f"{what} after")]))
        for name, scale, what in (("between", 0.6, "token"), ("edges", 0.5, "edge"))
    ]
    return tokens._replace(codes=codes), _stacked(both)


def _words_nearby(words: TokenisedText, places: Array) -> Iterator[SparseFeature]:
    left, right = (
        take_or_zero(words.stem, side)
        for side in words.around(*statements_of(words).read_at(places, places), len(_BEFORE), len(_AFTER))
    )
    start, end = statements_of(words).label[places].T
    label = words.around(end, end - 1, _LABEL_WORDS, 0)[0]
    layout = layout_of(words)
    beside, above = (
        (layout.beside[places], layout.above[places]) if layout else (np.full((len(places), n), -1) for n in (2, 3))
    )
    if not layout:
        start_above, end_above = statements_of(words).heading[places].T
        above = np.where((over := start_above[:, None] + np.arange(3)) < end_above[:, None], over, -1)
    yield "before", _BEFORE, left
    yield "after", _AFTER, right
    yield "label", 0.5, take_or_zero(words.stem, label) * (label >= start[:, None])
    yield "word before", 0.6, left[:, 0]
    yield "word after", 0.5, right[:, 0]
    yield "two words before", 0.5, _combine(left[:, 0], left[:, 1])
    yield "two words after", 0.4, _combine(right[:, 0], right[:, 1])
    yield "beside", 1.0, take_or_zero(words.stem, beside)
    yield "above", np.array([1.0, 0.6, 0.6]), take_or_zero(words.stem, above)


def _context(words: TokenisedText, places: Array) -> Iterator[SparseFeature]:
    first, last = statements_of(words).read_at(places, places)
    l1, l2, l3 = take_or_zero(words.stem, first[:, None] - [1, 2, 3]).T
    r1, r2, r3 = take_or_zero(words.stem, last[:, None] + [1, 2, 3]).T
    kinds_before, kinds_after = (
        take_or_zero(words.char_class, places[:, None] - [1, 2]).T,
        take_or_zero(words.char_class, places[:, None] + [1, 2]).T,
    )
    edge_before = _combine(kinds_before[0], words.no_space_before[places], words.opens_line[places])
    edge_after = _combine(kinds_after[0], words.no_space_before[places + 1], words.opens_line[places + 1])
    yield from [
        ("token before", 0.6, l1),
        ("token after", 0.6, r1),
        ("two before", 0.6, _combine(l1, l2)),
        ("two after", 0.6, _combine(r1, r2)),
        ("three before", 0.5, _combine(l1, l2, l3)),
        ("three after", 0.5, _combine(r1, r2, r3)),
        ("edge before", 0.7, edge_before),
        ("edge after", 0.7, edge_after),
        ("marks before", 0.5, _combine(*kinds_before)),
        ("marks after", 0.5, _combine(*kinds_after)),
    ]


def _place(words: TokenisedText, places: Array) -> Iterator[SparseFeature]:
    line_opener = np.searchsorted(words.line, words.line[places])
    yield "section", 0.5, words.section[places]
    yield "line", 0.5, np.log2(1 + words.line[places]).astype(np.int64) + 1
    yield "line opens with", 0.3, words.stem[line_opener] * (line_opener < places)
    layout = layout_of(words)
    yield "cell", 0.7, layout.cell[places] + 1 if layout else np.zeros(len(places), np.int64)


def _inside(first: Array, last: Array) -> Array:
    places = first[:, None] + np.arange(_INSIDE)
    # The last tokens of a long phrase say more than its middle.
    places[:, -2:] = np.maximum(places[:, -2:], last[:, None] - [1, 0])
    places[places > last[:, None]] = -1
    return places


def _wording(words: TokenisedText, first: Array, last: Array) -> Iterator[SparseFeature]:
    places = _inside(first, last)
    length = last - first + 1
    shapes = take_or_zero(words.shape, places)
    yield from [
        ("inside", 0.6, take_or_zero(words.stem, places)),
        ("inside shape", 0.3, shapes),
        ("first", 0.7, words.stem[first]),
        ("last", 0.7, words.stem[last]),
        ("first shape", 0.5, words.shape[first]),
        ("last shape", 0.5, words.shape[last]),
        ("shape", 1.0, _combine(*shapes.T, length)),
        ("outline", 1.0, _combine(*take_or_zero(words.char_class, places).T)),
        ("wording", 0.7, _combine(*take_or_zero(words.stem, places).T, length)),
        ("ending", 0.8, words.ending[last]),
        ("long ending", 0.6, words.long_ending[last]),
        ("first ending", 0.4, words.ending[first]),
        ("beginning", 0.5, words.beginning[last]),
        ("ending before", 0.4, take_or_zero(words.ending, first - 1)),
        ("ending after", 0.4, take_or_zero(words.ending, last + 1)),
        ("date", 2.0, is_among(words.start[first] << 32 | words.end[last], date_spans(words)) * 1),
        ("tokens", 0.5, np.minimum(length, 8)),
        ("letters", 0.5, np.minimum(words.end[last] - words.start[last], 12) // 2 + 1),
    ]


@cached_per_text
def _token_edges(words: TokenisedText) -> tuple[Array, Array]:
    """For each token's start and its end: whether a word goes on there, whether a code does, and a list's marks."""
    places, solid, tight = np.arange(len(words.tokens)), words.is_word | words.is_number, words.no_space_before
    solid_1, solid_2, solid1, solid2 = take_or_zero(solid, places + np.array([[-1], [-2], [1], [2]]))
    before = take_or_zero(words.exact, places - 1)
    opens = (
        words.opens_line[:-1] | (before == hash_of(".")) | (words.section != take_or_zero(words.section, places - 1))
    )
    listed = (
        opens
        & take_or_zero(words.is_one_of(".):-"), places + 1)
        & ~words.opens_line[1:]
        & ~words.opens_line.take(places + 2, mode="clip")
    )
    starts = [
        tight[:-1] & solid_1,
        tight[:-1] & take_or_zero(tight, places - 1) & solid_2 & ~solid_1,
        words.is_number & (listed | (before == hash_of("#"))),
        before == hash_of(":"),
    ]
    return np.array(starts), np.array(
        [tight[1:] & solid1, tight[1:] & take_or_zero(tight, places + 2) & solid2 & ~solid1]
    )


def _position_features(words: TokenisedText, mentions: MentionTable, first: Array, last: Array) -> dict[str, Array]:
    earliest = np.full(len(mentions.keys), len(words.tokens))
    np.minimum.at(earliest, mentions.value, first)
    starts, ends = _token_edges(words)
    joined, chained = starts[:2, first] | ends[:, last]
    is_listed, is_after_colon = starts[2:, first]
    coded = is_among(mentions.match_type, _CODED)
    return {
        "repeated": np.log(np.bincount(mentions.value)[mentions.value]),
        "first of its value": earliest[mentions.value] == first,
        "lateness": first / max(1, len(words.tokens)) - 0.5,
        "nearness to the top": 1 - np.log1p(first) / 4,
        "part of a word": joined & ~coded,
        "part of a code": chained & ~coded & (fraction_roles(words)[first] == 0),
        "numbers an item": is_listed & (first == last),
        "whole line": words.opens_line[first] & words.opens_line[last + 1],
        "ticked": ticks_of(words)[last] == TICKED,
        "after a colon": is_after_colon,
        "crosses lines": np.log2(1 + words.line[last] - words.line[first]),
    }


def _phrase_features(words: TokenisedText, first: Array, last: Array) -> dict[str, Array]:
    def count_inside(flags: Array) -> Array:
        total = np.concatenate([[0], np.cumsum(flags)])
        return total[last + 1] - total[first]

    capitals = words.is_capitalised
    stops = words.is_one_of(".,;:") & ~words.no_space_before[1:]
    return {
        "opens a line": words.opens_line[first],
        "closes a line": words.opens_line[last + 1],
        "cuts a name": (capitals[first] & take_or_zero(capitals, first - 1) & ~words.opens_line[first]) * 1
        + (capitals[last] & take_or_zero(capitals, last + 1) & ~words.opens_line[last + 1]),
        "length": np.log1p(last - first),
        "small word at an end": words.is_stop_word[first] | words.is_stop_word[last],
        "small word inside": count_inside(words.is_stop_word) > 0,
        "stop inside": count_inside(stops) > 0,
    }
