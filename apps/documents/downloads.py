"""A document, or chosen pages, as a searchable PDF."""

import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.db.models import Sum
from django.db.models.functions import Length
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404

from chartsift.accounts import audit
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents import stored_files
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Document, Patient
from chartsift.errors import ConflictError, UserError
from chartsift.ocr.pages import ReadPage, WordBox
from chartsift.ocr.pdf.searchable import write_searchable_pdf
from chartsift.web import offload

PAGES_AT_ONCE = 50
LIGHT_CHARACTERS = 200_000
_PAGE_RANGE = re.compile(r"([0-9]{1,9})(-([0-9]{1,9})?)?")
_OF_DOCUMENT = re.compile(r"([0-9]{1,18}):(.*)")

ChosenPages = Sequence[tuple[Document, Sequence[int]]]


def searchable_pdf(member: Member, document_id: int, pages: Sequence[str] = ()) -> FileResponse:
    """`pages` are lists such as "1-3, 7". Without any, it has every page."""
    member.require(Right.BROWSE)
    document = get_object_or_404(Document.objects.visible_to(member), pk=document_id)
    if not pages:
        return _download(member, [(document, range(1, document.page_count + 1))], f"document-{document.pk}.pdf")
    return _download(member, [(document, page_numbers(pages, document))], f"document-{document.pk}-pages.pdf")


def patient_pdf(member: Member, patient_id: int, pages: Sequence[str]) -> FileResponse:
    """Each of `pages` is a document's id and a list, such as "12:1-3, 7". The documents keep their order."""
    member.require(Right.BROWSE)
    patient = get_object_or_404(Patient, project=member.project_id, pk=patient_id)
    lists = defaultdict(list)
    for chosen in pages:
        if not (found := _OF_DOCUMENT.fullmatch(chosen)):
            raise UserError("Give each document's id before its pages, as in 12:1-3.", field="pages")
        lists[int(found[1])].append(found[2])
    if not lists:
        raise UserError("Choose the pages to download first.", field="pages")
    documents = Document.objects.visible_to(member).filter(patient=patient).in_bulk(lists)
    if len(documents) < len(lists):
        raise Http404
    chosen_pages = [(documents[pk], page_numbers(typed, documents[pk])) for pk, typed in lists.items()]
    return _download(member, chosen_pages, f"patient-{patient.pk}-pages.pdf")


def page_numbers(lists: Sequence[str], document: Document) -> list[int]:
    """In the document's order, and each once. "9-" runs to the last page."""
    typed, numbers = re.sub(r"\s*(?:[-–—−]|\.\.|\bto\b)\s*", "-", ",".join(lists)), set[int]()
    for part in dict.fromkeys(re.findall(r"[^\s,;]+", typed)):
        if not (found := _PAGE_RANGE.fullmatch(part)):
            raise UserError("Write the pages as numbers and ranges, such as 1-3, 7.", field="pages")
        first, last = sorted((int(found[1]), int(found[3] or (document.page_count if found[2] else found[1]))))
        if first < 1 or last > document.page_count:
            problem = f"There is no page {last if first else 0}. The document ends at page {document.page_count}."
            raise UserError(problem, field="pages")
        numbers.update(range(first, last + 1))
    if not numbers:
        raise UserError("Choose the pages to download first.", field="pages")
    return sorted(numbers)


def _download(member: Member, chosen: ChosenPages, name: str) -> FileResponse:
    if any(document.state == Document.State.READING for document, _ in chosen):
        raise ConflictError("This document is still being read. Try again when it is ready.")
    for document, numbers in chosen:
        part = {"pages": list(numbers)} if len(numbers) < document.page_count else {}
        audit.record(member, "document.downloaded", document, patient=document.patient_id, **part)
    with NamedTemporaryFile(prefix="chartsift-pdf-") as file:
        if _is_small(chosen):
            _write(chosen, file.name)
        else:
            with offload.offload_slot():
                offload.offload(_write, chosen, file.name)
        out = os.fdopen(os.dup(file.fileno()), "rb")  # Stays readable after the file is unlinked.
    return FileResponse(out, as_attachment=True, filename=name)


def _is_small(chosen: ChosenPages) -> bool:
    if sum(len(numbers) for _, numbers in chosen) > PAGES_AT_ONCE:
        return False
    pages = (document.pages.filter(number__in=numbers) for document, numbers in chosen)
    return sum(one.aggregate(all=Sum(Length("reading__text"), default=0))["all"] for one in pages) <= LIGHT_CHARACTERS


def _write(chosen: ChosenPages, path: str) -> None:
    with Path(path).open("wb") as out:
        write_searchable_pdf((page for document, numbers in chosen for page in read_pages(document, numbers)), out)


def read_pages(document: Document, numbers: Sequence[int] = ()) -> Iterator[ReadPage]:
    """All of them by default. A page that could not be read says so, and the others keep their numbers."""
    numbers = numbers or range(1, document.page_count + 1)
    for start in range(0, len(numbers), PAGES_AT_ONCE):
        pages = document.pages.filter(number__in=numbers[start : start + PAGES_AT_ONCE])
        for page in pages.select_related("reading").order_by("number"):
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
