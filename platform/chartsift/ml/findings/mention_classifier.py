"""Learning where a team's labels for mentions part from the rules.

A multinomial logistic regression whose scores start from the rules' verdict. With no examples it is the rules, and each
word moves it only as far as the examples insist.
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
"""The rules' verdict leads by this much: about 90% likely."""
PENALTY = 0.5
FOLDS = 5
NEAR = 6
"""Words on each side."""


@dataclass(frozen=True)
class MentionFeatures:
    span: Span
    verdict: str
    """What the rules make of it."""
    features: Mapping[str, float]


def mention_features(passage: AssertionDetector, span: Span) -> MentionFeatures:
    judgement = passage.assertion_at(span)
    before, inside, after = passage.words_around(span)
    label = judgement.label
    cue = " ".join(normalised_tokens(passage.text[slice(*judgement.cue)])) if judgement.cue else ""
    features = {f"verdict:{label}": 0.5, f"cue:{label}:{cue}": 1.0 if cue else 0.0}
    groups = {
        "far before": (before[:-NEAR], 0.25),
        "before": (before[-NEAR:], 0.5),
        "pair before": (map(" ".join, pairwise(before[-NEAR:])), 0.5),
        "last": (before[-1:], 0.7),
        "inside": (inside, 0.5),
        "next": (after[:1], 0.5),
        "after": (after[:NEAR], 0.5),
        "pair after": (map(" ".join, pairwise(after[:NEAR])), 0.5),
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
        scores = _head_starts(mentions, self.labels) + _matrix(mentions, columns) @ weights
        return np.asarray(softmax(scores, axis=1))

    def decide(self, mentions: Sequence[MentionFeatures]) -> list[str]:
        return [self.labels[best] for best in self.probabilities(mentions).argmax(axis=1)]


def train(
    labels: Sequence[str], mentions: Sequence[MentionFeatures], answers: Sequence[str], weights: Sequence[float]
) -> MentionClassifier:
    if all(mention.verdict == answer for mention, answer in zip(mentions, answers, strict=True)):
        return MentionClassifier(labels)
    columns = _columns(mentions)
    matrix, head_starts = _matrix(mentions, columns), _head_starts(mentions, labels)
    transposed = matrix.T.tocsr()
    importance = np.array(weights)[:, None]
    wanted = np.equal.outer(np.array(answers), np.array(labels)) * importance

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(head_starts + matrix @ flat.reshape(-1, len(labels)), axis=1)
        slope = transposed @ (np.exp(logs) * importance - wanted)
        return PENALTY / 2 * np.square(flat).sum() - (wanted * logs).sum(), slope.ravel() + PENALTY * flat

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
    verdicts = [mention.verdict for mention in mentions]
    if f1_score(answers, held_out, average="macro") < f1_score(answers, verdicts, average="macro"):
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


def _head_starts(mentions: Sequence[MentionFeatures], labels: Sequence[str]) -> NDArray[np.float64]:
    return RULE_BIAS * np.eye(len(labels))[[labels.index(mention.verdict) for mention in mentions]]
