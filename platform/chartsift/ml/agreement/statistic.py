"""A statistic, or the reason that there is none."""

from dataclasses import dataclass
from typing import Annotated

NO_OVERLAP = "no item was answered by two people"
ONE_ITEM = "only one item was answered by two people"
ONE_CLASS = "every answer is the same, so chance alone would agree"
NO_ORDER = "the answers have no order"
NOT_NUMBERS = "the answers are not numbers"
NOTHING_MARKED = "nobody marked anything"


@dataclass(frozen=True)
class Statistic:
    """`value` is None exactly when there is a `reason`."""

    value: float | None
    items: int
    low: Annotated[float | None, "Of the 95% interval."] = None
    high: float | None = None
    reason: Annotated[str, "Why it is not defined."] = ""

    def __str__(self) -> str:
        if self.value is None:
            return f"not defined: {self.reason}"
        return f"{self.value:.2f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


def undefined(reason: str, items: int = 0) -> Statistic:
    return Statistic(None, items, reason=reason)


def why_undefined(items: int, classes: int) -> str:
    """Why agreement beyond chance cannot be measured on so many shared items and distinct answers, if it cannot."""
    if items < 2:
        return ONE_ITEM if items else NO_OVERLAP
    return ONE_CLASS if classes < 2 else ""
