"""Agreement among any number of raters: Fleiss' κ and Krippendorff's α, overall, by option and by tree level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from chartsift.ml.agreement.ratings import (
    Codes,
    Label,
    Numbers,
    Ratings,
    as_numbers,
    concatenated_ranges,
    options_in,
    ranks,
)
from chartsift.ml.agreement.statistic import NO_ORDER, NOT_NUMBERS, Statistic, undefined, why_undefined
from chartsift.ml.protocol import path_from_root

Scale = Literal["nominal", "ordinal", "interval", "sets"]
# Past this many pairs of distinct sets, chance disagreement comes from as many random pairs (error under 0.001).
MAX_SET_PAIRS = 1_000_000


@dataclass(frozen=True)
class OptionAgreement:
    option: str
    uses: int
    kappa: Statistic
    specific: float
    """Specific agreement: the probability that a second rater chose it, given that one did."""


def team_agreement(ratings: Ratings) -> dict[str, Statistic]:
    return {
        "observed": observed_agreement(ratings),
        "fleiss": fleiss_kappa(ratings),
        "krippendorff": krippendorff_alpha(ratings),
    }


def observed_agreement(ratings: Ratings) -> Statistic:
    """The share of pairs of raters who agree, averaged over the items that two or more answered."""
    shared = ratings.overlap
    if not (items := int(np.count_nonzero(shared.sizes))):
        return undefined(why_undefined(0, 0))
    item, _, count = shared.votes
    size = shared.sizes[item]
    return Statistic(float((count * (count - 1) / (size * (size - 1))).sum() / items), items)


def fleiss_kappa(ratings: Ratings) -> Statistic:
    """κ = (observed − chance) / (1 − chance) (Fleiss 1971). Each item weighs the same, however many answered it."""
    observed = observed_agreement(ratings)
    item, value, count = ratings.overlap.votes
    totals = np.bincount(value, count / ratings.overlap.sizes[item])
    if (reason := why_undefined(observed.items, int(np.count_nonzero(totals)))) or observed.value is None:
        return undefined(reason, observed.items)
    chance = float(((totals / observed.items) ** 2).sum())
    return Statistic((observed.value - chance) / (1 - chance), observed.items)


def krippendorff_alpha(ratings: Ratings, scale: Scale | None = None, order: Sequence[str] | None = None) -> Statistic:
    """α = 1 − observed / chance disagreement, over all pairs of answers to one item (Krippendorff 2011).

    The scale is "sets" for many-valued answers, with the MASI distance (Passonneau 2006), and otherwise "nominal".
    """
    scale = scale or ("sets" if ratings.many else "nominal")
    shared = ratings.overlap
    items, answers = int(np.count_nonzero(shared.sizes)), len(shared.value)
    item, value, count = shared.votes
    totals = np.bincount(shared.value, minlength=len(shared.values)).astype(float)
    if reason := why_undefined(items, int(np.count_nonzero(totals))):
        return undefined(reason, items)
    size = shared.sizes[item]
    if scale == "nominal":
        observed, chance = (count * (size - count) / (size - 1)).sum(), totals @ (answers - totals)
    elif scale == "sets":
        observed, chance = _set_disagreement(shared, totals)
    else:
        points = as_numbers(shared.values) if scale == "interval" and not order else ranks(shared, order)
        if points is None:
            return undefined(NO_ORDER if scale == "ordinal" else NOT_NUMBERS, items)
        if reason := why_undefined(items, len(np.unique(points[value]))):
            return undefined(reason, items)
        if scale == "ordinal":
            steps = points.astype(int)
            at_step = np.bincount(steps, totals)
            points = (np.cumsum(at_step) - at_step / 2)[steps]
        centre = np.bincount(item, count * points[value])[item] / size
        observed = (2 * size / (size - 1) * count * (points[value] - centre) ** 2).sum()
        chance = 2 * answers * totals @ (points - totals @ points / answers) ** 2
    return Statistic(float(1 - (answers - 1) * observed / chance), items)


def by_option(ratings: Ratings) -> list[OptionAgreement]:
    """Fleiss' κ for "this option or not", the most used option first."""
    shared = ratings.overlap
    items = int(np.count_nonzero(shared.sizes))
    options, owned, lengths = _options(shared.values)
    item, value, count = shared.votes
    option = owned[concatenated_ranges((np.cumsum(lengths) - lengths)[value], lengths[value])]
    keys, cell = np.unique(np.repeat(item, lengths[value]) * len(options) + option, return_inverse=True)
    chose = np.bincount(cell, np.repeat(count, lengths[value]))
    item, option = np.divmod(keys, len(options) or 1)
    size = shared.sizes[item]
    uses, share, split = (
        np.bincount(option, weights, len(options))
        for weights in (chose, chose / size, chose * (size - chose) / (size * (size - 1)))
    )
    found = []
    for at in np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]:
        reason = why_undefined(items, 1 if share[at] == items else 2)
        chance = share[at] * (1 - share[at] / max(items, 1))
        kappa = undefined(reason, items) if reason else Statistic(float(1 - split[at] / chance), items)
        found.append(OptionAgreement(options[at], int(uses[at]), kappa, float(1 - split[at] / share[at])))
    return found


def by_level(ratings: Ratings, parents: Mapping[str, str | None]) -> list[Ratings]:
    """The ratings as seen at each level of an option tree, from the top. Any statistic can be taken of each."""
    paths = {option: path_from_root(option, parents) for option in _options(ratings.values)[0]}

    def lift(depth: int, value: Label) -> Label:
        lifted = [paths[option][: depth + 1][-1] for option in options_in(value)]
        return lifted[0] if isinstance(value, str) else frozenset(lifted)

    return [ratings.recoded(partial(lift, depth)) for depth in range(max(map(len, paths.values()), default=1))]


def _options(values: Sequence[Label]) -> tuple[list[str], Codes, Codes]:
    """The options, the codes of each value's options one after another, and how many each value has."""
    codes: dict[str, int] = {}
    owned = [codes.setdefault(option, len(codes)) for value in values for option in sorted(options_in(value))]
    return list(codes), np.array(owned, int), np.array([len(options_in(value)) for value in values], int)


def _set_disagreement(ratings: Ratings, totals: Numbers) -> tuple[float, float]:
    options, owned, lengths = _options(ratings.values)
    held = np.repeat(np.arange(len(lengths)), lengths) * len(options) + owned
    starts = np.cumsum(lengths) - lengths

    def distance(first: Codes, second: Codes) -> Numbers:
        pair = np.repeat(np.arange(len(first)), lengths[first])
        asked = second[pair] * len(options) + owned[concatenated_ranges(starts[first], lengths[first])]
        common = np.bincount(pair, np.isin(asked, held), len(first))
        nested = common == np.minimum(lengths[first], lengths[second])
        jaccard = common / np.maximum(lengths[first] + lengths[second] - common, 1)
        return np.where(first == second, 0, 1 - jaccard * np.where(nested, 2 / 3, 1 / 3))

    item, value, count = ratings.votes
    observed = 0.0
    for gap in range(1, int(np.bincount(item).max())):
        at = np.flatnonzero(item[gap:] == item[:-gap])
        weights = 2 * count[at] * count[at + gap] / (ratings.sizes[item[at]] - 1)
        observed += float(weights @ distance(value[at], value[at + gap]))
    if len(totals) ** 2 <= MAX_SET_PAIRS:
        first, second = np.divmod(np.arange(len(totals) ** 2), len(totals))
        return observed, float((totals[first] * totals[second]) @ distance(first, second))
    first, second = np.random.default_rng(0).choice(ratings.value, (2, MAX_SET_PAIRS))
    return observed, float(distance(first, second).mean() * totals.sum() ** 2)
