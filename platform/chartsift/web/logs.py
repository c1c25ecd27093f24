import logging
import re
import threading
import time
import traceback
from collections import Counter
from typing import Any

from chartsift.outages import causes_of, outage_in

# Loggers whose messages hold no record. gunicorn's have a formatter of their own.
TRUSTED = re.compile(r"chartsift\.|gunicorn\.|django-q\.cluster$")
WARNING_LOCATION = re.compile(r".*?:\d+: \w+")
OUTAGE_REPORT_SECONDS = 60


class OutageFilter(logging.Filter):
    """An outage fails every request and job alike, so a process reports it in one line a minute, with no traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._quiet_until: dict[str, float] = {}
        self._failures: Counter[str] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if not (outage := outage_in(record.exc_info[1] if record.exc_info else None)):
            return True
        with self._lock:
            self._failures[outage] += 1
            if (now := time.monotonic()) < self._quiet_until.get(outage, now):
                return False
            self._quiet_until[outage] = now + OUTAGE_REPORT_SECONDS
            failures = self._failures.pop(outage)
        record.name, record.exc_info, record.exc_text = "chartsift.outages", None, None
        record.msg, record.args = "%s Failed requests and jobs since the last such line: %s.", (outage, failures)
        return True


class PrivateFormatter(logging.Formatter):
    """Logs where an error arose and its type, but never its message, which may quote a patient's record."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        if not TRUSTED.match(f"{record.name}.{record.module}"):
            record.message = _without_values(record)
        return super().formatMessage(record)

    def formatException(self, ei: Any) -> str:  # noqa: N802
        parts = [
            f"{''.join(traceback.format_tb(one.__traceback__))}{type(one).__qualname__}" for one in causes_of(ei[1])
        ]
        return "\n".join(reversed(parts))


def _without_values(record: logging.LogRecord) -> str:
    """A library may quote a cell, a file name or a URL, so only its format string and location are kept."""
    if record.name == "py.warnings":
        return found[0] if (found := WARNING_LOCATION.match(record.message)) else ""
    if match := getattr(getattr(record, "request", None), "resolver_match", None):
        return f"{getattr(record, 'status_code', '')} at /{match.route}"
    wording = re.sub(r"%(\(\w+\))?[-.\d]*[a-z]", "…", str(record.msg)) if record.args else "…"
    return f"{wording} ({record.pathname}:{record.lineno})"
