"""Which words of a report describe disease in situ, whose grade, size and margins are not the invasive tumour's."""

import re

import numpy as np

from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.tokens import Array, TokenisedText, cached_per_text

_IN_SITU = r"(?:in[-\s]?situ\b(?!\W{1,3}hybrid)|non-?\s?invasive\b)"
_INVASIVE, _AND = r"(?:invasive|infiltrating)\b", r",?\s+(?:and|&)\s+"
_ALONE = rf"{_IN_SITU}(?!{_AND}{_INVASIVE})"
_MARKERS = re.compile(
    rf"\b(?:(?P<invasive>{_INVASIVE}(?:{_AND}{_IN_SITU})?)|{_ALONE}|(?-i:[DL]CIS)\b|intraductal\b)", re.IGNORECASE
)
_FOLLOWS = re.compile(rf",?\s+{_ALONE}", re.IGNORECASE)
_PRECEDES = re.compile(rf"(?<!invasive and )(?<!infiltrating and )\b{_IN_SITU}\s+\Z", re.IGNORECASE)
_REACH_BACK, _BESIDE_INVASIVE = 4, 0.4


def names_disease_in_situ(text: str, start: int, end: int) -> bool:
    """Whether the words around a name, such as "ductal carcinoma", make it that of another disease."""
    return bool(_FOLLOWS.match(text, end) or _PRECEDES.search(text, max(0, start - 16), start))


@cached_per_text
def about_disease_in_situ(words: TokenisedText) -> Array:
    """For each token: 1 if it is, and less in a statement that began with the invasive tumour."""
    degree, statement = np.zeros(len(words.tokens), np.float32), statements_of(words).number
    if not words.vocabulary & {"situ", "insitu", "dcis", "lcis", "intraductal", "non", "noninvasive"}:
        return degree
    invasive_in = -1
    for marker in _MARKERS.finditer(words.item.text):
        at = int(words.covering(*marker.span())[0])
        start, end = statement.searchsorted([statement[at], statement[at] + 1])
        if marker["invasive"]:
            degree[at:end], invasive_in = 0, statement[at]
        elif invasive_in == statement[at]:
            degree[at:end] = _BESIDE_INVASIVE
        else:
            degree[max(start, at - _REACH_BACK) : end] = 1
    return degree
