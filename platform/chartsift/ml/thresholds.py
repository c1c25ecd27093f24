"""Automation with a guarantee: the threshold above which a model's value needs no person.

With 95% confidence, every threshold that is ever granted for a goal meets it, however long the project runs and
however many versions it trains. This assumes that the audit sample is a random draw from the documents to come, and
that the version to test was not picked by looking at its answers, unless `Goal.picked_among` says so.

- A test is an exact binomial bound (Clopper and Pearson 1934) on one frozen version.
- Tests fall due as the audit sample grows, whatever its answers say. Each spends a part of the 5% that is left.
- Within a test, thresholds go from strict to loose, and one that passes hands its part on to the next (the fallback
  procedure of Wiens 2003), so that trying many costs little.

A single test may spend the whole 5%, and then 98% takes 149 answers without an error. That alone risks
0.98 ** 149 = 4.93%, so a goal that is to be tested again must ask for more.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc, betaincinv

from chartsift.errors import UserError
from chartsift.ml.metrics import is_right, option_paths
from chartsift.ml.protocol import Prediction, Task

ALPHA = 0.05
ALPHA_SPENDING_RATE = 0.15
GROWTH = 1.4
STEPS = 100
MAX_STARTS = 4
WITHDRAWAL_P = 0.01

ScoredAnswers = Sequence[tuple[float, bool]]
"""For each audit answer that counts, its `score` and whether automating it would have been an error."""


@dataclass(frozen=True)
class GoalSpec:
    """Without `option`: at least `target` of the accepted values are right.

    With it: of the documents that have that option, at most 1 − `target` are set aside as not having it.
    """

    target: float
    option: str = ""
    once: bool = False
    """Test one version, once, with the whole risk."""
    picked_among: int = 1
    """If the audit sample picked the version, how many it could have picked. They share the risk."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.target <= 0.9999:
            raise UserError("A goal must lie between 50% and 99.99%. No sample can prove 100%.")


@dataclass(frozen=True)
class SequentialState:
    """All that must be kept between tests: how many were made, and on how many answers the last one was."""

    tests: int = 0
    audited: int = 0


@dataclass(frozen=True)
class ThresholdDecision:
    ledger: SequentialState
    threshold: float | None
    """Automate where `score` is at least this. None grants nothing."""
    saved: float
    """The share of documents that then need no person."""
    answers: int
    errors: int
    bound: float
    """The precision or recall that the answers prove: at the threshold, or else at the one that came nearest."""
    needed: int | None
    """Without a threshold, about how many more answers it takes if none is an error. None if no test is left."""


def score(goal: GoalSpec, prediction: Prediction) -> float:
    """How safe it looks to automate."""
    return max(0.0, 1 - prediction.probabilities.get(goal.option, 1.0)) if goal.option else prediction.confidence


def score_answers(goal: GoalSpec, task: Task, answers: Iterable[tuple[Sequence[str], Prediction]]) -> ScoredAnswers:
    """From each audit answer's values and the version's prediction. For an option, only its documents count."""
    if not goal.option:
        return [(score(goal, said), not is_right(task, values, said)) for values, said in answers]
    paths = option_paths(task, [goal.option])
    within = {key for key, path in paths.items() if goal.option in path}
    return [(score(goal, said), True) for values, said in answers if within.intersection(values)]


def answers_until_test(goal: GoalSpec, ledger: SequentialState, audited: int) -> int | None:
    """How many more answers that count the next test waits for: 0 if it is due, None if no test is left."""
    if goal.once and ledger.tests:
        return None
    return max(0, _sample_size(goal, _alpha(goal, ledger), 0) - audited, math.ceil(GROWTH * ledger.audited) - audited)


def choose_threshold(
    goal: GoalSpec, ledger: SequentialState, audit: ScoredAnswers, pool: Sequence[float]
) -> ThresholdDecision:
    """Make the test if it is due. Keep the returned ledger, whether or not a threshold was granted.

    `pool` holds the version's scores on a random sample of documents outside its training and the audit sample.
    """
    wait = answers_until_test(goal, ledger, len(audit))
    if wait != 0:
        return ThresholdDecision(ledger, None, 0.0, len(audit), 0, 0.0, wait)
    if not len(pool):
        raise UserError("There are no unanswered documents to set a threshold for.")
    ordered = np.sort(pool)
    thresholds = np.quantile(ordered, 1 - np.arange(1, STEPS + 1) / STEPS, method="lower")
    # A threshold that takes the whole pool takes every audit answer too.
    thresholds[thresholds == ordered[0]] = 0
    shares = 1 - np.searchsorted(ordered, thresholds) / len(ordered)
    answers, errors = _counts(goal, audit, thresholds)
    step, bound = _test(goal, ledger, shares, answers, errors)
    after = SequentialState(ledger.tests + 1, len(audit))
    if bound >= goal.target:
        return ThresholdDecision(
            after, float(thresholds[step]), float(shares[step]), answers[step], errors[step], bound, 0
        )
    return ThresholdDecision(
        after, None, 0.0, answers[step], errors[step], bound, _answers_needed(goal, after, shares, answers, errors)
    )


def is_contradicted(goal: GoalSpec, threshold: float, audit: ScoredAnswers) -> bool:
    """Whether answers show that a granted threshold misses the goal, as after a drift. Ask as often as you like."""
    (answers,), (errors,) = _counts(goal, audit, np.array([threshold]))
    return bool(errors and bdtrc(errors - 1, answers, 1 - goal.target) <= WITHDRAWAL_P)


def _test(
    goal: GoalSpec, ledger: SequentialState, shares: NDArray[np.float64], answers: list[int], errors: list[int]
) -> tuple[int, float]:
    """The loosest step that passes, or else the one that comes nearest, and its bound."""
    risk = _alpha(goal, ledger)
    # Every document with the option counts at every threshold, so none is short of answers.
    starts = [0] if goal.option else _starts(goal, risk, answers[-1], shares)
    parts, bounds = 0, {}
    for step in range(starts[0], STEPS):
        if parts := parts + starts.count(step):
            right = answers[step] - errors[step]
            bounds[step] = float(betaincinv(right, errors[step] + 1, risk * parts / len(starts))) if right else 0.0
            parts *= bounds[step] >= goal.target
    return max(bounds.items(), key=lambda found: (min(found[1], goal.target), found[0]))


def _answers_needed(
    goal: GoalSpec, ledger: SequentialState, shares: NDArray[np.float64], answers: list[int], errors: list[int]
) -> int | None:
    """Play the coming tests through, with new answers that hold no error."""
    counting, more = np.ones(STEPS) if goal.option else shares, 0
    while (wait := answers_until_test(goal, ledger, answers[-1] + more)) is not None:
        more += wait
        if _test(goal, ledger, shares, (answers + more * counting).astype(int).tolist(), errors)[1] >= goal.target:
            return more
        ledger = SequentialState(ledger.tests + 1, answers[-1] + more)
    return None


def _alpha(goal: GoalSpec, ledger: SequentialState) -> float:
    share = 1 if goal.once else ALPHA_SPENDING_RATE * (1 - ALPHA_SPENDING_RATE) ** ledger.tests
    return ALPHA * share / goal.picked_among


def _sample_size(goal: GoalSpec, risk: float, errors: int) -> int:
    """The fewest answers that pass with this many errors."""
    return bisect_left(range(1 << 30), True, errors + 1, key=lambda size: bdtr(errors, size, 1 - goal.target) <= risk)


def _starts(goal: GoalSpec, risk: float, audited: int, shares: NDArray[np.float64]) -> list[int]:
    """Where testing may begin afresh. The strictest thresholds have too few answers, and a stray error ends a run.

    They come from the pool and the sample's size alone: choosing them by the answers would void the bound.
    """
    likely = audited * shares - np.sqrt(audited * shares * (1 - shares))
    for count in range(MAX_STARTS, 1, -1):
        starts = np.searchsorted(likely, _sample_size(goal, risk / count, 0) * 1.5 ** np.arange(count))
        if starts[-1] < 0.9 * STEPS:
            # In a large sample, spread them out: a start with more answers can bear more errors.
            return np.maximum(starts, np.geomspace(starts[0] + 1, 0.7 * STEPS, count).astype(int) - 1).tolist()
    return [min(int(np.searchsorted(likely, _sample_size(goal, risk, 0))), STEPS - 1)]


def _counts(goal: GoalSpec, audit: ScoredAnswers, thresholds: NDArray[np.float64]) -> tuple[list[int], list[int]]:
    scores, wrong = np.array(audit, float).reshape(-1, 2).T
    reach, errors = (len(some) - np.searchsorted(np.sort(some), thresholds) for some in (scores, scores[wrong > 0]))
    return [len(scores)] * len(thresholds) if goal.option else reach.tolist(), errors.tolist()
