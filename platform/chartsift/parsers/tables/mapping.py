"""Which column of a table holds what."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from chartsift.errors import UserError
from chartsift.parsers.record import RowLabel, qualified
from chartsift.parsers.rows import Row
from chartsift.parsers.tables import column_types
from chartsift.parsers.tables.workbooks import ERROR_VALUES
from chartsift.text import dates
from chartsift.text.dates import NO_VALUE

_NO_IDENTIFIER = NO_VALUE | {error.casefold() for error in ERROR_VALUES}


@dataclass(frozen=True)
class ColumnMapping:
    """Each role names its column or columns. A column that is named nowhere becomes metadata, so none is lost."""

    text: tuple[str, ...] = ()
    source_id: str = ""
    record_number: str = ""
    authority: str = ""
    patient_name: tuple[str, ...] = ()
    family_name: str = ""
    given_name: str = ""
    middle_name: str = ""
    birth_date: str = ""
    sex: str = ""
    clinical_date: str = ""
    title: str = ""
    file: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # From a column to its question.
    rater: str = ""
    metadata: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    # These three hold only a user's choices. Other columns are inferred from their cells.
    types: dict[str, column_types.Type] = field(default_factory=dict)
    date_orders: dict[str, dates.Order] = field(default_factory=dict)
    decimal_marks: dict[str, column_types.Mark] = field(default_factory=dict)
    repeated_ids: str = ""
    of_patients: bool = False
    sheet: str = ""
    encoding: str = ""
    add_options: bool = False  # Whether an unknown label becomes an option of its question.

    def to_json(self) -> dict[str, Any]:
        return {role: list(value) if isinstance(value, tuple) else value for role, value in asdict(self).items()}

    @classmethod
    def from_json(cls, data: object) -> Self:
        """Checks the shape of what a user sent. One column may stand for a list of one."""
        if not isinstance(data, dict):
            raise UserError("A mapping is an object of roles and their columns.")
        kinds = {role.name: type(getattr(cls(), role.name)) for role in fields(cls)}
        roles: dict[str, Any] = {}
        for role, value in data.items():
            if role not in kinds:
                raise UserError(f"“{role}” is not a role. The roles are: {', '.join(kinds)}.")
            if not value:
                continue
            if kinds[role] is tuple and isinstance(value, str | list):
                value = (value,) if isinstance(value, str) else tuple(value)
            parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
            if not isinstance(value, kinds[role]) or not all(isinstance(part, str) for part in parts):
                raise UserError(f"“{role}” must be {_SHAPES[kinds[role]]}.{_choices_for(role)}")
            if role in _CHOICES and not set([value] if isinstance(value, str) else parts) <= set(_CHOICES[role]):
                raise UserError(f"“{role}” has a value that is not known.{_choices_for(role)}")
            roles[role] = value
        return cls(**roles)

    @property
    def date_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.clinical_date, self.birth_date)))

    @property
    def name_columns(self) -> tuple[str, ...]:
        return self.patient_name or tuple(filter(None, (self.given_name, self.middle_name, self.family_name)))

    @property
    def used_columns(self) -> tuple[str, ...]:
        """Those with a role other than metadata or ignored."""
        single = (self.source_id, self.record_number, self.authority, self.sex, self.title, self.file, self.rater)
        parts = (self.given_name, self.middle_name, self.family_name)
        return (*self.text, *self.patient_name, *self.labels, *self.date_columns, *filter(None, (*single, *parts)))

    @property
    def not_metadata(self) -> set[str]:
        return {*self.used_columns, *self.ignored} - set(self.metadata)

    def patient_key(self, row: Row) -> str:
        return qualified(usable_identifier(row, self.record_number), row.cells.get(self.authority, "").strip())

    def labels_of(self, row: Row) -> Iterator[RowLabel]:
        rater = row.cells.get(self.rater, "").strip()
        # Without a column of raters, several columns that answer one question are a rater each.
        questions = list(self.labels.values())
        for column, question in self.labels.items():
            value: str | tuple[str, ...] = row.cells.get(column, "").strip()
            if isinstance(row.nested.get(column), list):
                items = json.loads(row.cells[column])
                value = tuple(item if isinstance(item, str) else json.dumps(item) for item in items)
            if value:
                yield RowLabel(question, value, rater or (column if questions.count(question) > 1 else ""))


_SHAPES = {str: "a name", tuple: "a list of columns", dict: "an object of columns", bool: "true or false"}
_CHOICES: dict[str, tuple[str, ...]] = {
    "types": column_types.TYPES,
    "date_orders": dates.ORDERS,
    "decimal_marks": column_types.MARKS,
    "repeated_ids": ("join", "separate", "replace"),
}


def _choices_for(role: str) -> str:
    return f" Choose from: {', '.join(_CHOICES[role])}." if role in _CHOICES else ""


def text_of(row: Row, columns: tuple[str, ...]) -> str:
    """Several columns each go under their header, which makes them sections."""
    if len(columns) == 1:
        return "" if (text := row.cells.get(columns[0], "")).isspace() else text
    return "\n\n".join(f"{column}:\n{text}" for column in columns if (text := row.cells.get(column, "")).strip())


def identifier(row: Row, column: str, metadata: dict[str, str]) -> str:
    """`NULL` and similar go to `metadata`. As ids they would merge patients, or make reports replace each other."""
    if not (written := row.cells.get(column, "").strip()):
        return ""
    if written.casefold() in _NO_IDENTIFIER:
        metadata[column] = written
        return ""
    if written.startswith('="') and written.endswith('"'):
        return written[2:-1]  # How an export stops Excel from dropping zeros.
    if "E+" in written and written[1] in ".," and written[0].isdigit():
        raise UserError(f"Column “{column}”: a spreadsheet has rounded the number to {written}. Export it as text.")
    return written


def usable_identifier(row: Row, column: str) -> str:
    """Empty where `identifier` would refuse the row."""
    try:
        return identifier(row, column, {})
    except UserError:
        return ""
