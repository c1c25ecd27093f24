"""The API's rate limit. It is counted in the database, so it holds across processes and machines."""

from typing import Any

from django.conf import settings
from django.db import DatabaseError
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from chartsift.compiled_queries import run_prepared
from chartsift.outages import outage_in
from chartsift.sql import execute
from chartsift.web.client_address import client_address

WINDOW_SECONDS = 60
ANONYMOUS_PER_MINUTE = 60

COUNT_REQUEST = """
    INSERT INTO accounts_requestcount AS seen (caller, minute, count)
    VALUES ($1, floor(extract(epoch FROM now()) / $2), 1)
    ON CONFLICT (caller, minute) DO UPDATE SET count = seen.count + 1
    RETURNING count, minute, (minute + 1) * $2 - extract(epoch FROM now())::float
"""
DELETE_OLD_COUNTS = """
    DELETE FROM accounts_requestcount
    WHERE ctid IN (SELECT ctid FROM accounts_requestcount WHERE minute < %s FOR UPDATE SKIP LOCKED)
"""


class PerMinuteThrottle(BaseThrottle):
    seconds_left = 0.0

    def allow_request(self, request: Request, view: Any) -> bool:
        is_signed_in = request.user.is_authenticated
        caller = f"user {request.user.pk}" if is_signed_in else f"address {client_address(request)}"
        try:
            [(count, minute, self.seconds_left)] = run_prepared(COUNT_REQUEST, caller, WINDOW_SECONDS)
            if count == 1:
                execute(DELETE_OLD_COUNTS, [minute])
        except DatabaseError as error:
            if outage_in(error):
                return True  # With the database's disk full, people can still read.
            raise
        return bool(count <= (settings.API_REQUESTS_A_MINUTE if is_signed_in else ANONYMOUS_PER_MINUTE))

    def wait(self) -> float:
        return self.seconds_left
