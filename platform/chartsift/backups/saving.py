"""Writes a backup while ChartSift runs.

Stored files never change, and each is stored before its row commits and deleted after that row has gone. So the
files are copied first, and then, in one snapshot, those that have come since, and the rows. If a file of that
snapshot has been deleted meanwhile, a newer snapshot is taken.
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
from django.db import connection
from django.utils import timezone

from chartsift import __version__
from chartsift.accounts.models import AuditEvent, Project
from chartsift.backups import stored, tables
from chartsift.backups.archive import DELETED, FILES, Hashed, Label, Writer
from chartsift.backups.faults import ALTERED, MISSING, Fault, fault_of
from chartsift.errors import UserError

MOST_SNAPSHOTS = 50


@dataclass(frozen=True)
class Saved:
    checksum: str
    size: int
    files: int
    rows: int
    faults: list[Fault]


def back_up(stream: IO[bytes]) -> Saved:
    tables.lift_time_limits()
    made_at = timezone.now().isoformat(timespec="seconds")
    label = Label(__version__, made_at, settings.SECRET_KEY, tables.applied_migrations(), tables.columns())
    if "accounts_project" not in label.columns:
        raise UserError("This database holds no ChartSift installation.")
    writer = Writer(stream, label)
    with connection.cursor() as cursor:
        cursor.execute("DROP TABLE IF EXISTS pg_temp.copied; CREATE TEMPORARY TABLE copied (name text)")
    troubles: dict[str, str] = {}
    files = _copy_new_files(writer, troubles)
    for _ in range(MOST_SNAPSHOTS):
        with tables.snapshot():
            known = len(troubles)
            files += _copy_new_files(writer, troubles)
            if len(troubles) > known:
                continue
            rows = tables.dump(writer, label.columns)
            if tables.applied_migrations() != label.migrations:
                raise UserError("ChartSift was upgraded during the backup. Back up again.")
            writer.add_bytes(DELETED, json.dumps(_copied_in_vain()).encode())
            faults = [fault_of(file, troubles[file.name]) for file in stored.still_named(list(troubles))]
        checksum = writer.seal()
        if tables.is_migrated():
            record("backup.made", checksum=checksum)
        return Saved(checksum, writer.out.size, files, rows, [fault for fault in faults if fault.kind != stored.JOB])
    raise UserError("Files were deleted faster than they could be copied. Back up again.")


def record(action: str, **details: object) -> None:
    """In the audit trail of every project."""
    projects = Project.objects.values_list("pk", flat=True)
    AuditEvent.objects.bulk_create(AuditEvent(project_id=pk, action=action, details=details) for pk in projects)


def _copy_new_files(writer: Writer, troubles: dict[str, str]) -> int:
    count = 0
    for batch in stored.named("NOT EXISTS (SELECT FROM pg_temp.copied WHERE copied.name = named.name)"):
        for named in batch:
            if (file := stored.open_if_there(named.name)) is None:
                troubles[named.name] = MISSING
                continue
            with file:
                writer.add(FILES + named.name, content := Hashed(file), file.size)
            count += 1
            if not named.fits(content.digest.hexdigest(), content.size):
                troubles[named.name] = ALTERED
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO pg_temp.copied SELECT unnest(%s::text[])", [[named.name for named in batch]])
    return count


def _copied_in_vain() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT name FROM pg_temp.copied EXCEPT SELECT name FROM ({stored.naming_query()}) named")
        return [name for (name,) in cursor.fetchall()]


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Only its owner can read it, and it has its name only once it is whole and on the disk."""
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
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
