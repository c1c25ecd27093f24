"""A field's value as someone wrote it, turned into the one text that is stored, compared and searched."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

from chartsift.errors import UserError
from chartsift.text.dates import parse_date
from chartsift.text.folding import normalise_text
from chartsift.text.quantities import UnclearValueError
from chartsift.text.quantity_parser import parse_quantity

ValueKind = Literal["text", "number", "date", "code"]
MAX_VALUE_LENGTH = 2000

_HARMLESS = re.compile(
    r"""(?P<between>(?<=\d)[\s.,;:'"()\[\]_/-]+(?=\d))   # 1.5 is not 15
      | (?P<kept>(?<![\w.])[-.](?=\.?\d)                 # a minus sign, or .5
               | (?<=[\w(])-(?!\w)                       # HER2-
               | -(?=[\s.)]*$))
      | [\s.,;:'"()\[\]_/-]""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)(?!\d{3}(?!\d))")


def normalise(
    kind: ValueKind,
    raw: str,
    *,
    unit: str = "",
    dimensions: str = "",
    day_first: bool | None = None,
    mappings: Mapping[str, str] = MappingProxyType({}),
) -> str:
    """A `Quantity` in `unit`, an ISO date, or tidied text. Raises `UnclearValueError` rather than guess.

    `mappings` replace a whole value, in any of its spellings, before it is read.
    """
    if len(raw) > MAX_VALUE_LENGTH:
        raise UnclearValueError(f"A value may have at most {MAX_VALUE_LENGTH} characters; this one has {len(raw)}.")
    text = _mapped(normalise_text(raw).rstrip(" ,;:"), mappings)
    if not text:
        raise UnclearValueError("The value is empty.")
    if kind == "number":
        return str(parse_quantity(text, unit, dimensions))
    if kind == "date":
        try:
            date = parse_date(text, day_first)
        except UserError as error:
            raise UnclearValueError(str(error)) from error
        if date is None:
            raise UnclearValueError(f"“{text}” is not a date. If there is none, answer “not stated”.")
        return date.isoformat()
    return text


def comparison_key(text: str) -> str:
    """Equal for spellings that differ only in case, spacing or harmless punctuation.

    Signs and whatever separates two digits are kept: `HER2+` is not `HER2-`, nor `1.5` `15`.
    """
    plain = _DECIMAL_COMMA.sub(".", normalise_text(text).casefold())
    return _HARMLESS.sub(_significant_marks, plain) or plain


def _significant_marks(marks: re.Match[str]) -> str:
    if marks["between"]:
        return marks["between"].replace(" ", "") or " "
    return marks["kept"] or ""


def _mapped(text: str, mappings: Mapping[str, str]) -> str:
    if not mappings:
        return text
    key = comparison_key(text)
    # A mapping's target is also the spelling to keep for its own variants.
    pairs = [*mappings.items(), *((target, target) for target in mappings.values())]
    return next((normalise_text(target) for written, target in pairs if comparison_key(written) == key), text)
