"""Which subjects to ask about next."""

from collections.abc import Sequence

from chartsift.apps.models.learning.protocol import Item, Learner, Prediction


def suggest_and_prioritise(
    learner: Learner, candidates: Sequence[Item], *, evidence: bool = False
) -> list[tuple[Prediction, float]]:
    """Each candidate's suggestion, and its priority in 0..1. Ask the highest first."""
    return [(found, 1 - found.confidence) for found in learner.suggest(candidates, evidence=evidence)]
