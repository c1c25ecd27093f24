"""HL7 v2 document messages (MDM) as records: notes with their edits, addenda, replacements and cancellations."""

import hashlib
from dataclasses import replace

from chartsift.errors import UserError
from chartsift.parsers import header_identifiers
from chartsift.parsers.hl7.patients import patient_of
from chartsift.parsers.hl7.results import Order, read_results
from chartsift.parsers.hl7.syntax import Segment, facility_of, mode_of, time_of
from chartsift.parsers.observations import CORRECTED, FINAL, PRELIMINARY, Observation, as_text
from chartsift.parsers.record import Record, as_report, qualified, stated_date, whole_document, withdrawal
from chartsift.parsers.report_versions import STATUS_ONLY, SUPERSEDED, WITHDRAWN, ReportVersion

_STATUS_CHANGES, _ADDENDA, _EDITS, _REPLACEMENTS = ("T03", "T04"), ("T05", "T06"), ("T07", "T08"), ("T09", "T10")
_CANCELLATION = "T11"
_STATUS_NOTICE = "The sender changed this note's status."
# HL7 tables 0271, 0273 and 0270.
_COMPLETION = {**dict.fromkeys(("DI", "DO", "IN", "IP", "PA"), PRELIMINARY), "AU": FINAL, "LA": FINAL}
_AVAILABILITY = {"CA": WITHDRAWN, "DE": WITHDRAWN, "OB": SUPERSEDED}
_TYPES = {
    "AR": "Autopsy report",
    "CD": "Cardiodiagnostics",
    "CN": "Consultation",
    "DI": "Diagnostic imaging",
    "DS": "Discharge summary",
    "ED": "Emergency department report",
    "HP": "History and physical",
    "OP": "Operative report",
    "PC": "Psychiatric consultation",
    "PH": "Psychiatric history and physical",
    "PN": "Procedure note",
    "PR": "Progress note",
    "SP": "Surgical pathology",
    "TS": "Transfer summary",
}


def mdm_records(line: int, segments: list[Segment], event: str, not_read: tuple[str, ...]) -> list[Record]:
    """Unlike a result, a document is always sent whole. An addendum is a document of its own."""
    header, first = segments[0], {one.name: one for one in reversed(segments)}
    if [one.name for one in segments].count("TXA") != 1 or sum(one.name == "PID" for one in segments) > 1:
        raise UserError("An MDM message must have one document header (TXA), and one patient.")
    record, body = _record(line, first), [one for one in segments if one.name in ("OBX", "NTE")]
    record.header_identifiers = header_identifiers.in_hl7(segments)
    version = _version(first, body, event)
    if version.status == WITHDRAWN:
        return [withdrawal(record, version, header.get(7))]
    # The document's type stands in for an order's test, so that it is not repeated as a heading.
    order = Order(replace(header, fields=["OBR", "", "", "", first["TXA"].repeats(2)[0]]), None, body)
    results = read_results([order], "", {})
    text = as_text(results.observations, "")
    record.not_read = not_read + tuple(dict.fromkeys(results.not_read))
    if not results.files and not (text.strip() and any(one.is_result for one in results.observations)):
        if not record.source_id or not (event in _STATUS_CHANGES or version.status == SUPERSEDED):
            raise UserError("The message announces a document, but holds no text and no embedded file.")
        return as_report([replace(record, text=_STATUS_NOTICE, version=replace(version, part=STATUS_ONLY))])
    parent = _ids(first["TXA"], 13, header)
    is_own_parent = not parent or record.source_id in parent or parent[0] in record.other_ids
    if event in _ADDENDA:
        record.title, record.appends = f"Addendum: {record.title}".removesuffix(": "), parent
        if is_own_parent and record.source_id:
            # Under the original's number it would replace the original.
            content = hashlib.sha256(b"".join([text.encode(), *results.files])).hexdigest()[:12]
            record.appends = (record.source_id, *record.other_ids)
            record.source_id, record.other_ids = f"addendum-{content}/{record.source_id}", ()
    elif event in _REPLACEMENTS and not is_own_parent:
        record.replaces = parent
    measurements = tuple(part for one in results.observations for part in one.measurements)
    parts = whole_document(record, replace(version, is_whole=True), text, results.files)
    if text.strip() and parts[0].version:
        note = Observation("note", text, measurements=measurements)
        parts[0].version = replace(parts[0].version, observations=(note,))
    return parts


def _ids(about: Segment, field: int, header: Segment) -> tuple[str, ...]:
    """With the authority that it names, and with the sender's. Some senders leave the first component empty."""
    number, *names = [part for component in (1, 3, 2) if (part := about.get(field, component))] or [""]
    authorities = (*names[:1], facility_of(header))
    return tuple(dict.fromkeys(qualified(number, authority) for authority in authorities if number))


def _record(line: int, first: dict[str, Segment]) -> Record:
    header, about, request = first["MSH"], first["TXA"], first.get("OBR")
    metadata = {
        "status": about.get(17),
        "author": " ".join(filter(None, (about.get(9, 3), about.get(9, 2)))),
        "confidentiality": about.get(18),
        "facility": facility_of(header),
    }
    ids = _ids(about, 12, header) or ("",)
    kind = about.concept(about.repeats(2)[0])
    when = about.get(4) or (request and request.get(7)) or about.get(6) or about.get(7)
    patient = patient_of(first["PID"], header, metadata) if "PID" in first else None
    return Record(
        line,
        source_id=ids[0],
        other_ids=ids[1:],
        patient=patient,
        clinical_date=stated_date(when, "clinical_date", metadata),
        title=about.text(25).strip()
        or _TYPES.get(kind, kind)
        or (request.concept(request.repeats(4)[0]) if request else ""),
        metadata={name: value for name, value in metadata.items() if value},
        test_mode=mode_of(header),
    )


def _version(first: dict[str, Segment], body: list[Segment], event: str) -> ReportVersion:
    header, about = first["MSH"], first["TXA"]
    status = _COMPLETION.get(about.get(17).upper(), "")
    if event in (*_EDITS, *_REPLACEMENTS) and status != PRELIMINARY:
        status = CORRECTED
    status = WITHDRAWN if event == _CANCELLATION else _AVAILABILITY.get(about.get(19).upper(), status)
    edited = (about.part(one, 1) for one in about.repeats(8))
    stated = (first["EVN"].get(2) if "EVN" in first else "", about.get(22, 15), *edited)
    times = {"issued": max(time_of(one, header) for one in stated), "sent": time_of(header.get(7), header)}
    written = "\r".join((status, times["issued"], *(one.marks[0].join(one.fields) for one in (about, *body))))
    digest = hashlib.sha256(written.encode(header.encoding or "utf-8", "replace")).hexdigest()[:32]
    times = {name: time for name, time in times.items() if time}
    return ReportVersion(status, digest, times, is_snapshot=True, control_id=header.get(10))
