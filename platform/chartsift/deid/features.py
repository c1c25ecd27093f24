"""The tagger's input, for training and for use: word pieces, and what an uncased encoder cannot see in them."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from chartsift.text.folding import fold, unaccent
from chartsift.text.lexicon import load_lexicon
from chartsift.text.tokens import TOKEN

LABELS = ("other", "name", "place", "date", "age", "phone", "email", "url", "id")
FEATURES = ("shape", "gap", "lists")
FEATURE_VALUES = 32
WINDOW = 190
"""The most pieces that the encoder reads at once."""

_MAX_PIECES = 8
_MAX_DIGITS = 12
_CONTINUED, _JOINED, _SPACE, _WIDE_SPACE, _LINE_BREAK, _BLANK_LINE = range(6)


@dataclass(frozen=True)
class Encoded:
    spans: list[tuple[int, int]]
    """Of each token."""
    first_pieces: list[int]
    """Each token's first row of `pieces`."""
    pieces: np.ndarray
    """A row for each word piece: its id, then its `FEATURES`."""


class FeatureEncoder:
    def __init__(self, tokenizer_file: Path) -> None:
        specification = json.loads(tokenizer_file.read_bytes())
        specification |= {"padding": None, "truncation": None, "post_processor": None, "added_tokens": []}
        tokenizer: Any = Tokenizer.from_str(json.dumps(specification))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        vocabulary = specification["model"]["vocab"]
        self.opening, self.closing, self.unknown = (vocabulary[f"[{name}]"] for name in ("CLS", "SEP", "UNK"))
        self._rows = lru_cache(100_000)(self._token_rows)

    def encode(self, text: str) -> Encoded:
        text = unaccent(text)
        spans, first_pieces = [], []
        values: list[int] = []
        end = 0
        for token in TOKEN.finditer(text):
            gap = text[end : token.start()]
            spans.append(token.span())
            first_pieces.append(len(values) // (1 + len(FEATURES)))
            values += self._rows(token[0], _SPACE if gap == " " else _gap_class(gap) if end else _BLANK_LINE)
            end = token.end()
        return Encoded(spans, first_pieces, np.array(values, np.int32).reshape(-1, 1 + len(FEATURES)))

    def _token_rows(self, token: str, gap: int) -> tuple[int, ...]:
        word = fold(token[:40])
        is_hangul = "가" <= token[0] <= "힣"
        first, *rest = (not is_hangul and self._tokenizer.encode(word).ids[:_MAX_PIECES]) or [self.unknown]
        shape, lists = _shape_class(token), load_lexicon().get(word, 0)
        return first, shape, gap, lists, *(value for piece in rest for value in (piece, shape, _CONTINUED, lists))


def _gap_class(gap: str) -> int:
    if breaks := gap.count("\n") + 2 * gap.count("\f"):
        return _LINE_BREAK if breaks == 1 else _BLANK_LINE
    return _WIDE_SPACE if gap else _JOINED


def _shape_class(token: str) -> int:
    """0 marks the ends of a window, 1 to 12 count digits, and the rest tell the case."""
    if token.isdecimal():
        return min(len(token), _MAX_DIGITS)
    is_letter = len(token) == 1
    tests: tuple[bool, ...] = (token[0].isdecimal(), "가" <= token[0] <= "힣", not token.isalpha(), token.islower())
    tests += (is_letter and token.isupper(), token.isupper(), token.istitle(), True)
    return _MAX_DIGITS + 1 + tests.index(True)
