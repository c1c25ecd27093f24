"""Ranks labels by how likely they are to be wrong."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from chartsift.ml.classification.learner import ChoiceLearner
from chartsift.ml.protocol import Example, Learner, Prediction, Task, option_paths
from chartsift.ml.splits import assign_folds

PRIOR_ERROR_RATE = 0.05
_MIN_WEIGHT = 0.01


@dataclass(frozen=True)
class ScoredLabel:
    example: Example
    error_probability: float
    prediction: Prediction


def rank_label_errors(learner: Learner, examples: Sequence[Example]) -> list[ScoredLabel]:
    """Every example, the likeliest error first. Each is scored out of fold, with leakage groups kept together.

    A second round down-weights the labels that the first found suspicious, so that they do not mislead it.
    """
    fold_of = assign_folds([example.item for example in examples], labels=[example.values for example in examples])
    paths = option_paths(learner.task)
    weighted = examples
    for _ in range(2):
        if isinstance(learner, ChoiceLearner):
            predictions = learner.cross_val_predict(weighted, fold_of)
        else:
            predictions = cross_val_predict(lambda: deepcopy(learner), weighted, fold_of)
        scored = [
            ScoredLabel(example, _error_probability(learner.task, paths, example, prediction), prediction)
            for example, prediction in zip(examples, predictions, strict=True)
        ]
        weighted = [
            replace(s.example, weight=s.example.weight * max(1 - s.error_probability, _MIN_WEIGHT) ** 2) for s in scored
        ]
    return sorted(scored, key=lambda s: -s.error_probability)


def cross_val_predict(
    new_learner: Callable[[], Learner], examples: Sequence[Example], fold_of: Sequence[int]
) -> list[Prediction]:
    """Each example's prediction by a new learner that was trained on the other folds."""
    found: dict[int, Prediction] = {}
    for fold in set(fold_of):
        held = [i for i, other in enumerate(fold_of) if other == fold]
        learner = new_learner()
        learner.fit([example for example, other in zip(examples, fold_of, strict=True) if other != fold])
        found.update(zip(held, learner.predict([examples[i].item for i in held], evidence=False), strict=True))
    return [found[i] for i in range(len(examples))]


def _error_probability(task: Task, paths: dict[str, list[str]], example: Example, prediction: Prediction) -> float:
    """Bayes' rule on the least probable part of the label, against the most probable alternative."""
    probabilities = prediction.probabilities
    given = [value for value in example.values if value in probabilities]
    alternatives = [
        probability
        for key, probability in probabilities.items()
        if not any(value in paths.get(key, ()) or key in paths.get(value, ()) for value in given)
    ]
    alternative = max(alternatives, default=0.0)
    if task.many:
        support = min([1 - alternative, *(probabilities[value] for value in given)])
        alternative = 1 - support
    elif given:
        support = min(probabilities[value] for value in given)
    else:
        return PRIOR_ERROR_RATE
    return (
        PRIOR_ERROR_RATE * alternative / max(PRIOR_ERROR_RATE * alternative + (1 - PRIOR_ERROR_RATE) * support, 1e-12)
    )
