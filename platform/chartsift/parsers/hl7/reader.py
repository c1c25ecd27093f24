"""HL7 v2 messages as records. A result (ORU, OUL) gives one for each order's text, and one for each embedded file."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from chartsift.errors import UserError
from chartsift.parsers import header_identifiers, observations
from chartsift.parsers.hl7.documents import mdm_records
from chartsift.parsers.hl7.patients import adt_records, patient_of
from chartsift.parsers.hl7.results import STATUSES, Order, read_results, with_value
from chartsift.parsers.hl7.syntax import Message, Segment, facility_of, is_hl7, messages, mode_of, segments_of, time_of
from chartsift.parsers.observations import CORRECTED, DELETED, FINAL, PRELIMINARY, UNCHANGED, Observation
from chartsift.parsers.record import (
    PatientDetails,
    Record,
    as_report,
    qualified,
    stated_date,
    withdrawal,
)
from chartsift.parsers.report_versions import WITHDRAWN, MergedReport, ReportVersion
from chartsift.parsers.rows import BadRow, InputFile

# HL7 table 0123.
_ORDER_STATUSES = {**dict.fromkeys("OISAPRN", PRELIMINARY), "F": FINAL, "C": CORRECTED, "M": CORRECTED, "X": WITHDRAWN}
_CANCELLED = ("CA", "OC", "CR")
_REPORT_TYPES = ("TX", "FT", "ED", "")
_STATUS_FIELD = 11
_TIME_FIELDS = {"OBX": 14, "SPM": 17}
_CUT_SHORT = "The message breaks off in the middle of a segment, so a value may be cut. Send it again."
_MAY_BE_CUT = "The message does not end as it should, so its last value may be cut, or more may be missing."


class UnsupportedTypeError(UserError):
    """The message is of a type that is not read."""


def read_hl7(path: Path | str, encoding: str | None = None) -> Iterator[Record | BadRow]:
    """A message that cannot be read is a BadRow with the line of its MSH, and the others go on."""
    source = InputFile(Path(path), "", chosen_encoding=encoding)
    if not is_hl7(source.text):
        raise UserError("The file does not start with an HL7 message (MSH).")
    for message in with_fragments_joined(messages(source)):
        yield from read_message(message)


def read_message(message: Message) -> Sequence[Record | BadRow]:
    try:
        return records_of(message)
    except UserError as error:
        return [BadRow(message.line, str(error))]


def patient_in(message: Message) -> PatientDetails | None:
    """The first in a message of any type."""
    header, *segments = segments_of(message)
    return next((patient_of(one, header, {}) for one in segments if one.name == "PID"), None)


def is_bare_fragment(message: Message) -> bool:
    """Whether it continues another message, and has no PID of its own."""
    header = message.lines[0]
    return bool(_continuation_pointer(message)) and not any(line[:4] == f"PID{header[3]}" for line in message.lines)


def _continuation_pointer(message: Message) -> str:
    """MSH-14."""
    header = message.lines[0]
    return "".join(header.split(header[3])[13:14]) if is_hl7(header) else ""


def with_fragments_joined(found: Iterator[Message]) -> Iterator[Message]:
    """Join each fragment without a PID to the message whose DSC segment it continues."""
    waiting: dict[str, Message] = {}
    for message in found:
        lines, bar = message.lines, message.lines[0][3:4] or "|"
        pointer = _continuation_pointer(message)
        if pointer in waiting and is_bare_fragment(message):
            start = waiting.pop(pointer)
            head = [line for line in start.lines if line and not line.startswith(f"DSC{bar}")]
            message = replace(message, line=start.line, lines=head + lines[1:])
        elif pointer in waiting:
            yield waiting.pop(pointer)
        last = next(filter(None, reversed(message.lines)), "")
        if last.startswith(f"DSC{bar}") and (pointer := last.split(bar)[1]) and pointer not in waiting:
            waiting[pointer] = message
        else:
            yield message
    yield from waiting.values()


def records_of(message: Message) -> list[Record]:
    segments = segments_of(message)
    kind = segments[0].get(9).upper()
    event = (segments[0].get(9, 2) or next((one.get(1) for one in segments if one.name == "EVN"), "")).upper()
    if kind not in ("ORU", "OUL", "MDM", "ADT"):
        raise UnsupportedTypeError(f"The message is of type “{kind[:10]}”. Only ORU, OUL, MDM and ADT are read.")
    not_read = _truncation_warnings(message, segments)
    if kind == "ADT":
        # A record number that is cut short may be another patient's.
        if message.is_line_open and message.is_frame_open:
            raise UserError(_CUT_SHORT)
        return adt_records(message.line, segments, event)
    if kind == "MDM":
        return mdm_records(message.line, segments, event, not_read)
    return _results(message.line, _as_oru(segments) if kind == "OUL" else segments, not_read)


def _as_oru(segments: list[Segment]) -> list[Segment]:
    """In most OUL events an ORC follows its OBR, and a specimen comes before all of its orders."""
    first = list(dict.fromkeys(one.name for one in segments if one.name in ("SPM", "ORC", "OBR")))
    is_by_specimen = first[:1] == ["SPM"]
    is_common_late = [name for name in first if name != "SPM"] == ["OBR", "ORC"]
    found: list[Segment] = []
    specimen: list[Segment] = []  # An SPM, and its own observations until an order takes them.
    request, is_between_orders = 0, False
    for segment in segments:
        if segment.name == "SPM" and is_by_specimen:
            _require_order(specimen)
            specimen, is_between_orders = [segment], True
        elif segment.name == "OBR":
            request, is_between_orders = len(found), False
            found += [segment, *specimen]
            specimen = specimen[:1]
        elif is_between_orders and segment.name in ("OBX", "NTE"):
            specimen.append(segment)
        else:
            found.insert(request if segment.name == "ORC" and is_common_late else len(found), segment)
    _require_order(specimen)
    return found


def _results(line: int, segments: list[Segment], not_read: tuple[str, ...]) -> list[Record]:
    header = segments[0]
    # Orders that share an id within one message are parts of one report, and must not supersede each other.
    reports: dict[object, tuple[Record, list[Order]]] = {}
    patients = _patient_segments(segments)
    for place, (person, order) in enumerate(_orders(segments)):
        record = _order(line, header, person, order)
        key = record.patient and record.patient.key, record.patient, record.source_id or place
        record.not_read = not_read
        named_in = (*patients.get(id(person), ()), order.common, order.request, *order.segments)
        record.header_identifiers = header_identifiers.in_hl7(filter(None, named_in))
        reports.setdefault(key, (record, []))[1].append(order)
    organisms = _organisms(segments)
    found = [part for record, orders in reports.values() for part in _report(record, orders, segments, organisms)]
    if not found:
        raise UserError("The message has no report text and no embedded file.")
    return found


def _patient_segments(segments: list[Segment]) -> dict[int, list[Segment]]:
    """Each PID with its next of kin, visit and insurance, by the PID's `id`."""
    found: dict[int, list[Segment]] = {}
    for segment in segments:
        if segment.name == "PID":
            found[id(segment)] = [segment]
        elif found and segment.name in ("NK1", "PV1", "GT1", "IN1"):
            next(reversed(found.values())).append(segment)
    return found


def _organisms(segments: list[Segment]) -> dict[tuple[str, str], str]:
    """The value of each result that an order follows from (OBR-26), by its code and sub-id."""
    parents = {(one.get(26), one.get(26, 2)) for one in segments if one.name == "OBR"} - {("", "")}
    results = (one for one in segments if one.name == "OBX") if parents else ()
    named = (((one.get(3), one.get(4)), one) for one in results)
    return {key: with_value(Observation("", ""), one).value for key, one in named if key in parents}


def _truncation_warnings(message: Message, segments: list[Segment]) -> tuple[str, ...]:
    *earlier, last = segments
    lacks_status = message.is_line_open and last.name == "OBX" and not last.get(_STATUS_FIELD)
    others_have_it = any(one.name == "OBX" and one.get(_STATUS_FIELD) for one in earlier)
    ends_nothing = message.is_frame_open and message.is_line_open and not last.get(_STATUS_FIELD)
    if ends_nothing or (lacks_status and others_have_it):
        raise UserError(_CUT_SHORT)
    return (_MAY_BE_CUT,) if message.is_frame_open or lacks_status else ()


def _orders(segments: list[Segment]) -> list[tuple[Segment | None, Order]]:
    """Each order with its PID segment."""
    found: list[tuple[Segment | None, Order]] = []
    person = common = None
    before_order: list[Segment] = []
    following = before_order
    for segment in segments:
        match segment.name:
            case "PID":
                _require_order(before_order)
                # Segments between the PID and the first order belong to that order.
                person, common, following = segment, None, (before_order := [])
            case "ORC":
                common = segment
            case "OBR":
                following = [one for one in before_order if one.name != "NTE"]
                found.append((person, Order(segment, common, following)))
                common, before_order = None, []
            case "OBX" | "NTE" | "SPM":
                following.append(segment)
    _require_order(before_order)
    return found


def _require_order(segments: list[Segment]) -> None:
    if any(one.name == "OBX" for one in segments):
        raise UserError("A result (OBX) belongs to no order (OBR).")


def _order(line: int, header: Segment, person: Segment | None, order: Order) -> Record:
    facility, request = facility_of(header), order.request
    # The filler's number comes before the placer's. Either may stand in ORC alone.
    numbers = [(one, field) for field in (3, 2) for one in (request, order.common) if one and one.get(field)]
    metadata = {
        "accession": numbers[0][0].get(numbers[0][1]) if numbers else "",
        "status": request.get(25),
        "service": request.get(24),
        "ordered_by": " ".join(filter(None, (request.get(16, 3), request.get(16, 2)))),
        "facility": facility,
    }
    # One accession number may cover several reports, such as a diagnosis and its addendum.
    test = request.get(4) or request.get(4, 2)
    ids = dict.fromkeys(
        qualified("/".join(filter(None, (one.get(field), test))), authority)
        for one, field in numbers
        for authority in (one.get(field, 3) or facility or one.get(field, 2), facility)
    )
    observed = (one.get(_TIME_FIELDS[one.name]) for one in order.segments if one.name in _TIME_FIELDS)
    when = request.get(7) or min(filter(None, observed), default="") or request.get(22)
    return Record(
        line,
        source_id=next(iter(ids), ""),
        other_ids=tuple(ids)[1:],
        patient=patient_of(person, header, metadata) if person else None,
        clinical_date=stated_date(when, "clinical_date", metadata),
        title=order.title,
        metadata={name: value for name, value in metadata.items() if value},
        test_mode=mode_of(header),
    )


def _status(orders: list[Order]) -> str:
    """The report's status from OBR-25, or else from its results' statuses."""
    stated = {_order_status(order) for order in orders}
    results = {STATUSES.get(one.get(11).upper()) for order in orders for one in order.results}
    if stated == {WITHDRAWN} or _is_wrong_text(orders):
        return WITHDRAWN
    if PRELIMINARY in stated or (stated == {""} and PRELIMINARY in results):
        return PRELIMINARY
    if stated & {CORRECTED, WITHDRAWN} or results & {CORRECTED, DELETED}:
        return CORRECTED
    return FINAL if FINAL in stated or results & {FINAL, UNCHANGED} else ""


def _is_wrong_text(orders: list[Order]) -> bool:
    """A text that was sent in error (W) is the whole report. A value is only one of its results."""
    results = [one for order in orders for one in order.results]
    return bool(results) and all(one.get(11).upper() == "W" and one.get(2) in _REPORT_TYPES for one in results)


def _order_status(order: Order) -> str:
    stated, common = order.request.get(25).upper(), order.common
    is_cancelled = common and (common.get(1) in _CANCELLED or common.get(5) == "CA") and stated not in ("F", "C")
    return WITHDRAWN if is_cancelled else _ORDER_STATUSES.get(stated, "")


def _version(orders: list[Order], segments: list[Segment]) -> ReportVersion:
    header, is_continued = segments[0], segments[-1].name == "DSC"
    times = {
        "issued": max(time_of(order.request.get(22), header) for order in orders),
        "sent": time_of(header.get(7), header),
        "fragment": "2" if header.get(14) and not is_continued else "1" if header.get(14) else "0" * is_continued,
    }
    written = (one.marks[0].join(one.fields) for order in orders for one in (order.request, *order.segments))
    status = _status(orders)
    # Its bytes are hashed, so that it is known in whichever encoding it is read.
    digest = hashlib.sha256("\r".join((status, *written)).encode(header.encoding or "utf-8", "replace"))
    return ReportVersion(
        status,
        digest.hexdigest()[:32],
        {name: time for name, time in times.items() if time},
        is_continued=is_continued,
        is_continuation=bool(header.get(14)),
        control_id=header.get(10),
    )


def _report(
    record: Record, orders: list[Order], segments: list[Segment], organisms: dict[tuple[str, str], str]
) -> list[Record]:
    version = _version(orders, segments)
    if version.status == WITHDRAWN:
        return [withdrawal(record, version, segments[0].get(7))]
    results = read_results([one for one in orders if _order_status(one) != WITHDRAWN], version.status, organisms)
    cancelled = read_results([one for one in orders if _order_status(one) == WITHDRAWN], "", organisms)
    sent = (*results.observations, *(one._replace(status=DELETED) for one in cancelled.observations))
    is_addendum = observations.is_addendum(sent) if any(one.is_result for one in sent) else results.is_addendum
    version = replace(version, is_whole=version.status == CORRECTED and not is_addendum and not version.is_continuation)
    record.not_read += tuple(dict.fromkeys(results.not_read))
    parts = _text_part(record, replace(version, observations=sent))
    for number, data in enumerate(results.files, 1):
        part = f"#addendum{number}" if is_addendum else f"#{number}"
        parts.append(replace(record, attachment=data, version=replace(version, part=part)))
    if not parts and any(one.status == DELETED for one in sent):
        return [withdrawal(record, version, "")]
    return as_report(parts)


def _text_part(record: Record, version: ReportVersion) -> list[Record]:
    """It may have no text of its own, if it only changes the results of an earlier message."""
    if not any(map(_has_content, version.observations)):
        return []
    alone = MergedReport().after(version)
    if record.source_id:
        return [replace(record, text=alone.text, version=version)]
    # Without an id it is never merged with another version, so its warnings are final.
    part = replace(record, text=alone.text, version=version, not_read=record.not_read + alone.doubts)
    return [part] if part.text.strip() else []


def _has_content(one: Observation) -> bool:
    """A specimen description alone does not count."""
    return one.status in (DELETED, UNCHANGED) or (one.kind != "specimen" and bool((one.value + one.notes).strip()))
