"""What a field has learned, in words that a manager can read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from chartsift.ml.extraction.features import hashed_slots
from chartsift.ml.extraction.layout import layout_of
from chartsift.ml.extraction.model import FieldModel
from chartsift.ml.extraction.prediction import find_candidates
from chartsift.ml.extraction.tokens import hash_of, stem_of, tokenise_item
from chartsift.ml.protocol import Item

_MAX_WORDS = 10
_NEAR = 3


@dataclass(frozen=True)
class KnownTerm:
    value: str
    accepted: int
    passed_over: int
    """Documents that hold it, where it was not the answer."""
    retired: bool


@dataclass(frozen=True)
class FieldSummary:
    """Context words and sections come strongest first, and terms commonest first."""

    before: Sequence[str] = ()
    after: Sequence[str] = ()
    beside: Sequence[str] = ()
    above: Sequence[str] = ()
    sections: Sequence[str] = ()
    terms: Sequence[KnownTerm] = ()


def context_words(model: FieldModel, answered: Iterable[tuple[Item, Iterable[str]]]) -> dict[str, list[str]]:
    """The model keeps only hashes, so the words are recovered from around accepted values."""
    seen: dict[str, Counter[str]] = {
        position: Counter() for position in ("before", "after", "beside", "above", "section")
    }
    for item, keys in answered:
        words = tokenise_item(item)
        mentions, candidates = find_candidates(model, words)
        right = np.flatnonzero(np.isin(mentions.value, [mentions.keys.get(key, -1) for key in keys]))
        if not len(right):
            continue
        best = right[[candidates.rows[right].scores(model.ranker.weights).argmax()]]
        first, last = words.covering(mentions.start[best], mentions.end[best])
        tokens = dict(zip(("before", "after"), words.around(first, last, _NEAR, _NEAR), strict=True))
        if layout := layout_of(words):
            tokens |= {"beside": layout.beside[first], "above": layout.above[first]}
        for position, places in tokens.items():
            seen[position].update({words.tokens[place].casefold() for place in places.ravel() if place >= 0})
        seen["section"].update(name for name, start, end in words.section_names if start <= mentions.start[best] < end)
    context = {}
    for position, counts in seen.items():
        codes = np.array([hash_of(word if position == "section" else stem_of(word)) for word in counts], np.int64)
        weights = dict(zip(counts, model.ranker.weights[hashed_slots(position, codes)], strict=True))
        helpful = [word for word in counts if weights[word] > 0 and counts[word] > 1]
        context[position] = sorted(helpful, key=lambda word: (-weights[word] * counts[word], word))[:_MAX_WORDS]
    context["sections"] = context.pop("section")
    return context


def known_terms(model: FieldModel) -> list[KnownTerm]:
    vocabulary, field = model.vocabulary, model.field
    keys = vocabulary.accepted.keys() | vocabulary.passed_over.keys() if field.takes_phrases else ()
    terms = (
        KnownTerm(
            field.value_of(key, vocabulary.spelling.get(key, key)),
            vocabulary.accepted[key],
            vocabulary.passed_over[key],
            model.is_retired(key),
        )
        for key in keys
    )
    return sorted(terms, key=lambda term: (-term.accepted, term.value))
