"""The line that a fax machine prints along the edge of each page. Its date and its count are not the document's."""

import re

EDGE_LINES = 3  # a page that was faxed on has a line from each machine

_CLOCK = re.compile(r"(?<![\d:])[012]?\d ?: ?[0-5]\d(?!\d)")
_DATE = re.compile(r"(?i)\d[-/.] ?\d\d?[-/.] ?\d\d|[a-z]{3}[-/. ]{1,2}\d\d?[-/., ']{1,3}\d\d|\d[-/. ][a-z]{3}[-/. ]\d")
_TELEPHONE = re.compile(r"(?<![\d:/])\d{2,4}[ ).-]{0,2}\d{3,4}[ .-]?\d{4}(?![\d:/])")
_SENDER = re.compile(r"(?i)(?<![a-z])(?:fax\w*|from|to|rx|tx|csid)(?![a-z])|->|→|팩스")
_SAYS_FAX = re.compile(r"(?i)\W{0,3}fax(?:ed)? (?:from|to|server)\b")
_COUNT = re.compile(
    r"(?i)(?:(?<![a-z])(?P<word>p(?:age|g)?)[.:, ]{0,3}|[@#☑\s](?=0\d|\d+ ?/))"
    r"(?P<page>\d{1,4})(?: ?(?:/|of) ?\d{1,4})?(?=\s*$|\t| {1,2}[a-z])"
)
_OWN = re.compile(r"(?i)print|generat|collect|report(?:ed| date)|signed|patient|\b(?:dob|mrn|service|visit|exam)\b")
_LINE = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)


def split_fax_lines(text: str) -> tuple[str, list[int]]:
    """The text with spaces in place of those lines, and the page numbers that they give."""
    lines = list(_LINE.finditer(text))
    numbers = []
    for line in (*lines[:EDGE_LINES], *lines[EDGE_LINES:][-1:]):
        if len(line[0]) < 200 and _is_fax_line(line[0]):
            text = text[: line.start()] + " " * len(line[0]) + text[line.end() :]
            numbers += [int(count["page"]) for count in _COUNT.finditer(line[0])][-1:]
    return text, numbers


def _is_fax_line(line: str) -> bool:
    count, clock, date = _COUNT.search(line), _CLOCK.search(line), _DATE.search(line)
    in_machine_style = count and (count["page"].startswith("0") or (count["word"] or "").lower() == "p")
    marks = (count, in_machine_style, clock, date, _TELEPHONE.search(line), _SENDER.search(line))
    if count and _SAYS_FAX.match(line):
        return True
    return bool(clock or date) and sum(map(bool, marks)) >= 4 and not _OWN.search(line)
