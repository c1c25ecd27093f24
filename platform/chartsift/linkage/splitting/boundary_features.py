"""Features for finding document boundaries: a page's own, the previous page's, and their similarity.

A page is compared with the last page before it that is not blank. A blank page stays with the document before it.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
from PIL import UnidentifiedImageError
from rapidfuzz import fuzz

from chartsift.linkage.splitting.cover_sheets import COVER_WEIGHTS
from chartsift.linkage.splitting.page_appearance import PageAppearance, ink_map
from chartsift.linkage.splitting.page_features import FaxPageInput, PageFeatures, page_features

_OF_THE_PAGE_BEFORE = ("signed", "to be continued", "ends mid-sentence", "ends early", "hardly any words")
_DECODERS, _BATCH_SIZE = 4, 64
_LOOK_BACK = 3  # pages, since OCR misses many a stamp


def fax_features(inputs: Iterable[FaxPageInput]) -> list[dict[str, float]]:
    """The features of each page of one fax, in order."""
    pages, rest = list[PageFeatures](), iter(inputs)
    # Fetching and decoding the images is two thirds of the work, and needs no interpreter lock.
    with ThreadPoolExecutor(_DECODERS) as pool:
        while batch := list(islice(rest, _BATCH_SIZE)):
            pages += map(page_features, batch, pool.map(_ink, batch))
    return compare_pages(pages)


def _ink(page_input: FaxPageInput) -> np.ndarray | None:
    """A page whose image is damaged is judged by its text."""
    try:
        return ink_map(page_input.image()) if page_input.image else None
    except UnidentifiedImageError:
        return None


def compare_pages(pages: Sequence[PageFeatures]) -> list[dict[str, float]]:
    spread = Counter(word for page in pages for word in page.words)
    rarity = {word: math.log((len(pages) + 10) / count) * min(1, len(word) / 6) for word, count in spread.items()}
    found, earlier = [], list[tuple[int, PageFeatures]]()
    for position, page in enumerate(pages, 1):
        features = dict(page.own) | {"always": 1.0, "first": float(position == 1)}
        if "blank" not in page.own:
            if earlier:
                before = earlier[-1][1]
                features |= {f"before: {name}": before.own.get(name, 0) for name in _OF_THE_PAGE_BEFORE}
                features |= dict(_covers(page, before)) | dict(_numbers(page, before, position, len(pages)))
                features |= dict(_serials(page, position, earlier[-_LOOK_BACK:])) | dict(_details(page, before))
                features |= dict(_similarity(page, before, rarity))
                features |= dict(_next_number(page, pages[position : position + 1], position + 1, len(pages)))
            earlier.append((position, page))
        found.append({name: round(float(value), 3) for name, value in features.items() if value})
    return found


def _covers(page: PageFeatures, before: PageFeatures) -> Iterator[tuple[str, float]]:
    for name, one in (("cover sheet", page), ("before: cover sheet", before)):
        yield name, sum(weight * one.own.get(f"cover: {feature}", 0) for feature, weight in COVER_WEIGHTS.items()) > 0


def _numbers(page: PageFeatures, before: PageFeatures, position: int, count: int) -> Iterator[tuple[str, float]]:
    own, last = page.number, before.number
    # Fax software may stamp "Page 4 of 12" with no more to know it by.
    if own and (own.number, own.total) == (position, count):
        yield "counts the whole fax", 1
        own = None
    follows = bool(own and last and own.number == last.number + 1)
    if own and own.is_stated:
        yield "page 1" if own.number == 1 else "later page", 1
    elif own:
        yield "bare page number", own.number == 2 or follows
    yield "page number follows", follows
    if last and last.total and (last.number, last.total) != (position - 1, count):
        yield "before: last page" if last.number == last.total else "before: not the last page", 1
    if own and last and own.total and last.total:
        yield "another page count", own.total != last.total
    # The header of an earlier fax that was forwarded inside this one.
    old, old_before = set(page.fax_pages) - {position}, set(before.fax_pages) - {position - 1}
    yield "earlier fax goes on", any(number - 1 in old_before for number in old)
    yield "earlier fax starts or ends", bool(old) != bool(old_before)


def _next_number(
    page: PageFeatures, following: Sequence[PageFeatures], position: int, count: int
) -> Iterator[tuple[str, float]]:
    """A first page seldom has a number, but the second does."""
    own = following[0].number if following else None
    if own and own.is_stated and own.number > 1 and (own.number, own.total) != (position, count):
        yield "next: page 2" if own.number == 2 else "next: later page", not (page.number and page.number.is_stated)


def _serials(
    page: PageFeatures, position: int, earlier: Sequence[tuple[int, PageFeatures]]
) -> Iterator[tuple[str, float]]:
    steps = [
        (int(own[-4:]) - int(other[-4:]), position - at, fuzz.ratio(own[:-2], other[:-2]), min(len(own), len(other)))
        for at, before in earlier
        for other in before.serials
        for own in page.serials
        if len(own) > 4 or not own.startswith(("19", "20"))
    ]
    follows = any(step == gap for step, gap, _, _ in steps)
    is_near = any(
        0 < abs(step) < 60 and similarity > 80 and length > 6 for step, gap, similarity, length in steps if gap == 1
    )
    yield "serial number follows", follows
    yield "serial number is near", is_near and not follows
    is_stamped = all(any(len(serial) > 6 for serial in one.serials) for one in (page, earlier[-1][1]))
    is_like = any(similarity > 70 and length > 6 for _, gap, similarity, length in steps if gap == 1)
    yield "another serial number", is_stamped and not (follows or is_like)


def _details(page: PageFeatures, before: PageFeatures) -> Iterator[tuple[str, float]]:
    for name, values in page.details.items():
        if values and before.details[name]:
            similarity = max(fuzz.ratio(one, other) for one in values for other in before.details[name])
            # One character may be misread, but two dates or orders are often one character apart.
            yield f"same {name}", similarity == 100 or (name == "name" and similarity > 88)
            yield f"another {name}", 1 if similarity < 80 else 0.4 * (similarity < 100)
    has_service_date = bool(page.details["date of service"])
    yield "gives a date of service anew", has_service_date and not before.details["date of service"]
    if any(page.details[name] for name in ("record number", "birth date")):
        yield "names a patient anew", not any(before.details[name] for name in ("record number", "birth date", "name"))


def _similarity(page: PageFeatures, before: PageFeatures, rarity: dict[str, float]) -> Iterator[tuple[str, float]]:
    sizes = [math.sqrt(sum(rarity[word] ** 2 for word in one.words)) for one in (page, before)]
    shared = sum(rarity[word] ** 2 for word in page.words if word in before.words)
    if min(len(page.words), len(before.words)) >= 10:
        cosine = shared / (sizes[0] * sizes[1])
        yield "shared words", min(1, cosine / 0.2)
        yield "no shared words", max(0, 1 - cosine / 0.06)
    yield "same head", max(0, fuzz.ratio(page.head, before.head) - 55) / 45
    yield "same foot", max(0, fuzz.ratio(page.foot, before.foot) - 55) / 45
    if page.appearance and before.appearance:
        yield from _layouts(page.appearance, before.appearance)
    if page.ink is not None and before.ink is not None:
        yield "other ink", min(1, float(np.abs(_edges(page.ink) - _edges(before.ink)).mean()) * 20)


def _layouts(appearance: PageAppearance, before: PageAppearance) -> Iterator[tuple[str, float]]:
    yield "same margins", max(0, 1 - (abs(appearance.left - before.left) + abs(appearance.right - before.right)) / 0.06)
    change = abs(math.log(appearance.letter_width / before.letter_width))
    yield "same print", max(0, 1 - change / 0.05)
    yield "other print", min(1, change / 0.25)
    if appearance.line_step and before.line_step:
        yield "same spacing", max(0, 1 - abs(math.log(appearance.line_step / before.line_step)) / 0.04)


def _edges(ink: np.ndarray) -> np.ndarray:
    """Where a copier leaves its shadows, and a binder its holes."""
    return np.concatenate([ink[-1], ink[:, 0], ink[:, -1]])
