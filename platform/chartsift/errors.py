"""Errors whose message is written for the user. Pages, the API and commands all show it as it is."""


class UserError(Exception):
    """The request or its input is wrong. The message names the cause and what to do."""

    def __init__(self, message: str, *, field: str = "", fields: dict[str, str] | None = None) -> None:
        """A form shows the message beside `field`, or each of `fields`' messages beside its own."""
        super().__init__(message)
        self.fields = {field: message} if field else fields or {}


class ConflictError(UserError):
    """The request conflicts with a newer change."""
