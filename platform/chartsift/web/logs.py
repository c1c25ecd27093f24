import logging
import re
import traceback
from typing import Any


class PrivateFormatter(logging.Formatter):
    """Logs where an error arose and its type, but never its message, which may quote a patient's record."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return re.sub(r"/join/[\w-]+", "/join/…", super().formatMessage(record))  # the link is a secret

    def formatException(self, ei: Any) -> str:  # noqa: N802
        error: BaseException | None = ei[1]
        lines: list[str] = []
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            lines = [*traceback.format_tb(error.__traceback__), f"{type(error).__qualname__}\n", *lines]
            error = error.__cause__ or error.__context__
        return "".join(lines).rstrip()
