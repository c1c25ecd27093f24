"""A format is a line here, and a module with `write(path, source)`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Format:
    label: str
    module: str
    media_type: str
    needs: str = ""
    """A column of the recipe."""


@dataclass(frozen=True)
class Source:
    columns: Sequence[dict[str, Any]]
    """As the data sheet describes them."""
    rows: int
    batches: Iterable[Any]
    """Arrow record batches."""


FORMATS = {
    "parquet": Format("Parquet", "parquet", "application/vnd.apache.parquet"),
    "csv": Format("CSV", "delimited", "text/csv; charset=utf-8"),
    "xlsx": Format("Excel", "excel", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "jsonl": Format("JSON Lines", "json_lines", "application/jsonl"),
    "conll": Format("CoNLL", "conll", "text/plain; charset=utf-8", needs="text"),
    "zip": Format("Scans", "scans", "application/zip", needs="scans"),
}
