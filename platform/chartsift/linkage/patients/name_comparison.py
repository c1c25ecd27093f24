"""Scores a name on a page against a registered name, in any word order and allowing for OCR errors."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import OSA

from chartsift.linkage.patients.index import CandidateIndex

_EDIT_PENALTY = 2.5  # Subtracted from the weight for each misread letter.
_INITIAL = 2.0

Strictness = Literal["lenient", "usual", "strict"]
"""When a written word may be a misreading, as Mario may be of Maria.

`lenient`: always, since the record number matches. `usual`: unless it is a registered patient's name. `strict`: never,
since the record number is next to hers and may be a relative's.
"""


class NameSimilarity(NamedTuple):
    """`relative` shares one part and differs in another, as a twin's name does. `weight` is a log likelihood ratio."""

    verdict: Literal["same", "partly", "relative", "different"]
    weight: float = 0.0


def compare_names(
    written: Sequence[str], known: Sequence[str], lookup: CandidateIndex, strictness: Strictness
) -> NameSimilarity:
    seen: set[int] = set()
    matched: set[int] = set()
    weight = 0.0
    for edits, _, words, parts in sorted(_pairs(written, known)):
        is_another_name = strictness == "strict" or (strictness == "usual" and lookup.is_name(written[words[0]]))
        if edits and len(words) == 1 and is_another_name:
            continue
        if seen.isdisjoint(words) and matched.isdisjoint(parts):
            seen.update(words)
            matched.update(parts)
            weight += max(1, sum(lookup.rarity(known[at]) for at in parts) - _EDIT_PENALTY * edits)
    if not matched:
        return NameSimilarity("different")
    # Words further off than the name is long belong to something else.
    spare = len(known) - len(matched)
    words_left = [
        word for at, word in enumerate(written) if at not in seen and min(seen) - spare <= at <= max(seen) + spare
    ]
    parts_left = [part for at, part in enumerate(known) if at not in matched]
    initials = 0
    for word in list(words_left):
        if part := next((one for one in parts_left if one[0] == word[0] and 1 in (len(one), len(word))), None):
            words_left.remove(word)
            parts_left.remove(part)
            initials += 1
    weight += _INITIAL * initials
    if parts_left and words_left:
        # A stray letter or another middle initial only lowers the weight.
        if len(matched) < 2 or (max(map(len, words_left)) > 1 and max(map(len, parts_left)) > 1):
            return NameSimilarity("relative")
        weight -= 2 * _INITIAL
    return NameSimilarity("same" if len(matched) >= min(2, len(known)) else "partly", weight)


def _max_edits(length: int) -> int:
    return (length >= 3) + (length >= 7) + (length >= 12)


def _pairs(written: Sequence[str], known: Sequence[str]) -> Iterator[tuple[int, int, tuple[int, ...], tuple[int, ...]]]:
    """Edit distance, negative length, and the positions on each side. OCR splits words and joins them."""
    parts = [*_pieces(known), *([(known[-1] + known[0], (len(known) - 1, 0))] if len(known) > 1 else [])]
    for word, words_at in _pieces(written):
        for part, parts_at in parts:
            limit = _max_edits(min(len(part), len(word) + 1)) if len(words_at) == len(parts_at) == 1 else 0
            if len(words_at) != len(parts_at) and len(part) >= 9:
                limit = int(all(len(known[at]) > 2 for at in parts_at))
            if (edits := OSA.distance(word, part, score_cutoff=limit)) <= limit:
                yield edits, -len(part), words_at, parts_at


def _pieces(parts: Sequence[str]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for at, part in enumerate(parts):
        if len(part) > 1 or not part.isascii():
            yield part, (at,)
        if at:
            yield parts[at - 1] + part, (at - 1, at)
