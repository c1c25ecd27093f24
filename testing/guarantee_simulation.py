"""Simulated models with known error rates, on which the accuracy guarantee is checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr, ndtri

from chartsift.ml.thresholds import GoalSpec, SequentialState, answers_until_test, choose_threshold

BATCH = 25
GRID = (np.arange(20_000) + 0.5) / 20_000


@dataclass(frozen=True)
class Scenario:
    """Scores are ranks, uniform from 0 to 1. `progress` runs from 0 to 1 as versions improve."""

    name: str
    goal: GoalSpec
    probability: Callable[[np.ndarray, float], np.ndarray]
    """Of an error or, for a goal with an option, of having it, at each score and progress."""


def logistic(middle: float, slope: float) -> Callable[[np.ndarray, float], np.ndarray]:
    return lambda score, progress: expit(middle - progress - slope * ndtri(score))


def separated(gap: float) -> Callable[[np.ndarray, float], np.ndarray]:
    """Half of the documents have the option, and lie `gap` standard deviations from the rest."""
    line = np.linspace(-9, 9, 2000)
    below = (ndtr(line - gap / 2) + ndtr(line + gap / 2)) / 2
    return lambda score, _: expit(-gap * np.interp(score, below, line))


CASES = [
    Scenario("98% precision, good model", GoalSpec(0.98), logistic(-4.5, 2.5)),
    Scenario("98% precision, fair model", GoalSpec(0.98), logistic(-2.0, 2.5)),
    Scenario("95% precision, fair model", GoalSpec(0.95), logistic(-2.0, 2.5)),
    Scenario("98% precision, 97.99% at every threshold", GoalSpec(0.98), lambda score, _: np.full(len(score), 0.0201)),
    Scenario("98% precision, 97.9% at every threshold", GoalSpec(0.98), lambda score, _: np.full(len(score), 0.021)),
    Scenario("98% precision, sliding from 98.5% to 97.5%", GoalSpec(0.98), lambda score, _: 0.035 - 0.02 * score),
    Scenario(
        "98% precision, surest tenth is poor", GoalSpec(0.98), lambda score, _: np.where(score > 0.9, 0.04, 0.002)
    ),
    Scenario("miss 1%, good model", GoalSpec(0.99, "relevant"), separated(4)),
    Scenario("miss 1%, model no better than chance", GoalSpec(0.99, "relevant"), separated(0)),
]


def error_rates(case: Scenario, progress: float) -> np.ndarray:
    """The true error rate of a threshold at each point of the grid."""
    above = np.cumsum(case.probability(GRID, progress)[::-1])[::-1]
    return above / (above[0] if case.goal.option else np.arange(len(GRID), 0, -1))


class SimulatedVersion:
    """Its errors are independent of every other version's, which is the hardest case for a guarantee."""

    def __init__(self, case: Scenario, progress: float, answers: int, random: np.random.Generator) -> None:
        self.goal, self.pool = case.goal, random.random(2000)
        scores = random.random(answers)
        self._sample = np.c_[scores, random.random(answers) < case.probability(scores, progress)]
        self._case, self._progress = case, progress

    def sample(self, answers: int) -> np.ndarray:
        known = self._sample[:answers]
        return known[known[:, 1] > 0] if self.goal.option else known

    def misses_goal(self, threshold: float) -> bool:
        return bool(np.interp(threshold, GRID, error_rates(self._case, self._progress)) > 1 - self.goal.target)


def simulate(case: Scenario, answers: int, seed: int) -> tuple[bool, dict[int, float]]:
    """Whether the goal was ever missed, and the work saved after each batch by the best threshold so far."""
    random, state = np.random.default_rng(seed), SequentialState()
    counting, missed, best, saved = SimulatedVersion(case, 0, answers, random), False, 0.0, {}
    for count in range(BATCH, answers + 1, BATCH):
        if answers_until_test(case.goal, state, len(counting.sample(count))) == 0:
            version = SimulatedVersion(case, count / answers, answers, random)
            decision = choose_threshold(case.goal, state, version.sample(count), version.pool)
            state = decision.state
            if decision.threshold is not None:
                missed |= version.misses_goal(decision.threshold)
                best = max(best, 1 - decision.threshold)
        saved[count] = best
    return missed, saved


def plain_misses_goal(case: Scenario, answers: int, seed: int) -> bool:
    random = np.random.default_rng(seed)
    for count in range(BATCH, answers + 1, BATCH):
        version = SimulatedVersion(case, count / answers, count, random)
        threshold = choose_threshold(
            replace(case.goal, once=True), SequentialState(), version.sample(count), version.pool
        ).threshold
        if threshold is not None and version.misses_goal(threshold):
            return True
    return False
