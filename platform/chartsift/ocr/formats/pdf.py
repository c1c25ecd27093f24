"""PDF."""

import re
from pathlib import Path

from chartsift.ocr.formats import PagedFile

RANK = 2


def matches(path: Path, head: bytes) -> bool:
    # Mail and fax gateways put lines of their own before the header.
    return re.search(rb"(?:^|[\r\n\0\xbf])\s*%PDF-\d", head) is not None


def open_file(path: Path) -> PagedFile:
    from chartsift.ocr.pdf.rendering import open_pdf

    return open_pdf(path)
