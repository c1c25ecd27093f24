"""Predicts a choice that a text implies by a number, such as a stage by a size, and says which number that is.

Which of a document's numbers decides is a latent variable. Expectation maximisation learns it from the words around
each number, together with how the answer depends on the number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from chartsift.ml.extraction.counts import counts_in, series_of
from chartsift.ml.extraction.numbers import quantities_in
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, hash_of, is_among, take_or_zero
from chartsift.ml.protocol import Span
from chartsift.text.quantities import units_compatible

_BASE_UNITS = ("mm", "g", "ml", "%", "year")
_PLAIN = len(_BASE_UNITS)
"""A number's kind is the index of its base unit, or this."""
_BINS, _STEP, _LEAST = 200, 0.06, -3.0
"""Amounts are binned by their logarithm, from `_LEAST` on. Zero has the first bin."""
_NUMERATOR, _TOTAL = 5, 6
"""How a number is written, where that is not as 1 to 4 dimensions."""
_SLOTS, _MAX_NUMBERS = 1 << 13, 100
_BEFORE, _AFTER = 8, 3
_ITERATIONS, _PRECISION, _SMOOTHING = 6, 0.35, 1.0
_MIN_WORD_SHARE = 0.12
_MIN_GAIN, _MIN_GAIN_EACH = 1.0, 0.16
"""In nats, with each document left out in turn. Below it, the numbers are taken to say nothing."""
_MIN_WEIGHT, _MIN_RATIO = 0.3, 1.0
_SIZE_WORDS = ("size", "sized", "diameter", "dimension", "greatest", "maximum", "maximal", "largest")
_DISTANCE_WORDS = ("from", "within", "distance", "away", "ranging", "length")
_CONCLUSIONS = [hash_of("diagnosis"), hash_of("impression")]


def _kernel(width: float) -> Array:
    distance = (np.arange(_BINS)[:, None] - np.arange(_BINS)) * _STEP / width
    return (np.exp(-(distance**2) / 2) + 0.1 * np.exp(-((distance / 3.5) ** 2) / 2)).astype(np.float32)


_WIDE, _NARROW = _kernel(0.3), _kernel(0.12)


class Measurements(NamedTuple):
    """One row for each number of a document."""

    kind: Array
    form: Array
    bins: Array
    slots: Array
    """Hashed features, with 0 for none."""
    salience: Array
    """The prior score: a size that is given first, repeated or concluded with, and not a distance."""
    spans: Array

    def of_kind(self, kind: int) -> "Measurements":
        return Measurements(*(column[self.kind == kind] for column in self))


@cached_per_text
def measurements_in(words: TokenisedText) -> Measurements:
    found = list(islice(_amounts(words), _MAX_NUMBERS))
    kind, form, start, end = np.array([row[1:] for row in found], np.int64).reshape(-1, 4).T
    amounts = np.array([row[0] for row in found], float)
    bins = ((np.log(amounts.clip(1e-9)) - _LEAST) / _STEP).round().clip(0, _BINS - 1).astype(np.int64)
    first, last = words.covering(start, end)
    left, right = (take_or_zero(words.stem, side) for side in words.around(first, last, _BEFORE, _AFTER))
    alike = kind[:, None] == kind
    order, repeats = np.tril(alike).sum(1), (alike & (amounts[:, None] == amounts)).sum(1).clip(max=3)
    larger = (alike & (amounts[:, None] < amounts)).sum(1)
    traits = np.column_stack([form, order.clip(max=4), larger.clip(max=3), repeats, words.section[first]])
    codes = np.column_stack([left, right * 3, left[:, :2] * 5, traits * 7 + np.arange(traits.shape[1]) * 1000])
    slots = np.sort(codes % (_SLOTS - 1) + 1, 1)
    slots[:, 1:] *= slots[:, 1:] != slots[:, :-1]

    def is_near(cues: Sequence[str], before: int, after: int) -> Array:
        total = np.append(0, np.cumsum(words.is_one_of(cues)))
        return total.take(last + after + 1, mode="clip") > total.take(first - before, mode="clip")

    salience = 2 + 1.4 * (np.log(repeats / order) + is_among(words.section[first], _CONCLUSIONS)) + 2 * (form == _TOTAL)
    salience += (kind < _PLAIN) * (2 * is_near(_SIZE_WORDS, 6, 3) - 4 * is_near(_DISTANCE_WORDS, 2, 2) - (form == 3))
    return Measurements(kind, form, bins, slots.astype(np.int32), salience, np.column_stack([start, end]))


def _amounts(words: TokenisedText) -> Iterator[tuple[float, int, int, int, int]]:
    """Each with its kind, how it is written, its start and its end."""
    fractions = [count for count in counts_in(words) if count.part]
    for count in fractions:
        span = int(words.start[count.first]), int(words.end[count.last])
        yield count.part.value if count.part else 0, _PLAIN, _NUMERATOR, *span
    for series in series_of(words, fractions):
        largest = max(series, key=lambda count: count.part.value if count.part else 0)
        span = int(words.start[largest.first]), int(words.end[largest.last])
        yield sum(count.part.value for count in series if count.part), _PLAIN, _TOTAL, *span
    for found in quantities_in(words):
        unit = found.parts[-1].unit
        kind = _kind_of(unit)
        value = found.value(_BASE_UNITS[kind] if kind < _PLAIN else "")
        if not value or found.is_reference or value.midpoint < 0:
            continue
        first = words.covering(found.start, found.end)[0]
        is_labelled = first > 1 and words.is_word[first - 2] and words.tokens[first - 1] == ":"
        is_labelled &= not words.opens_line[first] and words.section[first] == words.section[first - 1]
        if unit or is_labelled:
            yield float(value.midpoint), kind, len(found.parts), found.start, found.parts[-1].unit_end


@lru_cache(maxsize=1000)
def _kind_of(unit: str) -> int:
    return next((kind for kind, base in enumerate(_BASE_UNITS) if units_compatible(unit, base)), _PLAIN)


@dataclass(frozen=True, eq=False)
class MeasurementModel:
    kind: int
    usual_score: float
    """What the weights give the number that decides, on average."""
    weights: Array
    """They score how likely a number of that kind is to be the one that decides."""
    ratios: Array
    """By bin and answer: how many times likelier than usual the answer is."""

    def predict(self, words: TokenisedText) -> Array:
        """For each answer, the logarithm of how many times likelier than usual it is."""
        found, weight = self._weighed(words)
        return np.log(weight @ self.ratios[found.bins] + 1 - weight.sum())

    def evidence(self, words: TokenisedText, answer: int) -> Span | None:
        """The number that decides, if it speaks for this answer."""
        found, weight = self._weighed(words)
        if not len(weight):
            return None
        ratios = self.ratios[found.bins, answer]
        best = (weight * ratios).argmax()
        start, end = found.spans[best].tolist()
        # A number without a unit could be anything, so the words around it must be those that were learned.
        least = 0 if found.form[best] >= _NUMERATOR else max(0.75 * self.usual_score, 0.3)
        is_known = self.kind != _PLAIN or self.weights[found.slots[best]].sum() >= least
        is_decisive = ratios[best] > _MIN_RATIO and weight[ratios > 1].sum() >= _MIN_WEIGHT
        return (start, end) if is_known and is_decisive else None

    def _weighed(self, words: TokenisedText) -> tuple[Measurements, Array]:
        found = measurements_in(words).of_kind(self.kind)
        odds = np.exp(self.weights[found.slots].sum(1) + found.salience)
        return found, odds / (odds.sum() + 1)


def fit_measurements(documents: Sequence[Measurements], targets: Array) -> tuple[MeasurementModel | None, Array]:
    """The model of the kind of number that says most, if any does, and its leave-one-out predictions.

    `targets` has a row for each document, with 1 under its answers.
    """
    best: tuple[MeasurementModel | None, Array] = None, np.zeros(targets.shape)
    if not documents or np.count_nonzero(targets.sum(0)) < 2:
        return best
    answers = (targets / targets.sum(1, keepdims=True).clip(1)).astype(np.float32)
    every = Measurements(*map(np.concatenate, zip(*documents, strict=True)))
    owner = np.repeat(np.arange(len(documents)), [len(one.bins) for one in documents])
    least = _MIN_GAIN + _MIN_GAIN_EACH * len(documents)
    for kind in range(_PLAIN + 1):
        if 2 * len(np.unique(document := owner[every.kind == kind])) > len(documents):
            model, held_out = _fit_kind(kind, every.of_kind(kind), document, answers)
            if (gain := (held_out * answers).sum()) > least:
                least, best = gain, (model, held_out)
    return best


def _fit_kind(kind: int, found: Measurements, document: Array, answers: Array) -> tuple[MeasurementModel, Array]:
    count, bins, slots = len(answers), found.bins, found.slots
    # A rare word would only learn its few documents by heart.
    holding = np.bincount(np.unique(document[:, None] * _SLOTS + slots) % _SLOTS, minlength=_SLOTS)
    is_used = (slots > 0) & (holding[slots] >= max(3, _MIN_WORD_SHARE * count))
    ends = np.arange(len(bins) + 1) * slots.shape[1]
    features = csr_array((is_used.ravel().astype(np.float32), slots.ravel(), ends), (len(bins), _SLOTS))
    by_slot = features.T
    usual, own = (answers.sum(0) + 0.1) / (count + 0.1 * answers.shape[1]), answers[document]
    weights = np.zeros(_SLOTS)

    def weigh() -> Array:
        odds = np.exp(features @ weights + found.salience)
        return odds / (np.bincount(document, odds, count)[document] + 1)

    def tabulate(kernel: Array) -> tuple[Array, Array]:
        """The ratios for each bin, and for each number with its own document left out."""
        mass = np.bincount(document * _BINS + bins, weight, count * _BINS).astype(np.float32)
        smoothed = mass.reshape(-1, _BINS) @ kernel
        table = smoothed.T @ answers + _SMOOTHING * usual
        others = (table[bins] - smoothed[document, bins, None] * own).clip(1e-6)
        return table / table.sum(1, keepdims=True) / usual, others / others.sum(1, keepdims=True) / usual

    weight = weigh()
    for _ in range(_ITERATIONS):
        # A narrow kernel here would let the weights pick numbers that fit by chance.
        fit = (tabulate(_WIDE)[1] * own).sum(1) + 1 - own.sum(1)
        for _ in range(3):
            posterior = weight * fit / (1 + np.bincount(document, weight * (fit - 1), count))[document]
            curvature = by_slot @ (weight * (1 - weight)) + 2 * _PRECISION
            weights += (by_slot @ (posterior - weight) - _PRECISION * weights) / curvature
            weight = weigh()
    ratios, left_out = tabulate(_NARROW)
    held_out = np.ones(answers.shape)
    np.add.at(held_out, document, weight[:, None] * (left_out - 1))
    return MeasurementModel(kind, float(np.average(features @ weights, weights=weight)), weights, ratios), np.log(
        held_out.clip(1e-6)
    )
