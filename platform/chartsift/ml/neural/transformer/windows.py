"""Tokenises texts, with each token's style, and splits them into windows that fit the encoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from tokenizers import Tokenizer

from chartsift.ml.neural.network import TokenSequence

WORD, STYLE, POSITION, ROLE = range(4)
"""A token has the first two, and a cell of a window all four."""
_GAPS, _CASES = 4, 4
STYLES = 1 + _GAPS * _CASES
"""Zero is not text. The rest say what stands before a token (nothing, a space, a new line or an empty line) and what
its letters are (lower, title, upper or a digit)."""
FIRST_LINE_START_STYLE = 1 + 2 * _CASES
"""The lowest style of a token that starts a line."""
POSITIONS = 4
"""A window is the only one, the first, the last or a middle one."""
PADDING, CONTEXT, OWN = range(3)
MASKED = -1
"""In place of a word's id."""
_PLANE = "".join(map(chr, range(1 << 16)))
_SPACE, _UPPER, _DIGIT = (np.array(list(map(test, _PLANE))) for test in (str.isspace, str.isupper, str.isdigit))


def tokenise(tokenizer: Tokenizer, texts: Sequence[str]) -> list[TokenSequence]:
    """Each token's id and style. Tokenizers drop line breaks and case, which say much about a scanned page."""
    encodings = tokenizer.encode_batch(list(texts), add_special_tokens=False)
    counts = np.array([len(encoding) for encoding in encodings])
    ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    offsets = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
    shift = np.repeat(np.cumsum([2, *(len(text) + 2 for text in texts[:-1])]), counts)[:, None]
    spans = np.fromiter(offsets, np.int64, 2 * len(ids)).reshape(-1, 2) + shift
    # The texts are processed as one string, each after an empty line.
    points = np.frombuffer("\n\n".join(["", *texts, ""]).encode("utf-32-le"), np.uint32).clip(max=0xFFFF)
    # Some tokenizers count the space before a word as part of it.
    spans[:, 0] += _SPACE[points[spans[:, 0]]] & (spans[:, 0] < spans[:, 1])
    start, end = spans.T
    breaks = np.diff(np.cumsum(points == ord("\n"), dtype=np.int32)[start - 1], prepend=0).clip(0, 2)
    gap = np.where(breaks, 1 + breaks, _SPACE[points[start - 1]])
    case = np.where(_DIGIT[points[start]], 3, _UPPER[points[start]] * (1 + _UPPER[points[end - 1]]))
    rows, cuts = np.column_stack([ids, 1 + gap * _CASES + case]).astype(np.int32), np.cumsum(counts)[:-1]
    empty = TokenSequence(np.zeros((1, 2), np.int32), np.zeros((1, 2), np.int32))
    return [
        TokenSequence(own, positions) if len(own) else empty
        for own, positions in zip(np.split(rows, cuts), np.split((spans - shift).astype(np.int32), cuts), strict=True)
    ]


@dataclass(frozen=True)
class Windows:
    cells: np.ndarray
    """[window, position, column]. The cells whose role is OWN are the texts' tokens, in order."""
    text_index: np.ndarray
    """Each window's text."""


@dataclass(frozen=True)
class WindowSplitter:
    """Cuts a text into windows of equal length, so that the last is not mostly padding."""

    width: int
    margin: int
    """Tokens of context from each neighbouring window."""
    opening: tuple[int, ...]
    closing: tuple[int, ...]

    def stride(self, length: int) -> int:
        capacity = self.width - len(self.opening) - len(self.closing)
        return length if length <= capacity else math.ceil(length / math.ceil(length / (capacity - 2 * self.margin)))

    def split(self, texts: Sequence[TokenSequence]) -> Windows:
        plan = [
            (owner, text.ids, start, min(start + stride, len(text)))
            for owner, text in enumerate(texts)
            for stride in [self.stride(len(text))]
            for start in range(0, len(text), stride)
        ]
        cells, first, widest = np.zeros((len(plan), self.width, ROLE + 1), np.int32), len(self.opening), 0
        for row, (_, ids, start, end) in zip(cells, plan, strict=True):
            left = max(0, start - self.margin)
            seen = ids[left : end + self.margin]
            last = first + len(seen)
            used = last + len(self.closing)
            row[:first, WORD], row[first:last, :POSITION], row[last:used, WORD] = self.opening, seen, self.closing
            row[:used, POSITION], row[:used, ROLE] = 2 * (start > 0) + (end < len(ids)), CONTEXT
            row[first + start - left : first + end - left, ROLE] = OWN
            widest = max(widest, used)
        # Kernels are prepared once for each shape, and run best on multiples of eight.
        return Windows(cells[:, : widest + -widest % 8], np.array([owner for owner, *_ in plan]))
