"""The `tesseract` profile: OpenCV prepares the page, and pytesseract reads it."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytesseract
from PIL import Image

from chartsift.launcher.tools import tesseract_command
from chartsift.ocr.geometry import find_ink, shrink
from chartsift.ocr.lines import Box, Line, RecognisedWord, bounding_box, mean_confidence
from chartsift.ocr.pages import UnreadableFileError

LINE_HEIGHTS = 24, 40  # pixels between which Tesseract reads best
MAX_AREA = 16_000_000
MIN_LINE_CONFIDENCE = 0.25


class Tesseract:
    name = "tesseract"

    def __init__(self, languages: tuple[str, ...], warnings: tuple[str, ...] = ()) -> None:
        self.warnings = warnings
        pytesseract.pytesseract.tesseract_cmd = tesseract_command()
        # Tesseract reads on without a language that it lacks, and gives nonsense.
        if missing := set(languages) - set(pytesseract.get_languages()):
            raise UnreadableFileError(f"This Tesseract has no data for {', '.join(sorted(missing))}. Install it.")
        # Tesseract tries a later language only when unsure, and its English model is overconfident, so that goes last.
        self.languages = "+".join(sorted(languages, key=lambda code: code == "eng"))

    def read(self, grey: np.ndarray, line_height: float, *, quick: bool = False) -> list[Line]:
        zoom = min(float(np.clip(line_height, *LINE_HEIGHTS)) / line_height, 4, (MAX_AREA / grey.size) ** 0.5)
        image = Image.fromarray(_prepare(grey, zoom, line_height))
        image.format = "BMP"  # pytesseract would spend longer on a PNG than OpenCV does on everything
        lines = self._run(image, zoom, "--psm 3")
        if not lines and not quick:
            lines = self._run(image, zoom, "--psm 6")  # finding the layout drops a lone word
        return [
            line if mean_confidence([line]) > MIN_LINE_CONFIDENCE else [word._replace(confidence=0) for word in line]
            for line in lines
        ]

    def _run(self, image: Image.Image, zoom: float, mode: str) -> list[Line]:
        config = f"{mode} --dpi 300 -c tessedit_create_tsv=1 -c tessedit_create_txt=1 -c preserve_interword_spaces=1"
        with pytesseract.pytesseract.save(image) as (stem, file):
            try:
                pytesseract.pytesseract.run_tesseract(file, stem, "", self.languages, config)
            except pytesseract.TesseractError as error:
                raise UnreadableFileError(f"Tesseract failed on this page, with status {error.status}.") from None
            table, text = (Path(f"{stem}.{kind}").read_text("utf-8", "replace") for kind in ("tsv", "txt"))
        return _lines(table, text, zoom)


def _prepare(grey: np.ndarray, zoom: float, line_height: float) -> np.ndarray:
    """Scale the text to Tesseract's preferred size, and erase ruled lines, which it takes for letters or pictures."""
    ink, length = find_ink(grey), max(25, round(4 * line_height))
    across, down = (
        cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8)) for shape in ((1, length), (length, 1))
    )
    paper = cv2.dilate(grey, np.ones((7, 7), np.uint8))
    grey = np.where(cv2.dilate(cv2.bitwise_or(across, down), np.ones((2, 2), np.uint8)), paper, grey)
    if zoom <= 1:
        return shrink(grey, zoom, zoom)
    return cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)


def _lines(table: str, text: str, zoom: float) -> list[Line]:
    """The table has the boxes, but lists each Korean syllable as a word. The plain text says where the spaces are."""
    lines: dict[tuple[str, ...], Line] = {}
    position = 0
    for row in table.split("\n")[1:-1]:
        cells = row.split("\t")
        letters = re.sub(r"\s", "", cells[11])
        if not letters:
            continue
        left, top, width, height, percent = map(float, cells[6:11])
        box, confidence = Box(left, top, left + width, top + height).scaled(1 / zoom), max(0, percent / 100)
        line, found = lines.setdefault(tuple(cells[2:5]), []), text.find(letters, position)
        if line and found == position:
            last = line[-1]
            joined_box = bounding_box([last.box, box])
            line[-1] = RecognisedWord(last.text + letters, joined_box, min(last.confidence, confidence))
        else:
            line.append(RecognisedWord(letters, box, confidence))
        position = max(position, found + len(letters))
    return list(lines.values())
