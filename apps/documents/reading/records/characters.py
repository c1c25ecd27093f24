"""Bytes to characters, for every reader of text."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import chardet

from chartsift.errors import UserError

MAX_LINE_CHARACTERS = 64_000_000
MAX_GZIP_BYTES = 2**30
MAX_GZIP_RATIO = 100
SAMPLE_BYTES = 65_536
# The detector has little to go on in a few letters, so the commonest encodings get this much more confidence.
PRIOR = {"Windows-1252": 0.062, "CP949": 0.027}
# No valid text holds a lone surrogate, so one marks the place where bytes could not be decoded.
UNDECODED = "\udcff"
codecs.register_error("chartsift.mark", lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end))

_GZIP = b"\x1f\x8b"
# Control characters that no text has stay in a phrase, since they tell binary data.
_PHRASE = re.compile(rb"[ 0-\xff\x01-\x08\x0e-\x19]+")
_BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARATION = re.compile(rb"""(?is)\s*(?=<).{0,4096}?<(?:meta|\?xml)[^<>]{0,200}(?:charset|encoding)=["']?([\w-]+)""")
# Windows programs give these names to their own larger encodings.
_SUPERSETS = {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "euc_kr": "cp949", "shift_jis": "cp932", "gb2312": "gbk"}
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


def encoding_of(data: bytes, named: str | None = None) -> str | None:
    """By the byte order mark, the name given, an HTML or XML declaration, or else detection. None for binary data."""
    return _stated_encoding(data, named) or _detect(data)


def encoding_of_file(path: Path, named: str | None = None) -> str:
    with open_bytes(path) as file:
        if stated := _stated_encoding(sample := file.read(SAMPLE_BYTES), named):
            return stated
        # The first accent may come late in a long export.
        while sample.isascii() and not _is_mostly_nul(sample) and (later := file.read(SAMPLE_BYTES)):
            sample = later if not later.isascii() else b""
        if not (detected := _detect(sample + file.read(SAMPLE_BYTES))):
            raise UserError("The file holds binary data, not text. Save it as UTF-8 text.")
    return detected


def _stated_encoding(data: bytes, named: str | None) -> str | None:
    if stated := next((encoding for mark, encoding in _BOMS.items() if data.startswith(mark)), named):
        return stated
    with suppress(UserError):
        # A declaration that can be read as ASCII is wrong if it says UTF-16.
        if (declared := _DECLARATION.match(data)) and not _is_wide(declared[1].decode()):
            return declared[1].decode()
    return None


def _is_mostly_nul(data: bytes) -> bool:
    return (written := data.rstrip(b"\0")).count(0) * 5 > len(written)


def _detect(data: bytes) -> str | None:
    if not _is_mostly_nul(data):  # Unless it may be UTF-16 or UTF-32, plain ASCII tells nothing.
        data = b" ".join(phrase for phrase in _PHRASE.findall(data) if not phrase.isascii())
        broken = [UNDECODED in word.decode(errors="chartsift.mark") for word in data.split() if not word.isascii()]
        if not broken or 2 * sum(broken) < len(broken):
            return "utf-8"  # Even with a few broken words, which the readers report.
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=("koi8-r", "koi8-u"),  # They are rare, and “2 × 3 cm” passes for them.
        prefer_superset=True,
    )
    return max(guesses, key=lambda guess: guess["confidence"] + PRIOR.get(guess["encoding"] or "", 0))["encoding"]


def codec_of(encoding: str) -> str:
    """Python's name for an encoding that a file or a person named."""
    try:
        "a".encode(name := codecs.lookup(encoding).name).decode(name, "chartsift.mark")
    except (LookupError, ValueError) as error:
        raise UserError(f"The encoding “{encoding}” is not known.") from error
    return _SUPERSETS.get(name, name)


def decode_marked(data: bytes, encoding: str | None = None) -> str:
    """Bytes that do not decode become UNDECODED, which `clean` turns into U+FFFD."""
    if not (encoding := encoding_of(data, encoding)):
        raise UserError("It holds binary data, not text.")
    return data.decode(codec_of(encoding), "chartsift.mark").removeprefix("\ufeff")


def decode(data: bytes, encoding: str | None = None) -> str:
    """Raises UserError if any byte does not decode."""
    if UNDECODED in (text := decode_marked(data, encoding)):
        raise UserError(f"Some characters are not valid {encoding_of(data, encoding)}. Save it as UTF-8.")
    return clean(text)


def first_text(path: Path, named: str | None = None) -> str:
    """The start of the file, or nothing if it is not text."""
    sample = first_bytes(path)
    return clean(decode_marked(sample, encoding)) if (encoding := encoding_of(sample, named)) else ""


@contextmanager
def open_text(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[IO[str]]:
    """Line endings stay as they are. Bytes that do not decode become UNDECODED, unless read `exactly`, for a copy."""
    errors = "surrogateescape" if exactly and not _is_wide(encoding) else "chartsift.mark"
    with open_bytes(path) as file, io.TextIOWrapper(file, codec_of(encoding), errors, newline="") as text:
        try:
            yield text
        except UnicodeError as error:  # UTF-16 and UTF-32 need a byte order mark.
            raise UserError(f"The file is not in the encoding {encoding}. Choose another.") from error


@contextmanager
def written_like(original: Path, encoding: str, path: Path) -> Iterator[IO[str]]:
    """A new file in the original's encoding, and gzipped if that is."""
    errors = "replace" if _is_wide(encoding) else "surrogateescape"
    with path.open("wb") as file:
        packed = gzip.GzipFile("", "wb", 3, file, mtime=0) if is_gzipped(original) else file
        with io.TextIOWrapper(packed, codec_of(encoding), errors, newline="") as text:
            yield text


def _is_wide(encoding: str) -> bool:
    return codec_of(encoding).startswith(("utf-16", "utf-32"))


def read_lines(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[str]:
    """The lines with their own endings, and without NUL."""
    with open_text(path, encoding, exactly=exactly) as text:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise UserError(f"A line has more than {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
            if "\0" not in line or (line := line.replace("\0", "")):
                yield line
