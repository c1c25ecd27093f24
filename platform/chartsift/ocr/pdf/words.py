"""A PDF's characters as words and lines, with superscripts, subscripts and fractions written out.

A PDF says only where each character is. Characters of one size that follow each other on a baseline make a run, and a
run joins the word that it touches, in whatever order the two were drawn. Distances are in font sizes.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np

from chartsift.ocr.lines import Box, Line, RecognisedWord, bounding_box
from chartsift.ocr.pdf.characters import Character
from chartsift.ocr.pdf.strikethrough import strokes
from chartsift.text.typography import UNKNOWN, subscript, superscript

MAX_SAMPLES = 6
TOUCHING, KERNED, SPACE = 0.1, 0.35, 0.45
SMALLER = 0.9
CELL = 48  # pixels, of the grid in which a run looks for its neighbours


@dataclass(eq=False, slots=True)
class CharacterRun:
    characters: list[Character]
    text: str
    start: float
    end: float
    baseline: float
    size: float
    direction: complex
    separator: str
    previous: "CharacterRun | None" = None  # in the order of drawing
    ends_word: bool = False
    script: Callable[[str], str] | None = None
    is_fraction: bool = False
    is_spaced: bool = False  # from the run before it in its word
    word: "PdfWord | None" = None


@dataclass(eq=False, slots=True)
class PdfWord:
    base: CharacterRun  # gives the size and baseline of its ordinary text
    runs: list[CharacterRun] = field(default_factory=list)


def assemble_lines(characters: Sequence[Character], background: np.ndarray) -> tuple[list[Line], list[Line]]:
    """The lines, and the longest in each font, to be checked against the pixels."""
    runs = _with_stacked_fractions(list(_runs([one for one in characters if one.is_visible])), background)
    _join(runs, background)
    lines: list[Line] = []
    longest: dict[int, tuple[int, Line]] = {}
    length = 0
    last: PdfWord | None = None
    for run in runs:
        if not (word := run.word) or run is not word.runs[0]:
            continue
        # A word that is struck out keeps its room, so that its neighbours do not become two cells.
        found = list(_recognised_words(word)) or [
            RecognisedWord("", bounding_box(one.box for one in word.base.characters), 1.0)
        ]
        # A word in a broken font is left for OCR, and so must not lie within a line.
        if any(UNKNOWN in one.text for one in found):
            last = None
            continue
        if not last or not _continues(last, word):
            lines.append([])
            length = 0
        last, line, font = word, lines[-1], run.characters[0].source.font
        line += found
        length += len(found[0].text)
        if length > longest.get(font, (0,))[0] and found[0].box.width > found[0].box.height:
            longest[font] = length, line
    return lines, list({id(line): line for _, line in longest.values()}.values())[:MAX_SAMPLES]


def _runs(characters: Sequence[Character]) -> Iterator[CharacterRun]:
    first, previous = 0, None
    for index in range(1, len(characters) + 1):
        if index < len(characters) and _same_run(characters[index - 1], characters[index]):
            continue
        own, source = list(characters[first:index]), characters[first].source
        text = "".join([one.text for one in own if not one.is_struck])
        start, end = min([one.start for one in own]), max([one.end for one in own])
        run = CharacterRun(
            own, text, start, end, source.baseline, source.size, source.direction, own[0].separator, previous
        )
        run.ends_word = index < len(characters) and characters[index].separator == " "
        yield run
        first, previous = index, run


def _same_run(a: Character, b: Character) -> bool:
    # PDFium marks no end of line after a hyphen.
    if b.separator or not _touches(a.box, b.box):
        return False
    one, other = a.source, b.source
    if one is other or unicodedata.combining(b.text):
        return True
    return abs(one.baseline - other.baseline) + abs(one.size - other.size) < 0.05 * one.size


def _touches(a: Box, b: Box) -> bool:
    gap = max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom)
    return gap <= 0 or gap < 0.8 * max(a.width, a.height, b.width, b.height)


def _with_stacked_fractions(runs: list[CharacterRun], background: np.ndarray) -> list[CharacterRun]:
    """Two numbers, one above the other with a short bar between them, become one run on their neighbour's line."""
    merged = set()
    for index, (one, other) in enumerate(pairwise(runs)):
        if one in merged or not (one.text.isdecimal() and other.text.isdecimal()):
            continue
        upper, lower = (one, other) if one.baseline < other.baseline else (other, one)
        is_centred = abs(one.start + one.end - other.start - other.end) < one.size
        if not is_centred or not 0.7 < (lower.baseline - upper.baseline) / one.size < 1.8:
            continue
        start, end = min(one.start, other.start), max(one.end, other.end)
        for beside in runs[max(0, index - 1) : index] + runs[index + 2 : index + 3]:
            # In a table, the neighbour is level with one of the numbers, and as large.
            lowest = lower.baseline + (0.1 if one.size < SMALLER * beside.size else -0.15) * beside.size
            is_near = max(start - beside.end, beside.start - end) < 1.5 * beside.size
            if is_near and upper.baseline + 0.15 * beside.size < beside.baseline < lowest:
                along, across = (start - one.size, end + one.size), (upper.baseline - 3, lower.baseline - one.size / 2)
                bars = strokes(background, one.direction, along, across)
                if any(0.6 * (end - start) < bar.end - bar.start < end - start + 1.5 * one.size for bar in bars):
                    one.text, one.characters = f"{upper.text}/{lower.text}", one.characters + other.characters
                    one.start, one.end, one.baseline, one.size = start, end, beside.baseline, beside.size
                    one.is_fraction, one.ends_word = True, other.ends_word
                    merged.add(other)
                break
    return [run for run in runs if run not in merged]


def _join(runs: Sequence[CharacterRun], background: np.ndarray) -> None:
    """Gives each run its word."""
    ends: dict[tuple[int, int], list[CharacterRun]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start):
        column, row = int(run.start // CELL), int(run.baseline // CELL)
        # A cell holds only a few runs, unless text was piled up.
        near = [one for x in (-1, 0, 1) for y in (-1, 0, 1) for one in ends.get((column + x, row + y), [])[-20:]]
        near = [one for one in near if -KERNED < (run.start - one.end) / max(one.size, run.size) < SPACE]
        if run.previous and not run.separator and _touches(run.previous.characters[-1].box, run.characters[0].box):
            near.append(run.previous)
        near.sort(key=lambda one: (one is not run.previous, abs(run.start - one.end)))
        words = (one.word for one in near if one.word and _attach(run, one, one.word, background))
        word = next(words, None) or PdfWord(run)
        word.runs.append(run)
        run.word = word
        ends[int(run.end // CELL), row].append(run)


def _attach(run: CharacterRun, left: CharacterRun, word: PdfWord, background: np.ndarray) -> bool:
    """Whether the run belongs to the word that `left` is in. If so, sets how it is written."""
    base = word.base
    size = max(base.size, run.size)
    gap, rise = (run.start - left.end) / size, (base.baseline - run.baseline) / size
    if run.direction != left.direction or abs(rise) > 0.75 or (left is not word.runs[-1] and not word.runs[-1].script):
        return False
    if abs(rise) > 0.07 and _has_rule_between(left, run, background):
        return False
    follows = left is run.previous and not run.separator
    touches = gap < 2 * TOUCHING
    if _is_script(run, base, touches) and (rise > 0.15 or (rise < -0.07 and touches)):
        run.script, run.is_spaced = superscript if rise > 0 else subscript, not touches
        return True
    # A mark or a mass number may stand before its word.
    if len(word.runs) == 1 and rise < -0.15 and base.size < SMALLER * run.size and _is_script(base, run, touches):
        base.script, run.is_spaced, word.base = superscript, not touches, run
        return True
    is_level = abs(rise) < 0.15
    if follows or (is_level and gap < TOUCHING and (left.script or (gap > -TOUCHING and not left.ends_word))):
        word.base = run if run.size > base.size else base
        return True
    return False


def _has_rule_between(left: CharacterRun, right: CharacterRun, background: np.ndarray) -> bool:
    """Whether a table's vertical rule stands between them. Neighbouring cells need not share a baseline."""
    top, bottom = min(one.baseline - 0.7 * one.size for one in (left, right)), max(left.baseline, right.baseline)
    rules = strokes(background, left.direction * 1j, (top, bottom), (-right.start - 2, -left.end + 2))
    return any(rule.end - rule.start > 0.9 * (bottom - top) for rule in rules)


def _is_script(run: CharacterRun, base: CharacterRun, touches: bool) -> bool:
    """Whether its size and text let it be a superscript or subscript of `base`."""
    if run.is_fraction or not re.search(r"[\w+−–-]", run.text):
        return False
    if 0.45 * base.size < run.size < SMALLER * base.size:
        return touches or (len(run.text) <= 4 and base.baseline - run.baseline > 0.25 * base.size)
    # A typewriter raises a character without making it smaller.
    is_shifted = abs(base.baseline - run.baseline) > 0.2 * base.size
    return touches and is_shifted and len(run.text) <= 4 and SMALLER * base.size <= run.size < base.size / SMALLER


def _continues(last: PdfWord, word: PdfWord) -> bool:
    a, b = last.base, word.base
    if word.runs[0].separator == "\n" and a.direction == 1 and not (last.runs[-1].script or last.runs[-1].is_fraction):
        return False
    size, gap = max(a.size, b.size), max(word.runs[0].start - last.runs[-1].end, last.runs[0].start - word.runs[-1].end)
    in_order = b.start > a.start or any(unicodedata.bidirectional(one) in ("R", "AL") for one in a.text + b.text)
    return a.direction == b.direction and abs(a.baseline - b.baseline) < 0.5 * size and gap < 1.15 * size and in_order


def _recognised_words(word: PdfWord) -> Iterator[RecognisedWord]:
    """Nothing if it is struck out: a superscript goes with its word, though the line passes below it."""
    runs = [run for run in word.runs if run.text]
    if all(run.script for run in runs) and any(one.is_struck for one in word.base.characters):
        return
    parts: list[list[CharacterRun]] = []
    for run in _with_diagonal_fractions(runs, word.base.size):
        # One and a half is not eleven halves.
        if not parts or run.is_spaced or (run.is_fraction and parts[-1][-1].text[-1].isdigit()):
            parts.append([])
        parts[-1].append(run)
    for part in parts:
        pieces = groupby(part, lambda run: run.script)
        text = "".join((script or str)("".join(run.text for run in same)) for script, same in pieces)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        box = bounding_box(one.box for run in part for one in run.characters if not one.is_struck)
        yield RecognisedWord(unicodedata.normalize("NFC", text), box, 1.0)


def _with_diagonal_fractions(runs: list[CharacterRun], size: float) -> list[CharacterRun]:
    """A raised number, a slash and a small number are a fraction, but 10⁵/100 is not."""
    for index, run in enumerate(runs[:-1]):
        if run.script is superscript and run.text.isdecimal():
            rest = runs[index + 1 : index + (3 if len(runs[index + 1].text) == 1 else 2)]
            is_small = rest[-1].size < SMALLER * size and rest[-1].script is not superscript
            if is_small and re.match(r"[/⁄∕]\d", "".join(one.text for one in rest)):
                run.is_fraction, rest[0].text = True, "/" + rest[0].text[1:]
                for one in (run, *rest):
                    one.script = None
    return runs
