"""FHIR DiagnosticReport and DocumentReference resources as records. No address in them is ever fetched."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from chartsift.apps.documents.reading.records.characters import clean
from chartsift.apps.documents.reading.records.markup import html_text
from chartsift.apps.documents.reading.records.objects import is_json, read_objects
from chartsift.apps.documents.reading.records.record import (
    Patient,
    Record,
    as_report,
    from_base64,
    qualified,
    sex_of,
    stated_date,
    withdrawal,
)
from chartsift.apps.documents.reading.records.rows import BadRow, Source
from chartsift.apps.documents.reading.records.texts import attachment_text
from chartsift.errors import UserError

Resource = dict[str, Any]
Find = Callable[[Any], Resource]

SHORTEST_REPORT = 200
_DATES = ("effectiveDateTime", "effectivePeriod.start", "context.period.start", "period.start", "issued", "date")
REPORTS = ("DiagnosticReport", "DocumentReference")
_REFERRED_TO = ("Patient", "Observation", "Binary")
_CORRECTED = ("amended", "corrected", "appended", "modified")
_OTHER_NUMBERS = {"SS", "DL", "PPN", "AN", "VN"}
_FILE_TYPES = re.compile("application/(pdf|dicom|octet-stream|vnd.openxmlformats)|image/|$")
MISSHAPEN = (AttributeError, TypeError, LookupError, RecursionError)


class NoReportsError(UserError):
    """As is right for the files of a bulk export that only hold what its reports refer to."""


def is_fhir(text: str) -> bool:
    return is_json(text) and bool(re.search(r'"resourceType"\s*:\s*"[A-Z]', text))


def read_fhir(path: Path | str, related: Sequence[Path] = ()) -> Iterator[Record | BadRow]:
    """The reports of a Bundle, a single resource or NDJSON. `related` are the other files of the same export."""
    # A patient may come after the report. The index is a private file that SQLite deletes, so memory stays flat.
    with closing(sqlite3.connect("", check_same_thread=False)) as index:
        index.execute("CREATE TABLE resources (address TEXT PRIMARY KEY, resource TEXT)")
        for file in (*related, Path(path)):
            for item in read_objects(Source(file, "")):
                if not isinstance(item, BadRow) and item[1].get("resourceType") in _REFERRED_TO:
                    index.execute("REPLACE INTO resources VALUES (?, ?)", (address_of(item[1]), json.dumps(item[1])))

        def in_file(address: str) -> Resource:
            found = index.execute("SELECT resource FROM resources WHERE address = ?", (address,)).fetchone()
            return json.loads(found[0]) if found else {}

        is_empty = True
        for item in read_objects(Source(Path(path), "")):
            for result in [item] if isinstance(item, BadRow) else _read_object(*item, in_file):
                is_empty = False
                yield result
    if is_empty:
        raise NoReportsError("The FHIR file holds no DiagnosticReport or DocumentReference.")


def _get(value: Any, *steps: str) -> str:
    """The text at the end of a path, taking the first of each list."""
    for step in steps:
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(step) if isinstance(value, dict) else None
    return "" if value is None or isinstance(value, list | dict) else clean(str(value)).strip()


def _named(concept: Any) -> str:
    return _get(concept, "text") or _get(concept, "coding", "display") or _get(concept, "coding", "code")


def address_of(resource: Resource) -> str:
    return _get(resource, "id") and f"{_get(resource, 'resourceType')}/{_get(resource, 'id')}"


def entries_of(resource: Resource, url: str = "") -> Iterator[tuple[str, Resource]]:
    if resource.get("resourceType") != "Bundle":
        yield url, resource
        return
    for entry in resource.get("entry", []):
        if isinstance(entry, dict) and isinstance(entry.get("resource"), dict):
            yield from entries_of(entry["resource"], _get(entry, "fullUrl"))


def _read_object(line: int, outer: Resource, in_file: Callable[[str], Resource]) -> Iterator[Record | BadRow]:
    try:
        entries = list(entries_of(outer))
    except MISSHAPEN:
        entries = [("", {})]
    if any("resourceType" not in resource for _, resource in entries[:1]):
        yield BadRow(line, "It is not a FHIR resource.")
    in_bundle = {address: one for url, one in entries for address in (address_of(one), url) if address}
    for url, report in entries:
        if report.get("resourceType") not in REPORTS:
            continue
        server = url.rpartition(f"{report['resourceType']}/")[0]

        def find(reference: Any, report: Resource = report, server: str = server) -> Resource:
            address = _get(reference, "reference").partition("/_history")[0]
            if address.startswith("#"):
                return next((one for one in report.get("contained", []) if one.get("id") == address[1:]), {})
            return in_bundle.get(server + address) or in_bundle.get(address) or in_file(address)

        try:
            yield from _records(line, report, server, find)
        except (UserError, *MISSHAPEN) as error:
            cause = error if isinstance(error, UserError) else "Its elements are not as FHIR defines them."
            yield BadRow(line, f"{address_of(report) or report['resourceType']}: {cause}")


def _identifier(identifier: Any) -> str:
    return qualified(_get(identifier, "value"), _get(identifier, "system"))


def source_id_of(report: Resource, server: str) -> str:
    address = address_of(report)
    return server + address if address else _identifier(report.get("masterIdentifier") or report.get("identifier"))


def _records(line: int, report: Resource, server: str, find: Find) -> list[Record]:
    statuses = {_get(report, "status"), _get(report, "docStatus")}
    metadata = {
        "status": _get(report, "docStatus") or _get(report, "status"),
        "category": _named(report.get("category")),
        "accession": _get(report, "identifier", "value"),
        "author": _get(report.get("author") or report.get("performer"), "display"),
    }
    when = next(filter(None, (_get(report, *path.split(".")) for path in _DATES)), "")
    replaced = [
        link["target"] for link in report.get("relatesTo", []) if "replaces" in (link["code"], _named(link["code"]))
    ]
    record = Record(
        line,
        source_id=source_id_of(report, server),
        patient=patient_of(report.get("subject"), server, find, metadata),
        clinical_date=stated_date(when, "clinical_date", metadata),
        title=_get(report, "description") or _named(report.get("code") or report.get("type")),
        metadata={name: value for name, value in metadata.items() if value},
        corrected=bool(replaced or statuses.intersection(_CORRECTED)),
        replaces=_replaced_id(replaced[0], server, find) if replaced else "",
    )
    if statuses & {"entered-in-error", "cancelled"}:
        return [withdrawal(record, _get(report, "meta", "lastUpdated"))]
    return as_report(record.source_id, _with_content(record, report, find))


def _replaced_id(target: Any, server: str, find: Find) -> str:
    if found := find(target):
        return source_id_of(found, server)
    address = _get(target, "reference").partition("/_history")[0]
    return (address if ":" in address else server + address) if address else _identifier(target.get("identifier"))


def patient_of(subject: Any, server: str, find: Find, metadata: dict[str, str]) -> Patient | None:
    if not subject:
        return None
    person, address = find(subject), _get(subject, "reference").partition("/_history")[0]
    kind = _get(person, "resourceType") or _get(subject, "type") or address.rpartition("/")[0].rpartition("/")[2]
    if kind in ("Group", "Device", "Location", "Practitioner", "Organization"):
        return None
    numbers = [
        one
        for one in person.get("identifier") or [subject.get("identifier")]
        if _get(one, "value") and _get(one, "type", "coding", "code") not in _OTHER_NUMBERS
        if not _get(one, "system").endswith("us-ssn") and _get(one, "use") != "old"
    ]
    if chosen := min(numbers, key=lambda one: _get(one, "type", "coding", "code") != "MR", default=None):
        number, authority = _get(chosen, "value"), _get(chosen, "system") or _get(chosen, "assigner", "display")
    elif stated := re.fullmatch(r"Patient\?identifier=(?:(.*)\|)?(.+)", address):
        number, authority = stated[2], stated[1] or ""
    else:
        # A server's own id is not a record number. A contained patient's id means nothing outside its report.
        base, _, number = ("" if address.startswith("#") else address).rpartition("Patient/")
        authority = number and (base or server or "FHIR")
    name = min(person.get("name") or [{}], key=lambda one: one.get("use") != "official")
    spelled = _get(name, "text") or clean(" ".join([*name.get("given", []), _get(name, "family")])).strip()
    born = stated_date(_get(person, "birthDate"), "birth_date", metadata)
    return Patient(number, authority, spelled or _get(subject, "display"), born, sex_of(_get(person, "gender")) or "")


def _with_content(record: Record, report: Resource, find: Find) -> list[Record]:
    """Attachments of different types are the same report, so its text is taken before its PDF."""
    forms = report.get("presentedForm") or [content["attachment"] for content in report.get("content", [])]
    texts: dict[str, list[str]] = {}
    files = []
    for form in forms:
        held = form if "data" in form else find({"reference": form.get("url")})
        content_type = _get(form, "contentType") or _get(held, "contentType")
        if not (data := from_base64(held.get("data", ""))):
            continue
        if (found := attachment_text(data, content_type)) is None:
            files += [(content_type, data)] if _FILE_TYPES.match(content_type) or data.startswith(b"%PDF") else []
        elif found.text.strip():
            texts.setdefault(content_type, []).append(found.text)
    text = max(("\n\n".join(parts) for parts in texts.values()), key=len, default="")
    conclusion = _get(report, "conclusion")
    # A note such as “See the attached file” is not the report.
    if files and len(text) < SHORTEST_REPORT:
        record.metadata |= {name: value for name, value in (("conclusion", conclusion), ("note", text)) if value}
        ids = [record.source_id and record.source_id + (f"#{n + 1}" if n else "") for n in range(len(files))]
        return [
            replace(record, source_id=source_id, attachment_type=content_type, attachment=data)
            for source_id, (content_type, data) in zip(ids, files, strict=True)
        ]
    if not text and not all(map(find, report.get("result", []))):
        record.metadata["not_read"] = "Some of its observations were not sent with it."
    text = text or "\n".join(_observations(report.get("result", []), find, set()))
    if not text and report["resourceType"] == "DiagnosticReport":
        text = html_text(_get(report, "text", "div")).text
    if conclusion not in text:
        text = f"{text}\n\nConclusion: {conclusion}" if text else conclusion
    if not text:
        raise UserError("It holds no text, PDF or image. A file that it only links to is not fetched.")
    if forms and not texts:
        record.metadata["not_read"] = "An attachment is only a link, or is not text, a PDF or an image."
    return [replace(record, text=text)]


def _observations(references: list[Any], find: Find, seen: set[str]) -> Iterator[str]:
    for reference in references:
        if (address := _get(reference, "reference")) in seen or not (observation := find(reference)):
            continue
        seen.add(address)
        if _get(observation, "status") not in ("entered-in-error", "cancelled"):
            for part in (observation, *observation.get("component", [])):
                yield f"{_named(part.get('code'))}: {_value(part)}".rstrip()
            yield from (_get(note, "text") for note in observation.get("note", []))
            yield from _observations(observation.get("hasMember", []), find, seen)


def _value(observation: Resource) -> str:
    key = next((key for key in observation if key.startswith("value")), "")
    return _get(observation, key) or _named(observation.get(key)) or _quantity(observation.get(key) or {})


def _quantity(value: Resource) -> str:
    for first, last, between in (("low", "high", " to "), ("numerator", "denominator", " : ")):
        if first in value or last in value:
            return between.join(_quantity(value.get(end, {})) or "?" for end in (first, last))
    return f"{_get(value, 'comparator')}{_get(value, 'value')} {_get(value, 'unit') or _get(value, 'code')}".strip()
