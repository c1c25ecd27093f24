"""Bytes to characters, for every reader of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

import chardet

from chartsift.errors import UserError
from chartsift.parsers.gzip_files import open_bytes

MAX_LINE_CHARACTERS = 64_000_000
SAMPLE_BYTES = 65_536
# A few accented letters are weak evidence, so the commonest encodings get this much extra confidence.
PRIOR = {"Windows-1252": 0.048, "CP949": 0.05}
# No valid text holds a lone surrogate, so one marks the place where bytes could not be decoded.
UNDECODED = "\udcff"
codecs.register_error("chartsift.mark", lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end))

_DETECTED = (
    *("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp949", "cp932", "euc-jp", "gb18030", "big5"),
    *(f"cp{page}" for page in range(1250, 1258)),
)
_GUESSED = "The encoding was guessed to be {}. If accented or non-Latin letters look wrong, choose another."
# What another code page's letters become in Windows-1252, as in £ukasz and Wa³êsa. Shift JIS gives ƒ, ˆ, ˜ and ‚.
_SIGN_IN_WORD = re.compile(
    r"[£¥¦¨©ª¯±³¹¤¬¶‚ƒˆ˜‰][a-zà-ÿ]{3}|[a-z]{2}[£¥¦¨¯±³¹¾¿¤¬¶¡‚ƒˆ˜‰][a-zà-ÿ]|[a-z][ŒŠŸŽ]|[ƒˆ˜‚][A-Za-z]"
)
# Control characters stay in a phrase, so that the detector can recognise binary data.
_PHRASE = re.compile(rb"[ 0-\xff\x01-\x08\x0e-\x19]+")
_BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARATION = re.compile(rb"""(?is)\s*(?=<).{0,4096}?<(?:meta|\?xml)[^<>]{0,200}(?:charset|encoding)=["']?([\w-]+)""")
# Windows programs give these names to their own larger encodings.
_SUPERSETS = {"iso8859-1": "cp1252", "iso8859-9": "cp1254", "euc_kr": "cp949", "shift_jis": "cp932", "gb2312": "gbk"}
_SURROGATE = re.compile("[\ud800-\udfff]")


def clean(text: str) -> str:
    """The text without what PostgreSQL cannot store: NUL is dropped and a lone surrogate becomes U+FFFD."""
    if "\0" in text:
        text = text.replace("\0", "")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Encoding(NamedTuple):
    """`name` is empty for binary data. `warnings` says so if it is a guess that may well be wrong."""

    name: str
    warnings: tuple[str, ...] = ()


def stated_encoding(data: bytes, named: str | None = None) -> str | None:
    """By the byte order mark, else the name given, else an HTML or XML declaration."""
    if stated := next((encoding for mark, encoding in _BOMS.items() if data.startswith(mark)), named):
        return stated
    with suppress(UserError):
        # A declaration that can be read as ASCII is wrong if it says UTF-16.
        if (declared := _DECLARATION.match(data)) and not is_wide(declared[1].decode()):
            return declared[1].decode()
    return None


def encoding_of(data: bytes, named: str | None = None) -> Encoding:
    if stated := stated_encoding(data, named):
        return Encoding(stated)
    if not may_be_wide(data):
        phrases = [phrase for phrase in _PHRASE.findall(data) if not phrase.isascii()]
        words = (word for phrase in phrases for word in phrase.split() if not word.isascii())
        broken = [UNDECODED in word.decode(errors="chartsift.mark") for word in words]
        if not broken or 2 * sum(broken) < len(broken):
            return Encoding("utf-8")  # Even with a few broken words, which the readers report.
        # ASCII and repeated phrases would dilute the evidence.
        data = b" ".join(dict.fromkeys(phrases))
    return _detected(data[: 2 * SAMPLE_BYTES])


def _detected(data: bytes) -> Encoding:
    guesses = chardet.detect_all(data, ignore_threshold=True, include_encodings=_DETECTED, prefer_superset=True)
    confidence = {guess["encoding"] or "": guess["confidence"] for guess in reversed(guesses)}
    name = max(confidence, key=lambda name: confidence[name] + PRIOR.get(name, 0))
    if not name or is_wide(name):
        return Encoding(name)
    text = data.decode(name, "replace")
    rivals = (confidence[other] for other in confidence if other and data.decode(other, "replace") != text)
    lead = confidence[name] - max(rivals, default=0)
    is_sure = lead > (-0.01 if name in PRIOR else 0.1) and not _SIGN_IN_WORD.search(text)
    return Encoding(name, () if is_sure else (_GUESSED.format(name),))


def may_be_wide(data: bytes) -> bool:
    """Whether it has as many NUL bytes as UTF-16 or UTF-32."""
    return (written := data.rstrip(b"\0")).count(0) * 5 > len(written)


def codec_of(encoding: str) -> str:
    """Python's name for an encoding that a file or a person named."""
    try:
        "a".encode(name := codecs.lookup(encoding).name).decode(name, "chartsift.mark")
    except (LookupError, ValueError) as error:
        raise UserError(f"The encoding “{encoding}” is not known.") from error
    return _SUPERSETS.get(name, name)


def decode_marked(data: bytes, encoding: str | None = None) -> str:
    """Bytes that do not decode become UNDECODED, which `clean` turns into U+FFFD."""
    if not (encoding := encoding_of(data, encoding).name):
        raise UserError("It holds binary data, not text.")
    return data.decode(codec_of(encoding), "chartsift.mark").removeprefix("\ufeff")


def decode(data: bytes, encoding: str | None = None) -> str:
    """Raises UserError if any byte does not decode."""
    if UNDECODED in (text := decode_marked(data, encoding)):
        raise UserError(f"Some characters are not valid {encoding_of(data, encoding).name}. Save it as UTF-8.")
    return clean(text)


@contextmanager
def open_text(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[IO[str]]:
    """Line endings stay as they are. Bytes that do not decode become UNDECODED, unless read `exactly`, for a copy."""
    errors = "surrogateescape" if exactly and not is_wide(encoding) else "chartsift.mark"
    with open_bytes(path) as file, io.TextIOWrapper(file, codec_of(encoding), errors, newline="") as text:
        try:
            yield text
        except UnicodeError as error:  # UTF-16 and UTF-32 need a byte order mark.
            raise UserError(f"The file is not in the encoding {encoding}. Choose another.") from error


def is_wide(encoding: str) -> bool:
    return codec_of(encoding).startswith(("utf-16", "utf-32"))


def read_lines(path: Path, encoding: str, *, exactly: bool = False) -> Iterator[str]:
    """The lines with their own endings, and without NUL."""
    with open_text(path, encoding, exactly=exactly) as text:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise UserError(f"A line has more than {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
            if "\0" not in line or (line := line.replace("\0", "")):
                yield line
