"""Bytes to characters, for every reader of text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import chardet

from chartsift.errors import UserError

MAX_LINE_CHARACTERS = 64_000_000
MAX_GZIP_BYTES = 2**30
MAX_GZIP_RATIO = 100
SAMPLE_BYTES = 65_536
# A few accented letters cannot tell more code pages apart than these.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp949")
# chardet's confidence. Below it, a guess among all code pages is chance.
LEAST_SURE, TIMES_SURER = 0.1, 3
# No valid text holds a lone surrogate, so one marks the place where bytes could not be decoded.
UNDECODED = "\udcff"
codecs.register_error("chartsift.mark", lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end))

_GZIP = b"\x1f\x8b"
_LAYOUT_BYTES = b"\0\v\f\x1a\x1b\x1c\x1f"
_SURROGATE = re.compile("[\ud800-\udfff]")


def clean(text: str) -> str:
    """The text without what PostgreSQL cannot store: NUL is dropped and a lone surrogate becomes U+FFFD."""
    if "\0" in text:
        text = text.replace("\0", "")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] == _GZIP:
                limit = max(MAX_GZIP_BYTES, MAX_GZIP_RATIO * path.stat().st_size)
                yield io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=file), limit), SAMPLE_BYTES)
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


def first_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(SAMPLE_BYTES)


def encoding_of(sample: bytes) -> str | None:
    """The encoding of these bytes, or None if they are not text."""
    if not (evidence := _evidence(sample)):
        return "utf-8"
    return chardet.detect(evidence, include_encodings=ENCODINGS, no_match_encoding=None)["encoding"]


def _evidence(sample: bytes) -> bytes:
    """The lines that tell encodings apart, so that a stray NUL or one broken row does not decide for a whole file."""
    written = sample.rstrip(b"\0")
    if written.count(0) * 5 >= len(written) or sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return sample
    lines = [line for line in written.translate(None, _LAYOUT_BYTES).splitlines(keepends=True) if not line.isascii()]
    whole = [line for line in lines if line.decode(errors="ignore").encode() == line]
    return b"".join(whole if 2 * len(whole) > len(lines) else lines)


def encoding_of_file(path: Path) -> str:
    if not (encoding := encoding_of(first_bytes(path))):
        raise UserError("The file holds binary data, not text. Save it as UTF-8 text.")
    if _is_wide(encoding):
        return encoding
    return encoding_of(_telling_bytes(path)) or encoding


def _telling_bytes(path: Path) -> bytes:
    """The first lines that are not plain ASCII, which may come late in a long export."""
    with open_bytes(path) as file:
        while (sample := file.read(SAMPLE_BYTES)) and sample.isascii():
            pass
        return sample + file.read(SAMPLE_BYTES)


def likelier_encoding(path: Path) -> str:
    """A code page that fits a text file far better than the one that it is read in, if there is one."""
    if (used := encoding_of_file(path)).lower().startswith("utf"):
        return ""
    evidence = _evidence(_telling_bytes(path))
    usual, best = chardet.detect(evidence, include_encodings=ENCODINGS), chardet.detect(evidence)
    if not best["encoding"] or best["confidence"] < max(LEAST_SURE, TIMES_SURER * usual["confidence"]):
        return ""
    return best["encoding"] if decode(evidence, best["encoding"]) != decode(evidence, used) else ""


def decode(data: bytes, encoding: str | None = None) -> str:
    if not (encoding := encoding or encoding_of(data)):
        raise UserError("It holds binary data, not text.")
    try:
        return clean(data.decode(encoding, "replace")).removeprefix("\ufeff")
    except LookupError as error:
        raise UserError(f"The encoding “{encoding}” is not known.") from error


def first_text(path: Path) -> str:
    """The start of the file, or nothing if it is not text."""
    sample = first_bytes(path)
    return decode(sample, encoding) if (encoding := encoding_of(sample)) else ""


@contextmanager
def open_text(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[IO[str]]:
    """Line endings stay as they are. Bytes that do not decode become UNDECODED, unless read `exactly`, for a copy."""
    errors = "surrogateescape" if exactly and not _is_wide(encoding) else "chartsift.mark"
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding, errors, newline="") as text:
        yield text


@contextmanager
def written_like(original: Path, encoding: str, path: Path) -> Iterator[IO[str]]:
    """A new file in the original's encoding, and gzipped if that is."""
    errors = "replace" if _is_wide(encoding) else "surrogateescape"
    with path.open("wb") as file:
        packed = gzip.GzipFile("", "wb", 3, file, mtime=0) if is_gzipped(original) else file
        with io.TextIOWrapper(packed, encoding, errors, newline="") as text:
            yield text


def _is_wide(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def read_lines(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[str]:
    """The lines with their own endings, and without NUL."""
    with open_text(path, encoding, exactly=exactly) as text:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise UserError(f"A line has more than {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
            if "\0" not in line or (line := line.replace("\0", "")):
                yield line
