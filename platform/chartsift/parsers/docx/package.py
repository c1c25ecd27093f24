"""The parts of a Word file, as XML without namespaces."""

import posixpath
import zipfile
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from chartsift.errors import UserError

MAX_XML_BYTES = 64 * 2**20
_OFF = ("0", "false", "off")


def setting(element: Element | None, path: str = ".", name: str = "val") -> str:
    """An attribute of the element at `path`, or nothing."""
    found = None if element is None else element.find(path)
    return "" if found is None else found.get(name, "")


def is_on(element: Element | None) -> bool:
    """A switch is on if it is there, unless it says otherwise."""
    return element is not None and element.get("val") not in _OFF


@dataclass
class Budget:
    """Shared by a file and the files embedded in it, so that nesting multiplies nothing."""

    size: int = MAX_XML_BYTES


class Package:
    def __init__(self, archive: zipfile.ZipFile, budget: Budget) -> None:
        self.budget = budget
        self.names = sorted(archive.namelist(), key=lambda name: (len(name), name))
        self._archive = archive
        self._entries = {entry.filename.lower(): entry for entry in archive.infolist()}
        self._targets: dict[str, dict[str, str]] = {}

    def read(self, name: str) -> bytes:
        """The part's bytes, or none if it is missing."""
        if (entry := self._entries.get(name.lower())) is None:
            return b""
        self.budget.size -= entry.file_size
        if self.budget.size < 0:
            raise UserError(f"The Word file's text takes more than {MAX_XML_BYTES // 2**20} MiB. Split it.")
        return self._archive.read(entry)

    def xml(self, name: str) -> Element:
        root: Element = fromstring(self.read(name) if name.lower() in self._entries else b"<missing/>")
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.attrib:
                element.attrib = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        return root

    def targets(self, name: str) -> dict[str, str]:
        """The names of the parts that a part refers to, by the relationship's id and by the last word of its type."""
        if name not in self._targets:
            folder, file = posixpath.split(name)
            self._targets[name] = {
                key: posixpath.normpath(posixpath.join(folder, unquote(link.get("Target", "")))).lstrip("/")
                for link in self.xml(f"{folder}/_rels/{file}.rels")
                for key in (link.get("Id", ""), link.get("Type", "").rpartition("/")[2])
            }
        return self._targets[name]
