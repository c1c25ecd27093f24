"""A table's rows as records, under a column mapping."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from chartsift.errors import UserError
from chartsift.parsers.record import PatientDetails, Record, sex_of
from chartsift.parsers.rows import BadRow, Row
from chartsift.parsers.tables import names, repeated_ids
from chartsift.parsers.tables.mapping import ColumnMapping, identifier, text_of
from chartsift.parsers.tables.profile import Profile, profile_of
from chartsift.parsers.tables.reader import TableFile
from chartsift.text import dates


@dataclass(frozen=True)
class TablePreview:
    """`problems` must be resolved before the import. `profile` is empty until the roles fit the table."""

    columns: tuple[str, ...]
    rows: list[Row | BadRow]
    records: list[Record | BadRow]
    profile: Profile
    problems: list[str]


def preview(table: TableFile, mapping: ColumnMapping, count: int = 10) -> TablePreview:
    rows = list(islice(table, count))
    if problems := _role_problems(table, mapping):
        return TablePreview(table.columns, rows, [], Profile({}, {}, repeated_ids.RepeatedIds({}), set()), problems)
    profile = profile_of(table, mapping, with_record_numbers=count > 0)
    first = list(islice(_RecordReader(mapping, profile).records(table), count))
    return TablePreview(table.columns, rows, first, profile, _open_questions(mapping, profile))


def records(table: TableFile, mapping: ColumnMapping, profile: Profile | None = None) -> Iterator[Record | BadRow]:
    """Raises UserError at once if the mapping does not fit the table, or leaves a question open.

    A preview's `profile` saves reading the table for it again.
    """
    if problems := _role_problems(table, mapping):
        raise UserError(" ".join(problems))
    profile = profile or profile_of(table, mapping)
    if problems := _open_questions(mapping, profile):
        raise UserError(" ".join(problems))
    warnings = (BadRow(1, warning, is_warning=True) for warning in profile.warnings)
    return chain(warnings, _RecordReader(mapping, profile).records(table))


def _role_problems(table: TableFile, mapping: ColumnMapping) -> list[str]:
    absent = [column for column in dict.fromkeys(mapping.used_columns) if column not in table.columns]
    checks = {
        "Choose the column of record numbers.": mapping.of_patients and not mapping.record_number,
        "A table of patients has no text or file column.": mapping.of_patients and (mapping.text or mapping.file),
        "Choose the column of text, or of file names.": not (mapping.of_patients or mapping.text or mapping.file),
        "Choose a column of text or one of file names, not both.": mapping.text and mapping.file,
        "Choose the whole name or its parts, not both.": mapping.patient_name
        and (mapping.given_name or mapping.middle_name or mapping.family_name),
        "Rows that name files cannot be joined. Keep them separate.": mapping.file and mapping.repeated_ids == "join",
    }
    return [f"The table has no column “{name}”." for name in absent] + [say for say, fails in checks.items() if fails]


def _open_questions(mapping: ColumnMapping, profile: Profile) -> list[str]:
    questions = [_date_problem(column, found) for column, found in profile.date_orders.items() if found.problem]
    if profile.repeated.last_rows and not mapping.repeated_ids:
        questions.append(profile.repeated.question)
    return questions


def _date_problem(column: str, found: dates.ColumnOrder) -> str:
    return f"Column “{column}”: {found.problem} {'Correct them' if found.mixed else 'Choose the order'}."


class _RecordReader:
    def __init__(self, mapping: ColumnMapping, profile: Profile) -> None:
        self.mapping, self.profile = mapping, profile
        self.not_metadata = mapping.not_metadata
        self.typed = {column: found for column, found in profile.types.items() if found.type != "text"}
        self.has_name_parts = bool(mapping.name_columns and not mapping.patient_name)

    def records(self, table: TableFile) -> Iterator[Record | BadRow]:
        if self.profile.repeated.last_rows and self.mapping.repeated_ids:
            return repeated_ids.resolved(table, self.mapping, self.profile.repeated, self.read)
        return map(self.read, table)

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
        if (found := self.profile.date_orders.get(column)) and dates.needs_order(written):
            if found.problem:
                raise UserError(_date_problem(column, found))
            order = found.order
        try:
            date = dates.parse_in_order(written, order, birth=birth, today=today)
            if birth and date:
                dates.check_birth_date(date, today)
        except dates.DateError as error:
            raise UserError(f"Column “{column}”: {error}") from error
        return date

    def _birth_date(self, row: Row, record: Record) -> dt.date | None:
        column = self.mapping.birth_date
        if (written := row.cells.get(column)) and dates.is_placeholder(written):
            record.metadata[column] = written
            return None
        return self._date(row, column, birth=True, today=record.clinical_date)

    def _name(self, row: Row, has_number: bool) -> names.Name:
        mapping, cell = self.mapping, row.cells.get
        if self.has_name_parts:
            given, middle = cell(mapping.given_name, ""), cell(mapping.middle_name, "")
            return names.name_of_parts(given, middle, cell(mapping.family_name, ""))
        name = names.name_of_columns(row.cells, mapping.patient_name)
        # With no record number, the name as written is part of the document's identity.
        return names.split_name(name.full) if has_number and len(mapping.patient_name) == 1 else name

    def _record(self, row: Row) -> Record:
        mapping, cell = self.mapping, row.cells.get
        record = Record(
            row.line,
            text=text_of(row, mapping.text),
            file=cell(mapping.file, "").strip().replace("\\", "/").removeprefix("./"),
            clinical_date=self._date(row, mapping.clinical_date),
            title=cell(mapping.title, "").strip(),
            metadata={name: value for name, value in row.cells.items() if value and name not in self.not_metadata},
            labels=tuple(mapping.labels_of(row)) if mapping.labels else (),
            sheet=row.sheet,
            not_read=row.not_read,
        )
        for column, found in self.typed.items():
            if (written := cell(column)) and (value := found.normalised(written)):
                record.normalised[column] = value
        if (sex := sex_of(cell(mapping.sex, ""))) is None:
            record.metadata[mapping.sex] = row.cells[mapping.sex]
        record.source_id = identifier(row, mapping.source_id, record.metadata)
        number = identifier(row, mapping.record_number, record.metadata)
        name, born = self._name(row, bool(number)), self._birth_date(row, record)
        if number or name.full or born or sex:
            authority = cell(mapping.authority, "").strip()
            record.patient = PatientDetails(
                number, authority, name.full, born, sex or "", family_name=name.family, given_name=name.given
            )
        if not (number if mapping.of_patients else record.text or record.file):
            columns = mapping.file or ", ".join(mapping.text) or mapping.record_number
            raise UserError(f"The row has nothing in “{columns}”.")
        return record
