"""Rule-based assertion detection: whether a mention is negated, uncertain, historical or about a relative.

The nearest trigger in the sentence that points at the mention decides, unless the clause ends first. Triggers with
scopes come from NegEx (Chapman et al. 2001) and ConText (Harkema et al. 2009).
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from chartsift.text.assertion.changes import MAX_DISTANCE, RESOLVED, find_changes, nearest_change
from chartsift.text.assertion.forms import FormField, read_form
from chartsift.text.assertion.hyphenation import dehyphenate
from chartsift.text.assertion.lists import list_end
from chartsift.text.assertion.scope import ANSWER_MARKS, TriggerMatch, find_triggers
from chartsift.text.assertion.sentences import sentences
from chartsift.text.assertion.triggers import MAX_SCOPE, Trigger, normalise_token, normalised_tokens
from chartsift.text.cache import cached_by_text
from chartsift.text.sections import Section, find_sections
from chartsift.text.tokens import Span

POSITIVE, NEGATIVE, UNCERTAIN = LABELS = ("positive", "negative", "uncertain")

_CONJUNCTIONS = frozenset({",", "and", "or", "nor"})
_PATIENT = frozenset(map(normalise_token, ("patient", "pt", "personal")))
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_END_OF_STATEMENT = re.compile(r"\n(?![a-z])|\.\s")
_FOLLOWING = normalise_token("following")
_LEAD_WORDS = frozenset(normalised_tokens("any of for the these following evidence findings signs symptoms"))
_DETERMINERS = frozenset(normalised_tokens("a an the his her their"))
_PREPOSITIONS = frozenset(normalised_tokens("of in on at to for or and"))
_SEEN = frozenset(normalised_tokens("seen identified present noted observed detected found evident reported visible"))
_AFTER_REQUEST = ("Findings", "Comparison", "Technique")
_MAX_REQUEST_LENGTH = 400
_RESULT_SECTIONS = ("Findings", "Impression", "Diagnosis", "Gross description", "Microscopic description")


@dataclass(frozen=True)
class Assertion:
    label: str = POSITIVE
    past: bool = False
    relative: bool = False
    trigger: Span | None = None
    """The words that decided the label."""
    hypothetical: bool = False
    """It is the reason for an examination, an order, a screening, a risk or an unanswered question of a form."""

    @property
    def present(self) -> bool:
        """The patient has it now, or may have."""
        return self.label != NEGATIVE and not (self.past or self.relative or self.hypothetical)


class _TokenRange(NamedTuple):
    """Token positions of a mention and of its sentence, which is cut to `MAX_SCOPE` on each side."""

    first: int
    end: int
    left: int
    right: int


class _AssertedList(NamedTuple):
    """The items under a lead such as "Negative for:", in code points."""

    start: int
    end: int
    lead: TriggerMatch


_Part = TypeVar("_Part", Section, FormField, _AssertedList)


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
        self._fields, without_answers = read_form(self.dehyphenated)
        for tokens in sentences(without_answers):
            offset, words = len(self._words), list(map(normalise_token, map(re.Match.group, tokens)))
            self._matches += find_triggers(words, offset)
            self._words += words
            self._starts += map(re.Match.start, tokens)
            self._ends += map(re.Match.end, tokens)
            self._sentence_starts.append(len(self._words))
        self._firsts = [match.first for match in self._matches]
        self._lists = list(self._find_lists()) if ":" in text else []
        self._assertions: dict[Span, Assertion] = {}

    def assertion_at(self, span: Span) -> Assertion:
        if span not in self._assertions:
            self._assertions[span] = self._classify(span)
        return self._assertions[span]

    def _classify(self, span: Span) -> Assertion:
        mention = self._locate(span)
        before, after = self._before(mention), self._after(mention)
        leading, trailing = self._leading(mention, before), self._trailing(mention, before, after)
        # "No effusion is present" is negative; "possible pneumonia was ruled out" is too.
        overrules = trailing and (
            not leading or leading.trigger.is_hypothetical or trailing.trigger.category == NEGATIVE
        )
        deciding = trailing if overrules else leading
        listed = _containing(self._lists, span[0])
        listed_as = listed.lead.trigger.category if listed else ""
        if listed and not deciding and listed_as in LABELS:
            deciding = listed.lead
        label, trigger, hypothetical = POSITIVE, None, False
        if field := _containing(self._fields, span[0]):
            label, trigger, hypothetical = field.label, field.answer, field.is_blank
        elif self._is_joined_to_no(mention, span):
            label, trigger = NEGATIVE, (self._starts[mention.first], span[0])
        elif deciding:
            label, hypothetical = deciding.trigger.category, deciding.trigger.is_hypothetical
            trigger = self.original((self._starts[deciding.first], self._ends[deciding.end - 1]))
        if request := _containing(self._requests, span[0]):
            label, hypothetical = UNCERTAIN if request.is_indication and label == POSITIVE else label, True
        section = self.section_at(span[0])
        past, relative = (
            section == name or listed_as == category or self._has_context(category, mention, before, after)
            for category, name in (("past", "Past history"), ("relative", "Family history"))
        )
        return Assertion(label, past, relative, trigger, hypothetical)

    def change_at(self, span: Span) -> str:
        """One of `changes.CHANGES`, or "" if the text does not compare the mention with an earlier examination."""
        first, end, left, right = mention = self._locate(span)
        low, high = (
            bisect_left(self._changes, limit, key=attrgetter("first"))
            for limit in (max(left, first - 2 * MAX_DISTANCE), min(right, end + MAX_DISTANCE + 1))
        )
        if low == high:
            return ""
        others = [*self._before(mention), *self._after(mention)]
        change = nearest_change(self._words, first, end, self._changes[low:high], others)
        if not change:
            return ""
        # "No new nodule" is no change of a nodule, and "if the effusion grows" is none yet.
        assertion = self.assertion_at(span)
        is_real = not (assertion.relative or assertion.hypothetical)
        return change if is_real and (change == RESOLVED) == (assertion.label == NEGATIVE) else ""

    def changes(self, words: Sequence[Span]) -> dict[int, str]:
        """By position, the change of each word that has one. The words are in order."""
        near: set[int] = set()
        for match in self._changes:
            start = self._starts[match.first if match.forward else max(0, match.first - MAX_DISTANCE - 1)]
            end = self._ends[min(match.end + MAX_DISTANCE * match.forward, len(self._ends) - 1)]
            near.update(range(bisect_left(words, (start,)), bisect_left(words, (end,))))
        return {at: change for at in near if (change := self.change_at(words[at]))}

    def original(self, span: Span) -> Span:
        """Where a span of `dehyphenated` lies in `text`."""
        return span[0], self._original_ends.get(span[1], span[1])

    def unaffirmed(self, words: Sequence[Span]) -> dict[int, Assertion]:
        """By position, the words that are negated, uncertain or about a relative. The words are in order."""
        ranges = (range(*(bisect_left(words, (end,)) for end in span)) for span in self._spans_with_triggers())
        found = ((position, self.assertion_at(words[position])) for position in set(chain(*ranges)))
        return {at: one for at, one in found if one.label != POSITIVE or one.relative}

    def _spans_with_triggers(self) -> Iterator[Span]:
        """Outside these spans, every mention is positive and about the patient."""
        relevant = (match for match in self._matches if match.trigger.category in (NEGATIVE, UNCERTAIN, "relative"))
        for sentence in dict.fromkeys(bisect_right(self._sentence_starts, match.first) for match in relevant):
            yield self.original(
                (self._starts[self._sentence_starts[sentence - 1]], self._ends[self._sentence_starts[sentence] - 1])
            )
        families = [section for section in self._sections if section.name == "Family history"]
        for parts in (families, self._requests, self._lists, self._fields):
            yield from ((part.start, part.end) for part in parts)

    def section_at(self, position: int) -> str:
        section = _containing(self._sections, position)
        return section.name if section else ""

    def words_around(self, span: Span) -> tuple[list[str], list[str], list[str]]:
        """The words of the sentence before the span, in it, and after it, in lower case."""
        first, end, left, right = self._locate(span)
        inside = range(first, min(end, first + MAX_SCOPE))
        return self._written(range(left, first)), self._written(inside), self._written(range(end, right))

    def words_between(self, one: Span, other: Span, most: int) -> list[str] | None:
        """In lower case. None if there are more than `most`, or the spans are not in order in one sentence."""
        _, start, _, right = self._locate(one)
        end = bisect_right(self._ends, other[0])
        return self._written(range(start, end)) if start <= end < min(right, start + most + 1) else None

    def _written(self, places: range) -> list[str]:
        return [self.dehyphenated[self._starts[place] : self._ends[place]].lower() for place in places]

    @cached_property
    def _changes(self) -> list[TriggerMatch]:
        sentences = pairwise(self._sentence_starts)
        return [match for start, end in sentences for match in find_changes(self._words[start:end], start)]

    @cached_property
    def _sections(self) -> list[Section]:
        return [_trim_history(section, self.text) for section in find_sections(self.text)]

    @cached_property
    def _requests(self) -> list[Section]:
        """What the referrer wrote: an indication, and the history at the head of a report of an examination."""
        results = max((one.start for one in self._sections if one.name in _RESULT_SECTIONS), default=0)
        is_note = any(one.name in ("Physical examination", "Assessment and plan") for one in self._sections)
        requests = []
        for section, following in pairwise([*self._sections, Section("", 0, 0)]):
            if section.is_indication or (section.name == "History" and section.start < results and not is_note):
                # Where a heading may have been missed, findings could pass for part of the request.
                is_bounded = following.name in _AFTER_REQUEST and section.end - section.start <= _MAX_REQUEST_LENGTH
                end = min(section.end, section.start + _MAX_REQUEST_LENGTH)
                stop = None if is_bounded else _END_OF_STATEMENT.search(self.text, section.start, end)
                requests.append(replace(section, end=stop.start() if stop else end))
        return requests

    def _find_lists(self) -> Iterator[_AssertedList]:
        for at, lead in enumerate(self._matches):
            if not lead.forward or lead.trigger.category not in (NEGATIVE, UNCERTAIN, "past", "relative"):
                continue
            colon = lead.end - (self._words[lead.end - 1] == ":")
            while colon < len(self._words) and self._words[colon] in _LEAD_WORDS:
                colon += 1
            if self._words[colon : colon + 1] != [":"] or self._words[lead.first] == "no" == self._words[colon - 1]:
                continue
            start = self._ends[colon]
            end = list_end(self.dehyphenated, start)
            # An item that makes a statement of its own ends the list.
            for later in range(at + 1, bisect_left(self._firsts, bisect_left(self._starts, end))):
                first, _, trigger, *_ = self._matches[later]
                if trigger.category in ("stop", "clause", "verb", *LABELS):
                    end = self._starts[self._sentence_starts[bisect_right(self._sentence_starts, first) - 1]]
                    break
            if start < end:
                yield _AssertedList(start, end, lead)

    def _is_joined_to_no(self, mention: _TokenRange, span: Span) -> bool:
        """As in "Noeffusion"."""
        inside_word = mention.first < len(self._starts) and span[0] - self._starts[mention.first] in (2, 3)
        return inside_word and self.text[self._starts[mention.first] : span[0]].lower() in ("no", "non")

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
            if trigger.is_hypothetical and not match.forward:
                continue  # A noun in a list: "no toxin exposure or fever".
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
        # "Without surgery the abscess grew": the main clause has begun.
        opens = match.first == mention.left and self._words[match.first] == "without"
        if opens and any(word in _DETERMINERS and last not in _PREPOSITIONS for last, word in pairwise(between)):
            return False
        conjunctions = [word for word in between if word in _CONJUNCTIONS]
        verb_by = min(mention.right, mention.end + 2)
        if conjunctions[-1:] not in (["and"], [","]) or not self._has_verb(mention.end, verb_by):
            return True
        # It is the subject of a new clause: "he had no fever, and pneumonia was found", "no rash, pain persists".
        shares_verb = conjunctions != [","] or not _SEEN.isdisjoint(self._words[mention.end : verb_by + 2])
        return shares_verb and not self._has_verb(mention.left, match.end)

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
                    if trigger.is_hypothetical and match.backward:
                        continue  # "Lupus and hepatitis tests were negative."
                    break
                if not ((trigger.is_weak or trigger.is_hypothetical) and trigger.side == "after"):
                    overrules = not hedge or hedge.trigger.is_hypothetical or trigger.category == NEGATIVE
                    return match if overrules else hedge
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


detector_of = cached_by_text(AssertionDetector)


def _trim_history(section: Section, text: str) -> Section:
    """End a history section at a blank line, so that later findings are not taken as past."""
    blank = _BLANK_LINE.search(text, section.start, section.end) if section.name.lower().endswith("history") else None
    return replace(section, end=blank.start()) if blank else section


def _containing(parts: Sequence[_Part], position: int) -> _Part | None:
    """The parts are in order."""
    place = bisect_right(parts, position, key=attrgetter("start")) if parts else 0
    return parts[place - 1] if place and position < parts[place - 1].end else None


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
