"""A document as a searchable PDF."""

import mimetypes
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.db.models import Sum
from django.db.models.functions import Length
from django.http import FileResponse
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import stored_files
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document
from chartsift.errors import ConflictError
from chartsift.ocr.pages import ReadPage, WordBox
from chartsift.ocr.pdf.searchable import write_searchable_pdf
from chartsift.web import offload

PAGES_AT_ONCE = 50
LIGHT_CHARACTERS = 200_000


def searchable_pdf(member: Member, document_id: int) -> FileResponse:
    member.require(Right.BROWSE)
    document = get_object_or_404(Document.objects.visible_to(member), pk=document_id)
    if document.state == Document.State.READING:
        raise ConflictError("This document is still being read. Try again when it is ready.")
    audit.record(member, "document.downloaded", document, patient=document.patient_id)
    with NamedTemporaryFile(prefix="chartsift-pdf-") as file:
        if _is_small(document):
            _write(document, file.name)
        else:
            with offload.offload_slot():
                offload.offload(_write, document, file.name)
        out = os.fdopen(os.dup(file.fileno()), "rb")  # Stays readable after the file is unlinked.
    return FileResponse(out, as_attachment=True, filename=f"document-{document.pk}.pdf")


def _is_small(document: Document) -> bool:
    if document.page_count > PAGES_AT_ONCE:
        return False
    return bool(document.pages.aggregate(all=Sum(Length("reading__text"), default=0))["all"] <= LIGHT_CHARACTERS)


def _write(document: Document, path: str) -> None:
    with Path(path).open("wb") as out:
        write_searchable_pdf(read_pages(document), out)


def read_pages(document: Document) -> Iterator[ReadPage]:
    """A page that could not be read says so, and the others keep their numbers."""
    for start in range(0, document.page_count, PAGES_AT_ONCE):
        for page in document.pages.select_related("reading").order_by("number")[start : start + PAGES_AT_ONCE]:
            if page.reading is None:
                yield ReadPage(page.number, f"Page {page.number} could not be read. {page.error}")
            elif not page.image:
                yield ReadPage(page.number, page.reading.text)
            else:
                with page.image.open("rb") as file:
                    image, media_type = file.read(), mimetypes.guess_type(page.image.name)[0] or ""
                words = tuple(WordBox(*word) for word in page.reading.words)
                yield ReadPage(page.number, page.reading.text, words, image, media_type, page.width, page.height)


def original_file(member: Member, upload_id: int) -> FileResponse:
    member.require(Right.MANAGE)
    upload = uploads.find(member, upload_id)
    if not upload.file:
        raise ConflictError(stored_files.ERASED)
    audit.record(member, "upload.downloaded", upload)
    name = upload.name.rpartition("/")[2]
    # Always a download: uploaded HTML shown inline would run with the manager's session.
    return FileResponse(
        upload.file.open("rb"), as_attachment=True, filename=name, content_type="application/octet-stream"
    )
