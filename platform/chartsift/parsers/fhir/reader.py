"""FHIR DiagnosticReport, DocumentReference and Patient resources as records. No address in them is fetched."""

import hashlib
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers import header_identifiers, patient_identifiers
from chartsift.parsers.decoding import clean
from chartsift.parsers.fhir.elements import (
    MISSHAPEN,
    PRELIMINARY_STATUSES,
    WITHDRAWN_STATUSES,
    Find,
    Observations,
    Resource,
    all_named,
    effective_time,
    get,
    listed,
    named,
    specimen_text,
)
from chartsift.parsers.html.reader import html_text
from chartsift.parsers.json_objects import as_json, from_json, is_json, read_objects
from chartsift.parsers.observations import CORRECTED, FINAL, PRELIMINARY, UNCHANGED, Observation
from chartsift.parsers.record import (
    ANY_SERVER,
    UNDATED,
    PatientDetails,
    Record,
    as_report,
    birth_date_warnings,
    from_base64,
    qualified,
    sex_of,
    stated_birth_date,
    stated_date,
    withdrawal,
)
from chartsift.parsers.report_versions import SUPERSEDED, WITHDRAWN, MergedReport, ReportVersion, sortable_time
from chartsift.parsers.rows import BadRow, InputFile
from chartsift.parsers.text_files import attachment_text

SHORTEST_REPORT = 200
REPORTS = ("DiagnosticReport", "DocumentReference")
NO_CONTENT = "It holds no text, PDF or image. A file that it only links to is not fetched."
_DATES = ("effectiveDateTime", "effectivePeriod.start", "context.period.start", "period.start")
# These hold clinical content, so a user may expect them to be read.
_CLINICAL = re.compile(
    "^(Observation|Composition|Condition|Procedure|AllergyIntolerance|Immunization|Media|ClinicalImpression|CarePlan"
    "|Medication(?:Request|Statement|Administration|Dispense)|FamilyMemberHistory|QuestionnaireResponse)$"
)
_REFERRED_TO = ("Patient", "Observation", "Specimen", "Binary")
# Of a DocumentReference's two statuses, the one that comes first here counts.
_STATUSES = {
    **dict.fromkeys(WITHDRAWN_STATUSES, WITHDRAWN),
    **dict.fromkeys(("superseded", "deprecated"), SUPERSEDED),
    **dict.fromkeys(PRELIMINARY_STATUSES, PRELIMINARY),
    **dict.fromkeys(("amended", "corrected", "appended"), CORRECTED),
    "final": FINAL,
}
_NAME_USES = {"official": 0, "usual": 1, "": 2}  # These come before nicknames, maiden names and old names.
_KEEP_LATEST = """INSERT INTO resources VALUES (?, ?, ?) ON CONFLICT (address)
    DO UPDATE SET recency = excluded.recency, resource = excluded.resource WHERE excluded.recency >= recency"""
_FILE_TYPES = re.compile("application/(pdf|dicom|octet-stream|vnd.openxmlformats)|image/|$")


class NoReportsError(UserError):
    """The file has no reports or patients. That is normal for the other files of a bulk export."""


def is_fhir(text: str) -> bool:
    return is_json(text) and bool(re.search(r'"resourceType"\s*:\s*"[A-Z]', text))


def read_fhir(path: Path | str, related: Sequence[Path] = (), encoding: str | None = None) -> Iterator[Record | BadRow]:
    """The reports of a Bundle, a single resource or NDJSON. `related` are the other files of the same export."""
    source = InputFile(Path(path), "", chosen_encoding=encoding)
    # A patient may come after the report. The index is a private file that SQLite deletes, so memory stays flat.
    with closing(sqlite3.connect("", check_same_thread=False)) as index:
        index.execute("CREATE TABLE resources (address TEXT PRIMARY KEY, recency TEXT, resource TEXT)")
        changed: dict[str, int] = {}
        index.execute("CREATE TABLE members (address TEXT PRIMARY KEY)")
        subjects: set[str] = set()
        files = [*(InputFile(other, "") for other in related), source]
        for file in files:
            for line, resource in (item for item in read_objects(file) if not isinstance(item, BadRow)):
                if resource.get("resourceType") in _REFERRED_TO:
                    index.execute(_KEEP_LATEST, (address_of(resource), _recency(resource), as_json(resource)))
                index.executemany("INSERT OR IGNORE INTO members VALUES (?)", zip(_members(resource)))
                subjects.update(_subjects(resource))
                if file is source and _is_changed_observation(resource):
                    changed[address_of(resource)] = line

        def is_member(address: str) -> bool:
            return bool(index.execute("SELECT 1 FROM members WHERE address = ?", (address,)).fetchone())

        def in_file(address: str) -> Resource:
            found = index.execute("SELECT resource FROM resources WHERE address = ?", (address,)).fetchone()
            return from_json(found[0]) if found else {}

        is_empty, unread = True, Counter[str]()
        read = partial(_read_object, in_file=in_file, is_member=is_member, subjects=subjects, unread=unread)
        for item in read_objects(source):
            for result in [item] if isinstance(item, BadRow) else read(*item):
                is_empty = False
                yield result
        without_report = [address for address in changed if not is_member(address)]
    for address in without_report:
        is_empty = False
        cause = "was corrected or withdrawn, but came without its report, which may still have the earlier value."
        yield BadRow(changed[address], f"{address} {cause} Export the report too.")
    if unread and (related or not is_empty):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in unread.most_common())
        rule = " An Observation is read if a report lists it, or its category is laboratory."
        cause = rule if "Observation" in unread else ""
        yield BadRow(1, f"These resources were not read: {counts}.{cause}", is_warning=True)
    elif is_empty:
        raise NoReportsError("The FHIR file holds no DiagnosticReport, DocumentReference, lab Observation or Patient.")


def _subjects(outer: Resource) -> Iterator[str]:
    """The patients that its reports refer to."""
    with suppress(*MISSHAPEN):
        reports = (one for _, one in entries_of(outer) if one.get("resourceType") in REPORTS)
        yield from filter(None, (relative_address(get(one, "subject", "reference")) for one in reports))


def _recency(resource: Resource) -> str:
    """Sorts the versions of one resource, the latest last."""
    times = _times(resource)
    return f"{times['updated']:0<24} {times['number']} {times['issued']}"


def _times(resource: Resource) -> dict[str, str]:
    number = get(resource, "meta", "versionId")
    return {
        "updated": sortable_time(get(resource, "meta", "lastUpdated")),
        "number": number.zfill(20) if number.isdecimal() else "",
        "issued": sortable_time(get(resource, "issued") or get(resource, "date")),
    }


def _is_changed_observation(resource: Resource) -> bool:
    status = _STATUSES.get(get(resource, "status"))
    return resource.get("resourceType") == "Observation" and status in (CORRECTED, WITHDRAWN)


def _members(outer: Resource) -> Iterator[str]:
    """The observations that its reports and panels list."""
    with suppress(*MISSHAPEN):
        references = (
            one for _, entry in entries_of(outer) for key in ("result", "hasMember") for one in listed(entry.get(key))
        )
        yield from filter(None, (relative_address(get(one, "reference")) for one in references))


def relative_address(address: str) -> str:
    """`Patient/1`, without a server or a version."""
    return "/".join(address.partition("/_history")[0].split("/")[-2:])


def address_of(resource: Resource) -> str:
    return get(resource, "id") and f"{get(resource, 'resourceType')}/{get(resource, 'id')}"


def entries_of(resource: Resource, url: str = "") -> Iterator[tuple[str, Resource]]:
    if resource.get("resourceType") != "Bundle":
        yield url, resource
        return
    for entry in resource.get("entry", []):
        if isinstance(entry, dict) and isinstance(entry.get("resource"), dict):
            yield from entries_of(entry["resource"], get(entry, "fullUrl"))


def _deletions(bundle: Resource) -> Iterator[tuple[str, Resource]]:
    """Withdrawals for the DELETE entries of a history, or of a bulk export's deleted resources."""
    for entry in bundle.get("entry", []) if bundle.get("resourceType") == "Bundle" else ():
        if get(entry, "request", "method") == "DELETE":
            kind, _, number = relative_address(get(entry, "request", "url")).partition("/")
            meta = {"lastUpdated": get(entry, "response", "lastModified") or get(bundle, "meta", "lastUpdated")}
            deleted: Resource = {"resourceType": kind, "id": number, "status": "cancelled", "meta": meta}
            if kind == "Observation":  # It may be on file as a document of its own.
                deleted["category"] = [{"coding": [{"code": "laboratory"}]}]
            if number and "?" not in number:
                yield get(entry, "fullUrl"), deleted


def _read_object(
    line: int,
    outer: Resource,
    *,
    in_file: Callable[[str], Resource],
    is_member: Callable[[str], bool],
    subjects: set[str],
    unread: Counter[str],
) -> Iterator[Record | BadRow]:
    """Counts in `unread` the clinical resources that it leaves out."""
    try:
        entries = [*entries_of(outer), *_deletions(outer)]
    except MISSHAPEN:
        entries = [("", {})]
    if any("resourceType" not in resource for _, resource in entries[:1]):
        yield BadRow(line, "It is not a FHIR resource.")
    # A history holds several versions of a resource, and a reference means the latest.
    by_age = sorted(entries, key=lambda entry: _recency(entry[1]))
    in_bundle = {address: one for url, one in by_age for address in (address_of(one), url) if address}
    read: Callable[[int, Resource, str, Find], list[Record]]
    for url, report in entries:
        if report.get("resourceType") == "Patient":
            # A report brings its own patient along.
            if not report.get("link") and not subjects.isdisjoint((address_of(report), relative_address(url))):
                continue
            read = partial(_patient_records, url=url)
        elif report.get("resourceType") in REPORTS:
            read = _records
        elif is_member(address_of(report)) or is_member(relative_address(url)):
            continue
        elif is_lab_observation(report):
            read = _observation_records
        else:
            unread.update(_CLINICAL.findall(get(report, "resourceType")))
            continue
        server = url.rpartition(f"{report['resourceType']}/")[0]
        try:
            yield from read(line, report, server, _finder(report, server, in_bundle, in_file))
        except (UserError, *MISSHAPEN) as error:
            cause = error if isinstance(error, UserError) else "Its elements are not as FHIR defines them."
            yield BadRow(line, f"{address_of(report) or report['resourceType']}: {cause}")


def _finder(report: Resource, server: str, in_bundle: dict[str, Resource], in_file: Callable[[str], Resource]) -> Find:
    """Resolves one report's references."""
    contained: dict[str, Resource] = {f"#{get(one, 'id')}": one for one in reversed(listed(report.get("contained")))}

    def find(reference: Any) -> Resource:
        address = get(reference, "reference").partition("/_history")[0]
        if not address or address.startswith("#"):
            return contained.get(address, {})
        return in_bundle.get(server + address) or in_bundle.get(address) or in_file(relative_address(address))

    return find


def _identifier(identifier: Any) -> str:
    return qualified(get(identifier, "value"), get(identifier, "system"))


def ids_of(report: Resource, server: str) -> list[str]:
    """Its source id, and then the others by which it may be named."""
    address = address_of(report)
    stated = (*listed(report.get("masterIdentifier")), *listed(report.get("identifier")))
    return list(filter(None, dict.fromkeys((address and server + address, address, *map(_identifier, stated)))))


def _records(line: int, report: Resource, server: str, find: Find) -> list[Record]:
    metadata = {
        "status": get(report, "docStatus") or get(report, "status"),
        "category": named(report.get("category")),
        "accession": get(report, "identifier", "value"),
        "author": get(report.get("author") or report.get("performer"), "display"),
    }
    observed = (effective_time(find(one)) for one in listed(report.get("result")))
    when = next(filter(None, (get(report, *path.split(".")) for path in _DATES)), "")
    when = when or min(filter(None, observed), default="") or get(report, "issued") or get(report, "date")
    links = [link for link in report.get("relatesTo", []) if _is_relation(link["code"], "replaces")]
    appended = (link for link in report.get("relatesTo", []) if _is_relation(link["code"], "appends"))
    ids = ids_of(report, server)
    is_test = any(get(label, "code") == "HTEST" for label in listed(report.get("meta", {}).get("security")))
    record = Record(
        line,
        source_id="".join(ids[:1]),
        other_ids=tuple(ids[1:]),
        patient=patient_of(report.get("subject"), server, find, metadata),
        clinical_date=stated_date(when, "clinical_date", metadata),
        title=get(report, "description") or named(report.get("code") or report.get("type")),
        metadata={name: value for name, value in metadata.items() if value},
        replaces=tuple(one for link in links for one in _target_ids(link["target"], server, find)),
        appends=tuple(one for link in appended for one in _target_ids(link["target"], server, find)),
        not_read=("Its sender labels it as test data.",) * is_test,
        header_identifiers=header_identifiers.in_fhir(report, find),
    )
    version = _version(report, is_replacement=bool(links))
    if version.status == WITHDRAWN:
        return [withdrawal(record, version, get(report, "meta", "lastUpdated"))]
    return as_report(_with_content(record, version, report, find))


def is_lab_observation(resource: Resource) -> bool:
    categories = listed(resource.get("category")) if resource.get("resourceType") == "Observation" else []
    codings = (coding for one in categories if isinstance(one, dict) for coding in listed(one.get("coding")))
    return any(get(coding, "code") == "laboratory" for coding in codings)


def _observation_records(line: int, observation: Resource, server: str, find: Find) -> list[Record]:
    """A lab result that no report lists is a report of its own. One that has no value yet is left out."""
    own = {"reference": "#"}
    if not any(key.startswith(("value", "component", "hasMember")) for key in observation) and (
        _version(observation, is_replacement=False).status != WITHDRAWN
    ):
        return []
    return _records(line, observation | {"result": [own]}, server, lambda one: observation if one is own else find(one))


def _is_relation(code: Any, name: str) -> bool:
    codings = listed(code.get("coding")) if isinstance(code, dict) else []
    return name in (code, named(code), *(get(one, "code") for one in codings))


def _version(report: Resource, *, is_replacement: bool) -> ReportVersion:
    stated = {get(report, "status"), get(report, "docStatus")}
    status = next((status for name, status in _STATUSES.items() if name in stated), "")
    return ReportVersion(
        CORRECTED if is_replacement and status in ("", FINAL) else status,
        _digest(as_json(dict(sorted(report.items())))),
        {name: time for name, time in _times(report).items() if time},
        is_whole=True,
        is_snapshot=True,
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _target_ids(target: Any, server: str, find: Find) -> list[str]:
    if found := find(target):
        return [one for one in ids_of(found, server)[:2] if one.endswith(address_of(found))]
    if address := get(target, "reference").partition("/_history")[0]:
        return list(dict.fromkeys((address if ":" in address else server + address, relative_address(address))))
    return list(filter(None, [_identifier(target.get("identifier"))]))


def _patient_records(line: int, person: Resource, server: str, find: Find, url: str) -> list[Record]:
    """A patient, and the merges that their links state."""
    unread: dict[str, str] = {}
    patient = patient_of({"reference": address_of(person) or url}, server, lambda _: person, unread)
    if not patient or not patient.key:
        raise UserError("The patient has no record number and no id.")
    patient = replace(patient, updated=patient.updated or UNDATED)
    linked: dict[str, list[PatientDetails]] = {"replaces": [], "replaced-by": []}
    for link in (link for link in listed(person.get("link")) if get(link, "type") in linked):
        if (other := patient_of(link["other"], server, find, {})) and other.key:
            linked[link["type"]].append(other)
    own = Record(line, patient=patient, not_read=birth_date_warnings(unread), merged=tuple(linked["replaces"]))
    return [own, *(Record(line, patient=kept, merged=(patient,)) for kept in linked["replaced-by"][:1])]


def subject_of(resource: Resource, server: str, find: Find) -> PatientDetails | None:
    """Whom any resource is about. `updated` is the earliest time at which it is known to have existed."""
    with suppress(UserError, *MISSHAPEN):
        is_person = resource.get("resourceType") == "Patient"
        subject = {"reference": address_of(resource)} if is_person else resource.get("subject")
        if patient := patient_of(subject, server, (lambda _: resource) if is_person else find, {}):
            times = _times(resource)
            observed = (sortable_time(get(resource, *path.split("."))) for path in _DATES)
            known = [*filter(None, (times["updated"], times["issued"]))] or [*filter(None, observed)]
            return replace(patient, updated=min(known, default=UNDATED))
    return None


def patient_of(subject: Any, server: str, find: Find, metadata: dict[str, str]) -> PatientDetails | None:
    if not subject:
        return None
    person, address = find(subject), get(subject, "reference").partition("/_history")[0]
    kind = get(person, "resourceType") or get(subject, "type") or address.rpartition("/")[0].rpartition("/")[2]
    if kind in ("Group", "Device", "Location", "Practitioner", "Organization"):
        return None
    stated = listed(person.get("identifier")) or listed(subject.get("identifier"))
    if not stated and (asked := re.fullmatch(r"Patient\?identifier=(?:(.*)(?:\||%7[Cc]))?(.+)", address)):
        stated = [{"system": asked[1], "value": asked[2]}]
    names = listed(person.get("name")) or [{}]
    name = min(names, key=lambda one: (bool(get(one, "period", "end")), _NAME_USES.get(get(one, "use"), 3)))
    given, family = clean(" ".join(listed(name.get("given")))).strip(), get(name, "family")
    # A server's own id is not a record number. A contained patient's id means nothing outside its report.
    base, _, number = ("" if address.startswith("#") or "?" in address else address).rpartition("Patient/")
    servers = dict.fromkeys((base or server, ANY_SERVER))
    patient = PatientDetails.of(
        patient_identifiers.best_first(_number(one) for one in stated if get(one, "use") != "old"),
        given_name=given,
        family_name=family,
        name=get(name, "text") or f"{given} {family}".strip() or get(subject, "display"),
        birth_date=stated_birth_date(get(person, "birthDate"), metadata),
        sex=sex_of(get(person, "gender")) or "",
        server_ids=tuple(qualified(number, one) for one in servers if one and number),
        updated=sortable_time(get(person, "meta", "lastUpdated")),
    )
    if number and not patient.record_number:
        return replace(patient, record_number=number, authority=base or server or ANY_SERVER)
    return patient


def _number(stated: Resource) -> patient_identifiers.Identifier | None:
    system, codings = get(stated, "system"), listed(stated.get("type", {}).get("coding"))
    names = (system, system.removeprefix("urn:oid:")) if system else (get(stated, "assigner", "display"),)
    # Ignore type codes from the sender's own code system.
    code = next((get(one, "code") for one in codings if re.search("0203|identifier-type|^$", get(one, "system"))), "")
    return patient_identifiers.identifier(get(stated, "value"), names, code, named(stated.get("type")))


def _with_content(record: Record, version: ReportVersion, report: Resource, find: Find) -> list[Record]:
    """Attachments of different types are the same report, so its text is taken before its PDF."""
    text, files, not_read = _attachments(report, find)
    record.not_read += not_read
    coded = all_named(report.get("conclusionCode"))
    conclusion = "\n".join(dict.fromkeys(filter(None, (get(report, "conclusion"), coded))))
    # A note such as “See the attached file” is not the report.
    if files and len(text) < SHORTEST_REPORT:
        record.metadata |= {name: value for name, value in (("conclusion", conclusion), ("note", text)) if value}
        parts = (replace(version, part=f"#{number}" * (number > 1)) for number in range(1, len(files) + 1))
        return [replace(record, attachment=data, version=part) for part, (_, data) in zip(parts, files, strict=True)]
    blocks = [Observation("note", text)] if text else []
    if len(text) < SHORTEST_REPORT:
        blocks += _results(record, report, find)
    if not any(one.value for one in blocks) and report["resourceType"] == "DiagnosticReport":
        narrative = html_text(get(report, "text", "div"))
        blocks += [Observation("narrative", narrative.text)] if narrative.text else []
        record.not_read += narrative.not_read
    said = "\n".join(one.value for one in blocks)
    if added := "\n".join(line for line in conclusion.split("\n") if line not in said):
        blocks.append(Observation("conclusion", f"\nConclusion: {added}" if blocks else added))
    if not blocks:
        raise UserError(NO_CONTENT)
    # Its observations can change while the report's own elements stay as they are.
    version = replace(version, observations=tuple(blocks), digest=_digest(version.digest + said))
    alone = MergedReport().after(version)
    text, doubts = alone.text, alone.doubts
    if not record.source_id and not text:
        raise UserError(NO_CONTENT)
    if not record.source_id or not report.get("result"):
        version, record.not_read = replace(version, observations=()), record.not_read + doubts
    return [replace(record, text=text, version=version)]


def _results(record: Record, report: Resource, find: Find) -> list[Observation]:
    """An incremental export leaves out an observation that has not changed."""
    written, found = Observations(report, find), []
    for reference in listed(report.get("result")):
        address = relative_address(get(reference, "reference"))
        if not (observation := find(reference)):
            found.append(Observation(address, "", status=UNCHANGED))
        elif _is_about_another(observation, report):
            written.not_read.append("An observation that names another patient than its report does was left out.")
        elif lines := "\n".join(written.lines(reference)):
            found.append(Observation(address, lines, measurements=tuple(written.measurements)))
            written.measurements.clear()
    record.not_read += tuple(dict.fromkeys(written.not_read))
    specimens = (specimen_text(one, find) for one in listed(report.get("specimen")))
    said = "\n".join(one.value for one in found)
    heading = "\n".join(f"Specimen: {one}" for one in specimens if one and one not in said)
    return [Observation("specimen", heading), *found] if heading else found


def _is_about_another(observation: Resource, report: Resource) -> bool:
    one, other = (relative_address(get(resource, "subject", "reference")) for resource in (observation, report))
    return one != other and one.startswith("Patient/") and other.startswith("Patient/")


def _attachments(report: Resource, find: Find) -> tuple[str, list[tuple[str, bytes]], tuple[str, ...]]:
    """The longest text, the files that are read as pages, and what was left out."""
    forms = report.get("presentedForm") or [content["attachment"] for content in report.get("content", [])]
    texts: dict[str, list[str]] = {}
    files, missing = [], []
    not_read: list[str] = []
    for form in forms:
        held = form if "data" in form else find({"reference": form.get("url")})
        content_type = get(form, "contentType") or get(held, "contentType")
        data = from_base64(held.get("data", ""))
        if (found := attachment_text(data, content_type) if data else None) is not None:
            texts.setdefault(content_type, []).extend([found.text] if found.text.strip() else [])
            not_read += found.not_read
        elif data and (_FILE_TYPES.match(content_type) or data.startswith(b"%PDF")):
            files.append((content_type, data))
        else:
            missing.append(content_type)
    text = max(("\n\n".join(parts) for parts in texts.values()), key=len, default="")
    if missing:
        not_read.append("An attachment is only a link, or is not text, a PDF or an image.")
    if len(text) >= SHORTEST_REPORT and (len(files) > 1 or any(kind.startswith("image/") for kind, _ in files)):
        not_read.append("Its text was read, and the files beside it were not.")
    return text, files, tuple(dict.fromkeys(not_read))
