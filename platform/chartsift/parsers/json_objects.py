"""JSON objects, from JSON Lines or an array, and any other named values as rows."""

import json
import re
from collections.abc import Iterator
from typing import Any, Self

from chartsift.parsers.decoding import MAX_LINE_CHARACTERS, SAMPLE_BYTES, UNDECODED, clean, open_text, read_lines
from chartsift.parsers.rows import BadRow, InputFile, Row
from chartsift.parsers.tables.grids import as_shown

Object = tuple[int, dict[str, Any]] | BadRow

_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_OBJECT_ON_ONE_LINE = re.compile(r"^\{.*\}[ \t]*$", re.MULTILINE)
_OTHER_ENCODING = "It is in another encoding than the rest. Save the file as UTF-8."


class _Number(float):
    """Remembers how it was written, as the code 250.10 is not 250.1."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number


_DECODER = json.JSONDecoder(parse_float=_Number, strict=False)


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', text))


def read_objects(source: InputFile) -> Iterator[Object]:
    """Each object with the line that it starts on."""
    return (found for found, _ in read_as_written(source))


def read_as_written(source: InputFile, *, exactly: bool = False) -> Iterator[tuple[Object, str]]:
    text = source.text.lstrip().replace("\r", "\n")
    is_spread = text.startswith("[") or (
        re.match(r"\{\s*\n|.*[,\[{]\s*\n", text) and not _OBJECT_ON_ONE_LINE.search(text)
    )
    return (_spread_objects if is_spread else _line_objects)(source, exactly)


def from_json(text: str) -> Any:
    return _DECODER.decode(text)


def as_json(value: Any) -> str:
    """Its numbers are spelled as they were read."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(key)}: {as_json(part)}' for key, part in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    return value.written if isinstance(value, _Number) else json.dumps(value)


def _checked(line: int, value: object, written: str) -> Object:
    if UNDECODED in written:
        return BadRow(line, _OTHER_ENCODING)
    return (line, value) if isinstance(value, dict) else BadRow(line, "It is not a JSON object with named values.")


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"It is not valid JSON ({error.msg.removesuffix(' at')})."
    return "The JSON is nested too deeply, or holds a number that is too long."


def _line_objects(source: InputFile, exactly: bool) -> Iterator[tuple[Object, str]]:
    for number, line in enumerate(read_lines(source.path, source.encoding, exactly=exactly), 1):
        if line := line.strip().removeprefix("\ufeff"):
            try:
                yield _checked(number, _DECODER.decode(line), line), line
            except (ValueError, RecursionError) as error:
                yield BadRow(number, _cause(error)), line


def _spread_objects(source: InputFile, exactly: bool) -> Iterator[tuple[Object, str]]:
    """An array or indented objects, holding only one object in memory at a time."""
    with open_text(source.path, source.encoding, exactly=exactly) as file:
        text, place, line, closed = "", 0, 1, True
        while True:
            gap = between[0] if (between := _BETWEEN_VALUES.match(text, place)) else ""
            place, line = place + len(gap), line + gap.count("\n")
            closed = gap.rfind("]") > gap.rfind("[") if "[" in gap or "]" in gap else closed
            try:
                value, end = _DECODER.raw_decode(text, place)
            except (ValueError, RecursionError) as error:
                rest = text[place:]
                if len(rest) > MAX_LINE_CHARACTERS:
                    cause = f"The JSON is broken, or one object has over {MAX_LINE_CHARACTERS:,} characters."
                elif more := file.read(max(SAMPLE_BYTES, len(rest))):
                    text, place = rest + more.replace("\0", ""), 0
                    continue
                elif rest:
                    cause = _cause(error)
                    line += rest.count("\n", 0, max(0, getattr(error, "pos", 0) - place))
                elif closed:
                    return
                else:
                    cause = "The JSON array is cut short."
                yield BadRow(line, f"{cause} Nothing after it was read."), rest
                return
            yield _checked(line, value, written := text[place:end]), written
            place, line = end, line + text.count("\n", place, end)


def row_of(line: int, values: dict[str, Any]) -> Row:
    row = Row(line, {})
    for key, value in values.items():
        column = clean(key).strip() or "Unnamed"
        if isinstance(value, str):
            row.cells[column] = clean(value)
        elif isinstance(value, list | dict):
            row.nested[column] = value
            row.cells[column] = clean(json.dumps(value, ensure_ascii=False, default=as_shown))
        elif isinstance(value, _Number):
            row.cells[column] = value.written
        else:
            row.cells[column] = "" if value != value else as_shown(value)  # NaN is how data frames write a gap.
    return row
