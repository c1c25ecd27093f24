"""A document on its way in, and the hashes by which it is known."""

import datetime as dt
import hashlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import UUID

from chartsift.apps.documents.intake.page_reading import read_options, reader
from chartsift.apps.documents.models import Upload
from chartsift.apps.documents.reading.pages import FailedPage
from chartsift.apps.documents.reading.records.record import Record
from chartsift.apps.documents.reading.records.texts import is_text_file
from chartsift.errors import UserError

LONGEST_IDENTIFIER = 400
TITLE_LENGTH = 80


@dataclass(slots=True)
class Arrival:
    """A text is in its record. A scan has `pages`, which lie in the stored `file` or in the record's attachment."""

    record: Record
    content_hash: UUID
    name: str = ""
    file: str = ""
    pages: int = 0

    @property
    def title(self) -> str:
        record = self.record
        return record.title or self.name or record.source_id or record.text.lstrip()[:TITLE_LENGTH].splitlines()[0]


def identity(who: str, source_id: str, content_hash: UUID, date: dt.date | None) -> UUID:
    """Sources number their reports independently, so an id means something only for one patient."""
    return _hash(f"{who}\0{source_id}" if source_id else f"{who}\0\0{content_hash.int}\0{date}")


def _hash(text: str) -> UUID:
    return UUID(bytes=hashlib.sha256(text.encode()).digest()[:16])


def of_record(record: Record) -> Arrival:
    if record.attachment is None:
        # Saving a table again may change its line endings, which corrects nothing.
        return Arrival(record, _hash(record.text.replace("\r\n", "\n").strip()))
    with NamedTemporaryFile(prefix="chartsift-attachment-") as copy:
        copy.write(record.attachment)
        copy.flush()
        arrival = _of_file(record, Path(copy.name), hashlib.sha256(record.attachment).hexdigest())
    arrival.name = record.source_id or "Attachment"
    return arrival


def of_upload(record: Record, upload: Upload, path: Path) -> Arrival:
    arrival = _of_file(record, path, upload.sha256)
    arrival.name = upload.name.rpartition("/")[2]
    arrival.file = upload.file.name if arrival.pages else ""
    return arrival


def _of_file(record: Record, path: Path, sha256: str) -> Arrival:
    if not is_text_file(path):
        if not (pages := reader().count_pages(path)):
            raise UserError("The file has no pages.")
        return Arrival(record, UUID(sha256[:32]), pages=pages)
    (page,) = reader().read(path, [1], read_options())
    if isinstance(page, FailedPage):
        raise UserError(page.error)
    if not page.text.strip():
        raise UserError("The file has no text.")
    record.text, record.attachment = page.text, None
    return of_record(record)


def check_identifiers(record: Record) -> None:
    if max(len(record.source_id), len(record.replaces), len(record.patient.key if record.patient else "")) > (
        LONGEST_IDENTIFIER
    ):
        raise UserError(f"An id or a record number is longer than {LONGEST_IDENTIFIER} characters, the limit.")
