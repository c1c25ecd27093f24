"""From a decoded page to its text."""

import io
import re
from dataclasses import replace

import numpy as np
from PIL import Image

from chartsift.apps.documents.reading import images
from chartsift.apps.documents.reading.engines import Engine
from chartsift.apps.documents.reading.formats import Sheet
from chartsift.apps.documents.reading.lines import mean_confidence
from chartsift.apps.documents.reading.pages import ReadPage, Word


def read_text(number: int, text: str) -> ReadPage:
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", text)
    return ReadPage(number, text, is_blank=not text.strip())


def read_sheet(number: int, sheet: Sheet, engine: Engine, *, keep_image: bool) -> ReadPage:
    lines = engine.read(images.to_grey(sheet.pixels))
    height, width = sheet.pixels.shape[:2]
    text, words = "", []
    for line in lines:
        for word in line:
            left, top, right, bottom = word.box
            box = left / width, top / height, right / width, bottom / height
            words.append(Word(len(text), len(text) + len(word.text), *box, word.confidence))
            text += word.text + ("\n" if word is line[-1] else " ")
    image, image_type = images.encode(sheet.pixels) if keep_image else (None, "")
    quality = mean_confidence(lines) if lines else None
    return ReadPage(
        number, text.rstrip(), tuple(words), image, image_type, width, height, quality, not lines, engine.name
    )


def read_stored_image(image: bytes, engine: Engine) -> ReadPage:
    stored = Image.open(io.BytesIO(image), formats=["PNG", "JPEG"])
    page = read_sheet(1, Sheet(np.asarray(stored.convert("L"))), engine, keep_image=False)
    return replace(page, image_type=Image.MIME[str(stored.format)])
