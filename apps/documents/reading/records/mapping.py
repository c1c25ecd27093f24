"""Which column of a table holds what, and the records that follow from it."""

import datetime as dt
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from itertools import islice
from typing import Any, Self

from chartsift.apps.documents.reading.records import dates
from chartsift.apps.documents.reading.records.proposal import SAMPLE_ROWS, propose_roles
from chartsift.apps.documents.reading.records.record import Label, Patient, Record, sex_of
from chartsift.apps.documents.reading.records.rows import BadRow, Row
from chartsift.apps.documents.reading.records.tables import Table
from chartsift.errors import UserError


@dataclass(frozen=True)
class Mapping:
    """Each role names its column or columns. A column that is named nowhere becomes metadata, so none is lost."""

    text: tuple[str, ...] = ()
    source_id: str = ""
    record_number: str = ""
    authority: str = ""
    patient_name: tuple[str, ...] = ()
    birth_date: str = ""
    sex: str = ""
    clinical_date: str = ""
    title: str = ""
    file: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # From a column to its question.
    rater: str = ""
    metadata: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    date_orders: dict[str, dates.Order] = field(default_factory=dict)  # Only where a person has said so.
    of_patients: bool = False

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
            if value is None or value == "":
                continue
            if kinds[role] is tuple and isinstance(value, str | list):
                value = (value,) if isinstance(value, str) else tuple(value)
            names = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
            if not isinstance(value, kinds[role]) or not all(isinstance(name, str) for name in names):
                raise UserError(f"“{role}” must be {_SHAPES[kinds[role]]}.")
            roles[role] = value
        if not set(roles.get("date_orders", {}).values()) <= set(dates.ORDERS):
            raise UserError(f"A date order is one of: {', '.join(dates.ORDERS)}.")
        return cls(**roles)

    @property
    def date_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.clinical_date, self.birth_date)))

    @property
    def used_columns(self) -> tuple[str, ...]:
        """Those with a role other than metadata or ignored."""
        single = (self.source_id, self.record_number, self.authority, self.sex, self.title, self.file, self.rater)
        return (*self.text, *self.patient_name, *self.labels, *self.date_columns, *filter(None, single))


_NO_IDENTIFIER = dates.NO_VALUE | {"#ref!", "#value!", "#name?"}
_SHAPES = {str: "a column's name", tuple: "a list of columns", dict: "an object of columns", bool: "true or false"}


@dataclass(frozen=True)
class Preview:
    """`problems` must be settled before the table is imported. `date_orders` has the columns not yet given one."""

    columns: tuple[str, ...]
    rows: list[Row | BadRow]
    records: list[Record | BadRow]
    date_orders: dict[str, dates.ColumnOrder]
    problems: list[str]


def propose_mapping(table: Table) -> Mapping:
    return Mapping(**propose_roles(table))


def preview(table: Table, mapping: Mapping, count: int = 10) -> Preview:
    rows = list(islice(table, count))
    if problems := _role_problems(table, mapping):
        return Preview(table.columns, rows, [], {}, problems)
    reader = _RecordReader(table, mapping)
    orders = reader.open_orders()
    return Preview(table.columns, rows, [reader.read(row) for row in rows], orders, _date_problems(orders))


def records(table: Table, mapping: Mapping) -> Iterator[Record | BadRow]:
    """Raises UserError at once if the mapping does not fit the table, or the order of its dates must be asked."""
    reader = _RecordReader(table, mapping)
    if problems := _role_problems(table, mapping) or _date_problems(reader.open_orders()):
        raise UserError(" ".join(problems))
    return map(reader.read, table)


def _role_problems(table: Table, mapping: Mapping) -> list[str]:
    absent = [column for column in dict.fromkeys(mapping.used_columns) if column not in table.columns]
    checks = {
        "Choose the column of record numbers.": mapping.of_patients and not mapping.record_number,
        "A table of patients has no text or file column.": mapping.of_patients and (mapping.text or mapping.file),
        "Choose the column of text, or of file names.": not (mapping.of_patients or mapping.text or mapping.file),
        "Choose a column of text or one of file names, not both.": mapping.text and mapping.file,
    }
    return [f"The table has no column “{name}”." for name in absent] + [say for say, fails in checks.items() if fails]


def _date_problems(orders: dict[str, dates.ColumnOrder]) -> list[str]:
    return [
        f"Column “{column}”: {found.problem} {'Correct them' if found.mixed else 'Choose the order'}."
        for column, found in orders.items()
        if found.problem
    ]


class _RecordReader:
    def __init__(self, table: Table, mapping: Mapping) -> None:
        self.table, self.mapping = table, mapping
        self.not_metadata = {*mapping.used_columns, *mapping.ignored} - set(mapping.metadata)
        self.decided = cache(self._decide)

    def _decide(self, column: str) -> dates.ColumnOrder:
        return dates.decide_order(row.cells.get(column, "") for row in self.table if isinstance(row, Row))

    def open_orders(self) -> dict[str, dates.ColumnOrder]:
        """The whole table is read for this only if its first rows have a date that needs an order."""
        columns = [column for column in self.mapping.date_columns if column not in self.mapping.date_orders]
        sample = [row.cells for row in islice(self.table, SAMPLE_ROWS if columns else 0) if isinstance(row, Row)]
        return {
            column: self.decided(column)
            for column in columns
            if any(dates.needs_order(cells.get(column, "")) for cells in sample)
        }

    def read(self, row: Row | BadRow) -> Record | BadRow:
        if isinstance(row, BadRow):
            return row
        try:
            return self._record(row)
        except UserError as error:
            return BadRow(row.line, str(error), row.sheet)

    def _date(self, row: Row, column: str, *, birth: bool = False, today: dt.date | None = None) -> dt.date | None:
        if not (written := row.cells.get(column)):
            return None
        order = self.mapping.date_orders.get(column)
        if not order and dates.needs_order(written):
            if (found := self.decided(column)).problem:
                raise UserError(_date_problems({column: found})[0])
            order = found.order
        try:
            return dates.parse_in_order(written, order, birth=birth, today=today)
        except dates.DateError as error:
            raise UserError(f"Column “{column}”: {error}") from error

    def _record(self, row: Row) -> Record:
        mapping, cell = self.mapping, row.cells.get
        record = Record(
            row.line,
            text=text_of(row, mapping.text),
            file=cell(mapping.file, "").strip().replace("\\", "/").removeprefix("./"),
            clinical_date=self._date(row, mapping.clinical_date),
            title=cell(mapping.title, "").strip(),
            metadata={name: value for name, value in row.cells.items() if value and name not in self.not_metadata},
            labels=tuple(_labels(row, mapping)) if mapping.labels else (),
            sheet=row.sheet,
        )
        if (sex := sex_of(cell(mapping.sex, ""))) is None:
            record.metadata[mapping.sex] = row.cells[mapping.sex]
        record.source_id = identifier(row, mapping.source_id, record.metadata)
        number = identifier(row, mapping.record_number, record.metadata)
        name = " ".join(" ".join([cell(column, "") for column in mapping.patient_name]).split())
        born = self._date(row, mapping.birth_date, birth=True, today=record.clinical_date)
        if number or name or born or sex:
            record.patient = Patient(number, cell(mapping.authority, "").strip(), name, born, sex or "")
        if not (number if mapping.of_patients else record.text or record.file):
            raise UserError(
                f"The row has nothing in “{mapping.file or ', '.join(mapping.text) or mapping.record_number}”."
            )
        return record


def identifier(row: Row, column: str, metadata: dict[str, str]) -> str:
    """`NULL` and its like go to `metadata`. As ids they would join strangers, or have one report replace another."""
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


def text_of(row: Row, columns: tuple[str, ...]) -> str:
    """Several columns each go under their header, which makes them sections."""
    if len(columns) == 1:
        return "" if (text := row.cells.get(columns[0], "")).isspace() else text
    return "\n\n".join(f"{column}:\n{text}" for column in columns if (text := row.cells.get(column, "")).strip())


def _labels(row: Row, mapping: Mapping) -> Iterator[Label]:
    rater = row.cells.get(mapping.rater, "").strip()
    # Without a column of raters, several columns that answer one question are a rater each.
    questions = list(mapping.labels.values())
    for column, question in mapping.labels.items():
        value: str | tuple[str, ...] = row.cells.get(column, "").strip()
        if isinstance(row.nested.get(column), list):
            value = tuple(item if isinstance(item, str) else json.dumps(item) for item in json.loads(row.cells[column]))
        if value:
            yield Label(question, value, rater or (column if questions.count(question) > 1 else ""))
