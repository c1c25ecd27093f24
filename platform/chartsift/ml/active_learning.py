"""Which subjects to ask about next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from chartsift.ml.classification.learner import ChoiceLearner
from chartsift.ml.protocol import Example, Item, Learner, Prediction, TaskOption

RESCORED_PER_ANSWER = 300
POOL_RESCORE_INTERVAL = 10
POOL_CHUNK = 5000


def predict_with_priorities(
    learner: Learner, candidates: Sequence[Item], *, evidence: bool = False
) -> list[tuple[Prediction, float]]:
    """Each candidate's suggestion, and its priority in 0..1, which does not depend on the other candidates.

    Ask the highest first. The default learner for choices weighs doubt, novelty and rare options; others, doubt alone.
    """
    if isinstance(learner, ChoiceLearner):
        return learner.predict_with_priorities(candidates, evidence=evidence)
    return [(found, 1 - found.confidence) for found in learner.predict(candidates, evidence=evidence)]


def simulate_queue(learner: Learner, hidden: Sequence[Example], seed: int) -> Iterator[Example]:
    """Ask about each example in turn, as a project's queue would. Each is yielded once it has been learned from.

    After an answer only the leading candidates are scored again, and the whole pool at first and every few answers.
    A project's sweep of a large pool lasts for many answers, so here one takes the next `POOL_CHUNK` examples in turn.
    A label that the task lacks becomes an option once it has been given.
    """
    hidden = [hidden[at] for at in np.random.default_rng(seed).permutation(len(hidden))]
    items = [example.item for example in hidden]
    learner.fit([], items)
    priorities = np.zeros(len(items))
    answered: list[Example] = []
    turns = cycle(range(math.ceil(len(items) / POOL_CHUNK)))
    while len(answered) < len(hidden):
        waiting = np.argsort(-priorities, kind="stable")[: len(items) - len(answered)]
        is_scored = np.arange(len(waiting)) < RESCORED_PER_ANSWER
        if len(answered) % POOL_RESCORE_INTERVAL == 0 or len(answered) < POOL_RESCORE_INTERVAL:
            is_scored |= waiting // POOL_CHUNK == next(turns)
        leading = waiting[is_scored]
        priorities[leading] = [p for _, p in predict_with_priorities(learner, [items[at] for at in leading])]
        asked = int(priorities.argmax())
        priorities[asked] = -1
        answered.append(hidden[asked])
        options = learner.task.options
        new = [TaskOption(value, value) for value in hidden[asked].values if all(value != o.key for o in options)]
        learner.task = replace(learner.task, options=(*options, *new))
        learner.fit(answered)
        yield hidden[asked]
