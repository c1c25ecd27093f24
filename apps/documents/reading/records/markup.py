"""The words of an HTML report. Nothing in it is run or fetched."""

import re
from html.parser import HTMLParser

_BLOCKS = {"p", "div", "br", "li", "tr", "table", "pre", "section", "dt", "dd", "hr", *(f"h{n}" for n in range(1, 7))}
_UNSEEN = {"script", "style", "title", "del"}
SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.inside: set[str] = set()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.inside.add(tag)
        self.pieces.append("\n" if tag in _BLOCKS else "\t" if tag in ("td", "th") else "")

    def handle_endtag(self, tag: str) -> None:
        self.inside.discard(tag)
        self.pieces.append("\n" if tag in _BLOCKS else "")

    def handle_data(self, data: str) -> None:
        if not self.inside & _UNSEEN:
            words = data if "pre" in self.inside else re.sub(r"\s+", " ", data)
            self.pieces.append(words.translate(SUPERSCRIPT) if "sup" in self.inside else words)


def html_text(html: str) -> str:
    parser = _Words()
    parser.feed(html.replace("<![", "<! ["))  # The parser gives up on a marked section that it does not know.
    parser.close()
    return "\n".join(filter(None, map(str.strip, "".join(parser.pieces).split("\n"))))
