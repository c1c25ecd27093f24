"""Finds words in one document."""

import re
import unicodedata
from itertools import islice

from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import ReadingSpan, texts_of

MOST_MATCHES = 1000


def find_matches(document: Document, words: str) -> list[ReadingSpan]:
    """The phrase, in any letter case and across lines. Where it stands nowhere, each of its words."""
    pages = texts_of([document.pk])[document.pk].pages
    each = [_either_form(word) for word in words.split()]
    if not each:
        return []
    for pattern in dict.fromkeys((r"\s+".join(each), rf"\b(?:{'|'.join(each)})")):
        compiled = re.compile(pattern, re.IGNORECASE)
        spans = (
            ReadingSpan(page.reading_id, *match.span()) for page in pages for match in compiled.finditer(page.text)
        )
        if found := list(islice(spans, MOST_MATCHES)):
            return found
    return []


def _either_form(word: str) -> str:
    """An accent or a Hangul syllable may be one code point or several."""
    forms = dict.fromkeys((word, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)))
    return f"(?:{'|'.join(map(re.escape, forms))})"
