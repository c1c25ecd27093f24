"""Plain text, DOCX and RTF. The whole file is one page."""

from pathlib import Path

from chartsift.ocr.formats import PagedFile

RANK = 9


def matches(path: Path, head: bytes) -> bool:
    from chartsift.parsers.text_files import is_text_file

    return is_text_file(path)


def open_file(path: Path) -> PagedFile:
    from chartsift.parsers.text_files import read_text_file

    return PagedFile(1, lambda _: read_text_file(path), text=lambda encoding: read_text_file(path, encoding))
