"""Detects which labelling tool exported a file, and reads its tasks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from chartsift.apps.integrations.labelling_tools import brat, doccano, label_studio
from chartsift.apps.integrations.labelling_tools.imported_task import ImportedTask
from chartsift.errors import UserError
from chartsift.parsers import archives
from chartsift.parsers.decoding import decode
from chartsift.parsers.file_types import kind_of
from chartsift.parsers.json_objects import is_json, read_objects
from chartsift.parsers.rows import BadRow, InputFile

EXPECTED = "Label Studio's JSON, doccano's JSONL, or a ZIP of doccano's files or of a brat folder"
TaskOrError = ImportedTask | BadRow | archives.BadMember


def read_tasks(path: Path, name: str) -> Iterator[TaskOrError]:
    if kind_of(path, name) == "zip":
        return _warn_of_unlabelled(_from_zip(path))
    if not is_json(InputFile(path, name).text):
        raise UserError(f"The file is not {EXPECTED}.")
    return _warn_of_unlabelled(_from_json(path, name))


def _warn_of_unlabelled(tasks: Iterator[TaskOrError]) -> Iterator[TaskOrError]:
    """One warning for each rater, since an idle member's file holds every text of the project."""
    noted = set()
    for task in tasks:
        if isinstance(task, ImportedTask) and task.unlabelled_by and task.unlabelled_by not in noted:
            noted.add(task.unlabelled_by)
            task.warnings.append(
                f"{task.unlabelled_by} put no label on this text. It and any others like it stay unanswered by them,"
                " since the export does not say whether they were read."
            )
        yield task


def _from_json(path: Path, name: str, part: str = "") -> Iterator[TaskOrError]:
    for number, found in enumerate(read_objects(InputFile(path, name)), 1):
        task = found if isinstance(found, BadRow) else task_of(*found, PurePosixPath(name).stem, number)
        yield replace(task, sheet=part) if isinstance(task, BadRow) else replace(task, part=part)


def task_of(line: int, written: dict[str, Any], rater: str, number: int = 1) -> ImportedTask | BadRow:
    try:
        is_label_studio = label_studio.is_task(written)
        return label_studio.read_task(line, written) if is_label_studio else doccano.read_task(line, written, rater)
    except UserError as error:
        return BadRow(line, str(error))
    except (AttributeError, KeyError, TypeError, ValueError):
        return BadRow(line, f"Task {number} is not laid out as Label Studio or doccano write it.")


def _from_zip(path: Path) -> Iterator[TaskOrError]:
    """Folders that hold the same text are taken as different raters' work on it."""
    halves: dict[PurePosixPath, dict[str, str]] = {}
    for member in archives.members(path):
        name = PurePosixPath(member.name)
        if isinstance(member, archives.BadMember):
            yield member
        elif name.suffix.lower() in (".json", ".jsonl"):
            yield from _from_json(member.path, member.name, member.name)
        elif name.suffix.lower() in (".txt", ".ann"):
            pair = halves.setdefault(name.with_suffix(""), {})
            pair[name.suffix.lower()] = decode(member.path.read_bytes())
            if len(pair) == 2:
                del halves[name.with_suffix("")]
                task = brat.read_task(name.stem, pair[".txt"], pair[".ann"], name.parent.name or "brat")
                task.part = member.name
                yield task if task.text.strip() else archives.BadMember(member.name, "Its text is empty.")
        elif name.suffix.lower() != ".conf":
            yield archives.BadMember(member.name, "It is not a file of Label Studio, doccano or brat.")
    for name, pair in halves.items():
        yield archives.BadMember(f"{name}{next(iter(pair))}", "brat needs a .txt and an .ann file of the same name.")
