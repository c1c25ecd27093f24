"""A first guess at each column's role, from its header and its first rows, for a person to check."""

import re
from itertools import islice
from statistics import mean
from typing import Any

from chartsift.parsers.rows import Row
from chartsift.parsers.tables.headers import KEYS_BY_ROLE, VAGUE_KEYS, column_key
from chartsift.parsers.tables.mapping import ColumnMapping
from chartsift.parsers.tables.reader import TableFile
from chartsift.text import dates

SAMPLE_ROWS = 200
PROSE_WORDS = 6
REMARK_WORDS = 25
_FILE_NAME = re.compile(r"\.(pdf|tiff?|jpe?g|png|webp|heic|dcm|docx|rtf|txt)\s*$", re.IGNORECASE)
_SECTION_KEYS = {"clinicalhistory", "history", "indication", "findings", "impression", "conclusion", "소견", "결론"}
_SINGLE_ROLES = ("source_id", "record_number", "authority", "birth_date", "sex", "clinical_date", "title", "rater")
_LOOSE_IDS = ("id", "studyid")  # These may number a study's participants, whose reports must not replace each other.
_NAME_PARTS = ("given_name", "middle_name", "family_name")
_REMARK_KEYS = {"note", "history", "clinicalhistory", "indication", "내용"}  # A list of patients may have these too.
_DATE_OF_DOCUMENT = re.compile("exam|study|service|report|note|visit|collect|perform|encounter|chart|result|datum")


def propose_mapping(table: TableFile) -> ColumnMapping:
    rows = [row.cells for row in islice(table, SAMPLE_ROWS) if isinstance(row, Row)]
    values = {column: [cell for row in rows if (cell := row.get(column, "").strip())] for column in table.columns}
    keys = {column: column_key(column) for column in table.columns}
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
    names = _name_roles({role: named(role) for role in ("patient_name", *_NAME_PARTS)}, keys, rows)
    for column in names.values():
        del free[column]
    if patient := take(named("patient")):
        if _mostly([any(map(str.isdigit, cell)) for cell in values[patient]]):
            roles["record_number"] = roles["record_number"] or patient
        elif not names:
            names = {"patient_name": patient}

    texts = [column for column in named("text") if column not in files]
    sections = [column for column in table.columns if column in texts and keys[column] in _SECTION_KEYS]
    prose = sorted((column for column in free if _words(free[column]) >= PROSE_WORDS), key=lambda c: -_words(free[c]))
    whole = sorted((column for column in texts if column not in sections), key=lambda column: column not in prose)
    file = next((column for column in (*files, *named("file")) if column in free), "")
    is_demographic = roles["birth_date"] or roles["sex"] or names
    if whole and (whole[0] in prose or keys[whole[0]] == "text" or not (file or sections or prose)):
        text = whole[:1]
    elif file and not sections:
        text = []
    else:
        text = sections or ([] if is_demographic and not roles["clinical_date"] else prose[:1])
    if (roles["birth_date"] or names) and not label and _are_remarks(text, roles, keys, values, len(rows)):
        text = []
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

    used = {*roles.values(), *text, *names.values(), label}
    roles |= names | {"patient_name": (names["patient_name"],) if "patient_name" in names else ()}
    metadata = tuple(column for column in table.columns if column not in used)
    return ColumnMapping(**roles, text=tuple(text), labels={label: label} if label else {}, metadata=metadata)


def _name_roles(named: dict[str, list[str]], keys: dict[str, str], rows: list[dict[str, str]]) -> dict[str, str]:
    """The columns of a name's parts if there are any, or else the one with the whole name."""
    found = {role: columns[0] for role, columns in named.items() if columns}
    whole = {"patient_name": found.pop("patient_name")} if "patient_name" in found else {}
    if not (family := found.get("family_name")):
        return whole
    if given := found.get("given_name"):
        # “First” and “Last” may be dates, or counts.
        cells = [cell for row in rows for column in (given, family) if (cell := row.get(column, "").strip())]
        return found if _mostly([not any(map(str.isdigit, cell)) for cell in cells]) else whole
    if keys[family] in VAGUE_KEYS:
        return whole
    if not (name := whole.get("patient_name")):
        return {"family_name": family}
    is_whole = _mostly([row.get(family, "").casefold().strip() in row.get(name, "").casefold() for row in rows])
    return whole if is_whole else found | {"given_name": name}


def _are_remarks(
    text: list[str], roles: dict[str, Any], keys: dict[str, str], values: dict[str, list[str]], row_count: int
) -> bool:
    """Whether the likeliest text is only a remark beside each patient of a list."""
    has_loose_id = keys.get(roles["source_id"]) == "id"
    number = roles["record_number"] or (roles["source_id"] if has_loose_id else "")
    is_of_reports = roles["source_id"] and keys[roles["source_id"]] not in _LOOSE_IDS
    if not (text and number) or is_of_reports or len(set(values[number])) <= 0.8 * len(values[number]):
        return False
    if not all(keys[column] in _REMARK_KEYS or keys[column] not in KEYS_BY_ROLE["text"] for column in text):
        return False
    if all(2 * len(values[column]) <= row_count for column in text):
        return True
    return not roles["clinical_date"] and all(_words(values[column]) < REMARK_WORDS for column in text)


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
    """Row numbers restart in the next file, whose rows would then be taken for corrections."""
    is_row_number = any(cells == [str(number + start) for number in range(len(cells))] for start in (0, 1))
    return not is_row_number and (may_repeat or len(set(cells)) > 0.8 * len(cells))
