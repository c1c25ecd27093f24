"""What is learned from filed documents is worked out from them afresh, so it ends when they are refiled or erased."""

import datetime as dt
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

MAX_EXAMPLES = 500
MIN_FILINGS = 2
MIN_SHARE = 0.9

_Thing = TypeVar("_Thing", bound=Hashable)
_Meaning = TypeVar("_Meaning", bound=Hashable)


class FilingExample(NamedTuple):
    """A document as it is filed today."""

    first_page: str
    received: dt.date
    date: dt.date | None = None
    patient: int | None = None
    fax: int = 0


def consensus(filings: Iterable[tuple[_Thing, _Meaning]], share: float = MIN_SHARE) -> dict[_Thing, _Meaning]:
    """What each thing meant in at least two filings, and in that share of them. So one mistake teaches nothing."""
    counts, totals = Counter(filings), Counter[_Thing]()
    for (thing, _), count in counts.items():
        totals[thing] += count
    return {
        thing: meaning for (thing, meaning), count in counts.items() if count >= max(MIN_FILINGS, share * totals[thing])
    }
