"""The hashes by which a document is recognised when it is imported again. They are stored, so they must not change."""

import datetime as dt
import hashlib
from uuid import UUID


def hash_content(content: str | bytes) -> UUID:
    """Ignores a text's line endings and outer white space, which change when a table is saved again."""
    data = content.replace("\r\n", "\n").strip().encode() if isinstance(content, str) else content
    return UUID(bytes=hashlib.sha256(data).digest()[:16])


def document_identity(patient_key: str, source_id: str, content_hash: UUID, date: dt.date | None) -> UUID:
    """Sources number their reports independently, so a source id identifies a report only within one patient."""
    key = f"{patient_key}\0{source_id}" if source_id else f"{patient_key}\0\0{content_hash.int}\0{date}"
    return hash_content(key.encode())
