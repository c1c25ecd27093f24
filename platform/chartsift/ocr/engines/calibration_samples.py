"""Synthetic text images for calibrating quantisation, so that no patient's page is used for it.

A range that the samples miss is clipped on real pages. So they come in the typefaces that PDFium has built in, and are
as tall and as squeezed as the lines that the networks are shown.
"""

import random
import string

import cv2
import numpy as np
import pypdfium2

FONTS = ["Helvetica", "Helvetica-Bold", "Times-Roman", "Times-Bold", "Times-Italic", "Courier", "Courier-Bold"]
LOWER_CASE = string.ascii_lowercase + "aaeeeiinooorsstt"
ALPHABETS = [LOWER_CASE] * 3 + [LOWER_CASE.upper()] * 2 + [string.digits + ".,/-", string.printable[:94], "._"]


def synthetic_text_image(seed: int, height: int, width: int, line_height: int, fill: float) -> np.ndarray:
    """Lines of random words, whose type size is about `fill` line heights. The seed also picks the scan's faults."""
    rng, zoom = random.Random(seed), max(1, 48 // line_height)
    drawing = []
    for bottom in range(0, height, line_height):
        size = line_height * fill * rng.uniform(0.8, 1.15)
        drawing.append(f"BT 2 {bottom + line_height / 2 - 0.3 * size:.1f} Td")
        for _ in range(width // line_height):
            word = "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(1, 9))) + rng.choice(["", "", ":", "  "])
            font, squeeze = rng.randrange(len(FONTS)), rng.randint(55, 100)
            drawing.append(f"/F{font} {size:.1f} Tf {squeeze} Tz <{word.encode().hex()}20> Tj")
        drawing.append("ET" if rng.random() > 0.3 else f"ET 0 {bottom + line_height / 9:.1f} {width / 2} 1.5 re f")
    pixels = _render(" ".join(drawing), width, height, zoom)
    pixels = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), (0.3, 0.8, 1.3)[seed % 3])
    pixels = pixels + np.random.default_rng(seed).normal(0, (0, 25, 0, 8)[seed % 4], pixels.shape)
    if seed % 4 == 1:
        pixels = (pixels > 160) * np.float32(255)
    if seed % 8 == 3:
        pixels = pixels * 0.6 + 70
    if seed % 8 == 6:
        pixels = 255 - pixels
    return cv2.resize(pixels.clip(0, 255).astype(np.uint8), (width, height), interpolation=cv2.INTER_AREA)


def _render(drawing: str, width: int, height: int, zoom: int) -> np.ndarray:
    """PDFium rebuilds the table of objects that this PDF lacks."""
    fonts = "".join(f"/F{number}<</Type/Font/Subtype/Type1/BaseFont/{name}>>" for number, name in enumerate(FONTS))
    objects = (
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {width} {height}]/Resources<</Font<<{fonts}>>>>/Contents 4 0 R>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
    )
    body = "".join(f"{number} 0 obj{content}\nendobj\n" for number, content in enumerate(objects, 1))
    with pypdfium2.PdfDocument(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>".encode()) as pdf:
        return np.array(pdf[0].render(zoom, grayscale=True).to_pil())
