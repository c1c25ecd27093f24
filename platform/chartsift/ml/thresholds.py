"""Confidence thresholds for accepting predictions automatically, with a statistical guarantee.

With 95% confidence, every threshold ever chosen for a goal meets it, however long the project runs and however many
versions it trains. This assumes that the evaluation sample is a random draw from future documents, and that the tested
version was not selected on that sample, unless `GoalSpec.picked_among` says so.

Each test is an exact binomial bound (Clopper and Pearson 1934) on one saved version. Tests are scheduled by the
sample's size alone, and each spends a fixed share of the remaining alpha. Within a test, thresholds go from strict to
loose, and one that passes hands its alpha on to the next (the fallback procedure of Wiens 2003).

A single test may spend all 5%, and then 98% takes 149 answers without an error, as 0.98 ** 149 = 4.93%. A goal that may
be tested again therefore needs more.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc, betaincinv

from chartsift.errors import UserError
from chartsift.ml.protocol import Prediction, Task, is_exact_match, option_paths

ALPHA = 0.05
ALPHA_SPENDING_RATE = 0.15
GROWTH = 1.4
STEPS = 100
MAX_STARTS = 4
WITHDRAWAL_P = 0.01

ScoredAnswers = Sequence[tuple[float, bool]]
"""For each evaluation answer that counts: its `score`, and whether accepting it would have been an error."""


@dataclass(frozen=True)
class GoalSpec:
    """Without `option`: at least `target` of the accepted values are right.

    With it: of the documents that have that option, at most 1 − `target` are set aside as not having it.
    """

    target: float
    option: str = ""
    once: bool = False
    """Test one version once, with the whole alpha."""
    picked_among: int = 1
    """If the version was selected on the evaluation sample, the number of candidates (a Bonferroni correction)."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.target <= 0.9999:
            raise UserError("A goal must lie between 50% and 99.99%. No sample can prove 100%.")


@dataclass(frozen=True)
class SequentialState:
    """The state between tests: how many were made, and the sample size at the last."""

    tests: int = 0
    sample_size: int = 0


@dataclass(frozen=True)
class ThresholdDecision:
    state: SequentialState
    threshold: float | None
    """Accept where `score` is at least this. None accepts nothing."""
    saved: float
    """The share of documents that then need no person."""
    answers: int
    errors: int
    bound: float
    """The lower confidence bound on precision or recall: at the threshold, or else at the one that came nearest."""
    needed: int | None
    """Without a threshold, about how many more answers it takes if none is an error. None if no test is left."""


def score(goal: GoalSpec, prediction: Prediction) -> float:
    """The score that is compared with the threshold."""
    return max(0.0, 1 - prediction.probabilities.get(goal.option, 1.0)) if goal.option else prediction.confidence


def score_answers(goal: GoalSpec, task: Task, answers: Iterable[tuple[Sequence[str], Prediction]]) -> ScoredAnswers:
    """Score pairs of true values and predictions. For a goal with an option, only documents that have it count."""
    if not goal.option:
        return [
            (score(goal, prediction), not is_exact_match(task, values, prediction)) for values, prediction in answers
        ]
    paths = option_paths(task, [goal.option])
    within = {key for key, path in paths.items() if goal.option in path}
    return [(score(goal, prediction), True) for values, prediction in answers if within.intersection(values)]


def answers_until_test(goal: GoalSpec, state: SequentialState, sample_size: int) -> int | None:
    """How many more answers the next test needs: 0 if it is due, None if no test is left."""
    if goal.once and state.tests:
        return None
    return max(
        0, _sample_size(goal, _alpha(goal, state), 0) - sample_size, math.ceil(GROWTH * state.sample_size) - sample_size
    )


def choose_threshold(
    goal: GoalSpec, state: SequentialState, sample: ScoredAnswers, pool: Sequence[float]
) -> ThresholdDecision:
    """Run the test if it is due. The caller must store the returned state, even if no threshold was chosen.

    `pool` holds the version's scores on a random sample of documents outside its training and evaluation sets.
    """
    wait = answers_until_test(goal, state, len(sample))
    if wait != 0:
        return ThresholdDecision(state, None, 0.0, len(sample), 0, 0.0, wait)
    if not len(pool):
        raise UserError("There are no unanswered documents to set a threshold for.")
    ordered = np.sort(pool)
    thresholds = np.quantile(ordered, 1 - np.arange(1, STEPS + 1) / STEPS, method="lower")
    # A threshold that accepts the whole pool accepts every evaluation answer too.
    thresholds[thresholds == ordered[0]] = 0
    shares = 1 - np.searchsorted(ordered, thresholds) / len(ordered)
    answers, errors = _counts(goal, sample, thresholds)
    step, bound = _test(goal, state, shares, answers, errors)
    after = SequentialState(state.tests + 1, len(sample))
    if bound >= goal.target:
        return ThresholdDecision(
            after, float(thresholds[step]), float(shares[step]), answers[step], errors[step], bound, 0
        )
    return ThresholdDecision(
        after, None, 0.0, answers[step], errors[step], bound, _answers_needed(goal, after, shares, answers, errors)
    )


def is_contradicted(goal: GoalSpec, threshold: float, sample: ScoredAnswers) -> bool:
    """Whether the answers show that a threshold misses the goal, as after drift. This spends no alpha."""
    (answers,), (errors,) = _counts(goal, sample, np.array([threshold]))
    return bool(errors and bdtrc(errors - 1, answers, 1 - goal.target) <= WITHDRAWAL_P)


def _test(
    goal: GoalSpec, state: SequentialState, shares: NDArray[np.float64], answers: list[int], errors: list[int]
) -> tuple[int, float]:
    """The loosest step that passes, or else the one that comes nearest, and its bound."""
    alpha = _alpha(goal, state)
    # Every document with the option counts at every threshold, so none is short of answers.
    starts = [0] if goal.option else _starts(goal, alpha, answers[-1], shares)
    parts, bounds = 0, {}
    for step in range(starts[0], STEPS):
        if parts := parts + starts.count(step):
            right = answers[step] - errors[step]
            bounds[step] = float(betaincinv(right, errors[step] + 1, alpha * parts / len(starts))) if right else 0.0
            parts *= bounds[step] >= goal.target
    return max(bounds.items(), key=lambda found: (min(found[1], goal.target), found[0]))


def _answers_needed(
    goal: GoalSpec, state: SequentialState, shares: NDArray[np.float64], answers: list[int], errors: list[int]
) -> int | None:
    """Simulate the coming tests, assuming that new answers hold no error."""
    counting, more = np.ones(STEPS) if goal.option else shares, 0
    while (wait := answers_until_test(goal, state, answers[-1] + more)) is not None:
        more += wait
        if _test(goal, state, shares, (answers + more * counting).astype(int).tolist(), errors)[1] >= goal.target:
            return more
        state = SequentialState(state.tests + 1, answers[-1] + more)
    return None


def _alpha(goal: GoalSpec, state: SequentialState) -> float:
    share = 1 if goal.once else ALPHA_SPENDING_RATE * (1 - ALPHA_SPENDING_RATE) ** state.tests
    return ALPHA * share / goal.picked_among


def _sample_size(goal: GoalSpec, alpha: float, errors: int) -> int:
    """The fewest answers that pass with this many errors."""
    return bisect_left(range(1 << 30), True, errors + 1, key=lambda size: bdtr(errors, size, 1 - goal.target) <= alpha)


def _starts(goal: GoalSpec, alpha: float, sample_size: int, shares: NDArray[np.float64]) -> list[int]:
    """The steps at which testing restarts, since the strictest thresholds have few answers and one error ends a run.

    They come from the pool and the sample's size alone: choosing them by the answers would void the bound.
    """
    likely = sample_size * shares - np.sqrt(sample_size * shares * (1 - shares))
    for count in range(MAX_STARTS, 1, -1):
        starts = np.searchsorted(likely, _sample_size(goal, alpha / count, 0) * 1.5 ** np.arange(count))
        if starts[-1] < 0.9 * STEPS:
            # In a large sample, spread them out: a start with more answers can bear more errors.
            return np.maximum(starts, np.geomspace(starts[0] + 1, 0.7 * STEPS, count).astype(int) - 1).tolist()
    return [min(int(np.searchsorted(likely, _sample_size(goal, alpha, 0))), STEPS - 1)]


def _counts(goal: GoalSpec, sample: ScoredAnswers, thresholds: NDArray[np.float64]) -> tuple[list[int], list[int]]:
    scores, wrong = np.array(sample, float).reshape(-1, 2).T
    reach, errors = (len(some) - np.searchsorted(np.sort(some), thresholds) for some in (scores, scores[wrong > 0]))
    return [len(scores)] * len(thresholds) if goal.option else reach.tolist(), errors.tolist()
