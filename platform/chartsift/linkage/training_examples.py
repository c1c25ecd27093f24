"""Training examples from filed documents. Nothing learned is stored, so refiling or erasing one undoes it."""

import datetime as dt
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

MAX_EXAMPLES = 500
MIN_FILINGS = 2
MIN_SHARE = 0.9

_Key = TypeVar("_Key", bound=Hashable)
_Outcome = TypeVar("_Outcome", bound=Hashable)


class FilingExample(NamedTuple):
    """A document with its current patient and date."""

    first_page: str
    received: dt.date
    date: dt.date | None = None
    patient: int | None = None
    fax: int = 0


def consensus(filings: Iterable[tuple[_Key, _Outcome]], share: float = MIN_SHARE) -> dict[_Key, _Outcome]:
    """The outcome that each key had in at least two filings and in `share` of them, so one mistake changes nothing."""
    counts, totals = Counter(filings), Counter[_Key]()
    for (key, _), count in counts.items():
        totals[key] += count
    return {key: outcome for (key, outcome), count in counts.items() if count >= max(MIN_FILINGS, share * totals[key])}
