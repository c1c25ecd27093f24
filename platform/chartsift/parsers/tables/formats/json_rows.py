"""JSON Lines, or a JSON array of objects."""

from collections.abc import Iterator
from itertools import islice

from chartsift.errors import UserError
from chartsift.parsers.json_objects import is_json, read_objects, row_of
from chartsift.parsers.rows import BadRow, InputFile, Row, TableSheet

ROWS_THAT_NAME_COLUMNS = 1000


def recognises(source: InputFile) -> bool:
    return is_json(source.text) or (source.suffix in (".json", ".jsonl", ".ndjson") and "{" in source.text)


def sheets(source: InputFile) -> list[TableSheet]:
    def rows() -> Iterator[Row | BadRow]:
        for item in read_objects(source):
            yield item if isinstance(item, BadRow) else row_of(*item)

    first = islice(rows(), ROWS_THAT_NAME_COLUMNS)
    columns = tuple(dict.fromkeys(column for row in first if isinstance(row, Row) for column in row.cells))
    if not columns and isinstance(fault := next(rows(), None), BadRow):
        raise UserError(str(fault))
    in_head = source.text.count(f'"{columns[0]}"') if columns else 0
    return [TableSheet("", columns, rows, source.in_whole_file(in_head))] if columns else []
