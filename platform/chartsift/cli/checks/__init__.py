"""The checks of `chartsift doctor`. Each yields results, or raises UserError if its part is broken."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    state: Literal["ok", "warning", "problem", "skipped"]
    message: str
    """For a warning or a problem: what is wrong, and how to fix it."""


def ok(message: str) -> CheckResult:
    return CheckResult("ok", message)


def warning(message: str) -> CheckResult:
    return CheckResult("warning", message)


def problem(message: str) -> CheckResult:
    return CheckResult("problem", message)
