import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from chartsift.errors import UserError
from chartsift.ml.protocol import Candidate, Prediction, Task, TaskOption
from chartsift.ml.thresholds import (
    GoalSpec,
    SequentialState,
    answers_until_test,
    choose_threshold,
    is_contradicted,
    score_answers,
)
from testing.guarantee_simulation import CASES, plain_misses_goal, simulate

POOL = np.linspace(0.01, 1, 100).tolist()


def flawless(count):
    return [(score, False) for score in np.linspace(0, 1, count)]


def test_one_test_of_98_percent_takes_149_without_an_error():
    goal = GoalSpec(0.98, once=True)
    early = choose_threshold(goal, SequentialState(), flawless(148), POOL)
    assert (early.threshold, early.needed, early.state) == (None, 1, SequentialState())
    granted = choose_threshold(goal, SequentialState(), flawless(149), POOL)
    assert granted.saved == 1
    assert granted.bound == pytest.approx(proportion_confint(149, 149, 0.1, "beta")[0])
    failed = choose_threshold(goal, SequentialState(), [*flawless(148), (0.5, True)], POOL)
    assert failed.threshold is None
    assert choose_threshold(goal, failed.state, flawless(5000), POOL).threshold is None


def test_a_failed_test_is_not_repeated_until_the_sample_grows():
    goal = GoalSpec(0.98)
    size = answers_until_test(goal, SequentialState(), 0)
    assert choose_threshold(goal, SequentialState(), flawless(size), POOL).saved == 1
    sample = [*flawless(size - 1), (0.9, True)]
    failed = choose_threshold(goal, SequentialState(), sample, POOL)
    again = choose_threshold(goal, failed.state, flawless(size + 1), POOL)
    assert (failed.threshold, again.threshold, again.state) == (None, None, failed.state)
    assert choose_threshold(goal, failed.state, sample + flawless(failed.needed), POOL).saved == 1


def test_the_threshold_stops_above_the_errors():
    sample = [(score, score < 0.3) for score, _ in flawless(2000)]
    decision = choose_threshold(GoalSpec(0.98), SequentialState(), sample, POOL)
    assert decision.threshold == pytest.approx(0.3, abs=0.011)
    assert decision.saved == pytest.approx(0.7, abs=0.02)
    assert not is_contradicted(GoalSpec(0.98), decision.threshold, sample)
    assert is_contradicted(GoalSpec(0.98), decision.threshold, [*flawless(50), *[(0.9, True)] * 6])


def test_missing_few_of_an_option_counts_its_descendants():
    goal = GoalSpec(0.99, "relevant")
    task = Task(
        "q", options=(TaskOption("relevant", "R"), TaskOption("ct", "CT", "relevant"), TaskOption("card", "Card"))
    )

    def prediction(probability):
        return Prediction((Candidate("ct", probability),), probability, (), {"relevant": probability})

    sample = score_answers(goal, task, [(("ct",), prediction(0.595))] * 600 + [(("card",), prediction(0.01))] * 900)
    decision = choose_threshold(goal, SequentialState(), sample, POOL)
    assert (decision.answers, decision.errors, decision.threshold) == (600, 0, pytest.approx(0.41))


def test_no_sample_proves_perfection():
    with pytest.raises(UserError, match="100%"):
        GoalSpec(1.0)


def test_the_goal_holds_over_repeated_checks_where_a_plain_bound_fails():
    just_under = CASES[3]
    assert sum(simulate(just_under, 2000, seed)[0] for seed in range(150)) <= 0.05 * 150
    assert sum(plain_misses_goal(just_under, 2000, seed) for seed in range(4)) >= 2
    assert np.mean([simulate(CASES[0], 2000, seed)[1][2000] for seed in range(20)]) > 0.7
