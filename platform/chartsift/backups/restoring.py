"""Fills an empty installation from a backup. Until the last step commits, the database stays empty."""

import json
import os
import shutil

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from chartsift.apps.mailroom.outbound.backlog import hold_all
from chartsift.backups import stored, tables
from chartsift.backups.archive import DELETED, FILES, Backup, too_new
from chartsift.backups.saving import record
from chartsift.errors import UserError
from chartsift.jobs.models import Job, State
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.environment import migrate

UNDER_WAY = "restore-under-way"  # The files beside it are an interrupted restore's.


def check_version(backup: Backup) -> None:
    if tables.unknown_among(backup.label.migrations):
        raise too_new(backup.label.version)


def restore(backup: Backup, folder: DataFolder) -> list[str]:
    """Returns what the administrator should know."""
    tables.lift_time_limits()
    with connection.cursor() as cursor:
        # A ChartSift that starts meanwhile, on any machine, waits as it would for a migration.
        cursor.execute("SELECT pg_advisory_lock(hashtext('chartsift migrate'))")
    _check_emptiness()
    stored.put(UNDER_WAY, 0, ContentFile(b""))
    deleted = {name for _, _, listed in backup.members(DELETED) for name in json.load(listed)}
    for name, size, content in backup.members(FILES):
        if name not in deleted:
            stored.put(name, size, content)
    notes = _notes_on_key(folder, backup.label.secret_key)
    for cached in folder.cache.glob("models"):
        shutil.rmtree(cached)  # It goes by ids, which now stand for other documents.
    if foreign := tables.load(backup):
        notes.append(f"These tables are not ChartSift's, and were left out: {', '.join(foreign)}.")
    default_storage.delete(UNDER_WAY)
    migrate()
    if hold_all():
        notes.append("Deliveries to the record system are held until a manager resumes them in the mail room.")
    Job.objects.filter(state=State.RUNNING).update(state=State.WAITING, worker="")
    record("backup.restored", made_at=backup.label.made_at)
    return notes


def _check_emptiness() -> None:
    if connection.introspection.table_names():
        raise UserError("The database is not empty. Restore into a new folder with --data, or into a new database.")
    if not default_storage.exists(UNDER_WAY) and next(stored.everything_in(), None):
        raise UserError("The store of files is not empty. Restore into a new folder with --data, or a new bucket.")


def _notes_on_key(folder: DataFolder, key: str) -> list[str]:
    """A key that was there is never replaced, since it may be another installation's. It only signs sessions."""
    if folder.secret_key() == key:
        return []
    source = "CHARTSIFT_SECRET_KEY" if os.environ.get("CHARTSIFT_SECRET_KEY") else folder.key_file
    return [f"{source} holds another key than the backup's. It stays as it is, so everybody must sign in again."]
