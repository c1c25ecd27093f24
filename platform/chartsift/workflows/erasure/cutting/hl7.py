"""HL7 messages of any type. One that is about several patients loses the segments from their PID to the next."""

import re
from pathlib import Path

from chartsift.apps.documents.reading.records import characters, hl7
from chartsift.apps.documents.reading.records.record import Patient, Record
from chartsift.apps.documents.reading.records.rows import Source
from chartsift.workflows.erasure.cutting.cut import DOUBTFUL, KEPT, THEIRS, Cut
from chartsift.workflows.erasure.owners import Whose

# The fields that hold a message's own ids and dates, counted from the segment's name.
OWN_FIELDS = {"MSH": range(12), "PID": (2, 3, 7), "ORC": (2, 3), "OBR": (2, 3, 7)}


def cut_hl7(cut: Cut, source: Source, out: Path) -> None:
    ending = found[0] if (found := re.search(r"\r\n?|\n", source.text)) else "\r"
    with characters.written_like(source.path, source.encoding, out) as rest:
        for _, lines in cut.readable(hl7.messages(source.path, exactly=True)):
            if not hl7.is_hl7(lines[0]):
                # The end of a message whose start is lost.
                cut.tally[THEIRS if cut.owners.are_named_in(lines) else DOUBTFUL] += 1
                continue
            marks = lines[0][3:8]
            rest.writelines(_without_mentions(cut, line, marks) + ending for line in _staying(cut, lines, marks[0]))


def _staying(cut: Cut, lines: list[str], bar: str) -> list[str]:
    starts = [place for place, line in enumerate(lines) if line.startswith(f"PID{bar}")] or [1]
    head, kept = lines[: starts[0]], []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        is_theirs = _is_theirs(cut, [characters.clean(line) for line in head + lines[start:end]])
        cut.tally[THEIRS if is_theirs else KEPT] += 1
        kept += [] if is_theirs else [lines[start:end]]
    return head + [line for group in kept for line in group] if kept else []


def _is_theirs(cut: Cut, lines: list[str]) -> bool:
    patient = hl7.patient_in(lines) or Patient()
    whose = cut.owners.of_person(patient.key, patient.name)
    if whose is Whose.THEIRS or any(
        isinstance(one, Record) and cut.owners.has(one) for one in hl7.read_message(0, lines)
    ):
        return True
    return whose is Whose.UNKNOWN and (cut.is_from_their_chart or cut.owners.are_named_in(lines))


def _without_mentions(cut: Cut, line: str, marks: str) -> str:
    fields = line.split(marks[0])
    if fields[0] == "OBX" and fields[2:3] == ["ED"]:
        return line  # A file in Base64, which may spell anything by chance.
    return marks[0].join(cut.without_mentions(fields, OWN_FIELDS.get(fields[0], ()), marks[1:]))
