"""Opens a file with the decoder for its content. Its name is ignored."""

import re
from dataclasses import replace
from pathlib import Path

from chartsift.ocr.formats import PagedFile, image, tiff
from chartsift.ocr.pages import UnreadableFileError
from chartsift.parsers.dicom import is_dicom

HEAD_BYTES = 1024
PDF_HEADER = re.compile(rb"(?:^|[\r\n\0\xbf])\s*%PDF-\d")  # Mail and fax gateways put lines of their own before it.


def open_file(path: Path, encoding: str = "") -> PagedFile:
    """Large libraries are imported only for the files that need them. `encoding` is that of a text file."""
    if path.exists() and not path.is_file():
        raise UnreadableFileError("This is a folder or a device, not a file.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise UnreadableFileError("The file is empty.")
    if is_dicom(head):  # First, because its preamble may hold another format's signature.
        from chartsift.ocr.formats.dicom import open_dicom

        return open_dicom(path)
    if kind := image.image_format(head):
        return image.open_image(path, kind)
    if head.startswith(tiff.SIGNATURES):
        return tiff.open_tiff(path)
    if PDF_HEADER.search(head):
        from chartsift.ocr.pdf.rendering import open_pdf

        return replace(open_pdf(path), is_pdf=True)
    from chartsift.parsers.text_files import is_text_file, read_text_file

    if is_text_file(path):
        return PagedFile(1, lambda _: read_text_file(path, encoding))
    raise UnreadableFileError(
        "This kind of file cannot be read as pages. Send a PDF, TIFF, JPEG, PNG, WebP, HEIC, DICOM, DOCX, RTF or text."
    )
