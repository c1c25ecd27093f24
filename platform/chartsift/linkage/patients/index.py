"""A project's patients, indexed by record number, birth date and name."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from chartsift.linkage.page_text.identifiers import name_parts, number_key

_SMOOTHING = 3000  # Added to the number of patients, so that names in a small project count as rare too.
_MAX_PARTS = 6


class IndexedPatient(NamedTuple):
    id: int
    record_number: str
    name: str
    birth_date: dt.date | None


class CandidateIndex:
    """One sorted array of hashes points to the rows. A hash that collides only adds a candidate."""

    def __init__(self, people: Iterable[IndexedPatient] = ()) -> None:
        self._people = np.empty(0, object)
        self._ids = np.empty(0, np.int64)
        self._keys = np.empty(0, np.int64)
        self._rows = np.empty(0, np.int32)
        self._name_counts: Counter[str] = Counter()
        self.add(people)

    def __len__(self) -> int:
        return len(self._people)

    def add(self, people: Iterable[IndexedPatient]) -> None:
        """Rows may share an id, as after a merge."""
        added = list(people)
        keys, counts, all_parts = list[int](), list[int](), list[str]()
        for person in added:
            parts = name_parts(person.name)
            own = [hash(number_key(person.record_number)), *name_keys(parts)]
            own += [person.birth_date.toordinal()] if person.birth_date else []
            keys += own
            all_parts += parts
            counts.append(len(own))
        self._name_counts.update(all_parts)
        rows = np.repeat(np.arange(len(self), len(self) + len(added), dtype=np.int32), counts)
        all_keys = np.concatenate([self._keys, np.array(keys, np.int64)])
        order = np.argsort(all_keys, kind="stable")
        self._keys, self._rows = all_keys[order], np.concatenate([self._rows, rows])[order]
        self._people = np.concatenate([self._people, np.fromiter(added, object, len(added))])
        self._ids = np.concatenate([self._ids, np.array([person.id for person in added], np.int64)])

    def rows_of(self, patient_id: int) -> list[IndexedPatient]:
        return list(self._people[self._ids == patient_id])

    def find(
        self, numbers: Iterable[str], days: Iterable[dt.date], names: Iterable[Sequence[str]]
    ) -> list[IndexedPatient]:
        """Everyone who has one of these number keys or birth dates, or two parts of one of these names."""
        wanted = {*map(hash, filter(None, numbers)), *(day.toordinal() for day in days)}
        for parts in names:
            letters = list(map(_letters, parts))
            wanted.update(name_keys(parts), letters, map(sum, zip(letters, letters[1:], letters[2:], strict=False)))
        keys = np.fromiter(wanted, np.int64)
        ranges = zip(self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right"), strict=True)
        rows = [self._rows[first:last] for first, last in ranges if last > first]
        return list(self._people[np.unique(np.concatenate(rows))]) if rows else []

    def is_name(self, part: str) -> bool:
        return part in self._name_counts

    def rarity(self, part: str) -> float:
        """The inverse document frequency of this name part among patients."""
        return math.log((len(self) + _SMOOTHING) / (self._name_counts[part] + 1))


def name_keys(parts: Sequence[str]) -> Iterator[int]:
    letters = [_letters(part) for part in parts[:_MAX_PARTS]]
    yield from map(sum, combinations(letters, 2))
    if len(letters) not in (0, 2):
        yield sum(letters)


@lru_cache(100_000)
def _letters(part: str) -> int:
    """A sum of letter hashes, so it does not depend on the order of the parts or on where they are split."""
    return sum(hash(letter) >> 16 for letter in part[:100])
