"""The characters that a PDF page draws, and where they lie in its rendered image."""

import cmath
import ctypes
import math
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.ocr.limits import MAX_PAGE_CHARACTERS
from chartsift.ocr.lines import Box
from chartsift.ocr.pages import UnreadableFileError
from chartsift.text import typography
from chartsift.text.typography import UNKNOWN

LINE_END_HYPHENS = {0x2: "-", 0xFFFE: "-", 0xAD: "-"}
MAX_HORIZONTAL_SLOPE = math.radians(5)  # text that slopes less than this is horizontal
UNICODE_IN_SYMBOL = "×÷¬©®µ·"  # PDFium has decoded these. As codes of the Symbol font they would be other signs.


@dataclass(frozen=True)
class PageTransform:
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
        return Box(*self.boxes(np.array([box]))[0].tolist())

    def point(self, point: complex) -> complex:
        return self.origin + self.vector(point)

    def vector(self, vector: complex) -> complex:
        return self.x * vector.real + self.y * vector.imag

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        corners = self.origin + self.x * boxes[:, 0::2] + self.y * boxes[:, 1::2]
        return np.column_stack([corners.real.min(1), corners.imag.min(1), corners.real.max(1), corners.imag.max(1)])


@dataclass(eq=False, slots=True)
class TextObject:
    """Characters that the page draws in one operation: in one font and size, on one baseline."""

    address: int
    font: int
    symbol_font: str  # its name, if it is one
    is_pale: bool
    origin: complex
    em: complex  # points along the baseline, and is as long as the font's size
    # The rest is in pixels. Positions are measured in the direction of the text, and baselines at right angles to it.
    size: float = 0
    direction: complex = 1
    baseline: float = 0

    @property
    def style(self) -> Hashable:
        return self.font, round(self.size), self.is_pale, self.direction

    @property
    def is_horizontal(self) -> bool:
        return abs(cmath.phase(self.direction)) < MAX_HORIZONTAL_SLOPE


class Glyph(NamedTuple):
    """A character in the PDF's own space."""

    text: str
    separator: str  # the white space before it: none, a space or a new line
    source: TextObject
    box: tuple[float, ...]  # as high as the line
    ink: tuple[float, ...]


@dataclass(eq=False, slots=True)
class Character:
    """A character in pixels. `start` and `end` are its positions along the baseline."""

    text: str
    separator: str
    source: TextObject
    box: Box
    ink: Sequence[float]
    start: float
    end: float
    has_ink: bool = False  # if only a tip of it shows
    is_visible: bool = False
    is_struck: bool = False


def address(pointer: Any) -> int:
    return ctypes.addressof(pointer.contents) if pointer else 0


def read_glyphs(page: pdfium.PdfPage) -> list[Glyph]:
    """All but invisible text, which is another program's guess at a scan.

    In a font with many meaningless characters, every character is UNKNOWN.
    """
    text_page = page.get_textpage()
    count, handle = text_page.count_chars(), text_page.raw
    if count > MAX_PAGE_CHARACTERS:
        raise UnreadableFileError(f"The page holds over {MAX_PAGE_CHARACTERS:,} characters, the limit.")
    loose, (left, right, bottom, top) = raw.FS_RECTF(), (ctypes.c_double() for _ in range(4))
    glyphs: list[Glyph] = []
    sources: dict[int, TextObject | None] = {}
    symbol_fonts: dict[int, str] = {}
    separator = "\n"
    for index in range(count):
        code = raw.FPDFText_GetUnicode(handle, index)
        letter = LINE_END_HYPHENS.get(code) or chr(min(code, 0x10FFFF))
        if letter.isspace() or code == 0xF020:
            separator = "\n" if letter in "\r\n" else separator or " "
            continue
        item = raw.FPDFText_GetTextObject(handle, index)
        if (key := address(item)) not in sources:
            sources[key] = _text_object(item, handle, index, symbol_fonts)
        if (source := sources[key]) and raw.FPDFText_GetLooseCharBox(handle, index, loose):
            if raw.FPDFText_HasUnicodeMapError(handle, index):
                # The number is then the font's own. That of an embedded font may be any glyph's.
                is_code = source.symbol_font and not raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(item))
                letter = typography.symbol_text(source.symbol_font, letter) if is_code else UNKNOWN
            elif source.symbol_font:
                letter = _symbol(source.symbol_font, letter)
            if unicodedata.category(letter) in ("Cc", "Co", "Cn"):
                letter = UNKNOWN
            raw.FPDFText_GetCharBox(handle, index, left, right, bottom, top)
            box = loose.left, loose.bottom, loose.right, loose.top
            ink = left.value, bottom.value, right.value, top.value
            glyphs.append(Glyph(letter, separator, source, box, ink))
            separator = ""
    text_page.close()
    every = Counter(glyph.source.font for glyph in glyphs)
    unmapped = Counter(glyph.source.font for glyph in glyphs if glyph.text == UNKNOWN)
    broken = {font for font in unmapped if unmapped[font] > 0.2 * every[font]}
    return [glyph._replace(text=UNKNOWN) if glyph.source.font in broken else glyph for glyph in glyphs]


def _text_object(item: Any, text_page: Any, index: int, symbol_fonts: dict[int, str]) -> TextObject | None:
    if raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
        return None
    matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    raw.FPDFText_GetCharOrigin(text_page, index, x, y)
    # PDFium's own angle would take slanted italics for turned text.
    along, area = complex(matrix.a, matrix.b), abs(matrix.a * matrix.d - matrix.b * matrix.c)
    if not area or not (size := raw.FPDFText_GetFontSize(text_page, index)):
        return None
    font = raw.FPDFTextObj_GetFont(item)
    if (key := address(font)) not in symbol_fonts:
        raw.FPDFFont_GetBaseFontName(font, buffer := ctypes.create_string_buffer(128), len(buffer))
        name = buffer.value.decode("latin-1")
        symbol_fonts[key] = name if typography.is_symbol_font(name) else ""
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    raw.FPDFPageObj_GetFillColor(item, red, green, blue, alpha)
    darkness = (1 - (red.value + green.value + blue.value) / 765) * alpha.value / 255
    em = size * along * area / abs(along) ** 2
    return TextObject(address(item), key, symbol_fonts[key], 0 < darkness < 0.45, complex(x.value, y.value), em)


def _symbol(font: str, letter: str) -> str:
    """PDFium gives some of a symbol font's signs in Unicode, and others as the font's codes."""
    if letter in UNICODE_IN_SYMBOL and "symbol" in font.lower():
        return letter
    if letter.isalpha() and letter > "\xff":  # decoded as if it were Windows' Western text
        letter = letter.encode("cp1252", "ignore").decode("latin-1") or letter
    return typography.symbol_text(font, letter)


def quarters_to_upright(glyphs: Sequence[Glyph], page: pdfium.PdfPage, fewest: int) -> int:
    """By the direction of most of the text, if there are at least `fewest` characters. Diagonal text has no say."""
    turns = Counter[int]()
    for source, count in Counter(glyph.source for glyph in glyphs if glyph.text != UNKNOWN).items():
        quarters = -cmath.phase(source.em) / (math.pi / 2)
        if abs(quarters - round(quarters)) < 0.1:
            turns[round(quarters) % 4] += count
    return -(turns.most_common(1)[0][0] + page.get_rotation() // 90) % 4 if turns.total() >= fewest else 0


def place_glyphs(glyphs: Sequence[Glyph], place: PageTransform) -> list[Character]:
    if not glyphs:
        return []
    for source in {glyph.source for glyph in glyphs}:
        source.size, angle = cmath.polar(place.vector(source.em))
        source.direction = cmath.rect(1, round(angle, 3))
        source.baseline = (place.point(source.origin) / source.direction).imag
    boxes, inks = place.boxes(np.array([one.box for one in glyphs])), place.boxes(np.array([one.ink for one in glyphs]))
    direction = np.array([glyph.source.direction for glyph in glyphs])
    left, top, right, bottom = boxes.T
    middle = ((left + right) * direction.real + (top + bottom) * direction.imag) / 2
    half = ((right - left) * abs(direction.real) + (bottom - top) * abs(direction.imag)) / 2
    places = zip(glyphs, boxes.tolist(), inks.tolist(), (middle - half).tolist(), (middle + half).tolist(), strict=True)
    return [Character(*glyph[:3], Box._make(box), ink, start, end) for glyph, box, ink, start, end in places]
