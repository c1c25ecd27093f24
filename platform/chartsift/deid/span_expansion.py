"""Widens a find to the whole identifier, which a stray space or a misread character often cuts short."""

import re

from chartsift.deid.ocr_confusions import any_of
from chartsift.deid.patterns import NO_UNIT
from chartsift.deid.places import FLAT
from chartsift.deid.replacements import Span

_REACH = 24
_CODE = (
    r"(?:\b[A-Z]{1,3}[ -]{1,2}(?<=-)|\b[A-Z]{0,3}-?\d{1,6} ?- ?"
    r"|\(?\w\d{1,3}\) ?|(?<![\d.,/:-])\b\d{2,6} |[A-Z\d(]){1,6}",
    rf"(?:[A-Z\d](?![a-z]{{2}})|[-/]\d| ?[.-] ?(?=\d{{3}})| ?- ?\d"
    rf"| \d{{1,6}}\b(?![.,:/)]\d|[.):] [A-Z]){NO_UNIT}){{1,12}}",
)
_LINK = r"[\w:;/.-]{1,24}", r"(?: ?[\w.-]{0,12}/[!-~]{1,200}| ?\. ?(?i:com|org|net|edu|gov)\b)"
_WEEKDAY = r"\b(?i:(?!birth|today|yester|holi)[a-z]{3,6}day)[,.]? {1,2}"
_DATE = (
    rf"(?:{_WEEKDAY}|\b\d{{1,4}} ?[/-] ?|\d){{1,3}}",
    rf"(?:[/-] ?\d|\d|,? \d{{1,4}}\b(?![.,:/)-]\d){NO_UNIT}){{1,4}}",
)
_AROUND = {"id": _CODE, "phone": _CODE, "date": _DATE, "url": _LINK, "email": _LINK}
_SIDES = {kind: (re.compile(rf"{left}\Z", re.A), re.compile(right, re.A)) for kind, (left, right) in _AROUND.items()}
_HOSPITAL_WORDS = "general regional memorial community medical surgical health hospital clinic center centre institute"
_TOWN_OPENING = re.compile(rf"\b(?=[A-Z]){any_of('north south east west new port lake fort mount saint st.')} \Z")
_HOSPITAL_CLOSING = re.compile(rf"(?: {{1,2}}(?=[A-Z]){any_of(_HOSPITAL_WORDS, may_break=True)}){{1,3}}\b")
_HOUSE_NUMBER = re.compile(r"(?<![\w./:#-])\d{1,5}(?: ?\d{2}|\d[A-Z]?) \Z", re.A)
_REST_OF_STREET = re.compile(
    rf"(?: (?!(?i:in|at|on|and|is|was|the|apt|suite)\b)[A-Z][A-Za-z]{{2,14}}\b(?!:)){{0,2}}{FLAT}"
)


def widened(text: str, find: Span) -> Span:
    start, end, kind, _ = find
    if kind in _SIDES:
        before, after = _SIDES[kind][0].search(text, max(0, start - _REACH), start), _SIDES[kind][1].match(text, end)
        return Span(before.start() if before else start, after.end() if after else end, kind)
    return find


def as_place(text: str, name: Span) -> Span:
    """A number and then a name make an address, whatever the street is called. So do some words beside it."""
    number = _HOUSE_NUMBER.search(text, max(0, name.start - _REACH), name.start)
    rest = _REST_OF_STREET.match(text, name.end)
    if number and rest:
        return Span(number.start(), rest.end(), "place")
    opening = _TOWN_OPENING.search(text, max(0, name.start - _REACH), name.start)
    closing = _HOSPITAL_CLOSING.match(text, name.end)
    if opening or closing:
        return Span(opening.start() if opening else name.start, closing.end() if closing else name.end, "place")
    return name
