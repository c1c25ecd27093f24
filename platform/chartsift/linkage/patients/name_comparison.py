"""Whether a name on a page is a registered one, in any order and through OCR's slips."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import OSA

from chartsift.linkage.patients.index import PatientLookup

_SLIP = 2.5  # what each misread letter takes from the weight
_INITIAL = 2.0

Strictness = Literal["expected", "usual", "wary"]
"""Mario is no misread Maria if someone is called Mario. He may be if the record number is Maria's, and he never is if
the number is next to hers."""


class NameSimilarity(NamedTuple):
    """`kin` shares a part and differs in another, as a twin's name does. `weight` is a log likelihood ratio."""

    verdict: Literal["same", "partly", "kin", "different"]
    weight: float = 0.0


def compare_names(
    written: Sequence[str], known: Sequence[str], register: PatientLookup, trust: Strictness
) -> NameSimilarity:
    seen: set[int] = set()
    matched: set[int] = set()
    weight = 0.0
    for slips, _, words, parts in sorted(_pairs(written, known)):
        is_another_name = trust == "wary" or (trust == "usual" and register.is_name(written[words[0]]))
        if slips and len(words) == 1 and is_another_name:
            continue
        if seen.isdisjoint(words) and matched.isdisjoint(parts):
            seen.update(words)
            matched.update(parts)
            weight += max(1, sum(register.rarity(known[at]) for at in parts) - _SLIP * slips)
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
        # A stray letter, or another middle initial, is a doubt and no more.
        if len(matched) < 2 or (max(map(len, words_left)) > 1 and max(map(len, parts_left)) > 1):
            return NameSimilarity("kin")
        weight -= 2 * _INITIAL
    return NameSimilarity("same" if len(matched) >= min(2, len(known)) else "partly", weight)


def _allowed_slips(length: int) -> int:
    return (length >= 3) + (length >= 7) + (length >= 12)


def _pairs(written: Sequence[str], known: Sequence[str]) -> Iterator[tuple[int, int, tuple[int, ...], tuple[int, ...]]]:
    """Slips, minus the length, and the places on each side. OCR breaks words and runs them together."""
    parts = [*_pieces(known), *([(known[-1] + known[0], (len(known) - 1, 0))] if len(known) > 1 else [])]
    for word, words_at in _pieces(written):
        for part, parts_at in parts:
            limit = _allowed_slips(min(len(part), len(word) + 1)) if len(words_at) == len(parts_at) == 1 else 0
            if len(words_at) != len(parts_at) and len(part) >= 9:
                limit = int(all(len(known[at]) > 2 for at in parts_at))
            if (slips := OSA.distance(word, part, score_cutoff=limit)) <= limit:
                yield slips, -len(part), words_at, parts_at


def _pieces(parts: Sequence[str]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for at, part in enumerate(parts):
        if len(part) > 1 or not part.isascii():
            yield part, (at,)
        if at:
            yield parts[at - 1] + part, (at - 1, at)
