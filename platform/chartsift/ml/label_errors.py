"""Which of the existing answers are most likely to be wrong."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from chartsift.ml.classification.learner import ChoiceLearner
from chartsift.ml.metrics import option_paths
from chartsift.ml.protocol import Example, Learner, Prediction, Task
from chartsift.ml.splits import assign_folds

# The share of answers taken to be wrong before looking at any.
PRIOR_ERROR_RATE = 0.05
_MIN_WEIGHT = 0.01


@dataclass(frozen=True)
class ScoredLabel:
    example: Example
    chance_wrong: float
    instead: Prediction


def rank_label_errors(learner: Learner, examples: Sequence[Example]) -> list[ScoredLabel]:
    """Every example, the likeliest to be wrong first. Each is judged by a model that saw neither it nor its family.

    A second round gives little weight to the answers that the first distrusts, so that they cannot mislead it.
    """
    fold_of = assign_folds([example.item for example in examples], labels=[example.values for example in examples])
    paths = option_paths(learner.task)
    taught = examples
    for _ in range(2):
        suspects = [
            ScoredLabel(example, _error_probability(learner.task, paths, example, prediction), prediction)
            for example, prediction in zip(examples, cross_val_predict(learner, taught, fold_of), strict=True)
        ]
        taught = [
            replace(s.example, weight=s.example.weight * max(1 - s.chance_wrong, _MIN_WEIGHT) ** 2) for s in suspects
        ]
    return sorted(suspects, key=lambda suspect: -suspect.chance_wrong)


def cross_val_predict(learner: Learner, examples: Sequence[Example], fold_of: Sequence[int]) -> list[Prediction]:
    if isinstance(learner, ChoiceLearner):
        return learner.suggest_unseen(examples, fold_of)
    found: dict[int, Prediction] = {}
    for fold in set(fold_of):
        held = [at for at, other in enumerate(fold_of) if other == fold]
        trial = deepcopy(learner)
        trial.fit([example for example, other in zip(examples, fold_of, strict=True) if other != fold])
        found.update(zip(held, trial.predict([examples[at].item for at in held], evidence=False), strict=True))
    return [found[at] for at in range(len(examples))]


def _error_probability(task: Task, paths: dict[str, list[str]], example: Example, prediction: Prediction) -> float:
    """Bayes' rule on the least likely part of the answer, set against the likeliest alternative."""
    chances = prediction.probabilities
    given = [value for value in example.values if value in chances]
    rivals = [
        chance
        for key, chance in chances.items()
        if not any(value in paths.get(key, ()) or key in paths.get(value, ()) for value in given)
    ]
    rival = max(rivals, default=0.0)
    if task.many:
        support = min([1 - rival, *(chances[value] for value in given)])
        rival = 1 - support
    elif given:
        support = min(chances[value] for value in given)
    else:
        return PRIOR_ERROR_RATE
    return PRIOR_ERROR_RATE * rival / max(PRIOR_ERROR_RATE * rival + (1 - PRIOR_ERROR_RATE) * support, 1e-12)
