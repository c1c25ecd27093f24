"""Finds the files in folders that a scanner or a fax server may still be writing to."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time

from chartsift.errors import UserError

# Names that programs give to files that are unfinished, or are not documents.
_IGNORED_NAMES = re.compile(
    r"^[.~]|^(thumbs\.db|desktop\.ini|__macosx)$|\.(tmp|part|partial|filepart|crdownload|lock)$", re.I
)


@dataclass(frozen=True)
class FoundFile:
    """`name` is the file's path, starting with the name of the given folder."""

    path: Path
    name: str
    stamp: tuple[int, int, int]

    @property
    def is_unchanged(self) -> bool:
        return _stamp(self.path) == self.stamp


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def files_in(paths: Sequence[Path], closed: set[str]) -> Iterator[FoundFile]:
    """Unreadable folders are added to `closed`. Symbolic links inside a folder are skipped."""
    for given in (Path(os.path.normpath(path.absolute())) for path in paths):
        inside = [] if given.is_dir() else [given]
        for folder, folders, names in os.walk(given, onerror=lambda e: closed.add(e.filename)) if not inside else ():
            folders[:] = sorted(name for name in folders if not _IGNORED_NAMES.search(name))
            files = (Path(folder, name) for name in sorted(names) if not _IGNORED_NAMES.search(name))
            inside += (file for file in files if not file.is_symlink())
        for path in inside:
            if stamp := _stamp(path):
                yield FoundFile(path, path.relative_to(given.parent).as_posix(), stamp)


def expand_folders(names: Sequence[str]) -> list[str]:
    """The names, with each folder replaced by the files in it."""
    closed: set[str] = set()
    files = []
    for name in names:
        inside = files_in([Path(name)], closed) if Path(name).is_dir() else ()
        files += [str(Path(name, found.name.partition("/")[2])) for found in inside] or [name]
    if closed:
        raise UserError(f"The folder {min(closed)} cannot be opened. Check its permissions.")
    return files


class Watcher:
    """Reports each file once it has been unchanged for `seconds`, and again after each change."""

    def __init__(self, paths: Sequence[Path], seconds: float, *, trusts_clock: bool = False) -> None:
        """With `trusts_clock`, a file's own timestamp counts. A network share may get that wrong."""
        self.paths, self.seconds, self.trusts_clock = paths, seconds, trusts_clock
        self.closed: set[str] = set()
        self.changing: dict[FoundFile, float] = {}
        self._given: set[FoundFile] = set()

    def complete(self) -> list[FoundFile]:
        now, present = monotonic(), list(dict.fromkeys(files_in(self.paths, self.closed)))
        self._given.intersection_update(present)
        self.changing = {found: self.changing.get(found, now) for found in present if found not in self._given}
        still = [
            found
            for found, since in self.changing.items()
            if now - since >= self.seconds or (self.trusts_clock and time() - found.stamp[2] / 1e9 >= self.seconds)
        ]
        for found in still:
            del self.changing[found]
        self._given.update(still)
        return still
