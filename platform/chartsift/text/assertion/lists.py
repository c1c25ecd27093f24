"""Where the list under a lead such as "Negative for:" ends."""

import re

MAX_LENGTH = 2000
MAX_PLAIN_WORDS = 5
"""A longer line without a bullet is a sentence, and not an item."""

_MARKER = re.compile(r"([ \t]*)(?:(?P<number>\(?\d{1,2}[.)])|(?P<letter>\(?[A-Za-z][.)] )|(?P<box>[☐☑☒])|([^\w\s(]))?")
_END_IN_LINE = re.compile(r"(?<!\b\w)(?<!\b\d\d)\.(?!\S)|[^;,.]*:|$")


def list_end(text: str, start: int) -> int:
    """`start` is just after the lead's colon."""
    first, *lines = text[start : start + MAX_LENGTH].splitlines(keepends=True) or [""]
    if first.strip():
        stop = _END_IN_LINE.search(first)
        return start + (stop.start() if stop else 0)
    end = position = start + len(first)
    style = None
    for line in lines:
        position += len(line)
        if not line.strip():
            if style and not style[1]:
                break
            continue
        indent, marker = _style_of(line)
        style = style or (indent, marker)
        is_wrapped = style[1] and not marker and indent > style[0]
        is_plain_item = len(line.split()) <= MAX_PLAIN_WORDS and not (line.isupper() and not text[start:end].isupper())
        if ":" in line or not (is_wrapped or ((indent, marker) == style and (marker or is_plain_item))):
            break
        end = position
        if not marker and line.rstrip().endswith("."):
            break
    return end


def _style_of(line: str) -> tuple[int, str]:
    """Its indentation, and its bullet or kind of numbering."""
    found = _MARKER.match(line)
    assert found
    return len(found[1]), found.lastgroup or found[5] or ""
