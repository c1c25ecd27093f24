"""The words of an HTML report. Nothing in it is run or fetched."""

import re
from html import unescape

from chartsift.apps.documents.reading.pages import Text

SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_BLOCKS = {"p", "div", "br", "li", "tr", "table", "pre", "section", "dt", "dd", "hr", *(f"h{n}" for n in range(1, 7))}
_UNSEEN = {"script", "style", "title", "del"}
# The standard library's parser takes minutes over a page of tags that are not closed.
_PIECE = re.compile(r"<!--.*?(?:-->|\Z)|<[!?][^<>]*+>|<(/?)([a-zA-Z][\w:-]*+)([^<>]*+)>|([^<]++|<)", re.DOTALL)


def html_text(html: str) -> Text:
    pieces: list[str] = []
    inside: set[str] = set()
    for piece in _PIECE.finditer(html):
        closes, tag, rest, words = piece.groups("")
        if tag := tag.lower():
            (inside.discard if closes or rest.endswith("/") else inside.add)(tag)
            pieces.append("\n" if tag in _BLOCKS else "\t" if tag in ("td", "th") and not closes else "")
        elif not inside & _UNSEEN:
            # Python refuses to convert a number of thousands of digits, and no character has one so long.
            words = unescape(re.sub(r"&#\d{99,}", "\ufffd", words if "pre" in inside else re.sub(r"\s+", " ", words)))
            pieces.append(words.translate(SUPERSCRIPT) if "sup" in inside else words)
    return Text("\n".join(filter(None, map(str.strip, "".join(pieces).split("\n")))))
