"""A long text is scored window by window, and its best passages are then read together as one text."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from chartsift.ml.extraction.excerpts import Excerpt
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.extraction.prediction import find_candidates
from chartsift.ml.extraction.tokens import tokenise_item
from chartsift.ml.protocol import Example, Item, Span

_MAX_WHOLE, _WINDOW, _MARGIN = 100_000, 20_000, 400
"""In characters. Memory grows with the text that is read at once."""
_MAX_PASSAGES, _MAX_IN_WINDOW = 100, 20
_HOLDS_THE_ANSWER = 1000


def is_long(item: Item) -> bool:
    return len(item.text) > _MAX_WHOLE


def shortened(model: FieldModel, example: Example) -> Example:
    if not is_long(example.item):
        return example
    excerpt = best_passages(model, example.item, {model.field.key_of(value) for value in example.values}, example.spans)
    return replace(example, item=excerpt.item, spans=excerpt.within(example.spans))


def best_passages(
    model: FieldModel, item: Item, answer: Collection[str | None] = (), highlights: tuple[Span, ...] = ()
) -> Excerpt:
    """The passages around the likeliest mentions. To learn from, also those around the answer and the highlights."""
    scored = sorted(_best_mentions(model, item, answer), reverse=True)
    holding = [span for score, span in scored if score > _HOLDS_THE_ANSWER / 2][: _MAX_PASSAGES // 2]
    others = [span for score, span in scored if score <= _HOLDS_THE_ANSWER / 2]
    pieces: list[Span] = []
    for start, end in sorted([(0, 0), *highlights, *holding, *others][:_MAX_PASSAGES]):
        first, last = _around(item.text, start, end)
        if pieces and first <= pieces[-1][1]:
            first, last = pieces[-1][0], max(pieces.pop()[1], last)
        pieces.append((first, last))
    return Excerpt(item, tuple(pieces))


def _best_mentions(model: FieldModel, item: Item, answer: Collection[str | None]) -> Iterator[tuple[float, Span]]:
    for start in range(0, len(item.text), _WINDOW):
        first, last = _around(item.text, start, start + _WINDOW)
        window = tokenise_item(Excerpt(item, ((first, last),)).item)
        mentions, candidates = find_candidates(model, window, to_predict=True)
        scores = candidates.rows[: len(mentions)].scores(model.ranker.weights)
        holds = np.isin(mentions.value, [mentions.keys.get(key or "", -1) for key in answer])
        for some in (np.flatnonzero(holds), np.flatnonzero(~holds)):
            for place in some[np.argsort(-scores[some], kind="stable")][:_MAX_IN_WINDOW]:
                span = first + int(mentions.start[place]), first + int(mentions.end[place])
                yield float(scores[place]) + _HOLDS_THE_ANSWER * bool(holds[place]), span


def _around(text: str, start: int, end: int) -> Span:
    """The span with a margin, cut at a line's end or else a space, so that no number is cut in two."""
    low, high = max(0, start - _MARGIN), min(len(text), end + _MARGIN)
    firsts = (text.find(mark, low, (low + start) // 2) + 1 for mark in "\n ")
    lasts = (text.rfind(mark, (end + high) // 2, high) + 1 for mark in "\n ")
    return low and next(filter(None, firsts), low), high if high == len(text) else next(filter(None, lasts), high)
