"""What is on file about a row's patient and document, for the redactor to look for."""

import re
from collections import defaultdict
from collections.abc import Sequence

from chartsift.apps.datasets.definitions import IDENTIFYING, NAMING, heading_words
from chartsift.apps.datasets.snapshot import SnapshotRow
from chartsift.apps.documents.models import Patient
from chartsift.deid.known_identifiers import Known

_LONG_NUMBER = re.compile(r"\S*\d{6}\S*")


def merged_patients(project_id: int) -> dict[int, list[Patient]]:
    """By whom they became. Their documents still bear the old names and numbers."""
    merged = Patient.objects.filter(project=project_id).exclude(merged_into=None).in_bulk()
    found = defaultdict(list)
    for patient in merged.values():
        became = patient.merged_into_id or 0
        while became in merged:
            became = merged[became].merged_into_id or 0
        found[became].append(patient)
    return dict(found)


def row_identifiers(row: SnapshotRow, merged: Sequence[Patient], phrases: Sequence[str]) -> Known:
    people: list[SnapshotRow | Patient] = [row, *merged]
    names = [person.name for person in people]
    # A number is stored with the authority that assigned it, after an @.
    numbers = [(number or "").partition("@")[0] for number in (row.source_id, *(p.record_number for p in people))]
    for cells in (row.metadata, *(person.attributes for person in people)):
        for heading, cell in cells.items():
            if NAMING.search(heading_words(heading)):
                names.append(str(cell))
            elif IDENTIFYING.search(heading_words(heading)) or _LONG_NUMBER.fullmatch(str(cell)):
                numbers.append(str(cell))
    dates = [row.day, *(person.birth_date for person in people)]
    return Known(list(filter(None, names)), list(filter(None, numbers)), list(filter(None, dates)), phrases)
