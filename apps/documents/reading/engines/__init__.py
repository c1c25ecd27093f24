"""The engines behind the profiles."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from chartsift.apps.documents.reading.lines import Line
from chartsift.apps.documents.reading.pages import ReadOptions


class Engine(Protocol):
    name: str

    def read(self, grey: np.ndarray) -> list[Line]: ...


@lru_cache(maxsize=4)
def choose_engine(options: ReadOptions) -> Engine:
    from chartsift.apps.documents.reading.engines.tesseract import Tesseract

    return Tesseract(options.languages)
