"""Several values of one measurement, as in "from 12.5 to 0.4" or a list with dates, and which of them is the latest."""

from itertools import pairwise

import numpy as np

from chartsift.ml.extraction.mentions import MentionTable
from chartsift.ml.extraction.numbers import in_date, units_of
from chartsift.ml.extraction.priors import DENSE_COLUMN, NAME_COLUMNS, PRIOR_MEAN
from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.subjects import date_at
from chartsift.ml.extraction.tokens import Array, TokenisedText

_EARLIER = frozenset({"from", "previously", "prior", "formerly", "baseline", "initially"})
_LATER = frozenset({"to", "now", "currently", "today"})
_JOINING = _EARLIER | _LATER | {"and", "on", "in", "then", "is", "was", "measures", "measuring", "up", "down"}
_MIN_NAME_SCORE, _MAX_NAMED = 1.0, 30


def follow_series(words: TokenisedText, mentions: MentionTable, dense: Array) -> None:
    """Let a name reach each value of its series, and mark all but the latest as superseded."""
    first, last = words.covering(mentions.start, mentions.end)
    is_named = dense[:, NAME_COLUMNS] @ PRIOR_MEAN[NAME_COLUMNS] >= _MIN_NAME_SCORE
    if not is_named.any():
        return
    is_plain = dense[:, [DENSE_COLUMN["number"], DENSE_COLUMN["unit left out"]]].any(1) & ~in_date(words)[first]
    rows, statement = np.flatnonzero(is_plain).tolist(), statements_of(words).number
    superseded, is_unsaid = dense[:, DENSE_COLUMN["superseded"]], in_date(words) | units_of(words) | ~words.is_word
    for before, row in pairwise(rows):
        if not is_named[before] or statement[first[row]] != statement[last[before]]:
            continue
        gap = range(last[before] + 1, first[row])
        between = {words.lower[at] for at in gap if not is_unsaid[at]}
        is_dated = in_date(words)[gap.start : gap.stop].any()
        if between <= _JOINING and (is_dated or between & (_EARLIER | _LATER)):
            dense[row, NAME_COLUMNS], is_named[row] = dense[before, NAME_COLUMNS], True
            if between & (_EARLIER | _LATER):
                superseded[row if between & _EARLIER else before] = 1
                # A unit that is written once is that of both.
                for way, value in (("number", 1), ("unit left out", 0)):
                    dense[[before, row], DENSE_COLUMN[way]] = value
    named = np.flatnonzero(is_named & is_plain)[:_MAX_NAMED].tolist()
    dates = {row: date.key for row in named if (date := date_at(words, int(first[row]), in_statement=True))}
    superseded[[row for row, date in dates.items() if date < max(dates.values())]] = 1
