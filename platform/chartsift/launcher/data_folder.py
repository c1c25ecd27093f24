"""The one folder that holds an installation's records. Asking for a path in it creates nothing."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import platformdirs

from chartsift.errors import UserError

SOCKET_NAME = ".s.PGSQL.5432"
MAX_SOCKET_PATH = 103  # Bytes, on macOS. Linux allows 107.


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @property
    def files(self) -> Path:
        """Uploads, page images, models and datasets."""
        return self.path / "files"

    @property
    def cache(self) -> Path:
        """What workers can rebuild. It holds patients' text, so it is as private as the rest."""
        return self.path / "cache"

    @property
    def scratch(self) -> Path:
        return self.cache / "scratch"

    @property
    def run(self) -> Path:
        """Locks, and the private server's log."""
        return self.path / "run"

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def socket_folder(self) -> Path:
        """Where clients find the private server: its own folder, or a short link to it."""
        # libpq reads a comma as a list of hosts.
        if len(os.fsencode(self.postgres / SOCKET_NAME)) <= MAX_SOCKET_PATH and "," not in str(self.path):
            return self.postgres
        return Path(f"/tmp/chartsift-{os.geteuid()}") / hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]

    @property
    def key_file(self) -> Path:
        return self.path / "secret-key"

    def create(self, first_key: str = "") -> None:
        """`first_key` becomes its secret key, unless it has one."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder with other contents keeps its mode. Our subfolders are private anyway.
            if self.path.stat().st_uid == os.geteuid() and not any(self.path.iterdir()):
                self.path.chmod(0o700)
            for folder in (self.files, self.cache, self.run):
                folder.mkdir(mode=0o700, exist_ok=True)
            if first_key:
                self._write_key_if_missing(first_key)
            self.secret_key()
        except OSError as error:
            raise UserError(f"Cannot use {self.path} as the data folder: {error.strerror}.") from error

    def secret_key(self) -> str:
        """CHARTSIFT_SECRET_KEY, or the folder's key. Before `create` it is random, so that settings write nothing."""
        if chosen := os.environ.get("CHARTSIFT_SECRET_KEY"):
            return chosen
        fresh = secrets.token_urlsafe(50)
        if not os.path.isdir(self.run):  # noqa: PTH112 (Path.is_dir raises in a folder that is not ours)
            return fresh
        self._write_key_if_missing(fresh)
        return self.key_file.read_text().strip()

    def _write_key_if_missing(self, key: str) -> None:
        if not self.key_file.exists():
            with tempfile.NamedTemporaryFile("w", dir=self.run) as draft, suppress(FileExistsError):
                draft.write(key)
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, self.key_file)

    def database_url(self) -> str:
        return os.environ.get("DATABASE_URL") or self.private_database_url()

    def private_database_url(self) -> str:
        # The port and the name are spelled out, so that PGPORT or PGDATABASE cannot lead elsewhere.
        return f"postgresql://chartsift@{quote(str(self.socket_folder), safe='')}:5432/postgres"


def data_folder() -> DataFolder:
    chosen = os.environ.get("CHARTSIFT_DATA") or platformdirs.user_data_path("chartsift")
    return DataFolder(Path(chosen).expanduser().resolve())
