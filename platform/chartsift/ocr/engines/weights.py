"""Where PP-OCR's weights are, and which languages they can read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

SETTING = "CHARTSIFT_OCR_MODELS"

FOREIGN_LETTER_PRIOR = 0.02  # another language's accent may be in a name, but is more often a speck
SIGNS = "µ–—‘’“”„•…€™‰≤≥≈≠→←↑↓μαβγδκλΔ⁰⁴⁵⁶⁷⁸⁹⁺⁻♀♂☐☑☒✓□■○●"
# A language's letters beyond a to z. One that is in neither table, such as Arabic, always goes to Tesseract.
LATIN_LETTERS = {
    "cat": "àçèéíïòóúü",
    "ces": "áčďéěíňóřšťúůýž",
    "dan": "åæéø",
    "deu": "äöüß",
    "eng": "",
    "fin": "äåö",
    "fra": "àâçèéêëîïôùûœ",
    "hrv": "čćđšž",
    "hun": "áéíóöőúüű",
    "ind": "",
    "ita": "àèéìòù",
    "nld": "éëïö",
    "nor": "åæéø",
    "pol": "ąćęłńóśźż",
    "por": "àáâãçéêíóôõúªº",
    "ron": "ăâîșț",
    "spa": "áéíñóúüªº",
    "swe": "äåéö",
    "tur": "âçğıİöşü",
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
class OcrWeights:
    detector: Path
    recogniser: Path


def find() -> OcrWeights | None:
    """The user's folder, or else the files in the rapidocr package. None of that package's code is run."""
    if chosen := os.environ.get(SETTING):
        folder = Path(chosen).expanduser()
    elif (package := find_spec("rapidocr")) and package.origin:
        folder = Path(package.origin).parent / "models"
    else:
        return None
    detectors, recognisers = (sorted(folder.glob(f"*{kind}*.onnx")) for kind in ("det", "rec"))
    return OcrWeights(detectors[0], recognisers[0]) if detectors and recognisers else None


def classes_for(languages: Sequence[str], alphabet: Sequence[str]) -> dict[int, float] | None:
    """The indices in the alphabet that these languages need, with priors, or None if it lacks a letter.

    Leaving out the rest saves time, and keeps lookalikes from other scripts out of the text.
    """
    needs = LATIN_LETTERS | SCRIPT_SAMPLES
    if not all(code in needs and set(needs[code]) <= set(alphabet) for code in languages):
        return None
    if any(code in SCRIPT_SAMPLES for code in languages):
        return dict.fromkeys(range(len(alphabet)), 1.0)
    letters = "".join(needs[code] for code in languages)
    wanted = set(SIGNS + letters + letters.upper())
    return {
        place: FOREIGN_LETTER_PRIOR if letter.isalpha() and not letter.isascii() and letter not in wanted else 1.0
        for place, letter in enumerate(alphabet)
        if letter <= "\xff" or letter in wanted
    }
