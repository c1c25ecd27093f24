"""Words that a hyphen breaks across lines.

The text cannot tell "pneu-monia" from "non-small" there, so both the whole word and its parts are looked at.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence

from chartsift.text.assertion.triggers import lexicon
from chartsift.text.tokens import WORD

# Some OCR programs write ¬ for a hyphen at the end of a line.
LINE_END_HYPHEN = re.compile("[-\u2010\u2011\u00ad¬][ \t]*+[\r\n\f]\\s*+")
_WORD = re.compile(f"({WORD.pattern})")

Matches = Sequence[re.Match[str]]
"""A text's words. The first group of each is its letters."""


def broken_words(text: str, words: Matches) -> list[range]:
    """For each, the positions of its parts among the words."""
    broken: list[range] = []
    for line_end in LINE_END_HYPHEN.finditer(text):
        after = bisect_left(words, line_end.end(), key=re.Match.start)
        if 0 < after < len(words) and _continues(words[after - 1], line_end, words[after]):
            first = broken.pop().start if broken and broken[-1].stop == after else after - 1
            broken.append(range(first, after + 1))
    return broken


def whole_word(words: Matches, parts: range) -> str:
    return "".join(_letters(words[place]) for place in parts)


def dehyphenate(text: str) -> tuple[str, dict[int, int]]:
    """The text with each broken word on one line, and padded with spaces so that no other word moves.

    Also maps where each joined word now ends to where it ends in the original.
    """
    words = list(_WORD.finditer(text)) if LINE_END_HYPHEN.search(text) else []
    pieces, ends, done = [], {}, 0
    for parts in broken_words(text, words):
        start, end, whole = words[parts[0]].start(), words[parts[-1]].end(), whole_word(words, parts)
        # A real hyphen joins a trigger to a word: "non-invasive", "tumor-free". A line break may split one: "with-out".
        has_trigger = words[parts[0]][1].lower() == "non" or words[parts[-1]][1].lower() in lexicon().words
        if has_trigger and whole.lower() not in lexicon().words:
            joined = LINE_END_HYPHEN.sub(lambda line_end: " " * len(line_end[0]), text[start:end])
        else:
            joined, ends[start + len(whole)] = whole.ljust(end - start), end
        pieces += [text[done:start], joined]
        done = end
    return "".join([*pieces, text[done:]]), ends


def _continues(before: re.Match[str], line_end: re.Match[str], after: re.Match[str]) -> bool:
    """Not a range of numbers, a dash, or a minus sign before a new sentence."""
    first, second = _letters(before), _letters(after)
    touches = before.start() + len(first) == line_end.start() and after.start() == line_end.end()
    return touches and first[-1].isalpha() and (second[0].islower() or (first.isupper() and second.isupper()))


def _letters(word: re.Match[str]) -> str:
    return word[1].rstrip("\u00ad")
