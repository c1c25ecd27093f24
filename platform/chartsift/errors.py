"""Errors whose message is written for the user. Pages, the API and commands all show it as it is."""

import difflib
from collections.abc import Sequence

MAX_SUGGESTIONS = 12


class UserError(Exception):
    """The request or its input is wrong. The message names the cause and what to do."""

    def __init__(self, message: str, *, field: str = "", fields: dict[str, str] | None = None) -> None:
        """A form shows the message beside `field`, or each of `fields`' messages beside its own."""
        super().__init__(message)
        self.problem = message
        """A subclass leaves out where it lies, as in "(At character 3 of the search.)"."""
        self.fields = {field: message} if field else fields or {}


class ConflictError(UserError):
    """The request conflicts with a newer change."""


def did_you_mean(typed: str, names: Sequence[str]) -> str:
    if close := difflib.get_close_matches(typed.casefold(), names, n=3):
        return f"Did you mean {' or '.join(close)}?"
    return (
        f"Choose from {', '.join(names[:MAX_SUGGESTIONS])}{', …' if names[MAX_SUGGESTIONS:] else '.'}" if names else ""
    )
