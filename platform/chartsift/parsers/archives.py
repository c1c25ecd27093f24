"""The files inside a ZIP, and the XML parts of office files. Nothing is written under a name that an archive chose."""

import re
import shutil
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal
from xml.etree import ElementTree

import defusedxml.ElementTree

from chartsift.errors import UserError
from chartsift.parsers.decoding import clean, decode_marked, encoding_of

MAX_MEMBERS = 200_000
MAX_MEMBER_BYTES = 4 * 2**30
MAX_DEPTH = 3
# Any archive may expand to the allowance. A larger one may expand by the ratio, which real data stays under.
ALLOWANCE_BYTES = 512 * 2**20
MAX_RATIO = 100

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_CLUTTER = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini"}
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
# The standard library unpacks other methods without a bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True)
class ArchiveMember:
    """`name` is a relative path with forward slashes. `path` is a temporary copy, deleted at the next member."""

    name: str
    path: Path


@dataclass(frozen=True)
class BadMember:
    """`packed` locates it in an archive that stays open until the next member is read."""

    name: str
    cause: str
    packed: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = field(default=None, compare=False, repr=False)


class _Budget:
    """Shared with nested archives, so that nesting cannot multiply the limits."""

    def __init__(self, path: Path) -> None:
        self.size, self.members = max(ALLOWANCE_BYTES, MAX_RATIO * path.stat().st_size), MAX_MEMBERS

    def spend(self, entries: list[zipfile.ZipInfo]) -> None:
        self.size -= sum(entry.file_size for entry in entries)
        self.members -= len(entries)
        if self.size < 0:
            raise UserError(f"The file expands to over {MAX_RATIO} times its size, which is the limit.")
        if self.members < 0:
            raise UserError(f"The ZIP holds more than {MAX_MEMBERS:,} files. Split it.")


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """A ZIP or office file that is within the limits. Reading a part stops at the size that it declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            _Budget(path).spend(archive.infolist())
            yield archive
    except DAMAGE as error:
        raise UserError("The file is damaged or cut short. Copy or save it again.") from error


@contextmanager
def open_office(path: Path) -> Iterator[zipfile.ZipFile]:
    """A Word, Excel or OpenDocument file, all of whose parts can be unpacked safely."""
    with open_zip(path) as archive:
        for entry in archive.infolist():
            if cause := _refusal(entry, entry.filename):
                raise UserError(cause)
        yield archive


def parse_part(
    archive: zipfile.ZipFile, name: str, *events: Literal["start", "end"]
) -> Iterator[tuple[str, ElementTree.Element]]:
    """Stream an XML part. defusedxml checks it for entities, and the faster C parser does the rest."""
    with archive.open(name) as part:
        next(defusedxml.ElementTree.iterparse(part, ("start",)))  # They can only be declared before the root.
        part.seek(0)
        yield from ElementTree.iterparse(part, events)


def members(path: Path) -> Iterator[ArchiveMember | BadMember]:
    """Each file in the archive's order. A `.zip` inside is opened too, and its name becomes a folder."""
    yield from _members(path, "", 1, _Budget(path))


def _members(path: Path, folder: str, depth: int, budget: _Budget) -> Iterator[ArchiveMember | BadMember]:
    if depth > MAX_DEPTH:
        raise UserError(f"ZIP files are nested more than {MAX_DEPTH} deep. Unpack them first.")
    with open_zip(path) as archive, TemporaryDirectory(prefix="chartsift-zip-") as scratch:
        budget.spend(archive.infolist())
        copy = Path(scratch, "member")
        for entry, name in _named_files(archive):
            try:
                unpack(archive, entry, copy, name=name)
                if name.lower().endswith(".zip"):
                    yield from _members(copy, f"{folder}{name}/", depth + 1, budget)
                else:
                    yield ArchiveMember(folder + name, copy)
            except UserError as error:
                yield BadMember(folder + name, str(error), (archive, entry))
            copy.unlink(missing_ok=True)


def _named_files(archive: zipfile.ZipFile) -> Iterator[tuple[zipfile.ZipInfo, str]]:
    # Windows and macOS write names in an encoding that they do not state, which zipfile reads as code page 437.
    unstated = {e: e.filename.encode("cp437", "replace") for e in archive.infolist() if not e.flag_bits & _UTF8_NAME}
    encoding = encoding_of(b"\n".join(name for name in unstated.values() if not name.isascii())).name or "cp437"
    for entry in archive.infolist():
        written = clean(decode_marked(unstated[entry], encoding)) if entry in unstated else entry.filename
        written = unicodedata.normalize("NFC", written).replace("\\", "/")
        name = PurePosixPath(written)
        is_clutter = name.name.startswith(("._", "~$")) or any(part.lower() in _CLUTTER for part in name.parts)
        if not written.endswith("/") and not is_clutter:
            yield entry, str(name)


def _refusal(entry: zipfile.ZipInfo, name: str) -> str | None:
    if entry.flag_bits & _ENCRYPTED:
        return "It is locked with a password. Unpack the ZIP, and upload the files."
    if re.match(r"/|[A-Za-z]:/", name) or ".." in name.split("/"):
        return "Its path leads outside the ZIP."
    if stat.S_ISLNK(entry.external_attr >> 16):
        return "It is a link, not a file."
    if entry.compress_type not in _METHODS:
        return "It is packed by a method other than Deflate. Unpack the ZIP, and upload the files."
    if entry.file_size > MAX_MEMBER_BYTES:
        return f"It is larger than {MAX_MEMBER_BYTES // 2**30} GiB, which is the limit."
    return None


def unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, copy: Path, *, name: str = "") -> None:
    if cause := _refusal(entry, name):
        raise UserError(cause)
    try:
        with archive.open(entry) as packed, copy.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    except DAMAGE as error:
        raise UserError("It is damaged or cut short inside the ZIP.") from error


def setting(element: ElementTree.Element | None, path: str = ".", name: str = "val") -> str:
    """An attribute of the element at `path`, or nothing."""
    found = element if element is None or path == "." else element.find(path)
    return "" if found is None else found.get(name, "")


def is_on(element: ElementTree.Element | None) -> bool:
    """A switch is on if it is there, unless it says otherwise."""
    return element is not None and element.get("val") not in ("0", "false", "off")
