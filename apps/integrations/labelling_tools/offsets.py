"""Turns another tool's offsets into code points. No export says how its offsets were counted."""

import re
from collections.abc import Sequence
from itertools import accumulate

import regex

OffsetPair = tuple[int, int]
OffsetMap = Sequence[int]
"""For each of a tool's offsets into a text, the offset in code points."""

_INSIDE_WORD = regex.compile(r"(?<=\w)(?=\w)")


def code_points(text: str) -> OffsetMap:
    return range(len(text) + 1)


def utf16_units(text: str) -> OffsetMap:
    if max(text, default="") <= "\uffff":
        return code_points(text)
    return [at for at, character in enumerate(text + " ") for _ in range(1 + (character > "\uffff"))]


def graphemes(text: str) -> OffsetMap:
    """A letter with its accents, an emoji with its modifiers and CRLF count as one each."""
    if text.isascii():
        return without_carriage_returns(text)
    return [0, *accumulate(map(len, regex.findall(r"\X", text)))]


def without_carriage_returns(text: str) -> OffsetMap:
    if "\r\n" not in text:
        return code_points(text)
    return [0, *accumulate(map(len, re.findall(r"(?s)\r\n|.", text)))]


def convert(place: OffsetPair, counting: OffsetMap) -> OffsetPair | None:
    start, end = place
    if 0 <= start < end < len(counting) and counting[start] < counting[end]:
        return counting[start], counting[end]
    return None


def covers_whole_words(text: str, place: OffsetPair) -> bool:
    return not any(_INSIDE_WORD.match(text, edge) for edge in place)
