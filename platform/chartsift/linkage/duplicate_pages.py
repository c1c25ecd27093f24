"""Finds pages that were faxed before, although their pixels, fax headers and OCR errors differ.

Faxes that share a `signature` key are compared page by page. Two pages match if they are about the same patient and
visit and share most of their words. `page_differences` then says whether their content is the same.
"""

import re
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain, cycle, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, Levenshtein

from chartsift.linkage.page_differences import compared_words, differences, without_stamps
from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.identifiers import MAX_PAGES, find_identifiers
from chartsift.linkage.page_text.labels import label_page
from chartsift.linkage.splitting.cover_sheets import cover_odds, is_cover
from chartsift.text.names import ocr_name_key

_TOKEN = re.compile(r"[^\W_]{1,24}")
_MIN_WORDS = 8  # A page with fewer has no content.
_KEYS_FOR_A_DETAIL, _PLAIN_KEYS = 8, 24
_SHARED_WORDS = 0.5  # the least share, for two pages to match
_MIN_FUZZY_LENGTH = 6
_MAY_BE_COVER = -3.0  # log odds
_HEAD = 400  # characters
_PAGES_AROUND = 30


class PageMatch(NamedTuple):
    place: int  # in the other fax, from 0
    is_same: bool


def signature(texts: Sequence[str]) -> list[int]:
    """MinHash keys, of which a duplicate shares at least one. They are stored, so a change here invalidates old ones.

    Each key includes a patient identifier, so that copies of a standard form for other patients share none. A fax with
    fewer than two identifiers gets more keys, which use its dates instead.
    """
    pages = _content(texts[:MAX_PAGES])
    if not pages:
        return []
    words = [word for page in pages for word in _TOKEN.findall(page)]
    by_words = _min_hashes([ocr_name_key(word) for word in words], 2 * _PLAIN_KEYS)
    by_numbers = _min_hashes([word for word in words if word.isdigit()], _KEYS_FOR_A_DETAIL // 2)
    details = _details(pages)
    samples = [*by_words[: _KEYS_FOR_A_DETAIL // 2], *by_numbers]
    keys = [f"{detail} {sample}" for detail in details for sample in samples]
    if len(details) < 2:
        dates = [one.spelling for page in pages for one in labelled_dates(label_page(page)) if one.days()]
        salts = cycle(list(dict.fromkeys(dates))[:3] or [""])
        keys += [f"{next(salts)} {one} {other}" for one, other in zip(by_words[::2], by_words[1::2], strict=True)]
    return sorted(set(map(_hash, keys)))


def lookup_keys(texts: Sequence[str]) -> list[int]:
    """The signature, plus that of the first page alone, which is all that an interrupted transmission may share."""
    return sorted({*signature(texts), *signature(_content(texts[:MAX_PAGES])[:1])})


def match_pages(texts: Sequence[str], others: Sequence[str]) -> dict[int, PageMatch]:
    """By a page's index, its likeliest copy in the other fax. Pages may have come in another order."""
    free = {place: [word.key for word in compared_words(text)] for place, text in enumerate(others)}
    found, expected = {}, 0
    for index, text in enumerate(texts):
        if not (words := [word.key for word in compared_words(text)]):
            continue
        near = (place for place in range(expected - _PAGES_AROUND, expected + _PAGES_AROUND) if place in free)
        shares = {place: Indel.normalized_similarity(words, free[place]) for place in near}
        for place in sorted(shares, key=lambda place: (-shares[place], abs(place - expected))):
            if shares[place] < _SHARED_WORDS:
                break
            is_same = not differences(text, others[place])
            if is_same or not _details_differ(without_stamps(text), without_stamps(others[place])):
                found[index], expected = PageMatch(place, is_same), place + 1
                del free[place]
                break
    return found


def is_repeat(texts: Sequence[str], earlier: Sequence[str]) -> bool:
    """Whether each page with words, other than a cover sheet, has the same text as a page of the earlier fax."""
    pages = [text for text in texts if compared_words(text) and not is_cover(text)]
    same = sum(match.is_same for match in match_pages(pages, earlier).values())
    return same == len(pages) and bool(_content(texts[:MAX_PAGES]))


def _content(texts: Sequence[str]) -> list[str]:
    """The pages with content, without cover sheets, fax headers and print times."""
    pages = [text for text in texts if len(label_page(text).text.split()) >= _MIN_WORDS and not is_cover(text)]
    has_cover = len(pages) > 1 and pages[0] == texts[0] and cover_odds(texts[0]) > _MAY_BE_COVER
    return list(map(without_stamps, pages[has_cover:]))


def _details(pages: Sequence[str]) -> list[str]:
    """The first record number, birth date and name that are said to be a patient's."""
    numbers, births, names = zip(*(find_identifiers(page).of_patient() for page in pages), strict=True)
    kinds = chain(*numbers), chain(*births), map("".join, chain(*names))
    return [detail for kind in kinds if (detail := next(kind, ""))]


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def _min_hashes(words: Sequence[str], count: int) -> list[int]:
    pairs = np.array([_hash(f"{one} {other}") for one, other in set(pairwise(["", *words, ""]))], np.int64)
    multipliers = np.array([_hash(str(at)) | 1 for at in range(count)], np.int64)
    return [int(least) for least in (pairs[:, None] * multipliers).min(0)]


def _details_differ(one: str, other: str) -> bool:
    """Whether their visit or patient identifiers differ by more than OCR errors would explain."""
    letters = [ocr_name_key.__wrapped__("".join(_TOKEN.findall(label_page(text).text))) for text in (other, one)]
    for values in zip(_values(one), _values(other), strict=True):
        pairs = zip(values, reversed(values), letters, strict=True)
        sides = [Counter(_edits(value, others, text) for value in own) for own, others, text in pairs]
        is_far = any(side[2] for side in sides) and all(side[1] + side[2] for side in sides)
        if is_far or all(side[1] >= max(1, side[0]) + (side[0] == 1) for side in sides):
            return True
    return False


def _edits(value: str, others: set[str], text: str) -> int:
    """The edit distance, capped at 2. A short value nearly matches any page, so only `others` count for it."""
    if value in text:
        return 0
    if len(value) < _MIN_FUZZY_LENGTH:
        return min((Levenshtein.distance(value, other, score_cutoff=1) for other in others), default=2)
    return 1 if fuzz.partial_ratio(value, text) > 99.9 - 100 / len(value) else 2


def _values(text: str) -> tuple[set[str], set[str]]:
    """What tells one visit from another, and what tells one patient from another."""
    form, identity = label_page(text), find_identifiers(text)
    dates = [one for one in labelled_dates(form) if one.kind != "unrelated" and (one.kind or one.start < _HEAD)]
    numbers = {one.start: one for one in reversed(identity.numbers) if one.role != "other" and one.start < _HEAD}
    visit = [form.text[one.start : one.end] for one in dates if one.kind != "birth"] + sorted(identity.codes)
    patient = [form.text[one.start : one.end] for one in dates if one.kind == "birth"]
    patient += [one.value for one in numbers.values() if one.role == "patient" or len(one.value) > 5]
    # A name with no label is the patient's if a number or a date stands beside it.
    beside = {form.text.rfind("\n", 0, start) for start in (*numbers, *(one.start for one in dates))}
    for name in identity.names:
        is_beside = name.role == "unknown" and form.text.rfind("\n", 0, name.start) in beside
        if is_beside or name.role in ("patient", "likely"):
            patient += name.parts
    keys = [{ocr_name_key("".join(_TOKEN.findall(value))) for value in values} - {""} for values in (visit, patient)]
    return keys[0], keys[1]
