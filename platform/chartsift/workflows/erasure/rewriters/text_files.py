"""Writes what stays of a text file in the form that it came in."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from chartsift.parsers.decoding import codec_of, is_wide
from chartsift.parsers.gzip_files import is_gzipped


@contextmanager
def written_like(original: Path, encoding: str, path: Path) -> Iterator[IO[str]]:
    """A new file in the original's encoding, and gzipped if that is."""
    errors = "replace" if is_wide(encoding) else "surrogateescape"
    with path.open("wb") as file:
        packed = gzip.GzipFile("", "wb", 3, file, mtime=0) if is_gzipped(original) else file
        with io.TextIOWrapper(packed, codec_of(encoding), errors, newline="") as text:
            yield text
