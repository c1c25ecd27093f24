"""Splits that keep a patient's documents, and near-duplicates, on one side.

Two texts are near-duplicates when they share about 60% of their runs of eight letters and digits, whatever their
case, spacing and punctuation. MinHash with bands (Broder 1997) finds them without comparing every pair.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from chartsift.ml.protocol import Item

SHINGLE_LENGTH = 8
SLOT_BITS = 7
SLOTS = 1 << SLOT_BITS
BAND = 4
MIN_SIMILARITY = 0.6
_NOT_A_LETTER = re.compile(r"[\W_]+")
_MIX = np.random.default_rng(0).integers(1 << 63, size=SHINGLE_LENGTH + 1, dtype=np.uint64) * np.uint64(2) + np.uint64(
    1
)
_EMPTY = np.iinfo(np.uint64).max


def leakage_groups(items: Sequence[Item]) -> list[int]:
    """A number for each item, the same for all that a group or near-duplication ties together."""
    first_of: dict[str, int] = {}
    same_group = [first_of.setdefault(item.group, at) if item.group else at for at, item in enumerate(items)]
    return _components(len(items), [*_near_duplicates(items), np.array([range(len(items)), same_group], int)])


def overlaps_with(items: Sequence[Item], others: Sequence[Item]) -> list[bool]:
    """For each item, whether it shares a group with one of `others` or is among its near-duplicates."""
    both = [*items, *others]
    copies = _components(len(both), _near_duplicates(both))
    taken, groups = set(copies[len(items) :]), {other.group for other in others if other.group}
    return [copy in taken or item.group in groups for item, copy in zip(items, copies, strict=False)]


def assign_folds(
    items: Sequence[Item], count: int = 5, labels: Sequence[Hashable] | None = None, seed: int = 0
) -> list[int]:
    """A fold for each item, even in size and in `labels`. With fewer families than folds, some folds stay empty."""
    return _assign_groups(items, np.full(count, 1 / count), labels, seed)


def train_test_split(
    items: Sequence[Item], test_share: float = 0.25, labels: Sequence[Hashable] | None = None, seed: int = 0
) -> tuple[list[int], list[int]]:
    """The positions of the training items and of the test items. If all are one family, one side is empty."""
    sides = _assign_groups(items, np.array([1 - test_share, test_share]), labels, seed)
    return [at for at, side in enumerate(sides) if not side], [at for at, side in enumerate(sides) if side]


def _assign_groups(
    items: Sequence[Item], shares: NDArray[np.float64], labels: Sequence[Hashable] | None, seed: int
) -> list[int]:
    """Each family goes to the part that is furthest short of its share of that family's labels."""
    family_of = leakage_groups(items)
    held: dict[int, Counter[Hashable]] = defaultdict(Counter)
    for at, family in enumerate(family_of):
        held[family][None if labels is None else labels[at]] += 1
    # Only families that could upset the balance go first: sorting all by size would bias what each part gets.
    large = len(items) * shares.min() / 4
    shuffled = np.random.default_rng(seed).permutation(len(held)).tolist()
    dealt: dict[Hashable, NDArray[np.float64]] = defaultdict(lambda: np.zeros(len(shares)))
    sizes, part_of = np.zeros(len(shares)), {}
    for family in sorted(shuffled, key=lambda family: -max(held[family].total(), large)):
        fullness = sum(count * (dealt[label] + count / 2) for label, count in held[family].items()) / shares
        part_of[family] = part = int(np.lexsort((sizes / shares, fullness))[0])
        for label, count in held[family].items():
            dealt[label][part] += count
            sizes[part] += count
    return [part_of[family] for family in family_of]


def _components(count: int, links: list[NDArray[np.intp]]) -> list[int]:
    ends = np.hstack([np.empty((2, 0), int), *links])
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].tolist()


def _near_duplicates(items: Sequence[Item]) -> list[NDArray[np.intp]]:
    """Links between positions. Within a bucket each text meets its neighbour and the first, not all the rest."""
    sketches, positions = np.empty((len(items), SLOTS), np.uint16), []
    for at, item in enumerate(items):
        if letters := _NOT_A_LETTER.sub("", item.text.casefold()):
            sketches[at] = _minhash(letters)
            positions.append(at)
    worded, links = np.array(positions, int), []
    for band in sketches.reshape(len(items), SLOTS // BAND, BAND).view(np.uint64)[:, :, 0].T:
        order = worded[np.argsort(band[worded], kind="stable")]
        keys = band[order]
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        for earlier in (later - 1, np.searchsorted(keys, keys[later])):
            ends = order[np.array([earlier, later])]
            links.append(ends[:, (sketches[ends[0]] == sketches[ends[1]]).mean(axis=1) >= MIN_SIMILARITY])
    return links


def _minhash(letters: str) -> NDArray[np.uint16]:
    """The least hash in each slot. An empty slot borrows from the next, so that short texts compare too."""
    points = np.frombuffer(letters.ljust(SHINGLE_LENGTH).encode("utf-32-le"), np.uint32).astype(np.uint64)
    hashes = np.correlate(points, _MIX[:SHINGLE_LENGTH])
    hashes = (hashes ^ (hashes >> np.uint64(32))) * _MIX[SHINGLE_LENGTH]
    least = np.full(SLOTS, _EMPTY, np.uint64)
    np.minimum.at(least, (hashes >> np.uint64(64 - SLOT_BITS)).astype(np.intp), hashes)
    filled = np.flatnonzero(least != _EMPTY)
    return (least[filled[np.searchsorted(filled, np.arange(SLOTS)) % len(filled)]] >> np.uint64(16)).astype(np.uint16)
