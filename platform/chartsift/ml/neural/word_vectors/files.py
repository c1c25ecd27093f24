"""Vectors from a file: word2vec's text and binary, fastText's .vec and GloVe, each plain or in gzip.

These formats hold no subwords, so each subword later gets the mean of the words that have it.
"""

import codecs
import gzip
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack
from functools import partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import numpy as np

from chartsift.errors import UserError
from chartsift.ml.neural.settings import StageCallback, ignore_stage
from chartsift.ml.neural.word_vectors.table import Matrix, WordVectors
from chartsift.ml.neural.word_vectors.words import WORD, fold

KEPT_WORDS = 50_000
MAX_WORDS = 5_000_000
MAX_DIMENSIONS = 1024
MAX_GIB = 16
_MAX_LINE_BYTES = 1 << 16
# word2vec cuts a word at about 100 bytes, even inside a character.
_MAX_WORD_BYTES = 90
_MAX_VALUE = 1e9
_PROGRESS_INTERVAL = 1000
_GZIP = b"\x1f\x8b"
_FORMATS = "Give word2vec's text or binary format, a fastText .vec file or a GloVe file, plain or in gzip."
_OTHER_FILES = {
    (b"PK\x03\x04",): "it is a zip archive. Unpack it, and give the file inside.",
    (b"\xba\x16\x4f\x2f",): "it is a fastText model. Give the .vec file that comes with it.",
    (b"\x80", b"\x93NUMPY"): "it holds Python objects. In gensim, write it with save_word2vec_format.",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is in UTF-16. Save it as UTF-8.",
}


class _UnreadableError(Exception):
    pass


def read_vectors(
    path: Path, wanted: Container[str] = (), commonest: int = KEPT_WORDS, on_stage: StageCallback = ignore_stage
) -> WordVectors:
    """The file's first words, which are its commonest, and any later ones that are `wanted`.

    Of words that differ only in case, the first counts.
    """
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            packed = file.peek(len(_GZIP)).startswith(_GZIP)
            plain, size = stack.enter_context(gzip.GzipFile(fileobj=file)) if packed else file, path.stat().st_size
            return _read(plain, wanted, commonest, lambda: on_stage("Reading word vectors", file.tell() / size))
    except _UnreadableError as error:
        cause = str(error)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        cause = "its gzip data are damaged or cut short. Download it again."
    except OSError as error:
        cause = f"{error.strerror}."
    raise UserError(f"The word vectors in {path.name} cannot be read: {cause}")


def _read(
    file: BufferedIOBase, wanted: Container[str], commonest: int, report_position: Callable[[], None]
) -> WordVectors:
    start = file.read(8)
    for marks, cause in _OTHER_FILES.items():
        if start.startswith(marks):
            raise _UnreadableError(cause)
    file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
    lines = _lines(file)
    number, first = next(lines, (0, b""))
    fields = first.split()
    promised, size = None, len(fields) - 1
    if len(fields) == 2 and all(field.isdigit() and len(field) < 20 for field in fields):
        promised, size = map(int, fields)
    elif size < 2 or not _is_number(fields[-1]):
        raise _UnreadableError(f"it does not start with two counts, or with a word and its numbers. {_FORMATS}")
    else:
        lines = chain([(number, first)], lines)
    if not 2 <= size <= MAX_DIMENSIONS:
        raise _UnreadableError(f"its words have {size:,} numbers each, and must have 2 to {MAX_DIMENSIONS:,}.")
    too_many = _UnreadableError(f"it has over {MAX_WORDS:,} words. Keep only its first ones.")
    if (promised or 0) > MAX_WORDS:
        raise too_many
    binary = promised is not None and _is_binary(file, size)
    kept: dict[str, Matrix] = {}
    count = 0
    for count, (number, written, values) in enumerate(_records(file, size) if binary else _fields(lines), 1):
        if count > MAX_WORDS:
            raise too_many
        if count % _PROGRESS_INTERVAL == 1:
            report_position()
        where = f"entry {number:,}" if binary else f"line {number:,}"
        word = _word(written, where)
        if word and word not in kept and (len(kept) < commonest or word in wanted):
            row = np.frombuffer(values, "<f4") if binary else _numbers(values, size, where)
            if row is not None:
                if not np.abs(row).max() < _MAX_VALUE:
                    raise _UnreadableError(f"{where} has a number that is infinite, far too large or not a number.")
                kept[word] = row.astype(np.float32)
    if promised not in (None, count):
        raise _UnreadableError(
            f"its first line promises {promised:,} words, but it has {count:,}. "
            "Download it again or, if you changed it, correct that line."
        )
    if not kept:
        raise _UnreadableError(f"it holds no words. {_FORMATS}")
    return WordVectors(list(kept), [], np.array(list(kept.values())))


def _lines(file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    read = 0
    for number, line in enumerate(iter(partial(file.readline, _MAX_LINE_BYTES), b""), 1):
        if len(line) == _MAX_LINE_BYTES or b"\r" in line.strip():
            raise _UnreadableError(f"line {number:,} is too long, or lines do not end with a line feed. {_FORMATS}")
        read = _within_limit(read + len(line))
        if number > 2 * MAX_WORDS:
            raise _UnreadableError(f"it has over {2 * MAX_WORDS:,} lines.")
        if line.strip():
            yield number, line


def _fields(lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes, bytes]]:
    for number, line in lines:
        word, *values = line.split(maxsplit=1)
        yield number, word, b"".join(values)


def _is_binary(file: BufferedIOBase, size: int) -> bool:
    """Whether the bytes after the first word, where its numbers stand, are other than printable."""
    start = file.tell()
    values = file.read(_MAX_LINE_BYTES).lstrip().partition(b" ")[2][: 4 * size]
    file.seek(start)
    line = values.partition(b"\n")[0]
    written_out = bool(line.split()) and all(map(_is_number, line.split()[:-1])) and len(line.split()) > 1
    return not written_out and any(byte > 126 or byte < 9 for byte in values)


def _records(file: BufferedIOBase, size: int) -> Iterator[tuple[int, bytes, bytes]]:
    """A word, a space and 32-bit numbers. Some writers add a line feed."""
    held, i, number, read = b"", 0, 0, 0
    while True:
        if len(held) - i < _MAX_LINE_BYTES:
            more = file.read(16 * _MAX_LINE_BYTES)
            held, i, read = held[i:] + more, 0, _within_limit(read + len(more))
        space = held.find(b" ", i, i + _MAX_LINE_BYTES // 2)
        end, number = space + 1 + 4 * size, number + 1
        if space < 0 or end > len(held):
            if held[i:].strip():
                raise _UnreadableError(f"it is damaged or cut short at entry {number:,}. Download it again.")
            return
        yield number, held[i:space].strip(), held[space + 1 : end]
        i = end


def _within_limit(read: int) -> int:
    if read > MAX_GIB << 30:
        raise _UnreadableError(f"it holds over {MAX_GIB} GiB. Keep only its first words.")
    return read


def _word(written: bytes, where: str) -> str:
    """Empty for an entry, such as New_York, that no word of a text can match."""
    if len(written) > _MAX_WORD_BYTES:
        return ""
    try:
        word = written.decode()
    except UnicodeDecodeError:
        raise _UnreadableError(f"the word of {where} is not in UTF-8. Save the file as UTF-8.") from None
    return fold(word) if WORD.fullmatch(word) else ""


def _numbers(values: bytes, size: int, where: str) -> Matrix | None:
    """None for an entry of several words, of which GloVe has a few."""
    fields = values.split()
    if len(fields) > size and not _is_number(fields[0]):
        return None
    if len(fields) != size:
        raise _UnreadableError(f"{where} has {len(fields):,} numbers after its word, where {size:,} belong.")
    try:
        return np.array(fields, float)
    except ValueError:
        raise _UnreadableError(f"{where} has something other than numbers, such as -0.25, after its word.") from None


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
