"""Where PP-OCR's weights are, and which languages they can read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

SETTING = "CHARTSIFT_OCR_MODELS"

SIGNS = "–—‘’“”„•…€™‰≤≥≈≠→←↑↓μαβγδκλΔ⁰⁴⁵⁶⁷⁸⁹⁺⁻♀♂☐☑☒✓□■○●"
# What a recogniser must know beyond Latin-1. Languages that are not here, such as those written from right to left,
# always go to Tesseract.
LATIN_LETTERS = {
    **dict.fromkeys(["cat", "dan", "deu", "eng", "fin", "ind", "ita", "nld", "nor", "por", "spa", "swe"], ""),
    "ces": "čďěňřšťůž",
    "fra": "œ",
    "hrv": "čćđšž",
    "hun": "őű",
    "pol": "ąćęłńóśźż",
    "ron": "ășț",
    "tur": "ğıİş",
}
# For these a few letters stand for the script, and the recogniser keeps its whole alphabet.
SCRIPT_SAMPLES = {
    "bul": "жъя",
    "chi_sim": "医药诊",
    "chi_tra": "醫藥診",
    "jpn": "のカ診",
    "kor": "한글암",
    "rus": "жыя",
    "ukr": "жїє",
}


@dataclass(frozen=True)
class Weights:
    detector: Path
    recogniser: Path


def find() -> Weights | None:
    """The user's folder, or else the files in the rapidocr package. None of that package's code is run."""
    if chosen := os.environ.get(SETTING):
        folder = Path(chosen).expanduser()
    elif (package := find_spec("rapidocr")) and package.origin:
        folder = Path(package.origin).parent / "models"
    else:
        return None
    detectors, recognisers = (sorted(folder.glob(f"*{kind}*.onnx")) for kind in ("det", "rec"))
    return Weights(detectors[0], recognisers[0]) if detectors and recognisers else None


def classes_for(languages: Sequence[str], alphabet: Sequence[str]) -> tuple[int, ...] | None:
    """The places in the alphabet that these languages need, or None if it lacks one of them.

    Leaving out the rest saves time, and keeps lookalikes from other scripts out of the text.
    """
    needs = LATIN_LETTERS | SCRIPT_SAMPLES
    if not all(code in needs and set(needs[code]) <= set(alphabet) for code in languages):
        return None
    if any(code in SCRIPT_SAMPLES for code in languages):
        return tuple(range(len(alphabet)))
    letters = "".join(needs[code] for code in languages)
    wanted = set(SIGNS + letters + letters.upper())
    return tuple(place for place, letter in enumerate(alphabet) if letter <= "\xff" or letter in wanted)
