"""The title that a document prints near the top of its first page."""

import re

from chartsift.linkage.page_text.fax_headers import split_fax_lines
from chartsift.text.ocr_confusions import lookalike_pattern

MAX_TITLE_LENGTH = 70
_HEAD_LINES, _MAX_WORDS = 14, 8
_KINDS = """
    report summary note notes results result list letter referral requisition request consultation consult prescription
    authorization authorisation consent form questionnaire record flowsheet instructions orders evaluation assessment
    reconciliation visit history_and_physical invoice statement certificate memorandum
"""
_STUDIES = """
    echocardiogram echocardiography electrocardiogram ultrasound mammogram radiograph x-ray colonoscopy endoscopy biopsy
    urinalysis panel pathology radiology cytology microbiology chemistry hematology medications immunizations
"""
_INSTITUTIONS = "hospital clinic center centre laboratories university department institute associates group inc llc"
_INSTITUTION = re.compile(rf"\b{lookalike_pattern(_INSTITUTIONS)}\b|병원|의원")
_KIND = re.compile(rf"\b{lookalike_pattern(_KINDS)}\b|보고서|결과지|의뢰서|소견서|진단서|기록지")
_STUDY = re.compile(rf"\b{lookalike_pattern(_STUDIES)}\b|\b(?:CT|MRI|ECG|EKG|XR)\b")
_NAMES_STUDY = re.compile(r"(?i)(?:exam(?:ination)?|study|procedure) ?: *(?=\w)")
_PAGE_NUMBER = re.compile(r"(?i)\W*\bpage \d+(?: ?(?:of|/) ?\d+)?\W*$")
_GREETING = re.compile(rf"{lookalike_pattern('dear to_whom_it_may')}\b")


def page_title(text: str) -> str:
    """The first heading that names a kind of document, or else a study. Failing both, the page's first words."""
    lines = [line for line in split_fax_lines(text)[0].splitlines() if line.strip()][:_HEAD_LINES]
    cells = [_PAGE_NUMBER.sub("", cell[:200]).strip() for line in lines for cell in re.split(r"\t| {3,}", line)]
    cells = [cell for cell in cells if sum(map(str.isalpha, cell)) > 2]
    headings = [cell for cell in cells if _is_heading(cell)]
    # In a table's header, "Result" is a column.
    alone = {line.strip() for line in lines}
    titles = (
        *(cell for cell in headings if _KIND.search(cell) and (cell in alone or " " in cell)),
        *("Letter" for cell in cells if _GREETING.match(cell)),
        *(cell[label.end() :] for cell in cells if (label := _NAMES_STUDY.match(cell))),
        *(cell for cell in headings if _STUDY.search(cell) and not _INSTITUTION.search(cell)),
        *headings,
        *cells,
    )
    return titles[0].rstrip(" :.")[:MAX_TITLE_LENGTH] if titles else ""


def _is_heading(cell: str) -> bool:
    is_short = len(cell) <= MAX_TITLE_LENGTH and len(cell.split()) <= _MAX_WORDS
    return is_short and not cell[0].islower() and not re.search(r":|[a-z]{3}\.$|\d{4}", cell)
