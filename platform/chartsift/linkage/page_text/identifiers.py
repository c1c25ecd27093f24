"""The record numbers, birth dates and names on a page, each with its likely role."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from chartsift.linkage.page_text.captions import find_captions
from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.labels import NAME_KINDS, NAME_WORD, FieldLabel, LabelledPage, label_page
from chartsift.text.names import PARTICLES, SUFFIXES, TITLES, ocr_name_key
from chartsift.text.ocr_confusions import as_digits

MAX_PAGES = 20  # A document's patient and date are on its first pages.
SENDER_NUMBER = "senders_number"
"""A label kind that is only ever learned: the sender's own record number, which may look like a local one."""

PageSpan = tuple[int, int, int]
"""A page's index, and a start and end in its text."""
Role = Literal["patient", "likely", "unknown", "other"]

# These stand near a name on a page and are never part of it. "A" may be an initial.
_STOP_WORDS = """
    about after also and are as at be been before but by for from had has have her here his if in into is it its no
    not of on or our per she that the their then there these they this to today was we were when which who with would
    md rn np phd mbbs facs dr mr mrs ms prof doctor nurse patient pt physician surgeon pathologist radiologist
    resident attending staff signed electronically signature reviewed name date dob mrn age sex gender male female
    phone fax tel address account accession med rec ref number id room report result results final diagnosis history
    clinical specimen specimens received procedure findings impression comment comments note microscopic description
    none unknown normal negative positive left right tumor tumour lymph node nodes biopsy tissue margin margins frozen
    section consult hospital clinic department service medical surgery surgical ct mri er icu please thank dear monday
    tuesday wednesday thursday friday saturday sunday o'clock vivo pager acct apt suite
"""
_NOT_NAMES = frozenset(_STOP_WORDS.split())
_NOT_DIGITS, _NOT_LETTERS = re.compile(r"[^0-9]+"), re.compile(r"[^A-Z]+")
_SYLLABLES = re.compile(r"[가-힣一-鿿 ]+")
_HONORIFIC = re.compile(r"(?<=..)(?:님|씨|귀하|환자)[은는이가의께서]{0,2}$")
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9])(?:[A-Z]{1,4}-)?[A-Za-z]{0,6}\d[A-Za-z0-9|]{0,24}(?:[-./][A-Za-z0-9]{1,12}){0,4}"
)
_MORE_DIGITS = re.compile(r"(?: \d{1,8}(?![\d/:.-]?\d|\w)){1,3}")
_WITHIN_NAME = re.compile(r"[ .,^-]{1,3}")
_DEGREE = re.compile(
    r"[, ]{0,3}(?:M\.? ?D|D\.O|Ph\.? ?D|R\.?N|N\.?P|PA-C|MBBS|FRC\w+|FACS)\b|, ?DO\b| ?(?:교수|선생|전문의)"
)
_BROKEN_OFF = re.compile(r" [a-z]{1,5}(?:[,\t]| [A-Z(])")
_PIECE = re.compile(r"[^\W\d_]+(?:[ '-][^\W\d_]+){0,2}")
_MAX_NAME_WORDS = 7


class IdentifierMention(NamedTuple):
    start: int
    end: int
    value: str
    role: Role


class NameMention(NamedTuple):
    start: int
    end: int
    parts: tuple[str, ...]
    role: Role


@dataclass(frozen=True)
class PageIdentifiers:
    numbers: tuple[IdentifierMention, ...]
    dates: tuple[IdentifierMention, ...]
    names: tuple[NameMention, ...]
    codes: frozenset[str]
    """The numbers of specimens, orders and visits."""

    def of_patient(self) -> tuple[list[str], list[str], list[list[str]]]:
        """The number keys, birth dates and full names (as sorted parts) that are labelled as the patient's."""
        numbers = [number_key(one.value) for one in self.numbers if one.role == "patient"]
        births = [one.value for one in self.dates if one.role == "patient"]
        names = [sorted(one.parts) for one in self.names if one.role == "patient" and len(one.parts) > 1]
        return numbers, births, names


def number_key(number: str) -> str:
    """Its digits, and the letters that look like digits, without leading zeros."""
    return _NOT_DIGITS.sub("", _as_digits(number)).lstrip("0")


def number_letters(number: str) -> str:
    return _NOT_LETTERS.sub("", _as_digits(number))


def _as_digits(number: str) -> str:
    """Case is ignored, so L counts as l."""
    return as_digits(number.upper().replace("L", "l"))


def name_parts(name: str) -> tuple[str, ...]:
    """A name in Hangul or Chinese is its first syllable and the rest, however it is spaced."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("’", "'")
        if _SYLLABLES.fullmatch(whole := re.sub(r"[ ,^]", "", name)):
            whole = _HONORIFIC.sub("", whole)
            return tuple(ocr_name_key(part) for part in (whole[0], whole[1:]) if part)
    words = [word for word in NAME_WORD.findall(name.lower()) if word not in TITLES and word not in SUFFIXES]
    full = [word for word in words if word not in PARTICLES]
    return tuple(map(ocr_name_key, full if len(full) > 1 else words))


def find_identifiers(text: str, learned: tuple[FieldLabel, ...] = ()) -> PageIdentifiers:
    return _identity(label_page(text).relabelled(learned))


@lru_cache(64)
def _identity(form: LabelledPage) -> PageIdentifiers:
    roles: dict[str, Role] = {"birth": "patient", "": "unknown"}
    dates = [
        IdentifierMention(one.start, one.end, one.spelling, _own(form, one.start, roles.get(one.kind, "other")))
        for one in labelled_dates(form)
    ]
    in_dates = {at for date in dates for at in range(date.start, date.end)}
    numbers, codes = [], set()
    for match in _NUMBER.finditer(form.text):
        if (kind := form.kind_of(match.start())) == SENDER_NUMBER:
            continue
        ends = [match.end()]
        if more := _MORE_DIGITS.match(form.text, match.end()):
            ends += [match.end() + group.end() for group in re.finditer(r"\d+", more[0])]
        for end in ends if kind == "record" or match.start() not in in_dates else ():
            written = form.text[match.start() : end]
            if kind == "record" or len(number_key(written)) >= 4:
                role: Role = "patient" if kind == "record" else "other" if kind in ("code", "number") else "unknown"
                numbers.append(IdentifierMention(match.start(), end, written, _own(form, match.start(), role)))
        if kind == "code" and len(number_key(match[0])) >= 4:
            codes.add(match[0])
    return PageIdentifiers(tuple(numbers), tuple(dates), tuple(_names(form)), frozenset(codes))


def names_in_two_fields(text: str, learned: tuple[FieldLabel, ...] = ()) -> Iterator[NameMention]:
    """Two fields in a row with unknown labels, one of them a single word, may be a surname and a given name."""
    general = label_page(text)
    form = general.relabelled(learned)
    for one, other in pairwise(find_captions(general)):
        values = [form.text[field.value_start : field.value_end].strip() for field in (one, other)]
        is_labelled = form.kind_of(one.value_start) or form.kind_of(other.value_start)
        if all(map(_PIECE.fullmatch, values)) and not is_labelled:
            pieces = [(ocr_name_key(value),) if _SYLLABLES.fullmatch(value) else name_parts(value) for value in values]
            if min(map(len, pieces)) == 1 and not form.is_relatives(one.value_start):
                yield NameMention(one.value_start, other.value_end, pieces[0] + pieces[1], "unknown")


def _own(form: LabelledPage, start: int, role: Role) -> Role:
    return "other" if form.is_relatives(start) else role


def _names(form: LabelledPage) -> list[NameMention]:
    """With "Surname: Kim" and "Given name: Ana" as one name."""
    names: list[NameMention] = []
    last_kind = ""
    for start, end in _runs(form):
        if not (parts := name_parts(form.text[start:end])):
            continue
        label = form.label_of(start)
        kind, role = label.kind if label else "", _role(form, label, start, end)
        if kind == "name_part" and _SYLLABLES.fullmatch(form.text, start, end):
            parts = ("".join(parts),)
        goes_on = names and names[-1].role == role and start - names[-1].end < 60
        if goes_on and "name_part" in (kind, last_kind) and kind in NAME_KINDS and last_kind in NAME_KINDS:
            names[-1] = NameMention(names[-1].start, end, (names[-1].parts + parts)[:_MAX_NAME_WORDS], role)
        elif len(parts) > 1 or role in ("patient", "likely"):
            names.append(NameMention(start, end, parts, role))
        else:
            continue
        last_kind = kind
    return names


def _role(form: LabelledPage, label: FieldLabel | None, start: int, end: int) -> Role:
    kind = label.kind if label else ""
    if label and kind in NAME_KINDS:
        # "The patient Tolerated" is less sure than a field of a form.
        is_prose = form.text[label.start].islower() and form.text[label.end : start] == " "
        return _own(form, start, "likely" if is_prose else "patient")
    if kind in ("staff", "relative") or _DEGREE.match(form.text, end):
        return "other"
    has_title = form.text[start:end].split()[0].lower().rstrip(".") in TITLES
    return "likely" if kind == "about" or has_title else "unknown"


def _runs(form: LabelledPage) -> Iterator[tuple[int, int]]:
    """Runs of words that could be a name."""
    text, start, end, length = form.text, 0, 0, 0
    in_labels = {at for label in form.labels for at in range(label.start, label.end)}
    for word in NAME_WORD.finditer(text):
        written, lower = word[0], word[0].lower()
        goes_on = 0 < length < _MAX_NAME_WORDS and bool(_WITHIN_NAME.fullmatch(text, end, word.start()))
        is_label = (word.start() in in_labels and lower not in PARTICLES) or text.startswith(":", word.end())
        if is_label or written == "#" or (lower in _NOT_NAMES and lower not in TITLES):
            continue
        is_joined = goes_on and (lower in PARTICLES or text[end] == "-" or text[start].islower())
        if written.islower() and not is_joined and not (goes_on and _BROKEN_OFF.match(text, end)):
            label = form.label_before(word.start())
            is_value = label and label.kind in NAME_KINDS and word.start() - label.end < 24
            if not (label and is_value and re.fullmatch(r": ?[^\n\t:]*", text[label.end : word.start()])):
                continue
        if not goes_on:
            if length:
                yield start, end
            start, length = word.start(), 0
        end, length = word.end(), length + 1
    if length:
        yield start, end
