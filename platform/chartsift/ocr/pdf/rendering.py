"""Renders a PDF's pages, each with the part of its text layer that can be trusted."""

import mmap
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.ocr import images
from chartsift.ocr.formats import DecodedPage, PagedFile
from chartsift.ocr.pages import UnreadableFileError
from chartsift.ocr.pdf import annotations, characters
from chartsift.ocr.pdf.strikethrough import find_struck
from chartsift.ocr.pdf.visibility import group_overprinted, remove_text, split_overlays
from chartsift.ocr.pdf.words import assemble_lines

OPEN_ERRORS = {
    raw.FPDF_ERR_PASSWORD: "The PDF is locked with a password. Open it, save a copy without one, and send that.",
    raw.FPDF_ERR_SECURITY: "The PDF is locked with a certificate or rights management. Send an unlocked copy.",
}
DAMAGED = "The PDF is damaged or cut short. Scan or send it again."
XFA = "The PDF is an XFA form, which only Adobe's programs can show. Print it to a new PDF there, and send that."

STRUCK = "Struck-out text was left out."
MAYBE_STRUCK = "A line runs through some text, which was kept. Check on the page whether it is struck out."
REDACTED = "What is marked for redaction was left out."
COMMENTS = "The PDF's comments were not read."
FILES = "The files attached to the PDF, or in its portfolio, were not read. Save them from it, and send them too."

# Pixels along a page's longer side. A scan keeps its own number within the range, and other pages get 200 dpi.
SCAN_SIDES, DEFAULT_SIDE = (1650, 2800), 2200


def open_pdf(file: Path | bytes) -> PagedFile:
    if _is_truncated(file):
        raise UnreadableFileError(DAMAGED)
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        raise UnreadableFileError(OPEN_ERRORS.get(error.err_code or 0, DAMAGED)) from None
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise UnreadableFileError(XFA)
    document.init_forms()
    if document.formenv:
        raw.FPDF_SetFormFieldHighlightAlpha(document.formenv, 0)

    def decode_page(index: int) -> DecodedPage:
        page = document[index]
        try:
            return _decode_page(page, index == 0 and annotations.has_attached_files(document))
        finally:
            page.close()

    # PDFium keeps every object that it has parsed until the document is closed.
    return PagedFile(len(document), decode_page, reopen_after=50)


def _is_truncated(file: Path | bytes) -> bool:
    """PDFium repairs such a file in silence, and shows the pages that it lost as blank."""
    if isinstance(file, bytes):
        return file.rfind(b"%%EOF") <= file.rfind(b" obj")
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        last_object = data.rfind(b" obj")
        return data.find(b"%%EOF", max(0, last_object)) < 0


def _decode_page(page: pdfium.PdfPage, has_files: bool) -> DecodedPage:
    objects, side, covered, has_images = _inspect_objects(page)
    glyphs = characters.read_glyphs(page)
    # A few words, such as a fax header, do not show which way a scan lies.
    uncovered = [glyph for glyph in glyphs if glyph.source.address not in covered]
    quarters = characters.quarters_to_upright(uncovered, page, fewest=20 if has_images else 1)
    scale = (side - 0.01) / max(page.get_size())  # the renderer rounds up
    pixels = _render(page, scale, quarters, keep_colour=True)
    place = characters.PageTransform.of(page, pixels.shape[1], pixels.shape[0], quarters)
    marks = annotations.read_review_marks(page, place)

    def render() -> np.ndarray:
        return marks.drawn_on(_render(page, scale, quarters, keep_colour=False))

    body, overlays = split_overlays(characters.place_glyphs(glyphs, place))
    copies = group_overprinted(objects, {glyph.source.address for glyph in glyphs})
    plain = remove_text(overlays, copies, images.to_grey(marks.drawn_on(pixels)), render)
    background = remove_text(body, copies, plain, render)
    struck, in_doubt = find_struck([*body, *overlays], background, marks.struck)
    lines, samples = assemble_lines(body, background)
    found = {
        STRUCK: struck,
        MAYBE_STRUCK: in_doubt,
        REDACTED: marks.redacted,
        COMMENTS: marks.has_comments,
        FILES: has_files or marks.has_files,
    }
    return DecodedPage(
        pixels,
        [*lines, *annotations.form_values(page, place)],
        samples,
        not_read=tuple(sentence for sentence, applies in found.items() if applies),
        overlays=assemble_lines(overlays, background)[0],
        for_ocr=images.erase_boxes(struck, plain),
    )


def _inspect_objects(page: pdfium.PdfPage) -> tuple[dict[int, Any], int, set[int], bool]:
    """The text objects by address, the pixels for the longer side, the text under a scan, and if there are images."""
    width, height = page.get_size()
    side, covered, has_images = DEFAULT_SIDE, set[int](), False
    texts: dict[int, Any] = {}
    for item in page.get_objects([raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_IMAGE]):
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            texts[characters.address(item.raw)] = item.raw
            continue
        has_images = True
        images.check_size(*item.get_px_size())
        left, bottom, right, top = item.get_bounds()
        if (right - left) * (top - bottom) > 0.6 * width * height:
            native = max(item.get_px_size()) * max(width, height) / max(right - left, top - bottom)
            side, covered = max(DEFAULT_SIDE if texts else 0, round(np.clip(native, *SCAN_SIDES))), set(texts)
    return texts, side, covered, has_images


def _render(page: pdfium.PdfPage, scale: float, quarters: int, *, keep_colour: bool) -> np.ndarray:
    bitmap = page.render(scale, rotation=90 * quarters, prefer_bgrx=True)
    drawn = bitmap.to_numpy()
    blue, green, red = (drawn[::5, ::5, channel] for channel in range(3))
    is_coloured = keep_colour and ((blue != green).any() or (green != red).any())
    pixels = cv2.cvtColor(drawn, cv2.COLOR_BGRA2RGB if is_coloured else cv2.COLOR_BGRA2GRAY)
    bitmap.close()
    return pixels
