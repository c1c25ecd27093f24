"""Draws reports as a fax machine would deliver them: coarse, askew and speckled."""

import io
import random
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

DOTS_AN_INCH = 200
SHEET = (1700, 2200)
MARGIN, LINE_HEIGHT, LETTERS_A_LINE = 170, 54, 76
SPECKLES = 250


def fax(texts: Sequence[str], kind: str, *, seed: int, is_upside_down: bool = False) -> bytes:
    """A TIFF or a PDF with a page for each text."""
    draw = random.Random(seed)
    pages = [_sheet(text, f"Page {n} of {len(texts)}", draw, is_upside_down) for n, text in enumerate(texts, 1)]
    file, options = io.BytesIO(), {"compression": "group4"} if kind == "tiff" else {}
    pages[0].save(file, kind, save_all=True, append_images=pages[1:], dpi=(DOTS_AN_INCH, DOTS_AN_INCH), **options)
    return file.getvalue()


def _sheet(text: str, counter: str, draw: random.Random, is_upside_down: bool) -> Image.Image:
    sheet = Image.new("L", SHEET, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(36)
    pen.text((MARGIN, 70), f"FAX from Demo Imaging and Laboratory      {counter}", "black", ImageFont.load_default(28))
    pen.line((MARGIN, 120, SHEET[0] - MARGIN, 120), fill="black", width=3)
    lines = [line for paragraph in text.splitlines() for line in textwrap.wrap(paragraph, LETTERS_A_LINE) or [""]]
    for number, line in enumerate(lines):
        pen.text((MARGIN, 200 + number * LINE_HEIGHT), line, fill="black", font=font)
    for _ in range(SPECKLES):
        x, y = draw.randrange(SHEET[0]), draw.randrange(SHEET[1])
        pen.rectangle((x, y, x + 1, y + 1), fill="black")
    sheet = sheet.rotate(draw.uniform(-1.5, 1.5) + 180 * is_upside_down, Image.Resampling.BILINEAR, fillcolor="white")
    return sheet.point(lambda grey: 255 * (grey > 170), "1")
