"""The small networks' options for word vectors. Importing this loads no learning library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from chartsift.errors import UserError
from chartsift.ml.baselines.spec import SHORTHANDS
from chartsift.ml.neural.settings import TrainingSettings

SWITCHES = {
    "words": {
        "learned": "Learn word vectors from the answers alone",
        "word2vec": "Start from vectors of whole words",
        "subwords": "Start from subword vectors, which cover misspellings and endings",
    },
    "korean": {
        "together": "Treat Korean words like any others",
        "map": "Give Korean its own vectors, and map them onto English",
    },
    "cleaning": {
        "none": "Read every word",
        "medicai": "MedicAI's: no numbers or stop words, and lemmas",
        "pp1": "Repair OCR, and drop numbers and stop words",
        "pp2": "Correct English spelling",
    },
}
KOREAN_FILE = "korean-vectors"


@dataclass(frozen=True)
class WordOptions:
    words: str
    map_korean: bool
    cleaning: tuple[str, ...]
    file: Path | None
    korean_file: Path | None

    @classmethod
    def read(cls, settings: TrainingSettings, default_words: str = "subwords") -> Self:
        given = {name.strip().lower().replace("_", "-"): value.strip() for name, value in settings.switches.items()}
        korean_file = given.pop(KOREAN_FILE, "")
        chosen = {name: value.lower() for name, value in given.items() if value}
        for name, value in chosen.items():
            if name not in SWITCHES:
                raise UserError(f"There is no switch {name!r}. There are {', '.join(SWITCHES)} and {KOREAN_FILE}.")
            if value not in SWITCHES[name]:
                raise UserError(f"The switch {name} is one of {', '.join(SWITCHES[name])}, not {value!r}.")
        map_korean = chosen.get("korean", "map" if korean_file else "together") == "map"
        needs_vectors = bool(settings.vectors or map_korean)
        words = chosen.get("words", "word2vec" if needs_vectors and default_words == "learned" else default_words)
        if needs_vectors and words == "learned":
            raise UserError("A file of vectors, or mapping Korean, needs words=word2vec or words=subwords.")
        if korean_file and not map_korean:
            raise UserError("A file of Korean vectors has to be mapped. Leave out korean=together.")
        if map_korean and bool(korean_file) != bool(settings.vectors):
            raise UserError("To map Korean, give a file of English vectors and one of Korean vectors, or neither.")
        file, korean = (Path(path).expanduser() if path else None for path in (settings.vectors, korean_file))
        return cls(words, map_korean, SHORTHANDS.get(chosen.get("cleaning", ""), ()), file, korean)
