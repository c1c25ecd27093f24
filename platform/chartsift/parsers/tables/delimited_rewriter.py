"""Rewrites CSV and other delimited files. A row without mentions is copied exactly."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chartsift.errors import UserError
from chartsift.parsers import decoding
from chartsift.parsers.erasure import FileErasure, open_like
from chartsift.parsers.rows import BadRow, InputFile
from chartsift.parsers.tables import delimited
from chartsift.parsers.tables.row_filter import TableLine, kept_lines


def rewrite_delimited(erasure: FileErasure, source: InputFile, out: Path) -> None:
    separator, encoding = delimited.separator_of(source), decoding.codec_of(source.encoding)
    with open_like(source.path, encoding, out) as output:
        if delimited.STATED_SEPARATOR.match(source.text):
            output.write(source.text.splitlines(keepends=True)[0])
        for line in kept_lines(erasure, "", _lines(source, separator), ragged=False):
            output.write(_serialised(line, separator, encoding) if line.is_changed else line.written)


def _lines(source: InputFile, separator: str) -> Iterator[TableLine]:
    raw_lines: list[str] = []
    lines = decoding.read_lines(source.path, source.encoding, exactly=True)
    for found in delimited.split(lines, separator, padded=delimited.is_padded(source, separator), taken=raw_lines):
        has_open_quote = isinstance(found, BadRow) and found.cause == delimited.BROKEN_QUOTES
        written = raw_lines[0] if has_open_quote else "".join(raw_lines)
        if not isinstance(found, BadRow) and decoding.clean(written) == written:
            yield TableLine(*found, written)
        else:
            number = found.line if isinstance(found, BadRow) else found[0]
            text = _in_own_encoding(written, decoding.codec_of(source.encoding)).rstrip("\r\n")
            yield TableLine(number, next(csv.reader([text], delimiter=separator)), written, is_whole=False)


def _in_own_encoding(written: str, encoding: str) -> str:
    with suppress(UserError, UnicodeError):
        if decoding.clean(written) != written:
            return decoding.clean(decoding.decode_marked(written.encode(encoding, "surrogateescape")))
    return decoding.clean(written)


def _serialised(line: TableLine, separator: str, encoding: str) -> str:
    csv.writer(row := io.StringIO(), delimiter=separator).writerow(line.values)
    ending: str = line.written[len(line.written.rstrip("\r\n")) :]
    return row.getvalue().removesuffix("\r\n").encode(encoding, "replace").decode(encoding) + ending
