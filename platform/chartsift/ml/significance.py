"""McNemar's test of two models on the same items. The web process uses it, so it avoids the slow scipy.stats import."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from scipy.special import bdtr

from chartsift.ml.protocol import Example, Prediction, Task, is_exact_match


def sign_test(wins: int, losses: int) -> float:
    """The one-sided p-value: the probability of at most this many losses, if wins and losses are equally likely."""
    return float(bdtr(losses, wins + losses, 0.5))


def mcnemar(
    task: Task, examples: Sequence[Example], first: Sequence[Prediction], second: Sequence[Prediction]
) -> dict[str, Any]:
    outcomes = Counter(
        (is_exact_match(task, example.values, one), is_exact_match(task, example.values, other))
        for example, one, other in zip(examples, first, second, strict=True)
    )
    return mcnemar_from_counts(len(examples), outcomes[True, False], outcomes[False, True])


def mcnemar_from_counts(items: int, only_first: int, only_second: int) -> dict[str, Any]:
    """The exact two-sided test, from the counts of items that only one model gets right."""
    p = min(1.0, 2 * sign_test(max(only_first, only_second), min(only_first, only_second)))
    better = None if p >= 0.05 else "first" if only_first > only_second else "second"
    return {"items": items, "only_first": only_first, "only_second": only_second, "p": p, "better": better}
