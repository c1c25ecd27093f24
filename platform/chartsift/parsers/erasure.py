"""What every format is told about a file, and what it tells back."""

import gzip
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from chartsift.apps.erasure.marks import Marks
from chartsift.apps.erasure.owners import Owners
from chartsift.errors import UserError
from chartsift.parsers.decoding import codec_of, is_wide
from chartsift.parsers.gzip_files import is_gzipped
from chartsift.parsers.tables.grids import as_shown
from chartsift.parsers.tables.mapping import Mapping

if TYPE_CHECKING:
    from chartsift.parsers.fhir.rewriter import FhirExport

T = TypeVar("T")
# What a tally counts. DOUBTFUL parts went because nobody can know whose they are.
KEPT, REMOVED, UNATTRIBUTED, MENTIONS = "kept", "theirs", "doubtful", "mentions"


@dataclass(frozen=True)
class FileErasure:
    owners: Owners
    roles: Mapping = field(default_factory=Mapping)
    batch: UUID | None = None
    is_from_their_chart: bool = False
    export: "tuple[FhirExport, str] | None" = None
    """The FHIR export that it is part of, and its name there."""
    unpacked: Collection[str] = ()
    """The checksums of a ZIP's files that are uploads of their own."""
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def marks(self) -> Marks:
        return self.owners.mention_marks

    @property
    def holds_them(self) -> bool:
        return bool(self.tally[REMOVED] or self.tally[MENTIONS])

    def readable(self, parts: Iterable[T]) -> Iterator[T]:
        try:
            yield from parts
        except UserError as error:
            self.note_damage(error)

    def note_damage(self, error: Exception) -> None:
        """A disk that is full or fails says nothing of the file, and must cost nobody their part."""
        if isinstance(error.__cause__, OSError) and error.__cause__.errno:
            raise error.__cause__
        self.tally[UNATTRIBUTED] += 1

    def without_mentions(
        self, cells: list[str], own: Collection[int] = (), separators: str = "", *, keeps_length: bool = False
    ) -> list[str]:
        """The same list if it has none. A number at one of its `own` places is another's id or date, however alike."""
        if not self.marks.are_in("\0".join(cells)):
            return cells
        open_cells = "\0".join("" if place in own else cell.replace("\0", "") for place, cell in enumerate(cells))
        left = self.marks.removed_between(open_cells, "\0" + separators, keeps_length=keeps_length).split("\0")
        for place in (place for place in own if place < len(cells)):
            left[place] = self.owners.own_names.removed_between(cells[place], "\0" + separators)
        if left == cells:
            return cells
        self.tally[MENTIONS] += 1
        return left

    def value_without_mentions(self, value: Any, own: Collection[str] = (), *, keeps_length: bool = False) -> Any:
        """Of JSON or a Parquet row: the same object if it has none. `own` are keys. A numeric mention is emptied."""
        leaves = list(_leaves(value, ""))
        texts = [leaf.decode("latin-1") if isinstance(leaf, bytes) else as_shown(leaf) for _, leaf in leaves]
        places = {place for place, (key, _) in enumerate(leaves) if key in own}
        left = self.without_mentions(texts, places, keeps_length=keeps_length)
        if left is texts and not self.marks.are_in("\n".join({key for key, _ in leaves})):
            return value
        self.tally[MENTIONS] += left is texts
        changed = (
            leaf if new == old else _as_kind_of(leaf, new)
            for (_, leaf), old, new in zip(leaves, texts, left, strict=True)
        )
        return _rebuilt(value, changed, self.marks)


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(part, name)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part, key)
    else:
        yield key, value


def _as_kind_of(leaf: Any, text: str) -> Any:
    return text if isinstance(leaf, str) else text.encode("latin-1") if isinstance(leaf, bytes) else None


def _rebuilt(value: Any, leaves: Iterator[Any], marks: Marks) -> Any:
    if isinstance(value, dict):
        return {marks.removed_from(key): _rebuilt(part, leaves, marks) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([_rebuilt(part, leaves, marks) for part in value])
    return next(leaves)


@contextmanager
def open_like(original: Path, encoding: str, path: Path) -> Iterator[IO[str]]:
    """A new file in the original's encoding, and gzipped if that is."""
    errors = "replace" if is_wide(encoding) else "surrogateescape"
    with path.open("wb") as file:
        packed = gzip.GzipFile("", "wb", 3, file, mtime=0) if is_gzipped(original) else file
        with io.TextIOWrapper(packed, codec_of(encoding), errors, newline="") as text:
            yield text
