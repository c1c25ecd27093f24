"""Tesseract, through pytesseract."""

import numpy as np
import pytesseract

from chartsift.apps.documents.reading.lines import Box, FoundWord, Line
from chartsift.launcher.tools import tesseract_command


class Tesseract:
    name = "tesseract"

    def __init__(self, languages: tuple[str, ...]) -> None:
        pytesseract.pytesseract.tesseract_cmd = tesseract_command()
        self.languages = "+".join(languages)

    def read(self, grey: np.ndarray) -> list[Line]:
        lines: dict[tuple[str, ...], Line] = {}
        for row in pytesseract.image_to_data(grey, self.languages).splitlines()[1:]:
            cells = row.split("\t")
            if cells[11].strip():
                left, top, width, height, confidence = map(float, cells[6:11])
                word = FoundWord(cells[11].strip(), Box(left, top, left + width, top + height), confidence / 100)
                lines.setdefault(tuple(cells[2:5]), []).append(word)
        return list(lines.values())
