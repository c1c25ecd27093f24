"""What every table format yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from chartsift.apps.documents.reading.records import archives, characters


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
        return (
            f"Sheet “{self.sheet}”, row {self.line}: {self.cause}" if self.sheet else f"Line {self.line}: {self.cause}"
        )


@dataclass(frozen=True)
class Sheet:
    """`about_rows` is an estimate that costs no reading, or 0. `margin` counts the empty columns before the first."""

    name: str
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[Row | BadRow]]
    about_rows: int = 0
    margin: int = 0
    is_hidden: bool = False


@dataclass(frozen=True)
class Source:
    """A file that may be a table. `expected` are headers that the caller looks for, which help to find their row."""

    path: Path
    name: str
    expected: frozenset[str] = frozenset()
    chosen_encoding: str | None = None

    @cached_property
    def head(self) -> bytes:
        return characters.first_bytes(self.path)

    @cached_property
    def text(self) -> str:
        return characters.first_text(self.path, self.chosen_encoding)

    @cached_property
    def encoding(self) -> str:
        return characters.encoding_of_file(self.path, self.chosen_encoding)

    @cached_property
    def parts(self) -> frozenset[str]:
        """The names inside, if the file is a ZIP, as office files are."""
        if not self.head.startswith(b"PK\x03\x04"):
            return frozenset()
        with archives.open_zip(self.path) as archive:
            return frozenset(archive.namelist())

    def in_whole_file(self, in_head: int) -> int:
        """How many rows there are if all are like the first. A gzipped file's size does not tell."""
        size = self.path.stat().st_size
        return 0 if not self.head or characters.is_gzipped(self.path) else in_head * size // len(self.head)

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix
