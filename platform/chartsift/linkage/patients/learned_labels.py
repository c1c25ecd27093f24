"""Learns which of a form's captions label the patient's record number, birth date and name.

"Insured:" is the patient on one sender's form and a parent on the next, so only similar forms are learned from.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from chartsift.linkage.page_text.captions import caption_keys, find_captions
from chartsift.linkage.page_text.identifiers import SENDER_NUMBER, Role, find_identifiers, name_parts, number_key
from chartsift.linkage.page_text.labels import NAME_KINDS, FieldLabel, LabelledPage, label_page
from chartsift.linkage.patients.index import CandidateIndex, IndexedPatient
from chartsift.linkage.patients.name_comparison import compare_names
from chartsift.linkage.patients.scoring import one_digit_variants
from chartsift.linkage.training_examples import MAX_EXAMPLES, MIN_FILINGS, MIN_SHARE, FilingExample, consensus
from chartsift.text.date_finder import possible_past_dates
from chartsift.text.names import ocr_name_key

_FORM_CAPTIONS = 10  # the first ones, since a table of results has others each time
_MIN_LABEL_SHARE = 0.75  # lower than for dates, since some patients go by two names
_OFTEN = 0.2  # of the pages with a caption
_MIN_FUZZY_LENGTH = 5
_MIN_DIGITS, _MIN_NUMBERED = 5, 5
_NEAR_NAME = 75  # of 100
_BROKEN_DATE = re.compile(r"[-./]\d+[-./]|/(?:19|20)\d\d|\d/\d{6}")
_NO_PATIENTS = CandidateIndex()
_UNDECIDED, _IN_TWO_PLACES = "undecided", "in two places"
# For each patient field: the built-in label kinds for it, and the kind to use when it is someone else's.
_FIELDS = {
    "record": (("record",), SENDER_NUMBER),
    "birth": (("birth",), "unrelated"),
    "patient": (NAME_KINDS, "staff"),
}
_OPPOSITES = {opposite: kinds for kinds, opposite in _FIELDS.values()}


class _CaptionedValue(NamedTuple):
    caption: str | None
    role: Role
    similarity: Literal["theirs", "near", "another"]
    """A `near` value may be the patient's, misread."""


class LearnedLabels:
    def __init__(self, examples: Iterable[FilingExample], lookup: CandidateIndex) -> None:
        filed = [(_layout(one.first_page), one.first_page, one.patient) for one in examples if one.patient]
        self._examples = [(_layout_features(layout), page, patient) for layout, page, patient in filed]
        self._usual = sorted(consensus((key, True) for layout, _, _ in filed for key in set(layout)))
        self._rows_of = cache(lambda patient_id: tuple(lookup.rows_of(patient_id)))

    def on(self, texts: Sequence[str]) -> list[tuple[FieldLabel, ...]]:
        """For each page of a document, the labels that take the place of general ones."""
        # Each patient counts once, so the name in a running head is never taken for a caption.
        said = {
            (patient, outcome)
            for page, patient in (self._alike(texts[0]) if texts else ())
            for outcome in _outcomes_of(page, self._rows_of(patient))
        }
        kinds = _decided([outcome for _, outcome in said])
        return [tuple(_labels(label_page(text), kinds)) if kinds else () for text in texts]

    def senders_numbers(self, text: str) -> dict[str, bool]:
        """Numbers that may identify one patient at the sender, each with whether filings have shown that it does."""
        numbers_by_caption: dict[tuple[str | None, Role], dict[int, str]] = defaultdict(dict)
        for page, patient in self._alike(text):
            for caption, role, number in _numbers(page):
                numbers_by_caption[caption, role].setdefault(patient, number)
        found = {}
        for caption, role, number in _numbers(text):
            seen = numbers_by_caption[caption, role].values()
            may_be_theirs = role == "patient" or (role == "unknown" and caption and len(seen) >= _MIN_NUMBERED)
            if may_be_theirs and len(set(seen)) >= MIN_SHARE * len(seen):
                found[number] = len(seen) >= MIN_FILINGS
        return found

    def _alike(self, text: str) -> list[tuple[str, int]]:
        """The filed pages that share at least half of this page's layout features."""
        own = _layout_features([_nearest_key(key, self._usual) for key in _layout(text)] if self._examples else [])
        return [
            (page, patient)
            for form, page, patient in self._examples
            if len(form & own) >= max(2, (len(form) + len(own)) / 4)
        ]


def _decided(outcomes: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Rejecting a caption needs less evidence than trusting it, but more than a few misfilings among many pages."""
    pages = Counter(key for key, _ in outcomes)
    often = [one for one, count in Counter(outcomes).items() if count >= max(MIN_FILINGS, _OFTEN * pages[one[0]])]
    trusted = consensus((outcome for outcome in outcomes if outcome[1] != _IN_TWO_PLACES), _MIN_LABEL_SHARE)
    doubts = {key: kind for key, kind in often if kind in _OPPOSITES}
    return doubts | {key: kind for key, kind in often if kind == trusted.get(key) and kind != _UNDECIDED}


@lru_cache(4 * MAX_EXAMPLES)
def _layout(text: str) -> tuple[str, ...]:
    """Its first line, and its first captions outside prose."""
    form = label_page(text)
    keys = [one.key for one in find_captions(form) if form.text[one.start - 1 : one.start] in "\n\t"][:_FORM_CAPTIONS]
    first_line = form.text.strip().partition("\n")[0][:80]
    return ocr_name_key(first_line), *keys


def _layout_features(layout: Sequence[str]) -> frozenset[object]:
    return frozenset([*layout[1:], *pairwise(layout)])


def _nearest_key(key: str, known: Sequence[str]) -> str:
    if len(key) < _MIN_FUZZY_LENGTH:
        return key
    nearest = process.extractOne(key, known, scorer=OSA.distance, score_cutoff=1)
    return nearest[0] if nearest else key


@lru_cache(4 * MAX_EXAMPLES)
def _numbers(text: str) -> tuple[tuple[str | None, Role, str], ...]:
    keys = caption_keys(label_page(text))
    mentions = find_identifiers(text).numbers
    longest = {one.start: (keys.get(one.start), one.role, number_key(one.value)) for one in mentions}
    return tuple(one for one in longest.values() if len(one[2]) >= _MIN_DIGITS)


def _labels(form: LabelledPage, kinds: Mapping[str, str]) -> Iterator[FieldLabel]:
    captions = find_captions(form)
    missing = sorted(kinds.keys() - {one.key for one in captions})
    learned = {
        one: kind for one in captions if (kind := kinds.get(one.key) or kinds.get(_nearest_key(one.key, missing)))
    }
    standing = {
        form.kind_of(one.value_start)
        for one in captions
        if learned.get(one) not in _OPPOSITES and not form.is_relatives(one.value_start)
    }
    for caption, kind in learned.items():
        general = form.kind_of(caption.value_start)
        if kind in _OPPOSITES:
            overrides = general in ("", "about", *_OPPOSITES[kind])
        else:
            # A page that has "Patient:" as well is another form, however like it looks.
            overrides = kind == "name_part" or standing.isdisjoint(_FIELDS[kind][0])
        if overrides:
            yield FieldLabel(caption.start, caption.end, kind)


@lru_cache(4 * MAX_EXAMPLES)
def _outcomes_of(text: str, rows: tuple[IndexedPatient, ...]) -> tuple[tuple[str, str], ...]:
    """The kind that each caption proved to be. A page with none of the patient's details may be misfiled."""
    values, pieces = _values(text, rows), _name_pieces(label_page(text), rows)
    outcomes = dict.fromkeys(pieces, "name_part") if len(pieces) > 1 else {}
    if not outcomes and not any(value.similarity == "theirs" for field in values.values() for value in field):
        return ()
    has_number, has_birth = (any(one.similarity != "another" for one in values[kind]) for kind in ("record", "birth"))
    for kind, field in values.items():
        places = {value.caption for value in field if value.similarity != "another"}
        places.update(pieces if kind == "patient" else ())
        for caption, role, similarity in field:
            if not caption or caption in outcomes:
                continue
            is_relatives = kind == "patient" and role == "other"
            # An adult is often their own guarantor, so a value under two captions supports neither. A name's caption is
            # not learned from a page that has the number and birth date too.
            if similarity == "theirs" and places == {caption}:
                outcomes[caption] = _UNDECIDED if kind == "patient" and has_number and has_birth else kind
            elif similarity != "another" and places != {caption}:
                outcomes[caption] = _IN_TWO_PLACES
            # A name beside their birth date may be their own other name.
            elif similarity == "another" and (places or kind != "patient" or (is_relatives and not has_birth)):
                outcomes[caption] = _FIELDS[kind][1]
    return tuple(outcomes.items())


def _values(text: str, rows: Sequence[IndexedPatient]) -> dict[str, list[_CaptionedValue]]:
    identity, keys = find_identifiers(text), caption_keys(label_page(text))
    numbers, births = {number_key(row.record_number) for row in rows}, {row.birth_date for row in rows} - {None}
    names = [name_parts(row.name) for row in rows if row.name]

    def value(start: int, role: Role, is_theirs: bool, is_near: bool) -> _CaptionedValue:
        return _CaptionedValue(keys.get(start), role, "theirs" if is_theirs else "near" if is_near else "another")

    found: dict[str, list[_CaptionedValue]] = {kind: [] for kind in _FIELDS}
    # A number with spaces in it is mentioned once for each place where it may end.
    for (start, role), mentions in groupby(identity.numbers, key=lambda one: (one.start, one.role)):
        written = [one.value for one in mentions]
        edits = {OSA.distance(number_key(one), number) for one in written for number in numbers}
        found["record"].append(value(start, role, 0 in edits, 1 in edits or bool(_BROKEN_DATE.search(written[-1]))))
    for start, _, spelling, role in identity.dates if births else ():
        is_theirs = not births.isdisjoint(days := possible_past_dates(spelling))
        variants = one_digit_variants(spelling) if start in keys else ()
        misread = (day for variant in variants for day in possible_past_dates(variant))
        found["birth"].append(value(start, role, is_theirs, is_theirs or not days or not births.isdisjoint(misread)))
    for start, _, parts, role in identity.names if names else ():
        is_theirs = any(compare_names(parts, name, _NO_PATIENTS, "lenient").verdict == "same" for name in names)
        is_near = any(fuzz.token_sort_ratio(" ".join(parts), " ".join(name)) > _NEAR_NAME for name in names)
        # The patient's married or romanised name may come first, with the registered one given as the payer's.
        is_first = not any(one.similarity == "theirs" for one in found["patient"])
        is_near |= is_first and role != "other" and any(_may_be_other_name(parts, name) for name in names)
        found["patient"].append(value(start, role, is_theirs, is_near))
    return found


def _may_be_other_name(written: Sequence[str], known: Sequence[str]) -> bool:
    return not set(written).isdisjoint(known) or "".join(written).isascii() != "".join(known).isascii()


def _name_pieces(form: LabelledPage, rows: Sequence[IndexedPatient]) -> list[str]:
    """The captions before a part of their name, each before another part."""
    own, pieces = {part for row in rows for part in name_parts(row.name)}, dict[str, set[str]]()
    for caption in find_captions(form):
        written = name_parts(form.text[caption.value_start : caption.value_end][:80])
        parts = {"".join(written)} & own or set(written)  # A given name in Hangul is one part.
        if parts and parts < own and not any(parts & other for other in pieces.values()):
            pieces[caption.key] = parts
    return list(pieces)
