"""Parquet: the frozen table itself, with real types."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 20_000
ROW_GROUP_BYTES = 4_000_000


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    # Statistics and a dictionary of whole texts would only cost time.
    short = [name for name in schema.names if name != "text"]
    options = {"compression": "zstd", "use_dictionary": short, "write_statistics": short, "write_page_checksum": True}
    with pq.ParquetWriter(path, schema, **options) as writer:
        for group in _groups(batches):
            writer.write_table(pa.Table.from_batches(group))


def read_batches(file: IO[bytes], columns: list[str] | None = None, start: int = 0) -> Iterator[pa.RecordBatch]:
    """From row `start`, holding one group of rows at a time."""
    table = pq.ParquetFile(file, page_checksum_verification=True)
    for group in range(table.num_row_groups):
        rows = table.metadata.row_group(group).num_rows
        if start < rows:
            yield from table.read_row_group(group, columns, use_threads=False).slice(start).to_batches()
        start = max(start - rows, 0)


def read_rows_at(file: IO[bytes], positions: Sequence[int], columns: list[str]) -> list[dict[str, Any]]:
    """In the order of `positions`. It reads only the row groups that hold one."""
    table, start = pq.ParquetFile(file, page_checksum_verification=True), 0
    found: dict[int, dict[str, Any]] = {}
    for group in range(table.num_row_groups):
        end = start + table.metadata.row_group(group).num_rows
        if wanted := [position for position in positions if start <= position < end]:
            rows = table.read_row_group(group, columns, use_threads=False).select(columns)
            found |= dict(zip(wanted, rows.take([position - start for position in wanted]).to_pylist(), strict=True))
        start = end
    return [found[position] for position in positions]


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    for batch in batches:
        group.append(batch)
        if sum(map(len, group)) >= ROW_GROUP_ROWS or sum(part.nbytes for part in group) >= ROW_GROUP_BYTES:
            yield group
            group = []
    if group:
        yield group
