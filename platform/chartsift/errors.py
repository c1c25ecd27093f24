"""Errors whose message is written for the user. Pages, the API and commands all show it as it is."""


class UserError(Exception):
    """The request or its input is wrong. The message names the cause and what to do."""

    def __init__(self, message: str, *, fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or {}


class ConflictError(UserError):
    """The request conflicts with a newer change."""
