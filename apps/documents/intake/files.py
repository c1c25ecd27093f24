"""Stored files. Workers may share nothing but the database and the store, so every file goes through the store."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage


def keep(project_id: int, folder: str, content: File, suffix: str = "") -> str:
    """Store a file for good, under a name that says nothing about it, and return the name."""
    name = uuid.uuid4().hex
    name = default_storage.save(f"projects/{project_id}/{folder}/{name[:2]}/{name}{suffix}", content)
    if isinstance(default_storage, FileSystemStorage):
        path = Path(default_storage.path(name))
        for written in (path, path.parent):
            descriptor = os.open(written, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    return name


@contextmanager
def on_disk(name: str) -> Iterator[Path]:
    """A stored file where a decoder can open it."""
    if isinstance(default_storage, FileSystemStorage):
        yield Path(default_storage.path(name))
        return
    with default_storage.open(name) as stored, NamedTemporaryFile(prefix="chartsift-file-") as copy:
        shutil.copyfileobj(stored, copy)
        copy.flush()
        yield Path(copy.name)
