"""What every table format yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers import archives, decoding, gzip_files
from chartsift.parsers.decoding import SAMPLE_BYTES


@dataclass(slots=True)
class Row:
    """`cells` holds every value as text. `nested` holds lists and objects as they are, by the same columns."""

    line: int
    cells: dict[str, str]
    nested: dict[str, Any] = field(default_factory=dict)
    sheet: str = ""
    not_read: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class BadRow:
    """One row, message or resource that could not be read. The cause may quote a cell, so keep it out of logs."""

    line: int
    cause: str
    sheet: str = ""
    is_warning: bool = False

    def __str__(self) -> str:
        where = f"Sheet “{self.sheet}”, row" if self.sheet else "Line"
        return f"{where} {self.line}: {self.cause}"


@dataclass(frozen=True)
class TableSheet:
    """`about_rows` is an estimate that costs no reading, or 0. `margin` counts the empty columns before the first."""

    name: str
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[Row | BadRow]]
    about_rows: int = 0
    margin: int = 0
    is_hidden: bool = False


@dataclass(frozen=True)
class InputFile:
    """A file to parse. `expected` are table headers that the caller needs, which help to find the header row."""

    path: Path
    name: str
    expected: frozenset[str] = frozenset()
    chosen_encoding: str | None = None

    @cached_property
    def head(self) -> bytes:
        with gzip_files.open_bytes(self.path) as file:
            return file.read(SAMPLE_BYTES)

    @cached_property
    def text(self) -> str:
        """The start of the file, or nothing if it is not text."""
        encoding = decoding.encoding_of(self.head, self.chosen_encoding).name
        return encoding and decoding.clean(decoding.decode_marked(self.head, encoding))

    @cached_property
    def found_encoding(self) -> decoding.Encoding:
        if stated := decoding.stated_encoding(self.head, self.chosen_encoding):
            return decoding.Encoding(stated)
        is_wide = decoding.may_be_wide(self.head)
        with gzip_files.open_bytes(self.path) as file:
            # The first accent may come late in a long export.
            blocks = iter(lambda: file.read(SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if is_wide or not block.isascii()), b"")
            return decoding.encoding_of(sample + file.read(SAMPLE_BYTES))

    @property
    def encoding(self) -> str:
        if not self.found_encoding.name:
            raise UserError("The file holds binary data, not text. Save it as UTF-8 text.")
        return self.found_encoding.name

    @cached_property
    def parts(self) -> frozenset[str]:
        """The names inside, if the file is a ZIP, as office files are."""
        if not self.head.startswith(b"PK\x03\x04"):
            return frozenset()
        with archives.open_zip(self.path) as archive:
            return frozenset(archive.namelist())

    def in_whole_file(self, in_head: int) -> int:
        """Estimate the rows in the file from those in its head. 0 for a gzipped file."""
        size = self.path.stat().st_size
        return 0 if not self.head or gzip_files.is_gzipped(self.path) else in_head * size // len(self.head)

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix
