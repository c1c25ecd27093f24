"""Lays out a cohort's flow diagram: who remains down the left, and who is excluded at each step on the right."""

import textwrap
from dataclasses import dataclass

from chartsift.apps.datasets.cohorts.evaluation import CohortResult

BOX_WIDTH, SIDE_WIDTH, GAP, PADDING, LINE_HEIGHT = 320, 190, 14, 10, 17
LINE_LENGTH = 42  # characters


@dataclass(frozen=True)
class FlowBox:
    x: int
    y: int
    width: int
    heading: str
    details: list[str]
    arrow: str = ""
    """The path that leads to it."""

    @property
    def height(self) -> int:
        return (1 + len(self.details)) * LINE_HEIGHT + 2 * PADDING

    @property
    def lines(self) -> list[tuple[int, int, str]]:
        first = self.y + PADDING + LINE_HEIGHT - 4
        return [
            (self.x + PADDING, first + n * LINE_HEIGHT, text) for n, text in enumerate([self.heading, *self.details])
        ]


@dataclass(frozen=True)
class FlowDiagram:
    title: str
    boxes: list[FlowBox]
    width: int
    height: int


def flow_diagram(result: CohortResult) -> FlowDiagram:
    middle, side = GAP + BOX_WIDTH // 2, GAP + BOX_WIDTH - 40
    boxes = [FlowBox(GAP, GAP, BOX_WIDTH, f"Patients on file (n = {result.everyone:,})", [])]
    for step in result.steps:
        top = boxes[-1].y + boxes[-1].height
        reasons = [f"{label}: {count:,}" for label, count in step.reasons]
        arrow = f"M{middle} {top + GAP + PADDING + LINE_HEIGHT // 2}H{side - 2}"
        excluded = FlowBox(side, top + GAP, SIDE_WIDTH, f"Excluded (n = {step.excluded:,})", reasons, arrow)
        y = excluded.y + excluded.height + GAP
        # A name takes the place of the search, which may hold a record number.
        details = _wrapped(step.name or step.description) + ([] if step.number else _wrapped(step.description))
        details += [f"Met only by a model's values: {step.met_by_model:,}"] if step.met_by_model else []
        details += [f"Kept with {label.lower()}: {count:,}" for label, count in step.kept_unknown]
        heading = f"{'In the cohort' if step is result.steps[-1] else 'Remaining'} (n = {step.left:,})"
        boxes += [excluded, FlowBox(GAP, y, BOX_WIDTH, heading, details, f"M{middle} {top}V{y - 2}")]
    title = " ".join(_wrapped(result.cohort.name))
    return FlowDiagram(title, boxes, side + SIDE_WIDTH + GAP, boxes[-1].y + boxes[-1].height + GAP)


def _wrapped(text: str) -> list[str]:
    """XML allows no control characters. East Asian characters and capitals are wider than the rest."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    widths = [1.9 if character >= "\u2e80" else 1.3 if character.isupper() else 1 for character in printable]
    return textwrap.wrap(printable, int(LINE_LENGTH * len(widths) / sum(widths))) if printable else []
