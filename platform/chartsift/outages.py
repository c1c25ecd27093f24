"""Recognises outages: temporary failures of the disk, database or storage, after which work can be retried."""

import errno
from collections.abc import Iterator

import psycopg

DISK_FULL = "The server's disk is full."
DATABASE_FULL = "The database's disk is full."
DATABASE_UNREACHABLE = "The database cannot be reached."

NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# PostgreSQL's classes of error: a lost connection, too many connections, and a server that stops or starts.
UNAVAILABLE_SQLSTATES = ("08", "53300", "57P")


class OutageError(Exception):
    """Its message describes the outage, and never quotes a record."""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what caused it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def outage_in(raised: BaseException | None) -> str:
    """The description of the outage that caused an error, or the empty string."""
    for error in causes_of(raised):
        if isinstance(error, OutageError):
            return str(error)
        if isinstance(error, OSError) and error.errno in NO_SPACE_ERRNOS:
            return DISK_FULL
        if isinstance(error, psycopg.errors.DiskFull):
            return DATABASE_FULL
        if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(UNAVAILABLE_SQLSTATES):
            return DATABASE_UNREACHABLE
        if isinstance(error, psycopg.Error) and error.diag.severity_nonlocalized == "PANIC":
            return DATABASE_UNREACHABLE
    return ""
