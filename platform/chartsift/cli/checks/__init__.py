"""What `chartsift doctor` looks at. A check-up yields verdicts, or raises UserError if its part is broken."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    state: Literal["ok", "warning", "problem", "skipped"]
    message: str
    """For a warning or a problem: what is wrong, then how to put it right."""


def ok(message: str) -> Verdict:
    return Verdict("ok", message)


def warning(message: str) -> Verdict:
    return Verdict("warning", message)


def problem(message: str) -> Verdict:
    return Verdict("problem", message)
