"""The backup format: a tar file, followed by one line with the SHA-256 of everything before it."""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from chartsift.errors import UserError

FORMAT = 1
MANIFEST = "chartsift-backup.json"
FILES, TABLES, SEQUENCES = "files/", "tables/", "sequences.json"
DELETED = "deleted.json"  # files that were copied, but whose rows were deleted before the snapshot
CHECKSUM_LINE_BYTES = 65
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Manifest:
    """The archive's first member."""

    version: str
    made_at: str
    secret_key: str
    migrations: list[str]
    columns: dict[str, list[str]]
    format: int = FORMAT


class HashingStream:
    """A stream that hashes whatever passes through it."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.digest, self.size = stream, hashlib.sha256(), 0

    def read(self, size: int) -> bytes:
        return self._update(self.stream.read(size))

    def write(self, content: bytes) -> None:
        self.stream.write(self._update(content))

    def tell(self) -> int:
        return self.size

    def _update(self, content: bytes) -> bytes:
        self.digest.update(content)
        self.size += len(content)
        return content


class ArchiveWriter:
    def __init__(self, stream: IO[bytes], manifest: Manifest) -> None:
        self.out = HashingStream(stream)
        self.tar = tarfile.TarFile(mode="w", fileobj=self.out, copybufsize=CHUNK_BYTES)  # type: ignore[arg-type]
        self.add_bytes(MANIFEST, json.dumps(asdict(manifest)).encode())

    def add(self, name: str, content: Any, size: int) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode = size, 0o600
        self.tar.addfile(member, content)
        _forget_members(self.tar)

    def add_bytes(self, name: str, content: bytes) -> None:
        self.add(name, io.BytesIO(content), len(content))

    def finish(self) -> str:
        self.tar.close()
        checksum = self.out.digest.hexdigest()
        self.out.write(f"{checksum}\n".encode())
        return checksum


@dataclass(frozen=True)
class Backup:
    """An open backup whose checksum has been verified."""

    stream: IO[bytes]
    manifest: Manifest

    def members(self, prefix: str) -> Iterator[tuple[str, int, IO[bytes]]]:
        """The name (without the prefix), size and content of each member that has the prefix."""
        return _members(self.stream, prefix)


@contextmanager
def open_backup(path: Path) -> Iterator[Backup]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Name the file that `chartsift backup` wrote.")
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    with stream:
        if stream.read(len(MANIFEST)) != MANIFEST.encode():
            raise UserError(f"{path} is not a ChartSift backup. If it was compressed or encrypted, undo that first.")
        if not _checksum_matches(stream):
            raise UserError(f"{path} is cut short or altered: its checksum is wrong. Nothing was changed.")
        fields = json.load(next(_members(stream, MANIFEST))[2])
        if fields["format"] > FORMAT:
            raise newer_version_error(fields["version"])
        yield Backup(stream, Manifest(**fields))


def newer_version_error(version: str) -> UserError:
    return UserError(f"This backup is from a newer ChartSift ({version}). Install that or a later one, and try again.")


def _checksum_matches(stream: IO[bytes]) -> bool:
    body_size, body = stream.seek(0, os.SEEK_END) - CHECKSUM_LINE_BYTES, HashingStream(stream)
    stream.seek(0)
    while body.size < body_size and body.read(min(CHUNK_BYTES, body_size - body.size)):
        pass
    return stream.read() == f"{body.digest.hexdigest()}\n".encode()


def _members(stream: IO[bytes], prefix: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    stream.seek(0)
    with tarfile.TarFile(fileobj=stream) as tar:
        while member := tar.next():
            _forget_members(tar)
            if member.name.startswith(prefix) and member.isfile() and (content := tar.extractfile(member)):
                yield member.name.removeprefix(prefix), member.size, content


def _forget_members(tar: Any) -> None:
    """`tarfile` remembers each member, and there may be millions."""
    tar.members.clear()
