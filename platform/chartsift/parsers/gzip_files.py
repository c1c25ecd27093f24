"""Files that may be gzipped."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from chartsift.errors import UserError

MAX_GZIP_BYTES = 2**30
MAX_GZIP_RATIO = 100
_GZIP = b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] == _GZIP:
                limit = max(MAX_GZIP_BYTES, MAX_GZIP_RATIO * path.stat().st_size)
                yield io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=file), limit), 2**16)
            else:
                yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError("The gzip file is damaged or cut short. Copy or export it again.") from error
    except OSError as error:
        raise UserError(f"{path.name} cannot be opened: {error.strerror}.") from error


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: gzip.GzipFile, limit: int) -> None:
        self.packed, self.limit = packed, limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self.packed.tell() > self.limit:
            raise UserError(f"The gzip file expands to over {MAX_GZIP_RATIO} times its size. Unpack it first.")
        return self.packed.readinto1(buffer)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP
