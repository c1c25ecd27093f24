import logging
from io import StringIO

import psycopg
from django.db import OperationalError

from chartsift.web import logs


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
