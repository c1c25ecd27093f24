"""A pattern for one way to write one kind of identifier."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from chartsift.deid.replacements import Span

UNIT = (
    r"(?i:[cmunµμk]?(?:m|g|l|mol|eq)|[cm]m[23]|em|cc|mcg|gms?|grams?|m?iu|u|units?|c?gy|mmhg|k?hz|k?cal|lbs?|cells|"
    r"copies|ms|mci|mbq|rads?|hpfs?|dilution|degrees|days|weeks|months|hours|minutes|times|x[ ]?\d{1,2})\b(?!/\d)"
)
NO_UNIT = rf"(?! ?(?:%|/(?i:[mucµμd]{{0,2}}[lm]|min)|(?![A-Z]\b){UNIT}))"
"""What follows does not make a measurement of the number."""
LINK = r"[\s:;#.=,(-]{0,12}(?:(?i:is|was|of)\s{1,3})?"
"""Between a cue and its value."""


@dataclass(frozen=True)
class Pattern:
    """The identifier is the group named `it`, or else the whole match. Every repeat must have a bound."""

    kind: str
    source: str

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        # With ASCII, a word ends where Korean begins: its particles follow without a space.
        return re.compile(self.source, re.ASCII | re.MULTILINE)


def find_all(patterns: Iterable[Pattern], text: str) -> Iterator[Span]:
    for pattern in patterns:
        group = pattern.compiled.groupindex.get("it", 0)
        for match in pattern.compiled.finditer(text):
            yield Span(*match.span(group), pattern.kind)
