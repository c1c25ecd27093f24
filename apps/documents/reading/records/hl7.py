"""HL7 v2 result messages (ORU) as records: one for each order's text, and one for each file that it embeds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from chartsift.apps.documents.reading.records import characters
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
from chartsift.apps.documents.reading.records.rows import BadRow
from chartsift.apps.documents.reading.records.rtf import rtf_text
from chartsift.apps.documents.reading.records.texts import attachment_text
from chartsift.errors import UserError

MAX_MESSAGE_CHARACTERS = 64_000_000
_FRAMING = "\x0b\x1c\ufeff\r\n"
_START = re.compile(r"[\s\x0b\x1c]*(MSH|FHS|BHS)([^\w\s])[^\w\s]{4,5}\2")
_SEGMENT_NAME = re.compile("[A-Z][A-Z0-9]{2}")
_TEXT_TYPES = ("TX", "FT", "ST", "")
_CODED_TYPES = ("CE", "CWE", "CNE", "CF")
# Identifier types that are not a hospital's own number for the patient.
_OTHER_NUMBERS = ("SS", "DL", "PPN", "AN", "VN")
_MEDIA_TYPES = {
    "pdf": "application/pdf",
    **{name: f"text/{name}" for name in ("plain", "html", "rtf")},
    **{name: f"image/{name}" for name in ("tiff", "jpeg", "png")},
}


def is_hl7(text: str) -> bool:
    return bool(_START.match(text))


@dataclass(frozen=True)
class _Segment:
    """Fields are numbered as in the standard. `marks` are the message's separators, usually `|^~\\&`."""

    fields: list[str]
    marks: str
    encoding: str

    def repeats(self, number: int) -> list[str]:
        return self.fields[number].split(self.marks[2]) if number < len(self.fields) else [""]

    def part(self, value: str, component: int) -> str:
        """The first subcomponent that is filled. Two quotation marks are HL7's null."""
        written = "".join(value.split(self.marks[1])[component - 1 : component])
        return self.unescape(
            next((part for part in written.split(self.marks[4]) if part not in ("", '""')), "")
        ).strip()

    def get(self, number: int, component: int = 1) -> str:
        return self.part(self.repeats(number)[0], component)

    def text(self, number: int) -> str:
        return "\n".join(self.unescape(repeat) for repeat in self.repeats(number) if repeat != '""')

    def unescape(self, written: str) -> str:
        if self.marks[3] not in written:
            return written
        mark = re.escape(self.marks[3])
        return re.sub(rf"{mark}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[+-]?\d*){mark}", self._escaped, written)

    def _escaped(self, escape: re.Match[str]) -> str:
        code = escape[1]
        if code in "FSRET":
            return self.marks["FSRET".index(code)]
        if code[0] == "X":
            return characters.decode(bytes.fromhex(code[1:]), self.encoding)
        return {".br": "\n", ".sp": "\n", ".ce": "\n", ".sk": " "}.get(code[:3], "")


def read_hl7(path: Path | str) -> Iterator[Record | BadRow]:
    """A message that cannot be read is a BadRow with the line of its MSH, and the others go on."""
    if not is_hl7(characters.first_text(Path(path))):
        raise UserError("The file does not start with an HL7 message (MSH).")
    for line, lines in messages(Path(path)):
        yield from read_message(line, lines)


def read_message(line: int, lines: list[str]) -> Sequence[Record | BadRow]:
    try:
        return list(_records(line, _segments(lines)))
    except UserError as error:
        return [BadRow(line, str(error))]


def patient_in(lines: list[str]) -> Patient | None:
    """The first in a message of any type."""
    header, *segments = _segments(lines)
    return next((_patient(one, _facility(header), {}) for one in segments if one.fields[0] == "PID"), None)


def messages(path: Path, *, exactly: bool = False) -> Iterator[tuple[int, list[str]]]:
    start, size = 0, 0
    lines: list[str] = []
    for number, written in enumerate(
        characters.read_lines(path, characters.encoding_of_file(path), exactly=exactly), 1
    ):
        # Some senders end a frame without ending its last segment.
        for piece in written.split("\x1c"):
            line = piece.strip(_FRAMING)
            if is_hl7(line) or line[:4] in ("BTS|", "FTS|"):
                if lines:
                    yield start, lines
                start, size, lines = number, 0, [line.lstrip()] if line.lstrip().startswith("MSH") else []
            elif lines or line.strip():
                start = start if lines else number
                if (size := size + len(line) + 1) > MAX_MESSAGE_CHARACTERS:
                    raise UserError(f"The message on line {start} has over {MAX_MESSAGE_CHARACTERS:,} characters.")
                lines.append(line)
    if lines:
        yield start, lines


def _segments(lines: list[str]) -> list[_Segment]:
    if not is_hl7(lines[0]):
        raise UserError("These lines belong to no message, as no MSH comes before them.")
    if any(characters.UNDECODED in line for line in lines):
        raise UserError("The message is in another encoding than the rest of the file.")
    marks = lines[0][3:8]
    joined: list[list[str]] = []
    for line in lines:
        if line[:4] == "ADD" + marks[0]:
            joined[-1][-1] += line[4:]
        elif _SEGMENT_NAME.match(line) and line[3:4] == marks[0]:
            joined.append([line])
        else:
            joined[-1].append(line)  # A line break that the sender did not escape.
    fields = ["\n".join(parts).rstrip("\n").split(marks[0]) for parts in joined]
    fields[0].insert(1, marks[0])
    stated = "".join(fields[0][18:19]).upper()
    encoding = "utf-8" if "UTF" in stated else "cp949" if "KS" in stated else "cp1252"
    return [_Segment(one, marks, encoding) for one in fields]


def _records(line: int, segments: list[_Segment]) -> Iterator[Record]:
    header = segments[0]
    if header.get(9) != "ORU":
        raise UserError(f"The message is of type “{header.get(9)[:10]}”. Only results (ORU) are read.")
    # Orders that share an id within one message are parts of one report, and must not supersede each other.
    orders: dict[object, tuple[Record, list[_Segment]]] = {}
    person: _Segment | None = None
    before_order: list[_Segment] = []
    results = before_order
    for place, segment in enumerate(segments):
        match segment.fields[0]:
            case "PID":
                # What is said of the patient before any order goes with the first.
                person, results = segment, (before_order := [])
            case "OBR":
                record = _order(line, header, person, segment)
                first, results = orders.setdefault((record.patient, record.source_id or place), (record, []))
                first.corrected |= record.corrected
                results += [one for one in before_order if one.fields[0] == "OBX"]
                before_order = []
            case "OBX" | "NTE":
                results.append(segment)
    if any(one.fields[0] == "OBX" for one in before_order):
        raise UserError("A result (OBX) belongs to no order (OBR).")
    found = [part for record, results in orders.values() for part in _reports(record, results, header.get(7))]
    if not found:
        raise UserError("The message has no report text and no embedded file.")
    yield from found


def _facility(header: _Segment) -> str:
    return header.get(4) or header.get(4, 2) or header.get(3)


def _order(line: int, header: _Segment, person: _Segment | None, order: _Segment) -> Record:
    facility = _facility(header)
    number = 3 if order.get(3) else 2
    metadata = {
        "accession": order.get(number),
        "status": order.get(25),
        "service": order.get(24),
        "ordered_by": " ".join(filter(None, (order.get(16, 3), order.get(16, 2)))),
        "facility": facility,
    }
    # One accession number may cover several reports, such as a diagnosis and its addendum.
    identifier = order.get(number) and "/".join(filter(None, (order.get(number), order.get(4) or order.get(4, 2))))
    return Record(
        line,
        source_id=qualified(identifier, order.get(number, 3) or facility or order.get(number, 2)),
        patient=_patient(person, facility, metadata) if person else None,
        clinical_date=stated_date(order.get(7) or order.get(22), "clinical_date", metadata),
        title=order.get(4, 2) or order.get(4, 5) or order.get(4),
        metadata={name: value for name, value in metadata.items() if value},
        corrected=order.get(25) == "C",
    )


def _patient(person: _Segment, facility: str, metadata: dict[str, str]) -> Patient | None:
    numbers = [one for field in (3, 2) for one in person.repeats(field) if person.part(one, 1)]
    own = [one for one in numbers if person.part(one, 5) not in _OTHER_NUMBERS]
    chosen = min(own, key=lambda one: person.part(one, 5) not in ("MR", "MRN"), default="")
    authority = person.part(chosen, 4)
    # Many senders put the kind of number where its authority belongs.
    authority = authority if authority not in ("", "MR", "MRN") else person.part(chosen, 6) or facility
    patient = Patient(
        person.part(chosen, 1),
        authority if chosen else "",
        " ".join(filter(None, (person.get(5, 2), person.get(5, 3), person.get(5, 1)))),
        stated_date(person.get(7), "birth_date", metadata),
        sex_of(person.get(8)) or "",
    )
    return patient if patient != Patient() else None


def _reports(record: Record, segments: list[_Segment], sent: str) -> list[Record]:
    statuses = {one.get(11) for one in segments if one.fields[0] == "OBX"}
    if statuses and statuses <= {"D", "W"}:
        return [withdrawal(record, sent)]
    found = as_report(record.source_id, list(_with_results(record, segments)))
    return [withdrawal(record, sent)] if not found and record.metadata.get("status") == "X" else found


def _with_results(record: Record, segments: list[_Segment]) -> Iterator[Record]:
    record.corrected |= any(one.fields[0] == "OBX" and one.get(11) in ("C", "D", "W") for one in segments)
    kept = [one for one in segments if one.fields[0] == "NTE" or one.get(11) not in ("D", "W")]
    blocks, files = [], []
    for (kind, name), group in groupby(kept, _kind_and_name):
        if kind == "NTE":
            blocks.append("\n".join(note.text(3) for note in group))
        elif kind == "ED":
            for media_type, data in _embedded(list(group)):
                if (text := attachment_text(data, media_type)) is None:
                    files.append((media_type, data))
                else:
                    blocks.append(text.text)
        elif (text := "\n".join(map(_value, group))).strip():
            text = rtf_text(text).text if text.startswith("{\\rtf") else text
            heading = f"{name}:{chr(10) if kind in ('TX', 'FT') else ' '}" if name else ""
            blocks.append(text if kind in _TEXT_TYPES and name == record.title else heading + text)
    if (text := "\n".join(blocks)).strip():
        yield replace(record, text=text)
    for number, (media_type, data) in enumerate(files, 1):
        source_id = record.source_id and f"{record.source_id}#{number}"
        yield replace(record, source_id=source_id, attachment=data, attachment_type=media_type)


def _kind_and_name(segment: _Segment) -> tuple[str, str]:
    if segment.fields[0] == "NTE":
        return "NTE", ""
    # Radiology marks its impression by a suffix to the code. A bare code names a value, but is no heading for prose.
    is_impression = segment.repeats(3)[0].split(segment.marks[1])[0].endswith(segment.marks[4] + "IMP")
    code = "" if segment.get(2) in _TEXT_TYPES and not segment.get(3).isalpha() else segment.get(3)
    return segment.get(2), "Impression" if is_impression else segment.get(3, 2) or code


def _value(result: _Segment) -> str:
    kind = result.get(2)
    if kind in _CODED_TYPES:
        value = ", ".join(
            result.part(one, 2) or result.part(one, 9) or result.part(one, 1) for one in result.repeats(5)
        )
    else:
        value = result.text(5).replace(result.marks[1], "") if kind == "SN" else result.text(5)
    notes = (result.get(6), result.get(7) and f"({result.get(7)})", result.get(8) and f"[{result.get(8)}]")
    return value if kind in ("TX", "FT") or not value else " ".join(filter(None, (value, *notes)))


def _embedded(results: list[_Segment]) -> Iterator[tuple[str, bytes]]:
    """A large file may be spread over several OBX segments, of which only the first starts as a file does."""
    files: list[tuple[_Segment, list[str]]] = []
    for result in results:
        if not (piece := result.get(5, 5)):
            raise UserError("An embedded file (OBX of type ED) has no data.")
        if (
            files
            and files[-1][1][0].startswith("JVBER")
            and not piece.startswith("JVBER")
            and _continues(files[-1][0], result)
        ):
            files[-1][1].append(piece)
        else:
            files.append((result, [piece]))
    for first, pieces in files:
        subtype, coding = first.get(5, 3).lower().rpartition("/")[2], first.get(5, 4).lower()
        try:
            if coding == "a":
                data = "".join(pieces).encode()
            elif coding == "hex":
                data = bytes.fromhex("".join(pieces))
            else:
                data = b"".join(map(from_base64, re.split("=+", "".join(pieces))))
        except ValueError as error:
            raise UserError("The embedded file is not valid hexadecimal.") from error
        yield _MEDIA_TYPES.get("pdf" if data.startswith(b"%PDF") else subtype, "application/octet-stream"), data


def _continues(first: _Segment, result: _Segment) -> bool:
    return result.get(5, 3) in ("", first.get(5, 3))
