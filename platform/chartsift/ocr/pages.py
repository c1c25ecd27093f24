"""The options and results of OCR. The web process imports this, so it uses no imaging library."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chartsift.errors import UserError

PROFILES = {
    "fast": "Fast: the most accuracy for each processor second",
    "careful": "Careful: for the worst faxes",
    "tesseract": "Tesseract: for every language",
}

# The codes are Tesseract's.
LANGUAGES = {
    "ara": "Arabic",
    "ben": "Bengali",
    "bul": "Bulgarian",
    "cat": "Catalan",
    "chi_sim": "Chinese (simplified)",
    "chi_tra": "Chinese (traditional)",
    "hrv": "Croatian",
    "ces": "Czech",
    "dan": "Danish",
    "nld": "Dutch",
    "eng": "English",
    "fin": "Finnish",
    "fra": "French",
    "deu": "German",
    "ell": "Greek",
    "heb": "Hebrew",
    "hin": "Hindi",
    "hun": "Hungarian",
    "ind": "Indonesian",
    "ita": "Italian",
    "jpn": "Japanese",
    "kor": "Korean",
    "nor": "Norwegian",
    "fas": "Persian",
    "pol": "Polish",
    "por": "Portuguese",
    "ron": "Romanian",
    "rus": "Russian",
    "spa": "Spanish",
    "swe": "Swedish",
    "tha": "Thai",
    "tur": "Turkish",
    "ukr": "Ukrainian",
    "vie": "Vietnamese",
}

# A page whose quality is below this deserves a person's look, or a second reading with `careful`.
POOR_QUALITY = 0.85


class UnreadableFileError(UserError):
    """The file, or one page of it, cannot be read. The message names the cause."""


@dataclass(frozen=True)
class ReadOptions:
    profile: str = "fast"
    languages: tuple[str, ...] = ("eng",)
    encoding: str = ""  # of a plain text file, if the user names it

    def __post_init__(self) -> None:
        if self.profile not in PROFILES:
            raise UserError(f"There is no reading profile {self.profile!r}. Choose one of {', '.join(PROFILES)}.")
        if not self.languages:
            raise UserError("Choose at least one language to read.")
        for code in self.languages:
            if code not in LANGUAGES:
                raise UserError(f"There is no language {code!r}. Choose from {', '.join(LANGUAGES)}.")


@dataclass(frozen=True)
class WordBox:
    """Code points `start` to `end` of the page's text, and their box in shares of the page's image."""

    start: int
    end: int
    left: float
    top: float
    right: float
    bottom: float
    confidence: float


@dataclass(frozen=True)
class ReadPage:
    """One page, numbered from 1.

    `image` is upright and has square pixels; `image_type` is its media type. A text file has no image, no words
    and no quality. `quality` runs from 0 to 1, and is None for a blank page. `method` says where the text came
    from: "text", "pdf", the profile that read the pixels, or both, as in "pdf+fast". `not_read` has its warnings.
    `doubtful` has the start and end of each number that may be misread. `unread_ink` has a box, in shares of the
    image, around each piece of handwriting, stamp or other ink that the text lacks.
    """

    number: int
    text: str
    words: tuple[WordBox, ...] = ()
    image: bytes | None = None
    image_type: str = ""
    width: int = 0
    height: int = 0
    quality: float | None = None
    is_blank: bool = False
    method: str = "text"
    not_read: tuple[str, ...] = ()
    doubtful: tuple[tuple[int, int], ...] = ()
    unread_ink: tuple[tuple[float, float, float, float], ...] = ()


@dataclass(frozen=True)
class FailedPage:
    number: int
    error: str


def is_doubtful(doubtful: Iterable[Sequence[int]], start: int, end: int) -> bool:
    """Whether a range of a page's text touches one of its `doubtful` ranges."""
    return any(first < end and start < last for first, last in doubtful)
