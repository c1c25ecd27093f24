"""When two spellings are one value."""

import re
import unicodedata

from chartsift.errors import UserError


class UnclearValueError(UserError):
    """A value cannot be read without guessing. The message says why."""


# Compatibility folding would turn 10² into 102 and 1½ into 11⁄2.
# A subscript after a letter is folded too: HbA₁c is HbA1c.
_FOLDABLE = re.compile(r"[^²³¹¼-¾⁰-₟⅐-⅟]+|(?<=[A-Za-z])[₀-₉]+")
_PLAIN = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("“”", '"')
    | dict.fromkeys("\0\u00ad\u200b\u2060\ufeff", "")
)
_HARMLESS = re.compile(
    r"""(?P<between>(?<=\d)[\s.,;:'"()\[\]_/-]+(?=\d))   # 1.5 is not 15
      | (?P<kept>(?<![\w.])[-.](?=\.?\d)                 # a minus sign, or .5
               | (?<=[\w(])-(?!\w)                       # HER2-
               | -(?=[\s.)]*$))
      | [\s.,;:'"()\[\]_/-]""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)(?!\d{3}(?!\d))")


def normalise_text(text: str) -> str:
    """The text on one line, with plain dashes, quotes, spaces and letter forms."""
    folded = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return " ".join(folded.translate(_PLAIN).split())


def comparison_key(text: str) -> str:
    """Equal for spellings that differ only in case, spacing or harmless punctuation.

    Signs and whatever separates two digits are kept: `HER2+` is not `HER2-`, nor `1.5` `15`.
    """
    plain = _DECIMAL_COMMA.sub(".", normalise_text(text).casefold())
    return _HARMLESS.sub(_what_matters, plain) or plain


def _what_matters(marks: re.Match[str]) -> str:
    if marks["between"]:
        return marks["between"].replace(" ", "") or " "
    return marks["kept"] or ""
