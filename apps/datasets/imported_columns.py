"""Which imported columns hold numbers or dates. The plain layout gives those their type."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db.models import F, Func, TextField, Value
from django.db.models.functions import Coalesce

from chartsift.apps.datasets import headings
from chartsift.apps.datasets.definitions import ATTRIBUTE, METADATA
from chartsift.apps.datasets.deidentification.number_fields import MIN_YEAR_SHARE
from chartsift.apps.search.query.columns import EXTRAS
from chartsift.text.dates import NO_VALUE

NUMBER, DATE = "number", "date"
NUMERIC_TEXT = "numeric text"  # It stays text, but the redactor must not take its numbers for dates.
# A longer number may be an id, a postcode or a date, and a padded one is a code. Those stay text, and are redacted.
_SHORT_NUMBER = re.compile(r"-?(0|[1-9]\d{0,3})(\.\d+)?", re.ASCII)
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)([ T][\d:.+Z-]+)?", re.ASCII)
YEAR = re.compile(r"(18|19|20)\d\d(\.\d+)?|\d\d?\.(19|20)\d\d")
_DAYS_AND_MONTHS = (r"([12]?\d|3[01])\.(0[1-9]|1[0-2])", r"([1-9]|1[0-2])\.(0[1-9]|[12]\d|3[01])")


def parse_cell(cell: Any) -> float | dt.date | None:
    """Of a cell as the import normalised it."""
    if day := _DAY.fullmatch(text := str(cell).strip()):
        with suppress(ValueError):
            return dt.date.fromisoformat(day[1])
    return float(text) if _SHORT_NUMBER.fullmatch(text) else None


def column_types(project_id: int, names: Sequence[str], *, is_plain: bool) -> dict[str, str]:
    """Only the plain layout has `NUMBER` and `DATE`, for which every cell of the project must be one, or be empty."""
    imported = (name for name in names if name.startswith((METADATA, ATTRIBUTE)))
    return {name: type for name in imported if (type := _type_of(name, set(_cells(project_id, name)), is_plain))}


def _type_of(name: str, cells: set[str], is_plain: bool) -> str:
    if is_plain and {type(parse_cell(cell)) for cell in cells} == {dt.date}:
        return DATE
    numbers = [cell for cell in cells if isinstance(parse_cell(cell), float)]
    are_years = sum(bool(YEAR.fullmatch(cell)) for cell in numbers) >= MIN_YEAR_SHARE * len(numbers)
    are_days = any(all(re.fullmatch(form, cell) for cell in numbers) for form in _DAYS_AND_MONTHS)
    if are_years or are_days or 2 * len(numbers) < len(cells) or headings.YEAR.search(headings.heading_words(name)):
        return ""
    return NUMBER if is_plain and len(numbers) == len(cells) else NUMERIC_TEXT


def _cells(project_id: int, name: str) -> Iterator[str]:
    prefix, _, key = name.partition(".")
    model, column, _ = EXTRAS[prefix]
    cells = (
        Func(F(own), Value(key), arg_joiner=" ->> ", function="", output_field=TextField())
        for own in (f"normalised_{column}", column)
    )
    found = model.objects.filter(project=project_id).values_list(Coalesce(*cells), flat=True).distinct()
    return (cell.strip() for cell in found if cell and cell.strip().casefold() not in NO_VALUE)
