"""CSV, TSV and other delimited text: the format of a table that no other parser recognises."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator

from chartsift.errors import UserError
from chartsift.parsers.decoding import MAX_LINE_CHARACTERS, UNDECODED, read_lines
from chartsift.parsers.rows import BadRow, InputFile, TableSheet
from chartsift.parsers.tables import grids
from chartsift.parsers.text_files import is_plain_text

SEPARATORS = "\t|;,\x1f^~"
MAX_REREAD_LINES = 5_000_000
STATED_SEPARATOR = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)
UNDECODED_ROW = "Some characters are not valid in the file's encoding. Choose another, or save the file as UTF-8."
BROKEN_QUOTES = "A quotation mark is not closed, or one inside a cell is not doubled."
_QUOTED = re.compile('"[^"]*"')
_ANY_SEPARATOR = re.compile(f"[{re.escape(SEPARATORS)}]")

csv.field_size_limit(MAX_LINE_CHARACTERS)


def sheets(source: InputFile) -> list[TableSheet]:
    if source.head and not source.chosen_encoding and not is_plain_text(source):
        raise UserError(f"{source.name} is not a table. Save it as CSV, Excel, JSON Lines or Parquet.")
    separator, encoding = separator_of(source), source.encoding
    padded = is_padded(source, separator)

    def lines() -> grids.Lines:
        return split(read_lines(source.path, encoding), separator, padded=padded)

    in_head = sum(1 for _ in split(io.StringIO(source.text, newline=""), separator))
    return grids.sheet_of("", lines, source.expected, ragged=False, about_rows=source.in_whole_file(in_head))


def is_padded(source: InputFile, separator: str) -> bool:
    """Whether a space follows every separator in the header. Such spaces are not part of the cells."""
    sample = sample_with(source, separator)
    header = grids.find_header(sample, source.expected)[1] if sample else []
    return len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])


def separator_of(source: InputFile) -> str:
    """The one that most lines hold outside quotes. If a line has familiar headers, it must be one of that line's."""
    if stated := STATED_SEPARATOR.match(source.text):
        return stated[1]
    text = _QUOTED.sub(lambda cell: re.sub(r"\W", "", cell[0]), source.text)
    lines = re.split(r"[\r\n]+", text)[: grids.SAMPLE_ROWS]
    known = [grids.known_headers(_ANY_SEPARATOR.split(line), source.expected) for line in lines]
    top = known.index(max(known))
    marks = [mark for mark in SEPARATORS if mark in (lines[top] if known[top] else text)] or [","]
    return max(marks, key=lambda mark: sum(mark in line for line in lines[top:]))


def sample_with(source: InputFile, separator: str) -> list[grids.Line]:
    return grids.sample_of(split(io.StringIO(source.text, newline=""), separator))


def split(lines: Iterator[str], separator: str, *, padded: bool = False, taken: list[str] | None = None) -> grids.Lines:
    """Each row with its first line's number. An unclosed quote fails only its own row.

    While a row is yielded, `taken` holds its source lines.
    """
    taken = [] if taken is None else taken
    returned: deque[str] = deque()

    def feed() -> Iterator[str]:
        size = 0
        while line := returned.popleft() if returned else next(lines, ""):
            size = size + len(line) if taken else 0
            taken.append(line)
            if size > MAX_LINE_CHARACTERS:
                return
            yield line

    number, reread = 1, 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=padded):
                if UNDECODED in "".join(cells):
                    yield BadRow(number, UNDECODED_ROW)
                elif number > 1 or not STATED_SEPARATOR.match(taken[0]):
                    yield number, cells
                number += len(taken)
                taken.clear()
            if not taken:
                return
        except csv.Error:
            pass
        if len(taken) == 1 and separator not in ",;" and UNDECODED not in taken[0]:
            # Exports with tabs or bars seldom quote their cells, so a quotation mark is just text.
            yield number, taken[0].rstrip("\r\n").split(separator)
        else:
            yield BadRow(number, BROKEN_QUOTES)
        if (reread := reread + len(taken) - 1) > MAX_REREAD_LINES:
            raise UserError(f"Too many quotation marks are not closed, up to line {number}. Export the table again.")
        returned.extendleft(reversed(taken[1:]))
        taken.clear()
        number += 1
