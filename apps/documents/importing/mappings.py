"""Checking a table's column mapping, and previewing what importing it would give."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import stored_files
from chartsift.apps.documents.importing import table_warnings
from chartsift.apps.documents.models import Upload
from chartsift.apps.documents.signals import import_hooks
from chartsift.errors import UserError
from chartsift.parsers.archives import open_zip
from chartsift.parsers.gzip_files import is_gzipped
from chartsift.parsers.rows import InputFile, Row
from chartsift.parsers.tables.formats import parquet
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.mapping_proposal import propose_mapping
from chartsift.parsers.tables.profile import cached
from chartsift.parsers.tables.reader import TableFile, format_of, open_table
from chartsift.parsers.tables.records import TablePreview, preview
from chartsift.web import offload

T = TypeVar("T")
SMALL_BYTES = 8 * 2**20
NO_ROWS = "The table has a header, but no rows under it."
_UNSTORABLE = re.compile(r"(?<!\\)\\(x00|ud[89a-f])")  # as `repr` spells a NUL or a surrogate


@dataclass(frozen=True)
class ImportPreview:
    """What importing a table would give. It can go ahead when `problems` is empty."""

    mapping: ColumnMapping
    sheet_names: tuple[str, ...]
    encoding: str
    preview: TablePreview
    problems: list[str]
    warnings: list[str]
    would_supersede: int = 0


def parse_mapping(member: Member, sent: object) -> ColumnMapping:
    mapping = ColumnMapping.from_json(sent)
    if (mapping.labels or mapping.add_options) and not member.may(Right.MANAGE):
        raise UserError("Only a manager can import labels.")
    if _UNSTORABLE.search(repr(mapping)):
        raise UserError("The mapping holds a character that no column's name can.")
    return mapping


def open_mapped(path: Path, name: str, mapping: ColumnMapping) -> tuple[TableFile, ColumnMapping]:
    """The table and its complete mapping. One that does not say what a row is gets the proposed roles."""
    settings: dict[str, Any] = {"sheet": mapping.sheet or None, "encoding": mapping.encoding or None}
    table = cached(open_table(path, name=name.rpartition("/")[2], expected=mapping.used_columns, **settings))
    is_complete = mapping.text or mapping.file or (mapping.of_patients and mapping.record_number)
    return table, mapping if is_complete else _filled_in(mapping, propose_mapping(table))


def preview_file(member: Member, path: Path, name: str, mapping: ColumnMapping) -> ImportPreview:
    return _for_member(member, _read(path, name, mapping))


def preview_upload(member: Member, upload: Upload, mapping: ColumnMapping) -> ImportPreview:
    return _for_member(member, _on_upload(_read, upload, mapping))


def columns_of_upload(upload: Upload, mapping: ColumnMapping) -> tuple[str, ...]:
    return _on_upload(_columns, upload, mapping)


def _on_upload(work: Callable[[Path, str, ColumnMapping], T], upload: Upload, mapping: ColumnMapping) -> T:
    """A preview reads every row, so a large table waits for an offload slot.

    Delimited text needs little memory, and is not worth the second that starting a subprocess takes.
    """
    if upload.size <= SMALL_BYTES:
        with stored_files.local_path(upload.file.name) as path:
            if _is_small(path):
                return work(path, upload.name, mapping)
    with offload.offload_slot(), stored_files.local_path(upload.file.name) as path:
        if not is_gzipped(path) and not format_of(InputFile(path, upload.name)):
            return work(path, upload.name, mapping)
        return offload.offload(work, path, upload.name, mapping)


def _is_small(path: Path) -> bool:
    source = InputFile(path, "")
    if source.parts:
        with open_zip(path) as archive:
            return sum(entry.file_size for entry in archive.infolist()) <= SMALL_BYTES
    # These are compressed, so their size is no guide.
    return not (is_gzipped(path) or parquet.recognises(source))


def _read(path: Path, name: str, mapping: ColumnMapping) -> ImportPreview:
    return _previewed(*open_mapped(path, name, mapping))


def _columns(path: Path, name: str, mapping: ColumnMapping) -> tuple[str, ...]:
    return open_mapped(path, name, mapping)[0].columns


def _for_member(member: Member, found: ImportPreview) -> ImportPreview:
    found = _with_labels_checked(member.project_id, found)
    if not member.may(Right.BROWSE):
        return found
    zeros = table_warnings.leading_zeros_warning(member.project_id, found.preview.profile.record_numbers)
    superseded = table_warnings.would_supersede(member, found.preview.records if found.mapping.text else ())
    return replace(found, warnings=[*filter(None, [zeros]), *found.warnings], would_supersede=superseded)


def _filled_in(given: ColumnMapping, proposed: ColumnMapping) -> ColumnMapping:
    taken = {*given.used_columns, *given.metadata, *given.ignored}
    if given.patient_name:
        proposed = replace(proposed, family_name="", given_name="", middle_name="")
    if given.name_columns:
        proposed = replace(proposed, patient_name=())
    # Only a manager may import labels, so proposed ones are ignored. As metadata, annotators would see them.
    ignored = (*given.ignored, *(column for column in (*proposed.ignored, *proposed.labels) if column not in taken))
    roles: dict[str, Any] = {"labels": {}, "ignored": ignored}
    for role, value in vars(replace(proposed, text=(), file="") if given.of_patients else proposed).items():
        if isinstance(value, tuple):
            roles.setdefault(role, tuple(column for column in value if column not in taken))
        elif role != "labels" and not (isinstance(value, str) and value in taken):
            roles[role] = value
    return ColumnMapping(**roles | {role: value for role, value in vars(given).items() if value and role != "ignored"})


def check_table(project_id: int, table: TableFile, mapping: ColumnMapping) -> ImportPreview:
    """Check a table for its import. An empty table raises UserError, since no mapping can fix it."""
    found = _previewed(table, mapping, count=0)
    if NO_ROWS in found.problems:
        raise UserError(NO_ROWS)
    return _with_labels_checked(project_id, found)


def _previewed(table: TableFile, mapping: ColumnMapping, count: int = 10) -> ImportPreview:
    found = preview(table, mapping, count)
    has_rows = any(isinstance(row, Row) or not row.is_warning for row in chain(found.rows, table))
    problems = found.problems if has_rows else [NO_ROWS]
    return ImportPreview(mapping, table.sheet_names, table.encoding, found, problems, found.profile.warnings)


def _with_labels_checked(project_id: int, result: ImportPreview) -> ImportPreview:
    mapping, problems = result.mapping, list(result.problems)
    if mapping.labels:
        known = {key.casefold() for key in import_hooks.label_questions(project_id)}
        unknown = [key for key in dict.fromkeys(mapping.labels.values()) if key.casefold() not in known]
        problems += [f"No question about a document has the key “{key[:80]}”." for key in unknown]
        if mapping.of_patients:
            problems.append("A table of patients has no labels.")
    return replace(result, problems=problems)
