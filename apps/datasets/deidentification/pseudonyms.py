"""The ids that a dataset shows. They are derived from the project's key, so they are stable across its datasets."""

from chartsift.accounts.models import Project
from chartsift.apps.datasets.definitions import SAFE_HARBOR_SUFFIX

MAX_KEY = 2**63 - 1
_BLOCK = 64  # bytes, of SHA-256


def key_of(project: Project, purpose: str, pk: int) -> int:
    return int.from_bytes(project.keyed_hash(purpose, str(pk))[:8]) & MAX_KEY


def row_keys(project: Project, unit: str, pk: int) -> list[int]:
    """The keys that a patient's or document's row has in identified, de-identified and Safe Harbor datasets."""
    return [pk, key_of(project, unit, pk), key_of(project, unit + SAFE_HARBOR_SUFFIX, pk)]


def key_in_sql(project: Project, purpose: str, expression: str) -> str:
    """`key_of` as an SQL expression, so that the database can order a million rows by it. It is RFC 2104's HMAC."""
    key = project.key.encode().ljust(_BLOCK, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in key) for pad in (0x36, 0x5C))
    message = f"'\\x{inner.hex()}{purpose.encode().hex()}00'::bytea || convert_to(({expression})::text, 'UTF8')"
    digest = f"sha256('\\x{outer.hex()}'::bytea || sha256({message}))"
    return f"(('x' || encode(substr({digest}, 1, 8), 'hex'))::bit(64)::bigint & {MAX_KEY})"


def format_pseudonym(purpose: str, key: int) -> str:
    """The letter keeps spreadsheets from taking it for a number."""
    return f"{purpose[0].upper()}{key:016x}"


def parse_row_id(released_id: str | int) -> int:
    return released_id if isinstance(released_id, int) else int(released_id[1:], 16)


def pseudonym(project: Project, purpose: str, pk: int) -> str:
    """`purpose` starts with "document", "patient" or "rater"."""
    return format_pseudonym(purpose, key_of(project, purpose, pk))
