"""A training's folder, mirrored in the storage, since the next worker may be on another machine."""

import shutil
import time
from pathlib import Path

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction

from chartsift.apps.documents.stored_files import save_file
from chartsift.apps.models.deep.trainings import drop_files
from chartsift.apps.models.models import Training
from chartsift.apps.models.versions import MODEL_FOLDER
from chartsift.jobs.models import Cancelled, Job

CHECKPOINTS = "checkpoints"
UPLOAD_INTERVAL_FACTOR = 10
"""Storing checkpoints takes at most a tenth of the time."""


class CheckpointStore:
    def __init__(self, job: Job, training: Training, folder: Path) -> None:
        self.job, self.training, self.folder = job, training, folder
        self.checkpoints = folder / CHECKPOINTS
        self._stored: dict[str, int] = {}
        self._next_at = 0.0

    def fetch(self) -> None:
        parts = self.training.files.filter(is_checkpoint=True)
        if not all(default_storage.exists(row.file) for row in parts):
            # Backups omit checkpoints, and a partial one is useless.
            drop_files(parts)
        self.checkpoints.mkdir()
        for row in self.training.files.all():
            path = self.folder / row.path
            path.parent.mkdir(parents=True, exist_ok=True)
            with default_storage.open(row.file) as stored, path.open("wb") as copy:
                shutil.copyfileobj(stored, copy)
        self._stored = self._on_disk()

    def store(self, *, is_last: bool = False) -> None:
        """Upload the changed files, and replace the old ones in one transaction."""
        found, started = self._on_disk(), time.monotonic()
        if found == self._stored or (started < self._next_at and not is_last):
            return
        new = {path: self._keep(path) for path, stamp in found.items() if self._stored.get(path) != stamp}
        try:
            with transaction.atomic():
                self.job.report()
                drop_files(self.training.files.filter(is_checkpoint=True).exclude(path__in=found.keys() - new.keys()))
                for path, file in new.items():
                    self.training.files.create(path=path, file=file, is_checkpoint=True)
        except Cancelled:
            for file in new.values():
                default_storage.delete(file)
            raise
        self._stored, self._next_at = found, started + UPLOAD_INTERVAL_FACTOR * (time.monotonic() - started)

    def _keep(self, path: str) -> str:
        assert self.job.project_id
        with (self.folder / path).open("rb") as content:
            return save_file(self.job.project_id, MODEL_FOLDER, File(content))

    def _on_disk(self) -> dict[str, int]:
        files = (path for path in self.checkpoints.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.stat().st_mtime_ns for path in files}
