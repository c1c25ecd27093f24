"""Ways to divide a text so that each row of a repeating group has a passage to itself."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise

from chartsift.ml.protocol import Item, Span, WordBox

_OPENING = r"(?:^[ \t]*|(?<=[.:;] ))(?:[^\W\d_]{{3,12}} #?(?={0}[.):]))?\(?(?P<label>{0})(?:\)|[.:](?=\s))"
DIVIDERS = {
    "letters": re.compile(_OPENING.format("[A-Z]"), re.MULTILINE),
    "numbers": re.compile(_OPENING.format(r"\d\d?"), re.MULTILINE),
    "paragraphs": re.compile(r"\n[ \t\r]*\n"),
    "lines": re.compile(r"\n"),
    "sentences": re.compile(r"(?<=[.!?])\s+(?![a-z\d])"),
    "clauses": re.compile(r"(?<=[.;])\s|\n"),
}


@dataclass(frozen=True)
class Excerpt:
    """Spans of an item's text, as an item of their own."""

    whole: Item
    pieces: tuple[Span, ...]

    @property
    def item(self) -> Item:
        text = "\n".join(self.whole.text[start:end] for start, end in self.pieces)
        boxes = self._boxes if self.whole.boxes else None
        return Item(f"{self.whole.id}{self.pieces}", text, self.whole.group, boxes=boxes)

    @property
    def _starts(self) -> list[int]:
        return [0, *accumulate(end - start + 1 for start, end in self.pieces[:-1])]

    def in_whole(self, span: Span) -> Span:
        piece = bisect_right(self._starts, span[0]) - 1
        shift = self.pieces[piece][0] - self._starts[piece]
        return span[0] + shift, min(span[1] + shift, self.pieces[piece][1])

    def _boxes(self) -> list[WordBox]:
        boxes = self.whole.boxes() if self.whole.boxes else ()
        return [
            (box[0] - start + here, box[1] - start + here, *box[2:])
            for (start, end), here in zip(self.pieces, self._starts, strict=True)
            for box in boxes
            if start <= box[0] < end
        ]


def divide(item: Item, divider: str) -> list[Excerpt]:
    """Passages with one label, such as specimen B's diagnosis and its description further down, are joined."""
    pattern = DIVIDERS[divider]
    cuts = [
        (found.start(), found["label"] if pattern.groups else found.start()) for found in pattern.finditer(item.text)
    ]
    pieces = defaultdict(list)
    for (start, label), (end, _) in pairwise([(0, -1), *cuts, (len(item.text), -1)]):
        if item.text[start:end].strip():
            pieces[label].append((start, end))
    return [Excerpt(item, tuple(spans)) for spans in pieces.values()]
