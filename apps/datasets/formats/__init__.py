"""To add an export format, add an entry to `FORMATS` and a module with `write(path, source)`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ExportFormat:
    label: str
    module: str
    media_type: str
    needs: str = ""
    """A column that the dataset must have chosen."""


@dataclass(frozen=True)
class ExportTable:
    columns: Sequence[dict[str, Any]]
    """As the data sheet describes them."""
    rows: int
    batches: Iterable[Any]
    """Arrow record batches."""


FORMATS = {
    "parquet": ExportFormat("Parquet", "parquet", "application/vnd.apache.parquet"),
    "csv": ExportFormat("CSV", "delimited", "text/csv; charset=utf-8"),
    "xlsx": ExportFormat("Excel", "excel", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "jsonl": ExportFormat("JSON Lines", "json_lines", "application/jsonl"),
    "conll": ExportFormat("CoNLL", "conll", "text/plain; charset=utf-8", needs="text"),
    "zip": ExportFormat("Scans", "scans", "application/zip", needs="scans"),
}
