"""Stored files. Workers may share nothing but the database and the store, so every file goes through the store."""

import hashlib
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage

from chartsift.errors import ConflictError

CHECKSUM_DIGITS = 32
ERASED = "The original file was removed, because a patient in it was erased. Its other documents are still here."


def save_file(project_id: int, folder: str, content: File, suffix: str = "", *, sha256: str = "") -> str:
    """Store a file under a random name that includes its checksum, and return the name."""
    name = f"{uuid.uuid4().hex}-{(sha256 or checksum_of(content))[:CHECKSUM_DIGITS]}"
    return default_storage.save(f"projects/{project_id}/{folder}/{name[:2]}/{name}{suffix}", content)


def checksum_of(content: File) -> str:
    digest = hashlib.sha256()
    for chunk in content.chunks(2**20):
        digest.update(chunk)
    content.seek(0)
    return digest.hexdigest()


def checksum_in(name: str) -> str:
    """The start of the file's SHA-256, or nothing if its name holds none."""
    found = re.search(rf"/\w+-([0-9a-f]{{{CHECKSUM_DIGITS}}})[^/]*$", name)
    return found[1] if found else ""


@contextmanager
def local_path(name: str) -> Iterator[Path]:
    """A local path to a stored file. A remote file is copied for the duration."""
    if not name:
        raise ConflictError(ERASED)
    if isinstance(default_storage, FileSystemStorage):
        yield Path(default_storage.path(name))
        return
    with default_storage.open(name) as stored, NamedTemporaryFile(prefix="chartsift-file-") as copy:
        shutil.copyfileobj(stored, copy)
        copy.flush()
        yield Path(copy.name)


def list_files(folder: str = "") -> Iterator[str]:
    """The names of the stored files under a folder, whose name ends with a slash."""
    with suppress(FileNotFoundError):
        folders, names = default_storage.listdir(folder)
        yield from (f"{folder}{name}" for name in names)
        for inner in folders:
            yield from list_files(f"{folder}{inner}/")
