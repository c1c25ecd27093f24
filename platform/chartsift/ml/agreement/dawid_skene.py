"""Consensus labels: the likeliest answer to each item, given each rater's estimated reliability.

This is Dawid and Skene's model (1979): each rater has a confusion matrix, fitted by expectation maximisation. Two
changes suit it to few answers. A rater's matrix is shrunk towards the team's, adjusted by their overall accuracy. And
each item is scored with matrices that leave that item out.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chartsift.ml.agreement.ratings import Codes, Label, Numbers, Ratings, concatenated_ranges, options_in

PRIOR_ANSWERS = 4.0
"""The weight, in answers, of the team's accuracy as a prior for each rater's."""
PRIOR_STRENGTHS = np.array([[4096.0], [256], [64], [16], [4]])
"""Candidate prior weights for a confusion matrix. The one with the best leave-one-out likelihood is used."""
PRIOR_ACCURACY = 0.75
MAX_ITERATIONS = 50
# Items with many answers converge quickly, so large inputs get fewer iterations.
MAX_WORK = 20_000_000
TOLERANCE = 1e-3
MAX_VOTED_OPTIONS = 200


@dataclass(frozen=True)
class ConsensusLabel:
    value: Label
    confidence: float
    """The posterior probability. It assumes that raters err independently, so it tends to be too high."""


@dataclass(frozen=True)
class Consensus:
    proposals: dict[Any, ConsensusLabel]
    reliability: dict[Any, float]
    """The estimated accuracy of each rater who shares an item with another."""


def consensus(ratings: Ratings) -> Consensus:
    """A label for every item. A single label is one that a rater gave. Sets are decided option by option."""
    if not len(ratings.item):
        return Consensus({}, {})
    options = sorted({option for value in ratings.values for option in options_in(value)})
    if ratings.many and 0 < len(options) <= MAX_VOTED_OPTIONS:
        items, values, confidence, accuracy = _option_by_option(ratings, options)
    else:
        items, codes, confidence, accuracy = _estimate(ratings)
        values = [ratings.values[code] for code in codes.tolist()]
    proposals = zip(items.tolist(), values, confidence.tolist(), strict=True)
    return Consensus(
        {ratings.items[item]: ConsensusLabel(value, probability) for item, value, probability in proposals},
        {
            ratings.raters[int(rater)]: float(accuracy[rater])
            for rater in np.flatnonzero(np.bincount(ratings.overlap.rater))
        },
    )


def _option_by_option(ratings: Ratings, options: list[str]) -> tuple[Codes, list[Label], Numbers, Numbers]:
    chosen, confidences, accuracies = [], [], []
    for option in options:
        alone = ratings.recoded(partial(_only, option))
        items, codes, confidence, accuracy = _estimate(alone)
        chosen.append(np.array([bool(value) for value in alone.values])[codes])
        confidences.append(confidence)
        accuracies.append(accuracy)
    names = np.array(options, object)
    values: list[Label] = [frozenset(names[row]) for row in np.transpose(chosen)]
    return items, values, np.prod(confidences, axis=0), np.mean(accuracies, axis=0)


def _only(option: str, value: Label) -> Label:
    return options_in(value) & {option}


def _estimate(ratings: Ratings) -> tuple[Codes, Codes, Numbers, Numbers]:
    """The items, their likeliest values, the probability of each, and every rater's accuracy."""
    width = len(ratings.values)
    item, value, votes = ratings.votes
    items, starts, choices = np.unique(item, return_index=True, return_counts=True)
    place, rated = np.repeat(np.arange(len(items)), choices), np.searchsorted(items, ratings.item)
    # The arrays below have one entry for each pair of an answer and a candidate true label of its item.
    candidate = concatenated_ranges(starts[rated], choices[rated])
    rater, given = np.repeat(ratings.rater, choices[rated]), np.repeat(ratings.value, choices[rated])
    true = value[candidate]
    right = given == true
    row, team_cell = _compact(rater * width + true), _compact(true * width + given)
    cell = _compact(row * width + given)
    frequency = (np.bincount(ratings.value, minlength=width) + 1) / (len(ratings.value) + width + (width == 1))
    error_share = frequency[given] / (1 - frequency[true])
    # An item with one rater says nothing about that rater's accuracy.
    checked = (ratings.sizes[item] > 1)[candidate]

    posterior = votes / ratings.sizes[item]
    for _ in range(np.clip(MAX_WORK // len(candidate), 2, MAX_ITERATIONS)):
        weight = posterior[candidate] * checked
        hits = weight * right
        team = (hits.sum() + PRIOR_ANSWERS * PRIOR_ACCURACY) / (weight.sum() + PRIOR_ANSWERS)
        accuracy = _rate(rater, hits, weight, team, len(ratings.raters))
        by_truth = _rate(true, hits, weight, team, width)
        odds = (accuracy / (1 - accuracy))[rater] * (by_truth / (1 - by_truth) * (1 - team) / team)[true]
        mistake = _leave_one_out_share(team_cell, true, weight - hits, error_share)
        likelihood = _leave_one_out_share(cell, row, weight, np.where(right, odds, mistake) / (1 + odds))
        prior = (np.bincount(value, posterior, width) + 1) / (len(items) + width + (width == 1))
        score = np.log(prior)[value] + np.bincount(candidate, np.log(likelihood))
        peak = np.maximum.reduceat(score, starts)
        unnormalised = np.exp(score - peak[place])
        total = np.add.reduceat(unnormalised, starts)
        earlier, posterior = posterior, unnormalised / total[place]
        if np.abs(posterior - earlier).max() < TOLERANCE:
            break

    # Labels that no rater gave keep their share of the probability.
    unused_prior = np.maximum(1 - np.add.reduceat(prior[value], starts), 0)
    error_shares = frequency[ratings.value] / (1 - unused_prior / np.maximum(width - choices, 1))[rated]
    all_wrong = np.bincount(rated, np.log((1 - accuracy[ratings.rater]) * np.minimum(error_shares, 1)))
    best = np.lexsort((-votes, -posterior.round(9), place))[starts]
    return (
        items,
        value[best],
        unnormalised[best] / (total + unused_prior * np.exp(np.minimum(all_wrong - peak, 50))),
        accuracy,
    )


def _rate(group: Codes, hits: Numbers, weight: Numbers, prior: float, groups: int) -> Numbers:
    right, answers = np.bincount(group, hits, groups), np.bincount(group, weight, groups)
    return (right + PRIOR_ANSWERS * prior) / (answers + PRIOR_ANSWERS)


def _leave_one_out_share(cell: Codes, row: Codes, weight: Numbers, prior: Numbers) -> Numbers:
    """Each entry's cell as a smoothed share of its row, leaving the entry itself out."""
    in_cell, in_row = (np.bincount(codes, weight)[codes] - weight for codes in (cell, row))
    some = slice(None, None, len(cell) // 50_000 + 1)
    fit = np.log((in_cell[some] + PRIOR_STRENGTHS * prior[some]) / (in_row[some] + PRIOR_STRENGTHS)) @ weight[some]
    strength = PRIOR_STRENGTHS[fit.argmax(), 0]
    return (in_cell + strength * prior) / (in_row + strength)


def _compact(keys: Codes) -> Codes:
    return keys if keys.max() < len(keys) else np.unique(keys, return_inverse=True)[1]
