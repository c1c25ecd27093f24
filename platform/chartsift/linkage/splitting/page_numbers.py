"""The number that a document gives its own page."""

import re
from typing import NamedTuple

from chartsift.text.ocr_confusions import lookalike_pattern
from chartsift.text.quantities import NUMBER_WORDS

_EDGE_LINES = 6, 3
_WORDS = [word for word, value in NUMBER_WORDS.items() if 1 <= value <= 10]
_PAGE = rf"(?:\b{lookalike_pattern('page pg seite pagina')}|페이지)"
_NUMBER = rf"(?P<number>\d{{1,3}}|[lI]|(?i:{'|'.join(_WORDS)}))"
_OF = rf" ?(?:{lookalike_pattern('of von de sur di van')}|/) ?(?P<total>\d{{1,3}}|[lI])"
_CELL, _CELL_END = r"(?:^|(?<=\t))", r"(?=[ .]?(?:$|\t))"
_STATED = [
    re.compile(rf"{_PAGE}[ \t.:#-]{{0,3}}(?i:no\.? ?)?{_NUMBER}{_OF}(?![\d/])"),
    re.compile(rf"{_CELL}{_PAGE}[ \t.:#-]{{0,3}}(?i:no\.? ?)?{_NUMBER}\b(?!\W{{0,2}}[a-z])"),
    re.compile(rf"{_PAGE}[ .:#-]{{0,3}}{_NUMBER}{_CELL_END}"),
    re.compile(rf"{_CELL}\(?(?P<number>\d\d?){_OF}\)?(?: ?(?:쪽|페이지))?{_CELL_END}"),
    re.compile(rf"{_CELL}[-~·=][ \t]?(?P<number>\d\d?)[ \t]?[-~·=]{_CELL_END}"),
]
_BARE = re.compile(r"[-( .]{0,2}(?P<number>[1-9]\d?)[-) .]{0,2}")


class PageNumber(NamedTuple):
    number: int
    total: int | None
    is_stated: bool
    """False for a bare number, which may be anything."""


def page_number(lines: list[str]) -> PageNumber | None:
    head, foot = _EDGE_LINES
    edges = [*lines[:head], *lines[head:][-foot:]]
    stated = (match for pattern in _STATED for line in edges if (match := pattern.search(line)))
    numbers = [(_value(match["number"]), _value(match.groupdict().get("total") or "0")) for match in stated]
    possible = [PageNumber(number, total or None, True) for number, total in numbers if 0 < number <= (total or number)]
    if possible:
        # Of two counts, the larger is that of the whole fax.
        return min(possible, key=lambda one: (one.number, one.total is None, one.total or 0))
    bare = next(filter(None, map(_BARE.fullmatch, [*lines[:2], *lines[-2:]])), None)
    return PageNumber(int(bare["number"]), None, False) if bare else None


def _value(written: str) -> int:
    if written.lower() in _WORDS:
        return NUMBER_WORDS[written.lower()]
    return int(written) if written.isdigit() else 1
