"""A document's words in order, as text that a regular expression can search in PostgreSQL and in Python alike.

Each word is a mark, its id in hexadecimal, and its sign if it has one. A last mark ends the sequence.
A word that is broken across lines stands before its parts, with a mark of its own: "=whole: first- second;".
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

AFFIRMED, DOUBTED = " ", "!"
_WHOLE_MARKS = {AFFIRMED: "=", DOUBTED: "~"}
_SURE, _EITHER = "[ =]", "[ =!~]"
_SKIPPED_WHOLE = "(?:[=~][0-9a-f]+:)?"


@dataclass(frozen=True)
class PhraseWord:
    """One word of a phrase: any of these ids."""

    ids: frozenset[int]
    sign: str = ""


def code(word_id: int, sign: str) -> str:
    return f"{AFFIRMED}{word_id:x}{sign}"


def sequence(codes: Iterable[str], doubted: Collection[int], broken: Mapping[range, int]) -> str:
    """`broken` gives the id of a whole word by the positions of its parts."""
    marked = list(codes)
    for position in doubted:
        marked[position] = DOUBTED + marked[position][1:]
    for parts, whole in broken.items():
        first, last = marked[parts[0]], marked[parts[-1]]
        unsigned = last.rstrip("+-")
        marked[parts[0]] = f"{_WHOLE_MARKS[first[0]]}{whole:x}:{first}"
        marked[parts[-1]] = f"{unsigned};{last[len(unsigned) :]}"
    return "".join(marked) + AFFIRMED


def pattern(phrase: Sequence[PhraseWord], *, only_affirmed: bool) -> str:
    """A phrase is affirmed if its first or last word is: either of "non-small cell", "fever without source"."""
    words = list(map(_word, phrase))
    ways = (
        _SKIPPED_WHOLE.join((_SURE if position == sure else _EITHER) + word for position, word in enumerate(words))
        for sure in (dict.fromkeys((0, len(words) - 1)) if only_affirmed else [-1])
    )
    return f"(?:{'|'.join(ways)}){_EITHER}"


def _word(slot: PhraseWord) -> str:
    """It matches a plain word, a part of a broken word, or all of one."""
    ids = "|".join(f"{pk:x}" for pk in sorted(slot.ids))
    return f"(?:{ids})(?::[^;]+)?;?[{slot.sign or '+-'}]{'' if slot.sign else '?'}"


def words_in(part: str) -> int:
    return part.count(AFFIRMED) + part.count(DOUBTED)
