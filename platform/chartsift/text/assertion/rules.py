"""Judging mentions by the cues around them, with no training.

From a mention we walk outwards through its sentence. The nearest cue that points at it decides, unless the clause
ends first. The idea of triggers with scopes is NegEx's (Chapman et al. 2001) and ConText's (Harkema et al. 2009).
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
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

_JOINS = frozenset({",", "and", "or", "nor"})
_PATIENT = frozenset(map(normalise_token, ("patient", "pt", "personal")))
_NEW_TOPIC = re.compile(r"\n[ \t\r]*\n|[\n.][ \t]*(?:[A-Z]\w+(?: [A-Z]\w+){1,4}|[A-Z]{4,}):")
_FOLLOWING = normalise_token("following")


@dataclass(frozen=True)
class Assertion:
    label: str = POSITIVE
    past: bool = False
    relative: bool = False
    cue: Span | None = None
    """The words that decided the label."""

    @property
    def present(self) -> bool:
        """The patient has it now, or may have."""
        return self.label != NEGATIVE and not self.past and not self.relative


class _Mention(NamedTuple):
    """Token positions of a mention, and of the part of its sentence that is within reach."""

    first: int
    end: int
    opening: int
    closing: int


class AssertionDetector:
    """A text, analysed once. Each span is then judged in constant time."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.dehyphenated, self._original_ends = dehyphenate(text)
        self._words: list[str] = []
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._openings = [0]
        self._phrases: list[TriggerMatch] = []
        for tokens in sentences(self.dehyphenated):
            offset, words = len(self._words), list(map(normalise_token, map(re.Match.group, tokens)))
            self._phrases += find_triggers(words, offset)
            self._words += words
            self._starts += map(re.Match.start, tokens)
            self._ends += map(re.Match.end, tokens)
            self._openings.append(len(self._words))
        self._firsts = [phrase.first for phrase in self._phrases]
        self._sections = [_bounded(section, text) for section in find_sections(text)]

    def assertion_at(self, span: Span) -> Assertion:
        mention = self._locate(span)
        before, after = self._before(mention), self._after(mention)
        leading, trailing = self._leading(mention, before), self._trailing(mention, before, after)
        # "No effusion is present" is negative; "possible pneumonia was ruled out" is too.
        deciding = trailing if trailing and (not leading or trailing.cue.meaning == NEGATIVE) else leading
        section = self.section_at(span[0])
        return Assertion(
            label=deciding.cue.meaning if deciding else POSITIVE,
            past=section == "Past history" or self._is("past", mention, before, after),
            relative=section == "Family history" or self._is("relative", mention, before, after),
            cue=self.original((self._starts[deciding.first], self._ends[deciding.end - 1])) if deciding else None,
        )

    def original(self, span: Span) -> Span:
        """Where a span of `dehyphenated` lies in `text`."""
        return span[0], self._original_ends.get(span[1], span[1])

    def spans_with_triggers(self) -> Iterator[Span]:
        """The stretches outside of which every mention is positive, and the patient's own."""
        cued = (phrase for phrase in self._phrases if phrase.cue.meaning in (NEGATIVE, UNCERTAIN, "relative"))
        for sentence in dict.fromkeys(bisect_right(self._openings, phrase.first) for phrase in cued):
            yield self.original((self._starts[self._openings[sentence - 1]], self._ends[self._openings[sentence] - 1]))
        yield from ((section.start, section.end) for section in self._sections if section.name == "Family history")

    def section_at(self, position: int) -> str:
        place = bisect_right(self._sections, position, key=lambda section: section.start)
        return self._sections[place - 1].name if place and position < self._sections[place - 1].end else ""

    def words_around(self, span: Span) -> tuple[list[str], list[str], list[str]]:
        """The words of the sentence before the span, in it, and after it, in lower case."""
        first, end, opening, closing = self._locate(span)
        before, inside, after = (
            [self.dehyphenated[self._starts[place] : self._ends[place]].lower() for place in places]
            for places in (range(opening, first), range(first, min(end, first + MAX_SCOPE)), range(end, closing))
        )
        return before, inside, after

    def _locate(self, span: Span) -> _Mention:
        first = bisect_right(self._ends, span[0])
        end = max(first, bisect_left(self._starts, span[1]))
        opening = self._openings[bisect_right(self._openings, first) - 1]
        closing = self._openings[bisect_left(self._openings, end)]
        return _Mention(first, end, max(opening, first - MAX_SCOPE), min(closing, end + MAX_SCOPE))

    def _before(self, mention: _Mention) -> list[TriggerMatch]:
        """Nearest first."""
        low, high = bisect_left(self._firsts, mention.opening), bisect_left(self._firsts, mention.first)
        return self._phrases[low:high][::-1]

    def _after(self, mention: _Mention) -> list[TriggerMatch]:
        low, high = bisect_left(self._firsts, mention.end), bisect_left(self._firsts, mention.closing)
        if low and self._phrases[low - 1].end > mention.end and self._phrases[low - 1].first > mention.first:
            low -= 1
        return self._phrases[low:high]

    def _leading(self, mention: _Mention, before: list[TriggerMatch]) -> TriggerMatch | None:
        hedge = None
        for phrase in before:
            cue, between = phrase.cue, self._words[phrase.end : mention.first]
            if hedge and {",", "and", ":"}.intersection(self._words[phrase.end : hedge.first]):
                break
            if cue.meaning in LABELS:
                if not phrase.ahead:
                    break
                if not self._carries(phrase, mention, between):
                    continue
                if not cue.yields:
                    return phrase if not hedge or cue.meaning == NEGATIVE else hedge
                hedge = hedge or phrase
            elif cue.meaning == "shield":
                if not hedge and not _JOINS.intersection(between):
                    return self._hedge_over(phrase, before)
            elif cue.meaning == "clause":
                if not self._is_listed(phrase, mention):
                    break
            elif cue.meaning == "stop" or (cue.meaning == "verb" and not hedge):
                break
        return hedge

    def _is_listed(self, clause: TriggerMatch, mention: _Mention) -> bool:
        """What looks like a new statement is only an entry in "no fever, severe pain, or rash"."""
        rest = self._words[clause.end : min(mention.closing, mention.end + 8)]
        lead = self._words[max(mention.opening, clause.first - 4) : clause.first]
        return (",", "or") in pairwise(rest) or (self._words[clause.first] == "," and "," in lead and "or" in rest)

    def _hedge_over(self, shield: TriggerMatch, before: list[TriggerMatch]) -> TriggerMatch | None:
        """A doubt that stands right at a shield passes it: "possibly after aspiration"."""
        return next((p for p in before if p.end == shield.first and p.cue.meaning == UNCERTAIN and p.ahead), None)

    def _carries(self, phrase: TriggerMatch, mention: _Mention, between: list[str]) -> bool:
        """Whether a cue reaches a later mention."""
        if not _within_reach(phrase.cue, between):
            return False
        # "He had no fever, and pneumonia was found": the mention is the subject of a new clause.
        joins = [word for word in between if word in _JOINS]
        if joins[-1:] in (["and"], [","]) and self._has_verb(mention.opening, phrase.end):
            return not self._has_verb(mention.end, min(mention.closing, mention.end + 2))
        return True

    def _has_verb(self, first: int, end: int) -> bool:
        phrases = self._phrases[bisect_left(self._firsts, first) : bisect_left(self._firsts, end)]
        return any(
            p.cue.meaning == "verb" or self._words[p.first] in ("is", "was", "denies", "denied") for p in phrases
        )

    def _trailing(
        self, mention: _Mention, before: list[TriggerMatch], after: list[TriggerMatch]
    ) -> TriggerMatch | None:
        hedge = None
        for phrase, following in zip(after, [*after[1:], None], strict=False):
            cue, between = phrase.cue, self._words[mention.end : phrase.first]
            if cue.meaning in LABELS:
                if not phrase.behind or not self._is_subject(phrase, mention, before, between):
                    break
                if not (cue.yields and cue.side == "after"):
                    return phrase if not hedge or cue.meaning == NEGATIVE else hedge
                hedge = phrase
            elif cue.meaning in ("verb", "clause"):
                # "which has since resolved" still speaks of the mention.
                helps = cue.meaning == "verb" or (self._words[phrase.first] == "which" and len(between) <= 1)
                if not (helps and following and following.first - phrase.end <= 1):
                    break
            elif cue.meaning == "stop":
                break
        return hedge

    def _is_subject(
        self, phrase: TriggerMatch, mention: _Mention, before: list[TriggerMatch], between: list[str]
    ) -> bool:
        """Whether a cue speaks of this earlier mention, and not only of something nearer."""
        outside = list(_outside_brackets(between))
        if phrase.cue.reach < sum(word not in ANSWER_MARKS for word in outside) and outside[-1] != ":":
            return False
        if ":" in outside[:-1] or ("(" in between[:-1] and _unopened(between[::-1], "(", ")")):
            return False
        if self._words[phrase.first] >= "가":
            return True
        if not _JOINS.intersection(outside) or outside[-1] == "," or "which" in outside:
            return True
        # In "she had a fever, and cultures were negative", the fever already has its verb.
        nearest = next((p for p in before if p.cue.meaning in ("verb", "stop", "clause", "shield")), None)
        if nearest and (nearest.cue.meaning == "verb" or self._words[nearest.first] == "with"):
            lead = self._words[nearest.end : mention.first]
            return "that" in lead or (lead.count(",") == 1 and (",", "and") in pairwise(lead))
        return bool({"and", "or", "nor", ":"}.intersection(outside))

    def _is(self, meaning: str, mention: _Mention, before: list[TriggerMatch], after: list[TriggerMatch]) -> bool:
        for phrase in before:
            cue, between = phrase.cue, self._words[phrase.end : mention.first]
            if cue.meaning == meaning and phrase.ahead and _within_reach(cue, between):
                return True
            if cue.meaning == "stop" or self._words[phrase.first] in _PATIENT:
                break
            if meaning == "past" and cue.meaning == "verb" and not self._follows_past(phrase, before):
                break
        for phrase in after:
            cue, between = phrase.cue, self._words[mention.end : phrase.first]
            if cue.meaning == meaning and phrase.behind:
                return len(between) <= cue.reach and "," not in between
            if cue.meaning in ("stop", "clause", *LABELS):
                break
        return False

    def _follows_past(self, verb: TriggerMatch, before: list[TriggerMatch]) -> bool:
        """As in "past medical history is significant for"."""
        return any(phrase.end == verb.first and phrase.cue.meaning == "past" for phrase in before)


def detect_assertions(text: str, spans: Iterable[Span]) -> list[Assertion]:
    passage = AssertionDetector(text)
    return [passage.assertion_at(span) for span in spans]


def _bounded(section: Section, text: str) -> Section:
    """A history must not swallow what follows it under a heading that we do not know."""
    topic = _NEW_TOPIC.search(text, section.start, section.end) if section.name.lower().endswith("history") else None
    return Section(section.name, section.start, topic.start()) if topic else section


def _within_reach(cue: Trigger, between: list[str]) -> bool:
    if (":" in between[3:] and _FOLLOWING not in between) or _unopened(between, ")", "("):
        return False
    if cue.reach == MAX_SCOPE:
        return True
    # A cue of short reach goes further along alternatives: "not tender, distended or rigid".
    return len(between) <= 3 * cue.reach if "or" in between else len(between) <= cue.reach and "," not in between


def _unopened(words: list[str], closing: str, opening: str) -> bool:
    """Whether a bracket closes that these words did not open. "1)" has no opening, and ends a cue as well."""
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
