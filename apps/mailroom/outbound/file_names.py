"""Builds safe file names from a manager's pattern."""

import re
import unicodedata
from collections.abc import Mapping

from chartsift.errors import UserError

FIELDS = ("record_number", "name", "birth_date", "date", "type", "received", "document")
LISTED_FIELDS = ", ".join(f"{{{name}}}" for name in FIELDS)
MAX_STEM_BYTES = 180  # Leaves room for the id and the suffix on any file system
_FIELD = re.compile(r"\{(\w*)\}")


def check_pattern(pattern: str) -> None:
    if unknown := [name for name in _FIELD.findall(pattern) if name.lower() not in FIELDS]:
        raise UserError(f"There is no {{{unknown[0]}}}. Use {LISTED_FIELDS}.", field="pattern")
    if stray := re.search(r"[^\w-]", _FIELD.sub("", pattern)):
        problem = f"Between its fields a pattern may have letters, digits, - and _, but not “{stray[0]}”."
        raise UserError(problem, field="pattern")


def file_name(pattern: str, values: Mapping[str, str], number: int) -> str:
    """The name without a suffix. It ends in the delivery's number, so it is unique."""

    def plain(field: re.Match[str]) -> str:
        # Underscores are left to the pattern, so that a receiver can split a name at them.
        return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", values[field[1].lower()])).strip("-") or "none"

    stem = _FIELD.sub(plain, pattern).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
    return f"{stem}_{number}".lstrip("-_")
