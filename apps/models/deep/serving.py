"""A deep version as it suggests: its network's forecasts, and the default learner beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from chartsift.apps.models.deep.predictions import stored_predictions
from chartsift.apps.models.models import Training
from chartsift.ml.neural.ensemble import EnsembleWeights, combine
from chartsift.ml.protocol import Item, Learner, Prediction, Task

NO_PREDICTION = Prediction((), 0.0)
DEEP_ALONE = EnsembleWeights(base=0, deep=1)
FULL_OVERRIDE_AT = 0.5
"""Later answers that move one of the default's probabilities this far overrule the network."""
DEEP_EPSILON, BASE_EPSILON = 1e-4, 1e-3
"""Nobody is surer than this, so that odds stay finite and a change in the last decimals means little."""


@dataclass(frozen=True)
class DeepVersion:
    training: Training
    is_joined: bool
    base: Learner
    """The default learner, frozen on the answers that the network learned from."""
    task: Task

    def predict(self, items: Sequence[Item], *, evidence: bool = True) -> list[Prediction]:
        """As it was judged. Without a forecast it says nothing, since half of it has earned no threshold."""
        deep = stored_predictions(self.training, items)
        found = self._joined(self.base.predict(items, evidence=evidence), deep) if self.is_joined else deep
        return [said if said and forecast else NO_PREDICTION for said, forecast in zip(found, deep, strict=True)]

    def follow(self, items: Sequence[Item], live: Sequence[Prediction]) -> list[Prediction]:
        """With what the live learner has learned since. Without a forecast, the live learner's suggestion stands.

        A network can be sure and wrong about a new kind of document, so the default gains a say over it as far as later
        answers have changed the default's mind.
        """
        deep, then = stored_predictions(self.training, items), self.base.predict(items, evidence=False)
        found = self._joined(live, deep) if self.is_joined else deep
        if self.task.has_classes:
            moved = [self._following(*case) for case in zip(deep, found, then, live, strict=True)]
            return list(map(_with_evidence, combine(self.task, live, moved, DEEP_ALONE), found))
        # A field's values have no common scale, so the two vote wherever the default's value has changed.
        cases = zip(found, then, live, combine(self.task, live, deep), strict=True)
        return [said if said and _values(before) == _values(now) else vote for said, before, now, vote in cases]

    def _following(
        self, forecast: Prediction | None, said: Prediction | None, before: Prediction, now: Prediction
    ) -> Prediction | None:
        """None where the live learner's suggestion stands. That may be "not stated", which no network can say."""
        if not forecast or not said or (before.chosen and not now.chosen and not self.task.many):
            return None
        return _interpolate(said if self.is_joined else _update_odds(said, before, now), before, now)

    def _joined(self, base: Sequence[Prediction], deep: Sequence[Prediction | None]) -> list[Prediction]:
        found = combine(self.task, base, deep, EnsembleWeights.from_json(self.training.blend))
        # For a finding or a field, the default's evidence is the very mention.
        return list(map(_with_evidence, found, deep)) if self.task.kind == "choice" else found


def _update_odds(deep: Prediction, before: Prediction, now: Prediction) -> Prediction:
    """Later answers multiply the network's odds as they did the default's, but only ever towards the default's.

    Else they could not correct it where the default was right all along, and so has little room to move.
    """
    chances = dict(deep.probabilities)
    for key in chances.keys() & before.probabilities.keys() & now.probabilities.keys():
        own, then, today = (said.probabilities[key] for said in (deep, before, now))
        odds = _odds(own, DEEP_EPSILON) * _odds(today, BASE_EPSILON) / _odds(then, BASE_EPSILON)
        chances[key] = median([own, odds / (1 + odds), today])
    return replace(deep, probabilities=chances)


def _odds(chance: float, doubt: float) -> float:
    return (chance + doubt) / (1 - chance + doubt)


def _interpolate(deep: Prediction, before: Prediction, now: Prediction) -> Prediction:
    known = deep.probabilities.keys() & before.probabilities.keys() & now.probabilities.keys()
    change = max((abs(now.probabilities[key] - before.probabilities[key]) for key in known), default=0)
    say = min(change / FULL_OVERRIDE_AT, 1) ** 2  # Squared, so that the drift of every refit counts for little.
    mixed = {key: (1 - say) * deep.probabilities[key] + say * now.probabilities[key] for key in known}
    return replace(deep, probabilities={**deep.probabilities, **mixed})


def _with_evidence(said: Prediction, deep: Prediction | None) -> Prediction:
    """Where the network agrees, the words that it attended to."""
    theirs = {one.value: one.evidence for one in deep.chosen} if deep else {}
    return replace(said, chosen=tuple(replace(c, evidence=theirs.get(c.value) or c.evidence) for c in said.chosen))


def _values(prediction: Prediction) -> set[str]:
    return {one.value.casefold() for one in prediction.chosen}
