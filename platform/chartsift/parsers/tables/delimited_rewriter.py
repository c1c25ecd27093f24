"""CSV and its like. A row that stays is copied as it was written."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chartsift.errors import UserError
from chartsift.parsers import decoding
from chartsift.parsers.erasure import FileErasure, open_like
from chartsift.parsers.rows import BadRow, Source
from chartsift.parsers.tables import delimited
from chartsift.parsers.tables.row_filter import Line, staying_lines


def cut_delimited(cut: FileErasure, source: Source, out: Path) -> None:
    separator, encoding = delimited.separator_of(source), decoding.codec_of(source.encoding)
    with open_like(source.path, encoding, out) as rest:
        if delimited.STATED_SEPARATOR.match(source.text):
            rest.write(source.text.splitlines(keepends=True)[0])
        for line in staying_lines(cut, "", _lines(source, separator), ragged=False):
            rest.write(_written_again(line, separator, encoding) if line.is_changed else line.written)


def _lines(source: Source, separator: str) -> Iterator[Line]:
    taken: list[str] = []
    lines = decoding.read_lines(source.path, source.encoding, exactly=True)
    for found in delimited.split(lines, separator, padded=delimited.is_padded(source, separator), taken=taken):
        written = taken[0] if isinstance(found, BadRow) and found.cause == delimited.BROKEN_QUOTES else "".join(taken)
        if not isinstance(found, BadRow) and decoding.clean(written) == written:
            yield Line(*found, written)
        else:
            number = found.line if isinstance(found, BadRow) else found[0]
            text = _in_own_encoding(written, decoding.codec_of(source.encoding)).rstrip("\r\n")
            yield Line(number, next(csv.reader([text], delimiter=separator)), written, is_whole=False)


def _in_own_encoding(written: str, encoding: str) -> str:
    with suppress(UserError, UnicodeError):
        if decoding.clean(written) != written:
            return decoding.clean(decoding.decode_marked(written.encode(encoding, "surrogateescape")))
    return decoding.clean(written)


def _written_again(line: Line, separator: str, encoding: str) -> str:
    csv.writer(row := io.StringIO(), delimiter=separator).writerow(line.values)
    ending: str = line.written[len(line.written.rstrip("\r\n")) :]
    return row.getvalue().removesuffix("\r\n").encode(encoding, "replace").decode(encoding) + ending
