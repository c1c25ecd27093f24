"""Lines of cells, from a delimited file or a spreadsheet, as rows under a header."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import median_low

from chartsift.errors import UserError
from chartsift.parsers.rows import BadRow, Row, TableSheet
from chartsift.parsers.tables.headers import KNOWN_KEYS, header_key

MAX_COLUMNS = 16_384
MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 100

Line = tuple[int, list[str]]
Lines = Iterator[Line | BadRow]


def sample_of(lines: Iterable[Line | BadRow]) -> list[Line]:
    written = (line for line in lines if (not line.is_warning if isinstance(line, BadRow) else _filled(line[1])))
    return [line for line in islice(written, SAMPLE_ROWS) if not isinstance(line, BadRow)]


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def known_headers(cells: list[str], expected: frozenset[str]) -> int:
    keys = {header_key(cell) for cell in cells if len(cell) < 80 and not cell.rstrip().endswith(":")}
    return len(keys & (KNOWN_KEYS | expected))


def find_header(sample: list[Line], expected: frozenset[str]) -> Line:
    """The first line that is as wide as the rows, unless another is surely the header by the names in it."""
    body = [cells for _, cells in sample[len(sample) // 2 :]]
    usual, reach = median_low(map(_filled, body)), median_low(map(_reach, body))
    candidates = sample[: MAX_TITLE_ROWS + 1]
    first = next((line for line in candidates if not _is_title(line[1], usual, reach)), sample[0])
    named = max(candidates, key=lambda line: known_headers(line[1], expected))
    known = known_headers(named[1], expected)
    if named[0] > first[0]:
        # Values such as “note” and “report” look like headers, but come again, or stand beside numbers.
        others = {cell for line in sample if line[1] != named[1] for cell in line[1] if cell}
        return named if known > 1 and not any(cell in others or cell.isdigit() for cell in named[1]) else first
    is_only_column = len(named[1]) == 1 and header_key(named[1][0]) in {"text", *expected}
    is_surer = known > 1 or (known and _filled(named[1]) >= max(2, usual - 1)) or is_only_column
    return named if is_surer else first


def _reach(cells: list[str]) -> int:
    return max(place for place, cell in enumerate(cells, 1) if cell.strip())


def _is_title(cells: list[str], usual: int, reach: int) -> bool:
    """A title stops short of the rows' last column, is a comment, or reads like “Printed:, today”."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    is_short = len(filled) < usual and _reach(cells) < reach
    is_alone = len(filled) == 1 < usual and (cells[0].strip() != "" or len(cells) > 2)
    return is_short or is_alone or cells[0].startswith("# ") or (filled[0].endswith(":") and filled[-1][-1] != ":")


def column_names(cells: list[str]) -> tuple[str, ...]:
    """Every column gets a name of its own, so that none hides another."""
    if len(cells) > MAX_COLUMNS:
        raise UserError(f"The table has more than {MAX_COLUMNS:,} columns, which is the limit.")
    names: dict[str, str] = {}
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.replace("\ufeff", "").split()) or f"Column {position}"
        while name.casefold() in names:
            name = f"{name} (column {position})"
        names[name.casefold()] = name
    return tuple(names.values())


def sheet_of(
    name: str, lines: Callable[[], Lines], expected: frozenset[str], *, ragged: bool, about_rows: int
) -> list[TableSheet]:
    """One sheet, or none if it is empty. A `ragged` format leaves out the empty cells at the end of a line."""
    if not (sample := sample_of(lines())):
        return []
    top, header = find_header(sample, expected)
    # A spreadsheet's cell cannot slip into another column. In a delimited file, an extra cell means that one has.
    body = [cells for number, cells in sample if number >= top and (ragged or len(cells) == len(header))]
    used = sorted({place for cells in body for place, cell in enumerate(cells) if cell.strip()})
    width = used[-1] + 1
    columns = column_names((header + [""] * width)[:width])
    margin = columns[: used[0]]
    titles = [cell.strip() for cell in header[:width]]

    def rows() -> Iterator[Row | BadRow]:
        for line in lines():
            if isinstance(line, BadRow):
                yield line
                continue
            number, cells = line
            if number <= top or not any(map(str.strip, cells)):
                continue
            if cells[0] == header[0] and width > 1 and [cell.strip() for cell in cells[:width]] == titles:
                continue  # Joined exports repeat their header.
            if len(cells) != width:
                if _filled(cells[width:]) or (len(cells) < width and not ragged):
                    yield BadRow(number, f"The header has {width} columns, but this row has {len(cells)}.", name)
                    continue
                cells = (cells + [""] * width)[:width]
            yield Row(number, dict(zip(columns, cells, strict=True)), {}, name)

    return [TableSheet(name, columns[len(margin) :], rows, about_rows, len(margin))]


def as_shown(value: object) -> str:
    """A typed value as text. A date is ISO."""
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case dt.datetime():
            return value.date().isoformat() if value.time() == dt.time() else value.isoformat(" ")
        case float():
            return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value:.15g}"
    return str(value)
