"""The features of a single page, before it is compared with its neighbours."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from chartsift.linkage.page_text.dates import labelled_dates
from chartsift.linkage.page_text.identifiers import find_identifiers, number_key
from chartsift.linkage.page_text.labels import label_page
from chartsift.linkage.splitting.cover_sheets import cover_features
from chartsift.linkage.splitting.page_appearance import PageAppearance, measure_appearance
from chartsift.linkage.splitting.page_numbers import PageNumber, page_number
from chartsift.text.names import ocr_name_key
from chartsift.text.ocr_confusions import lookalike_pattern

Features = Mapping[str, float]

_HEAD, _HEAD_OF_WORDS, _OPENING = 6, 4, 22  # lines
_TITLES = """
    report summary memorandum memo letter correspondence referral requisition request consultation consult note results
    prescription authorization authorisation consent form invoice statement notice certificate application agreement
"""
_CLOSINGS = """
    sincerely truly faithfully regards cordially respectfully best_wishes electronically_signed signed_by dictated_by
    verified_by authorised_by end_of_report end_of_document
"""
_ANNEXES = "table figure fig appendix attachment exhibit annex addendum references"
_PLACES = "street avenue ave road boulevard blvd drive suite box plaza telephone tel phone fax www"
_BODIES = """
    hospital clinic center centre laboratory laboratories university department institute associates practice company
    corporation inc ltd llc division services health
"""
_MEMO_LINE = re.compile(rf"(?:^|\t)({lookalike_pattern('to from subject re date attn')}) ?(?:[:;]|\t)", re.M)
_IN_OPENING = {
    "greeting": rf"^\W{{0,2}}(?:{lookalike_pattern('dear gentlemen to_whom_it_may sehr_geehrte')}|Hi |Hello )",
    "address": r"\b[A-Z][A-Za-z.]{1,14},? {1,2}\d{5}(?:-\d{4})?\b|\b[A-Z]{1,2}\d\d? ?\d[A-Z]{2}\b",
}
_IN_HEAD = {
    "title": rf"^(?=[^\n]{{0,50}}$)[^\n:]*?\b(?=[A-Z]){lookalike_pattern(_TITLES)}\b"
    "|보고서|결과지|의뢰서|소견서|진단서|기록지",
    "letterhead": rf"\b(?=[A-Zw]){lookalike_pattern(_PLACES)}\b|\(\d{{3}}\) ?\d{{3}}-\d{{4}}",
    "institution": rf"\b(?=[A-Z]){lookalike_pattern(_BODIES)}\b|병원|의원",
    "continued": rf"\b{lookalike_pattern('continued continuation')}\b|\b(?i:cont'?d|cont\.?\))|계속",
    "annex": rf"^\W*(?:{lookalike_pattern(_ANNEXES)})\b",
}
_IN_END = {
    "signed": rf"(?:^|\t)[^\n\t]{{0,14}}{lookalike_pattern(_CLOSINGS)}|^\W*(?i:cc|encl?s?|enclosures?|attachments?)\b",
    "to be continued": rf"\b{lookalike_pattern('continued')}(?: on|\W*(?:\n.*){{0,2}}\Z)|\(over\)|(?i:see next page)",
}
_PATTERNS = [
    (lines, name, re.compile(source, re.M))
    for lines, table in ((slice(_OPENING), _IN_OPENING), (slice(_HEAD), _IN_HEAD), (slice(-16, None), _IN_END))
    for name, source in table.items()
]
_WORD = re.compile(r"[^\W\d_]{3,}|[가-힣]{2}")
_SERIAL = re.compile(r"(?<![\d-])(?:\d{4,5}\s{1,2})?\d{4,12}(?![\d-])")
_LEFT_BLANK = re.compile(lookalike_pattern("intentionally_left_blank left_blank_intentionally intentionally_blank"))
_MEASURE = re.compile(r"\d[.,]\d|\d ?(?:%|(?!of)[a-zA-Zµ]{1,2}\b)|\b[A-OQ-Z][A-Za-z]?:? \d")  # "K 6.8", "40 mg"
_PROSE_WORDS, _FEW_WORDS = 7, 12
_SPECKS = 0.002  # the share of a blank page that may be ink


@dataclass(frozen=True)
class FaxPageInput:
    text: str
    words: Sequence[Sequence[float]] = ()
    """Each is its start, end, left, top, right, bottom and confidence."""
    image: Callable[[], bytes] | None = None


@dataclass(frozen=True)
class PageFeatures:
    own: dict[str, float]
    """The features that need no other page."""
    words: Counter[str]
    head: str
    foot: str
    number: PageNumber | None
    fax_pages: tuple[int, ...]
    serials: frozenset[str]
    """Long numbers near an edge, such as a stamp that counts sheets."""
    details: dict[str, frozenset[str]]
    appearance: PageAppearance | None
    ink: np.ndarray | None


def page_features(page_input: FaxPageInput, ink: np.ndarray | None) -> PageFeatures:
    form, identity = label_page(page_input.text), find_identifiers(page_input.text)
    lines = [line.strip() for line in form.text.splitlines() if line.strip()]
    worded = [line for line in lines if _WORD.search(line)]
    words = Counter(map(ocr_name_key, _WORD.findall(form.text)))
    appearance, number = measure_appearance(form.text, page_input.words), page_number(lines)
    opening = "\n".join(worded[:_OPENING])
    opening_end = form.text.find(worded[:_OPENING][-1]) if worded else 0
    dates = labelled_dates(form)
    plain_dates = [date for date in dates if date.kind in ("", "date")]
    prose = [at for at, line in enumerate(worded) if _is_prose(line)]
    own = {name: float(bool(pattern.search("\n".join(worded[part])))) for part, name, pattern in _PATTERNS}
    own["to be continued"] *= not (own["continued"] and len(worded) <= _HEAD)
    is_bare = not words and len(form.text.split()) < 4 and (ink is None or ink[2:-2, 2:-2].mean() < _SPECKS)
    is_bare &= not _MEASURE.search(form.text)
    own |= {
        "blank": is_bare or (words.total() < _FEW_WORDS and bool(_LEFT_BLANK.search(form.text))),
        "hardly any words": words.total() < 20,
        "memo heading": len({word.lower() for word in _MEMO_LINE.findall(opening)}) >= 2,
        "dated": any(date.start < opening_end and _ends_cell(form.text, date.start, date.end) for date in plain_dates),
        "starts in prose": bool(prose) and prose[0] <= 1,
        "prose soon": bool(prose) and prose[0] <= 4,
        "starts mid-sentence": bool(prose) and prose[0] <= 4 and worded[prose[0]][0].islower(),
        "starts mid-list": any(re.match(r"\(?(?:[2-9]|1\d|[b-h]|I{2,3}|IV)[.)]\s", line) for line in worded[:2]),
        "ends mid-sentence": bool(prose) and prose[-1] >= len(worded) - 3 and worded[prose[-1]][-1].isalpha(),
    }
    if appearance:
        own["large heading"] = min(1, max(0, appearance.heading - 1.2) * 2)
        own["centred heading"] = min(1, appearance.centred / 3)
        own["starts low"] = min(1, max(0, appearance.top - 0.15) * 6)
        own["ends early"] = min(1, max(0, 0.75 - appearance.bottom) * 4)
    if ink is not None:
        own["heavy ink at the top"] = min(1, max(0, float(ink[1:7, 1:-1].max()) - 0.2) * 5)
        # In thousandths, and only where the heading words are all of the page's text. See `BlankPageModel`.
        is_all_head = len(form.text.split()) < _FEW_WORDS and len(lines) <= _HEAD_OF_WORDS
        is_all_head &= len(re.findall(r"\d+", form.text)) <= (1 + bool(number.total) if number else 0)
        own["ink"] = is_all_head * max(0.1, 1000 * float(ink[2:-2, 2:-2].mean()))
    own |= {f"cover: {name}": value for name, value in cover_features(page_input.text).items()}
    own |= {f"head: {word}": 1 for word in map(ocr_name_key, _WORD.findall(" ".join(worded[:_HEAD_OF_WORDS]))[:30])}
    numbers, births, names = identity.of_patient()
    services = (date for date in dates if date.kind == "service")
    details = {
        "record number": set(numbers),
        "birth date": set(births),
        "name": set(map(" ".join, names)),
        "order number": set(map(number_key, identity.codes)),
        "date of service": {date.spelling for date in services if form.text[date.start - 3 : date.start] != "on "},
        "date": {date.spelling for date in dates if date.start < opening_end and date.kind != "birth"},
    }
    edges = "\n".join([*lines[:3], *lines[-6:]])
    return PageFeatures(
        own={name: float(value) for name, value in own.items() if value},
        words=words,
        head=ocr_name_key.__wrapped__(" ".join(worded[:3])[:200]),
        foot=ocr_name_key.__wrapped__(" ".join(worded[-2:])[-200:]),
        number=number,
        fax_pages=form.fax_pages,
        serials=frozenset(list(dict.fromkeys("".join(one.split()) for one in _SERIAL.findall(edges)))[-12:]),
        details={name: frozenset(sorted(values)[:20]) for name, values in details.items()},
        appearance=appearance,
        ink=ink,
    )


def _is_prose(line: str) -> bool:
    words = line.split()
    return len(words) >= _PROSE_WORDS and sum(map(str.islower, words)) > len(words) / 2


def _ends_cell(text: str, start: int, end: int) -> bool:
    before = re.split(r"[\n\t]", text[max(0, start - 30) : start])[-1]
    return len(before) < 12 and bool(re.match(r"[ .]*(?:[\n\t]|\Z)", text[end : end + 6]))
