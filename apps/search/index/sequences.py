"""A document's words in order, as a string that a regular expression can search in PostgreSQL and in Python.

Each word is an assertion mark, its id in hexadecimal, its sign if it has one, and the initial of its change (such as N
for new) if it has one. A final mark ends the sequence.
A word that is hyphenated across lines precedes its parts, with a mark of its own: "=whole: first- second;".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from chartsift.text.assertion.changes import CHANGES

AFFIRMED, UNAFFIRMED = " ", "!"
NOT_ID = "[^0-9a-f]+"
_WHOLE_AFFIRMED, _WHOLE_UNAFFIRMED = "=", "~"
_AFFIRMED_MARK, _ANY_MARK = "[ =]", "[ =!~]"
_INITIALS = {change: change[0].upper() for change in CHANGES}
_ANY_CHANGE = f"[{''.join(_INITIALS.values())}]?"
_AFFIRMED_ID, _UNAFFIRMED_ID = (re.compile(f"{mark}([0-9a-f]+)") for mark in (_AFFIRMED_MARK, "[!~]"))
_SKIPPED_WHOLE = "(?:[=~][0-9a-f]+:)?"


@dataclass(frozen=True)
class PhraseWord:
    """Matches any of these word ids."""

    ids: frozenset[int]
    sign: str = ""


def code(word_id: int, sign: str) -> str:
    return f"{AFFIRMED}{word_id:x}{sign.replace('−', '-')}"


def with_whole_words(codes: list[str], whole_ids: Mapping[range, int]) -> str:
    """Join the codes. `whole_ids` gives the id of each hyphenated word by the positions of its parts."""
    for parts, whole in whole_ids.items():
        last = codes[parts[-1]]
        unsigned = last.rstrip("+-")
        codes[parts[0]] = f"{_WHOLE_AFFIRMED}{whole:x}:{codes[parts[0]]}"
        codes[parts[-1]] = f"{unsigned};{last[len(unsigned) :]}"
    return "".join(codes)


def with_assertions(sequence: str, unaffirmed: Iterable[int], changes: Mapping[int, str]) -> str:
    """Mark the words at these positions, in a sequence whose words are all affirmed."""
    before = sequence.split(AFFIRMED)
    marks = [AFFIRMED] * (len(before) - 1)
    for position, change in changes.items():
        word, mark, whole = before[position + 1].partition(_WHOLE_AFFIRMED)
        before[position + 1] = word + _INITIALS[change] + mark + whole
    for position in unaffirmed:
        before[position] = before[position].replace(_WHOLE_AFFIRMED, _WHOLE_UNAFFIRMED)
        marks[position] = UNAFFIRMED
    return "".join(map(str.__add__, before, marks))


def pattern(phrase: Sequence[PhraseWord], *, only_affirmed: bool = False, change: str = "") -> str:
    """A phrase is affirmed if its first or last word is, as in "non-small cell" and "fever without source".

    It has the change of its last word.
    """
    words = [_word_pattern(word) + _ANY_CHANGE for word in phrase[:-1]]
    words.append(_word_pattern(phrase[-1]) + _INITIALS.get(change, _ANY_CHANGE))
    choices = (
        _SKIPPED_WHOLE.join((_AFFIRMED_MARK if at == affirmed else _ANY_MARK) + word for at, word in enumerate(words))
        for affirmed in (dict.fromkeys((0, len(words) - 1)) if only_affirmed else [-1])
    )
    return f"(?:{'|'.join(choices)}){_ANY_MARK}"


def _word_pattern(word: PhraseWord) -> str:
    """Matches a plain word, a part of a hyphenated word, or all of one."""
    ids = "|".join(f"{pk:x}" for pk in sorted(word.ids))
    return f"(?:{ids})(?::[^;]+)?;?[{word.sign or '+-'}]{'' if word.sign else '?'}"


def never_affirmed(sequence: str) -> set[int]:
    """The ids of the words whose every mention is unaffirmed."""
    unaffirmed = set(_UNAFFIRMED_ID.findall(sequence))
    return {int(pk, 16) for pk in unaffirmed and unaffirmed.difference(_AFFIRMED_ID.findall(sequence))}


def count_words(sequence: str) -> int:
    return sequence.count(AFFIRMED) + sequence.count(UNAFFIRMED)
