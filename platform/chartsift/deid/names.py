"""People's names, from the words around them, and then wherever else they stand in the text."""

import re
from collections.abc import Callable, Iterator, Sequence

from chartsift.deid.ocr_confusions import any_of
from chartsift.deid.replacements import Span
from chartsift.deid.words import ALSO_WORDS, NEVER_NAMES, PARTICLES, WORD, is_clinical, is_eponym, is_term

_RELATIVES = (
    "wife husband spouse partner son daughter mother father brother sister niece nephew aunt uncle cousin grandson "
    "granddaughter grandmother grandfather friend neighbor neighbour guardian caregiver"
)
_ROLES = (
    "name patient pt physician surgeon pathologist radiologist cytotechnologist technologist attending resident fellow "
    "assistant provider consultant clinician pcp author signed signature contact kin cc attn re from to by surname"
)
_DEEDS = (
    "signed signed_out dictated reviewed transcribed verified approved read reported ordered referred requested seen "
    "examined interpreted prepared accompanied grossed witnessed"
)
_TOLD = "discussed_with spoke_with spoke_to called_to reported_to communicated_to dear named sincerely regards"
_TITLE = rf"(?:{any_of('dr drs mr mrs prof')}[.,]|(?!MR|DR\b-){any_of('dr drs mr mrs prof miss')}\b|Ms\b\.?|MS\.|Mx\.)"
# After a sure cue, even an everyday word is a name.
_SURE_CUE = re.compile(
    rf"\b(?:{_TITLE}\s{{0,2}}|{any_of(f'{_ROLES} {_RELATIVES}')}(?:\(s\))? ?[:;][ \t]{{0,40}})", re.A
)
_LIKELY_CUE = re.compile(
    rf"\b(?:{any_of(_DEEDS)}\s{any_of('by')}|{any_of(f'{_TOLD} {_RELATIVES} doctor nurse professor patient')}|"
    rf"{any_of('name')}(?: is|:))[,(\s]{{1,3}}",
    re.A,
)
_TITLED = re.compile(rf"\b{_TITLE}\s{{0,2}}\Z")
_DEGREE = re.compile(r"(?<=[A-Za-z.])[, ]{1,3}(?:M\.? ?D|D\.O|Ph\.? ?D|R\.?N|N\.?P|PA-C|MBBS|FRC[A-Za-z]{1,4}|LCSW)\b")
_NEXT = re.compile(rf"(?:[ -]|, ?|(?<=\b[A-Z])\. ?)?({WORD.pattern})( ?:)?")
_LAST = re.compile(rf"(?<![A-Za-z'])({WORD.pattern})(?:[ -]|, |(?<=\b[A-Z])\. ?)?\Z")
_INITIALS_BEFORE = re.compile(r"(?<![\w.])(?:[A-Z] ?[.,]|[A-Z]\. {1,2}){1,3}\Z")
# What OCR broke off, and the other half of a name that is also a word, such as Rose or Banks.
_FRAGMENT = re.compile(r" ([a-z]{1,5}|[A-Z]{2,3})\b(?<! a)")
_PARTNER_BEFORE = re.compile(r"(?:[a-z,:;/] [A-Z][a-z]+ |(?:^|[\n:;/]|\b(?i:by|with|to|for)) ?[A-Z][A-Za-z]+, )\Z")
_PARTNER_AFTER = re.compile(r" [A-Z][a-z]+\b|,? [A-Z]{3,20}(?= ?(?:[.,;/(\n]|\Z))")
_AND_ANOTHER = re.compile(rf"(?: (?i:and|&|/) |\. (?=\w+ ?(?:[\n;/]|\Z)))({WORD.pattern})")
# Not at the start of a line or a sentence, where it is an item of a list.
_INITIAL_AND_NAME = re.compile(
    r"(?:(?<=[:;/-] )|(?<=\b(?i:by|to) ))(?<![A-Z]: )[A-Z]\. ([A-Z][A-Za-z]{2,20})(?= ?[\n.;/(-]|\Z)"
)
_SECOND_DOCTOR = re.compile(r"\b(?i:drs)[.,]? [A-Za-z' -]{2,30}? (?i:and|&) ([A-Z][A-Za-z'-]{1,30})")
_MOST_WORDS = 4
_REACH = 40

IsOrdinary = Callable[[str], bool]


def find_cued_names(text: str, is_ordinary: IsOrdinary) -> Iterator[Span]:
    for cues, benefit in ((_SURE_CUE, 2), (_LIKELY_CUE, 0)):
        for cue in cues.finditer(text):
            if (end := _end_of_name(text, cue.end(), is_ordinary, benefit)) > cue.end():
                yield Span(cue.end(), end, "name")
    for match in _INITIAL_AND_NAME.finditer(text):
        if not is_clinical(match[1].lower()) and not is_term(text, *match.span(1)):
            yield Span(*match.span(), "name")
    yield from (Span(*match.span(1), "name") for match in _SECOND_DOCTOR.finditer(text))
    for degree in _DEGREE.finditer(text):
        if (start := _start_of_name(text, degree.start(), is_ordinary, 2)) < degree.start():
            yield Span(start, degree.start(), "name")


def complete(text: str, names: Sequence[Span], is_ordinary: IsOrdinary) -> Iterator[Span]:
    """Each name with its initials and its other parts, and every other mention of those."""
    parts: set[str] = set()
    for start, end, kind, _ in names:
        if (fragment := _FRAGMENT.match(text, end)) and not is_ordinary(fragment[1].lower()):
            end = fragment.end()
        is_alone = text[start:end].isalpha()
        start = _start_of_name(
            text, start, is_ordinary, is_alone and bool(_PARTNER_BEFORE.search(text, max(0, start - _REACH), start))
        )
        end = _end_of_name(text, end, is_ordinary, is_alone and bool(_PARTNER_AFTER.match(text, end)))
        initials = _INITIALS_BEFORE.search(text, max(0, start - _REACH), start)
        yield Span(initials.start() if initials else start, end, kind)
        if (
            (other := _AND_ANOTHER.match(text, end))
            and _fits(other[1], is_ordinary, False)
            and not is_term(text, *other.span(1))
        ):
            yield Span(*other.span(1), kind)
        parts.update(word.lower() for word in WORD.findall(text, start, end) if len(word) > 2)
    parts = {part for part in parts - ALSO_WORDS - PARTICLES if not is_ordinary(part)}
    for word in WORD.finditer(text) if parts else ():
        if word[0].lower() in parts and not is_eponym(text, *word.span()):
            yield Span(*word.span(), "name")


def _end_of_name(text: str, end: int, is_ordinary: IsOrdinary, benefit: int) -> int:
    """The first `benefit` words get the benefit of the doubt."""
    start = at = end
    for count in range(_MOST_WORDS):
        following = _NEXT.match(text, at)
        if not following or (following[2] and count >= min(benefit, 1)):
            break
        word, at = following[1], following.end(1)
        if word.lower() in PARTICLES and _NEXT.match(text, at):
            continue
        if word.islower() and text[end - 1 : end].isalpha() and not text[start:end].islower():
            break
        # Dr. Colon and Mrs. Iris are people.
        is_titled = (
            not count
            and word.istitle()
            and word.lower() not in NEVER_NAMES
            and _TITLED.search(text, max(0, end - 8), end)
        )
        if _is_initial(text, word, at):
            benefit += count < benefit
        elif is_eponym(text, *following.span(1)) or not (is_titled or _fits(word, is_ordinary, count < benefit)):
            break
        end = at
    return end


def _start_of_name(text: str, start: int, is_ordinary: IsOrdinary, benefit: int) -> int:
    for count in range(_MOST_WORDS):
        before = _LAST.search(text, max(0, start - _REACH), start)
        if not before:
            break
        word = before[1]
        if word == "A" and "." not in before[0]:
            break
        if not (
            word.lower() in PARTICLES
            or _is_initial(text, word, before.end(1))
            or _fits(word, is_ordinary, count < benefit)
        ):
            break
        start = before.start()
    return start


def _is_initial(text: str, word: str, end: int) -> bool:
    if len(word) > 1 or word.islower() or text[end : end + 1].isdigit() or text.startswith(".D", end):
        return False
    return word != "I" or text.startswith(".", end)


def _fits(word: str, is_ordinary: IsOrdinary, is_expected: bool) -> bool:
    lower = word.lower()
    if len(word) < 2 or lower in NEVER_NAMES:
        return False
    if word.islower():
        return is_expected and not is_ordinary(lower)
    return not is_clinical(lower) if is_expected else not is_ordinary(lower) and not (word.isupper() and len(word) < 4)
