"""Tables of any format, as rows of exact text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers.decoding import codec_of
from chartsift.parsers.rows import BadRow, InputFile, Row, TableSheet
from chartsift.parsers.tables import delimited, workbooks
from chartsift.parsers.tables.formats import json_rows, ods, parquet, xls, xlsx
from chartsift.parsers.tables.grids import known_headers
from chartsift.parsers.tables.headers import header_key

FORMATS = (json_rows, ods, parquet, xls, xlsx)
WORKBOOKS = (ods, xls, xlsx)


@dataclass(frozen=True)
class TableFile:
    """Each iteration reads the file again. It raises UserError only where the rest of the file cannot be read."""

    columns: tuple[str, ...]
    sheet_names: tuple[str, ...]
    sheets: tuple[TableSheet, ...]
    encoding: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def about_rows(self) -> int:
        return sum(sheet.about_rows for sheet in self.sheets)

    def __iter__(self) -> Iterator[Row | BadRow]:
        yield from (BadRow(1, warning, is_warning=True) for warning in self.warnings)
        spelling = {column.casefold(): column for column in self.columns}
        for sheet in self.sheets:
            if sheet.is_hidden:
                cause = f"The sheet “{sheet.name}” is hidden, so it is left out. Choose it to import it."
                yield BadRow(1, cause, sheet.name, is_warning=True)
            elif sheet.columns == self.columns:
                yield from sheet.rows()
            elif {column.casefold() for column in sheet.columns} == spelling.keys():
                for row in sheet.rows():
                    if isinstance(row, Row):
                        row.cells = {spelling.get(name.casefold(), name): cell for name, cell in row.cells.items()}
                    yield row
            else:
                yield BadRow(1, "This sheet has other columns, so it was not read. Import it by itself.", sheet.name)


def format_of(source: InputFile) -> ModuleType | None:
    """The module that reads this file, unless it is delimited text or no table at all."""
    return next((module for module in FORMATS if module.recognises(source)), None)


def open_table(
    path: Path | str,
    *,
    name: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    expected: Iterable[str] = (),
) -> TableFile:
    """Sheets with the same columns are read as one table, unless `sheet` chooses one. Any other is a BadRow."""
    if encoding:
        codec_of(encoding)
    source = InputFile(Path(path), name or Path(path).name, frozenset(map(header_key, expected)), encoding)
    form = format_of(source) or delimited
    found = workbooks.sheets(form.worksheets(source), source.expected) if form in WORKBOOKS else form.sheets(source)
    if not found:
        raise UserError(f"{source.name} is empty, or has no header that can be read.")
    names = tuple(one.name for one in found if one.name)
    if not (chosen := [one for one in found if sheet in (None, one.name)]):
        raise UserError(f"{source.name} has no sheet “{sheet}”. Its sheets are: {', '.join(names)}.")
    # Hidden sheets come first, so that a preview names them.
    chosen = [replace(chosen[0], is_hidden=False)] if sheet else sorted(chosen, key=lambda one: not one.is_hidden)
    if not (visible := [one for one in chosen if not one.is_hidden]):
        raise UserError(f"{source.name} has data only on hidden sheets: {', '.join(names)}. Unhide one, or choose it.")
    main = max(visible, key=lambda one: min(2, known_headers(list(one.columns), source.expected)))
    if form not in (delimited, json_rows):
        return TableFile(main.columns, names, tuple(chosen))
    return TableFile(main.columns, names, tuple(chosen), source.encoding, source.found_encoding.warnings)


def read_rows(path: Path | str, required: Sequence[str] = (), one_of: Sequence[str] = ()) -> list[dict[str, Any]]:
    """The whole table, which must have every `required` column, one of `one_of`, and no bad row. Warnings are printed.

    Keys are spelled as asked for, and otherwise in lower case. Values are text, or JSON's own lists and objects.
    """
    name = Path(path).name
    table = open_table(path, expected=(*required, *one_of))
    asked = {header_key(column): column for column in (*required, *one_of)}
    key_of = cache(lambda column: asked.get(header_key(column), column.casefold()))
    present = {key_of(column) for column in table.columns}
    for choices in [*([column] for column in required), *([one_of] if one_of else [])]:
        if present.isdisjoint(choices):
            wanted = " or ".join(f"“{column}”" for column in choices)
            raise UserError(f"{name} has no column {wanted}. Its columns are: {', '.join(table.columns)[:300]}.")
    if twice := [column for column in table.columns if header_key(column.rpartition(" (column ")[0]) in asked]:
        raise UserError(f"{name} has two columns named “{twice[0].rpartition(' (column ')[0]}”. Rename one.")
    rows = []
    for row in table:
        if isinstance(row, BadRow) and row.is_warning:
            print(f"{name}: {row}", file=sys.stderr)
            continue
        if isinstance(row, BadRow):
            raise UserError(f"{name}: {row}")
        values = {key_of(column): value for column, value in (row.cells | row.nested).items()}
        if len(values) < len(row.cells):
            raise UserError(f"{name}: Line {row.line}: Two columns have the same name. Rename one.")
        if missing := [column for column in required if column not in values]:
            raise UserError(f"{name}: Line {row.line}: It has no “{missing[0]}”.")
        rows.append(values)
    return rows
