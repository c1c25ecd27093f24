"""A report's id or a record number, as a table's cell gives it."""

from chartsift.errors import UserError
from chartsift.parsers.rows import Row
from chartsift.parsers.tables.workbooks import ERROR_VALUES
from chartsift.text.dates import NO_VALUE

_NO_IDENTIFIER = NO_VALUE | {error.casefold() for error in ERROR_VALUES}


def identifier(row: Row, column: str, metadata: dict[str, str]) -> str:
    """`NULL` and similar go to `metadata`. As ids they would merge patients, or make reports replace each other."""
    if not (written := row.cells.get(column, "").strip()):
        return ""
    if written.casefold() in _NO_IDENTIFIER:
        metadata[column] = written
        return ""
    if written.startswith('="') and written.endswith('"'):
        return written[2:-1]  # How an export stops Excel from dropping zeros.
    if "E+" in written and written[1] in ".," and written[0].isdigit():
        raise UserError(f"Column “{column}”: a spreadsheet has rounded the number to {written}. Export it as text.")
    return written


def usable_identifier(row: Row, column: str) -> str:
    """Empty where `identifier` would refuse the row."""
    try:
        return identifier(row, column, {})
    except UserError:
        return ""
