"""The slips that OCR makes.

Only letters that look alike are exchanged. A general edit distance would take "urethral" for "ureteral",
"macrocytic" for "microcytic" and "dysphasia" for "dysphagia".
"""

from collections.abc import Iterator

MIN_LENGTH_TO_CORRECT = 4
MIN_LENGTH_FOR_LOOKALIKES = 6
MIN_LENGTH_FOR_ANY_ERROR = 8

_SAME_SHAPE = str.maketrans("0158l", "oisbi")
_PAIRS = (("rn", "m"), ("cl", "d"), ("vv", "w"))
_LOOKALIKES = (
    "ce",
    "co",
    "nh",
    "bh",
    "nu",
    "uv",
    "vy",
    "ti",
    "tl",
    "ij",
    "gq",
    "g9",
    "b6",
    "z2",
    "a4",
    "e3",
    "rn",
)
_TAKEN_FOR = {
    letter: [pair.replace(letter, "") for pair in _LOOKALIKES if letter in pair] for letter in "".join(_LOOKALIKES)
}
_THIN = "il"


def lookalike_key(word: str) -> str:
    """The same for words that print alike. A number at the end, as in "brca2", stays, unless it is a lone 1."""
    letters = word if word.endswith("1") and word[:-1].isalpha() else word.rstrip("0123456789")
    number = word[len(letters) :]
    for pair, letter in _PAIRS:
        letters = letters.replace(pair, letter)
    return letters.translate(_SAME_SHAPE) + number


def is_safe_correction(written: str, meant: str) -> bool:
    """Whether a whole name is long enough to be put right. Short ones are often a letter apart: "falls", "fails"."""
    if len(meant) >= MIN_LENGTH_FOR_ANY_ERROR or written == f"{meant}s":
        return True
    return lookalike_key(written) == lookalike_key(meant) and (
        len(meant) >= MIN_LENGTH_FOR_LOOKALIKES or not written.isalpha()
    )


def one_error_variants(word: str) -> Iterator[str]:
    """What a word may have been before one letter was misread, lost or doubled."""
    for position, letter in enumerate(word.rstrip("0123456789")):
        head, tail = word[:position], word[position + 1 :]
        for other in _TAKEN_FOR.get(letter, ()):
            yield head + other + tail
        # A letter more or less at the front changes the meaning: "typical", "atypical".
        if position > 1:
            for lost in {*_THIN, letter}:
                yield head + lost + letter + tail
            if tail and letter == tail[0]:
                yield head + tail
