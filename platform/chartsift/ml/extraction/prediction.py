"""From scored candidates to what a person is shown."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from chartsift.ml.extraction.document_similarity import document_vector
from chartsift.ml.extraction.field import is_seeded
from chartsift.ml.extraction.mentions import NOT_STATED, SOMETHING_ELSE, MentionTable, is_denied
from chartsift.ml.extraction.model import Candidates, FieldModel
from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.tokens import Array, TokenisedText, hash_of, tokenise_item
from chartsift.ml.protocol import Candidate, Item, Prediction, Span

_RUNNERS_UP = 4
_MOST_EVIDENCE = 5
_NEGLIGIBLE = 0.005
_FAINTEST = 0.002
"""The least share of a value's odds for which a mention counts as its evidence."""
_GUESSED = (DENSE_COLUMN["either order"], DENSE_COLUMN["either notation"])


@dataclass(frozen=True, eq=False)
class ScoredValues:
    """Confidences here are not yet calibrated."""

    ranked: dict[str, Candidate]
    """By key, likeliest first."""
    not_stated: float
    chances: dict[str, float]


def find_candidates(model: FieldModel, words: TokenisedText) -> tuple[MentionTable, Candidates]:
    mentions = model.field.find(words)
    if model.field.settings.adaptive:
        mentions = mentions.overruled_by(model.vocabulary.misread_in(words.item.text))
    rows = model.field.describe(words, mentions)
    return mentions, model.slate(mentions.keys, mentions.value, rows, _judge_likeness(model, words))


def score_item(model: FieldModel, item: Item) -> ScoredValues:
    words = tokenise_item(item)
    return score_candidates(model, words, *find_candidates(model, words))


def _judge_likeness(model: FieldModel, words: TokenisedText) -> Array:
    return model.likeness.judge([document_vector(words)])[0] if model.likeness.gists else np.zeros(())


def score_candidates(
    model: FieldModel, words: TokenisedText, mentions: MentionTable, slate: Candidates
) -> ScoredValues:
    field, many = model.field, model.field.task.many
    odds = np.exp(slate.rows.scores(model.ranker.weights).clip(-200, 200), dtype=float)
    if field.takes_phrases:
        _heed_negation(words, mentions, slate, odds, 1 if many else odds.sum())
    _strike_denied_options(mentions, slate, odds)
    totals = np.bincount(slate.value, odds, len(slate.keys))
    chances = totals / (1 + totals if many else totals.sum())
    ranked: dict[str, Candidate] = {}
    taken = np.zeros(len(words.item.text) + 1, bool)
    for value in sorted(np.flatnonzero(chances > _NEGLIGIBLE), key=lambda value: -chances[value]):
        key = slate.keys[value]
        if key in (NOT_STATED, SOMETHING_ELSE) or not _may_offer(model, key):
            continue
        places = np.flatnonzero((mentions.value == value) & (odds[: len(mentions)] > totals[value] * _FAINTEST))
        places = places[np.argsort(-odds[places], kind="stable")]
        places = places[odds[places] > odds[places].max(initial=0) / 20]
        chance = float(chances[value])
        if many and field.takes_phrases and len(places):
            # Where "cell lymphoma" lies inside a likelier "B cell lymphoma", it is no second value.
            free = np.array([not taken[mentions.start[place] : mentions.end[place]].any() for place in places])
            left = totals[value] * (odds[places[free]].sum() / odds[places].sum() + _NEGLIGIBLE)
            chance = min(chance, left / (1 + left), 1 if free.any() else _NEGLIGIBLE * 10)
            for place in places[free]:
                taken[mentions.start[place] : mentions.end[place]] = True
        spans = tuple(dict.fromkeys((int(mentions.start[p]), int(mentions.end[p])) for p in places[:_MOST_EVIDENCE]))
        hedged = all(words.passage.assertion_at(span).label == "uncertain" for span in spans)
        doubtful = len(places) > 0 and (hedged or mentions.way[places[0]] in _GUESSED)
        ranked[key] = Candidate(_value(model, key, words, spans), chance, spans, bool(doubtful))
    by_key = dict(zip(slate.keys, chances.tolist(), strict=True)) if not field.takes_phrases else {}
    not_stated = 0.0 if many else float(chances[slate.keys.index(NOT_STATED)])
    return ScoredValues(dict(sorted(ranked.items(), key=lambda pair: -pair[1].confidence)), not_stated, by_key)


def _heed_negation(words: TokenisedText, mentions: MentionTable, slate: Candidates, odds: Array, total: float) -> None:
    """Give denied phrases' odds to "not stated". A value that is only denied is not implied either."""
    denied = np.zeros(len(slate.keys))
    for place in np.flatnonzero(odds[: len(mentions)] > total * _NEGLIGIBLE / 10):
        if is_denied(words, int(mentions.start[place]), int(mentions.end[place])):
            denied[mentions.value[place]] += odds[place]
            odds[place] = 0
    stated = np.bincount(mentions.value, odds[: len(mentions)], len(denied))
    odds[(denied > 20 * stated)[slate.value]] = 0
    if NOT_STATED in slate.keys and not stated.max(initial=0) > denied.sum() / 100:
        odds[slate.value == slate.keys.index(NOT_STATED)] += denied.sum()


def _strike_denied_options(mentions: MentionTable, slate: Candidates, odds: Array) -> None:
    denied = mentions.detail[mentions.way == DENSE_COLUMN["denied option"]]
    stated = mentions.value[mentions.way == DENSE_COLUMN["option"]]
    for value, key in enumerate(slate.keys if len(denied) else ()):
        if hash_of(key) in denied and value not in stated:
            odds[slate.value == value] = 0


def _may_offer(model: FieldModel, key: str) -> bool:
    field = model.field
    if key in field.blocked:
        return False
    if not field.takes_phrases:
        return True
    # Before the first answer, nothing tells one free phrase from another.
    return (is_seeded(key) or (field.settings.adaptive and model.answered > 0)) and not model.is_retired(key)


def _value(model: FieldModel, key: str, words: TokenisedText, spans: tuple[Span, ...]) -> str:
    written = model.vocabulary.spelling.get(key) or (words.item.text[slice(*spans[0])] if spans else "")
    return model.field.value_of(key, written)


def choose(model: FieldModel, verdict: ScoredValues) -> tuple[list[str], float]:
    """The keys to fill in, and the chance, not yet calibrated, that they are the whole answer."""
    least = model.field.settings.least_confidence
    likely = [key for key, candidate in verdict.ranked.items() if model.of_value(candidate.confidence) >= least]
    if model.field.task.many:
        chances = {key: model.of_value(candidate.confidence) for key, candidate in verdict.ranked.items()}
        return likely, prod(chance if key in likely else 1 - chance for key, chance in chances.items())
    if likely and verdict.ranked[likely[0]].confidence > verdict.not_stated:
        return likely[:1], verdict.ranked[likely[0]].confidence
    return [], verdict.not_stated


def predict(model: FieldModel, verdict: ScoredValues, *, evidence: bool) -> Prediction:
    keys, confidence = choose(model, verdict)
    shown = {
        key: replace(found, confidence=model.of_value(found.confidence), evidence=found.evidence if evidence else ())
        for key, found in verdict.ranked.items()
    }
    chosen = tuple(shown.pop(key) for key in keys)
    whole = chosen[0].confidence if chosen and not model.field.task.many else model.of_answer(confidence)
    return Prediction(chosen, whole, tuple(shown.values())[:_RUNNERS_UP], _probabilities(model, verdict))


def _probabilities(model: FieldModel, verdict: ScoredValues) -> dict[str, float]:
    if model.field.task.kind != "choice":
        return {}
    options = model.field.seeded
    shares = dict.fromkeys(options, 0.0)
    for key in options:
        above: str | None = key
        while above in options:
            shares[above] = min(1.0, shares[above] + verdict.chances.get(key, 0.0))
            above = options[above].parent
    return shares
