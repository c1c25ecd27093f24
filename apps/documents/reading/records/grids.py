"""Lines of cells, from a delimited file or a spreadsheet, as rows under a header."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import median_low

from chartsift.apps.documents.reading.records.headers import KNOWN_KEYS, header_key
from chartsift.apps.documents.reading.records.rows import BadRow, Row, Sheet
from chartsift.errors import UserError

MAX_COLUMNS = 16_384
MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 100

Line = tuple[int, list[str]]
Lines = Iterator[Line | BadRow]


def sample_of(lines: Iterable[Line | BadRow]) -> list[Line]:
    written = (line for line in lines if isinstance(line, BadRow) or _filled(line[1]))
    return [line for line in islice(written, SAMPLE_ROWS) if not isinstance(line, BadRow)]


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def known_headers(cells: list[str], expected: frozenset[str]) -> int:
    keys = {header_key(cell) for cell in cells if len(cell) < 80 and not cell.rstrip().endswith(":")}
    return len(keys & (KNOWN_KEYS | expected))


def find_header(sample: list[Line], expected: frozenset[str]) -> Line:
    """The first line that is not a title. A title fills fewer cells than the rows do, or reads “Printed:, today”."""
    usual = median_low(_filled(cells) for _, cells in sample[len(sample) // 2 :])
    candidates = sample[: MAX_TITLE_ROWS + 1]
    wide = [
        (number, cells)
        for number, cells in candidates
        if _filled(cells) + (not cells[0].strip()) >= usual
        and _filled(cells) >= min(2, usual)
        and not (cells[0].rstrip().endswith(":") and not cells[-1].rstrip().endswith(":"))
        and not (cells[0].startswith("# ") and not known_headers(cells[1:], expected))
    ]
    first = wide[0] if wide else sample[0]
    named = max(candidates, key=lambda line: known_headers(line[1], expected))
    known = known_headers(named[1], expected)
    # One familiar word may be a title or a value, so it counts only for a line that is nearly as wide as the rows.
    is_surer = known > 1 or (known and named[0] < first[0] and _filled(named[1]) >= max(2, usual - 1))
    return named if is_surer else first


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
    name: str, lines: Callable[[], Lines], expected: frozenset[str], *, ragged: bool, start: Lines | None = None
) -> list[Sheet]:
    """One sheet, or none if it is empty. A `ragged` format leaves out the empty cells at the end of a line.

    `start` gives the first lines where the file is open already.
    """
    if not (sample := sample_of(start or lines())):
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
                    yield BadRow(number, f"The row has {len(cells)} cells, but the header has {width}.", name)
                    continue
                cells = (cells + [""] * width)[:width]
            yield Row(number, dict(zip(columns, cells, strict=True)), {}, name)

    return [Sheet(name, columns[len(margin) :], rows)]


_DIGIT_MASK = re.compile(r"0[0 -]*0")


def as_shown(value: object, number_format: str = "") -> str:
    """A typed value as text. A date is ISO, and a number keeps the zeros that its format shows."""
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case dt.datetime():
            return value.date().isoformat() if value.time() == dt.time() else value.isoformat(" ")
        case int() | float():
            return _number_as_shown(value, re.sub(r'["\\]', "", number_format.partition(";")[0]))
    return str(value)


def _number_as_shown(number: float, mask: str) -> str:
    if mask.endswith("%"):
        return f"{number * 100:.15g}%"
    if isinstance(number, float) and not (number.is_integer() and abs(number) < 1e16):
        return f"{number:.15g}"
    digits = str(int(number))
    if number < 0 or not _DIGIT_MASK.fullmatch(mask) or len(digits) > mask.count("0"):
        return digits
    padded = iter(digits.zfill(mask.count("0")))
    return "".join(next(padded) if mark == "0" else mark for mark in mask)
