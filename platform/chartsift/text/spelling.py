"""When two spellings are one value."""

import re

from chartsift.errors import UserError
from chartsift.text.folding import normalise_text


class UnclearValueError(UserError):
    """A value cannot be read without guessing. The message says why."""


_HARMLESS = re.compile(
    r"""(?P<between>(?<=\d)[\s.,;:'"()\[\]_/-]+(?=\d))   # 1.5 is not 15
      | (?P<kept>(?<![\w.])[-.](?=\.?\d)                 # a minus sign, or .5
               | (?<=[\w(])-(?!\w)                       # HER2-
               | -(?=[\s.)]*$))
      | [\s.,;:'"()\[\]_/-]""",
    re.VERBOSE,
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)(?!\d{3}(?!\d))")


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
