"""Tells a reference range or limit from a result, by its label or by its place beside the result."""

import re
from typing import TYPE_CHECKING

from chartsift.text.quantities import units_compatible

if TYPE_CHECKING:
    from chartsift.text.quantity_parser import Part

_LOOK_BACK = 50
_LABEL = re.compile(
    r"\b(?:(?P<sure>(?:ref(?:erence)?\.?|normal|expected|therapeutic|target|desirable)[ -]?"
    r"(?:range|interval|values?|limits?)|(?:upper|lower) limit(?: of normal)?|[ul]ln|cut-?off|threshold)"
    r"|(?P<of_ranges>ref(?:erence)?|goal|target|desirable|optimal|(?<=[(\[])(?:r[ri]|wnl))|normal|norm|nml|nl|nr|nv|n|range)"
    r"[.:=]{0,2} {0,3}(?:(?:is|of|up to) )?[(\[]?\Z",
    re.IGNORECASE,
)
_FLAG = r"(?:[(\[]?(?:HH?|LL?|[AN*!↑↓]|(?i:high|low|normal|abnormal|critical))[)\]]?)"
# Between a result and its range stand only a flag, a unit and the lines of a table.
_AFTER_RESULT = re.compile(
    rf"[ \t|]{{0,60}}(?P<flag>(?:(?:{_FLAG}|%|fL|pg|mmHg|[^\s/]{{1,8}}/[^\s/]{{1,8}})[ \t|]{{0,60}}){{1,3}})?"
    r"(?P<bracket>\n?[(\[] ?)?"
)
_BEFORE_RESULT = re.compile(r"(?: ?[^\s/]{1,8}/[^\s/)\]]{1,8})?(?P<bracket> ?[)\]])?[ \t|:=]+")
_LABEL_AFTER = re.compile(r" ?[(\[](?:ref(?:erence|\.)?(?: range)?|normal range)[)\]]", re.IGNORECASE)
_SHORT_GAP = re.compile(r".{0,8}")
_IN_NAME = re.compile(r"[^\W\d][-/]?\Z")


def is_reference(text: str, part: "Part", before: "Part | None", after: "Part | None") -> bool:
    """`before` and `after` are the quantities next to it."""
    if before and (_IN_NAME.search(text, max(before.start - 2, 0), before.start) or not _are_alike(before, part)):
        before = None
    if _is_labelled(text, part, before):
        return True
    if part.amount.exact is not None:
        return False
    if _LABEL_AFTER.match(text, part.unit_end):
        return True
    return bool((before and _follows_result(text, part, before)) or (after and _precedes_result(text, part, after)))


def _is_labelled(text: str, part: "Part", before: "Part | None") -> bool:
    label = _LABEL.search(text, max(part.start - _LOOK_BACK, 0), part.start)
    if not label:
        return False
    if label["sure"] and not text.endswith(("within ", "in the ", "within the "), 0, label.start()):
        return True
    # "Function is normal (55-60%)" gives the result, and "6.2, normal 3.5-5.1" does not.
    follows_result = before and _SHORT_GAP.fullmatch(text, before.unit_end, label.start())
    is_bracketed = text.endswith(("(", "["), 0, label.start()) and not label[0].lower().startswith("range")
    return part.amount.exact is None and bool(label["of_ranges"] or follows_result or is_bracketed)


def _follows_result(text: str, part: "Part", result: "Part") -> bool:
    gap = _AFTER_RESULT.fullmatch(text, result.unit_end, part.start)
    if not gap:
        return False
    # Without a unit or a flag between them, a bound in the next column is as likely the next day's result.
    is_set_apart = part.amount.is_range or gap["flag"] or (result.unit and not part.unit)
    return bool(gap["bracket"] or (is_set_apart and not result.amount.is_range))


def _precedes_result(text: str, part: "Part", result: "Part") -> bool:
    gap = _BEFORE_RESULT.fullmatch(text, part.unit_end, result.start)
    if not gap or not _are_alike(result, part):
        return False
    return bool(gap["bracket"]) or (part.amount.is_range and not result.amount.is_range and ":" not in gap[0])


def _are_alike(result: "Part", reference: "Part") -> bool:
    """A percentage beside a bare number explains a score, as in "5 (67-100%)"."""
    if result.unit and reference.unit:
        return units_compatible(result.unit, reference.unit)
    return reference.unit != "%" or result.amount.midpoint > 12
