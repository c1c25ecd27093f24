"""Which of the existing answers are most likely to be wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

from chartsift.apps.models.learning.protocol import Example, Learner, Prediction


@dataclass(frozen=True)
class Suspect:
    example: Example
    chance_wrong: float
    instead: Prediction


def rank_suspects(learner: Learner, examples: Sequence[Example]) -> list[Suspect]:
    """Every example, the likeliest to be wrong first."""
    found = learner.suggest([example.item for example in examples], evidence=False)
    suspects = [
        Suspect(e, 1 - min((p.probabilities.get(value, 0.0) for value in e.values), default=1.0), p)
        for e, p in zip(examples, found, strict=True)
    ]
    return sorted(suspects, key=lambda suspect: -suspect.chance_wrong)
