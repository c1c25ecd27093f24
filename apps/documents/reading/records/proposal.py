"""A first guess at each column's role, from its header and its first rows, for a person to check."""

import re
from itertools import islice
from statistics import mean
from typing import Any

from chartsift.apps.documents.reading.records import dates
from chartsift.apps.documents.reading.records.headers import KEYS_BY_ROLE, header_key
from chartsift.apps.documents.reading.records.rows import Row
from chartsift.apps.documents.reading.records.tables import Table

SAMPLE_ROWS = 200
PROSE_WORDS = 6
_FILE_NAME = re.compile(r"\.(pdf|tiff?|jpe?g|png|webp|heic|dcm|docx|rtf|txt)\s*$", re.IGNORECASE)
_SECTION_KEYS = {"clinicalhistory", "history", "indication", "findings", "impression", "conclusion", "소견", "결론"}
_SINGLE_ROLES = ("source_id", "record_number", "authority", "birth_date", "sex", "clinical_date", "title", "rater")
_LOOSE_IDS = ("id", "studyid")  # These may number a study's participants, whose reports must not replace each other.
_NAME_PARTS = ("given_name", "family_name")
_DATE_OF_DOCUMENT = re.compile("exam|study|service|report|note|visit|collect|perform|encounter|chart|result|datum")


def propose_roles(table: Table) -> dict[str, Any]:
    """The fields of a Mapping."""
    rows = [row.cells for row in islice(table, SAMPLE_ROWS) if isinstance(row, Row)]
    values = {column: [cell for row in rows if (cell := row.get(column, "").strip())] for column in table.columns}
    keys = {column: header_key(column) for column in table.columns}
    free = dict(values)

    def named(role: str) -> list[str]:
        return [column for key in KEYS_BY_ROLE[role] for column in free if keys[column] == key]

    def take(columns: list[str]) -> str:
        if columns:
            del free[columns[0]]
        return columns[0] if columns else ""

    roles: dict[str, Any] = {role: take(named(role)) for role in _SINGLE_ROLES}
    label = take(named("label"))
    files = [column for column in free if _mostly([bool(_FILE_NAME.search(cell[-20:])) for cell in free[column]])]
    names = [take(named("patient_name"))] if not named("family_name") else [take(named(role)) for role in _NAME_PARTS]
    if patient := take(named("patient")):
        if _mostly([any(map(str.isdigit, cell)) for cell in values[patient]]):
            roles["record_number"] = roles["record_number"] or patient
        elif not any(names):
            names = [patient]

    texts = [column for column in named("text") if column not in files]
    sections = [column for column in table.columns if column in texts and keys[column] in _SECTION_KEYS]
    prose = sorted((column for column in free if _words(free[column]) >= PROSE_WORDS), key=lambda c: -_words(free[c]))
    whole = sorted((column for column in texts if column not in sections), key=lambda column: column not in prose)
    file = next((column for column in (*files, *named("file")) if column in free), "")
    is_demographic = roles["birth_date"] or roles["sex"] or any(names)
    if whole and (whole[0] in prose or keys[whole[0]] == "text" or not (file or sections or prose)):
        text = whole[:1]
    elif file and not sections:
        text = []
    else:
        text = sections or ([] if is_demographic and not roles["clinical_date"] else prose[:1])
    roles["file"] = "" if text else file
    for column in [*text, roles["file"]]:
        free.pop(column, None)
    if not (text or file or roles["record_number"]) and is_demographic and keys.get(roles["source_id"]) == "id":
        roles["record_number"], roles["source_id"] = roles["source_id"], ""
    roles["of_patients"] = bool(roles["record_number"]) and not (text or file)
    if keys.get(roles["source_id"]) in _LOOSE_IDS and not _identifies(values[roles["source_id"]], bool(roles["rater"])):
        roles["source_id"] = ""
    if roles["of_patients"]:
        roles |= dict.fromkeys(("source_id", "clinical_date", "title"), "")
    elif not roles["clinical_date"]:
        dated = [column for column in free if _mostly(list(map(_is_date, free[column])))]
        # A date under another header, such as “Died”, is not the document's.
        roles["clinical_date"] = take([column for column in dated if _DATE_OF_DOCUMENT.search(keys[column])])
    roles["rater"] = roles["rater"] if label else ""

    used = {*roles.values(), *text, *names, label}
    return roles | {
        "text": tuple(text),
        "patient_name": tuple(filter(None, names)),
        "labels": {label: label} if label else {},
        "metadata": tuple(column for column in table.columns if column not in used),
    }


def _mostly(checks: list[bool]) -> bool:
    return sum(checks) > 0.8 * len(checks)


def _words(cells: list[str]) -> float:
    return mean(len(cell[:2000].split()) for cell in cells) if cells else 0


def _is_date(cell: str) -> bool:
    try:
        return dates.needs_order(cell) or dates.parse_date(cell) is not None
    except dates.DateError:
        return False


def _identifies(cells: list[str], may_repeat: bool) -> bool:
    """Row numbers start again in the next file, where they would pass for corrections of these documents."""
    is_row_number = any(cells == [str(number + start) for number in range(len(cells))] for start in (0, 1))
    return not is_row_number and (may_repeat or len(set(cells)) > 0.8 * len(cells))
