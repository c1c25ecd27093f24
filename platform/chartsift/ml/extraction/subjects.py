"""Which side, specimen and date a place in a text is about."""

import re
from bisect import bisect_right

import numpy as np

from chartsift.ml.extraction.mentions import ValueMention
from chartsift.ml.extraction.numbers import find_date_mentions
from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, take_or_zero
from chartsift.text.tokens import folded_words

SIDES = ("", "Left", "Right")
_SIDE_WORDS = (("left", "lt"), ("right", "rt"))
_SIDE_AFTER, _SIDE_BEFORE = 5, 400
"""How many tokens after or before a value its side may stand."""
_MAX_HEADING = 16
# A bare letter or number heads a specimen only before a site and a procedure, as in "B. Colon, biopsy:".
_SPECIMEN = re.compile(
    r"(?:^[ \t]*|(?<=[.:;] ))(?:(?P<noun>(?i:part|specimen|sample|tumou?r|lesion|mass|nodule|focus))[ ]#?"
    r"(?P<named>[A-Z]|\d\d?)\b(?![.,]\d| ?[cm]m\b| ?x)"
    r"|\(?(?P<bare>[A-Z]|\d\d?)(?:\)\.?|[.:])(?=[ \t]+[^\W\d][^\n:.,]{0,60},[^\n:.]{0,80}:))",
    re.MULTILINE,
)


def side_in(name: str) -> int:
    """The index in `SIDES` of the one side that a name such as "Left kidney length" holds."""
    found = [side for side, spellings in enumerate(_SIDE_WORDS, 1) if spellings[0] in folded_words(name)]
    return found[0] if len(found) == 1 else 0


def _sides_named(words: TokenisedText) -> Array:
    return words.is_one_of(_SIDE_WORDS[0]) + 2 * words.is_one_of(_SIDE_WORDS[1])


@cached_per_text
def sides_of(words: TokenisedText) -> Array:
    """For each token, an index in `SIDES`: from its column, else its own clause, else what went before."""
    places, statements = np.arange(len(words.tokens)), statements_of(words)
    said = _sides_named(words)
    named = np.flatnonzero(said)
    following = np.searchsorted(named, places, "right")
    before, after = (take_or_zero(named + 1, which) - 1 for which in (following - 1, following))
    clause = statements.number + np.cumsum(words.is_one_of((",", "and")))
    # "4 cm on the left" names its side last.
    trails = (after >= 0) & (after - places <= _SIDE_AFTER) & (clause[after] == clause)
    trails &= (before < 0) | (clause[before] != clause)
    nearest = np.where(trails, after, np.where(places - before <= _SIDE_BEFORE, before, -1))
    start, end = statements.heading.T
    in_heading = take_or_zero(before + 1, end - 1) - 1
    return take_or_zero(said, np.where(in_heading >= start, in_heading, nearest))


@cached_per_text
def _specimens(words: TokenisedText) -> list[tuple[int, str]]:
    return [
        (found.start(), f"{(found['noun'] or 'part').capitalize()} {found['named'] or found['bare']}")
        for found in _SPECIMEN.finditer(words.item.text)
    ]


@cached_per_text
def headed_sides(words: TokenisedText) -> Array:
    """For each token, the side in its passage's heading, as in "B. Left breast, excision:".

    All are 0 unless both sides head a passage.
    """
    sides = np.zeros(len(words.tokens), np.int64)
    said = _sides_named(words)
    statement, colons = statements_of(words).number, np.flatnonzero(words.is_one_of(":"))
    headings: dict[int, int] = {}
    for at in np.flatnonzero(said).tolist() if len(colons) else ():
        colon = colons[min(int(colons.searchsorted(at)), len(colons) - 1)]
        if 0 < colon - at <= _MAX_HEADING and statement[colon] == statement[at] and words.line[colon] == words.line[at]:
            start = max(int(unit.searchsorted(unit[at])) for unit in (statement, words.line))
            headings[start] = int(said[at])
    if len(set(headings.values())) < len(_SIDE_WORDS):
        return sides
    specimens = words.covering([start for start, _ in _specimens(words)], 0)[0].tolist()
    ends = np.unique([*specimens, *headings, *(np.flatnonzero(np.diff(words.section)) + 1), len(sides)])
    for first, side in headings.items():
        sides[first : min(ends[ends.searchsorted(first, "right")], first + _SIDE_BEFORE)] = side
    return sides


@cached_per_text
def of_the_other_side(words: TokenisedText) -> Array:
    """Which tokens are about the side of which the text says less. Every field of a form prefers the same side."""
    sides = headed_sides(words)
    return (sides > 0) & (sides != np.bincount(sides, minlength=len(SIDES))[1:].argmax() + 1)


@cached_per_text
def _dates(words: TokenisedText) -> list[tuple[int, ValueMention]]:
    """Each with its first token. Where day and month may be swapped, all are read in the order that most allow."""
    orders = [find_date_mentions(words, day_first) for day_first in (False, True)]
    return [(int(words.covering(one.start, one.end)[0]), one) for one in max(orders, key=len)]


def date_at(words: TokenisedText, token: int, *, in_statement: bool = False) -> ValueMention | None:
    """The column's date, else the nearest in the statement, else the last one before."""
    statements, dates = statements_of(words), _dates(words)
    own = [date for date in dates if statements.number[date[0]] == statements.number[token]]
    found = (
        [date for date in dates if date[0] in range(*statements.heading[token])]
        or sorted(own, key=lambda date: abs(date[0] - token))
        or [date for date in dates if date[0] < token and not in_statement][-1:]
    )
    return found[0][1] if found else None


def subject_at(words: TokenisedText, start: int) -> tuple[str, str, str]:
    """The side, the specimen and the date as written. Any may be empty."""
    token = int(words.covering(start, start)[0])
    specimens = _specimens(words)
    specimen = bisect_right(specimens, start, key=lambda found: found[0])
    if specimen and words.section[words.covering(specimens[specimen - 1][0], 0)[0]] != words.section[token]:
        specimen = 0
    date = date_at(words, token)
    return (
        SIDES[headed_sides(words)[token] or sides_of(words)[token]],
        specimens[specimen - 1][1] if specimen else "",
        words.item.text[date.start : date.end] if date else "",
    )
