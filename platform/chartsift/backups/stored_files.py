"""Finds the stored files that rows refer to, the orphans that none does, and the damaged ones."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import FileField, Model

from chartsift.apps.documents.stored_files import checksum_in, list_files
from chartsift.launcher.environment import fewer_collections
from chartsift.sql import execute, fetch_rows

BATCH_SIZE = 1000
JOB = "job"
MISSING, ALTERED, INCONSISTENT = "missing", "altered", "disagrees with its answers"
FROM_BACKUP = "Run `chartsift verify --repair --backup FILE`."
WITHOUT_BACKUP = {
    "upload": "What was imported from it is unharmed.",
    "scan": "Its pages that were read are unharmed.",
    "page image": "The page's text and answers are unharmed.",
    "model version": "Or save a new version on the model's page.",
    "dataset": "Or withdraw the dataset, and freeze another.",
}
# A job deletes its file just before it ends, so a job's missing file is not damage.
_JOB_FILES = f"""
    SELECT payload ->> 'file' AS name, '' AS sha256, NULL::bigint AS size, '{JOB}' AS kind, id AS row
    FROM jobs_job WHERE state <> 'done' AND payload ->> 'file' <> ''
"""
_EXISTING_COLUMNS = (
    "SELECT table_name::text, column_name::text FROM information_schema.columns WHERE table_schema = current_schema"
)
# A bucket may hold more, such as backups or another installation under a prefix.
_OWN_NAMES = re.compile(r"(projects|models)/\d+/|\d+/vocabularies/|check-[0-9a-f]{32}$")
_KINDS = {"page": "page image", "document": "scan", "version": "model version", "dataset file": "dataset"}


@dataclass(frozen=True)
class FileReference:
    """A stored file, its expected checksum and size, and a row that refers to it."""

    name: str
    sha256: str
    size: int | None
    kind: str
    row: int

    @property
    def checksum(self) -> str:
        """The SHA-256, a prefix of it, or the empty string if it is unknown."""
        return self.sha256 or checksum_in(self.name)

    @property
    def repair(self) -> str:
        return f"{FROM_BACKUP} {WITHOUT_BACKUP.get(self.kind, '')}".strip()

    def matches(self, sha256: str, size: int) -> bool:
        return sha256.startswith(self.checksum) and self.size in (None, size)


@dataclass(frozen=True)
class IntegrityProblem:
    """It holds ids, and never a patient's text."""

    problem: str
    kind: str
    id: int
    file: str = ""
    repair: str = ""


@cache
@fewer_collections()
def _models_after(migrations: frozenset[tuple[str, str]]) -> list[type[Model]]:
    """The models as these migrations leave them. Later ones may rename a table."""
    loader = MigrationLoader(None)
    return loader.project_state(sorted(migrations & loader.graph.nodes.keys())).apps.get_models()


def references_query() -> str:
    """SQL for every file reference. It follows the applied migrations, because a backup does not migrate."""
    present = set(fetch_rows(_EXISTING_COLUMNS))
    parts = [_JOB_FILES]
    for model in _models_after(frozenset(MigrationRecorder(connection).applied_migrations())):
        table, kind = model._meta.db_table, str(model._meta.verbose_name)
        for field in model._meta.concrete_fields:
            if (isinstance(field, FileField) or field.name == "file") and (table, field.column) in present:
                sha256 = "sha256" if (table, "sha256") in present else "''"
                size = "size" if (table, "size") in present else "NULL"
                described = f"{field.column}, {sha256}, {size}, '{_KINDS.get(kind, kind)}', {model._meta.pk.column}"
                parts.append(f"SELECT {described} FROM {table} WHERE {field.column} <> ''")
    return " UNION ALL ".join(parts)


def file_references(where: str = "true", values: Sequence[Any] = ()) -> Iterator[list[FileReference]]:
    """In batches, each file once. Outside a transaction, this holds no snapshot while the caller works."""
    query = f"SELECT DISTINCT ON (name) * FROM ({references_query()}) named WHERE {where} ORDER BY name, sha256 DESC"
    with connection.chunked_cursor() as cursor:
        cursor.execute(query, values)
        while rows := cursor.fetchmany(BATCH_SIZE):
            yield [FileReference(*row) for row in rows]


def still_referenced(names: Sequence[str]) -> list[FileReference]:
    return [file for batch in file_references("name = ANY(%s)", [list(names)]) for file in batch]


def problems_of(damaged: dict[str, str]) -> list[IntegrityProblem]:
    """`damaged` maps a file's name to what is wrong. One that was deleted along with its row is left out."""
    files = (file for file in still_referenced(list(damaged)) if file.kind != JOB)
    return [IntegrityProblem(damaged[file.name], file.kind, file.row, file.name, file.repair) for file in files]


def open_if_exists(name: str) -> File | None:
    try:
        return default_storage.open(name)
    except FileNotFoundError:
        return None


def orphaned_files(folder: str = "", *, before: datetime) -> Iterator[str]:
    """A file is saved before its row commits, so files newer than `before` are left alone."""
    listed = filter(_OWN_NAMES.match, list_files(folder))
    execute("DROP TABLE IF EXISTS pg_temp.listed; CREATE TEMPORARY TABLE listed (name text)")
    while batch := list(islice(listed, BATCH_SIZE)):
        execute("INSERT INTO pg_temp.listed SELECT unnest(%s::text[])", [batch])
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT name FROM pg_temp.listed EXCEPT SELECT name FROM ({references_query()}) named")
        for (name,) in cursor:
            if default_storage.exists(name) and default_storage.get_modified_time(name) < before:
                yield name


def overwrite(name: str, size: int, content: Any) -> None:
    """Store a file under exactly this name."""
    file = File(content, name)
    file.size = size
    default_storage.delete(name)
    default_storage.save(name, file)
