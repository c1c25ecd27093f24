"""Aggregates mention labels into a report's label, and infers mention labels from a report's answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chartsift.ml.findings.reports import BACKGROUND, NOT_MENTIONED, FindingMention
from chartsift.ml.protocol import Example, Span
from chartsift.text.assertion.changes import CHANGES
from chartsift.text.assertion.rules import LABELS, NEGATIVE, POSITIVE, UNCERTAIN

OUTCOMES = (*LABELS, NOT_MENTIONED)
MIN_CLEAR_CONFIDENCE = 0.75

Probabilities = NDArray[np.float64]
"""A row for each mention, a column for each of OUTCOMES."""


@dataclass(frozen=True)
class ReportOutcome:
    outcome: str
    basis: str
    """How the outcome was reached: `clear`, or one of these.

    `mixed`: the mentions disagree or have low confidence. `background`: only the history mentions it. `elsewhere`: no
    mention is about the patient today. `silent`: there is no mention.
    """
    evidence: tuple[Span, ...] = ()
    change: str = ""


def aggregate(mentions: Sequence[FindingMention], probabilities: Probabilities) -> ReportOutcome:
    """The highest-ranked section with a mention decides. In it, positive beats uncertain, which beats negative."""
    if not mentions:
        return ReportOutcome(NOT_MENTIONED, "silent")
    labels = [OUTCOMES[best] for best in probabilities.argmax(axis=1)]
    counting = [n for n, label in enumerate(labels) if label != NOT_MENTIONED]
    if not counting:
        return ReportOutcome(NOT_MENTIONED, "elsewhere", tuple(mention.features.span for mention in mentions))
    rank = max(mentions[n].rank for n in counting)
    deciding = [n for n in counting if mentions[n].rank == rank]
    outcome = next(label for label in (POSITIVE, UNCERTAIN, NEGATIVE) if any(labels[n] == label for n in deciding))
    agreeing = [n for n in deciding if labels[n] == outcome]
    confidences = probabilities[agreeing].max(axis=1)
    # One mention makes a report positive, but it takes all of them to make it negative.
    sure = (confidences.min() if outcome == NEGATIVE else confidences.max()) >= MIN_CLEAR_CONFIDENCE
    # An impression that denies one term does not clear findings that affirm another.
    is_contradicted = outcome == NEGATIVE and any(
        labels[n] != NEGATIVE and mentions[n].rank > BACKGROUND for n in counting
    )
    is_clear = sure and agreeing == deciding and not is_contradicted
    basis = "background" if rank == BACKGROUND else "clear" if is_clear else "mixed"
    evidence = {span for n in agreeing for span in mentions[n].evidence}
    # An impression often leaves the comparison to the findings.
    alike = [mentions[n] for n in counting if labels[n] == outcome and mentions[n].change]
    change = max(alike, key=lambda one: (one.rank, -CHANGES.index(one.change))).change if alike else ""
    return ReportOutcome(outcome, basis, tuple(sorted(evidence)), change)


def infer_mention_labels(
    example: Example, mentions: Sequence[FindingMention], probabilities: Probabilities
) -> dict[int, str]:
    """The fewest mention labels, by position, that make the report aggregate to its answer."""
    answer = answer_of(example)
    if answer == NOT_MENTIONED or not mentions:
        return dict.fromkeys(range(len(mentions)), NOT_MENTIONED)
    labels = [OUTCOMES[best] for best in probabilities.argmax(axis=1)]
    everything = range(len(mentions))
    counting = [n for n in everything if labels[n] != NOT_MENTIONED]
    marked = [n for n in everything if any(overlap(mentions[n].features.span, span) for span in example.spans)]
    rank = max(mentions[n].rank for n in marked or counting or everything)
    likeliest = max(
        marked or [n for n in everything if mentions[n].rank >= rank],
        key=lambda n: probabilities[n, OUTCOMES.index(answer)],
    )
    outweighing = {POSITIVE: (), UNCERTAIN: (POSITIVE,), NEGATIVE: LABELS}[answer]
    wanted = {n: answer for n in counting if mentions[n].rank >= rank and labels[n] in outweighing}
    return wanted | {likeliest: answer}


def answer_of(example: Example) -> str:
    return example.values[0] if example.values else NOT_MENTIONED


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
