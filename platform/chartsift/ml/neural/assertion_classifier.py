"""Classifies a mention as positive, negative or uncertain with a deep model."""

import hashlib
from collections.abc import Sequence

from chartsift.ml.classification.option_tree import OptionTree
from chartsift.ml.findings.mention_classifier import MentionClassifier, mention_features
from chartsift.ml.neural.ensemble import combine, fit_ensemble_weights
from chartsift.ml.neural.learner import DeepLearner
from chartsift.ml.neural.settings import TrainingCallbacks, TrainingSettings
from chartsift.ml.protocol import Example, Item, Prediction, Span, Task, TaskOption
from chartsift.ml.registry import TRANSFORMER, architecture_in, is_ensemble
from chartsift.text.assertion.rules import LABELS, AssertionDetector

_TASK = Task("mention", options=tuple(TaskOption(label, label) for label in LABELS))
_BEFORE, _AFTER = 160, 80
_UNMARKED = str.maketrans("[]", "()")

MentionInText = tuple[AssertionDetector, Span]


def label_mentions(
    name: str,
    train: Sequence[MentionInText],
    answers: Sequence[str],
    test: Sequence[MentionInText],
    settings: TrainingSettings,
    callbacks: TrainingCallbacks,
) -> list[str]:
    """With `default+` in the name, the model is combined with the rules."""
    items = [_item(*place) for place in train]
    learner = DeepLearner(_TASK, architecture_in(name) or TRANSFORMER, settings, callbacks)
    learner.fit([Example(item, (answer,)) for item, answer in zip(items, answers, strict=True)])
    predictions = learner.predict([_item(*place) for place in test], evidence=False)
    if is_ensemble(name):
        mention_of, held = dict(zip(items, train, strict=True)), [example.item for example in learner.held_out]
        by_rules = _by_rules([mention_of[item] for item in held])
        weights = fit_ensemble_weights(_TASK, by_rules, learner.predict(held, evidence=False), learner.held_out)
        predictions = combine(_TASK, _by_rules(test), predictions, weights)
    return [prediction.values[0] for prediction in predictions]


def _item(detector: AssertionDetector, span: Span) -> Item:
    """The mention in square brackets, among its neighbouring words. The mentions of one text form a group."""
    text, (start, end) = detector.text, span
    parts = text[max(0, start - _BEFORE) : start], text[start:end], text[end : end + _AFTER]
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return Item(f"{digest} {start} {end}", "{}[ {} ]{}".format(*(part.translate(_UNMARKED) for part in parts)), digest)


def _by_rules(places: Sequence[MentionInText]) -> list[Prediction]:
    if not places:
        return []
    probabilities = MentionClassifier(LABELS).probabilities([mention_features(*place) for place in places])
    return list(map(OptionTree(_TASK).predict, probabilities))
