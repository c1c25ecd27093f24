"""Rewrites a Label Studio or doccano export without one patient's tasks."""

from pathlib import Path
from typing import Any

from chartsift.apps.integrations.labelling_tools.formats import task_of
from chartsift.parsers.erasure import KEPT, REMOVED, UNATTRIBUTED, FileErasure, Owner, hash_of
from chartsift.parsers.json_objects import read_as_written, row_of
from chartsift.parsers.rows import BadRow, InputFile
from chartsift.parsers.tables.headers import KEYS_BY_ROLE, header_key
from chartsift.parsers.tables.json_rewriter import json_like, json_of


def rewrite_tasks(erasure: FileErasure, source: InputFile, out: Path) -> None:
    """A mention is replaced by as many characters, so that span offsets stay valid."""
    with json_like(source, out) as add:
        for found, written in erasure.until_damage(read_as_written(source, exactly=True)):
            if isinstance(found, BadRow):
                # A truncated task may hold the start of one of the patient's documents.
                is_theirs = erasure.owners.full_identifiers.are_in(written)
                erasure.counts[REMOVED if is_theirs else UNATTRIBUTED] += bool(written)
            elif _is_erased_patients_task(erasure, *found):
                erasure.counts[REMOVED] += 1
            else:
                erasure.counts[KEPT] += 1
                left = erasure.value_without_mentions(found[1], {"id"}, keeps_length=True)
                add(json_of(erasure, left, found[1], written))


def _is_erased_patients_task(erasure: FileErasure, line: int, written: dict[str, Any]) -> bool:
    owners, task = erasure.owners, task_of(line, written, "")
    data = written.get("data")
    cells = row_of(line, data if isinstance(data, dict) else written).cells
    stated = {header_key(key): value.strip() for key, value in cells.items()}
    roles = ("record_number", "patient_name")
    number, name = (next(filter(None, map(stated.get, KEYS_BY_ROLE[role])), "") for role in roles)
    texts = list(cells.values()) if isinstance(task, BadRow) else [task.text]
    if any(owners.is_only_theirs(hash_of(text)) for text in texts):
        return True
    if (person := owners.of_person(number, name)) is Owner.ERASED_PATIENT or (number and person is Owner.OTHER_PATIENT):
        return person is Owner.ERASED_PATIENT
    is_filed = any(owners.on_file.get(hash_of(text)) for text in texts)
    return not is_filed and owners.are_named_in([cell for key, cell in cells.items() if key != "id"])
