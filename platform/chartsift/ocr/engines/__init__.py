"""The engines behind the profiles."""

import logging
from functools import lru_cache
from typing import Protocol

import numpy as np

from chartsift.ocr.engines import weights
from chartsift.ocr.lines import Line
from chartsift.ocr.pages import ReadOptions

logger = logging.getLogger(__name__)

WITHOUT_WEIGHTS = (
    "The OCR model is missing, so Tesseract read this page, less accurately. "
    "Ask the operator to run “chartsift doctor”, then read the page again."
)


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def warnings(self) -> tuple[str, ...]:
        """Warnings to attach to every page that it reads."""

    def read(self, grey: np.ndarray, line_height: float, *, quick: bool = False) -> list[Line]:
        """Lines in any order. Print that was seen but could not be read comes as words of confidence 0.

        A `quick` pass only has to show whether the text is legible.
        """


@lru_cache(maxsize=3)
def choose_engine(options: ReadOptions) -> Engine:
    """The profile's engine, or Tesseract if that one lacks its weights or a language's letters."""
    warnings: tuple[str, ...] = ()
    if options.profile != "tesseract":
        if found := weights.find():
            from chartsift.ocr.engines import ppocr

            if engine := ppocr.load(found, options):
                return engine
        else:
            warnings = (WITHOUT_WEIGHTS,)
            logger.warning(
                "Reading with Tesseract, as no PP-OCR weights were found. Install the rapidocr package, or set "
                "%s to a folder that holds one *det*.onnx and one *rec*.onnx.",
                weights.SETTING,
            )
    from chartsift.ocr.engines.tesseract import Tesseract

    return Tesseract(options.languages, warnings)
