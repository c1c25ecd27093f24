"""Fills an empty installation from a backup. Until the last step commits, the database stays empty."""

import json
import os
import shutil

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from chartsift.apps.documents.stored_files import list_files
from chartsift.apps.integrations import change_feed
from chartsift.apps.integrations.alerts import emails
from chartsift.apps.integrations.webhooks import editing as webhooks
from chartsift.apps.mailroom.outbound.backlog import hold_all
from chartsift.backups import stored_files, tables
from chartsift.backups.archive import DELETED, FILES, Backup, newer_version_error
from chartsift.backups.create import record_in_all_projects
from chartsift.errors import UserError
from chartsift.jobs.models import Job, State
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.environment import lock_migrations, migrate

IN_PROGRESS_MARKER = "restore-under-way"  # Marks the stored files as left by an interrupted restore.


def check_version(backup: Backup) -> None:
    if tables.unknown_migrations(backup.manifest.migrations):
        raise newer_version_error(backup.manifest.version)


def restore(backup: Backup, folder: DataFolder) -> list[str]:
    """Returns notes for the administrator."""
    tables.disable_timeouts()
    lock_migrations()  # A ChartSift that starts meanwhile waits, as it would for a migration.
    _require_empty()
    stored_files.overwrite(IN_PROGRESS_MARKER, 0, ContentFile(b""))
    deleted = {name for _, _, listed in backup.members(DELETED) for name in json.load(listed)}
    for name, size, content in backup.members(FILES):
        if name not in deleted:
            stored_files.overwrite(name, size, content)
    notes = _secret_key_warnings(folder, backup.manifest.secret_key)
    for cached in folder.cache.glob("models"):
        shutil.rmtree(cached)  # It is keyed by document ids, which now mean other documents.
    if foreign := tables.load(backup):
        notes.append(f"These tables are not ChartSift's, and were left out: {', '.join(foreign)}.")
    default_storage.delete(IN_PROGRESS_MARKER)
    migrate()
    notes += pause_outbound()
    Job.objects.filter(state=State.RUNNING).update(state=State.WAITING, worker="")
    record_in_all_projects("backup.restored", made_at=backup.manifest.made_at)
    return notes


def pause_outbound() -> list[str]:
    """The original may still be running, and its readers may be ahead of this copy. Returns what was paused."""
    change_feed.expire_cursors()
    held = "Deliveries to the record system are held until a manager resumes them in the mail room."
    return [note for note in (held if hold_all() else "", webhooks.pause_all(), emails.pause_all()) if note]


def _require_empty() -> None:
    if connection.introspection.table_names():
        raise UserError("The database is not empty. Restore into a new folder with --data, or into a new database.")
    if not default_storage.exists(IN_PROGRESS_MARKER) and next(list_files(), None):
        raise UserError("The store of files is not empty. Restore into a new folder with --data, or a new bucket.")


def _secret_key_warnings(folder: DataFolder, key: str) -> list[str]:
    """An existing key is kept, because another installation may use it. It only signs sessions."""
    if folder.secret_key() == key:
        return []
    source = "CHARTSIFT_SECRET_KEY" if os.environ.get("CHARTSIFT_SECRET_KEY") else folder.key_file
    return [f"{source} holds another key than the backup's. It stays as it is, so everybody must sign in again."]
