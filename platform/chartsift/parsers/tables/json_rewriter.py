"""Rewrites JSON and Parquet tables."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers.erasure import MENTIONS, FileErasure, open_like
from chartsift.parsers.json_objects import as_json, read_as_written, row_of
from chartsift.parsers.rows import BadRow, InputFile
from chartsift.parsers.tables.formats import json_rows, parquet
from chartsift.parsers.tables.row_filter import ErasureRowFilter, TableLine

GROUP_ROWS = 10_000
_PAIR = re.compile(r'"([^"\\]*)"\s*:\s*("(?:[^"\\]|\\.)*+"?|[\w.+-]+)')


@contextmanager
def json_like(source: InputFile, out: Path) -> Iterator[Callable[[str], object]]:
    """Yields a function that appends one JSON value, in the source's layout: an array, or JSON Lines."""
    is_array = source.text.lstrip().startswith("[")
    with open_like(source.path, source.encoding, out) as output:
        separators = iter(["[\n"])
        yield lambda written: output.write(next(separators, ",\n") + written if is_array else f"{written}\n")
        output.write(f"{next(separators, '')}\n]\n" if is_array else "")


def json_of(erasure: FileErasure, redacted: Any, read: Any, written: str) -> str:
    """The original JSON if nothing changed, unless a duplicate key could hide a mention in it."""
    return written if redacted is read and not erasure.mentions.are_in(written) else as_json(redacted)


def pairs_in(written: str) -> list[tuple[str, str]]:
    """The keys and values that can be recovered from invalid JSON."""
    return [(key, _unquoted(value)) for key, value in _PAIR.findall(written)]


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value.removesuffix('"') + '"', strict=False)) if value[0] == '"' else value
    return value


def rewrite_json(erasure: FileErasure, source: InputFile, out: Path) -> None:
    sheets = json_rows.sheets(source)
    if not sheets:
        raise UserError("It has no columns.")
    row_filter = ErasureRowFilter(erasure, sheets[0])
    with json_like(source, out) as add:
        for line in row_filter.kept(erasure.until_damage(_json_lines(erasure, source, row_filter.roles.record_number))):
            value, written = line.written
            redacted = erasure.value_without_mentions(value, row_filter.own_columns)
            add(redacted if isinstance(redacted, str) else json_of(erasure, redacted, value, written))


def _json_lines(erasure: FileErasure, source: InputFile, number_column: str) -> Iterator[TableLine]:
    for found, written in read_as_written(source, exactly=True):
        if not isinstance(found, BadRow):
            cells = row_of(*found).cells
            yield TableLine(found[0], list(cells.values()), (found[1], written), cells=cells)
        elif written:
            pairs = pairs_in(written)
            values, numbers = [written, *(value for _, value in pairs)], [v for k, v in pairs if k == number_column]
            # Everything after an error in an array is one part. It is kept only if it cannot be the patient's.
            is_mixed = any(map(erasure.owners.may_be_their_number, numbers)) or erasure.owners.are_named_in(values)
            yield TableLine(found.line, values, (written, written), not is_mixed, {} if is_mixed else dict(pairs))


def rewrite_parquet(erasure: FileErasure, source: InputFile, out: Path) -> None:
    """Built from plain values, since the old file's dictionaries, statistics and metadata hold the patient too."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    row_filter = ErasureRowFilter(erasure, parquet.sheets(source)[0])
    with parquet.opened(source) as file:
        schema = pa.schema([pa.field(column.name, column.type) for column in file.schema_arrow])
        rows = (row for batch in file.iter_batches(parquet.BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
        lines = (TableLine(0, list((cells := row_of(0, row).cells).values()), row, cells=cells) for row in rows)
        kept = (erasure.value_without_mentions(line.written, row_filter.own_columns) for line in row_filter.kept(lines))
        with pq.ParquetWriter(out, schema) as output:
            while group := list(islice(kept, GROUP_ROWS)):
                output.write_table(pa.Table.from_pylist(group, schema))
        described = file.schema_arrow.to_string(truncate_metadata=False)
        erasure.counts[MENTIONS] += not erasure.found_patient and erasure.mentions.are_in(described)
