"""Recognises a column's role from its header."""

import re
from itertools import product

from chartsift.text.folding import fold_case

# For each role, the most reliable header comes first. `#` is any word for a number, and `@` any for the patient.
_HEADERS = {
    "text": "text, report text, note text, full text, document text, result text, report, note, clinical note, body,"
    " content, narrative, transcription, clinical history, history, indication, findings, impression, conclusion,"
    " 판독문, 판독 내용, 본문, 내용, 소견, 결론",
    "source_id": "source id, document id, doc id, report id, note id, accession #, accession, study id, exam id,"
    " external id, id, uid, uuid, 검사 번호, 문서 번호, acc #, report #, document #",
    "record_number": "record number, mrn, mrn #, medical record #, record no, patient id, patient #, patient mrn,"
    " pat id, hospital number, nhs number, chart number, subject id, pid, 등록 번호, 환자 번호, @ mrn, @ mrn #, mr #,"
    " medical record, med rec, med rec #, @ record #, health record #, unit record #, chart #, @ chart #, @ #,"
    " @ identifier, hospital no, hosp no, nhs #, ur #, urn, chi #, 차트 번호",
    "authority": "assigning authority, mrn authority, issuer of patient id",
    "patient_name": "@ name, patients name, @ full name, full name, name, last first, last name first name,"
    " 환자명, 환자 이름, 성명, 이름",
    "given_name": "first name, given name, given names, forename, forenames, @ first name, @ given name, @ forename,"
    " legal first name, fname, @ fname, first nm, name first, @ first, first, given, vorname, prénom",
    "middle_name": "middle name, middle names, middle initial, @ middle name, legal middle name, mname, middle nm,"
    " name middle, @ middle, middle, mi",
    "family_name": "last name, family name, surname, @ last name, @ family name, @ surname, legal last name, lname,"
    " @ lname, last nm, name last, @ last, last, family, nachname, apellidos",
    "birth_date": "birth date, date of birth, dob, born, birthday, @ dob, @ birth date, @ date of birth, birth dt,"
    " birth dttm, birth datetime, date birth, bdate, geburtsdatum, date de naissance, fecha de nacimiento, 생년월일",
    "sex": "sex, gender, @ sex, @ gender, legal sex, birth sex, sex at birth, administrative sex,"
    " administrative gender, geschlecht, sexe, sexo, 성별",
    "clinical_date": "clinical date, exam date, study date, date of service, service date, collection date,"
    " report date, note date, document date, visit date, chart date, date, date time, 검사일, 검사 일자, 판독일, 날짜",
    "title": "title, document title, report title, study description, exam name, 제목, 검사명",
    "file": "file, file name, file path, path, scan, image, pdf, 파일, 파일명",
    "label": "label, labels, class, answer, 라벨",
    "rater": "rater, annotator, labeller, labeler, coder",
    "patient": "patient, 환자",
    "line": "line, line #, note line, seq, seq #, sequence, sequence #, part, part #",
}
_SPELLINGS = {"#": ("number", "no", "num", "nbr", "nr", "id"), "@": ("patient", "pat", "pt")}
# Everyday words. They count only next to other name columns, and do not identify the header row.
VAGUE_KEYS = frozenset({"first", "given", "middle", "mi", "last", "family"})
_FORMAT_HINT = re.compile(r"(?i)[(\[](?:[dmy/. -]+|m ?/ ?f\b[^()]*|last\b[^()]*first[^()]*|required|optional)[)\]]")


def header_key(header: str) -> str:
    """The same for `Patient ID`, `patient_id` and ` PatientId `, and for `Chart #` and `Chart number`."""
    folded = fold_case(header).rstrip()
    key = re.sub(r"[\W_]+", "", folded)
    return f"{key}number" if folded.endswith("#") and not key.endswith("id") else key


def column_key(header: str) -> str:
    """Without a hint such as `(dd/mm/yyyy)`."""
    return header_key(_FORMAT_HINT.sub("", header[:200]))


def _keys(headers: str) -> tuple[str, ...]:
    choices = ([_SPELLINGS.get(word, (word,)) for word in header.split()] for header in headers.split(","))
    return tuple(header_key("".join(words)) for spellings in choices for words in product(*spellings))


KEYS_BY_ROLE = {role: _keys(headers) for role, headers in _HEADERS.items()}
KNOWN_KEYS = frozenset(key for role, keys in KEYS_BY_ROLE.items() if role != "line" for key in keys) - VAGUE_KEYS
