"""Turns scored candidates into a calibrated prediction with evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod

import numpy as np

from chartsift.ml.extraction.context import in_context
from chartsift.ml.extraction.evidence import implied_evidence, is_about_another, is_evidence, side_of, with_subjects
from chartsift.ml.extraction.features import add_embeddings, embedding_reach
from chartsift.ml.extraction.field import is_seeded
from chartsift.ml.extraction.mentions import NOT_STATED, SOMETHING_ELSE, MentionTable, is_denied
from chartsift.ml.extraction.model import Candidates, FieldModel
from chartsift.ml.extraction.phrases import MOST_OPEN, openness
from chartsift.ml.extraction.priors import DENSE_COLUMN
from chartsift.ml.extraction.tokens import Array, TokenisedText, hash_of, tokenise_item
from chartsift.ml.protocol import DOUBTFUL_CONFIDENCE, Candidate, Item, Prediction, Span

_RUNNERS_UP = 4
_LEAST_FOR_ONE_VALUE = 0.45
_MAX_EVIDENCE = 5
_NEGLIGIBLE = 0.005
_UNLIKELY = -3.5
"""In log odds."""
_MIN_EVIDENCE_SHARE = 0.002
"""The least share of a value's odds for which a mention counts as its evidence."""
_GUESSED = (DENSE_COLUMN["either order"], DENSE_COLUMN["either notation"])


@dataclass(frozen=True, eq=False)
class ScoredValues:
    """Confidences here are not yet calibrated."""

    ranked: dict[str, Candidate]
    """By key, likeliest first."""
    not_stated: float
    probabilities: dict[str, float]
    stated: frozenset[str]
    """The keys whose evidence is a mention, and does not merely imply them."""
    cut: frozenset[str]
    """The keys that may be only a part of the value, since their words go on where no answer's did."""


def find_candidates(
    model: FieldModel, words: TokenisedText, *, to_predict: bool = False
) -> tuple[MentionTable, Candidates]:
    """`to_predict` saves time on phrases that are far too long, or too unlikely for embeddings to matter."""
    mentions = model.field.find(words)
    if to_predict and model.longest_phrase:
        fits = np.fromiter(map(len, mentions.keys), int, len(mentions.keys)) <= model.longest_phrase
        mentions = mentions[fits[mentions.value] | (mentions.match_type != DENSE_COLUMN["phrase"])]
    if model.field.settings.adaptive:
        mentions = mentions.overruled_by(model.vocabulary.misread_in(words.item.text))
    rows = model.field.describe(words, mentions)
    candidates = model.add_answer_features(mentions.keys, mentions.value, rows, model.similarity_scores(words))
    if model.field.takes_phrases:
        some = _within_reach(model, mentions, candidates) if to_predict else np.arange(len(mentions))
        add_embeddings(candidates.rows, some, words, mentions, model.field.task.name)
    return mentions, candidates


def _within_reach(model: FieldModel, mentions: MentionTable, candidates: Candidates) -> Array:
    scores, least = candidates.rows.scores(model.ranker.weights), _UNLIKELY - embedding_reach(model.ranker.weights)
    if not model.field.task.many:
        # A phrase must stay within reach even where a likelier one proves to be negated.
        least += min(scores.max(), scores[len(mentions) :].max() + 2)
    return np.flatnonzero(scores[: len(mentions)] > least)


def score_item(model: FieldModel, item: Item) -> ScoredValues:
    words = tokenise_item(item)
    return score_candidates(model, words, *find_candidates(model, words, to_predict=True))


def score_candidates(
    model: FieldModel, words: TokenisedText, mentions: MentionTable, candidates: Candidates
) -> ScoredValues:
    field, many = model.field, model.field.task.many
    odds = np.exp(candidates.rows.scores(model.ranker.weights).clip(-200, 200), dtype=float)
    if field.takes_phrases:
        _apply_negation(words, mentions, candidates, odds, 1 if many else odds.sum())
    _zero_negated_options(mentions, candidates, odds)
    odds[: len(mentions)] *= ~is_about_another(field, words, mentions) & in_context(field, words, mentions)
    supports = is_evidence(model, mentions, candidates.rows[: len(mentions)])
    implied = cache(partial(implied_evidence, model, words))
    _keep_as_broad_as_the_text(mentions, candidates, odds, supports, implied)
    totals = np.bincount(candidates.value, odds, len(candidates.keys))
    probabilities = totals / (1 + totals if many else totals.sum())
    ranked: dict[str, Candidate] = {}
    best: dict[str, int] = {}
    taken = np.zeros(len(words.item.text) + 1, bool)
    usable = np.flatnonzero(supports & (odds[: len(mentions)] > totals[mentions.value] * _MIN_EVIDENCE_SHARE))
    usable = usable[np.argsort(-odds[usable], kind="stable")]
    for value in sorted(np.flatnonzero(probabilities > _NEGLIGIBLE), key=lambda value: -probabilities[value]):
        key = candidates.keys[value]
        if key in (NOT_STATED, SOMETHING_ELSE) or not _may_offer(model, key):
            continue
        places = usable[mentions.value[usable] == value]
        side = "" if many or not len(places) else side_of(field, words, mentions.start[places])
        places = places[odds[places] > odds[places[:1]] / 20]
        probability = float(probabilities[value])
        if many and field.takes_phrases and len(places):
            # Where "cell lymphoma" lies inside a likelier "B cell lymphoma", it is no second value.
            free = np.array([not taken[mentions.start[place] : mentions.end[place]].any() for place in places])
            left = totals[value] * (odds[places[free]].sum() / odds[places].sum() + _NEGLIGIBLE)
            probability = min(probability, left / (1 + left), 1 if free.any() else _NEGLIGIBLE * 10)
            for place in places[free]:
                taken[mentions.start[place] : mentions.end[place]] = True
        spans = tuple(dict.fromkeys((int(mentions.start[p]), int(mentions.end[p])) for p in places[:_MAX_EVIDENCE]))
        hedged = bool(spans) and all(words.assertions.assertion_at(span).label == "uncertain" for span in spans)
        doubtful = len(places) > 0 and (hedged or mentions.match_type[places[0]] in _GUESSED)
        if spans:
            best[key] = int(places[0])
        ranked[key] = Candidate(
            _value(model, key, words, spans), probability, spans or implied(key), bool(doubtful), subject=side
        )
    if not many:
        ranked = with_subjects(model, words, mentions, candidates.rows, ranked, best)
    by_key = dict(zip(candidates.keys, probabilities.tolist(), strict=True)) if not field.takes_phrases else {}
    not_stated = 0.0 if many else float(probabilities[candidates.keys.index(NOT_STATED)])
    ranked = dict(sorted(ranked.items(), key=lambda pair: -pair[1].confidence))
    cut = frozenset(key for key in best if _may_be_cut(model, words, key, ranked[key].evidence))
    return ScoredValues(ranked, not_stated, by_key, frozenset(best), cut)


def _may_be_cut(model: FieldModel, words: TokenisedText, key: str, spans: tuple[Span, ...]) -> bool:
    if min(model.openness) == MOST_OPEN or is_seeded(key):
        return False
    return bool((openness(words, *np.transpose(spans)) > model.openness).any(1).all())


def _keep_as_broad_as_the_text(
    mentions: MentionTable, candidates: Candidates, odds: Array, supports: Array, implied: Callable[[str], object]
) -> None:
    """ "pT2" counts for T2, and for T2a only if something else in the text speaks for that."""
    for place in np.flatnonzero(mentions.match_type == DENSE_COLUMN["broader than the option"]):
        value = mentions.value[place]
        if not supports[mentions.value == value].any() and not implied(candidates.keys[value]):
            # The other half stays as a doubt, since people do give the finer option.
            odds[place] /= 2
            odds[np.flatnonzero(supports & (mentions.start == mentions.start[place]))[:1]] += odds[place]


def _apply_negation(
    words: TokenisedText, mentions: MentionTable, candidates: Candidates, odds: Array, total: float
) -> None:
    """Move negated phrases' odds to "not stated". A value that is only negated is not implied either."""
    denied = np.zeros(len(candidates.keys))
    for place in np.flatnonzero(odds[: len(mentions)] > total * _NEGLIGIBLE / 10):
        if is_denied(words, int(mentions.start[place]), int(mentions.end[place])):
            denied[mentions.value[place]] += odds[place]
            odds[place] = 0
    stated = np.bincount(mentions.value, odds[: len(mentions)], len(denied))
    odds[(denied > 20 * stated)[candidates.value]] = 0
    if NOT_STATED in candidates.keys and not stated.max(initial=0) > denied.sum() / 100:
        odds[candidates.value == candidates.keys.index(NOT_STATED)] += denied.sum()


def _zero_negated_options(mentions: MentionTable, candidates: Candidates, odds: Array) -> None:
    denied = mentions.detail[mentions.match_type == DENSE_COLUMN["denied option"]]
    stated = mentions.value[mentions.match_type == DENSE_COLUMN["option"]]
    for value, key in enumerate(candidates.keys if len(denied) else ()):
        if hash_of(key) in denied and value not in stated:
            odds[candidates.value == value] = 0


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


def choose(model: FieldModel, scored: ScoredValues) -> tuple[list[str], float]:
    """The keys to fill in, and the uncalibrated probability that they are the whole answer."""
    least = model.field.settings.least_confidence
    least = least if model.field.task.many else max(least, _LEAST_FOR_ONE_VALUE)
    likely = [
        key for key, one in scored.ranked.items() if one.evidence and model.value_calibration(one.confidence) >= least
    ]
    if model.field.task.many:
        probabilities = {key: model.value_calibration(candidate.confidence) for key, candidate in scored.ranked.items()}
        return likely, prod(
            probability if key in likely else 1 - probability for key, probability in probabilities.items()
        )
    if likely and scored.ranked[likely[0]].confidence > scored.not_stated:
        return likely[:1], scored.ranked[likely[0]].confidence
    return [], scored.not_stated


def predict(model: FieldModel, scored: ScoredValues, *, evidence: bool) -> Prediction:
    keys, confidence = choose(model, scored)

    def shown(key: str) -> Candidate:
        found = scored.ranked[key]
        calibrated = min(model.value_calibration(found.confidence), DOUBTFUL_CONFIDENCE if key in scored.cut else 1)
        return replace(found, confidence=calibrated, evidence=found.evidence if evidence else ())

    chosen, others = tuple(map(shown, keys)), [key for key in scored.ranked if key not in keys]
    whole = chosen[0].confidence if chosen and not model.field.task.many else model.answer_calibration(confidence)
    whole = min(whole, DOUBTFUL_CONFIDENCE) if scored.cut.intersection(keys) else whole
    return Prediction(chosen, whole, tuple(map(shown, others[:_RUNNERS_UP])), _probabilities(model, scored))


def _probabilities(model: FieldModel, scored: ScoredValues) -> dict[str, float]:
    if model.field.task.kind != "choice":
        return {}
    options = model.field.seeded
    shares = dict.fromkeys(options, 0.0)
    for key in options:
        above: str | None = key
        while above in options:
            shares[above] = min(1.0, shares[above] + scored.probabilities.get(key, 0.0))
            above = options[above].parent
    return shares
