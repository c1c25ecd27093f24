"""A PDF page's own words and form values, where a reader of the page would see them.

Hidden text is left out. It is another program's guess at a scan, or something that was meant to be blacked out.
"""

import ctypes
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.apps.documents.reading.limits import MAX_PAGE_CHARACTERS
from chartsift.apps.documents.reading.lines import Box, FoundWord, Line, around, text_of
from chartsift.apps.documents.reading.pages import UnreadableFileError

MAX_SAMPLES = 6
TYPED_FIELDS = raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX
TICKED_FIELDS = raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON
UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
PASSWORD_FIELD = 1 << 13
LINE_END_HYPHENS = {0x2: "-", 0xFFFE: "-", 0xAD: "-"}


class Character(NamedTuple):
    text: str
    box: Box | None = None  # in the PDF's own space; None for a space or a line's end
    font: int = 0
    degrees: int = 0


@dataclass(frozen=True)
class Placing:
    """From the PDF's space to the rendered pixels."""

    origin: complex
    x: complex
    y: complex

    @classmethod
    def of(cls, page: pdfium.PdfPage, width: int, height: int, quarters: int) -> Self:
        convert, far = pdfium.PdfPosConv(page, (0, 0, width, height, quarters)), 10_000
        origin, x, y = (complex(*convert.to_bitmap(*point)) for point in ((0, 0), (far, 0), (0, far)))
        return cls(origin, (x - origin) / far, (y - origin) / far)

    def __call__(self, box: Box) -> Box:
        a, b = (self.origin + self.x * x + self.y * y for x, y in (box[:2], box[2:]))
        return Box(min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag))


def address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def read_characters(page: pdfium.PdfPage, covered: set[int]) -> list[Character]:
    """Those that are drawn and not covered by a scan. A font with many meaningless characters gives none."""
    text_page = page.get_textpage()
    count, handle, rectangle = text_page.count_chars(), text_page.raw, raw.FS_RECTF()
    if count > MAX_PAGE_CHARACTERS:
        raise UnreadableFileError(f"The page holds over {MAX_PAGE_CHARACTERS:,} characters, the limit.")
    characters: list[Character] = []
    styles: dict[int, tuple[int, int] | None] = {}
    for index in range(count):
        code = raw.FPDFText_GetUnicode(handle, index)
        letter = LINE_END_HYPHENS.get(code) or chr(min(code, 0x10FFFF))
        if letter.isspace():
            characters.append(Character("\n" if letter in "\r\n" else " "))
            continue
        item = raw.FPDFText_GetTextObject(handle, index)
        if (key := address(item)) not in styles:
            hidden = key in covered or raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            degrees = round(math.degrees(raw.FPDFText_GetCharAngle(handle, index)))
            styles[key] = None if hidden else (address(raw.FPDFTextObj_GetFont(item)), degrees)
        if (style := styles[key]) and raw.FPDFText_GetLooseCharBox(handle, index, rectangle):
            if unicodedata.category(letter) in ("Cc", "Co", "Cn") or raw.FPDFText_HasUnicodeMapError(handle, index):
                letter = "\ufffd"
            box = Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)
            characters.append(Character(letter, box, *style))
    text_page.close()
    every = Counter(character.font for character in characters)
    unmapped = Counter(character.font for character in characters if character.text == "\ufffd")
    return [one if unmapped[one.font] <= 0.2 * every[one.font] else Character("\n") for one in characters]


def quarters_to_upright(characters: Sequence[Character], page: pdfium.PdfPage) -> int:
    turns = Counter(round(character.degrees / 90) % 4 for character in characters if character.box)
    return -(turns.most_common(1)[0][0] + page.get_rotation() // 90) % 4 if turns.total() >= 20 else 0


def visible_lines(characters: Sequence[Character], place: Placing, grey: np.ndarray) -> tuple[list[Line], list[Line]]:
    """The lines, and the longest in each font, to be checked against the pixels."""
    lines: list[Line] = []
    longest: dict[int, Line] = {}
    for letters, starts_line in _words(characters):
        text = "".join(letter.text for letter in letters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        word = FoundWord(unicodedata.normalize("NFC", text), place(around(one.box for one in letters if one.box)), 1.0)
        if "\ufffd" in text or not _shows(word, grey):
            continue
        if starts_line or not lines or not _continues(lines[-1][-1].box, word.box):
            lines.append([])
        line, font = lines[-1], letters[0].font
        line.append(word)
        if word.box.width > word.box.height and len(text_of(line)) > len(text_of(longest.get(font, []))):
            longest[font] = line
    return lines, list({id(line): line for line in longest.values()}.values())[:MAX_SAMPLES]


def _words(characters: Sequence[Character]) -> Iterator[tuple[list[Character], bool]]:
    """Each word's characters, and whether it starts a line."""
    word: list[Character] = []
    starts_line = True
    for character in [*characters, Character("\n")]:
        last = word[-1].box if word else None
        # PDFium marks no end of line after a hyphen.
        if last and not (character.box and _touches(last, character.box)):
            yield word, starts_line
            word, starts_line = [], False
        if character.box:
            word.append(character)
        starts_line |= character.text == "\n"


def _touches(a: Box, b: Box) -> bool:
    gap = max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom)
    return gap < 0.8 * max(a.width, a.height, b.width, b.height)


def _continues(a: Box, b: Box) -> bool:
    overlap = min(a.bottom, b.bottom) - max(a.top, b.top)
    return overlap > 0.5 * min(a.height, b.height) and max(b.left - a.right, a.left - b.right) < max(a.height, b.height)


def _shows(word: FoundWord, grey: np.ndarray) -> bool:
    """False for a word that is off the page, in the paper's colour, or under a box."""
    box = word.box
    if any(character.isalnum() for character in word.text):  # only letters are sure to cross the middle
        box = Box(box.left + 1, box.top + 0.3 * box.height, box.right - 1, box.bottom - 0.3 * box.height)
    pixels = grey[box.window(0)]
    return bool(pixels.size) and int(pixels.max()) - int(pixels.min()) > 12


def form_values(page: pdfium.PdfPage, place: Placing) -> Iterator[Line]:
    """What was typed, chosen or ticked. It is not part of the page's text, and some programs save no picture of it."""
    form, rectangle = page.formenv, raw.FS_RECTF()
    for index in range(raw.FPDFPage_GetAnnotCount(page) if form else 0):
        field = raw.FPDFPage_GetAnnot(page, index)
        kind, value = raw.FPDFAnnot_GetFormFieldType(form, field), ""
        if kind in TICKED_FIELDS:
            value = "☒" if raw.FPDFAnnot_IsChecked(form, field) else "☐"
        elif kind in TYPED_FIELDS and not raw.FPDFAnnot_GetFormFieldFlags(form, field) & PASSWORD_FIELD:
            options = range(raw.FPDFAnnot_GetOptionCount(form, field))
            chosen = (option for option in options if raw.FPDFAnnot_IsOptionSelected(form, field, option))
            labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, field, option) for option in chosen)
            value = labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)
        shown = not raw.FPDFAnnot_GetFlags(field) & UNSEEN and raw.FPDFAnnot_GetRect(field, rectangle)
        raw.FPDFPage_CloseAnnot(field)
        if shown and (words := value.split()):
            box = place(Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top))
            yield [FoundWord(word, box, 1.0) for word in words]


def _string(function: Callable[..., int], *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
