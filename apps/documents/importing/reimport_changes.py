"""Describes what a re-import changes in an upload's documents and patients."""

import difflib
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from operator import eq
from typing import Any

from chartsift.apps.documents.importing.document_batch import DocumentBatch, DocumentRow, Revision
from chartsift.apps.documents.importing.patient_index import PatientIndex
from chartsift.apps.documents.models import NOT_READ, Change, Patient, Problem, Upload
from chartsift.apps.documents.text import texts_of

MOST_DIFF_LINES = 40
MOST_COMPARED_LINES = 2000
LONGEST_LINE = 500
_NAMES = {
    "clinical_date": "Date",
    "title": "Title",
    "source_id": "Report id",
    "status": "Status",
    "patient_id": "Patient",
}


def save(upload: Upload, found: list[Change]) -> None:
    for change in found:
        change.upload = upload
    Change.objects.bulk_create(found, batch_size=2000)


def of_batch(batch: DocumentBatch, index: PatientIndex) -> list[Change]:
    """Call before the batch is written, while the old texts are still current."""
    compared = [one.id for one, revision in batch.revised.items() if revision.text is not None]
    texts = {pk: joined.text for pk, joined in texts_of([*compared, *(one.id for one in batch.superseded)]).items()}
    moved = [(one.patient_id, revision.before.get("patient_id")) for one, revision in batch.revised.items()]
    patients = Patient.objects.filter(pk__in={pk for both in moved for pk in both if pk})
    numbers = dict(patients.values_list("pk", "record_number")) if moved else {}
    found = of_patients(index)
    for document, revision in batch.revised.items():
        if summary := "; ".join(_revised(document, revision, numbers)):
            diff = "" if revision.text is None else diff_of(texts[document.id], revision.text)
            found.append(Change(document_id=document.id, line=revision.line, summary=summary, diff=diff))
    successors = {old: new for new, old in batch.links}
    for old in batch.superseded:
        new = successors.get(old)
        if new and new.is_current and new.incoming:
            diff = "" if new.incoming.pages else diff_of(texts[old.id], new.incoming.record.text)
            summary = f"Superseded by the {new.status or 'later'} version, whose questions are asked again"
            found.append(Change(document_id=old.id, line=new.incoming.record.line, summary=summary, diff=diff))
        else:
            found.append(Change(document_id=old.id, summary="Withdrawn or superseded, and kept as history"))
    added = (one.incoming for one in batch.new if one.is_current and not one.supersedes)
    return found + [Change(line=incoming.record.line, summary="A new document") for incoming in added if incoming]


def of_problems(upload: Upload, problems: Iterable[Problem]) -> list[Change]:
    """Rows that are newly refused. Causes are not stored, since they may quote any patient's cell."""
    lines = {problem.line for problem in problems if not problem.is_warning}
    lines -= set(upload.problems.filter(line__in=lines, is_warning=False).values_list("line", flat=True))
    summary = "Left out, and any document that it gave stays as it is"
    return [Change(line=line, summary=summary) for line in sorted(filter(None, lines))]


def of_patients(index: PatientIndex) -> list[Change]:
    return [
        Change(patient_id=pk, summary=_from_to(name.replace("_", " ").capitalize(), old, new))
        for pk, name, old, new in index.corrections
        if pk not in index.new
    ]


def _revised(document: DocumentRow, revision: Revision, numbers: dict[int, str]) -> Iterator[str]:
    if revision.text is not None:
        yield "Its text"
    for column in (column for column in _NAMES if column in revision.before):
        old, new = revision.before[column], getattr(document, column)
        if column == "patient_id":
            old, new = numbers.get(old), numbers.get(new)
        yield _from_to(_NAMES[column], old, new)
    before = revision.before.get("metadata", document.metadata)
    for name in dict.fromkeys((*before, *document.metadata)):
        if before.get(name) != document.metadata.get(name):
            yield _from_to("Not read" if name == NOT_READ else name, before.get(name), document.metadata.get(name))


def _from_to(name: str, old: Any, new: Any) -> str:
    return f"{name}: {str(old or 'none')[:LONGEST_LINE]} → {str(new or 'none')[:LONGEST_LINE]}"


def diff_of(old: str, new: str) -> str:
    """The lines that differ, each after a - or a +."""
    before, after = old.splitlines(), new.splitlines()
    same = sum(takewhile(bool, map(eq, before, after)))  # The lines at the start that are equal.
    before, after = (lines[same : same + MOST_COMPARED_LINES] for lines in (before, after))
    differing = (line for line in islice(difflib.unified_diff(before, after, n=0), 2, None) if line[0] != "@")
    lines = [f"{line[0]} {line[1:LONGEST_LINE]}" for line in islice(differing, MOST_DIFF_LINES + 1)]
    return "\n".join(lines[:MOST_DIFF_LINES] + ["…"] * (len(lines) > MOST_DIFF_LINES))
