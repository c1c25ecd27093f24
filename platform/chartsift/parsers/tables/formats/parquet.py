"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chartsift.errors import UserError
from chartsift.parsers.archives import ALLOWANCE_BYTES
from chartsift.parsers.json_objects import row_of
from chartsift.parsers.rows import BadRow, InputFile, Row, TableSheet

BATCH_ROWS = 256
MAX_GROUP_BYTES = 4 * ALLOWANCE_BYTES


def recognises(source: InputFile) -> bool:
    return source.head.startswith(b"PAR1\x15")


@contextmanager
def opened(source: InputFile) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path, buffer_size=2**20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if any(group.total_byte_size > MAX_GROUP_BYTES for group in groups):
                raise UserError(f"A row group is larger than {MAX_GROUP_BYTES // 2**30} GiB. Write smaller groups.")
            yield file
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError("The Parquet file is damaged or cut short. Copy or export it again.") from error


def sheets(source: InputFile) -> list[TableSheet]:
    def rows() -> Iterator[Row | BadRow]:
        with opened(source) as file:
            batches = file.iter_batches(BATCH_ROWS, use_threads=False)
            for number, values in enumerate((values for batch in batches for values in batch.to_pylist()), 1):
                yield row_of(number, values)

    with opened(source) as file:
        columns = tuple(row_of(0, dict.fromkeys(file.schema_arrow.names)).cells)
        return [TableSheet("", columns, rows, file.metadata.num_rows)]
