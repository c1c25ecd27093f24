"""A cache of embeddings by item id, so that each is computed once."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

_FILE = "vectors-1.sqlite"
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (item TEXT, network TEXT, vector BLOB, PRIMARY KEY (item, network))"


class EmbeddingCache:
    """Stored in a folder that processes share, or else in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._memory: dict[tuple[str, str], bytes] = {}
        self.failure = ""

    def get(self, network: str, item_ids: Sequence[str]) -> dict[str, bytes]:
        found = {key: self._memory[key, network] for key in item_ids if (key, network) in self._memory}
        if self._folder and item_ids:
            with self._falling_back_to_memory(), _connect(self._folder) as database:
                query = "SELECT item, vector FROM vectors WHERE item = ? AND network = ?"
                found.update(row for key in item_ids for row in database.execute(query, (key, network)))
        return found

    def put(self, network: str, vectors: Mapping[str, bytes]) -> None:
        if self._folder and vectors:
            with self._falling_back_to_memory(), _connect(self._folder) as database:
                rows = [(key, network, vector) for key, vector in vectors.items()]
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        if not self._folder:
            self._memory.update(((key, network), vector) for key, vector in vectors.items())

    @contextmanager
    def _falling_back_to_memory(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.failure = (
                f"The cache in {self._folder} cannot be used ({error}). Check the disk, or delete the folder."
            )
            self._folder = None


def cached_items(folder: Path) -> list[str]:
    if not (folder / _FILE).exists():
        return []
    with _connect(folder) as database:
        return [key for (key,) in database.execute("SELECT DISTINCT item FROM vectors")]


def delete_items(folder: Path, item_ids: Iterable[str]) -> None:
    """Delete these items' vectors, overwriting them on disk."""
    if (folder / _FILE).exists():
        with _connect(folder) as database:
            database.executemany("DELETE FROM vectors WHERE item = ?", [(key,) for key in item_ids])


@contextmanager
def _connect(folder: Path) -> Iterator[sqlite3.Connection]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / _FILE).touch(mode=0o600)
    with closing(sqlite3.connect(folder / _FILE, timeout=30)) as database, database:
        database.execute("PRAGMA secure_delete = ON")
        database.execute(_TABLE)
        yield database
