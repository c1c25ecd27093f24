"""File formats, detected by content. Each module here is one format, and defines:

- `RANK`: lower ranks are tried first. A format that almost any bytes could match comes last.
- `matches(path, head) -> bool`, where `head` is the file's first bytes.
- `open_file(path) -> PagedFile`.
"""

import importlib
import math
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chartsift.ocr.lines import Line
from chartsift.ocr.pages import UnreadableFileError
from chartsift.parsers.parsed_text import ParsedText

if TYPE_CHECKING:
    from PIL.Image import Image

HEAD_BYTES = 1024


@dataclass(frozen=True)
class DecodedPage:
    """A decoded page: grey or RGB pixels, which are square, and any text that the file itself holds for them.

    `samples` are a few of `embedded_lines`. If the pixels there say something else, none of the lines is trusted.
    `overlays` are watermarks and turned text, which follow the page's text. `for_ocr` is the page in grey without them
    and without what is struck out.
    """

    pixels: np.ndarray
    embedded_lines: Sequence[Line] = ()
    samples: Sequence[Line] = ()
    not_read: tuple[str, ...] = ()
    overlays: Sequence[Line] = ()
    for_ocr: np.ndarray | None = None


@dataclass(frozen=True)
class PagedFile:
    """An open file. `decode_page` decodes the page at an index from 0, to a Text if it has no pixels."""

    count: int
    decode_page: Callable[[int], DecodedPage | ParsedText]
    reopen_after: float = math.inf  # pages, for a decoder whose memory grows with each
    raw_image: "Callable[[int], tuple[Image, tuple[float, float]]] | None" = None
    """The unprocessed image of the page at an index, and its resolution in dpi."""
    header: dict[str, str] = field(default_factory=dict)
    """What a DICOM file says of its patient and its study, by keyword."""
    text: Callable[[str], ParsedText] | None = None
    """The one page of a text file, read in a named encoding, or in its own if the name is empty."""


def open_file(path: Path) -> PagedFile:
    if path.exists() and not path.is_file():
        raise UnreadableFileError("This is a folder or a device, not a file.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise UnreadableFileError("The file is empty.")
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    for module in sorted(modules, key=lambda module: module.RANK):
        if module.matches(path, head):
            return module.open_file(path)
    raise UnreadableFileError(
        "This kind of file cannot be read as pages. Send a PDF, TIFF, JPEG, PNG, WebP, HEIC, DICOM, DOCX, RTF or text."
    )
