"""Records what each connection has done, and alerts the managers once when it fails or goes silent."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from chartsift.apps.integrations.alerts.raising import raise_alerts, subscribers
from chartsift.apps.integrations.models import Alert, Connection

KEPT_ERRORS = 10


def register(project_id: int, kind: str, address: str, *, silent_after: timedelta | None = None) -> Connection:
    chosen = {"silent_after": silent_after}
    return Connection.objects.update_or_create(project_id=project_id, kind=kind, address=address, defaults=chosen)[0]


def record_messages(connection: Connection, count: int = 1) -> None:
    """Messages have passed, so any failure or silence is over. With a count of 0, only the failure is."""
    passed = {"messages": F("messages") + count, "last_message_at": Now(), "is_silent": False} if count else {}
    Connection.objects.filter(pk=connection.pk).update(is_failing=False, **passed)


@transaction.atomic
def record_error(connection: Connection, text: str, *, is_failing: bool = False) -> None:
    """`text` must quote no secret and no record. `is_failing` alerts the managers, once until a message passes."""
    if not (stored := Connection.objects.filter(pk=connection.pk).select_for_update(no_key=True).first()):
        return
    others = [error for error in stored.errors if error["text"] != text]
    stored.errors = [{"at": timezone.now().isoformat(), "text": text}, *others][:KEPT_ERRORS]
    if is_failing and not stored.is_failing:
        stored.is_failing = True
        _alert_managers(stored, Alert.Kind.FAILED)
    stored.save(update_fields=["errors", "is_failing"])


@transaction.atomic
def alert_silent_feeds() -> None:
    """Workers run this, so a listener that has died is noticed too."""
    heard = Connection.objects.filter(is_silent=False).alias(last=Coalesce("last_message_at", "created_at"))
    for connection in heard.filter(last__lt=Now() - F("silent_after")).select_for_update(no_key=True, skip_locked=True):
        Connection.objects.filter(pk=connection.pk).update(is_silent=True)
        _alert_managers(connection, Alert.Kind.SILENT)


def _alert_managers(connection: Connection, kind: str) -> None:
    members = subscribers(connection.project_id, kind)
    raise_alerts(connection.project_id, [Alert(member=one, kind=kind, connection=connection) for one in members])
