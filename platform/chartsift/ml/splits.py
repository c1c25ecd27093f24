"""Splits that keep a patient's documents, and near-duplicates, on one side.

Two texts are near-duplicates when they share about 60% of their 8-character shingles, ignoring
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
_MIX = 2 * np.random.default_rng(0).integers(1 << 63, size=SHINGLE_LENGTH + 1, dtype=np.uint64) + 1
_EMPTY = np.iinfo(np.uint64).max


def leakage_groups(items: Sequence[Item]) -> list[int]:
    """A group number for each item. Items of one patient, and near-duplicates, share one."""
    first_of: dict[str, int] = {}
    same_group = [first_of.setdefault(item.group, i) if item.group else i for i, item in enumerate(items)]
    return _components(len(items), [*_near_duplicates(items), np.array([range(len(items)), same_group], int)])


def overlaps_with(items: Sequence[Item], others: Sequence[Item]) -> list[bool]:
    """For each item, whether it shares a group with one of `others` or is among its near-duplicates."""
    both = [*items, *others]
    copies = _components(len(both), _near_duplicates(both))
    taken, groups = set(copies[len(items) :]), {other.group for other in others if other.group}
    return [copy in taken or item.group in groups for item, copy in zip(items, copies, strict=False)]


def assign_folds(items: Sequence[Item], count: int = 5, labels: Sequence[Hashable] | None = None) -> list[int]:
    """A fold for each item, stratified by `labels`. With fewer leakage groups than folds, some folds stay empty."""
    return _assign_groups(items, np.full(count, 1 / count), labels, seed=0)


def train_test_split(
    items: Sequence[Item], test_share: float = 0.25, labels: Sequence[Hashable] | None = None, seed: int = 0
) -> tuple[list[int], list[int]]:
    """The indices of the training items and of the test items. With a single leakage group, one side is empty."""
    sides = _assign_groups(items, np.array([1 - test_share, test_share]), labels, seed)
    return [i for i, side in enumerate(sides) if not side], [i for i, side in enumerate(sides) if side]


def _assign_groups(
    items: Sequence[Item], shares: NDArray[np.float64], labels: Sequence[Hashable] | None, seed: int
) -> list[int]:
    """Each leakage group goes to the part that is furthest below its share of that group's labels."""
    group_of = leakage_groups(items)
    label_counts: dict[int, Counter[Hashable]] = defaultdict(Counter)
    for i, group in enumerate(group_of):
        label_counts[group][None if labels is None else labels[i]] += 1
    # Only groups large enough to upset the balance go first: sorting all by size would bias the parts.
    large = len(items) * shares.min() / 4
    shuffled = np.random.default_rng(seed).permutation(len(label_counts)).tolist()
    assigned: dict[Hashable, NDArray[np.float64]] = defaultdict(lambda: np.zeros(len(shares)))
    sizes, part_of = np.zeros(len(shares)), {}
    for group in sorted(shuffled, key=lambda group: -max(label_counts[group].total(), large)):
        load = sum(count * (assigned[label] + count / 2) for label, count in label_counts[group].items()) / shares
        part_of[group] = part = int(np.lexsort((sizes / shares, load))[0])
        for label, count in label_counts[group].items():
            assigned[label][part] += count
            sizes[part] += count
    return [part_of[group] for group in group_of]


def _components(count: int, links: list[NDArray[np.intp]]) -> list[int]:
    ends = np.hstack([np.empty((2, 0), int), *links])
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].tolist()


def _near_duplicates(items: Sequence[Item]) -> list[NDArray[np.intp]]:
    """Pairs of indices. Within a bucket, each text is compared only with its predecessor and with the first."""
    signatures, positions = np.empty((len(items), SLOTS), np.uint16), []
    for i, item in enumerate(items):
        if letters := _NOT_A_LETTER.sub("", item.text.casefold()):
            signatures[i] = _minhash(letters)
            positions.append(i)
    with_text, links = np.array(positions, int), []
    for band in signatures.reshape(len(items), SLOTS // BAND, BAND).view(np.uint64)[:, :, 0].T:
        order = with_text[np.argsort(band[with_text], kind="stable")]
        keys = band[order]
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        for earlier in (later - 1, np.searchsorted(keys, keys[later])):
            ends = order[np.array([earlier, later])]
            links.append(ends[:, (signatures[ends[0]] == signatures[ends[1]]).mean(axis=1) >= MIN_SIMILARITY])
    return links


def _minhash(letters: str) -> NDArray[np.uint16]:
    """One-permutation MinHash. An empty slot is filled from the next, so that short texts are comparable too."""
    points = np.frombuffer(letters.ljust(SHINGLE_LENGTH).encode("utf-32-le"), np.uint32).astype(np.uint64)
    hashes = np.correlate(points, _MIX[:SHINGLE_LENGTH])
    hashes = (hashes ^ (hashes >> np.uint64(32))) * _MIX[SHINGLE_LENGTH]
    least = np.full(SLOTS, _EMPTY, np.uint64)
    np.minimum.at(least, (hashes >> np.uint64(64 - SLOT_BITS)).astype(np.intp), hashes)
    filled = np.flatnonzero(least != _EMPTY)
    return (least[filled[np.searchsorted(filled, np.arange(SLOTS)) % len(filled)]] >> np.uint64(16)).astype(np.uint16)
