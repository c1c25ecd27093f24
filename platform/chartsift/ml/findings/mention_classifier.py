"""Learns where a team's labels for mentions differ from the assertion rules.

A multinomial logistic regression with a fixed bias towards the rules' label, so with no examples it equals the rules.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from chartsift.ml.protocol import Span
from chartsift.text.assertion.rules import AssertionDetector
from chartsift.text.assertion.triggers import normalised_tokens

RULE_BIAS = 3.0
"""Added to the score of the rules' label, which gives it a probability of about 90%."""
PENALTY = 0.5
FOLDS = 5
WINDOW = 6
"""Words on each side."""


@dataclass(frozen=True)
class MentionFeatures:
    span: Span
    rule_label: str
    features: Mapping[str, float]


def mention_features(detector: AssertionDetector, span: Span) -> MentionFeatures:
    assertion = detector.assertion_at(span)
    before, inside, after = detector.words_around(span)
    label = assertion.label
    trigger = " ".join(normalised_tokens(detector.text[slice(*assertion.trigger)])) if assertion.trigger else ""
    features = {f"verdict:{label}": 0.5, f"cue:{label}:{trigger}": 1.0 if trigger else 0.0}
    groups = {
        "far before": (before[:-WINDOW], 0.25),
        "before": (before[-WINDOW:], 0.5),
        "pair before": (map(" ".join, pairwise(before[-WINDOW:])), 0.5),
        "last": (before[-1:], 0.7),
        "inside": (inside, 0.5),
        "next": (after[:1], 0.5),
        "after": (after[:WINDOW], 0.5),
        "pair after": (map(" ".join, pairwise(after[:WINDOW])), 0.5),
    }
    for place, (words, strength) in groups.items():
        features.update((f"{place}:{word}", strength) for word in words)
    return MentionFeatures(span, label, features)


@dataclass(frozen=True)
class MentionClassifier:
    labels: Sequence[str]
    weights: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """For each feature, what it adds to each label's score."""

    def probabilities(self, mentions: Sequence[MentionFeatures]) -> NDArray[np.float64]:
        """A row for each mention, a column for each label."""
        columns = _columns(mentions)
        unknown = [0.0] * len(self.labels)
        weights = np.array([self.weights.get(name, unknown) for name in columns]).reshape(-1, len(self.labels))
        scores = _rule_biases(mentions, self.labels) + _matrix(mentions, columns) @ weights
        return np.asarray(softmax(scores, axis=1))

    def decide(self, mentions: Sequence[MentionFeatures]) -> list[str]:
        return [self.labels[best] for best in self.probabilities(mentions).argmax(axis=1)]


def train(
    labels: Sequence[str], mentions: Sequence[MentionFeatures], answers: Sequence[str], weights: Sequence[float]
) -> MentionClassifier:
    if all(mention.rule_label == answer for mention, answer in zip(mentions, answers, strict=True)):
        return MentionClassifier(labels)
    columns = _columns(mentions)
    matrix, biases = _matrix(mentions, columns), _rule_biases(mentions, labels)
    transposed = matrix.T.tocsr()
    importance = np.array(weights)[:, None]
    wanted = np.equal.outer(np.array(answers), np.array(labels)) * importance

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(biases + matrix @ flat.reshape(-1, len(labels)), axis=1)
        gradient = transposed @ (np.exp(logs) * importance - wanted)
        return PENALTY / 2 * np.square(flat).sum() - (wanted * logs).sum(), gradient.ravel() + PENALTY * flat

    start = np.zeros(len(columns) * len(labels))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "maxcor": 5, "ftol": 1e-4})
    return MentionClassifier(labels, dict(zip(columns, best.x.reshape(-1, len(labels)).round(4).tolist(), strict=True)))


def train_unless_worse(
    labels: Sequence[str], mentions: Sequence[MentionFeatures], answers: Sequence[str]
) -> MentionClassifier:
    """Keep to the rules if learning lowers macro F1 on held-out mentions, as it does when labels are inconsistent."""
    from sklearn.metrics import f1_score

    held_out: list[str] = []
    # Neighbouring rows tend to share a sentence, so the folds are runs of rows.
    for start, end in pairwise(len(mentions) * fold // FOLDS for fold in range(FOLDS + 1)):
        rest = [*mentions[:start], *mentions[end:]]
        model = train(labels, rest, [*answers[:start], *answers[end:]], [1.0] * len(rest))
        held_out += model.decide(mentions[start:end])
    rule_labels = [mention.rule_label for mention in mentions]
    if f1_score(answers, held_out, average="macro") < f1_score(answers, rule_labels, average="macro"):
        return MentionClassifier(labels)
    return train(labels, mentions, answers, [1.0] * len(mentions))


def _columns(mentions: Sequence[MentionFeatures]) -> dict[str, int]:
    names = dict.fromkeys(name for mention in mentions for name in mention.features)
    return {name: column for column, name in enumerate(names)}


def _matrix(mentions: Sequence[MentionFeatures], columns: Mapping[str, int]) -> csr_array:
    strengths = [strength for mention in mentions for strength in mention.features.values()]
    places = [columns[name] for mention in mentions for name in mention.features]
    rows = np.cumsum([0, *(len(mention.features) for mention in mentions)])
    return csr_array((strengths, places, rows), shape=(len(mentions), len(columns)), dtype=float)


def _rule_biases(mentions: Sequence[MentionFeatures], labels: Sequence[str]) -> NDArray[np.float64]:
    return RULE_BIAS * np.eye(len(labels))[[labels.index(mention.rule_label) for mention in mentions]]
