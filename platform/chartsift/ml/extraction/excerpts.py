"""Spans of an item's text, as an item of their own."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate

from chartsift.ml.protocol import Candidate, Item, Prediction, Span, WordBox


@dataclass(frozen=True)
class Excerpt:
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

    def in_whole(self, prediction: Prediction) -> Prediction:
        """The prediction for `item`, with its evidence moved to where it stands in the whole text."""

        def moved(candidates: tuple[Candidate, ...]) -> tuple[Candidate, ...]:
            return tuple(replace(one, evidence=tuple(map(self._in_whole, one.evidence))) for one in candidates)

        return replace(prediction, chosen=moved(prediction.chosen), runners_up=moved(prediction.runners_up))

    def within(self, spans: tuple[Span, ...]) -> tuple[Span, ...]:
        """Where spans of the whole text stand in `item`."""
        return tuple(
            (span[0] - start + here, min(span[1], end) - start + here)
            for span in spans
            for (start, end), here in zip(self.pieces, self._starts, strict=True)
            if start <= span[0] < end
        )

    def _in_whole(self, span: Span) -> Span:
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
