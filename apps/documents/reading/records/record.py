"""One report or patient, the same whether it came in a table, an HL7 message or a FHIR resource."""

import base64
import datetime as dt
from dataclasses import dataclass, field, replace

from chartsift.apps.documents.reading.records.dates import DateError, parse_date
from chartsift.errors import UserError

_SEXES = {
    spelling: sex
    for sex, spellings in {
        "female": ("f", "female", "woman", "여", "여자", "여성"),
        "male": ("m", "male", "man", "남", "남자", "남성"),
        "other": ("o", "other", "a", "x"),
        "": ("", "u", "unk", "unknown"),
    }.items()
    for spelling in spellings
}


@dataclass(frozen=True, slots=True)
class Patient:
    """A record number means something only together with the `authority` that assigned it."""

    record_number: str = ""
    authority: str = ""
    name: str = ""
    birth_date: dt.date | None = None
    sex: str = ""
    family_name: str = ""
    given_name: str = ""

    @property
    def key(self) -> str:
        """What to match patients by."""
        return qualified(self.record_number, self.authority)


@dataclass(frozen=True, slots=True)
class Label:
    question: str
    value: str | tuple[str, ...]
    rater: str = ""


@dataclass(slots=True)
class Record:
    """A document has one of `text`, `attachment` and `file`. A row of a table of patients has none."""

    line: int
    source_id: str = ""
    text: str = ""
    attachment: bytes | None = None
    attachment_type: str = ""
    file: str = ""
    patient: Patient | None = None
    clinical_date: dt.date | None = None
    title: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    normalised: dict[str, str] = field(default_factory=dict)
    """The numbers and dates in `metadata` that are not written like 1080.25 or 2025-03-04, in that form."""
    labels: tuple[Label, ...] = ()
    not_read: tuple[str, ...] = ()
    """A sentence for each thing that the source holds and the document lacks."""
    corrected: bool = False
    replaces: str = ""
    sheet: str = ""
    withdrawn: bool = False
    report_id: str = ""
    """Of a message's report. Its attachments have this id and a number."""
    part_ids: tuple[str, ...] = ()
    """The source ids of all the parts that came in that report."""


def as_report(report_id: str, parts: list[Record]) -> list[Record]:
    ids = tuple(part.source_id for part in parts)
    return [replace(part, report_id=report_id, part_ids=ids) for part in parts]


def withdrawal(record: Record, when: str) -> Record:
    """A notice in place of the report. `when` tells a second withdrawal from the first one sent again."""
    if not record.source_id:
        raise UserError("Its sender withdrew it, and gave no id by which to find an earlier copy.")
    notice = f"The sender withdrew this report. {when}".strip()
    return replace(record, text=notice, corrected=True, replaces="", withdrawn=True, report_id=record.source_id)


def qualified(identifier: str, authority: str) -> str:
    return f"{identifier}@{authority}" if identifier and authority else identifier


def sex_of(written: str) -> str | None:
    """`female`, `male`, `other` or empty. None for a code such as 1, whose meaning differs between sources."""
    return _SEXES.get(written.strip().casefold())


def stated_date(written: str, name: str, metadata: dict[str, str]) -> dt.date | None:
    """HL7 and FHIR allow a year or a month alone. That is no date, so it is kept in `metadata` as written."""
    try:
        return parse_date(written)
    except DateError:
        metadata[name] = written
        return None


def from_base64(written: str) -> bytes:
    digits = "".join(written.split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
    except ValueError as error:
        raise UserError("The attachment is not valid Base64.") from error
