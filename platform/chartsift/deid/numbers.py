"""Telephones, addresses on the internet, and the numbers of records, accounts, licences, vehicles and devices."""

import re
from collections.abc import Iterator

from chartsift.deid.ocr_confusions import any_of
from chartsift.deid.patterns import LINK, NO_UNIT, UNIT, Pattern
from chartsift.deid.replacements import Span

_GAP = r"[\s.,-]{1,3}"
_EXTENSION = r"(?:,? ?(?i:x|ext\.?) ?\d{1,5})?"
_DOMAIN = any_of("com org net edu gov info kr uk")
_PHONE_CUES = "phone telephone tel ph fax facsimile pager beeper mobile call extension ext"
_NUMBER_CUES = (
    "mrn mr# record rec chart account acct accession id identifier ssn social_security policy member subscriber claim "
    "medicare medicaid insurance licence license certificate plate vin serial s/n sn npi dea passport nhs encounter "
    "requisition lot pin"
)
_NUMBER_WORD = any_of("number num no nr #")
_CODE = (
    r"(?:[A-Z]{1,4}[ -]{1,2})?(?=[A-Za-z/.-]{0,12}\d)[A-Za-z0-9]"
    r"(?:[A-Za-z0-9]|[/.-](?=\w)){2,40}(?: [A-Z]{0,3}\d{2,9}\b){0,4}"
)

_PLATE = r"(?=[A-Z ]{0,6}\d)[A-Z\d]{2,4}[ -]{0,2}[A-Z\d]{2,4}\b"

CONTACTS = [
    Pattern("id", r"(?<![\d.,])(?=[\d.,]{0,12}\d{3})\d{1,3}(?:(?: ?\.|,)\d{1,3}){3}(?<!000)(?![\d,]\d)"),
    Pattern(
        "email",
        r"(?<![\w.+'-])[\w.+'-]{1,64}(?: ?@ ?| ?[\[(]at[\])] ?)[\w-]{1,63}(?:(?:\. ?(?=[a-z])|[.,])[\w-]{2,63}){1,5}",
    ),
    Pattern("email", r"(?<![\w.+'-])[\w.+'-]{0,64}@[A-Za-z][\w.-]{2,63}"),
    Pattern("url", rf"\b(?:{any_of('https http ftp')} ?[:;] ?/|(?i:www)\.)[!-~]{{1,2000}}(?<![.,;)])"),
    Pattern("url", rf"(?<![\w.-])(?:[\w-]{{2,63}}\.){{1,4}}{_DOMAIN}\b(?:/[!-~]{{1,2000}}(?<![.,;)]))?"),
    Pattern("id", rf"(?<![\d.])\d{{1,3}}(?:\. ?\d{{1,3}}){{3}}(?!\d){NO_UNIT}(?<!\. \d)(?<!\. \d\d)"),
    Pattern("id", r"(?i)\b(?:[\da-f]{0,4}:){3,7}[\da-f]{1,4}\b|\b(?:[\da-f]{2}-){5}[\da-f]{2}\b"),
    Pattern(
        "phone",
        rf"(?<![\d.])(?:\+?1{_GAP})?(?:\(?\d{{3}} ?\)[\s-]{{0,2}}"
        rf"|\d{{3}}[\s.,/-]{{1,3}})\d{{3}}[\s.-]{{0,3}}\d{{4}}(?!\d){_EXTENSION}",
    ),
    Pattern("phone", rf"\+ ?\d{{1,3}}(?:[ .()-]{{0,3}}\d){{7,12}}{_EXTENSION}"),
    Pattern("phone", r"(?<![\d.])\(?0\d{1,4}[ ).-]{1,3}\d{3,4}[ .-]{0,3}\d{3,4}(?!\d)"),
    Pattern("phone", rf"(?<![\d.-])\b(?!\d\d0-\d\d[05]0)\d{{3}}-\d{{4}}\b{NO_UNIT}{_EXTENSION}"),
    Pattern(
        "phone", rf"(?:\b{any_of(_PHONE_CUES)}|전화|연락처|내선|팩스){LINK}(?P<it>\(?\d(?:(?:\) |[ .)-])?\d){{3,14}})"
    ),
]
NUMBERS = [
    Pattern("id", rf"\b{any_of('plate registration', may_break=True)}{LINK}(?P<it>{_PLATE})"),
    Pattern(
        "id", rf"(?<![\d.])(?:\d{{3}}{_GAP}\d\d{_GAP}\d{{4}}|\d{{4}}(?: \d{{4}}){{2,3}}|\d{{6}} ?- ?\d[\d*]{{6}})(?!\d)"
    ),
    Pattern("id", rf"\b{any_of(_NUMBER_CUES)}(?![a-z])[ .]{{0,2}}{_NUMBER_WORD}?{LINK}(?P<it>{_CODE}){NO_UNIT}"),
    Pattern(
        "id", rf"(?:(?:\b{_NUMBER_WORD}|#|번호){LINK})(?P<it>(?=[A-Z -]{{0,6}}[\d-]{{0,3}}\d{{3}}){_CODE}){NO_UNIT}"
    ),
    # Eight digits or more, in groups of any length.
    Pattern(
        "id",
        rf"(?<![\w.,/])(?=(?:[ ()-]{{0,2}}\d){{8}})(?=[\d ()-]{{0,12}}\d{{3}})\d"
        rf"(?:[ ()-]{{0,2}}\d){{7,20}}+(?![.,/]\d){NO_UNIT}",
    ),
]

_TOKEN = re.compile(
    r"[A-Za-z0-9]++(?:(?:[~-]|(?<=\d)/(?=\d{4})|(?<=[A-Z]\d\d):(?=\d{3})|-\n(?=\d)|- (?=\d{3}))[A-Za-z0-9]++)*+"
)
_ACCESSION = re.compile(r"[A-Z]{1,3}[~-]\d\d[~-]\d+")
_DIGITS_AROUND_LETTERS = re.compile(r"\d[A-WYZa-wyz]+\d")
_LONG_RUN = re.compile(r"\d{5}")
_CLINICAL = re.compile(
    rf"""\d+(?:-\d+)?-?{UNIT}                   # 1000mg
    | \d{{1,3}}-\d{{1,3}} | \d{{1,4}}0-\d{{1,5}}0 | (?:19|20)\d\d-(?:19|20)\d\d | 1/\d+00  # ranges, and titres
    | \d+(?:[a-z]{{0,2}}[xX]\d+)+[a-zA-Z]{{0,2}}    # 120x80x45mm
    | [ycrpa]{{0,3}}T[0-4xXi].*[NM][0-3xX].*     # pT3N1M0
    | rs\d+ | [A-Z]\d{{2,4}}[A-Z] | .*\d(?:del|ins|dup).* | M-?[89]\d{{3}}   # variants, and morphology codes
    | \d+-[a-zA-Z]{{3,}}(?:-[a-zA-Z]+)*          # 1000-fold
    """,
    re.VERBOSE,
)
_MEASURED = re.compile(
    r"(?i)(?:(?:count|platelets?|plt|wbc|load|titer|titre|level)s?\W{1,3}(?:(?:of|was|is) )?|\d\.|\b1:|\bc\.)$"
)
_NOT_MEASURED = re.compile(NO_UNIT, re.ASCII)
_LONGEST_QUANTITY = 7


def find_codes(text: str) -> Iterator[Span]:
    """Long numbers and mixes of letters and digits that need no cue, unless they read as clinical."""
    for match in _TOKEN.finditer(text):
        token, (start, end) = match[0], match.span()
        if len(token) < 5 or token.isalpha() or not _is_code(token):
            continue
        is_quantity = _MEASURED.search(text, max(0, start - 20), start) or not _NOT_MEASURED.match(text, end)
        if len(token) > _LONGEST_QUANTITY or not is_quantity:
            yield Span(start, end, "id")


def _is_code(token: str) -> bool:
    digits = sum(map(str.isdigit, token))
    if digits < 3 or (len(token) < 30 and _CLINICAL.fullmatch(token)):
        return False
    runs = re.findall(r"\d+", token)
    is_mixed = len(token) >= 7 and digits >= 4 and max(map(len, runs)) >= 3
    is_jumbled = len(token) >= 9 and len(runs) >= 3 and bool(_DIGITS_AROUND_LETTERS.search(token))
    is_mixed |= bool(_ACCESSION.fullmatch(token))
    return bool(_LONG_RUN.search(token)) or is_mixed or is_jumbled or (digits >= 6 and len(runs) >= 3)
