"""Scores the evidence in a document's pages for and against each candidate patient.

The record number, birth date and name each add a log likelihood ratio (Fellegi and Sunter, 1969).
"""

import datetime as dt
import math
from collections.abc import Sequence
from functools import cache
from string import digits
from typing import NamedTuple, TypeVar, get_args

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from chartsift.linkage.page_text.identifiers import (
    MAX_PAGES,
    IdentifierMention,
    NameMention,
    PageSpan,
    Role,
    find_identifiers,
    name_parts,
    names_in_two_fields,
    number_key,
    number_letters,
)
from chartsift.linkage.page_text.labels import FieldLabel
from chartsift.linkage.patients.index import CandidateIndex, IndexedPatient
from chartsift.linkage.patients.name_comparison import Strictness, compare_names
from chartsift.text.date_finder import past_date_in_order, possible_past_dates

_NUMBER = {"patient": 14.0, "unknown": 9.0, "other": 3.0}
_BIRTH = {"patient": 10.0, "unknown": 8.0, "other": 3.0}
_NAME_DOUBT = {"patient": 0.0, "likely": 0.5, "unknown": 3.0}
_NEAR_NUMBER, _NEAR_BIRTH, _MISREAD_BIRTH = 8.5, 4.0, 6.0
# A sender often gives its own record number, so another number says little.
_OTHER_NUMBER, _OTHER_BIRTH, _OTHER_NAME, RELATIVE_NAME = -2.0, -9.0, -7.0, -8.0
_RAREST_NAME = 5.6  # The most that a name may add above "not registered", since a relative may share it.
_MIN_FUZZY_DIGITS, _MAX_FUZZY_DIGITS = 5, 20
_MAX_FAMILY_GAP = 10
_MAX_NUMBERS, _MAX_DATES, _MAX_NAMES = 60, 30, 200
_Mention = TypeVar("_Mention", IdentifierMention, NameMention)
_FIELDS = ("record number", "name", "birth date")


class FieldScore(NamedTuple):
    weight: float = 0.0
    place: PageSpan | None = None
    exact: bool = False
    is_guess: bool = False
    """It is one edit away from what is written, which may itself be correct."""


class PatientScore(NamedTuple):
    person: IndexedPatient
    number: FieldScore
    name: FieldScore
    birth: FieldScore

    @property
    def weight(self) -> float:
        fields = self.number, self.name, self.birth
        is_contradicted = any(field.weight < 0 for field in fields)
        return sum(field.weight for field in fields if not (field.is_guess and is_contradicted))

    @property
    def has_number(self) -> bool:
        return self.number.exact and self.number.weight > _NUMBER["other"]

    @property
    def has_birth(self) -> bool:
        return self.birth.exact and self.birth.weight > _BIRTH["other"]

    @property
    def fields(self) -> dict[str, FieldScore]:
        return dict(zip(_FIELDS, (self.number, self.name, self.birth), strict=True))


class PatientEvidence:
    """The identifiers on a document's pages, indexed so that scoring a candidate takes a few look-ups."""

    def __init__(self, texts: Sequence[str], lookup: CandidateIndex, learned: Sequence[tuple[FieldLabel, ...]]) -> None:
        """`learned` has the learned labels of each page."""
        self.texts, self.lookup, self.learned = texts, lookup, learned
        # The prior is that one document in ten is about someone who is not registered.
        self.unregistered_weight = math.log((len(lookup) + 10_000) / 9)
        self.numbers: dict[str, tuple[FieldScore, str]] = {}
        self.family: set[str] = set()
        self.days: dict[dt.date, FieldScore] = {}
        self.gives_number = self.gives_birth = False
        identities = list(enumerate(map(find_identifiers, texts[:MAX_PAGES], self.learned)))
        numbers = [(page, one) for page, on in identities for one in on.numbers]
        for page, number in _most_relevant(numbers, _MAX_NUMBERS):
            self._add_number(number, (page, number.start, number.end))
        for page, date in _most_relevant([(page, one) for page, on in identities for one in on.dates], _MAX_DATES):
            self._add_date(date, (page, date.start, date.end))
        names = [(page, one) for page, on in identities for one in on.names if one.role != "other"]
        names += [(page, one) for page, _ in identities for one in names_in_two_fields(texts[page], self.learned[page])]
        self.names = _most_relevant(names, _MAX_NAMES)
        self.given_names = [name for _, name in self.names if self._is_given(name)]
        self.names_someone = bool(self.given_names or self.gives_number or self.gives_birth)

    def candidates(self) -> list[IndexedPatient]:
        return self.lookup.find(self.numbers, self.days, (name.parts for _, name in self.names))

    def scores(self, people: Sequence[IndexedPatient]) -> list[PatientScore]:
        parts = {person.name: name_parts(person.name) for person in people}
        near = self._mentions_near({part for name in parts.values() for part in name})

        @cache
        def name(own: tuple[str, ...], strictness: Strictness) -> FieldScore:
            return self._name(own, [one for part in own for one in near.get(part, ())], strictness)

        def score(person: IndexedPatient) -> PatientScore:
            number, is_family = self._number(person), number_key(person.record_number) in self.family
            strictness: Strictness = "lenient" if number.exact else "strict" if is_family else "usual"
            return PatientScore(person, number, name(parts[person.name], strictness), self._birth(person))

        return list(map(score, dict.fromkeys(people)))

    def _is_given(self, name: NameMention) -> bool:
        """Whether this is said to be the patient's name, and looks like one."""
        known = sum(map(self.lookup.is_name, name.parts))
        return len(name.parts) > 1 and (name.role == "patient" or (name.role == "likely" and known > 1))

    def _add_number(self, mention: IdentifierMention, place: PageSpan) -> None:
        key, letters = number_key(mention.value), number_letters(mention.value)
        found = {key: FieldScore(_NUMBER[mention.role], place, True)}
        if mention.role == "patient":
            self.gives_number = True
            edits = one_digit_variants(key) if _MIN_FUZZY_DIGITS <= len(key) <= _MAX_FUZZY_DIGITS else ()
            near = {number.lstrip("0") for number in edits}
            self.family |= (family := {number for number in near if are_consecutive(number, key)})
            found = dict.fromkeys(near - family, FieldScore(_NEAR_NUMBER, place, is_guess=True)) | found
        for number, field in found.items():
            if number not in self.numbers or field.weight > self.numbers[number][0].weight:
                self.numbers[number] = field, letters

    def _add_date(self, mention: IdentifierMention, place: PageSpan) -> None:
        spelling = mention.value
        days = possible_past_dates(spelling) | set(filter(None, [past_date_in_order(spelling, "year_first")]))
        found = dict.fromkeys(days, FieldScore(_BIRTH[mention.role], place, True))
        if mention.role == "patient":
            self.gives_birth |= (is_possible := any(1900 <= day.year <= dt.datetime.now(dt.UTC).year for day in days))
            near = FieldScore(_NEAR_BIRTH if is_possible else _MISREAD_BIRTH, place, is_guess=is_possible)
            found = {day: near for one in one_digit_variants(spelling) for day in possible_past_dates(one)} | found
        for day, field in found.items():
            if field.weight > self.days.get(day, FieldScore()).weight:
                self.days[day] = field

    def _number(self, person: IndexedPatient) -> FieldScore:
        key = number_key(person.record_number)
        if not key or key not in self.numbers:
            return FieldScore(_OTHER_NUMBER * self.gives_number)
        field, letters = self.numbers[key]
        if letters and (own := number_letters(person.record_number)) and own != letters:
            return FieldScore(max(0, field.weight - _NUMBER["patient"] + _NEAR_NUMBER), field.place, is_guess=True)
        return field

    def _birth(self, person: IndexedPatient) -> FieldScore:
        if not person.birth_date:
            return FieldScore()
        field = self.days.get(person.birth_date, FieldScore())
        return FieldScore(_OTHER_BIRTH) if self.gives_birth and field.weight <= _BIRTH["other"] else field

    def _mentions_near(self, parts: set[str]) -> dict[str, list[tuple[int, NameMention]]]:
        """For each part of a name, the mentions that are worth comparing with it."""
        mentions, listed = self.names, list(parts)
        words = [(word, at) for at, (_, name) in enumerate(mentions) for word in name.parts]
        near: dict[str, list[tuple[int, NameMention]]] = {}
        similarity = process.cdist(
            listed, [word for word, _ in words], scorer=OSA.normalized_similarity, score_cutoff=0.66
        )
        for part, word in zip(*np.nonzero(similarity), strict=True):
            near.setdefault(listed[part], []).append(mentions[words[word][1]])
        for mention in mentions:
            if mention[1].role != "unknown":
                joined = "".join(mention[1].parts)
                for part in listed:
                    if len(part) > 2 and part in joined:
                        near.setdefault(part, []).append(mention)
        return near

    def _name(
        self, parts: tuple[str, ...], mentions: list[tuple[int, NameMention]], strictness: Strictness
    ) -> FieldScore:
        # A name in another script may be the same name.
        given = [name for name in self.given_names if parts and name.parts[0].isascii() == parts[0].isascii()]
        best, is_relative, is_given = FieldScore(), False, False
        compared = {one: compare_names(one[1].parts, parts, self.lookup, strictness) for one in dict.fromkeys(mentions)}
        relatives = [set(one.parts) for (_, one), similarity in compared.items() if similarity.verdict == "relative"]
        for (page, mention), (verdict, weight) in compared.items():
            # A double surname alone does not match if it also appears with another given name.
            if mention.role == "unknown" and any(set(mention.parts) < other for other in relatives):
                verdict = "relative"
            is_relative |= verdict == "relative" and (
                mention in given or mention.role == "likely" or len(mention.parts) == len(parts)
            )
            if verdict == "same" or (verdict == "partly" and mention.role != "unknown"):
                is_given |= mention in given
                weight = min(weight, self.unregistered_weight + _RAREST_NAME) - _NAME_DOUBT[mention.role]
                weight = weight if verdict == "same" else min(weight / 2, 4.0)
                if weight > best.weight:
                    best = FieldScore(weight, (page, mention.start, mention.end), verdict == "same")
        if (given and not is_given) or (is_relative and not best.exact):
            if best.exact:
                return best._replace(weight=best.weight + _OTHER_NAME)
            return FieldScore(RELATIVE_NAME if is_relative else _OTHER_NAME)
        return best


def _most_relevant(mentions: list[tuple[int, _Mention]], most: int) -> list[tuple[int, _Mention]]:
    """Distinct mentions, those with a patient's label first. The limit bounds the time for a long list of people."""
    distinct: dict[tuple[object, ...], tuple[int, _Mention]] = {}
    for page, mention in sorted(mentions, key=lambda one: get_args(Role).index(one[1].role)):
        distinct.setdefault(mention[2:], (page, mention))
    return list(distinct.values())[:most]


def are_consecutive(one: str, other: str) -> bool:
    """A family that is registered together gets such record numbers, so they are not treated as misreadings."""
    are_long = all(_MIN_FUZZY_DIGITS <= len(key) <= _MAX_FUZZY_DIGITS for key in (one, other))
    return are_long and 0 < abs(int(one) - int(other)) < _MAX_FAMILY_GAP


def one_digit_variants(text: str) -> set[str]:
    """With one digit misread, lost or added, or two exchanged."""
    found: set[str] = set()
    for at in range(len(text) + 1):
        head, tail = text[:at], text[at:]
        rest = tail[1:] if tail[:1].isdigit() else tail
        found.update(head + digit + end for digit in digits for end in (tail, rest))
        found.update((head + rest, head + tail[:2][::-1] + tail[2:]))
    return found
