"""Tables and tick boxes on synthetic scans and faxes, beside img2table and RapidTable.

    python -m benchmarks.page_structure --peer-python /tmp/peers/bin/python

A row is right if it has the true cells in the true columns. Cells are compared loosely, so that a misread letter does
not count against the table's structure. The peers get ChartSift's words, so only their own time is theirs.
"""

import re

from rapidfuzz import fuzz


def is_same_cell(found: str, wanted: str) -> bool:
    found = re.sub(r"^[x×✓√]$", "X", re.sub("[–—−]", "-", found.strip()))
    return fuzz.ratio(found.replace(" ", ""), wanted.replace(" ", "")) >= (85 if len(wanted) > 12 else 60)


def right_rows(found: list[list[str]], wanted: list[list[str]]) -> int:
    return sum(any(len(one) == len(row) and all(map(is_same_cell, one, row)) for one in found) for row in wanted)


def is_chosen(option: str, text: str) -> bool | None:
    question, _, answer = option.rpartition(" ")
    if answer in ("Yes", "No"):
        found = re.search(rf"{question}[^\n]*?([☐☑☒]) ?{answer}", text, re.IGNORECASE)
    else:
        found = re.search(rf"([☐☑☒]) ?{option}", text, re.IGNORECASE)
    return found and found[1] != "☐"
