"""PDF."""

from pathlib import Path

from chartsift.apps.documents.reading.formats import Source

RANK = 2


def claims(path: Path, head: bytes) -> bool:
    return b"%PDF-" in head


def open_source(path: Path) -> Source:
    from chartsift.apps.documents.reading.pdf_pages import open_pdf

    return open_pdf(path)
