"""Dates that are finer than a year, and ages over 89."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import OSA

from chartsift.deid.ocr_confusions import any_of
from chartsift.deid.patterns import LINK, NO_UNIT, Pattern
from chartsift.deid.replacements import Span

MONTHS = "january february march april may june july august september october november december"
OLD_AGE = "age 90+"

_SHORT_MONTHS = " ".join(month[:3] for month in MONTHS.split())
_MONTH = rf"(?<![A-Za-z])(?=[A-Za-z015]){any_of(f'{MONTHS} {_SHORT_MONTHS} sept', may_break=True)}(?![a-z])"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_NTH = rf"{_DAY}(?i:st|nd|rd|th)?"
_NUMBERED_MONTH = r"(?:1[0-2]|0?[1-9])"
_YEAR = r"(?:19|20)\d\d"
_GAP = r"[\s,./-]{0,3}"
_START, _END = r"(?<!\d)(?<!\d[./])", rf"(?!\d|[./]\d){NO_UNIT}"
_THEN_YEAR = rf"(?:{_GAP}(?i:of )?(?:{_YEAR}|'\d\d?|(?<=[/-])\d\d)(?!\d))"
_DAY_AND_MONTH = rf"(?:{_NUMBERED_MONTH}/{_DAY}|{_DAY}/{_NUMBERED_MONTH})"
_NO_COUNT = r"(?!\)? ?(?i:[a-z]{1,12} ){0,2}(?i:lymph|nodes?|ln|cores?|slides|blocks|strength|pain|scale|murmur)\b)"
_WHEN = (
    "on follow_up since until till dated date dob dos admitted discharged "
    "collected received reported signed seen born died"
)
_BIRTH = any_of("born born_in dob d_o_b birth birth_date birth_year yob")
_ORDINAL = (
    r"(?i:(?:twenty|thirty)[ -]?)?"
    r"(?i:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]{3,5}teen|twentie|thirtie)th)"
)
_AGE_CUES = "age aged turned turns turning age/sex sex/age"
_OLD = r"(?:9\d|1[01]\d)(?:\.\d)?"
_OLD_IN_WORDS = (
    rf"(?:{any_of('ninety')}|(?i:(?:one|a)[ -]hundred(?:[ -]and)?))"
    r"(?:[\s-]{0,2}(?i:one|two|three|four|five|six|seven|eight|nine|ten))?"
)
_YEARS = (
    rf"[\s-]{{0,3}}(?:{any_of('years year yrs yr y_o y/o yof yom y', may_break=True)}\b"
    rf"|(?i:st|nd|rd|th) (?i:birthday)|세(?!포)|살)"
)

DATES = [
    Pattern("date", source)
    for source in (
        rf"{_START}{_DAY} ?(?P<mark>[/.-])\s?{_DAY} ?(?P=mark)\s?{_YEAR}(?!\d)",
        rf"{_START}{_DAY}(?P<mark>[/.-]){_DAY}(?P=mark)\d\d{_END}",
        rf"{_START}{_DAY}[ /.,-]{{1,2}}{_DAY}[ /.,-]{{1,2}}{_YEAR}(?!\d){NO_UNIT}",
        rf"{_START}\d\d? ?/\s?\d\d? ?/\s?\d\d(?:\d\d)?{_END}",
        rf"{_START}{_YEAR}[ /.,-]{{1,3}}{_NUMBERED_MONTH}[ /.-]{{1,3}}{_DAY}(?!\d)(?:T[\d:.]{{4,15}}Z?)?",
        rf"{_START}\d\d(?P<mark>[/.-])(?:0[1-9]|1[0-2])(?P=mark)[0-3]\d{_END}",
        rf"{_START}(?:{_NUMBERED_MONTH}[/-]{_YEAR}|[01]\d\.{_YEAR}|{_YEAR}[/.-](?:0[1-9]|1[0-2])){_END}",
        rf"{_START}(?:0[1-9]/[0-3]?\d|[1-3]?\d/0[1-9]){_END}{_NO_COUNT}",
        rf"\b{any_of(_WHEN)}[\s:]{{1,3}}(?P<it>{_DAY_AND_MONTH}){_END}{_NO_COUNT}",
        rf"{_START}(?:{_DAY} ?- ?)?{_NTH}{_GAP}(?i:of\s)?(?!may\b(?!{_GAP}\d)){_MONTH}"
        rf"(?:{_THEN_YEAR}| ?\d\d(?![\d:])|\b)",
        rf"(?!may\b(?!.{{0,8}}\d{{4}})){_MONTH}{_GAP}(?i:the )?{_NTH}(?:-{_DAY})?\b{NO_UNIT}{_THEN_YEAR}?",
        rf"{_MONTH}{_THEN_YEAR}",
        rf"{_START}\d\d(?:,\d\d\.|\.\d\d,)\d\d{_END}",
        # A month that is misread, or in another language.
        rf"\b[A-Z][A-Za-z]{{1,8}}\.? {_NTH}[,.] {_YEAR}\b|\b{_DAY}[ -][A-Za-z]{{3,9}}(?<! and)[ -]{_YEAR}\b{NO_UNIT}",
        rf"\b\d\d-[A-Za-z]{{2,4}}-\d\d\b(?<!-to-\d\d)|\b(?=[A-Z]){any_of(_SHORT_MONTHS)}[A-Za-z ]{{1,7}} {_YEAR}\b",
        rf"{_START}(?=[\d/]{{7}})\d{{1,4}}/\d\d?/\d{{1,4}}{_END}",
        rf"\b{_YEAR}{_GAP}{_MONTH}(?:{_GAP}{_DAY}\b)?",
        rf"\b(?:{_ORDINAL} (?i:(?:day )?of) {_MONTH}|(?!may){_MONTH} (?i:the )?{_ORDINAL})\b{_THEN_YEAR}?",
        rf"\b(?=[A-Z]){any_of(MONTHS.replace('may', ''))}\b(?! fracture)",
        r"\b(?i:in|since|last|until|early|late|mid)[ -](?P<it>May|MAY)\b",
        rf"\b(?:{_BIRTH}){LINK}(?P<it>\d[\d/.-]{{2,10}}\d)",
        r"\b(?i:christmas|thanksgiving|new year'?s)(?: (?i:day|eve))?\b(?! disease| factor| tree)",
    )
] + [
    Pattern(OLD_AGE, source)
    for source in (
        rf"(?<![\d.])(?P<it>{_OLD}|\b{_OLD_IN_WORDS}){_YEARS}",
        rf"(?:\b{any_of(_AGE_CUES, may_break=True)}|나이|연령){LINK}(?:[MF] ?/ ?)?"
        rf"(?P<it>{_OLD}|{_OLD_IN_WORDS})\b(?! ?(?i:days|weeks|months))",
        rf"\b(?i:s?he|who|patient|mother|father) (?i:is|was|died at) (?:(?i:now) )?(?P<it>{_OLD}){_END}",
        rf"\b(?i:at) (?P<it>{_OLD})[ ,.]{{1,4}}(?i:s?he|the patient)\b",
        rf"\b{any_of('age', may_break=True)} (?:\(?[A-Za-z]{{1,12}}+\)? ?){{1,4}}[:;=]\s{{0,9}}(?P<it>{_OLD}){_END}",
        rf"\b(?i:age at|age on) [A-Za-z]{{3,12}}{LINK}(?P<it>{_OLD}){_END}",
        r"(?:\b[MF]|[남여]) ?/ ?(?P<it>9\d|10\d)\b",
        r"(?<![\d./])\b(?P<it>9\d|10\d)(?: ?/ ?[MF남여]|[ ,]{0,2}(?i:male|female|man|woman))(?![A-Za-z])",
        r"(?:^|\b(?i:an?|this|patient|pt)[ :]{1,2})(?P<it>9\d|10\d) ?[MF]\b",
    )
]

_SLASHED = re.compile(
    rf"(?<=[A-Za-z] ){_NUMBERED_MONTH}/(?:1[1-9]|2\d|3[01]){_END}"
    rf"|(?<=[A-Za-z:] )(?:1[3-9]|2\d|3[01])/{_NUMBERED_MONTH}{_END}",
    re.A,
)
_MORE_THAN_ALL = re.compile(rf"(?<=[A-Za-z] )(1[0-2]|[2-9])/([1-9]){_END}", re.A)
_WORD_BY_NUMBER = re.compile(r"(?:\b\d\d? )?\b([A-Z][A-Za-z]{4,9})\b(?:,? \d{1,4}\b){0,2}")
_COUNTING = re.compile(
    r"(?i)node|nodal|lymph|\b(?:s?lns?|p?n[0-3x]|gcs|mmse|moca)\b"
    r"|positive|negative|involv|metast|core|grade|scale|slide|"
    r"block|ratio\b|pressure|mitos|vision|acuity|level|림프|전이"
)


def find_days(text: str) -> Iterator[Span]:
    """3/12 in a sentence is a day, unless something nearby is being counted."""
    for match in _SLASHED.finditer(text):
        if not _COUNTING.search(text, max(0, match.start() - 150), match.end() + 40):
            yield Span(*match.span(), "date")
    for match in _MORE_THAN_ALL.finditer(text):
        if int(match[1]) > int(match[2]) > 4 and not _COUNTING.search(text, max(0, match.start() - 30), match.end()):
            yield Span(*match.span(), "date")


def find_misread_months(text: str) -> Iterator[Span]:
    for match in _WORD_BY_NUMBER.finditer(text):
        if match[0] != match[1] and any(OSA.distance(match[1].lower(), month) <= 1 for month in MONTHS.split()):
            yield Span(*match.span(), "date")
