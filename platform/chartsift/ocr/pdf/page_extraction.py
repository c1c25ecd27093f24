"""Some pages of a PDF as a new PDF.

Pages often share one list of every image and form in the file, so each is copied with only what it draws. A page that
draws something together with one that is left out, or whose copy looks different, is kept as a lossless picture.
"""

import io
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pypdf import PdfReader, PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, StreamObject

from chartsift.ocr import images
from chartsift.ocr.pages import UnreadableFileError

logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its warnings quote the file.

PICTURE_DPI, MAX_SIDE, COMPARED_SIDE = 300, 7200, 1000
PAGE_KEYS = {"/Type", "/MediaBox", "/CropBox", "/Rotate", "/UserUnit", "/Group", "/Resources", "/Contents", "/Annots"}
ANNOTATION_KEYS = {
    "/Type",
    "/Subtype",
    "/Rect",
    "/F",
    "/AP",
    "/AS",
    "/Contents",
    "/C",
    "/CA",
    "/QuadPoints",
    "/InkList",
}
NOT_DRAWN = ("/Metadata", "/PieceInfo", "/AF", "/Alternates", "/OPI", "/Ref", "/Parent")
# Fonts and colour spaces reveal nothing about a page, so pages may share them.
SHAREABLE_KEYS = ("/Font", "/ColorSpace", "/CS")
_NAME = re.compile(rb"/[^\s/\[\]<>(){}%]*")


def write_pdf(path: Path, numbers: list[int], out: Path) -> list[int]:
    old, new = pdfium.PdfDocument(path), pdfium.PdfDocument.new()
    old.init_forms()
    if old.formenv:
        raw.FPDF_SetFormFieldHighlightAlpha(old.formenv, 0)
    copies, places = None, dict[int, int]()
    with suppress(Exception):  # pypdf raises anything at all for a file that PDFium can still show.
        copies, places = _stripped_copies(path, len(old), numbers)
    alike = [n for n in numbers if copies and n in places and _render_the_same(old, n - 1, copies, places[n])]
    if copies and alike:
        new.import_pages(copies, [places[number] for number in alike])
    written: list[int] = []
    for number in numbers:
        with suppress(pdfium.PdfiumError, UnreadableFileError):
            if number not in alike:
                _add_as_image(old[number - 1], new, len(written))
            written.append(number)
    new.save(out)
    return written


def _stripped_copies(path: Path, count: int, numbers: list[int]) -> tuple[pdfium.PdfDocument | None, dict[int, int]]:
    """A PDF of the pages that share nothing with the omitted ones, and the index of each in it."""
    pages, writer = PdfReader(path).pages, PdfWriter()
    if len(pages) != count:
        return None, {}
    drawn = [_strip_page(page) for page in pages]
    left_out = set().union(*(drawn[index] for index in set(range(count)) - {number - 1 for number in numbers}))
    apart = [number for number in numbers if drawn[number - 1].isdisjoint(left_out)]
    for number in apart:
        writer.add_page(pages[number - 1])
    writer.write(content := io.BytesIO())
    return pdfium.PdfDocument(content.getvalue()), {number: index for index, number in enumerate(apart)}


def _strip_page(page: Any) -> set[int]:
    """Remove everything that the page does not draw, and return the ids of the streams that it draws."""
    notes = [note.get_object() for note in (page["/Annots"] if "/Annots" in page else ())]  # noqa: SIM401  It resolves.
    shown = [note for note in notes if note.get("/Subtype") not in ("/Link", "/Popup", "/FileAttachment")]
    page[NameObject("/Annots")] = ArrayObject(_only(note, ANNOTATION_KEYS) for note in shown)
    for key in set(page) - PAGE_KEYS:
        del page[key]
    content = page.get_contents()
    _keep_used(page, b"" if content is None else content.get_data())
    seen: dict[int, Any] = {}
    for key in set(page) - {"/Type"}:
        _strip(page[key], seen, set())
    return {address for address, one in seen.items() if isinstance(one, StreamObject) and _draws_content(one)}


def _draws_content(stream: Any) -> bool:
    """Programs that join files put the same `q` and `Q` around every page."""
    return "/Subtype" in stream or bool(stream.get_data().strip(b"qQ \r\n"))


def _only(entries: Any, keys: set[str]) -> DictionaryObject:
    return DictionaryObject({key: value for key, value in entries.items() if key in keys})


def _keep_used(holder: Any, content: bytes) -> None:
    if "/Resources" in holder:
        used = {NameObject.unnumber(name).decode(errors="replace") for name in _NAME.findall(content)}
        resources, kept = holder["/Resources"], DictionaryObject()
        for kind in resources:
            if isinstance(named := resources[kind], dict):
                kept[kind] = named if kind == "/ColorSpace" else _only(named, used)
        holder[NameObject("/Resources")] = kept


def _strip(value: Any, drawn: dict[int, Any], seen: set[int], is_harmless: bool = False) -> None:
    if id(value := value.get_object()) in seen or not isinstance(value, dict | list):
        return
    seen.add(id(value))
    if isinstance(value, list):
        for part in value:
            _strip(part, drawn, seen, is_harmless)
        return
    if value.get("/Type") in ("/Page", "/Pages", "/Catalog"):
        raise ValueError("It leads to another page.")
    if not is_harmless:
        drawn[id(value)] = value
    for key in NOT_DRAWN:
        value.pop(key, None)
    if "/Resources" in value:
        _keep_used(value, value.get_data() if isinstance(value, StreamObject) else b"")
    for key, part in value.items():
        _strip(part, drawn, seen, is_harmless or key in SHAREABLE_KEYS)


def _render_the_same(old: pdfium.PdfDocument, index: int, copies: pdfium.PdfDocument, place: int) -> bool:
    with suppress(pdfium.PdfiumError, UnreadableFileError):
        _largest_image_side(old[index])
        pages = old[index], copies[place]
        first, second = (page.render(COMPARED_SIDE / max(page.get_size())) for page in pages)
        return np.array_equal(first.to_numpy(), second.to_numpy())
    return False


def _largest_image_side(page: pdfium.PdfPage) -> int:
    """The longest side, in pixels, of any image on the page."""
    sizes = [item.get_px_size() for item in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    for size in sizes:
        images.check_size(*size)
    return max(map(max, sizes), default=0)


def _add_as_image(page: pdfium.PdfPage, new: pdfium.PdfDocument, index: int) -> None:
    width, height = page.get_size()
    side = min(MAX_SIDE, max(_largest_image_side(page), max(width, height) * PICTURE_DPI / 72))
    picture = pdfium.PdfImage.new(new)
    picture.set_bitmap(page.render((side - 0.01) / max(width, height)))
    picture.set_matrix(pdfium.PdfMatrix().scale(width, height))
    added = new.new_page(width, height, index)
    added.insert_obj(picture)
    added.gen_content()
