"""Reads the results in sentences and run-in lists: "Labs 3/4/24: Na 138, K 4.1, Cr 1.62 (up from 1.3 on 1/9)"."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise, takewhile

from chartsift.text.date_finder import DATE, TIME
from chartsift.text.labs.collection_dates import ADMITTED, DISCHARGED, WRITTEN
from chartsift.text.labs.results import LabResult, LabText, as_measured, is_possible_value
from chartsift.text.labs.units import fits_unit, is_lab_unit, misread_unit
from chartsift.text.labs.values import VALUES, ValueToken, quantity_of, tokens_in
from chartsift.text.labs.vocabulary import (
    BLOOD,
    NAME_WORD,
    QUALIFIERS,
    SPECIMEN_WORDS,
    URINE,
    LabTest,
    NamedTest,
    shipped_tests,
    specimen_in,
    words_of,
)
from chartsift.text.tokens import Mention, Span


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source.replace(" ", r"\s"), re.IGNORECASE)


_MAX_NAME_WORDS = 7
_SENTENCE_END = re.compile(
    r"(?<!\bDr)(?<!\bvs)(?<!\bref)[.!?](?=\s+[A-Z(]|\s+[a-z][A-Z])|\n(?=\s*[-•*#] )|(?<=[.:])\n(?=\s*\d\d?[.)] )"
)
_VAGUE = (
    r"\w+ (?:day|week|month|year)s? (?:ago|earlier|prior|later)|last (?:week|month|year|visit|spring|summer|fall"
    r"|winter)|in (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?: \d{4})?|(?:in |(?<=\())(?:19|20)\d\d"
    r"|previously(?! [<>]?\d)|(?:in|on|from)? ?\d\d?/(?:19|20)\d\d|at baseline|on (?:hospital )?day \d+"
)
OTHER_TIME = _pattern(rf"(?<![\w/])(?:{_VAGUE})\b")
_RELATIVE = (
    r"(?P<written>today|this (?:morning|visit|am)|in (?:the )?(?:clinic|office) today)|(?P<yesterday>yesterday)"
    r"|(?P<admitted>(?:on|at|upon) (?:admission|presentation|arrival)|admi(?:ssion|t)(?= (?:lab|blood)))"
    r"|(?P<discharged>(?:on|at|by|upon|(?:on )?(?:the )?day of) discharge|discharge(?= (?:lab|blood)))"
    rf"|(?P<vague>{_VAGUE})"
)
_WHEN = re.compile(rf"(?P<date>{DATE}){TIME}?|\b(?i:{_RELATIVE.replace(' ', chr(92) + 's')})\b")
_BEFORE_WHEN = _pattern(
    r"[ ,(\[]*(?:(?:on|from|as of|dated|drawn|collected|checked|measured|done|back|repeat|recheck) +)*[(\[]?"
)
_LINK = _pattern(
    r"(?:[ :=~(,+]|[-–](?= )|(?<=[a-z])-|\.{2,}|(?<=\w)\.(?= \d)|\.(?=\d+\.\d)"
    r"|\b(?:of|was|were|is|are|at|to|now|levels?|value|count"
    r"|result(?:ed)?|has|had|have|been|still|also|again|then|only|about|around|approximately|approx|remain(?:s|ed)?"
    r"|came|back|returned|measured|checked|drawn|obtained|done|found|noted|be|stable|steady|unchanged|normal|elevated"
    r"|raised|high|low|(?:mild|slight|marked|critical|significant|most recent|initial)ly|improv(?:ed|ing)|worsen(?:ed"
    r"|ing)|(?:in|de)creased|r[io]sen?|fell|fallen|dropped|declined|climbed|bumped|peak(?:ed)?|nadir(?:ed)?|trend(?:ed"
    r"|ing)?|up|down|(?:sub|supra)?therapeutic|normali[sz]ed|recovered|settled|reached|suppressed|borderline|repeat|on"
    r"|as|(?:the same|that) day|that|which|gone|further|goal(?= at)|x ?\d(?= ))\b)*"
)
_NEXT_VALUE = _pattern(
    r" *(?P<arrow>-+>|→|=>|>>?(?= )|to\b|,? ?(?:and )?then\b)[ ]*|[ ,;.(\[]*(?:(?:and|but|which|it|has|had|is|since"
    r"|now) +)*(?:(?P<earlier>(?:(?:up|down|\w+ed|rising|falling) )?from(?: an?)?(?: (?:baseline|peak|prior"
    r"|previous)(?: of)?)?|was|prev(?:ious(?:ly)?|\.)?|prior|last|baseline(?: of| is| around)?|compared (?:with|to)"
    r"|vs\.?|versus)|(?P<later>(?:(?:peak|improv|ris|ros|fall|fell|declin|[id][ne]creas|settl|trend|recover|dropp"
    r"|return)\w*|repeat|down|up)(?: down| up)?(?: to| at| was| of)?|now))[ :~]+"
    r"|(?P<listed> *(?:[,;]? ?and|[,;]) +|[ ,]*(?:stable|unchanged)? *\()"
)
_NO_RESULT_BEFORE = _pattern(
    r"\b(?:goals?|targets?|if|unless|when|until|keep|maintain|aim|threshold|call|notify|hold for|transfuse|should"
    r"|mother|father|sister|brother|defined|indicates?|consistent with an?)\b[^.;,()]*$"
    r"|(?:\banti-?\w+ |\bpressure of |\bpro-)$"
)
_NO_RESULT_AFTER = _pattern(
    r"[ -]?(?:(?:mg|mcg|g|gm|grams?|meq|mmol|iu|units?|u|ml|cc|[cm]m|tab(?:let)?s?|caps?(?:ules?)?|times|x|days?"
    r"|weeks?|wks?|months?|mos?|years?|yrs?|y/?o|hours?|hrs?|min(?:utes)?|daily|po|iv|bid|tid|qd|prn|[ap]m|or (?:more"
    r"|less|higher|lower|above|below)|optimal|desirable|borderline|suggests?|indicates?)\b(?!/)|(?:m?g|mcg|meq"
    r"|units?)/(?:day|d|kg|hr?)\b)|-[a-z]|/\d|:\d|\.\d| 000"
)
_BEFORE_REFERENCE = _pattern(
    r"[ ,;]*(?:[(\[] *(?:[HL][,;] *)?|(?=ref|normal|nl))(?:(?:ref\w*|normal|nl|nr|range|interval|values?|is)[ .:,]*)*"
)
_SPECIMEN = _pattern(
    r"\b(?:urine(?! (?:output|culture|cx|drug|tox))|urinalysis|UA|U/A|dipstick|CSF|(?:pleural|ascitic|peritoneal"
    r"|synovial) fluid|serum|plasma|blood ?work|bloods|labs|[BC]MP|CBC|chem\w*|[AV]BG)\b"
)
_LAB_WORDS = _pattern(r"\b(?:labs?|laboratory|blood ?work|bloods|results?|panel|[BC]MP|CBC|studies|tests?)\b")
_DIPSTICK_BEFORE = _pattern(r"(?<![\w-])([1-4]\+|trace|small|moderate|large|pos(?:itive)?|neg(?:ative)?)(?: for)? $")
_SHARE_BEFORE = _pattern(r"(?<![\w.<>-])(\d\d?(?:\.\d)?)(%) $")
_LABEL_START = re.compile(r"\b[A-Z]\w* $")
_NEXT_WORD = re.compile(r" ([a-z]+[A-Z/]\S{0,4}\w|[a-z]+[A-Z]{1,2})")
_ENDS = _pattern(r" *(?:$|[;.)]|,(?! ?\d)|and\b)")
_UNREAD = re.compile(r" ?(?:[x×] ?10|[A-Za-zµμ]*/[A-Za-zµμ])|[ \t]+[(\[]?[<>]?\d[\d.]*(?![\w+.)])")
"""A unit, a range or another value that follows what was read."""
_JOINING_WORDS = ("and", "to", "h", "u", "24", "hr", "hour")
ANY_VALUE = re.compile(r"\d|[Nn]eg|[Pp]os|NEG|POS|react|detect|[Tt]race|UA|[Uu]rin")
_CLAUSE = re.compile(r"((?:[\s,·]+(?!and\b|but\b|with\b)[a-z]+){1,10}?)[\s,:·]+(?=[<>]?\d)")
_NO_RESULT_CLAUSE = _pattern(
    r"\b(?:goals?|targets?|from|by|than|below|above|under|over|between|defined|if|should|dose)\b"
)
_NUMBER_NEXT = _pattern(r" (?:(?:of|was|is) )?\d")
_BASELINE = _pattern(r"\bbaseline\b\D*$")
_DATE_REACH, _MIN_MISREAD = 300, 7
_IN_LIST = re.compile(r"[,;.]\s")
_PAIRS = {("h", "/", "h"): ("hgb", "hct"), ("h", "h"): ("hgb", "hct")}


@dataclass(frozen=True)
class _Value:
    token: ValueToken
    end: int
    unit: ValueToken | None = None
    reference: Mention | None = None
    flag: Mention | None = None
    when: re.Match[str] | None = None
    is_other_time: bool = False
    """It is compared with the result that the sentence is about, so it does not share its date."""
    is_far: bool = False
    """Words that are not understood stand between it and the name."""


@dataclass(frozen=True)
class _ResultStatement:
    named: NamedTest
    name: Span
    values: list[_Value]
    is_doubtful: bool = False


def read_paragraph(record: LabText, start: int, end: int, date: Mention | None, specimen: str) -> Iterator[LabResult]:
    """`date` and `specimen` are those of a heading above it."""
    edges = [start, *(found.end() for found in _SENTENCE_END.finditer(record.text, start, end)), end]
    has_several_dates = len({one["date"] for one in _WHEN.finditer(record.text, start, end)} - {None}) > 1
    for first, last in pairwise(edges):
        has_value = ANY_VALUE.search(record.text, first, last)
        statements = _accepted(record, list(_statements(record, first, last, specimen))) if has_value else []
        if not statements:
            is_about_labs = _LAB_WORDS.search(record.text, first, last)
            when = _WHEN.search(record.text, first, last) if is_about_labs else None
            date = _date_of(record, when) if when else None
            continue
        is_entangled = "respectively" in record.text[first:last]
        own = {value.when.start() for one in statements for value in one.values if value.when}
        leading = [one for one in _WHEN.finditer(record.text, first, last) if one.start() not in own]
        leading = [one for one in leading if not _is_unrelated(record, one)]
        closing = statements[-1].values[0].when if len(statements[-1].values) == 1 and len(own) == 1 else None
        # A date after the first value holds for the rest of a sentence that has no other.
        opening = statements[0].values[0].when if len(own) == 1 and not leading else None
        for statement in statements:
            before = [one for one in leading if one.start() < statement.values[0].token.start]
            date = _date_of(record, before[-1]) if before else date
            near = None if before else closing or opening
            shared = _date_of(record, near) if near else date
            is_guess = not before and not closing and bool(opening or (date and has_several_dates))
            if not shared and not any(value.when for value in statement.values):
                is_announced = any(not one["vague"] for one in before)
                is_guess = is_announced or record.dates.may_be_dated(statement.name[0], _DATE_REACH)
            unit = next((value.unit for value in statement.values if value.unit), None)
            for value in statement.values:
                is_shared = not value.when and not value.is_other_time
                misread = None if value.unit else _misread_unit(record.text, value, statement.named.test)
                is_usual = (
                    value.is_other_time
                    and not value.when
                    and _BASELINE.search(record.text, max(value.token.start - 40, first), value.token.start)
                )
                is_unread = is_usual or value.is_far or misread or _UNREAD.match(record.text, value.end)
                yield record.result(
                    statement.named.test,
                    statement.name,
                    value.token,
                    unit=value.unit or misread or unit,
                    reference=value.reference,
                    flag=value.flag,
                    date=shared if is_shared else value.when and _date_of(record, value.when),
                    is_doubtful=bool(statement.is_doubtful or is_entangled or is_unread or (is_shared and is_guess)),
                )
        # The date of a set of labs holds for the next sentence too. That of a single result does not.
        if leading and len(statements) < 3 and not _LAB_WORDS.search(record.text, first, last):
            date = None


def _misread_unit(text: str, value: _Value, test: LabTest) -> ValueToken | None:
    word = _NEXT_WORD.match(text, value.end)
    meant = word and misread_unit(word[1], test)
    return ValueToken("unit", meant, *word.span(1)) if word and meant else None


def _is_unrelated(record: LabText, when: re.Match[str]) -> bool:
    """A date of birth, or numbers that only look like a date, as in "pain 3/10"."""
    if not when["date"]:
        return False
    if re.fullmatch(r"\d\d?/\d\d?", when["date"]):
        before, after = record.text[max(when.start() - 12, 0) : when.start()], record.text[when.end() : when.end() + 1]
        return not (re.search(r"(?:\b(?:on|from|of|labs?|[bc]mp|cbc)\s|\()$", before, re.IGNORECASE) or after == ":")
    date = record.dates.read(*when.span("date"))
    return not date or record.dates.is_about_something_else(date)


def _date_of(record: LabText, when: re.Match[str]) -> Mention | None:
    if when["date"]:
        return record.dates.read(*when.span("date"))
    kinds = {"written": WRITTEN, "yesterday": WRITTEN, "admitted": ADMITTED, "discharged": DISCHARGED}
    date = record.dates.of_kind(kinds[when.lastgroup], when.start()) if when.lastgroup in kinds else None
    if date and when["yesterday"]:
        return date._replace(value=str(dt.date.fromisoformat(date.value) - dt.timedelta(1)))
    return date


def _statements(record: LabText, start: int, end: int, heading_specimen: str) -> Iterator[_ResultStatement]:
    text, vocabulary = record.text, record.vocabulary
    matches = list(NAME_WORD.finditer(text, start, end))
    words = [_folded(one[0]) for one in matches]
    covered, last = start, None

    def may_be_in_name(word: str) -> bool:
        return word in vocabulary.words or word in QUALIFIERS or word in SPECIMEN_WORDS or word in _JOINING_WORDS

    for at, word in enumerate(words):
        is_modifier = word in SPECIMEN_WORDS or word in ("random", "spot", "fasting", "estimated", "poc", "h")
        is_listed = last and _IN_LIST.fullmatch(text, covered, max(matches[at].start(), covered))
        is_long = len(word) > _MIN_MISREAD and _NUMBER_NEXT.match(text, matches[at].end(), end)
        if word not in vocabulary.words and (is_long or (is_listed and matches[at][0][0].isupper())):
            named = vocabulary.labelled(matches[at][0])
            if named and (values := _values(record, matches[at].end(), end)):  # A misread name.
                yield _ResultStatement(named, matches[at].span(), values, is_doubtful=True)
                covered = values[-1].end
        if matches[at].start() < covered or not (word in vocabulary.words or is_modifier) or word == "/":
            continue
        first = matches[at].start()
        reach = len(list(takewhile(may_be_in_name, words[at : at + _MAX_NAME_WORDS])))
        if reach == 1 and word != "h" and not vocabulary.named((word,)):
            continue
        cue = list(_SPECIMEN.finditer(text, max(start, first - 300), first))[-1:]
        context = _specimen_of(cue[0][0]) if cue else heading_specimen
        for count in range(reach, 0, -1):
            key, name = tuple(words[at : at + count]), (first, matches[at + count - 1].end())
            if key[-1] in ("of", "in", "or", "with", "/") or not _is_one_name(record, name):
                continue
            if pair := list(_pair(record, key, name, end)):
                yield from pair
                covered = pair[-1].values[-1].end
                break
            if named := vocabulary.named(key, context):
                values = (
                    []
                    if _NO_RESULT_BEFORE.search(text, max(start, first - 40), first)
                    else _values(record, name[1], end)
                )
                values = values or _value_before(text, covered, name, named.test)
                if values:
                    # "Urine sodium 40, creatinine 88" may go on about the urine, or not.
                    is_carried = bool(cue and last and last.name[0] <= cue[0].start() < last.name[1])
                    is_partial = text.startswith(":", name[1]) and bool(
                        _LABEL_START.search(text, max(first - 20, covered), first)
                    )
                    last = _with_specimen(record, key, _ResultStatement(named, name, values, is_partial), is_carried)
                    yield last
                covered = values[-1].end if values else name[1]
                if values or not any(map(str.isdigit, key)):
                    break


@lru_cache(20_000)
def _folded(word: str) -> str:
    return "".join(words_of(word))


def _specimen_of(cue: str) -> str:
    return specimen_in(words_of(cue.replace("/", ""))) or BLOOD


def _is_one_name(record: LabText, name: Span) -> bool:
    """A comma may stand in "creatinine, urine", but not in "in the urine, creatinine"."""
    written = record.text[slice(*name)]
    head, comma, _ = written.partition(",")
    is_parted = comma and all(word in SPECIMEN_WORDS or word in QUALIFIERS for word in words_of(head))
    return not is_parted and not re.search(r"[;:]|\.\s", written)


def _with_specimen(
    record: LabText, key: tuple[str, ...], found: _ResultStatement, is_carried: bool
) -> _ResultStatement:
    usual, value = record.vocabulary.named(key), found.values[0]
    if not usual or usual.test == found.named.test or value.token.kind != "number":
        return found
    number, limits = Decimal(quantity_of(value.token.text)), usual.test.limits
    fits_blood = is_possible_value(usual.test, value.token, value.unit) and (
        fits_unit(usual.test, value.unit.text) if value.unit else not limits or limits[0] <= number <= limits[1]
    )
    fits_context = is_possible_value(found.named.test, value.token, value.unit)
    if fits_blood and (is_carried or not fits_context):
        return replace(found, named=usual, is_doubtful=fits_context)
    return found


def _pair(record: LabText, key: tuple[str, ...], name: Span, end: int) -> Iterator[_ResultStatement]:
    """Such as "AST/ALT 40/52", or "AST and ALT were 40 and 52"."""
    text = record.text
    parts = _PAIRS.get(key) or (key[::2] if len(key) > 2 and set(key[1::2]) <= {"/", "and"} and len(key) % 2 else ())
    tests = [named for part in parts if (named := record.vocabulary.named((part,)))]
    if not parts or len(tests) < len(parts):
        return
    pattern = re.compile(r"(?: ?/ ?|\sand\s)".join([r"(\d+(?:\.\d+)?)"] * len(parts)) + r"(?![\d/])")
    if numbers := pattern.match(text, _skip(_LINK, text, name[1], end), end):
        last = _value(text, numbers.start(len(parts)), end)
        for at, named in enumerate(tests, 1):
            token, unit = ValueToken("number", numbers[at], *numbers.span(at)), last and last.unit
            value = _Value(
                token,
                last.end if last else token.end,
                unit if unit and fits_unit(named.test, unit.text) else None,
                when=last.when if last else None,
            )
            yield _ResultStatement(replace(named, is_ambiguous=False), name, [value])


def _value_before(text: str, start: int, name: Span, test: LabTest) -> list[_Value]:
    """The result of a dipstick or a differential may come first: "2+ protein", "85% neutrophils"."""
    start = max(start, name[0] - 20)
    if f"Absolute {test.name.lower()}" in shipped_tests() and (share := _SHARE_BEFORE.search(text, start, name[0])):
        return (
            [_Value(ValueToken("number", share[1], *share.span(1)), name[1], ValueToken("unit", "%", *share.span(2)))]
            if _LAB_WORDS.search(text, max(start - 200, 0), start)
            else []
        )
    found = _DIPSTICK_BEFORE.search(text, start, name[0]) if test.specimen == URINE else None
    return [_Value(ValueToken("words", found[1], *found.span(1)), name[1])] if found else []


def _values(record: LabText, start: int, end: int) -> list[_Value]:
    """The values that follow a name, with any that they are compared with."""
    text = record.text
    gloss = re.compile(r"\)|\s?\([A-Za-z][^()\d]{0,30}\d?[a-z]?\)").match(text, start, end)
    at = _skip(_LINK, text, gloss.end() if gloss else start, end)
    when = _WHEN.match(text, _skip(_BEFORE_WHEN, text, at, end), end)
    when = when or _WHEN.search(text, start, min(at + 20, end))
    when = when if when and when.start() <= _skip(_BEFORE_WHEN, text, at, end) else None
    at = _skip(_LINK, text, when.end() + text.startswith(")", when.end()), end) if when else at
    is_far = False
    if not when and not _value(text, at, end) and (clause := _CLAUSE.match(text, start, end)):
        # Any few words may stand before a value that has its unit: "creatinine this admission settled at 143 umol/L".
        far = _value(text, clause.end(), end)
        is_other = any(record.vocabulary.named((word,)) for word in words_of(clause[1]) if word != "blood")
        if far and far.unit and not is_other and not _NO_RESULT_CLAUSE.search(clause[1]):
            is_far = not re.search(r"\b(?:was|is|of|at|to)$", clause[1])
            at = clause.end() if not is_far or is_lab_unit(far.unit.text) else at
    origin = _pattern(r"from +(?:an? (?:baseline|peak) of +)?").match(text, at, end)
    if not (first := _value(text, origin.end() if origin else at, end, may_lead_on=bool(origin))):
        return []
    # Without a unit, a number after a comma or a bracket may start something else: "lymphocytes, 6 red cells".
    if (
        not first.unit
        and text[max(at - 2, 0) : at].strip()[-1:] in (",", "(")
        and not _ENDS.match(text, first.end, end)
    ):
        return []
    is_baseline = _pattern(r"\b(?:baseline|prior|previous) +$").search(text, max(start - 30, 0), start - 1)
    values = [replace(first, when=first.when or when, is_other_time=bool(origin or is_baseline), is_far=is_far)]
    while link := _NEXT_VALUE.match(text, values[-1].end, end):
        following = _value(text, link.end(), end)
        if not following or following.token.kind == "words" or (link["listed"] and not following.when):
            break
        if link["arrow"] or link["later"]:
            values = [replace(one, is_other_time=one.is_other_time or bool(link["arrow"])) for one in values]
        values.append(replace(following, is_other_time=bool(link["earlier"] or link["later"])))
    return values


def _skip(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    found = pattern.match(text, start, end)
    return found.end() if found else start


def _value(text: str, start: int, end: int, *, may_lead_on: bool = False) -> _Value | None:
    tokens = tokens_in(text, start, min(end, start + 120))
    token = next(tokens, None)
    if token and token.kind == "range" and may_lead_on and " to " in token.text:
        number = token.text.partition(" to ")[0]
        return _Value(ValueToken("number", number, start, start + len(number)), start + len(number))
    if not token or token.start != start or token.kind not in (*VALUES[:3], "range"):
        return None
    if token.text.lower().startswith(("below", "above")):
        return None  # A threshold.
    if text[start] == "." and text[start - 1].isalpha():
        return None  # Such as "p.1".
    is_titre = token.kind == "bound" and text.startswith(" units", token.end)
    if token.kind != "words" and not is_titre and _NO_RESULT_AFTER.match(text, token.end, end):
        return None
    value = _Value(token, token.end)
    for one in tokens:
        gap = text[value.end : one.start]
        if one.kind == "word" and one.text.lower().startswith(
            ("ref", "range", "nl", "nr", "interval", "value", "normal", "is")
        ):
            continue
        if one.kind == "normal":
            continue
        if one.kind == "unit" and not value.unit and not gap.strip(" \n"):
            value = replace(value, unit=one)
        elif one.kind == "flag" and not value.flag and _is_printed_flag(one, gap, value):
            value = replace(value, flag=one.mention)
        elif one.kind in ("range", "bound", "words") and not value.reference and _is_reference(gap, value):
            value = replace(value, reference=one.mention)
        elif not (one.kind == "unit" and value.reference and not gap.strip()):
            break
        value = replace(value, end=one.end + (text[one.end : one.end + 1] in (")", "]")))
    when = _WHEN.match(text, _skip(_BEFORE_WHEN, text, value.end, end), end)
    when = when or _WHEN.match(text, _skip(re.compile(r"[\s(]*"), text, value.end, end), end)
    # In "Cr 1.2, 3/9: Cr 1.4", the date leads the next list.
    if (
        when
        and not text.startswith(":", when.end())
        and not re.match(r"\s*,\s*(?:on|today)", text[value.end : when.end()])
    ):
        value = replace(value, when=when, end=when.end() + text.startswith(")", when.end()))
    return value


def _is_printed_flag(flag: ValueToken, gap: str, value: _Value) -> bool:
    """Wording such as "which is high" is no flag."""
    is_bracketed = gap.strip() in ("(", "[") or (value.reference and gap.strip() in (",", ";") and len(flag.text) < 5)
    return bool(is_bracketed or (not gap.strip(" ") and not flag.text.islower() and flag.text not in ("A", "C", "!")))


def _is_reference(gap: str, value: _Value) -> bool:
    return bool(_BEFORE_REFERENCE.fullmatch(gap) or (value.flag and gap.strip() in (",", ";")))


def _accepted(record: LabText, statements: list[_ResultStatement]) -> list[_ResultStatement]:
    """A name with other meanings needs the test's unit, other results beside it, or a value that is typical."""
    possible = [one for one in statements if _is_plausible(one.named.test, one.values[0])]
    has_company = len(possible) > 2 or any(not one.named.is_ambiguous for one in possible)

    def is_clear(one: _ResultStatement) -> bool:
        test, value = one.named.test, one.values[0]
        if one.named.is_ambiguous and value.unit and value.unit.text == "%" and test.panel != "Blood count":
            return False  # Such as oxygen's saturation.
        if one.named.needs_unit:
            return bool(value.unit and is_lab_unit(value.unit.text))
        if not one.named.is_ambiguous or (value.unit and fits_unit(test, value.unit.text)):
            return True
        if test.specimen != BLOOD:
            cues = _SPECIMEN.findall(record.text, max(one.name[0] - 300, 0), one.name[0])
            return test.specimen in map(_specimen_of, cues)
        is_typical = "." in value.token.text and test.panel == "Chemistry"
        return record.text[slice(*one.name)] != "mg" and value.token.kind != "words" and (has_company or is_typical)

    return [one for one in possible if is_clear(one)]


def _is_plausible(test: LabTest, value: _Value) -> bool:
    token, unit = value.token, value.unit
    if token.kind == "range":
        return any(fits_unit(as_measured(test, "", unit.text.upper() if unit else ""), one) for one in ("/HPF", "/LPF"))
    if token.kind == "words":
        is_verdict = token.text.lower().startswith(("neg", "pos", "undetect"))
        return (
            not test.limits
            or (is_verdict and (test.panel == "Heart" or test.name == "hCG"))
            or as_measured(test, token.text, "") != test
        )
    if unit and unit.text == "%" and test.units and not fits_unit(test, "%"):
        return False
    return bool(unit) or is_possible_value(test, token, None)
