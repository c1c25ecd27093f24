"""From a report's mentions to its finding, and from a report's answer back to its mentions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chartsift.ml.findings.reports import BACKGROUND, NOT_MENTIONED, FindingMention
from chartsift.ml.protocol import Example, Span
from chartsift.text.assertion.rules import LABELS, NEGATIVE, POSITIVE, UNCERTAIN

OUTCOMES = (*LABELS, NOT_MENTIONED)
SURE = 0.75

Probabilities = NDArray[np.float64]
"""A row for each mention, a column for each of OUTCOMES."""


@dataclass(frozen=True)
class ReportOutcome:
    outcome: str
    grounds: str
    """`clear`; `mixed`, if mentions disagree or are doubtful; `background`, if only the history speaks;
    `elsewhere`, if no mention is about the patient today; or `silent`, if there is none."""
    evidence: tuple[Span, ...] = ()


def aggregate(sightings: Sequence[FindingMention], chances: Probabilities) -> ReportOutcome:
    """The weightiest section that speaks decides. In it, positive outweighs uncertain, and uncertain negative."""
    labels = [OUTCOMES[best] for best in chances.argmax(axis=1)]
    counting = [n for n, label in enumerate(labels) if label != NOT_MENTIONED]
    if not counting:
        return ReportOutcome(
            NOT_MENTIONED, "elsewhere" if sightings else "silent", tuple(s.mention.span for s in sightings)
        )
    rank = max(sightings[n].rank for n in counting)
    deciding = [n for n in counting if sightings[n].rank == rank]
    outcome = next(label for label in (POSITIVE, UNCERTAIN, NEGATIVE) if any(labels[n] == label for n in deciding))
    agreeing = [n for n in deciding if labels[n] == outcome]
    sureness = chances[agreeing].max(axis=1)
    # One mention makes a report positive, but it takes all of them to make it negative.
    sure = (sureness.min() if outcome == NEGATIVE else sureness.max()) >= SURE
    # An impression that denies one term does not clear findings that affirm another.
    is_contradicted = outcome == NEGATIVE and any(
        labels[n] != NEGATIVE and sightings[n].rank > BACKGROUND for n in counting
    )
    is_clear = sure and agreeing == deciding and not is_contradicted
    grounds = "background" if rank == BACKGROUND else "clear" if is_clear else "mixed"
    evidence = {span for n in agreeing for span in (sightings[n].mention.span, sightings[n].cue) if span}
    return ReportOutcome(outcome, grounds, tuple(sorted(evidence)))


def infer_mention_labels(
    example: Example, sightings: Sequence[FindingMention], chances: Probabilities
) -> dict[int, str]:
    """The fewest labels for mentions, by position, that would make the report roll up to its answer."""
    answer = answer_of(example)
    if answer == NOT_MENTIONED or not sightings:
        return dict.fromkeys(range(len(sightings)), NOT_MENTIONED)
    labels = [OUTCOMES[best] for best in chances.argmax(axis=1)]
    everything = range(len(sightings))
    counting = [n for n in everything if labels[n] != NOT_MENTIONED]
    marked = [n for n in everything if any(overlap(sightings[n].mention.span, span) for span in example.spans)]
    rank = max(sightings[n].rank for n in marked or counting or everything)
    likeliest = max(
        marked or [n for n in everything if sightings[n].rank >= rank], key=lambda n: chances[n, OUTCOMES.index(answer)]
    )
    outweighing = {POSITIVE: (), UNCERTAIN: (POSITIVE,), NEGATIVE: LABELS}[answer]
    wanted = {n: answer for n in counting if sightings[n].rank >= rank and labels[n] in outweighing}
    return wanted | {likeliest: answer}


def answer_of(example: Example) -> str:
    return example.values[0] if example.values else NOT_MENTIONED


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
