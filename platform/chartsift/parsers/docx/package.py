"""The parts of a Word file, as XML without namespaces."""

import posixpath
import zipfile
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from chartsift.errors import UserError
from chartsift.parsers.archives import parse_part

MAX_XML_BYTES = 64 * 2**20


@dataclass
class Budget:
    """Shared with embedded files, so that nesting cannot multiply the limit."""

    size: int = MAX_XML_BYTES


class Package:
    def __init__(self, archive: zipfile.ZipFile, budget: Budget) -> None:
        self.budget = budget
        self.names = sorted(archive.namelist(), key=lambda name: (len(name), name))
        self._archive = archive
        self._entries = {entry.filename.lower(): entry for entry in archive.infolist()}
        self._targets: dict[str, dict[str, str]] = {}

    def _entry(self, name: str) -> zipfile.ZipInfo | None:
        if entry := self._entries.get(name.lower()):
            self.budget.size -= entry.file_size
            if self.budget.size < 0:
                raise UserError(f"The Word file's text takes more than {MAX_XML_BYTES // 2**20} MiB. Split it.")
        return entry

    def read(self, name: str) -> bytes:
        """The part's bytes, or none if it is missing."""
        return self._archive.read(entry) if (entry := self._entry(name)) else b""

    def xml(self, name: str) -> Element:
        element, local_name = Element("missing"), cache(lambda tag: tag.rpartition("}")[2])
        for _, element in parse_part(self._archive, entry.filename, "end") if (entry := self._entry(name)) else ():
            element.tag = local_name(element.tag)
            if attributes := element.items():
                element.attrib = {local_name(key): value for key, value in attributes}
        return element  # The root ends last.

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
