"""Writes a backup while ChartSift runs.

Stored files never change, are saved before their row commits, and are deleted after it. So the files are copied
first. Then one snapshot covers the rows and any files added meanwhile. If a file of that snapshot has been deleted,
the backup takes a newer snapshot.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from django.conf import settings
from django.utils import timezone

from chartsift import __version__
from chartsift.accounts.models import AuditEvent, Project
from chartsift.backups import stored_files, tables
from chartsift.backups.archive import DELETED, FILES, ArchiveWriter, HashingStream, Manifest
from chartsift.backups.stored_files import ALTERED, MISSING, IntegrityProblem
from chartsift.errors import UserError
from chartsift.launcher.environment import pending_migrations
from chartsift.sql import execute, fetch_column
from chartsift.storage.folder import fsync_paths

MAX_SNAPSHOTS = 50


@dataclass(frozen=True)
class BackupSummary:
    checksum: str
    size: int
    files: int
    rows: int
    problems: list[IntegrityProblem]


def create_backup(stream: IO[bytes]) -> BackupSummary:
    tables.disable_timeouts()
    made_at = timezone.now().isoformat(timespec="seconds")
    manifest = Manifest(__version__, made_at, settings.SECRET_KEY, tables.applied_migrations(), tables.columns())
    if "accounts_project" not in manifest.columns:
        raise UserError("This database holds no ChartSift installation.")
    writer = ArchiveWriter(stream, manifest)
    execute("DROP TABLE IF EXISTS pg_temp.copied; CREATE TEMPORARY TABLE copied (name text)")
    damaged: dict[str, str] = {}
    files = _copy_new_files(writer, damaged)
    for _ in range(MAX_SNAPSHOTS):
        with tables.snapshot():
            known = len(damaged)
            files += _copy_new_files(writer, damaged)
            if len(damaged) > known:
                continue
            rows = tables.dump(writer, manifest.columns)
            if tables.applied_migrations() != manifest.migrations:
                raise UserError("ChartSift was upgraded during the backup. Back up again.")
            writer.add_bytes(DELETED, json.dumps(_copied_but_deleted()).encode())
            problems = stored_files.problems_of(damaged)
        checksum = writer.finish()
        if not pending_migrations():
            record_in_all_projects("backup.made", checksum=checksum)
        return BackupSummary(checksum, writer.out.size, files, rows, problems)
    raise UserError("Files were deleted faster than they could be copied. Back up again.")


def record_in_all_projects(action: str, **details: object) -> None:
    projects = Project.objects.values_list("pk", flat=True)
    AuditEvent.objects.bulk_create(AuditEvent(project_id=pk, action=action, details=details) for pk in projects)


def _copy_new_files(writer: ArchiveWriter, damaged: dict[str, str]) -> int:
    count = 0
    for batch in stored_files.file_references("NOT EXISTS (SELECT FROM pg_temp.copied WHERE copied.name = named.name)"):
        for named in batch:
            if (file := stored_files.open_if_exists(named.name)) is None:
                damaged[named.name] = MISSING
                continue
            with file:
                writer.add(FILES + named.name, content := HashingStream(file), file.size)
            count += 1
            if not named.matches(content.digest.hexdigest(), content.size):
                damaged[named.name] = ALTERED
        execute("INSERT INTO pg_temp.copied SELECT unnest(%s::text[])", [[named.name for named in batch]])
    return count


def _copied_but_deleted() -> list[str]:
    return fetch_column(
        f"SELECT name FROM pg_temp.copied EXCEPT SELECT name FROM ({stored_files.references_query()}) named"
    )


@contextmanager
def atomic_private_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can read, and that appears under its name only once it is complete on disk."""
    if path.exists():
        raise UserError(f"{path} exists already. Name a new file, or a folder.")
    with NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", suffix=".unfinished", delete=False) as draft:
        try:
            yield draft.file
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    fsync_paths(path.parent)
