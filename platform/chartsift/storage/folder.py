import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.files.storage import FileSystemStorage

from chartsift.outages import DISK_FULL, OutageError, outage_in
from chartsift.storage.disk_space import free_bytes, reserved_bytes


class FolderStorage(FileSystemStorage):
    """Flushes each file to disk before returning, and removes a file that could not be saved."""

    def _save(self, name: str, content: Any) -> str:
        root = Path(self.location)
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if free_bytes(root) - content.size < reserved_bytes(root):
                raise OutageError(DISK_FULL)
            name = super()._save(name, content)  # type: ignore[misc]
            # Another process may have made a folder on the way, and not flushed it yet.
            fsync_paths(*(root / written for written in (Path(name), *Path(name).parents)))
        except BaseException as error:
            with suppress(OSError):
                self.delete(name)
            if outage := outage_in(error):
                raise OutageError(outage) from error
            raise
        return name


def fsync_paths(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
