"""Synthetic pages and PDFs for the tests of reading."""

import io
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

REPORT = [
    "Chest radiograph, two views",
    "The lungs are clear and the heart is normal in size.",
    "There is no pleural effusion or pneumothorax.",
    "Impression: no acute disease in the chest.",
]
KOREAN_FONTS = "NanumGothic.ttf", "NotoSansCJK-Regular.ttc", "AppleSDGothicNeo.ttc"


def korean_font(size):
    for name in KOREAN_FONTS:
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    pytest.fail("No Korean font is installed. scripts/test installs fonts-nanum.")


def printed(lines=REPORT, size=(900, 400), font=None):
    """Lines are strings, or (x, y, string)."""
    image = Image.new("L", size, 255)
    for row, line in enumerate(lines):
        x, y, text = (50, 60 + 50 * row, line) if isinstance(line, str) else line
        ImageDraw.Draw(image).text((x, y), text, 0, font or ImageFont.load_default(28))
    return image


def bilevel(image):
    return image.convert("1", dither=Image.Dither.NONE)


def saved(image, folder, kind="PNG", **options):
    """Without a suffix, as uploads are stored."""
    path = Path(folder) / "stored"
    image.save(path, kind, **options)
    return path


def ink_box(page):
    image = Image.open(io.BytesIO(page.image)).convert("L")
    left, top, right, bottom = image.point(lambda value: 255 * (value < 128)).getbbox()
    return left / image.width, top / image.height, right / image.width, bottom / image.height


def words_box(page):
    sides = list(zip(*((word.left, word.top, word.right, word.bottom) for word in page.words), strict=True))
    return min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3])


def stream(data, entries=""):
    data = data.encode("latin-1") if isinstance(data, str) else data
    return f"<<{entries}/Length {len(data)}>>\nstream\n".encode() + data + b"\nendstream"


def picture_object(image):
    size = f"/Width {image.width}/Height {image.height}"
    return stream(image.tobytes(), f"/Subtype/Image{size}/ColorSpace/DeviceGray/BitsPerComponent 8")


def typed(text, x=40, y=700):
    return f"BT /F 14 Tf {x} {y} Td ({text}) Tj ET "


def pdf(folder, drawing="", *, page="", catalog="", font="", resources="", trailer="", extra=()):
    """A one-page PDF. `extra` objects are numbered from 5."""
    helvetica = f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        f"/Resources<</Font<</F {helvetica}>>{resources}>>{page}>>",
        stream(drawing),
        *extra,
    ]
    data, table = b"%PDF-1.7\n", ""
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n".encode() + (body.encode() if isinstance(body, str) else body) + b"\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{len(data)}\n%%EOF\n"
    path = Path(folder) / "stored"
    path.write_bytes(data + f"xref\n0 {size}\n0000000000 65535 f \n{table}{end}".encode())
    return path
