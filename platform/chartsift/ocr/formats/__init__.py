"""What a decoder returns. `detection` chooses the decoder for a file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL.Image import Image

from chartsift.ocr.lines import Line
from chartsift.parsers.parsed_text import ParsedText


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
    """An open file. `decode_page` decodes the page at an index from 0, to `ParsedText` if it has no pixels."""

    count: int
    decode_page: Callable[[int], DecodedPage | ParsedText]
    reopen_after: float = math.inf  # pages, for a decoder whose memory grows with each
    raw_image: Callable[[int], tuple[Image, tuple[float, float]]] | None = None
    """The unprocessed image of the page at an index, and its resolution in dpi."""
    header: dict[str, str] = field(default_factory=dict)
    """What a DICOM file says of its patient and its study, by keyword."""
    is_pdf: bool = False  # and not a PDF inside another format
