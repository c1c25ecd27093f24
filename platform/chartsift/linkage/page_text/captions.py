"""The words that a form prints before or above its values, whether or not they are a known label."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.labels import NAME_WORD, FieldLabel, LabelledPage
from chartsift.text.names import ocr_name_key

_MAX_WORDS, _REACH, _MAX_CAPTIONS = 3, 80, 200
_MARK = re.compile(r"[:;]|\.{3,}")
_STOP = re.compile(r"([\n\t\d:;]|\.{3})")
_LINE, _CELL = re.compile(r"[^\n]+"), re.compile(r"[^\n\t]+")
_WORDS = rf"(?:(?:{NAME_WORD.pattern})[ ./-]{{0,2}}){{1,{_MAX_WORDS}}}+"
_ALONE, _LEADING = re.compile(rf" ?{_WORDS}[:;]? ?"), re.compile(rf"{_WORDS}(?<![\w-])(?=\d)")


class Caption(NamedTuple):
    start: int
    end: int
    value_start: int
    value_end: int
    key: str
    is_repeat: bool
    """It is the second such caption, like a guarantor's "DOB". Its key then starts with the previous caption's."""


@lru_cache(64)
def find_captions(form: LabelledPage) -> tuple[Caption, ...]:
    text, found = form.text, list[Caption]()
    in_dates = {at for date in labelled_dates(form) for at in range(date.start, date.end)}
    by_end = {words[-1].end(): (words, value) for words, value in (*_before_marks(form), *_in_cells(text)) if words}
    spans = [by_end[end] for end in sorted(by_end) if end - 1 not in in_dates][:_MAX_CAPTIONS]
    starts, seen, before = [words[0].start() for words, _ in spans], set(), ""
    for at, (words, value) in enumerate(spans):
        own, cell = "".join(ocr_name_key(word[0]) for word in words), _CELL.match(text, value)
        end = min([cell.end() if cell else value, *(start for start in starts[at + 1 : at + 2] if start >= value)])
        key = before + own if own in seen else own
        found.append(Caption(words[0].start(), words[-1].end(), value, end, key, own in seen))
        seen.add(before := own)
    return tuple(found)


def caption_keys(form: LabelledPage) -> dict[int, str]:
    """By the start of their values."""
    return {caption.value_start: caption.key for caption in find_captions(form)}


def _before_marks(form: LabelledPage) -> Iterator[tuple[list[re.Match[str]], int]]:
    text = form.text
    for mark in _MARK.finditer(text):
        *earlier, own = _STOP.split(text[max(0, mark.start() - _REACH) : mark.start()])
        # In "Name: Ana Kim Born:", nothing but the spaces says where the value ends.
        most = 1 if earlier and earlier[-1] in (":", ";", "...") else _MAX_WORDS
        if words := list(NAME_WORD.finditer(text, mark.start() - len(own), mark.start()))[-most:]:
            value = form.value_after(FieldLabel(words[0].start(), words[-1].end(), ""))
            yield words, value + (text[value : value + 1] == "\n")


def _in_cells(text: str) -> Iterator[tuple[list[re.Match[str]], int]]:
    """The head of a column, the cell before a value, or the words before a number."""
    rows = [[cell.span() for cell in _CELL.finditer(text, *line.span())] for line in _LINE.finditer(text)]
    for row, below in pairwise([*rows, []]):
        alone = [len(row) > 1 and _ALONE.fullmatch(text, *cell) for cell in row]
        is_head = len(row) == len(below) > 2 and all(alone)
        for at, cell in enumerate(row):
            is_beside = alone[at] and at % 2 == 0 and at + 1 < len(row) and not _MARK.search(text, *row[at + 1])
            if is_head or is_beside:
                yield list(NAME_WORD.finditer(text, *cell)), (below[at] if is_head else row[at + 1])[0]
            elif leading := _LEADING.match(text, *cell):
                yield list(NAME_WORD.finditer(text, *leading.span())), leading.end()
