"""The viewer's search within one document."""

import re
from itertools import islice

from chartsift.apps.documents.models import Document
from chartsift.apps.documents.text import ReadingSpan, texts_of
from chartsift.text.folding import accent_pattern, fold

MOST_MATCHES = 1000


def find_matches(document: Document, words: str) -> list[ReadingSpan]:
    """Matches of the phrase, ignoring case, accents and line breaks. If there are none, matches of its words."""
    pages = texts_of([document.pk])[document.pk].pages
    each = [f"(?:{accent_pattern(fold(word))}|{re.escape(word)})" for word in words.split()]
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
