"""The likeliest answer to each item, given how reliable each rater has shown themselves to be.

This is Dawid and Skene's model (1979): each rater has a table of what they say when each answer is true. Two changes
keep it sound with few answers. A rater's table starts from the team's, shifted by their own overall accuracy. And an
item is judged by tables that leave it out, so that nobody vouches for themselves.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chartsift.ml.agreement.ratings import Codes, Label, Numbers, Ratings, concatenated_ranges, options_in

PRIOR_ANSWERS = 4.0
"""An accuracy starts from the team's, which weighs as much as this many answers."""
PRIOR_STRENGTHS = np.array([[4096.0], [256], [64], [16], [4]])
"""The same for a table. The data choose, since large tables and uniform teams need a stronger pull."""
PRIOR_ACCURACY = 0.75
MAX_ITERATIONS = 50
# Items with very many answers settle at once, so large tables need fewer rounds.
MAX_WORK = 20_000_000
TOLERANCE = 1e-3
MAX_VOTED_OPTIONS = 200


@dataclass(frozen=True)
class ConsensusLabel:
    value: Label
    confidence: float
    """The model's chance that it is right. It takes raters' mistakes to be independent, so it leans high."""


@dataclass(frozen=True)
class Consensus:
    proposals: dict[Any, ConsensusLabel]
    reliability: dict[Any, float]
    """The estimated accuracy of each rater who shares an item with another."""


def consensus(ratings: Ratings) -> Consensus:
    """A proposal for every item. A single value is always one that somebody gave; sets are settled option by option."""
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
        {ratings.items[item]: ConsensusLabel(value, sure) for item, value, sure in proposals},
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
    """The items, their likeliest values, the chance of each, and every rater's accuracy."""
    width = len(ratings.values)
    item, value, votes = ratings.votes
    items, starts, choices = np.unique(item, return_index=True, return_counts=True)
    place, rated = np.repeat(np.arange(len(items)), choices), np.searchsorted(items, ratings.item)
    # A link joins one answer to one candidate for the truth of its item.
    candidate = concatenated_ranges(starts[rated], choices[rated])
    rater, said = np.repeat(ratings.rater, choices[rated]), np.repeat(ratings.value, choices[rated])
    true = value[candidate]
    right = said == true
    row, team_cell = _compact(rater * width + true), _compact(true * width + said)
    cell = _compact(row * width + said)
    frequency = (np.bincount(ratings.value, minlength=width) + 1) / (len(ratings.value) + width + (width == 1))
    slip = frequency[said] / (1 - frequency[true])
    # An answer that nobody else checked says nothing about its author.
    checked = (ratings.sizes[item] > 1)[candidate]

    belief = votes / ratings.sizes[item]
    for _ in range(np.clip(MAX_WORK // len(candidate), 2, MAX_ITERATIONS)):
        weight = belief[candidate] * checked
        hits = weight * right
        team = (hits.sum() + PRIOR_ANSWERS * PRIOR_ACCURACY) / (weight.sum() + PRIOR_ANSWERS)
        accuracy = _rate(rater, hits, weight, team, len(ratings.raters))
        by_truth = _rate(true, hits, weight, team, width)
        odds = (accuracy / (1 - accuracy))[rater] * (by_truth / (1 - by_truth) * (1 - team) / team)[true]
        mistake = _leave_one_out_share(team_cell, true, weight - hits, slip)
        likelihood = _leave_one_out_share(cell, row, weight, np.where(right, odds, mistake) / (1 + odds))
        prior = (np.bincount(value, belief, width) + 1) / (len(items) + width + (width == 1))
        score = np.log(prior)[value] + np.bincount(candidate, np.log(likelihood))
        peak = np.maximum.reduceat(score, starts)
        chance = np.exp(score - peak[place])
        total = np.add.reduceat(chance, starts)
        earlier, belief = belief, chance / total[place]
        if np.abs(belief - earlier).max() < TOLERANCE:
            break

    # Everybody may be wrong: the answers that nobody gave keep their part of the chance.
    unsaid = np.maximum(1 - np.add.reduceat(prior[value], starts), 0)
    slips = frequency[ratings.value] / (1 - unsaid / np.maximum(width - choices, 1))[rated]
    all_wrong = np.bincount(rated, np.log((1 - accuracy[ratings.rater]) * np.minimum(slips, 1)))
    best = np.lexsort((-votes, -belief.round(9), place))[starts]
    return items, value[best], chance[best] / (total + unsaid * np.exp(np.minimum(all_wrong - peak, 50))), accuracy


def _rate(group: Codes, hits: Numbers, weight: Numbers, prior: float, groups: int) -> Numbers:
    right, answers = np.bincount(group, hits, groups), np.bincount(group, weight, groups)
    return (right + PRIOR_ANSWERS * prior) / (answers + PRIOR_ANSWERS)


def _leave_one_out_share(cell: Codes, row: Codes, weight: Numbers, prior: Numbers) -> Numbers:
    """Each link's cell as a share of its row, not counting the link itself, with the pull that predicts best."""
    in_cell, in_row = (np.bincount(codes, weight)[codes] - weight for codes in (cell, row))
    some = slice(None, None, len(cell) // 50_000 + 1)
    fit = np.log((in_cell[some] + PRIOR_STRENGTHS * prior[some]) / (in_row[some] + PRIOR_STRENGTHS)) @ weight[some]
    pull = PRIOR_STRENGTHS[fit.argmax(), 0]
    return (in_cell + pull * prior) / (in_row + pull)


def _compact(keys: Codes) -> Codes:
    return keys if keys.max() < len(keys) else np.unique(keys, return_inverse=True)[1]
