"""What a person means by selecting words: without stray punctuation, and a number with its sign, limit and unit."""

import re

from chartsift.text.quantity_parser import find_quantities

CONTEXT = 120  # characters on each side of a number in which its unit is looked for
_PAIRS = {"(": ")", "[": "]", "{": "}", "“": "”", '"': '"'}
_LEADING = re.compile(r"(?:[\s;:•|]|[.,](?!\d))*")
_INITIALS = re.compile(r"(?<![^\W\d])(?:[^\W\d]\.){2}$")  # the end of "b.i.d."


def trim(text: str) -> tuple[int, int]:
    """The start and end of the text without the punctuation of the sentence around it. `HER2-` keeps its sign."""
    start, end = 0, len(text)
    while True:
        leading = _LEADING.match(text, start, end)
        start = leading.end() if leading else start
        kept = text[start:end]
        if len(kept) < 2:
            return (start, end) if kept else (0, len(text))
        first, last = kept[0], kept[-1]
        if last.isspace() or last in ",;:!|" or (last == "." and not _INITIALS.search(kept[-6:])):
            end -= 1
        elif first in _PAIRS and kept.find(_PAIRS[first], 1) in (-1, len(kept) - 1):
            start += 1
        elif any(last == close and opening not in kept[:-1] for opening, close in _PAIRS.items()):
            end -= 1
        else:
            return start, end


def quantity_at(text: str, start: int, end: int, wanted_unit: str) -> tuple[int, int, str]:
    """The selected number, whole, and how to write it: the first 2 of "2 x 2 x 1.1 cm" is "2 cm".

    A selection that is more than one quantity and its unit comes back as it is.
    """
    offset = max(start - CONTEXT, 0)
    nearby, start, end = text[offset : end + CONTEXT], start - offset, end - offset
    touched = (
        [part for part in mention.parts if part.start < end and start < part.end]
        for mention in find_quantities(nearby, wanted_unit)
    )
    fitting = [parts for parts in touched if parts and end <= parts[-1].unit_end]
    if not fitting:
        return offset + start, offset + end, nearby[start:end]
    # Of two readings, such as a minus sign or a bullet, the one that adds least to the selection.
    parts = min(fitting, key=lambda parts: max(parts[-1].end, end) - min(parts[0].start, start))
    first, final = min(start, parts[0].start), parts[-1]
    last = final.unit_end if end > final.end else final.end
    if not wanted_unit:
        return offset + first, offset + last, nearby[first:last]
    unit = "" if final.is_unit_inside else final.unit
    return offset + first, offset + last, f"{nearby[first : final.end]} {unit}".strip()
