"""Features and prior weights for detecting fax cover sheets."""

import re

from chartsift.linkage.page_text.labels import label_page
from chartsift.text.ocr_confusions import lookalike_pattern

_TITLES = """
    cover_sheet cover_page fax_cover facsimile_cover fax_transmi facsimile_transmi fax_message facsimile_message
    telecopy_transmi telecopier_transmi transmittal_sheet
"""
_COUNTS = "number_of_pages no_of_pages total_pages pages_including including_cover including_this pages_to_follow"
_NOTICES = "intended_recipient in_error intended_only not_receive_all"
_MARKS = {
    "cover title": rf"{lookalike_pattern(_TITLES)}|^\W*{lookalike_pattern('fax facsimile telefax')}\W*$"
    r"|팩스 ?(?:표지|송부|전송)",
    "counts its pages": rf"{lookalike_pattern(_COUNTS)}|\b{lookalike_pattern('pages')} ?[:(]|매 ?수 ?:",
    "says to whom": rf"(?:^|\t)(?:{lookalike_pattern('to attn attention recipient deliver_to')}|수 ?신) ?[:;]",
    "says from whom": rf"(?:^|\t)(?:{lookalike_pattern('from sender')}|발 ?신) ?[:;]",
    "fax number": rf"\b{lookalike_pattern('fax facsimile')}[^\n\d]{{0,12}}\d{{2}}",
    "notice": lookalike_pattern(_NOTICES),
}
_PATTERNS = {name: re.compile(source, re.MULTILINE) for name, source in _MARKS.items()}
_SHORT, _LONG = 120, 260  # words

# Log odds, before anyone has answered.
COVER_WEIGHTS = {
    "always": -7.0,
    "cover title": 4.5,
    "counts its pages": 3.5,
    "says to whom": 1.2,
    "says from whom": 1.2,
    "fax number": 0.7,
    "notice": 1.0,
    "few words": 1.0,
    "many words": -2.5,
    "clinical dates": -2.5,
}


def cover_features(text: str) -> dict[str, float]:
    form = label_page(text)
    words = len(form.text.split())
    features = {name: bool(pattern.search(form.text, 0, 4000)) for name, pattern in _PATTERNS.items()}
    features |= {"always": True, "few words": words < _SHORT, "many words": words > _LONG}
    features["clinical dates"] = any(one.kind == "service" and form.text[one.end :][:1] == ":" for one in form.labels)
    return {name: 1.0 for name, holds in features.items() if holds}


def cover_odds(text: str) -> float:
    """The log odds from the prior weights alone."""
    return sum(COVER_WEIGHTS[name] for name in cover_features(text))


def is_cover(text: str) -> bool:
    return cover_odds(text) > 0
