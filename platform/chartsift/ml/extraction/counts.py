"""Counts such as "3 of 12 nodes", and their totals where a text gives them specimen by specimen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from chartsift.ml.extraction.mentions import ValueMention
from chartsift.ml.extraction.name_features import Name, tokens_of_word
from chartsift.ml.extraction.numbers import quantities_in
from chartsift.ml.extraction.subjects import headed_sides, of_the_other_side
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text, stem_of
from chartsift.ml.protocol import Span

NUMERATOR, DENOMINATOR = 1, 2
_MAX_COUNT, _MAX_SUMMED = 200, 30
_OUT_OF = re.compile(
    r"\)?\s{0,3}(?:(?P<slash>/)|[-.]?\s{0,3}\(?(?:out\W{1,3})?of(?: the| a total of)?\.?)\s{0,3}", re.I
)
_IN_BRACKETS = re.compile(r"\s{0,2}\(")
_JOINED_BEFORE = re.compile(r"(?:[\w/#]|\d[-.,:] ?|#\s|\b(?i:page|level|part|no\.?|nos\.?|and|grade):? )\Z")
_NO_FRACTION_BEFORE = re.compile(r"(?:[\w/]|\b(?i:page|p)\.? ?)\Z")
_JOINED_AFTER = re.compile(r" ?[/:]|[-.,]\d|\w")
_ENDS_NOUN_PHRASE = frozenset({"of", "from", "in", "to", "with", "and", "for", ":", ";", ","})
_PART_WORDS = {stem_of(word) for word in ("positive", "involved", "affected", "metastatic", "malignant", "abnormal")}
_WHOLE_WORDS = {stem_of(word) for word in ("examined", "sampled", "removed", "retrieved", "submitted", "taken")}
_NOUN_AFTER, _NOUN_BEFORE, _RESTATED_WITHIN, _MAX_GAP = 8, 30, 20, 300
"""All in tokens."""


@dataclass(frozen=True)
class Number:
    value: int
    span: Span


@dataclass(frozen=True)
class Count:
    """A plain count, or a fraction if it has a `part`. `first` and `last` are tokens."""

    first: int
    last: int
    whole: Number
    part: Number | None = None
    has_slash: bool = False


@cached_per_text
def counts_in(words: TokenisedText) -> list[Count]:
    text, numbers = words.item.text, list[Number]()
    for found in quantities_in(words):
        amount = found.parts[0].amount.exact
        if len(found.parts) > 1 or found.parts[0].unit or amount is None or "." in text[found.start : found.end]:
            continue
        is_stray_roman = found.notation == "roman" and "/" not in text[found.start - 1 : found.end + 1]
        if not is_stray_roman and amount == int(amount) and 0 <= amount <= _MAX_COUNT:
            start = found.start
            is_alone = text.startswith(")", found.end) and numbers and numbers[-1].value == amount
            if is_alone and _IN_BRACKETS.fullmatch(text, numbers[-1].span[1], start):
                start = numbers.pop().span[0]  # "seven (7)"
            numbers.append(Number(int(amount), (start, found.end)))
    singles = np.flatnonzero(words.is_one_of(["single"])).tolist()
    numbers += [Number(1, (int(words.start[place]), int(words.end[place]))) for place in singles]
    numbers.sort(key=lambda number: number.span)
    counts, place = [], 0
    while place < len(numbers):
        one, other = numbers[place], numbers[min(place + 1, len(numbers) - 1)]
        joint = other is not one and _OUT_OF.fullmatch(text, one.span[1], other.span[0])
        whole, part = (other, one) if joint else (one, None)
        place += 1 + bool(joint)
        (start, _), (_, end) = one.span, whole.span
        is_joined: object = _JOINED_BEFORE.search(text, max(0, start - 8), start) or _JOINED_AFTER.match(text, end)
        if joint and joint["slash"]:
            is_joined = _NO_FRACTION_BEFORE.search(text, max(0, start - 8), start) or text[end : end + 1] == "/"
        if not is_joined and one.value <= whole.value:
            first, last = words.covering(start, end)
            counts.append(Count(int(first), int(last), whole, part, bool(joint and joint["slash"])))
    return counts


@cached_per_text
def fraction_roles(words: TokenisedText) -> Array:
    """For each token: `NUMERATOR` or `DENOMINATOR` in "3/12" or "three (3) of twelve", and otherwise 0."""
    roles = np.zeros(len(words.tokens), np.int64)
    for count in counts_in(words):
        for role, number in ((NUMERATOR, count.part), (DENOMINATOR, count.whole)) if count.part else ():
            first, last = words.covering(*number.span)
            roles[first : last + 1] = role
    return roles


def role_asked(names: Sequence[Name]) -> int:
    """Which side of a fraction the field's own name asks for, or 0 if it does not say."""
    stems = {stem for name in names[:1] for stem, _ in name}
    return NUMERATOR if stems & _PART_WORDS else DENOMINATOR if stems & _WHOLE_WORDS else 0


@cached_per_text
def counts_of(words: TokenisedText, names: tuple[Name, ...]) -> list[Count]:
    """The counts of what the field counts, which is taken to be the word of its names that most counts go with."""
    counts = counts_in(words)
    nouns = [tokens_of_word(words, word) for word in dict.fromkeys(word for name in names for word in name)]
    found = ([count for count in counts if _goes_with(words, count, noun)] for noun in nouns if noun.any())
    return max(found, key=len, default=[])


def _goes_with(words: TokenisedText, count: Count, noun: Array) -> bool:
    after = slice(count.last + 1, count.last + 1 + _NOUN_AFTER)
    between = words.lower[after][: np.append(noun[after], True).argmax()]
    is_in_phrase = not any(word in _ENDS_NOUN_PHRASE or word[0].isdigit() for word in between)
    if noun[after].any() and is_in_phrase:
        # "2. Lymph node" numbers an item.
        is_item = words.tokens[after][0] in ".)-" and words.tokens[count.first - 1] != "("
        return bool(count.part) or not (is_item and words.is_number[count.first])
    before = noun[max(0, count.first - _NOUN_BEFORE) : count.first]
    # A word straight before a fraction says what it is, as in "grade 2/3".
    label = words.around(np.array([count.first]), np.array([count.last]), 1, 0)[0][0, 0]
    has_label = words.tokens[count.first - 1] != "(" and count.first - label <= 2 and not before[-4:].any()
    return bool(count.part and before.any() and (not has_label or words.lower[label] == "no"))


def find_totals(words: TokenisedText, counts: Sequence[Count]) -> Iterator[ValueMention]:
    """Each total of a series, as a mention of every number that went into it."""
    series = [_most_alike(run) for run in series_of(words, counts)]
    # Fractions are results. Plain counts are as often a list of what was put on which slide.
    series.sort(key=lambda run: bool(of_the_other_side(words)[run[0].first]))
    best = next((run for run in series if any(count.part for count in run)), series[0] if series else None)
    # A heading may also fall in the middle of a series.
    across = [count for count in counts if count.has_slash and not of_the_other_side(words)[count.first]]
    for run in series if across in series else [*series, across]:
        for role, numbers in (
            (NUMERATOR, [count.part for count in run if count.part]),
            (DENOMINATOR, [count.whole for count in run]),
        ):
            total, match_type = str(sum(number.value for number in numbers)), "sum" if run is best else "other sum"
            if 1 < len(numbers) <= _MAX_SUMMED:
                yield from (ValueMention(*number.span, total, match_type, str(role)) for number in numbers)


def find_singles(words: TokenisedText, counts: Sequence[Count]) -> Iterator[ValueMention]:
    """The quantity parser does not take "a single node" for a number."""
    for count in counts:
        if words.lower[count.first] == "single":
            yield ValueMention(*(count.part or count.whole).span, "1", "spelled number")


def _most_alike(run: list[Count]) -> list[Count]:
    """Where results are written as fractions, a plain count among them is a remark."""
    fractions = [count for count in run if count.part]
    return fractions if len(fractions) > 1 or any(count.has_slash for count in run) else run


def series_of(words: TokenisedText, counts: Sequence[Count]) -> Iterator[list[Count]]:
    """Runs of counts that add up. Reports repeat their counts, in another section or as a total."""
    for _, in_section in groupby(_without_repeats(words, counts), lambda count: _passage(words, count)):
        run: list[Count] = []
        for count in in_section:
            is_total = len(run) > 1 and count.whole.value == sum(one.whole.value for one in run) > 2
            is_total |= "total" in words.lower[max(0, count.first - 4) : count.first]
            is_repeat = count.whole.value > 3 and any(_agree(one, count) for one in run)
            if run and (is_total or is_repeat or count.first - run[-1].last > _MAX_GAP):
                yield run
                run = []
            if is_total:
                yield [count]
            else:
                run.append(count)
        yield from filter(None, [run])


def _passage(words: TokenisedText, count: Count) -> tuple[int, int]:
    return words.section[count.first], headed_sides(words)[count.first]


def _agree(one: Count, other: Count) -> bool:
    return one.whole.value == other.whole.value and (
        not (one.part and other.part) or one.part.value == other.part.value
    )


def _without_repeats(words: TokenisedText, counts: Sequence[Count]) -> list[Count]:
    """In "one of ten nodes is involved (1/10)" there is one count."""
    kept: list[Count] = []
    in_fractions = {number.value for count in counts if count.part for number in (count.part, count.whole)}
    for count in counts:
        before = kept[-1] if kept and count.first - kept[-1].last <= _RESTATED_WITHIN else None
        is_near = before and ":" not in words.tokens[before.last : count.first]
        if before and is_near and count.has_slash and not before.has_slash:
            kept.pop()
        elif before and is_near and (_agree(before, count) or (before.part and not count.part)):
            is_listed = {",", ";", "."}.intersection(words.tokens[before.last : count.first]) and _agree(before, count)
            if not is_listed:
                continue
        if words.lower[count.first - 1] == "remaining":
            continue  # They are part of a whole that was counted before.
        if count.part or count.whole.value <= 3 or count.whole.value not in in_fractions:
            kept.append(count)
    return kept
