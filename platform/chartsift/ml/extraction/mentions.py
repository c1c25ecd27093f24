"""The places in a text that could hold a field's value."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.tokens import Array, TokenisedText, hash_of, is_among

_CODE_OR_NUMBER = re.compile(r"[^\W\d]{0,2} ?\d|[A-Z] ?[OoXxlI][a-d]?(?![a-z])|[IVl]{1,3}\b")
NOT_STATED, SOMETHING_ELSE = "\0not stated", "\0something else"
"""Keys that no value has."""


class ValueMention(NamedTuple):
    start: int
    end: int
    key: str
    match_type: str
    """How the text matched. It is the name of a dense feature."""
    detail: str = ""
    """A finer description of the match, hashed into a sparse feature."""


@dataclass(frozen=True, eq=False)
class MentionTable:
    """Mentions as columns. `value` indexes `keys`."""

    keys: dict[str, int]
    value: Array
    start: Array
    end: Array
    match_type: Array
    detail: Array

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, some: Array) -> "MentionTable":
        columns = self.value, self.start, self.end, self.match_type, self.detail
        return MentionTable(self.keys, *(column[some] for column in columns))

    def plus(self, more: Iterable[ValueMention]) -> "MentionTable":
        keys = dict(self.keys)
        rows = [
            (keys.setdefault(m.key, len(keys)), m.start, m.end, DENSE_COLUMN[m.match_type], hash_of(m.detail))
            for m in more
        ]
        if not rows:
            return self
        added = np.array(rows, np.int64).reshape(-1, 5).T
        columns = self.value, self.start, self.end, self.match_type, self.detail
        return MentionTable(keys, *map(np.concatenate, zip(columns, added, strict=True)))

    def overruled_by(self, better: list[ValueMention]) -> "MentionTable":
        """With these mentions, in place of any that have the same span."""
        if not better:
            return self
        kept = ~is_among(self.start << 32 | self.end, [mention.start << 32 | mention.end for mention in better])
        return self[kept].plus(better)


NO_MENTIONS = MentionTable({}, *np.zeros((5, 0), np.int64))


def token_mention(
    words: TokenisedText, first: int, last: int, key: str, match_type: str, detail: str = ""
) -> ValueMention:
    return ValueMention(int(words.start[first]), int(words.end[last]), key, match_type, detail)


def is_denied(words: TokenisedText, start: int, end: int) -> bool:
    assertion = words.assertions.assertion_at((start, end))
    if assertion.label != "negative" or not assertion.trigger:
        return assertion.label == "negative"
    # A code or a number is a statement of its own: "no tumour in the nodes, pN0" does not deny the N0.
    stands_alone = _CODE_OR_NUMBER.match(words.item.text, start)
    return not stands_alone or words.item.text[assertion.trigger[1] : start].isspace()
