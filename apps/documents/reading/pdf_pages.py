"""A PDF's pages as pixels, each with the text of its own that can be trusted."""

import mmap
from pathlib import Path

import cv2
import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.apps.documents.reading import images, pdf_text
from chartsift.apps.documents.reading.formats import Sheet, Source
from chartsift.apps.documents.reading.pages import UnreadableFileError

REFUSALS = {
    raw.FPDF_ERR_PASSWORD: "The PDF is locked with a password. Open it, save a copy without one, and send that.",
    raw.FPDF_ERR_SECURITY: "The PDF is locked with a certificate or rights management. Send an unlocked copy.",
}
DAMAGED = "The PDF is damaged or cut short. Scan or send it again."
XFA = "The PDF is an XFA form, which only Adobe's programs can show. Print it to a new PDF there, and send that."

# Pixels along a page's longer side. A scan keeps its own number within the range, and other pages get 200 dpi.
SCAN_SIDES, USUAL_SIDE = (1650, 2800), 2200


def open_pdf(file: Path | bytes) -> Source:
    if _is_cut_short(file):
        raise UnreadableFileError(DAMAGED)
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        raise UnreadableFileError(REFUSALS.get(error.err_code or 0, DAMAGED)) from None
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise UnreadableFileError(XFA)
    document.init_forms()
    if document.formenv:
        raw.FPDF_SetFormFieldHighlightAlpha(document.formenv, 0)

    def sheet(index: int) -> Sheet:
        page = document[index]
        try:
            return _sheet(page)
        finally:
            page.close()

    # PDFium keeps every object that it has parsed until the document is closed.
    return Source(len(document), sheet, reopen_after=50)


def _is_cut_short(file: Path | bytes) -> bool:
    """PDFium repairs such a file in silence, and shows the pages that it lost as blank."""
    if isinstance(file, bytes):
        return file.rfind(b"%%EOF") <= file.rfind(b" obj")
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last_object = data.rfind(b" obj")
        return data.find(b"%%EOF", max(0, last_object)) < 0


def _sheet(page: pdfium.PdfPage) -> Sheet:
    width, height = page.get_size()
    side, covered = USUAL_SIDE, set[int]()
    texts: set[int] = set()
    for item in page.get_objects([raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_IMAGE]):
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            texts.add(pdf_text.address(item.raw))
            continue
        images.check_size(*item.get_px_size())
        left, bottom, right, top = item.get_bounds()
        if (right - left) * (top - bottom) > 0.6 * width * height:
            native = max(item.get_px_size()) * max(width, height) / max(right - left, top - bottom)
            side, covered = max(USUAL_SIDE if texts else 0, round(np.clip(native, *SCAN_SIDES))), set(texts)

    scale = (side - 0.01) / max(width, height)  # the renderer rounds up
    characters = pdf_text.read_characters(page, covered)
    quarters = pdf_text.quarters_to_upright(characters, page)
    bitmap = page.render(scale, rotation=90 * quarters, prefer_bgrx=True)
    drawn = bitmap.to_numpy()
    is_grey = not np.ptp(drawn[::5, ::5, :3], axis=2).any()
    pixels = cv2.cvtColor(drawn, cv2.COLOR_BGRA2GRAY if is_grey else cv2.COLOR_BGRA2RGB)
    place = pdf_text.Placing.of(page, bitmap.width, bitmap.height, quarters)
    bitmap.close()
    grey = images.to_grey(pixels)
    lines, samples = pdf_text.visible_lines(characters, place, grey)
    return Sheet(pixels, [*lines, *pdf_text.form_values(page, place)], samples)
