"""Identifiers whose form alone gives them away. They are removed whatever the tagger says."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from chartsift.deid.replacements import OLD_AGE, Span
from chartsift.text.date_finder import find_dates, possible_past_dates
from chartsift.text.labs.vocabulary import shipped_vocabulary

_NO_UNIT = r"(?! ?(?i:%|/ ?[mucµμd]{0,2}[lm]|(?:[cmunµμk]?[mgl]|mcg|m?iu|u|units?|cfu|cells|copies)\b))"
_OLD = r"(?:9\d|1[01]\d|(?i:ninety(?:[ -](?:one|two|three|four|five|six|seven|eight|nine))?))"
_DECIMAL = re.compile(r"(?<![\w./-])(0|[1-9]\d{0,2})\.(\d\d?)(?![./-]?\d)", re.ASCII)
_LABEL = re.compile(r"(?i)((?:\w+ ){0,2}?\w+)(?: ?[:=]| was| is| of)?[ \t]*\Z")
_ASKS_WHEN = re.compile(r"(?i)\b(date|day|when|due|last|next|repeat|recheck|plan|for)\b")
_RESULT_FOLLOWS = re.compile(r"(?i)[ \t)]*(?:[:=<>-]|was\b|is\b|\d)")


@dataclass(frozen=True)
class Pattern:
    """The identifier is the group named `it`, or else the whole match. Every repeat must have a bound."""

    kind: str
    source: str

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        # With ASCII, a word ends where Korean begins: its particles follow without a space.
        return re.compile(self.source, re.ASCII | re.MULTILINE)


EXACT = [
    # A line may end inside the domain.
    Pattern("email", r"(?<![\w.+'-])[\w.+'-]{1,64}@(?:[\w.-]{0,63}\r?\n)?[A-Za-z][\w-]{0,63}(?:\.[\w-]{2,63}){1,5}"),
    Pattern("url", r"\b(?i:(?:https?|ftp)://|www\.)[!-~]{1,2000}(?<![.,;:)\]>?\"'])"),
    Pattern("id", rf"(?<![\d.])(?=[\d.]{{0,12}}\d\d)\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?!\.?\d){_NO_UNIT}"),  # IP address
    Pattern("id", r"(?<![\d.-])\d{3}-\d\d-\d{4}(?!\d)"),
    Pattern("phone", r"(?<![\d.])(?:\+?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}(?!\d)"),
    Pattern("phone", r"(?<![\w+])\+\d{1,3}(?:[ ()-]{0,2}\d){8,12}(?![.,]?\d)|(?<![\d.])0\d{1,2}-\d{3,4}-\d{4}(?!\d)"),
    # Six digits or more, but for a decimal, a round count or a measurement.
    Pattern("id", rf"(?<![\w.])\d{{6,40}}+(?:(?<!000)|(?<=\d{{8}}))(?!\.\d){_NO_UNIT}"),
    Pattern("place", r"(?i)\b[ABCEGHJ-NPRSVXY]\d[A-Z] \d[A-Z]\d\b"),  # Canadian postcode
    Pattern(OLD_AGE, rf"(?<![\w.])(?P<it>{_OLD})[ -]?(?i:years?|yrs?|y[/.]?o[mf]?)\b"),
    Pattern(OLD_AGE, rf"\b(?i:aged?)[ :]{{1,3}}(?P<it>{_OLD})\b(?! ?(?i:days|weeks|months))"),
]


def find_all(patterns: Iterable[Pattern], text: str) -> Iterator[Span]:
    for pattern in patterns:
        group = pattern.compiled.groupindex.get("it", 0)
        for match in pattern.compiled.finditer(text):
            yield Span(*match.span(group), pattern.kind)


def find_whole_dates(text: str) -> Iterator[Span]:
    """Days of the calendar, also across a line break."""
    for start, end, spelling in find_dates(text.replace("\n", " ")):
        written = text[start:end]
        # The date finder forgives stray spaces and mixed separators, which a row of measurements has too.
        is_tidy = re.search(r"[^\W\d]|(?:19|20)\d\d", written) or not re.search(r"\s", written)
        if is_tidy and possible_past_dates(spelling) and re.compile(_NO_UNIT).match(text, end):
            yield Span(start, end, "date")


def is_measurement(text: str, span: Span) -> bool:
    """Whether the span is a decimal number that is no date: by its digits, or by the test that it follows."""
    near = _DECIMAL.finditer(text, max(span.start - 5, 0), span.end + 7)
    if not (number := next((one for one in near if one.start() <= span.start and span.end <= one.end()), None)):
        return False
    whole, fraction = int(number[1]), int(number[2])
    has_month = 1 <= whole <= 12 or (1 <= fraction <= 12 and 1 <= whole <= 99)
    if not has_month:
        return True
    before = text[max(number.start() - 50, 0) : number.start()].rpartition("\n")[2]
    if not (label := _LABEL.search(before)) or _ASKS_WHEN.search(before) or _RESULT_FOLLOWS.match(text, number.end()):
        return False
    words = tuple(label[1].lower().split())
    named = (shipped_vocabulary().named(words[at:]) for at in range(len(words)))
    return words[-1] == "bmi" or any(one and not one.is_ambiguous for one in named)
