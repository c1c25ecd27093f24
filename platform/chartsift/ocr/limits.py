"""The limits on one file. A file that exceeds one fails with a message that names it."""

from dataclasses import dataclass
from importlib.metadata import distributions
from typing import Self

from chartsift.configuration import setting

MAX_PAGES = 20_000
MAX_PIXELS = 120_000_000  # an A3 sheet at 600 dpi has 70 million
MAX_PAGE_CHARACTERS = 200_000  # of a PDF's own text
MAX_SIDE = 4200  # a larger page is shrunk to this many pixels: legal paper at 300 dpi
GPU_LIBRARIES_MIB = 1500  # CUDA's took 700 on an H100


@dataclass(frozen=True)
class OcrLimits:
    memory_mib: int = 850
    decoding_seconds: float = 20
    recognising_seconds: float = 60

    @classmethod
    def from_environment(cls) -> Self:
        usual = cls.memory_mib + GPU_LIBRARIES_MIB * any(distributions(name="onnxruntime-gpu"))
        return cls(setting("CHARTSIFT_READING_MEMORY") or usual)
