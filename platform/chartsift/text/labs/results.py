"""A lab result, and the checks that put one in doubt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from chartsift.text.labs.collection_dates import RecordDates
from chartsift.text.labs.units import fits_unit, is_listed_unit, is_possible, misread_unit, usual_spelling
from chartsift.text.labs.values import ValueToken, flag_of, quantity_of, repaired
from chartsift.text.labs.vocabulary import BLOOD, URINE, LabTest, LabVocabulary, name_in, shipped_tests
from chartsift.text.lines import Locate
from chartsift.text.quantities import Quantity
from chartsift.text.tokens import Mention, Span

UNKNOWN = "unknown"
"""The panel of a test that is in no vocabulary. Its name may be misread."""
_RETRACTED = re.compile(r"(?i)[^\n;]{0,60}?\b(?:cancell?ed|disregard|in error|erroneous|invalid|spurious|contaminat)")
_LEGEND = re.compile(r"(?<![*!\w])\(?([*!])\)? ?(?:[=:-]|indicates|denotes|means) ?(?:an? )?(?:critical|panic)", re.I)
_PER_DAY = re.compile(r"/(?:24|day|d$)|^mL$")
_NOT_CONVERTED = ("mmol/mol", "mL/min", "%", "E.U./dL", "/100 WBC")
_BROKEN_RANGE = re.compile(r"(\d+(?:\.\d+)?) (\d+(?:\.\d+)?)|(\d{2,3})\.(\d{2,3})|\.([1-9]\d+) ?- ?(\d{2,})")
_PAGE_LENGTH = 3000
_DIPSTICK_WORDS = re.compile(r"neg|trace|small|mod|large|few|many|rare|occ|\d?\+", re.IGNORECASE)


@dataclass(frozen=True)
class LabResult:
    test: Mention
    value: Mention | None = None
    text: Mention | None = None
    """A result in words, in place of a value."""
    unit: Mention | None = None
    range: Mention | None = None
    flag: Mention | None = None
    specimen: Mention | None = None
    date: Mention | None = None
    is_doubtful: bool = False
    is_sent: bool = False
    """Its parts are the fields of an HL7 or FHIR observation."""


class LabText:
    """One text, with what all of its results are read against."""

    def __init__(self, text: str, vocabulary: LabVocabulary, day_first: bool | None, locate: Locate | None) -> None:
        self.text, self.vocabulary, self.locate = text, vocabulary, locate
        self.dates = RecordDates(text, day_first)
        self.critical_marks = "".join(_LEGEND.findall(text)) if "*" in text or "!" in text else ""

    def result(
        self,
        test: LabTest,
        name: Span,
        value: ValueToken,
        *,
        unit: ValueToken | None = None,
        reference: Mention | None = None,
        flag: Mention | None = None,
        date: Mention | None = None,
        is_doubtful: bool = False,
    ) -> LabResult:
        number = "" if value.kind == "words" else (repaired if value.kind == "misread" else quantity_of)(value.text)
        spelled = usual_spelling(unit.text) if unit else ""
        test = as_measured(test, value.text if not number else "", spelled)
        if spelled and not fits_unit(test, spelled) and not _PER_DAY.search(spelled):
            meant = "" if is_listed_unit(spelled) else misread_unit(spelled, test)
            is_doubtful = is_doubtful or bool(meant) or is_foreign_unit(test, spelled)
            spelled = usual_spelling(meant) or spelled
        if reference and number and (meant := _misread_range(test, reference.value, spelled)):
            reference, is_doubtful = reference._replace(value=meant), True
        found = LabResult(
            Mention(test.name, *name),
            Mention(number, value.start, value.end) if number else None,
            None if number else value.mention,
            unit and Mention(spelled, unit.start, unit.end),
            reference,
            flag and flag._replace(value=flag_of(flag.value, self.critical_marks)),
            Mention(test.specimen, *name) if test.specimen else None,
            date,
        )
        is_doubtful = is_doubtful or bool(_RETRACTED.match(self.text, value.end))
        is_doubtful = is_doubtful or test.panel == UNKNOWN or value.kind == "misread" or date in self.dates.unsure
        return replace(found, is_doubtful=is_doubtful or _is_inconsistent(test, found))


def as_measured(test: LabTest, words: str, unit: str) -> LabTest:
    """The unit tells a count of neutrophils from their share, and a dipstick's words tell urine from blood."""
    tests = shipped_tests()
    if unit and unit != "%" and (count := tests.get(f"Absolute {test.name.lower()}")):
        return count
    if (test.name, unit) == ("RDW", "fL"):
        return tests["RDW-SD"]
    if test.specimen == BLOOD and (unit in ("/HPF", "/LPF") or _DIPSTICK_WORDS.match(words)):
        analyte = {"Total protein": "Protein", "Total bilirubin": "Bilirubin", "Hemoglobin": "Blood"}.get(test.name)
        is_either = test.name == "hCG"
        return test if is_either else tests.get(name_in(analyte or test.name, URINE), test)
    return test


def _misread_range(test: LabTest, written: str, unit: str) -> str:
    """A fax loses a range's dash, as in "3.5 7.2" or "135.145", or puts a speck before it."""
    found = _BROKEN_RANGE.fullmatch(written)
    low, high = filter(None, found.groups()) if found else ("0", "0")
    ends = Decimal(low), Decimal(high)
    is_possible_range = (
        test.limits and ends[0] < ends[1] and all(not end or is_possible(test, end, unit) for end in ends)
    )
    return f"{low}-{high}" if is_possible_range else ""


def is_foreign_unit(test: LabTest, unit: str) -> bool:
    """Whether the test is never reported in this unit."""
    return bool(unit and test.units) and not (fits_unit(test, unit) or unit in _NOT_CONVERTED or _PER_DAY.search(unit))


def is_possible_value(test: LabTest, value: ValueToken, unit: ValueToken | None) -> bool:
    number = quantity_of(value.text) if value.kind == "number" else ""
    return not number or is_possible(test, Decimal(number), unit.text if unit else "")


def _is_inconsistent(test: LabTest, result: LabResult) -> bool:
    """A misread digit or a value from the wrong column usually breaks one of these."""
    unit, flag = result.unit.value if result.unit else "", result.flag.value if result.flag else ""
    limits = quantity_of(result.range.value) if result.range else ""
    reference = Quantity.load(limits) if limits else None
    if reference and reference.low > reference.high:
        return True
    if result.range and re.match(r"[-.\d]", result.range.value) and not (reference and reference.exact is None):
        return not result.text
    if not result.value:
        return False
    if result.range and not reference and re.fullmatch("[1-4]1", result.value.value):
        return True  # Such as 2+.
    if reference and reference.is_range and _places(result.value.value) > _places(limits) + 1:
        return True
    value = Quantity.load(result.value.value)
    if value.low > value.high or (value.exact is not None and not is_possible(test, value.exact, unit)):
        return True
    ends = (reference.low, reference.high) if reference and reference.is_range and reference.low else ()
    if not all(is_possible(test, end, unit) for end in ends):
        return True
    if not reference or value.exact is None:
        return False
    if not flag and "." in limits and "." not in result.value.value and value.exact > 3 * reference.high:
        return True  # A lost decimal point.
    if flag.endswith("high"):
        return value.exact < reference.high
    return flag.endswith("low") and value.exact > reference.low


def _places(numbers: str) -> int:
    return max(map(len, re.findall(r"\.(\d+)", numbers)), default=0)


def checked_together(record: LabText, table: Sequence[LabResult], *, has_flags: bool) -> Iterator[LabResult]:
    """A row that lacks a date, or the flag, unit or range of its table's others, has probably lost it to OCR."""
    flagged = {one.date and one.date.value for one in table if one.flag}
    numbers = [one for one in table if one.value]
    has_units, has_ranges = (
        3 * sum(bool(getattr(one, part)) for one in numbers) > 2 * len(numbers) for part in ("unit", "range")
    )
    for one in table:
        test = shipped_tests().get(one.test.value)
        lacks_flag = not one.flag and (has_flags or (one.date and one.date.value) in flagged) and _is_outside_range(one)
        lacks_part = one.value and (
            (has_units and not one.unit and test and test.units) or (has_ranges and not one.range)
        )
        may_be_dated = record.dates.may_be_dated(one.test.start, _PAGE_LENGTH) or (record.locate and one.range)
        lacks_date = not one.date and (may_be_dated or record.dates.may_be_of_visit(one.test.start))
        yield replace(one, is_doubtful=True) if lacks_flag or lacks_date or (record.locate and lacks_part) else one


def _is_outside_range(result: LabResult) -> bool:
    limits = quantity_of(result.range.value) if result.range else ""
    if not limits or not result.value or (value := Quantity.load(result.value.value).exact) is None:
        return False
    reference = Quantity.load(limits)
    return not reference.low <= value <= reference.high
