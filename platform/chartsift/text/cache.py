"""Lets a form's questions share each analysis of a text, in bounded memory."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

SHORT, MEDIUM = 20_000, 200_000  # characters

T = TypeVar("T")


def _no_analyses(text: str) -> dict[object, Any]:
    return {}


# Each holds a batch of such texts, and their dehyphenated copies. An erasure clears the caches that modules name.
_short, _medium, _long = (lru_cache(size)(_no_analyses) for size in (512, 16, 2))


def cached_by_text(analyse: Callable[[str], T]) -> Callable[[str], T]:
    """Callers must not change the result."""

    @wraps(analyse, updated=())
    def cached(text: str) -> T:
        analyses = (_short if len(text) <= SHORT else _medium if len(text) <= MEDIUM else _long)(text)
        if analyse not in analyses:
            analyses[analyse] = analyse(text)
        result: T = analyses[analyse]
        return result

    return cached
