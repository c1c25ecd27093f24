"""Where a text names a field, and features for a name near a mention. They work before any training."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from chartsift.ml.extraction.layout import layout_of
from chartsift.ml.extraction.numbers import in_date, in_reference_range, units_of
from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.tokens import (
    Array,
    TokenisedText,
    cached_per_text,
    hash_of,
    stem_of,
    take_or_zero,
)
from chartsift.text.lexicon import is_word
from chartsift.text.quantities import is_unit
from chartsift.text.tokens import LETTERS, STOP_WORDS

_REACH = 7
_MIN_FUZZY_LENGTH = 5
_ACROSS_STATEMENTS = 0.4
_NAME_WORD = re.compile(rf"({LETTERS.pattern})(?:[- ]?(\d+)(?:[a-z]\b)?)?")
_BRITISH = re.compile(r"(?<=o)u(?=r)|[ao](?=e)")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")

NameWord = tuple[str, str]
"""A stem, and the digits that follow it in a name such as HER2 or CA 125. Initials are in capitals."""
Name = tuple[NameWord, ...]


def parse_names(written: Iterable[str]) -> tuple[Name, ...]:
    """Brackets hold another name or a unit, as in "Ejection fraction (EF)" and "Size (mm)"."""
    names: list[Name] = []
    for name in written:
        others = (part for part in _BRACKETS.findall(name) if not any(map(is_unit, part.split("/"))))
        names += map(_name_words, (_BRACKETS.sub(" ", name), *others))
    return tuple(dict.fromkeys(filter(None, names)))


def _name_words(name: str) -> Name:
    found = _NAME_WORD.findall(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name))
    return tuple(dict.fromkeys((stem_of(word), digits) for word, digits in found if digits or word not in STOP_WORDS))


@cached_per_text
def tokens_of_word(words: TokenisedText, word: NameWord) -> Array:
    """Which tokens spell the word, with its digits."""
    (stem, digits), named = word, np.zeros(len(words.tokens), bool)
    if stem.isupper():
        named[[at for at in np.flatnonzero(words.is_one_of([stem.lower()])) if words.tokens[at] == stem]] = True
        return named
    max_edits = int(len(stem) >= _MIN_FUZZY_LENGTH)
    for spelling, *_ in process.extract(stem, words.stems, scorer=OSA.distance, score_cutoff=max_edits, limit=None):
        places = np.flatnonzero(words.stem == hash_of(spelling)).tolist()
        # One edit is OCR's damage or a British spelling, but "daily" does not name "Dialysis".
        is_same = len({_BRITISH.sub("", one)[:_MIN_FUZZY_LENGTH] for one in (spelling, stem)}) == 1
        is_same &= spelling == stem or bool(_BRITISH.search(spelling + " " + stem))
        named[[at for at in places if is_same or not is_word(words.lower[at])]] = True
    for place in np.flatnonzero(named).tolist() if digits or len(stem) == 1 else ():
        if not digits:
            named[place] = words.tokens[place].isupper()
        elif digits in (following := words.tokens[place + 1 : place + 3]) and following[0] in (digits, "-"):
            end = place + 2 + following.index(digits)
            has_letter = words.no_space_before[end] and words.is_word[end] and len(words.tokens[end]) == 1  # HbA1c
            named[place : end + has_letter] = True
        else:
            named[place] = False
    return named


def named_tokens(words: TokenisedText, names: Iterable[Name]) -> Array:
    """Which tokens spell any word of any name."""
    named = np.zeros(len(words.tokens), bool)
    for word in {word for name in names for word in name}:
        named |= tokens_of_word(words, word)
    return named


def find_names(words: TokenisedText, names: Iterable[Name]) -> list[tuple[int, int]]:
    """The first and last token of each place where a whole name stands, in any order of its words."""
    covered = np.zeros(len(words.tokens) + 1, bool)
    for name in names:
        rows = np.array([tokens_of_word(words, word) for word in name])
        if not rows.any(1).all():
            continue
        places = np.flatnonzero(rows.any(0))
        for run in np.split(places, np.flatnonzero(np.diff(places) > 3) + 1):
            if len(run) and rows[:, run].any(1).all():
                # In "ER and ER" the words between are no part of the name.
                covered[run if len(name) == 1 else slice(run[0], run[-1] + 1)] = True
    edges = np.flatnonzero(np.diff(covered, prepend=False)).reshape(-1, 2)
    return [(first, end - 1) for first, end in edges.tolist()]


def name_features(words: TokenisedText, first: Array, last: Array, names: Sequence[Name]) -> dict[str, Array]:
    """Each feature has its highest value over the field's names."""
    statements, layout = statements_of(words), layout_of(words)
    label, heading = statements.label[first].T, statements.heading[first].T
    is_stacked, in_name = statements.is_stacked[first], named_tokens(words, names)
    numbers = np.concatenate([[0], np.cumsum(words.is_number & ~in_name & ~in_reference_range(words))])
    # A row's label also applies to each column that a date heads.
    is_next = (numbers[first] == numbers[label[1]]) | is_stacked | take_or_zero(in_date(words), heading[1] - 1)
    is_labelled = (label[1] > label[0]) & is_next
    if not in_name.any():
        return {"under another label": is_labelled}
    left, right = words.around(*statements.read_at(first, last), _REACH, _REACH)
    own = statements.number[first][:, None]
    near_left, near_right = (
        0.7 ** np.arange(_REACH) * np.where(statements.number[side] == own, 1, _ACROSS_STATEMENTS)
        for side in (left, right)
    )
    # A label applies only to the first number after it.
    unspent = (numbers[first] == numbers[left[:, 0] + 1]) | is_stacked
    on_page = (layout.beside[first], layout.above[first]) if layout else (np.full((len(first), 1), -1),) * 2

    @cache
    def seen(word: NameWord) -> Array:
        named = tokens_of_word(words, word)
        if not named.any():
            return np.zeros((9, len(first)), np.float32)
        before, after = take_or_zero(named & ~units_of(words), left), take_or_zero(named & ~statements.is_label, right)
        total = np.concatenate([[0], np.cumsum(named)])
        columns = [
            before[:, 0] * unspent * near_left[:, 0],
            (before * near_left).max(1) * (0.5 + 0.5 * unspent),
            (after * near_right).max(1),
            before[:, :5].any(1) | after[:, :5].any(1),
            total[last + 1] > total[first],
            *(take_or_zero(named, side).any(1) for side in on_page),
            *(total[end] > total[start] for start, end in (label, heading)),
        ]
        return np.array(columns, np.float32)

    found: dict[str, Array] = {}
    for name in (name for name in names if named_tokens(words, [name]).any()):
        just_before, before, after, nearby, inside, beside, above, labelled, headed = np.stack([*map(seen, name)], 1)
        for feature, values in {
            "name just before": just_before.max(0) * nearby.mean(0),
            "name before": before.mean(0),
            "name after": after.mean(0),
            "whole name nearby": nearby.min(0) * (len(name) > 1),
            "name inside": inside.max(0),
            "name beside on the page": beside.mean(0),
            "name above on the page": above.mean(0),
            "name in the label": labelled.mean(0) ** 2 * np.where(is_next, 1, 0.3),
            "name heads the column": headed.mean(0) ** 2,
        }.items():
            found[feature] = np.maximum(found.get(feature, 0), values)
    is_named = found.get("name in the label", 0) + found.get("name heads the column", 0) > 0
    others = np.append(0, np.cumsum(words.is_word & ~words.is_stop_word & ~in_name))
    return found | {
        "under another label": is_labelled & ~is_named,
        "label says more": found.get("name in the label", 0) * (others[label[1]] > others[label[0]]),
    }
