"""Tables of named values, in JSON or Parquet, and another tool's tasks."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from chartsift.apps.erasure.owners import Whose, hash_of
from chartsift.apps.integrations.formats import task_of
from chartsift.errors import UserError
from chartsift.parsers.erasure import KEPT, MENTIONS, REMOVED, UNATTRIBUTED, FileErasure, open_like
from chartsift.parsers.json_objects import as_json, read_as_written, row_of
from chartsift.parsers.rows import BadRow, Source
from chartsift.parsers.tables.formats import json_rows, parquet
from chartsift.parsers.tables.headers import KEYS_BY_ROLE, header_key
from chartsift.parsers.tables.row_filter import Line, Sorter

GROUP_ROWS = 10_000
_PAIR = re.compile(r'"([^"\\]*)"\s*:\s*("(?:[^"\\]|\\.)*+"?|[\w.+-]+)')


@contextmanager
def json_like(source: Source, out: Path) -> Iterator[Callable[[str], object]]:
    """Gives a function that adds one value, to an array or as a line."""
    is_array = source.text.lstrip().startswith("[")
    with open_like(source.path, source.encoding, out) as rest:
        gaps = iter(["[\n"])
        yield lambda written: rest.write(next(gaps, ",\n") + written if is_array else f"{written}\n")
        rest.write(f"{next(gaps, '')}\n]\n" if is_array else "")


def json_of(cut: FileErasure, left: Any, read: Any, written: str) -> str:
    """As it was written if nothing changed, unless a key that is given twice may hide a mention."""
    return written if left is read and not cut.marks.are_in(written) else as_json(left)


def pairs_in(written: str) -> list[tuple[str, str]]:
    """What can be made out in JSON that is broken."""
    return [(key, _unquoted(value)) for key, value in _PAIR.findall(written)]


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value.removesuffix('"') + '"', strict=False)) if value[0] == '"' else value
    return value


def cut_json(cut: FileErasure, source: Source, out: Path) -> None:
    sheets = json_rows.sheets(source)
    if not sheets:
        raise UserError("It has no columns.")
    sorter = Sorter(cut, sheets[0])
    with json_like(source, out) as add:
        for line in sorter.staying(cut.readable(_json_lines(cut, source, sorter.roles.record_number))):
            value, written = line.written
            left = cut.value_without_mentions(value, sorter.own_columns)
            add(left if isinstance(left, str) else json_of(cut, left, value, written))


def _json_lines(cut: FileErasure, source: Source, number_column: str) -> Iterator[Line]:
    for found, written in read_as_written(source, exactly=True):
        if not isinstance(found, BadRow):
            cells = row_of(*found).cells
            yield Line(found[0], list(cells.values()), (found[1], written), cells=cells)
        elif written:
            pairs = pairs_in(written)
            values, numbers = [written, *(value for _, value in pairs)], [v for k, v in pairs if k == number_column]
            # All that follows a break in an array is one part. It is another's only if it has no number of theirs.
            is_mixed = any(map(cut.owners.may_be_their_number, numbers)) or cut.owners.are_named_in(values)
            yield Line(found.line, values, (written, written), not is_mixed, {} if is_mixed else dict(pairs))


def cut_parquet(cut: FileErasure, source: Source, out: Path) -> None:
    """From plain values, since a dictionary, the statistics and the metadata of the old file all hold theirs."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sorter = Sorter(cut, parquet.sheets(source)[0])
    with parquet.opened(source) as file:
        schema = pa.schema([pa.field(column.name, column.type) for column in file.schema_arrow])
        rows = (row for batch in file.iter_batches(parquet.BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
        lines = (Line(0, list((cells := row_of(0, row).cells).values()), row, cells=cells) for row in rows)
        kept = (cut.value_without_mentions(line.written, sorter.own_columns) for line in sorter.staying(lines))
        with pq.ParquetWriter(out, schema) as rest:
            while group := list(islice(kept, GROUP_ROWS)):
                rest.write_table(pa.Table.from_pylist(group, schema))
        described = file.schema_arrow.to_string(truncate_metadata=False)
        cut.tally[MENTIONS] += not cut.holds_them and cut.marks.are_in(described)


def cut_tasks(cut: FileErasure, source: Source, out: Path) -> None:
    """Label Studio's or doccano's. A mention keeps its length, so that the spans still fit."""
    with json_like(source, out) as add:
        for found, written in cut.readable(read_as_written(source, exactly=True)):
            if isinstance(found, BadRow):
                # Its text may be the start of one of their documents.
                cut.tally[REMOVED if cut.owners.any_marks.are_in(written) else UNATTRIBUTED] += bool(written)
            elif _is_their_task(cut, *found):
                cut.tally[REMOVED] += 1
            else:
                cut.tally[KEPT] += 1
                left = cut.value_without_mentions(found[1], {"id"}, keeps_length=True)
                add(json_of(cut, left, found[1], written))


def _is_their_task(cut: FileErasure, line: int, written: dict[str, Any]) -> bool:
    owners, task = cut.owners, task_of(line, written, "")
    data = written.get("data")
    cells = row_of(line, data if isinstance(data, dict) else written).cells
    stated = {header_key(key): value.strip() for key, value in cells.items()}
    roles = ("record_number", "patient_name")
    number, name = (next(filter(None, map(stated.get, KEYS_BY_ROLE[role])), "") for role in roles)
    texts = list(cells.values()) if isinstance(task, BadRow) else [task.text]
    if any(owners.is_only_theirs(hash_of(text)) for text in texts):
        return True
    if (person := owners.of_person(number, name)) is Whose.THEIRS or (number and person is Whose.ANOTHERS):
        return person is Whose.THEIRS
    is_filed = any(owners.on_file.get(hash_of(text)) for text in texts)
    return not is_filed and owners.are_named_in([cell for key, cell in cells.items() if key != "id"])
