"""A PDF of read pages: each page's image, with its words laid invisibly over it.

PDF libraries hold a document in memory until it is saved. This writes each page as it comes.
"""

import io
import itertools
import re
import struct
import textwrap
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from chartsift.ocr.pages import ReadPage
from chartsift.text.tables import find_tables

PAGE_WIDTH, PAGE_HEIGHT, MARGIN = 595, 842, 54  # A4, in points
TYPE_SIZE, LEADING, COLUMNS = 9, 12, 90
COURIER_WIDTH = 0.6
CATALOG, PAGE_TREE, FONTS = 1, 2, 3
COLUMN_RULE = " | "
# No font to hand has these, and the outline that stands for a missing letter would look like an unticked box.
MARKS = str.maketrans({"☐": "[ ]"} | dict.fromkeys("☑☒✓✔", "[X]") | dict.fromkeys("✗✘", "X"))
# Fonts that every viewer supplies. The Korean one also has Greek, Cyrillic, kana and mathematical signs.
COURIER = "<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding>>"
KOREAN = (
    "<</Type/Font/Subtype/Type0/BaseFont/HYGoThic-Medium/Encoding/UniKS-UCS2-H/DescendantFonts[<</Type/Font"
    "/Subtype/CIDFontType0/BaseFont/HYGoThic-Medium/CIDSystemInfo<</Registry(Adobe)/Ordering(Korea1)/Supplement 1>>"
    "/DW 1000/FontDescriptor<</Type/FontDescriptor/FontName/HYGoThic-Medium/Flags 6/FontBBox[-6 -145 1003 880]"
    "/ItalicAngle 0/Ascent 880/Descent -120/CapHeight 880/StemV 93>>>>]>>"
)


def write_searchable_pdf(pages: Iterable[ReadPage], out: BinaryIO) -> None:
    """`out` need not be seekable. A page without an image is typeset, on as many sheets as it takes."""
    pdf = _PdfWriter(out)
    for page in pages:
        if page.image:
            pdf.add_scan(page, page.image)
        else:
            pdf.add_text(page.text)
    pdf.finish()


class _PdfWriter:
    def __init__(self, out: BinaryIO) -> None:
        self.out = out
        self.position = 0
        self.offsets = dict.fromkeys((CATALOG, PAGE_TREE, FONTS), 0)
        self.pages: list[int] = []
        self.codes: dict[str, int] = {}  # of the invisible font, given out as characters are met
        self.write(b"%PDF-1.5\n%\xe2\xe3\xcf\xd3\n")

    def write(self, data: bytes) -> None:
        self.out.write(data)
        self.position += len(data)

    def add(self, body: str, stream: bytes | None = None, number: int | None = None) -> int:
        number = number or len(self.offsets) + 1
        self.offsets[number] = self.position
        if stream is None:
            self.write(f"{number} 0 obj\n{body}\nendobj\n".encode())
        else:
            self.write(f"{number} 0 obj\n<<{body}/Length {len(stream)}>>\nstream\n".encode())
            self.write(stream + b"\nendstream\nendobj\n")
        return number

    def add_deflated(self, data: bytes, entries: str = "") -> int:
        return self.add(f"{entries}/Filter/FlateDecode", zlib.compress(data))

    def add_page(self, width: float, height: float, drawing: Iterable[str], resources: str = "") -> None:
        contents = self.add_deflated("\n".join(drawing).encode())
        self.pages.append(
            self.add(
                f"<</Type/Page/Parent {PAGE_TREE} 0 R/MediaBox[0 0 {width:.2f} {height:.2f}]"
                f"/Resources<</Font {FONTS} 0 R{resources}>>/Contents {contents} 0 R>>"
            )
        )

    def invisible(self, text: str) -> str:
        return "".join(f"{self.codes.setdefault(character, len(self.codes) + 1):04x}" for character in text)

    def add_scan(self, page: ReadPage, image: bytes) -> None:
        columns, rows, entries, data = _embeddable(image)
        picture = self.add(f"/Type/XObject/Subtype/Image/Width {columns}/Height {rows}{entries}", data)
        width, height = (side * PAGE_HEIGHT / max(columns, rows) for side in (columns, rows))
        drawing = [f"q {width:.2f} 0 0 {height:.2f} 0 0 cm /Scan Do Q BT 3 Tr /Hidden 1 Tf"]
        for word in page.words:
            text = page.text[word.start : word.end]
            across = max(0.1, (word.right - word.left) * width) / max(1, len(text)) * 2
            up = max(1, (word.bottom - word.top) * height)
            place = f"{across:.3f} 0 0 {up:.2f} {word.left * width:.2f} {(1 - word.bottom) * height:.2f}"
            drawing.append(f"{place} Tm <{self.invisible(text + ' ')}> Tj")
        self.add_page(width, height, [*drawing, "ET"], f"/XObject<</Scan {picture} 0 R>>")

    def add_text(self, text: str) -> None:
        lines = _lines(text.translate(MARKS) or " ")
        while sheet := list(itertools.islice(lines, (PAGE_HEIGHT - 2 * MARGIN) // LEADING)):
            drawing = (self.typeset(line, PAGE_HEIGHT - MARGIN - LEADING * row) for row, line in enumerate(sheet, 1))
            self.add_page(PAGE_WIDTH, PAGE_HEIGHT, itertools.chain.from_iterable(drawing))

    def typeset(self, line: str, y: float) -> Iterator[str]:
        runs = [(font, "".join(run)) for font, run in itertools.groupby(line, _font_for)]
        widths = {"Latin": COURIER_WIDTH, "Korean": 1.0, "Hidden": 0.5}
        ems = sum(widths[font] * len(run) for font, run in runs)
        size = TYPE_SIZE * min(1, COLUMNS * COURIER_WIDTH / max(1, ems))  # wide letters must not run off the sheet
        x: float = MARGIN
        for font, run in runs:
            width = widths[font] * size * len(run)
            if font == "Hidden":
                # No font to hand draws these. They can be searched and copied, and a box shows where they are.
                yield f"0.3 w {x:.2f} {y} {width:.2f} {size * 0.7:.2f} re S"
                codes = self.invisible(run)
            else:
                codes = run.encode("cp1252" if font == "Latin" else "utf-16-be").hex()
            yield f"BT /{font} {size:.2f} Tf {x:.2f} {y} Td <{codes}> Tj ET"
            x += width

    def finish(self) -> None:
        if not self.pages:
            self.add_text("")
        hidden = self.add_invisible_font()
        self.add(f"<</Latin {self.add(COURIER)} 0 R/Korean {self.add(KOREAN)} 0 R/Hidden {hidden} 0 R>>", number=FONTS)
        kids = " ".join(f"{page} 0 R" for page in self.pages)
        self.add(f"<</Type/Pages/Count {len(self.pages)}/Kids[{kids}]>>", number=PAGE_TREE)
        self.add(f"<</Type/Catalog/Pages {PAGE_TREE} 0 R>>", number=CATALOG)
        table, size = "".join(f"{offset:010} 00000 n \n" for offset in self.offsets.values()), len(self.offsets) + 1
        self.write(
            f"xref\n0 {size}\n0000000000 65535 f \n{table}trailer\n<</Size {size}/Root {CATALOG} 0 R>>\n"
            f"startxref\n{self.position}\n%%EOF\n".encode()
        )

    def add_invisible_font(self) -> int:
        pairs = [f"<{code:04x}> <{character.encode('utf-16-be').hex()}>" for character, code in self.codes.items()]
        blocks = (pairs[start : start + 100] for start in range(0, len(pairs), 100))
        to_unicode = self.add_deflated(
            (
                "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /Hidden def /CMapType 2 def\n"
                "1 begincodespacerange <0000> <ffff> endcodespacerange\n"
                + "".join(f"{len(block)} beginbfchar\n{' '.join(block)}\nendbfchar\n" for block in blocks)
                + "endcmap CMapName currentdict /CMap defineresource pop end end"
            ).encode()
        )
        font = _empty_font()
        program = self.add_deflated(font, f"/Length1 {len(font)}")
        glyphs = self.add_deflated(b"\0\1" * (len(pairs) + 1))
        descriptor = self.add(
            "<</Type/FontDescriptor/FontName/Hidden/Flags 5/FontBBox[0 0 500 1000]/ItalicAngle 0/Ascent 1000"
            f"/Descent -1/CapHeight 1000/StemV 80/FontFile2 {program} 0 R>>"
        )
        descendant = self.add(
            f"<</Type/Font/Subtype/CIDFontType2/BaseFont/Hidden/DW 500/CIDToGIDMap {glyphs} 0 R"
            f"/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>/FontDescriptor {descriptor} 0 R>>"
        )
        return self.add(
            "<</Type/Font/Subtype/Type0/BaseFont/Hidden/Encoding/Identity-H"
            f"/DescendantFonts[{descendant} 0 R]/ToUnicode {to_unicode} 0 R>>"
        )


def _lines(text: str) -> Iterator[str]:
    end = 0
    for table in find_tables(text):
        yield from _wrapped(text[end : table.start])
        yield from _aligned([line.split("\t") for line in re.split(r"[\r\n\f]+", text[table.start : table.end])])
        end = table.end + 1
    yield from _wrapped(text[end:])


def _wrapped(text: str) -> Iterator[str]:
    return (part for line in text.splitlines() for part in textwrap.wrap(line, COLUMNS) or [""])


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """Each cell under its header. Long cells wrap between words, and a table that is still too wide is set smaller."""
    columns = list(zip(*rows, strict=True))
    widths = [max(1, *map(len, column)) for column in columns]
    room = COLUMNS - len(COLUMN_RULE) * (len(columns) - 1)
    limit = next((most for most in range(room, 0, -1) if sum(min(most, width) for width in widths) <= room), 1)
    for index, column in enumerate(columns):
        longest_word = max((len(word) for cell in column for word in cell.split()), default=1)
        widths[index] = min(widths[index], max(limit, longest_word), COLUMNS)
    for row in rows:
        cells = [textwrap.wrap(cell, width, break_on_hyphens=False) for cell, width in zip(row, widths, strict=True)]
        for parts in itertools.zip_longest(*cells, fillvalue=""):
            yield COLUMN_RULE.join(map(str.ljust, parts, widths))


def _font_for(character: str) -> str:
    if character.encode("cp1252", "ignore"):
        return "Latin"
    return "Korean" if character >= "Α" and character.encode("cp949", "ignore") else "Hidden"


def _embeddable(image: bytes) -> tuple[int, int, str, bytes]:
    """A picture's width, height, PDF entries and data. A PDF takes a JPEG's and a plain PNG's data as they are."""
    from PIL import Image

    picture = Image.open(io.BytesIO(image), formats=["JPEG", "PNG"])
    colours = 1 if picture.mode in ("1", "L") else 3
    space = "/ColorSpace/DeviceGray" if colours == 1 else "/ColorSpace/DeviceRGB"
    if picture.format == "JPEG":
        return *picture.size, f"{space}/BitsPerComponent 8/Filter/DCTDecode", image
    data, position = bytearray(), 8
    while position < len(image):
        length, kind = struct.unpack_from(">I4s", image, position)
        if kind == b"IDAT":
            data += image[position + 8 : position + 8 + length]
        position += length + 12
    bits = f"/BitsPerComponent {image[24]}"
    parameters = f"/DecodeParms<</Predictor 15/Colors {colours}{bits}/Columns {picture.width}>>"
    return *picture.size, f"{space}{bits}/Filter/FlateDecode{parameters}", bytes(data)


def _empty_font() -> bytes:
    """The smallest TrueType font that viewers accept. Its glyph has corners but no area, so it can be selected."""
    glyph = struct.pack(">5h2H2B4h", 1, 0, 0, 500, 1000, 1, 0, 1, 1, 0, 500, 0, 1000)
    tables = {
        b"glyf": glyph,
        b"head": struct.pack(
            ">4I2H2q4h2H3h", 1 << 16, 1 << 16, 0, 0x5F0F3CF5, 0, 1000, 0, 0, 0, 0, 500, 1000, *[0] * 5
        ),
        b"hhea": struct.pack(">I15hH", 1 << 16, 1000, -1, 0, 500, 0, 0, 500, 1, *[0] * 7, 2),
        b"hmtx": struct.pack(">4H", 500, 0, 500, 0),
        b"loca": struct.pack(">3H", 0, 0, len(glyph) // 2),
        b"maxp": struct.pack(">I14H", 1 << 16, 2, 2, 1, 0, 0, 1, *[0] * 8),
    }
    directory, body = struct.pack(">I4H", 1 << 16, len(tables), 64, 2, 16 * len(tables) - 64), b""
    for tag, table in tables.items():
        padded = table + b"\0" * (-len(table) % 4)
        checksum = sum(struct.unpack(f">{len(padded) // 4}I", padded)) % 2**32
        directory += struct.pack(">4s3I", tag, checksum, 12 + 16 * len(tables) + len(body), len(table))
        body += padded
    return directory + body
