"""Replaces identifiers with labels or surrogates, and maps offsets from the original text to the redacted one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

OLD_AGE = "age 90+"
THRESHOLD = 0.3
"""A span with this score is removed. It is below one half, because a miss costs more than a lost word."""
MIN_SCORE = 0.002
"""Below this score, a tagger is sure that a word is no identifier."""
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
        """The same words in `text`. A range that holds part of an identifier gets its whole replacement."""
        if count := bisect_right(self.replacements, start, key=attrgetter("start")):
            last = self.replacements[count - 1]
            start = last.new_start if start < last.end else start - last.end + last.new_end
        if count := bisect_left(self.replacements, end, key=attrgetter("start")):
            last = self.replacements[count - 1]
            end = last.new_end + max(0, end - last.end)
        return start, end


def label(kind: str) -> str:
    return f"[{kind.upper()}]"


def replace(text: str, spans: Iterable[Span], surrogates: Callable[[str, str], str] | None = None) -> Redacted:
    """`surrogates` takes a kind and the original words. Form feeds stay, so that the pages can still be counted."""
    parts: list[str] = []
    replacements = []
    copied = length = 0
    for span in merge_spans(text, spans):
        for stretch in _WITHIN_A_PAGE.finditer(text, span.start, span.end):
            new = surrogates(span.kind, stretch[0]) if surrogates else label(span.kind)
            length += stretch.start() - copied
            parts += [text[copied : stretch.start()], new]
            replacements.append(Replacement(*stretch.span(), span.kind, length, length + len(new)))
            copied, length = stretch.end(), length + len(new)
    return Redacted("".join(parts) + text[copied:], tuple(replacements))


def merge_spans(text: str, spans: Iterable[Span]) -> list[Span]:
    """Joins spans that overlap, and neighbours of one kind. Of spans with the same range, the first gives the kind."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        last = merged[-1] if merged else None
        if last and (span.start < last.end or (span.kind == last.kind and text[last.end : span.start] in ("", " "))):
            merged[-1] = last._replace(end=max(last.end, span.end), score=max(last.score, span.score))
        else:
            merged.append(span)
    return merged
