"""Whether a mention is positive, negative or uncertain, as a deep model sees it."""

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
    taught: Sequence[MentionInText],
    answers: Sequence[str],
    asked: Sequence[MentionInText],
    settings: TrainingSettings,
    watch: TrainingCallbacks,
) -> list[str]:
    """With `default+` in the name, the rules have their say too."""
    items = [_item(*place) for place in taught]
    learner = DeepLearner(_TASK, architecture_in(name) or TRANSFORMER, settings, watch)
    learner.fit([Example(item, (answer,)) for item, answer in zip(items, answers, strict=True)])
    said = learner.predict([_item(*place) for place in asked], evidence=False)
    if is_ensemble(name):
        place_of, held = dict(zip(items, taught, strict=True)), [example.item for example in learner.held_out]
        by_rules = _by_rules([place_of[item] for item in held])
        blend = fit_ensemble_weights(_TASK, by_rules, learner.predict(held, evidence=False), learner.held_out)
        said = combine(_TASK, _by_rules(asked), said, blend)
    return [prediction.chosen[0].value for prediction in said]


def _item(passage: AssertionDetector, span: Span) -> Item:
    """The mention in square brackets, among its neighbouring words. The mentions of one text form a group."""
    text, (start, end) = passage.text, span
    parts = text[max(0, start - _BEFORE) : start], text[start:end], text[end : end + _AFTER]
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return Item(f"{digest} {start} {end}", "{}[ {} ]{}".format(*(part.translate(_UNMARKED) for part in parts)), digest)


def _by_rules(places: Sequence[MentionInText]) -> list[Prediction]:
    if not places:
        return []
    chances = MentionClassifier(LABELS).probabilities([mention_features(*place) for place in places])
    return list(map(OptionTree(_TASK).predict, chances))
