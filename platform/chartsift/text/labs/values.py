"""What follows a test's name: values, ranges, units, flags and dates."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chartsift.text.date_finder import DATE, TIME, WHOLE_DATE
from chartsift.text.labs.units import UNIT
from chartsift.text.ocr_confusions import as_digits
from chartsift.text.tokens import Mention

_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d{1,9}(?:[.,·]\d{1,6})?|\.\d{1,6})"
_SIGNED = rf"(?:(?<![\w)-])[-−+](?=\.?\d))?{_NUMBER}"
_COMPARATORS = {
    "<=": r"<\s?(?:or\s?|/)?=|=<|≤|up\s?to",
    ">=": r">\s?(?:or\s?|/)?=|=>|≥",
    "<": r"<|less\sthan|below",
    ">": r">|(?:greater|more)\sthan|above",
}
_COMPARATOR = f"(?i:{'|'.join(_COMPARATORS.values())})"
_WORDS = (
    r"neg(?:ative)?|pos(?:itive)?|non[- ]?reactive|reactive|not\s(?:detected|seen)|none(?:\s(?:seen|detected))?|nil"
    r"|(?:un)?detect(?:ed|able)|trace|small|moderate|mod|large|few|many|rare|occ(?:asional)?|present|absent|equivocal"
    r"|indeterminate|no growth|(?:A|B|AB|O) (?:Rh ?)?(?:pos|neg)(?:itive|ative)?|(?:non-?)?immune|(?:(?:light|pale"
    r"|dark|lt\.?|dk\.?) )?(?:yellow|amber|straw)|colou?rless|(?:red|brown|orange)(?=\s*(?:$|\t|  ))|clear"
    r"|(?:(?:slightly|sl\.?) )?(?:cloudy|hazy|turbid)|tntc"
)
_PATTERNS = {
    "date": f"{WHOLE_DATE}{TIME}?",
    "words": rf"(?i:{_WORDS})(?![\w-])|(?:[1-4]\+|\+{{1,4}}(?! ?\d)|[<>]? ?1:(?:[1248]0?|160?|320?|640?|1280?|2560?"
    r"|5120?|1024))(?:(?![\w+:])|(?<=\+)(?=[AH]\b))",
    "time": r"[0-2]?\d:\d\d(?::\d\d)?(?: ?(?i:[ap]m))?",
    "unit": UNIT,
    "range": rf"{_SIGNED}%? ?(?:[-–—−~]{{1,2}}|(?i:to)|\.\.) ?[-−+]?{_NUMBER}(?![/.,]?\d)",
    "bound": rf"{_COMPARATOR} ?{_SIGNED}(?!\d|[.,]\d)",
    "misread": r"\d{1,3}:\d{1,3}(?!\d)"
    r"|(?=[\d.]{0,6}[OoIl])(?=[OoIl.]{0,6}\d)[\dOoIl]{1,6}(?:\.[\dOoIl]{1,3})?(?![\w/])",
    "number": rf"{_SIGNED}(?!\d|[.,]\d)(?=[\W\d]|$|(?:[HLAC]{{1,2}}|HI|LO|High|Low)\b|{UNIT})",
    "flag": r"(?:(?i:(?:crit(?:ical(?:ly)?)?|panic|alert)(?:[ -](?:high|low|hi|lo|h|l))?|(?:high|low) (?:critical"
    r"|panic|alert)|(?:above|below)(?: (?:high|low))?(?: normal| range| reference(?: limit| range)?)?|high|low"
    r"|elevated|(?:in|de)creased|abn(?:ormal|l)?|hi|lo)|HH?|LL?|AA?|C[HL]?|[HL][CP]|P[HL])(?![\w/-])|\*+|!+|[↑↓▲▼]+",
    "normal": r"(?:(?i:normal|wnl|norm)|N)(?![\w/]| (?i:range))",
    "blank": r"(?:[-–—_]{1,5}|\.{1,3}(?=\s|$)|(?i:n/?a|nd|tnp|qns|pend(?:ing)?|cancell?ed|not done"
    r"|ha?emoly[sz]ed))(?!\S)",
    "word": r"[^\W_][\w'/.-]*(?<![.-])",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
_DATE = re.compile(DATE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_LEADING_COMPARATOR = [(sign, re.compile(pattern, re.IGNORECASE)) for sign, pattern in _COMPARATORS.items()]
_RANGE = re.compile(rf"({_SIGNED})%? ?(?:[-–—−~]{{1,2}}?|(?i:to)|\.\.) ?([-−+]?{_NUMBER})")
_HIGH, _LOW = (
    re.compile(r"high|above|elev|incr|\bhi\b|\b[cp]?h+[cp]?\b|[↑▲]"),
    re.compile(r"low|decr|\blo\b|\b[cp]?l+[cp]?\b|[↓▼]"),
)
_CRITICAL = re.compile(r"crit|panic|alert|\b(?:hh|ll|aa|c[hl]?|[hl][cp]|p[hl])\b|\*\*|!!|\b[hl]\W*[!*]|!\W*[hl]|↑↑|↓↓")
VALUES = ("number", "bound", "words", "misread")


class ValueToken(NamedTuple):
    kind: str
    text: str
    start: int
    end: int

    @property
    def mention(self) -> Mention:
        return Mention(self.text, self.start, self.end)


def tokens_in(text: str, start: int, end: int) -> Iterator[ValueToken]:
    """Punctuation is left out, and so is the time after a date."""
    for found in _TOKEN.finditer(text, start, end):
        token = _DATE.match(text, found.start(), end) or found if found.lastgroup == "date" else found
        yield ValueToken(found.lastgroup or "", token[0], *token.span())


def quantity_of(written: str) -> str:
    """A number, a bound or a range as `Quantity.load` reads it, or nothing. Trailing zeros are kept."""
    written = written.strip()
    if ends := _RANGE.fullmatch(written):
        return f"{_plain(ends[1])} to {_plain(ends[2])}"
    sign, rest = next(
        ((sign, written[found.end() :]) for sign, pattern in _LEADING_COMPARATOR if (found := pattern.match(written))),
        ("", written),
    )
    return sign + _plain(rest.strip()) if re.fullmatch(_SIGNED, rest.strip()) else ""


def repaired(written: str) -> str:
    return quantity_of(as_digits(written.replace(":", ".")))


def _plain(number: str) -> str:
    number = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), number) if number[:2] != "0," else number
    return re.sub("[,·]", ".", number).replace("−", "-").lstrip("+")


def flag_of(written: str, critical_marks: str = "") -> str:
    """An option of the template's flag. `critical_marks` are those that the report's legend calls critical."""
    written = written.lower()
    direction = "high" if _HIGH.search(written) else "low" if _LOW.search(written) else ""
    if _CRITICAL.search(written) or any(mark in written for mark in critical_marks):
        return f"critical_{direction}".rstrip("_")
    return direction or "abnormal"
