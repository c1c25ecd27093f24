"""Rule-based assertion detection: whether a mention is negated, uncertain, historical or about a relative.

The nearest trigger in the sentence that points at the mention decides, unless the clause ends first. Triggers with
scopes come from NegEx (Chapman et al. 2001) and ConText (Harkema et al. 2009).
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from chartsift.text.assertion.hyphenation import dehyphenate
from chartsift.text.assertion.scope import ANSWER_MARKS, TriggerMatch, find_triggers
from chartsift.text.assertion.sentences import sentences
from chartsift.text.assertion.triggers import MAX_SCOPE, Trigger, normalise_token
from chartsift.text.sections import Section, find_sections
from chartsift.text.tokens import Span

POSITIVE, NEGATIVE, UNCERTAIN = LABELS = ("positive", "negative", "uncertain")

_CONJUNCTIONS = frozenset({",", "and", "or", "nor"})
_PATIENT = frozenset(map(normalise_token, ("patient", "pt", "personal")))
_NEW_TOPIC = re.compile(r"\n[ \t\r]*\n|[\n.][ \t]*(?:[A-Z]\w+(?: [A-Z]\w+){1,4}|[A-Z]{4,}):")
_FOLLOWING = normalise_token("following")


@dataclass(frozen=True)
class Assertion:
    label: str = POSITIVE
    past: bool = False
    relative: bool = False
    trigger: Span | None = None
    """The words that decided the label."""

    @property
    def present(self) -> bool:
        """The patient has it now, or may have."""
        return self.label != NEGATIVE and not self.past and not self.relative


class _TokenRange(NamedTuple):
    """Token positions of a mention and of its sentence, which is cut to `MAX_SCOPE` on each side."""

    first: int
    end: int
    left: int
    right: int


class AssertionDetector:
    """Analyses a text once. Each span is then classified in constant time."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.dehyphenated, self._original_ends = dehyphenate(text)
        self._words: list[str] = []
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._sentence_starts = [0]
        self._matches: list[TriggerMatch] = []
        for tokens in sentences(self.dehyphenated):
            offset, words = len(self._words), list(map(normalise_token, map(re.Match.group, tokens)))
            self._matches += find_triggers(words, offset)
            self._words += words
            self._starts += map(re.Match.start, tokens)
            self._ends += map(re.Match.end, tokens)
            self._sentence_starts.append(len(self._words))
        self._firsts = [match.first for match in self._matches]
        self._sections = [_trim_history(section, text) for section in find_sections(text)]

    def assertion_at(self, span: Span) -> Assertion:
        mention = self._locate(span)
        before, after = self._before(mention), self._after(mention)
        leading, trailing = self._leading(mention, before), self._trailing(mention, before, after)
        # "No effusion is present" is negative; "possible pneumonia was ruled out" is too.
        deciding = trailing if trailing and (not leading or trailing.trigger.category == NEGATIVE) else leading
        section = self.section_at(span[0])
        return Assertion(
            label=deciding.trigger.category if deciding else POSITIVE,
            past=section == "Past history" or self._has_context("past", mention, before, after),
            relative=section == "Family history" or self._has_context("relative", mention, before, after),
            trigger=self.original((self._starts[deciding.first], self._ends[deciding.end - 1])) if deciding else None,
        )

    def original(self, span: Span) -> Span:
        """Where a span of `dehyphenated` lies in `text`."""
        return span[0], self._original_ends.get(span[1], span[1])

    def spans_with_triggers(self) -> Iterator[Span]:
        """Outside these spans, every mention is positive and about the patient."""
        relevant = (match for match in self._matches if match.trigger.category in (NEGATIVE, UNCERTAIN, "relative"))
        for sentence in dict.fromkeys(bisect_right(self._sentence_starts, match.first) for match in relevant):
            yield self.original(
                (self._starts[self._sentence_starts[sentence - 1]], self._ends[self._sentence_starts[sentence] - 1])
            )
        yield from ((section.start, section.end) for section in self._sections if section.name == "Family history")

    def section_at(self, position: int) -> str:
        place = bisect_right(self._sections, position, key=lambda section: section.start)
        return self._sections[place - 1].name if place and position < self._sections[place - 1].end else ""

    def words_around(self, span: Span) -> tuple[list[str], list[str], list[str]]:
        """The words of the sentence before the span, in it, and after it, in lower case."""
        first, end, left, right = self._locate(span)
        before, inside, after = (
            [self.dehyphenated[self._starts[place] : self._ends[place]].lower() for place in places]
            for places in (
                range(left, first),
                range(first, min(end, first + MAX_SCOPE)),
                range(end, right),
            )
        )
        return before, inside, after

    def _locate(self, span: Span) -> _TokenRange:
        first = bisect_right(self._ends, span[0])
        end = max(first, bisect_left(self._starts, span[1]))
        left = self._sentence_starts[bisect_right(self._sentence_starts, first) - 1]
        right = self._sentence_starts[bisect_left(self._sentence_starts, end)]
        return _TokenRange(first, end, max(left, first - MAX_SCOPE), min(right, end + MAX_SCOPE))

    def _before(self, mention: _TokenRange) -> list[TriggerMatch]:
        """Nearest first."""
        low, high = bisect_left(self._firsts, mention.left), bisect_left(self._firsts, mention.first)
        return self._matches[low:high][::-1]

    def _after(self, mention: _TokenRange) -> list[TriggerMatch]:
        low, high = bisect_left(self._firsts, mention.end), bisect_left(self._firsts, mention.right)
        if low and self._matches[low - 1].end > mention.end and self._matches[low - 1].first > mention.first:
            low -= 1
        return self._matches[low:high]

    def _leading(self, mention: _TokenRange, before: list[TriggerMatch]) -> TriggerMatch | None:
        hedge = None
        for match in before:
            trigger, between = match.trigger, self._words[match.end : mention.first]
            if hedge and {",", "and", ":"}.intersection(self._words[match.end : hedge.first]):
                break
            if trigger.category in LABELS:
                if not match.forward:
                    break
                if not self._reaches(match, mention, between):
                    continue
                if not trigger.is_weak:
                    return match if not hedge or trigger.category == NEGATIVE else hedge
                hedge = hedge or match
            elif trigger.category == "presupposition":
                if not hedge and not _CONJUNCTIONS.intersection(between):
                    return self._hedge_before(match, before)
            elif trigger.category == "clause":
                if not self._is_listed(match, mention):
                    break
            elif trigger.category == "stop" or (trigger.category == "verb" and not hedge):
                break
        return hedge

    def _is_listed(self, clause: TriggerMatch, mention: _TokenRange) -> bool:
        """Whether an apparent clause boundary only parts list items, as in "no fever, severe pain, or rash"."""
        rest = self._words[clause.end : min(mention.right, mention.end + 8)]
        lead = self._words[max(mention.left, clause.first - 4) : clause.first]
        return (",", "or") in pairwise(rest) or (self._words[clause.first] == "," and "," in lead and "or" in rest)

    def _hedge_before(self, presupposition: TriggerMatch, before: list[TriggerMatch]) -> TriggerMatch | None:
        """A hedge directly before a presupposition still applies: "possibly after aspiration"."""
        return next(
            (p for p in before if p.end == presupposition.first and p.trigger.category == UNCERTAIN and p.forward), None
        )

    def _reaches(self, match: TriggerMatch, mention: _TokenRange, between: list[str]) -> bool:
        """Whether a later mention is in the trigger's scope."""
        if not _in_scope(match.trigger, between):
            return False
        # "He had no fever, and pneumonia was found": the mention is the subject of a new clause.
        conjunctions = [word for word in between if word in _CONJUNCTIONS]
        if conjunctions[-1:] in (["and"], [","]) and self._has_verb(mention.left, match.end):
            return not self._has_verb(mention.end, min(mention.right, mention.end + 2))
        return True

    def _has_verb(self, first: int, end: int) -> bool:
        matches = self._matches[bisect_left(self._firsts, first) : bisect_left(self._firsts, end)]
        return any(
            p.trigger.category == "verb" or self._words[p.first] in ("is", "was", "denies", "denied") for p in matches
        )

    def _trailing(
        self, mention: _TokenRange, before: list[TriggerMatch], after: list[TriggerMatch]
    ) -> TriggerMatch | None:
        hedge = None
        for match, following in zip(after, [*after[1:], None], strict=False):
            trigger, between = match.trigger, self._words[mention.end : match.first]
            if trigger.category in LABELS:
                if not match.backward or not self._is_subject(match, mention, before, between):
                    break
                if not (trigger.is_weak and trigger.side == "after"):
                    return match if not hedge or trigger.category == NEGATIVE else hedge
                hedge = match
            elif trigger.category in ("verb", "clause"):
                # "which has since resolved" still refers to the mention.
                is_auxiliary = trigger.category == "verb" or (self._words[match.first] == "which" and len(between) <= 1)
                if not (is_auxiliary and following and following.first - match.end <= 1):
                    break
            elif trigger.category == "stop":
                break
        return hedge

    def _is_subject(
        self, match: TriggerMatch, mention: _TokenRange, before: list[TriggerMatch], between: list[str]
    ) -> bool:
        """Whether a trigger refers to this earlier mention, and not only to something nearer."""
        outside = list(_outside_brackets(between))
        if match.trigger.scope < sum(word not in ANSWER_MARKS for word in outside) and outside[-1] != ":":
            return False
        if ":" in outside[:-1] or ("(" in between[:-1] and _unopened(between[::-1], "(", ")")):
            return False
        if self._words[match.first] >= "가":
            return True
        if not _CONJUNCTIONS.intersection(outside) or outside[-1] == "," or "which" in outside:
            return True
        # In "she had a fever, and cultures were negative", the fever already has its verb.
        nearest = next((p for p in before if p.trigger.category in ("verb", "stop", "clause", "presupposition")), None)
        if nearest and (nearest.trigger.category == "verb" or self._words[nearest.first] == "with"):
            lead = self._words[nearest.end : mention.first]
            return "that" in lead or (lead.count(",") == 1 and (",", "and") in pairwise(lead))
        return bool({"and", "or", "nor", ":"}.intersection(outside))

    def _has_context(
        self, category: str, mention: _TokenRange, before: list[TriggerMatch], after: list[TriggerMatch]
    ) -> bool:
        for match in before:
            trigger, between = match.trigger, self._words[match.end : mention.first]
            if trigger.category == category and match.forward and _in_scope(trigger, between):
                return True
            if trigger.category == "stop" or self._words[match.first] in _PATIENT:
                break
            if category == "past" and trigger.category == "verb" and not self._follows_past(match, before):
                break
        for match in after:
            trigger, between = match.trigger, self._words[mention.end : match.first]
            if trigger.category == category and match.backward:
                return len(between) <= trigger.scope and "," not in between
            if trigger.category in ("stop", "clause", *LABELS):
                break
        return False

    def _follows_past(self, verb: TriggerMatch, before: list[TriggerMatch]) -> bool:
        """As in "past medical history is significant for"."""
        return any(match.end == verb.first and match.trigger.category == "past" for match in before)


def _trim_history(section: Section, text: str) -> Section:
    """End a history section at a blank line or an unknown heading, so that later findings are not taken as past."""
    topic = _NEW_TOPIC.search(text, section.start, section.end) if section.name.lower().endswith("history") else None
    return Section(section.name, section.start, topic.start()) if topic else section


def _in_scope(trigger: Trigger, between: list[str]) -> bool:
    if (":" in between[3:] and _FOLLOWING not in between) or _unopened(between, ")", "("):
        return False
    if trigger.scope == MAX_SCOPE:
        return True
    # A short scope extends along alternatives: "not tender, distended or rigid".
    return (
        len(between) <= 3 * trigger.scope if "or" in between else len(between) <= trigger.scope and "," not in between
    )


def _unopened(words: list[str], closing: str, opening: str) -> bool:
    """Whether these words close a bracket that they did not open. So "1)" also ends a scope."""
    depth = 0
    for word in words:
        depth += (word == opening) - (word == closing)
        if depth < 0:
            return True
    return False


def _outside_brackets(words: list[str]) -> Iterator[str]:
    depth = 0
    for word in words:
        depth += word == "("
        if not depth and word != ")":
            yield word
        depth = max(0, depth - (word == ")"))
