"""What a column's header says that it holds."""

import re
import unicodedata

# For each role, the surest header comes first.
_HEADERS = {
    "text": "text, report text, note text, full text, document text, result text, report, note, clinical note, body,"
    " content, narrative, transcription, clinical history, history, indication, findings, impression, conclusion,"
    " 판독문, 판독 내용, 본문, 내용, 소견, 결론",
    "source_id": "source id, document id, doc id, report id, note id, accession number, accession no, accession,"
    " study id, exam id, external id, id, uid, uuid, 검사 번호, 문서 번호",
    "record_number": "record number, mrn, medical record number, medical record no, record no, patient id,"
    " patient number, patient no, patient mrn, pat id, hospital number, nhs number, chart number, subject id, pid,"
    " 등록 번호, 환자 번호",
    "authority": "assigning authority, mrn authority, issuer of patient id",
    "patient_name": "patient name, full name, name, 환자명, 환자 이름, 성명, 이름",
    "given_name": "first name, given name, forename, patient first name",
    "family_name": "last name, family name, surname, patient last name",
    "birth_date": "birth date, date of birth, dob, born, birthday, patient dob, patient birth date, 생년월일",
    "sex": "sex, gender, patient sex, 성별",
    "clinical_date": "clinical date, exam date, study date, date of service, service date, collection date,"
    " report date, note date, document date, visit date, chart date, date, date time, 검사일, 검사 일자, 판독일, 날짜",
    "title": "title, document title, report title, study description, exam name, 제목, 검사명",
    "file": "file, file name, file path, path, scan, image, pdf, 파일, 파일명",
    "label": "label, labels, class, answer, 라벨",
    "rater": "rater, annotator, labeller, labeler, coder",
    "patient": "patient, 환자",
}


def header_key(header: str) -> str:
    """The same for `Patient ID`, `patient_id` and ` PatientId `."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


KEYS_BY_ROLE = {role: tuple(map(header_key, headers.split(","))) for role, headers in _HEADERS.items()}
KNOWN_KEYS = frozenset(key for keys in KEYS_BY_ROLE.values() for key in keys)
