"""Puts a label in the place of each identifier, and tells where the rest of the text went."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

_WITHIN_A_PAGE = re.compile(r"[^\f]+")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    score: float = 1.0


class Replacement(NamedTuple):
    """`start` and `end` are in the original, `new_start` and `new_end` in the redacted text."""

    start: int
    end: int
    kind: str
    new_start: int
    new_end: int


@dataclass(frozen=True)
class Redacted:
    text: str
    replacements: tuple[Replacement, ...]

    def move(self, start: int, end: int) -> tuple[int, int]:
        """The same words in `text`. A range that holds part of an identifier gets its whole label."""
        if count := bisect_right(self.replacements, start, key=attrgetter("start")):
            last = self.replacements[count - 1]
            start = last.new_start if start < last.end else start - last.end + last.new_end
        if count := bisect_left(self.replacements, end, key=attrgetter("start")):
            last = self.replacements[count - 1]
            end = last.new_end + max(0, end - last.end)
        return start, end


def replace(text: str, finds: Iterable[Span]) -> Redacted:
    """Form feeds stay, so that the pages can still be counted."""
    parts: list[str] = []
    replacements = []
    copied = length = 0
    for find in _merged(text, finds):
        label = f"[{find.kind.upper()}]"
        for stretch in _WITHIN_A_PAGE.finditer(text, find.start, find.end):
            length += stretch.start() - copied
            parts += [text[copied : stretch.start()], label]
            replacements.append(Replacement(*stretch.span(), find.kind, length, length + len(label)))
            copied, length = stretch.end(), length + len(label)
    return Redacted("".join(parts) + text[copied:], tuple(replacements))


def _merged(text: str, finds: Iterable[Span]) -> list[Span]:
    """Of finds with the same range, the earliest gives the kind."""
    merged: list[Span] = []
    for find in sorted(finds, key=lambda find: (find.start, -find.end)):
        last = merged[-1] if merged else None
        if last and (find.start < last.end or (find.kind == last.kind and text[last.end : find.start] in ("", " "))):
            merged[-1] = last._replace(end=max(last.end, find.end))
        else:
            merged.append(find)
    return merged
