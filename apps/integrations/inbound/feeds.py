"""What the listener and the pull share: who sends their uploads, and how a page knows that they are running."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import IO, Any

import psycopg
from django.utils import timezone

from chartsift.accounts.models import Member, Project
from chartsift.apps.documents.importing import uploads
from chartsift.apps.documents.models import Upload
from chartsift.apps.integrations import connections
from chartsift.apps.integrations.models import Connection
from chartsift.errors import UserError
from chartsift.jobs.liveness import dedicated_connection
from chartsift.parsers.record import Record
from chartsift.sql import execute, fetch_rows

RECONNECT_SECONDS = 2
ERASED = "An erased patient's earlier data was sent again, and was not stored."


class FeedHooks:
    """Set in `AppConfig.ready` by the apps that this one may not import."""

    erasure_check: Callable[[Project], Callable[[Record], bool] | None]
    """Gives a test of whether a record would restore what was erased, or None if nobody has been erased."""


hooks = FeedHooks()


def register(member: Member, kind: str, address: str, *, username: str | None, silence: float) -> Connection:
    """`silence` is in minutes, and 0 raises no alert."""
    connection = connections.register(member.project_id, kind, address, silent_after=timedelta(minutes=silence) or None)
    save_state(connection, user=username)
    return connection


def save_state(connection: Connection, **changes: Any) -> None:
    Connection.objects.filter(pk=connection.pk).update(state=connection.state | changes)
    connection.state |= changes


def sender_of(connection: Connection) -> Member:
    """Looked up each time, so that a feed outlasts the manager who set it up."""
    return uploads.sender_in(connection.project_id, connection.state.get("user"))


def send(connection: Connection, file: IO[bytes], name: str, **details: Any) -> Upload:
    name = f"{connection.get_kind_display()}/{timezone.localtime():%Y-%m-%d %H.%M.%S} {name}"
    return uploads.receive(sender_of(connection), file, name=name, mail=False, **details)


def waiting_uploads(connection: Connection) -> int:
    waiting = Upload.objects.active().filter(project=connection.project_id)
    return waiting.filter(name__startswith=f"{connection.get_kind_display()}/").count()


def _channel(connection: Connection) -> str:
    return f"chartsift_feed_{connection.pk}"


def announce(connection: Connection) -> threading.Event:
    """Show that this process runs the feed. The event is set when someone presses its test button."""
    tested = threading.Event()

    def stay() -> None:
        while True:
            try:
                with dedicated_connection(_channel(connection)) as database:
                    database.execute(f"LISTEN {_channel(connection)}")
                    for _ in database.notifies():
                        tested.set()
            except psycopg.Error:
                time.sleep(RECONNECT_SECONDS)

    threading.Thread(target=stay, daemon=True).start()
    return tested


def is_running(connection: Connection) -> bool:
    announced = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = %s"
    return bool(fetch_rows(announced, [_channel(connection)]))


def test(connection: Connection) -> str:
    """Only the feed's own process has its keys, so it does the testing."""
    is_listener = connection.kind == Connection.Kind.HL7
    if not is_running(connection):
        raise UserError(
            f"It is not running. Ask the operator to start `chartsift {'listen' if is_listener else 'pull'}`."
        )
    execute(f"NOTIFY {_channel(connection)}")
    if is_listener:
        return "The listener is running."
    if connection.is_failing:
        raise UserError("Its last run failed, and it tries again now. Reload this page to see how that ends.")
    return "It is running, and pulls again now. Any error will appear here."
