"""The (item, rater, label) table that the agreement statistics take, encoded as integer arrays."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chartsift.errors import UserError
from chartsift.ml.protocol import label_key

Label = str | frozenset[str]
Codes = NDArray[np.intp]
Numbers = NDArray[np.float64]
CONFLICTS_NAMED = 5
# A leading zero marks a code, and a comma before three digits may separate thousands.
_NUMBER = re.compile(r"(?=.*\d)([-+]?)(0|[1-9]\d*|)(?:\.(\d*)|,(\d\d?))?")
# With a decimal point or a second comma, the commas can only separate thousands.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}(?:(?:,\d{3})+|(?:,\d{3})*\.\d+)")


@dataclass(frozen=True, eq=False)
class Ratings:
    """`item`, `rater` and `value` index the three lists of names. They are sorted by item, then rater."""

    items: Sequence[Any]
    raters: Sequence[Any]
    values: Sequence[Label]
    item: Codes
    rater: Codes
    value: Codes

    @cached_property
    def sizes(self) -> Codes:
        """How many people answered each item."""
        return np.bincount(self.item, minlength=len(self.items))

    @cached_property
    def votes(self) -> tuple[Codes, Codes, Codes]:
        """Each distinct answer to each item: the item, the value, and how many people gave it."""
        width = len(self.values) or 1
        keys, counts = count_keys(self.item * width + self.value, len(self.items) * width)
        return keys // width, keys % width, counts

    @cached_property
    def overlap(self) -> Self:
        """The ratings of items that two or more people answered."""
        shared = self.sizes[self.item] > 1
        return self if shared.all() else self.where(shared)

    @property
    def many(self) -> bool:
        return any(isinstance(value, frozenset) for value in self.values)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return replace(self, item=self.item[keep], rater=self.rater[keep], value=self.value[keep])

    def recoded(self, change: Callable[[Label], Label]) -> Self:
        values, codes = _encode([change(value) for value in self.values])
        return replace(self, values=values, value=codes[self.value])


def collect_ratings(ratings: Iterable[tuple[Hashable, Hashable, Label]]) -> Ratings:
    """Gather (item, rater, value) rows. A many-valued answer is a frozenset.

    Answers with the same `answer_key` are one, under their commonest spelling. A repeated row counts once.
    A rater who gave one item two different answers is named in a `UserError`.
    """
    rows = list(ratings)
    (items, item), (raters, rater), (written, value) = (_encode([row[at] for row in rows]) for at in range(3))
    uses: Counter[str] = Counter()
    for answer, count in zip(written, np.bincount(value).tolist(), strict=True):
        uses.update(dict.fromkeys(sorted(options_in(answer)), count))
    spelling = commonest_spellings(uses, answer_key)
    order = np.argsort(item * len(raters) + rater, kind="stable")
    found = Ratings(items, raters, written, item[order], rater[order], value[order]).recoded(
        lambda answer: spelling[answer] if isinstance(answer, str) else frozenset(map(spelling.__getitem__, answer))
    )
    repeated = (np.diff(found.item, prepend=-1) == 0) & (np.diff(found.rater, prepend=-1) == 0)
    conflicts = np.flatnonzero(repeated & (np.diff(found.value, prepend=-1) != 0))
    if len(conflicts):
        named = "; ".join(
            f"{raters[found.rater[at]]!r} answered item {items[found.item[at]]!r} with both "
            + " and ".join(repr(format_label(found.values[code])) for code in found.value[at - 1 : at + 1])
            for at in conflicts[:CONFLICTS_NAMED]
        )
        more = f"; and {len(conflicts) - CONFLICTS_NAMED} more" if len(conflicts) > CONFLICTS_NAMED else ""
        raise UserError(f"{named}{more}. Keep one answer for each rater and item.")
    return found.where(~repeated)


def answer_key(text: str) -> str:
    """The same for all spellings of one answer: Yes and ｙｅｓ, or 1, +1, 1.0 and 1,0."""
    key = label_key(text)
    if not (number := _NUMBER.fullmatch(key.replace(",", "") if _GROUPED.fullmatch(key) else key)):
        return key
    digits = f"{number[2] or 0}.{number[3] or number[4] or ''}".rstrip("0").rstrip(".")
    return f"-{digits}" if number[1] == "-" and digits != "0" else digits


def commonest_spellings(uses: Counter[str], key: Callable[[str], str] = label_key) -> dict[str, str]:
    """For each text, the commonest way in which it was written."""
    usual: dict[str, str] = {}
    return {text: usual.setdefault(key(text), " ".join(text.split())) for text, _ in uses.most_common()}


def options_in(value: Label) -> frozenset[str]:
    return frozenset([value]) if isinstance(value, str) else value


def format_label(value: Label) -> str:
    return ", ".join(sorted(options_in(value))) or "(none)"


def as_numbers(values: Sequence[Label]) -> Numbers | None:
    try:
        numbers = [float(answer_key(format_label(value))) for value in values]
    except ValueError:
        return None
    return np.array(numbers) if all(map(math.isfinite, numbers)) else None


def ranks(ratings: Ratings, order: Sequence[str] | None) -> Numbers | None:
    """Each value's step on the scale: by `order`, or else by size if all are numbers. None if there is no scale."""
    if ratings.many:
        return None
    if not order:
        numbers = as_numbers(ratings.values)
        return None if numbers is None else np.unique(numbers, return_inverse=True)[1].astype(float)
    steps = {answer_key(name): float(step) for step, name in enumerate(order)}
    names = [format_label(value) for value in ratings.values]
    if missing := [name for name in names if answer_key(name) not in steps]:
        raise UserError(f"The order of answers leaves out {missing[0]!r}. List every answer, from lowest to highest.")
    return np.array([steps[answer_key(name)] for name in names])


def count_keys(keys: Codes, space: int) -> tuple[Codes, Codes]:
    """The distinct keys below `space` and their counts, without a sort where counting is cheaper."""
    if space > 4 * len(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    present = np.flatnonzero(counts)
    return present, counts[present]


def concatenated_ranges(starts: Codes, lengths: Codes) -> Codes:
    """The ranges that begin at `starts`, one after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def _encode(names: Sequence[Any]) -> tuple[list[Any], Codes]:
    codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
    return list(codes), np.fromiter(map(codes.__getitem__, names), np.intp, len(names))
