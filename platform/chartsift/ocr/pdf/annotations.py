"""What a PDF holds besides its pages' content: form values, review marks, comments and attached files."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.ocr.lines import Box, Line, RecognisedWord
from chartsift.ocr.pdf.characters import PageTransform

TYPED_FIELDS = raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX
TICKED_FIELDS = raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON
HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
PASSWORD_FIELD = 1 << 13
# The text of these describes them, or repeats that of another annotation.
NOT_COMMENTS = raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_POPUP
# These show their text on the page if they have an appearance, and OCR reads it there.
SHOW_THEIR_TEXT = raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK


@dataclass
class ReviewMarks:
    struck: list[Box] = field(default_factory=list)
    redacted: list[Box] = field(default_factory=list)  # marked for redaction, with the content still in the file
    lines: list[tuple[complex, complex]] = field(default_factory=list)  # those that PDFium does not draw
    has_comments: bool = False
    has_files: bool = False

    def drawn_on(self, image: np.ndarray) -> np.ndarray:
        for start, end in self.lines:
            cv2.line(image, (round(start.real), round(start.imag)), (round(end.real), round(end.imag)), (0, 0, 0), 2)
        for box in self.redacted:
            image[box.window(0)] = 0
        return image


def has_attached_files(document: pdfium.PdfDocument) -> bool:
    """A portfolio's documents are such files. Distiller's settings, which it attaches unasked, do not count."""
    names = (document.get_attachment(index).get_name() for index in range(document.count_attachments()))
    return any(not name.endswith(".joboptions") for name in names)


def read_review_marks(page: pdfium.PdfPage, place: PageTransform) -> ReviewMarks:
    marks = ReviewMarks()
    for annotation in _shown_annotations(page):
        kind, has_appearance = raw.FPDFAnnot_GetSubtype(annotation), raw.FPDFAnnot_HasKey(annotation, b"AP")
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            marks.struck += map(place, _areas(annotation))
        elif kind == raw.FPDF_ANNOT_REDACT:
            marks.redacted += map(place, _areas(annotation))
        elif not has_appearance and raw.FPDFAnnot_GetLine(annotation, a := raw.FS_POINTF(), b := raw.FS_POINTF()):
            marks.lines.append((place.point(complex(a.x, a.y)), place.point(complex(b.x, b.y))))
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
            marks.has_files = True
        elif kind not in NOT_COMMENTS and not (kind in SHOW_THEIR_TEXT and has_appearance):
            marks.has_comments |= bool(_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents").strip())
    return marks


def form_values(page: pdfium.PdfPage, place: PageTransform) -> Iterator[Line]:
    """What was typed, chosen or ticked. It is not part of the page's text, and some programs save no picture of it."""
    form = page.formenv
    for widget in _shown_annotations(page) if form else ():
        kind, value = raw.FPDFAnnot_GetFormFieldType(form, widget), ""
        if kind in TICKED_FIELDS:
            value = "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
        elif kind in TYPED_FIELDS and not raw.FPDFAnnot_GetFormFieldFlags(form, widget) & PASSWORD_FIELD:
            options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
            chosen = (option for option in options if raw.FPDFAnnot_IsOptionSelected(form, widget, option))
            labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, option) for option in chosen)
            value = labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        if words := value.split():
            box = place(_rectangle(widget))
            yield [RecognisedWord(word, box, 1.0) for word in words]


def _shown_annotations(page: pdfium.PdfPage) -> Iterator[Any]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if annotation := raw.FPDFPage_GetAnnot(page, index):
            try:
                if not raw.FPDFAnnot_GetFlags(annotation) & HIDDEN_FLAGS:
                    yield annotation
            finally:
                raw.FPDFPage_CloseAnnot(annotation)


def _rectangle(annotation: Any) -> Box:
    raw.FPDFAnnot_GetRect(annotation, rectangle := raw.FS_RECTF())
    return Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)


def _areas(annotation: Any) -> list[Box]:
    """One for each line of text that it marks."""
    areas: list[Box] = []
    quad = raw.FS_QUADPOINTSF()
    while raw.FPDFAnnot_GetAttachmentPoints(annotation, len(areas), quad):
        x, y = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        areas.append(Box(min(x), min(y), max(x), max(y)))
    return areas or [_rectangle(annotation)]


def _string(function: Callable[..., int], *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
