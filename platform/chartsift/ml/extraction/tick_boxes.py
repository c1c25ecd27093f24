"""Which words of a text belong to a ticked or an empty box."""

import re
from itertools import groupby, pairwise

import numpy as np

from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text

TICKED, EMPTY = 1, -1
_BOX = re.compile(
    r"(?P<ticked>[☑☒⊠🗹🗷]|[(\[] ?[xX✓✔✗] ?[)\]]|_+ ?[xX✓✔] ?_+)|(?P<empty>[☐□❏❑◻◯]|\[[ _]{0,3}\]|\([ _]{1,3}\))"
    r"|(?P<filled>[■◼●◉✓✔])|(?P<blank>○|(?<![\w])_{2,5}(?= ?[^\W_]))"
)
_BORDER = r"\t\n\r\f|:;"
_AFTER = re.compile(rf"[ \t]*(?:(?!  |\. )[^{_BORDER}]){{0,80}}")
_BEFORE = re.compile(rf"(?:(?!  )[^{_BORDER}]){{0,80}}[ \t]*\Z")
_LINE_END = re.compile(r"[ \t|.]*(?:[\r\n\f]|\Z)")


@cached_per_text
def ticks_of(words: TokenisedText) -> Array:
    """For each token: `TICKED`, `EMPTY` or 0."""
    text, ticks = words.item.text, np.zeros(len(words.tokens) + 1, np.int64)
    boxes = list(_BOX.finditer(text))
    kinds = {box.lastgroup for box in boxes}
    # A filled square or a blank is a box only beside boxes of the other state. Otherwise it is a bullet.
    bullets = {"filled"} - (kinds if kinds & {"empty", "blank"} else set())
    bullets |= {"blank"} - (kinds if kinds & {"ticked", "filled"} else set())
    boxes = [box for box in boxes if box.lastgroup not in bullets]
    for _, group in groupby(boxes, lambda box: words.line[words.covering(*box.span())[0]]):
        row = list(group)
        follow_their_words = _LINE_END.match(text, row[-1].end())
        edges = [(0, 0), *(box.span() for box in row), (len(text), 0)]
        for box, ((_, low), (start, end)), (high, _) in zip(row, pairwise(edges), edges[2:], strict=False):
            found = _BEFORE.search(text, max(low, start - 90), start) if follow_their_words else None
            if found := found or _AFTER.match(text, end, high):
                first, last = words.covering(*found.span())
                ticks[first : last + 1] = TICKED if box.lastgroup in ("ticked", "filled") else EMPTY
    return ticks[:-1]
