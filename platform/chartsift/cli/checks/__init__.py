"""The checks of `chartsift doctor`. Each yields results, or raises UserError if its part is broken."""

from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    state: Literal["ok", "warning", "problem", "skipped"]
    message: str
    """For a warning or a problem: what is wrong, and how to fix it."""


ok = partial(CheckResult, "ok")
warning = partial(CheckResult, "warning")
problem = partial(CheckResult, "problem")
skipped = partial(CheckResult, "skipped")
