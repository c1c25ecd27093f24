import logging
import warnings
from io import StringIO

import psycopg
import pytest
from django.db import OperationalError

from chartsift.web import logs
from chartsift.web.logs import PrivateFormatter


def test_an_outage_is_one_line_a_minute_and_hides_no_other_error(monkeypatch):
    logger, handler = logging.Logger("django.request"), logging.StreamHandler(written := StringIO())
    handler.addFilter(logs.OutageFilter())
    handler.setFormatter(logs.PrivateFormatter())
    logger.addHandler(handler)
    away = OperationalError()
    away.__cause__ = psycopg.OperationalError()
    for second in range(70):
        monkeypatch.setattr(logs.time, "monotonic", lambda now=second: now)
        logger.error("Service Unavailable", exc_info=away)
    logger.error("Internal Server Error", exc_info=KeyError())
    first, second, *other = written.getvalue().splitlines()
    assert "The database cannot be reached." in first
    assert second.endswith(": 60.")
    assert other[-1] == "KeyError"


TELLTALE = "Okonkwo"


def logged(name, message, *arguments):
    return PrivateFormatter().format(logging.LogRecord(name, logging.ERROR, "library.py", 7, message, arguments, None))


@pytest.mark.parametrize("name", ["pydicom", "django.security.csrf", "django-q"])
def test_a_library_logs_its_place_and_its_fixed_words_only(name):
    assert logged(name, "Cannot read %r in row %d", TELLTALE, 3).endswith("Cannot read … in row … (library.py:7)")
    assert logged(name, f"Cannot read {TELLTALE}").endswith(f"{name}: … (library.py:7)")


def test_a_warning_logs_its_place_and_kind_only():
    text = warnings.formatwarning(f"Invalid name {TELLTALE}", UserWarning, "library.py", 7)
    assert logged("py.warnings", text).endswith("py.warnings: library.py:7: UserWarning")


def test_our_own_lines_keep_their_ids():
    assert logged("chartsift.jobs.worker", "Job %d failed.", 12).endswith("Job 12 failed.")
