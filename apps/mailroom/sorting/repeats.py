"""A fax that was sent before, though its pixels, its fax lines and OCR's slips differ.

A fax's keys each join a sample of its text to a detail of the patient, or else to a date, so that a common form shares
none with its copies for other patients. Faxes that share a key are compared line by line. The worse OCR read the
letters, the more may differ.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import cycle, pairwise

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from chartsift.apps.mailroom.sorting.covers import cover_odds, is_cover
from chartsift.apps.mailroom.sorting.identity import MAX_PAGES, number_key, read_identity
from chartsift.apps.mailroom.sorting.labels import MAX_CHARACTERS, read_form, word_key
from chartsift.apps.mailroom.sorting.written_dates import written_dates
from chartsift.apps.search.redaction.words import is_clinical

_TOKEN = re.compile(r"[^\W_]{1,24}")
_LONGEST_LINE = 20  # words
_FEWEST_WORDS = 8  # on a page that says anything
_KEYS_FOR_A_DETAIL, _PLAIN_KEYS = 8, 24
_FOUND = 70  # the likeness, of 100, at which a line is on the other page
_MOST_LOST = 0.12  # of a page's letters, in lines that the other page lacks
_LOOKALIKES = {"06", "08", "09", "14", "17", "27", "35", "38", "39", "49", "56", "58", "68", "89"}
_LOOKALIKE_COST = 0.4
_SHORTEST_VALUE = 6
_MAY_BE_COVER = -3.0  # log odds
_THEN_CLOCK = re.compile(r"[ ,at]{0,4}[\d:]{4,8}")
_TIMED_LINE = re.compile(r"\A(?!.*(?i:collect|service|patient|dob|mrn))(?=.{0,120}\d[:;.] ?\d\d)(?:[^\d\n]*+\d){12}.*")
_NEGATIONS = ("not", "non")
_HEAD = 400  # characters
_PAGES_AHEAD = 30


def signature(texts: Sequence[str]) -> list[int]:
    """Keys of which a repeat shares at least one. Change how they are made, and stored ones stop matching.

    Each joins a min-hash of the text to one of the patient's details, so that a common form does not share its keys
    with all its other copies. A fax with fewer than two details gets more keys, in which its dates stand for them.
    """
    pages = _content(texts[:MAX_PAGES])
    if not pages:
        return []
    words = [word for page in pages for word in _TOKEN.findall(page)]
    by_words = _min_hashes([word_key(word) for word in words], 2 * _PLAIN_KEYS)
    by_numbers = _min_hashes([word for word in words if word.isdigit()], _KEYS_FOR_A_DETAIL // 2)
    details = _details(pages)
    samples = [*by_words[: _KEYS_FOR_A_DETAIL // 2], *by_numbers]
    keys = [f"{detail} {sample}" for detail in details for sample in samples]
    if len(details) < 2:
        dates = [one.spelling for page in pages for one in written_dates(read_form(page)) if one.days()]
        salts = cycle(list(dict.fromkeys(dates))[:3] or [""])
        keys += [f"{next(salts)} {one} {other}" for one, other in zip(by_words[::2], by_words[1::2], strict=True)]
    return sorted(set(map(_hash, keys)))


def is_repeat(texts: Sequence[str], earlier: Sequence[str]) -> bool:
    """Whether each page stood in the earlier fax, in the same order. One that brings a new page is no repeat."""
    pages, before = _content(texts), _content(earlier)
    # A drawing or a handwritten note cannot be compared, only counted.
    if _count_scant(texts) > _count_scant(earlier):
        return False
    at = 0
    for done, page in enumerate(pages):
        places = range(at, min(at + _PAGES_AHEAD, len(before) - len(pages) + done + 1))
        if not (at := next((place + 1 for place in places if _is_same_page(page, before[place])), 0)):
            return False
    return bool(pages)


def _content(texts: Sequence[str]) -> list[str]:
    """The pages that say something, without what changes each time that they are sent."""
    pages = [text for text in texts if len(read_form(text).text.split()) >= _FEWEST_WORDS and not is_cover(text)]
    has_cover = len(pages) > 1 and pages[0] == texts[0] and cover_odds(texts[0]) > _MAY_BE_COVER
    return [_without_printing(page) + page[MAX_CHARACTERS:] for page in pages[has_cover:]]


def _count_scant(texts: Sequence[str]) -> int:
    return sum(2 <= len(read_form(text).text.split()) < _FEWEST_WORDS for text in texts)


def _without_printing(text: str) -> str:
    """A record system stamps the time anew each time that it prints or sends."""
    form = read_form(text)
    text = form.text
    for date in reversed(written_dates(form)):
        label = form.label_of(date.start)
        if label and re.search(r"(?i)pr.nt|generat|fax|sent|run|출력", text[label.start : label.end]):
            clock = _THEN_CLOCK.match(text, date.end)
            end = clock.end() if clock else date.end
            text = text[: date.start] + " " * (end - date.start) + text[end:]
    # A fax line that was too badly read to be known as one.
    return _TIMED_LINE.sub(lambda line: " " * len(line[0]), text) if text[:1].strip() else text


def _details(pages: Sequence[str]) -> list[str]:
    """The first record number, birth date and name that are said to be a patient's."""
    identities = [read_identity(page) for page in pages]
    kinds = (
        (number_key(one.value) for page in identities for one in page.numbers if one.role == "patient"),
        (one.value for page in identities for one in page.dates if one.role == "patient"),
        (
            "".join(sorted(one.parts))
            for page in identities
            for one in page.names
            if one.role == "patient" and len(one.parts) > 1
        ),
    )
    return [detail for kind in kinds if (detail := next(kind, ""))]


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def _min_hashes(words: Sequence[str], count: int) -> list[int]:
    pairs = np.array([_hash(f"{one} {other}") for one, other in set(pairwise(["", *words, ""]))], np.int64)
    multipliers = np.array([_hash(str(at)) | 1 for at in range(count)], np.int64)
    return [int(least) for least in (pairs[:, None] * multipliers).min(0)]


@dataclass
class _Differences:
    letters: int = 0
    digits: int = 0
    lost: int = 0
    misread_letters: int = 0
    changed_digits: float = 0
    changed_words: int = 0
    added_words: int = 0


def _is_same_page(one: str, other: str) -> bool:
    if one == other:
        return True
    if one[MAX_CHARACTERS:] != other[MAX_CHARACTERS:] or _details_differ(one, other):
        return False
    lines, other_lines = _lines(one), _lines(other)
    both = (_differences(lines, other_lines), _differences(other_lines, lines))
    if any(side.lost > _MOST_LOST * (side.letters + side.digits + side.lost) for side in both):
        return False
    # How badly the letters were read says how many digits and words may differ by chance.
    noise = sum(side.misread_letters for side in both) / max(1, sum(side.letters for side in both))
    expected = noise * both[0].digits / 4
    if min(side.changed_digits for side in both) > 0.9 + expected + 2 * math.sqrt(expected):
        return False
    # A blot leaves nonsense in place of a word. A correction leaves another word, so both pages show it.
    words = min(side.changed_words for side in both) + max(side.added_words for side in both)
    return words <= 2 * noise**2 * both[0].letters


def _details_differ(one: str, other: str) -> bool:
    """Whether their visits or patients are further apart than a slip would put them."""
    letters = [word_key.__wrapped__("".join(_TOKEN.findall(read_form(text).text))) for text in (other, one)]
    for values in zip(_values(one), _values(other), strict=True):
        pairs = zip(values, reversed(values), letters, strict=True)
        sides = [Counter(_slips(value, others, text) for value in own) for own, others, text in pairs]
        is_far = any(side[2] for side in sides) and all(side[1] + side[2] for side in sides)
        if is_far or all(side[1] >= max(1, side[0]) + (side[0] == 1) for side in sides):
            return True
    return False


def _slips(value: str, others: set[str], text: str) -> int:
    """0, 1, or 2 for any more. Something like a short value stands on every page, so only other values count."""
    if value in text:
        return 0
    if len(value) < _SHORTEST_VALUE:
        return min((Levenshtein.distance(value, other, score_cutoff=1) for other in others), default=2)
    return 1 if fuzz.partial_ratio(value, text) > 99.9 - 100 / len(value) else 2


def _values(text: str) -> tuple[set[str], set[str]]:
    """What tells one visit from another, and what tells one patient from another."""
    form, identity = read_form(text), read_identity(text)
    dates = [one for one in written_dates(form) if one.kind != "unrelated" and (one.kind or one.start < _HEAD)]
    numbers = {one.start: one for one in reversed(identity.numbers) if one.role != "other" and one.start < _HEAD}
    visit = [form.text[one.start : one.end] for one in dates if one.kind != "birth"] + sorted(identity.codes)
    patient = [form.text[one.start : one.end] for one in dates if one.kind == "birth"]
    patient += [one.value for one in numbers.values() if one.role == "patient" or len(one.value) > 5]
    # A name with no label is the patient's if a number or a date stands beside it.
    beside = {form.text.rfind("\n", 0, start) for start in (*numbers, *(one.start for one in dates))}
    for name in identity.names:
        if name.role in ("patient", "likely") or (
            name.role == "unknown" and form.text.rfind("\n", 0, name.start) in beside
        ):
            patient += name.parts
    keys = [{word_key("".join(_TOKEN.findall(value))) for value in values} - {""} for values in (visit, patient)]
    return keys[0], keys[1]


def _lines(text: str) -> list[list[str]]:
    lines = (_TOKEN.findall(line) for line in text[:MAX_CHARACTERS].lower().splitlines())
    return [words[at : at + _LONGEST_LINE] for words in lines for at in range(0, len(words), _LONGEST_LINE)]


def _differences(lines: list[list[str]], other_lines: list[list[str]]) -> _Differences:
    """Each line is looked for anywhere, since two readings of a page need not give its lines in one order."""
    other = "".join(word for words in other_lines for word in words)
    found = _Differences()
    for words in lines:
        line = seen = "".join(words)
        if line not in other:
            place = fuzz.partial_ratio_alignment(line, other, score_cutoff=_FOUND)
            if not place:
                found.lost += len(line)
                found.added_words += sum(_tells(word) and _slips(word, set(), other) > 1 for word in words)
                continue
            seen = other[place.dest_start : place.dest_end]
        digits = sum(map(str.isdigit, line))
        found.digits += digits
        found.letters += len(line) - digits
        edits = [edit for edit in Levenshtein.editops(line, seen) if edit.src_pos < len(line)]
        edited = {edit.src_pos for edit in edits if edit.tag != "insert"}
        changed = [span for span in _word_spans(words) if len(edited.intersection(span)) > max(2, 0.45 * len(span))]
        # OCR makes nonsense of logos and signatures, so only a known word counts.
        found.changed_words += sum(is_clinical(line[span.start : span.stop]) for span in changed)
        dropped = {edit.src_pos for edit in edits if edit.tag == "delete"}
        found.added_words += sum(dropped.issuperset(span) and _tells(line[span.start : span.stop]) for span in changed)
        for tag, at, other_at in ((edit.tag, edit.src_pos, edit.dest_pos) for edit in edits):
            if tag == "replace" and line[at].isdigit() and seen[other_at].isdigit():
                found.changed_digits += (
                    _LOOKALIKE_COST if "".join(sorted(line[at] + seen[other_at])) in _LOOKALIKES else 1
                )
            elif not line[at].isdigit() and not any(at in span for span in changed):
                found.misread_letters += 1
    return found


def _tells(word: str) -> bool:
    return word in _NEGATIONS or (len(word) >= _SHORTEST_VALUE and is_clinical(word))


def _word_spans(words: list[str]) -> Iterator[range]:
    at = 0
    for word in words:
        yield range(at, at := at + len(word))
