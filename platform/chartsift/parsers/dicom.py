"""What a DICOM file's header says of its document: its patient, date, title, id and status."""

from dataclasses import replace

from chartsift.parsers.observations import FINAL, PRELIMINARY
from chartsift.parsers.record import PatientDetails, Record, sex_of, stated_birth_date, stated_date
from chartsift.parsers.report_versions import ReportVersion, sortable_time
from chartsift.text.dates import NO_VALUE

HEAD_BYTES = 132
_FLAGS = ("VerificationFlag", "CompletionFlag", "PreliminaryFlag")
_TITLES = ("DocumentTitle", "StudyDescription", "SeriesDescription")
KEYWORDS = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("SOPInstanceUID", "AccessionNumber", "Modality", "StudyDate", "ContentDate", "ContentTime"),
    *_FLAGS,
    *_TITLES,
)
PREDECESSORS, CONCEPT = "PredecessorDocuments", "ConceptName"
# Placeholders that anonymisers and unconfigured scanners write for every patient.
_NOBODY = NO_VALUE | {"0", "anon", "anonymous", "anonymized", "anonymised", "id", "noid"}


def is_dicom(head: bytes) -> bool:
    return head[128:HEAD_BYTES] == b"DICM"


def with_header(record: Record, header: dict[str, str], digest: str) -> Record:
    """The record, with its empty fields filled from the header. `digest` is a hash of the file."""
    metadata = {"accession": header["AccessionNumber"], "modality": header["Modality"]}
    patient, flags = _patient(header, metadata), {header[name].upper() for name in _FLAGS}
    metadata["status"] = ", ".join(dict.fromkeys(header[name].lower() for name in _FLAGS if header[name]))
    date = stated_date(header["StudyDate"] or header["ContentDate"], "clinical_date", metadata)
    replaces = tuple(header[PREDECESSORS].split())
    if flags & {"UNVERIFIED", "PARTIAL", "PRELIMINARY"}:
        status = PRELIMINARY
    else:
        status = FINAL if flags & {"VERIFIED", "FINAL"} else ""
    issued = sortable_time(header["ContentDate"] + header["ContentTime"])
    if record.patient and patient and patient.record_number not in ("", record.patient.record_number):
        record.not_read += ("The DICOM file names another patient than its table does.",)
    return replace(
        record,
        source_id=record.source_id or header["SOPInstanceUID"],
        other_ids=(header["SOPInstanceUID"],) if record.source_id and header["SOPInstanceUID"] else (),
        patient=record.patient or patient,
        clinical_date=record.clinical_date or date,
        title=record.title or next(filter(None, (header[name] for name in (_TITLES[0], CONCEPT, *_TITLES[1:]))), ""),
        metadata={name: value for name, value in metadata.items() if value} | record.metadata,
        replaces=replaces,
        version=ReportVersion(status, digest, {"issued": issued} if issued else {}, is_whole=True),
    )


def _patient(header: dict[str, str], metadata: dict[str, str]) -> PatientDetails | None:
    number = "" if header["PatientID"].casefold() in _NOBODY else header["PatientID"]
    family, *others = next(filter(None, header["PatientName"].split("=")), "").split("^")
    given = " ".join(filter(None, others[:2]))
    if family.casefold() in _NOBODY:
        family = given = ""
    born, sex = stated_birth_date(header["PatientBirthDate"], metadata), sex_of(header["PatientSex"]) or ""
    name, authority = f"{given} {family}".strip(), number and header["IssuerOfPatientID"]
    return PatientDetails(number, authority, name, born, sex, family, given) if number or name else None
