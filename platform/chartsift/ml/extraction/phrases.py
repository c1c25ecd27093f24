"""Mentions of free text: every short run of words, and every longer one that fills its line or clause."""

import numpy as np

from chartsift.ml.extraction.mentions import MentionTable
from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_short_text, hash_of, take_or_zero
from chartsift.text.folding import normalise_text
from chartsift.text.tokens import TOKEN

SHORT, LONG = 7, 60
"""In tokens."""
MOST_OPEN = 2
_MAX_CLAUSES = 8
_KEPT_MARKS = frozenset("+<>≤≥%?±")
_CLOSERS, _OPENERS, _BREAKS = ")]+-%", "<>≤≥$€£#", ":;|.,()"


def _key_parts(tokens: list[str]) -> list[str]:
    # The "#" keeps 1-5 apart from 15.
    return [
        f"#{token}" if token[0].isdigit() else token.casefold() if token[0].isalpha() or token in _KEPT_MARKS else ""
        for token in tokens
    ]


def phrase_key(value: str) -> str:
    """What `find_phrases` calls this value. Unlike `comparison_key`, it can be put together token by token."""
    tokens = TOKEN.findall(normalise_text(value))
    return "".join(_key_parts(tokens)) + ("-" if "".join(tokens[-2:]).removesuffix(")").endswith("-") else "")


@cached_per_short_text
def find_phrases(words: TokenisedText) -> MentionTable:
    first, last = _runs(words)
    parts = _key_parts(words.tokens)
    joined, offsets = "".join(parts), np.cumsum([0, *map(len, parts)])
    dash, bracket = words.exact == hash_of("-"), words.exact == hash_of(")")
    minus = dash[last] | (bracket[last] & take_or_zero(dash, last - 1))
    keys: dict[str, int] = {}
    value = [
        keys.setdefault(joined[start:end] + "-" * sign, len(keys))
        for start, end, sign in zip(offsets[first].tolist(), offsets[last + 1].tolist(), minus.tolist(), strict=True)
    ]
    match_type, detail = np.full(len(first), DENSE_COLUMN["phrase"]), np.full(len(first), hash_of(""))
    return MentionTable(keys, np.array(value, np.int64), words.start[first], words.end[last], match_type, detail)


def openness(words: TokenisedText, start: Array, end: Array) -> Array:
    """For each span, what adjoins its start and its end: a mark or line break (0), a word like "of" (1), or more."""
    first, last = words.covering(start, end)
    kinds = (words.is_word | words.is_number) * (MOST_OPEN - words.is_stop_word)
    before, after = take_or_zero(kinds, first - 1), take_or_zero(kinds, last + 1)
    return np.column_stack([before * ~words.opens_line[first], after * ~words.opens_line[last + 1]])


def _runs(words: TokenisedText) -> tuple[Array, Array]:
    count, solid = len(words.tokens), words.is_word | words.is_number
    places = np.arange(count)
    may_open = solid | words.is_one_of(_OPENERS)
    closes = (
        words.is_one_of(_CLOSERS)
        & words.no_space_before[:-1]
        & ~(words.no_space_before[1:] & take_or_zero(solid, places + 1))
    )
    # No value starts or ends with a word like "of", unless its capital or its place says so.
    linking = words.is_stop_word & np.array([token.islower() for token in words.tokens], bool)
    colon = words.exact == hash_of(":")
    may_open &= ~linking | words.opens_line[:-1] | take_or_zero(colon, places - 1)
    may_close = (solid | closes) & (~linking | words.opens_line[1:] | take_or_zero(colon, places - 1))
    first = np.repeat(places[may_open], SHORT)
    last = first + np.tile(np.arange(SHORT), may_open.sum())

    breaks = words.is_one_of(_BREAKS)
    openings = places[may_open & (words.opens_line[:-1] | take_or_zero(colon, places - 1))]
    closings = places[may_close & (words.opens_line[1:] | take_or_zero(breaks, places + 1))]
    ahead = np.searchsorted(closings, openings + SHORT)[:, None] + np.arange(_MAX_CLAUSES)
    first = np.concatenate([first, np.repeat(openings, _MAX_CLAUSES)])
    last = np.concatenate([last, take_or_zero(closings + 1, ahead).ravel() - 1])

    kept = take_or_zero(may_close, last) & (last - first < LONG)
    first, last = first[kept], last[kept]
    depth = np.concatenate([[0], np.cumsum((words.exact == hash_of("(")) * 1 - (words.exact == hash_of(")")))])
    balanced = depth[last + 1] == depth[first]
    return first[balanced], last[balanced]
