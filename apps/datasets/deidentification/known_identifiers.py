"""The identifiers that are on file, for one row and for the whole project, for the redactor to look for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from django.db import connection

from chartsift.accounts.models import Member
from chartsift.apps.datasets import headings
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.models import Document, DocumentIdentifier, Patient, PatientIdentifier
from chartsift.deid.known_identifiers import Known

MIN_DIGITS = 6
MAX_LENGTH = 200
_LONG_NUMBER = re.compile(rf"\S*\d{{{MIN_DIGITS}}}\S*")


@dataclass(frozen=True)
class IdentifiersOnFile:
    names: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)

    def add_number(self, stored: str) -> None:
        # Stored ids may end in "/test code" and "@assigning authority", which documents do not print.
        number = stored.partition("@")[0]
        spellings = (number, number.partition("/")[0], *re.findall(rf"\d{{{MIN_DIGITS},}}", number))
        self.numbers.update(one for one in spellings if sum(map(str.isdigit, one)) >= MIN_DIGITS)


def project_identifiers(project_id: int) -> IdentifiersOnFile:
    """From patients, members, report numbers, and the imported columns and message headers that identify."""
    found = IdentifiersOnFile()
    patients, documents = Patient.objects.filter(project=project_id), Document.objects.filter(project=project_id)
    for name, given, family in patients.values_list("name", "given_name", "family_name").iterator():
        found.names.update((name, f"{given} {family}"))
    members = Member.objects.filter(project=project_id)
    for first, last, username in members.values_list("user__first_name", "user__last_name", "user__username"):
        found.names.update((f"{first} {last}", " ".join(re.split(r"[._]", username.partition("@")[0]))))
    other_ids = DocumentIdentifier.objects.exclude(kind=DocumentIdentifier.Kind.IDENTITY)
    for numbers in (
        patients.values_list("record_number", flat=True),
        PatientIdentifier.objects.filter(patient__project=project_id).values_list("key", flat=True),
        documents.exclude(source_id="").values_list("source_id", flat=True),
        other_ids.filter(document__project=project_id).values_list("value", flat=True),
    ):
        for number in numbers.iterator():
            found.add_number(number)
    for heading, cell in _identifying_cells(project_id):
        if headings.NUMBER.search(heading):
            found.add_number(cell)
        elif headings.PERSON.fullmatch(heading):
            found.names.update(cell.split(";"))
        else:
            found.addresses.update((cell, cell.partition(",")[0]))
    # One word alone, such as White or Lab, is too often an ordinary word.
    for phrases in (found.names, found.addresses):
        phrases.difference_update([one for one in phrases if one.isascii() and len(re.findall(r"\w+", one)) < 2])
    return found


def _identifying_cells(project_id: int) -> Iterator[tuple[str, str]]:
    """Distinct pairs of a heading's words and a cell."""
    for table, column in (("documents_document", "metadata"), ("documents_patient", "attributes")):
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT DISTINCT jsonb_object_keys({column}) FROM {table} WHERE project_id = %s", [project_id]
            )
            words = {key: headings.heading_words(key) for (key,) in cursor.fetchall()}
            patterns = (headings.NUMBER.search, headings.PERSON.fullmatch, headings.ADDRESS.search)
            keys = [key for key in words if any(matches(words[key]) for matches in patterns)]
            cursor.execute(
                f"""SELECT DISTINCT key, {column} ->> key FROM {table}, unnest(%s::text[]) key
                WHERE project_id = %s AND length({column} ->> key) <= {MAX_LENGTH}""",
                [keys, project_id],
            )
            yield from ((words[key], cell) for key, cell in cursor)


def merged_patients(project_id: int) -> dict[int, list[Patient]]:
    """Keyed by the surviving patient, whose documents still bear the merged patients' names and numbers."""
    merged = Patient.objects.filter(project=project_id).exclude(merged_into=None).in_bulk()
    found = defaultdict(list)
    for patient in merged.values():
        survivor = patient.merged_into_id or 0
        while survivor in merged:
            survivor = merged[survivor].merged_into_id or 0
        found[survivor].append(patient)
    return dict(found)


def row_identifiers(row: SnapshotRow, merged: Sequence[Patient]) -> Known:
    people: list[SnapshotRow | Patient] = [row, *merged]
    names = [person.name for person in people]
    numbers = [(number or "").partition("@")[0] for number in (row.source_id, *(p.record_number for p in people))]
    for cells in (row.metadata, *(person.attributes for person in people)):
        for heading, cell in cells.items():
            if headings.NAME.search(words := headings.heading_words(heading)):
                names.append(str(cell))
            elif headings.IDENTIFYING.search(words) or _LONG_NUMBER.fullmatch(str(cell)):
                numbers.append(str(cell))
    dates = [row.day, *(person.birth_date for person in people)]
    return Known(list(filter(None, names)), list(filter(None, numbers)), list(filter(None, dates)))
