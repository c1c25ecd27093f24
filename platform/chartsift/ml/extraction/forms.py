"""A form given as a JSON file, and its answers given as the rows of a table."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.ml.extraction.field import FieldSettings
from chartsift.ml.protocol import Example, Item, Span, Task, TaskOption
from chartsift.parsers.vocabularies import read_vocabulary
from chartsift.text.field_values import UnclearValueError, comparison_key, normalise

_TYPES = ("choice", "text", "number", "date", "code")
_SETTINGS: dict[str, tuple[type, str]] = {
    "type": (str, "text"),
    "many": (bool, "true or false"),
    "options": (list, "a list"),
    "unit": (str, "text"),
    "day_first": (bool, "true or false"),
    "mappings": (dict, "an object"),
    "vocabulary": (str, "a file's name"),
}
_NUMBER_AND_SIGN = re.compile(r"[^\d<>≤≥~.,−-]{0,4}(-?[\d.,]*\d)[^\d+]*")


def read_form(path: Path) -> list[tuple[Task, FieldSettings]]:
    form = _json(path.name, _read(path))
    if not isinstance(form, dict) or not form:
        raise UserError(f'{path.name}: Write the form as an object, such as {{"size": {{"type": "number"}}}}.')
    try:
        return [_field(name, described, path.parent) for name, described in form.items()]
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from error


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def _json(name: str, written: str | bytes) -> Any:
    try:
        return json.loads(written)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not JSON: {error}") from error


def _field(name: str, described: object, folder: Path) -> tuple[Task, FieldSettings]:
    given = (
        {key.lower(): value for key, value in described.items() if value is not None}
        if isinstance(described, dict)
        else {}
    )
    kind: Any = str(given.get("type")).strip().lower()
    if kind not in _TYPES:
        raise UserError(f"The field “{name}” needs a type, one of {', '.join(_TYPES)}.")
    for key, (wanted, in_words) in _SETTINGS.items():
        if not isinstance(given.get(key, wanted()), wanted):
            raise UserError(f"In the field “{name}”, “{key}” must be {in_words}.")
    options = [TaskOption(str(option), str(option)) for option in dict.fromkeys(map(str, given.get("options", ())))]
    if "vocabulary" in given:
        options += [
            TaskOption(t.code, t.name, examples=t.synonyms) for t in read_vocabulary(folder / given["vocabulary"])
        ]
    if kind == "choice" and not options:
        raise UserError(f"The choice “{name}” needs a list of options.")
    mappings = {written: str(meant) for written, meant in given.get("mappings", {}).items()}
    task = Task(name, kind, given.get("many", False), tuple(options), given.get("unit", ""))
    return task, FieldSettings(given.get("day_first"), mappings)


def answers_in(row: Mapping[str, Any], tasks: list[Task]) -> dict[str, list[str]]:
    """From the row's `fields`, or else from a column for each field, where a blank cell means "unknown"."""
    if "fields" in row:
        given = _nested(row, "fields", dict)
    else:
        many = {task.name.casefold() for task in tasks if task.many}
        cells = {name: cell for name, cell in row.items() if cell != ""}
        given = {
            name: cell.split(";") if name in many and isinstance(cell, str) else cell for name, cell in cells.items()
        }
    given = {name.strip().casefold(): values for name, values in given.items() if values is not None} | given
    found = {task.name: given.get(task.name, given.get(task.name.casefold())) for task in tasks}
    return {
        name: [str(value) for value in (values if isinstance(values, list) else [values]) if value not in (None, "")]
        for name, values in found.items()
        if values is not None
    }


def spans_in(row: Mapping[str, Any], length: int) -> dict[str, list[Span]]:
    spans: dict[str, list[Span]] = {}
    for span in _nested(row, "spans", list):
        match span:
            case {"field": str(name), "start": int(start), "end": int(end)} if 0 <= start < end <= length:
                spans.setdefault(name, []).append((start, end))
            case _:
                raise UserError(f"Each span needs a field, and a start and an end within its {length} characters.")
    return spans


def _nested(row: Mapping[str, Any], column: str, wanted: type) -> Any:
    cell = row.get(column) or wanted()
    value = _json(f"“{column}”", cell) if isinstance(cell, str) else cell
    if not isinstance(value, wanted):
        raise UserError(f"“{column}” must be a JSON {'object' if wanted is dict else 'list'}.")
    return value


def example_of(task: Task, settings: FieldSettings, item: Item, values: list[str], spans: list[Span]) -> Example:
    """Raises `UnclearValueError` if a value does not fit the field."""
    return Example(item, tuple(_clean(task, settings, value) for value in values), tuple(spans))


def _clean(task: Task, settings: FieldSettings, value: str) -> str:
    if task.kind == "choice" or task.kind == "finding":
        meant = comparison_key(normalise("text", value, mappings=settings.mappings))
        fitting = [option.key for option in task.options if comparison_key(option.name) == meant or option.key == value]
        if not fitting:
            raise UnclearValueError(f"“{value[:60]}” is not one of the options.")
        return value if value in fitting else fitting[0]
    # A field with no unit takes numbers as documents write them, whatever sign or word stands next to them.
    if task.kind == "number" and not task.unit and (bare := _NUMBER_AND_SIGN.fullmatch(value.strip())):
        value = bare[1]
    return normalise(task.kind, value, unit=task.unit, day_first=settings.day_first, mappings=settings.mappings)
