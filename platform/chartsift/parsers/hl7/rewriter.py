"""HL7 messages of any type. One that is about several patients loses the segments from their PID to the next."""

import re
from itertools import chain, pairwise
from pathlib import Path

from chartsift.apps.erasure.owners import Whose
from chartsift.parsers import decoding
from chartsift.parsers.erasure import KEPT, REMOVED, UNATTRIBUTED, FileErasure, open_like
from chartsift.parsers.hl7 import reader as hl7
from chartsift.parsers.hl7 import syntax as hl7_messages
from chartsift.parsers.hl7.syntax import Message
from chartsift.parsers.record import Patient, Record
from chartsift.parsers.rows import Source

# The fields that hold a message's own ids and dates, counted from the segment's name.
OWN_FIELDS = {"MSH": range(12), "PID": (2, 3, 7), "ORC": (2, 3), "OBR": (2, 3, 7)}


def cut_hl7(cut: FileErasure, source: Source, out: Path) -> None:
    ending = found[0] if (found := re.search(r"\r\n?|\n", source.text)) else "\r"
    carrier = hl7_messages.carrier_of(source)
    with open_like(source.path, carrier, out) as rest:
        for message in hl7.with_fragments_joined(cut.readable(hl7_messages.messages(source))):
            lines = message.lines
            if not hl7_messages.is_hl7(lines[0]) or hl7.is_bare_fragment(message):
                # The end of a message whose start is lost.
                cut.tally[REMOVED if cut.owners.are_named_in(lines) else UNATTRIBUTED] += 1
                continue
            marks = lines[0][3:8]
            text = "".join(_without_mentions(cut, line, marks) + ending for line in _staying(cut, lines, marks[0]))
            # Each message stays in its own encoding.
            if carrier == hl7_messages.BYTES and message.encoding:
                text = text.encode(message.encoding, "surrogateescape").decode(carrier, "surrogateescape")
            rest.write(text)


def _staying(cut: FileErasure, lines: list[str], bar: str) -> list[str]:
    starts = [place for place, line in enumerate(lines) if line.startswith(f"PID{bar}")] or [1]
    head, *people = _cut_at(lines, starts)
    kept = [line for segments in people for line in _of_one_person(cut, head, segments, bar)]
    return head + kept if kept else []


def _of_one_person(cut: FileErasure, head: list[str], segments: list[str], bar: str) -> list[str]:
    owners, readable = cut.owners, [decoding.clean(line) for line in head + segments]
    patient = hl7.patient_in(Message(0, readable)) or Patient()
    whose = owners.of_patient(patient)
    if whose is Whose.THEIRS or (whose is Whose.UNKNOWN and (cut.is_from_their_chart or owners.are_named_in(readable))):
        cut.tally[REMOVED] += 1
        return []
    if moved := {record.report_id for record in _records(readable) if owners.has(record)}:
        cut.tally[REMOVED] += 1
        names = [line[:4] for line in segments]
        starts = [p - (names[p - 1 : p] == [f"ORC{bar}"]) for p, name in enumerate(names) if name == f"OBR{bar}"]
        person, *orders = _cut_at(segments, starts)
        person = [line for line in person if not line.startswith(f"OBX{bar}")]  # These are read with an order.
        orders = [one for one in orders if moved.isdisjoint(r.report_id for r in _records(head + person + one))]
        segments = list(chain(person, *orders)) if orders else []
    cut.tally[KEPT] += bool(segments)
    return segments


def _cut_at(lines: list[str], starts: list[int]) -> list[list[str]]:
    return [lines[start:end] for start, end in pairwise([0, *starts, len(lines)])]


def _records(lines: list[str]) -> list[Record]:
    message = Message(0, list(map(decoding.clean, lines)))
    return [one for one in hl7.read_message(message) if isinstance(one, Record)]


def _without_mentions(cut: FileErasure, line: str, marks: str) -> str:
    fields = line.split(marks[0])
    if fields[0] == "OBX" and fields[2:3] == ["ED"]:
        return line  # A file in Base64, which may spell anything by chance.
    return marks[0].join(cut.without_mentions(fields, OWN_FIELDS.get(fields[0], ()), marks[1:]))
