"""FHIR. A resource goes if it is about the patient, or if nothing but their resources has to do with it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chartsift.apps.erasure.marks import ERASED
from chartsift.apps.erasure.owners import Owners, Whose, hash_of
from chartsift.errors import UserError
from chartsift.parsers.erasure import KEPT, MENTIONS, REMOVED, UNATTRIBUTED, FileErasure
from chartsift.parsers.fhir import reader as fhir
from chartsift.parsers.fhir.elements import MISSHAPEN, Resource
from chartsift.parsers.json_objects import read_as_written
from chartsift.parsers.record import Record, from_base64
from chartsift.parsers.rows import BadRow, Source
from chartsift.parsers.tables.json_rewriter import json_like, json_of, pairs_in
from chartsift.parsers.text_files import attachment_text

SUBJECTS = ("subject", "patient", "beneficiary", "for")
RESULTS = ("Observation", "Specimen", "Media")
OWN_KEYS = {"id", "fullUrl", "reference", "url", "data", "hash", "code"}


@dataclass(eq=False, slots=True)
class Node:
    """What is remembered of a resource. `bundle` has the addresses that mean something only beside it."""

    whose: Whose
    bundle: dict[str, "Node"]
    subjects: list[tuple[str, Whose]]
    links: set[str]
    is_named: bool = False
    is_result: bool = False
    is_moved: bool = False
    report: tuple[int, str] | None = None
    """Its line and its id."""


class FhirExport:
    """Files whose resources may refer to each other, by any names. `objects` has the nodes of each object in each."""

    def __init__(self, owners: Owners, paths: Mapping[str, Path]) -> None:
        self.owners = owners
        self.everywhere: dict[str, Node] = {}
        self.objects = {name: self._read(path, list(paths.values())) for name, path in paths.items()}
        self.going = self._going([node for objects in self.objects.values() for nodes in objects for node in nodes])

    def _read(self, path: Path, related: list[Path]) -> list[list[Node]]:
        objects: list[list[Node]] = []
        with suppress(UserError):
            for found, _ in read_as_written(Source(path, ""), exactly=True):
                objects.append([] if isinstance(found, BadRow) else list(self._nodes(*found)))
        if reports := [node for nodes in objects for node in nodes if node.report]:
            moved = set(self._moved(path, [other for other in related if other != path]))
            for node in (node for node in reports if node.report in moved):
                node.whose, node.is_moved = Whose.THEIRS, True
        return objects

    def _moved(self, path: Path, related: list[Path]) -> Iterator[tuple[int, str]]:
        """The reports that are their documents, and state another patient or none."""
        with suppress(UserError):
            for record in (found for found in fhir.read_fhir(path, related) if isinstance(found, Record)):
                if not (record.patient and record.patient.key in self.owners.keys) and self.owners.has(record):
                    yield record.line, record.report_id

    def _nodes(self, line: int, outer: Resource) -> Iterator[Node]:
        bundle: dict[str, Node] = {}
        for url, resource in _entries(outer):
            kind, address = resource.get("resourceType"), fhir.address_of(resource)
            server = url.rpartition(f"{kind}/")[0]
            node = Node(Whose.UNKNOWN, bundle, list(self._subjects(resource, server)), set(_links(resource)))
            node.is_result = kind in RESULTS
            if kind == "Patient":
                known_as = {url, address} - {""} or {"#"}
                node.whose = _surest(self._person({"reference": one}, server, resource) for one in known_as)
            elif kind in fhir.REPORTS:
                node.report = line, "".join(fhir.ids_of(resource, server)[:1])
            if node.whose is Whose.UNKNOWN and _surest(said for _, said in node.subjects) is Whose.UNKNOWN:
                node.is_named = self._names_them(resource)
            bundle.update(dict.fromkeys(filter(None, (url, address)), node))
            if address and (resource is outer or address not in self.everywhere):
                self.everywhere[address] = node
            yield node

    def _subjects(self, resource: Resource, server: str) -> Iterator[tuple[str, Whose]]:
        contained = {f"#{one.get('id')}": one for one in _objects(resource.get("contained"))}
        for subject in (one for key in SUBJECTS for one in _objects(resource.get(key))):
            address = str(subject.get("reference", ""))
            yield address, self._person(subject, server, contained.get(address, {}))

    def _person(self, subject: Resource, server: str, resource: Resource) -> Whose:
        with suppress(UserError, *MISSHAPEN):
            if patient := fhir.patient_of(subject, server, lambda _: resource, {}):
                return self.owners.of_patient(patient)
        return Whose.UNKNOWN

    def _names_them(self, resource: Resource) -> bool:
        with suppress(UserError):
            if isinstance(data := resource.get("data"), str):
                found = attachment_text(content := from_base64(data), str(resource.get("contentType")))
                if found and found.text:
                    return self.owners.of_text(found.text) is Whose.THEIRS
                return hash_of(content) in self.owners.hashes
        return self.owners.are_named_in(list(_texts(resource)))

    def find(self, address: str, bundle: dict[str, Node]) -> Node | None:
        short = "/".join((address := address.partition("/_history")[0]).split("/")[-2:])
        return bundle.get(address) or bundle.get(short) or self.everywhere.get(short)

    def _going(self, nodes: list[Node]) -> set[Node]:
        people = {node: node.whose for node in nodes}
        for node in (node for node in nodes if node.whose is Whose.UNKNOWN):
            about = ((self.find(address, node.bundle), said) for address, said in node.subjects)
            node.whose = _surest(people[person] if person else said for person, said in about)
        links = {n: {found for link in n.links if (found := self.find(link, n.bundle))} for n in nodes}
        # A moved report's results name the wrong patient too. They go unless another report has them.
        misfiled = {node for node in nodes if node.is_moved}
        while misfiled := {
            one for node in misfiled for one in links[node] if one.is_result and one.whose is Whose.ANOTHERS
        }:
            for node in misfiled:
                node.whose = Whose.UNKNOWN
        others = {node for node in nodes if node.whose is Whose.ANOTHERS}
        loose = {node for node in nodes if node.whose is Whose.UNKNOWN} - _reached(others, links)
        loose = {node for node in loose if links[node].isdisjoint(others)}
        going = {node for node in nodes if node.whose is Whose.THEIRS} | {node for node in loose if node.is_named}
        while more := {node for node in loose - going if not links[node].isdisjoint(going)}:
            going |= more
        used = _reached(going, links) - going
        return going | (used - _reached(set(nodes) - going - used, links))


def _reached(start: set[Node], links: dict[Node, set[Node]]) -> set[Node]:
    """With the resources that these refer to, and that are about no patient."""
    found, new = set(start), start
    while new := {other for node in new for other in links[node] if other.whose is Whose.UNKNOWN} - found:
        found |= new
    return found


def _surest(said: Iterable[Whose]) -> Whose:
    return min(said, key=lambda whose: whose.value, default=Whose.UNKNOWN)


def _entries(outer: Resource) -> list[tuple[str, Resource]]:
    try:
        return list(fhir.entries_of(outer))
    except MISSHAPEN:
        return [("", outer)]


def _objects(value: Any) -> list[Resource]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _texts(value: Any, keys: tuple[str, ...] = (), key: str = "") -> Iterator[str]:
    """Those under the `keys`, or else all but ids and attachments."""
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else ((key, part) for part in value):
            yield from _texts(part, keys, name)
    elif isinstance(value, str) and (key in keys if keys else key not in OWN_KEYS):
        yield value


def _links(resource: Resource) -> Iterator[str]:
    return _texts(resource, ("reference", "url"))


def cut_fhir(cut: FileErasure, source: Source, out: Path) -> None:
    export, name = cut.export or (FhirExport(cut.owners, {"": source.path}), "")
    objects, going = export.objects[name], export.going
    with json_like(source, out) as add:
        for (found, written), nodes in zip(cut.readable(read_as_written(source, exactly=True)), objects, strict=False):
            if isinstance(found, BadRow):
                cut.tally[fate := _fate_of_broken(cut, export, written)] += bool(written)
                if fate == KEPT:
                    add(written)
                continue
            outer, bundle = found[1], nodes[0].bundle if nodes else {}
            gone = {id(one) for (_, one), node in zip(_entries(outer), nodes, strict=True) if node in going}
            cut.tally.update({REMOVED: len(gone), KEPT: len(nodes) - len(gone)})
            if not gone or len(gone) < len(nodes):
                ties = {link for link in _links(outer) if export.find(link, bundle) in going}
                cut.tally[MENTIONS] += bool(ties and not gone)
                left = cut.value_without_mentions(_pruned(outer, gone, ties) if gone or ties else outer, OWN_KEYS)
                add(json_of(cut, left, outer, written))


def _fate_of_broken(cut: FileErasure, export: FhirExport, written: str) -> str:
    pairs = pairs_in(written)
    linked = {export.find(value, {}) for key, value in pairs if key == "reference"}
    if linked & export.going or cut.owners.are_named_in([written, *(value for _, value in pairs)]):
        return REMOVED
    return KEPT if any(node and node.whose is Whose.ANOTHERS for node in linked) else UNATTRIBUTED


def _pruned(value: Any, gone: set[int], ties: set[str]) -> Any:
    if isinstance(value, list):
        kept = (one for one in value if not (isinstance(one, dict) and id(one.get("resource")) in gone))
        return [_pruned(one, gone, ties) for one in kept]
    if not isinstance(value, dict):
        return value
    if any(isinstance(link := value.get(key), str) and link in ties for key in ("reference", "url")):
        return {"display": ERASED}
    untrue = ("total", "signature") if value.get("resourceType") == "Bundle" else ()
    return {key: _pruned(part, gone, ties) for key, part in value.items() if key not in untrue}
