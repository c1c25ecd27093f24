"""Checks and stores each HL7 message before it is acknowledged. A job then imports them in order, many at a time."""

import codecs
import io
import logging
import time
import uuid
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Length, Now

from chartsift.apps.documents.importing.filing import TEST_MESSAGE
from chartsift.apps.documents.importing.incoming_documents import check_identifiers
from chartsift.apps.documents.importing.uploads import PRIORITY_BYTES
from chartsift.apps.documents.models import ReadingSettings, Upload
from chartsift.apps.documents.signals import FEW_DOCUMENTS
from chartsift.apps.integrations import connections
from chartsift.apps.integrations.inbound import feeds
from chartsift.apps.integrations.models import Connection, ReceivedMessage
from chartsift.errors import UserError
from chartsift.jobs.models import Job
from chartsift.jobs.queue import Continue, Priority, enqueue
from chartsift.parsers.hl7 import mllp
from chartsift.parsers.hl7.mllp import Refusal
from chartsift.parsers.hl7.reader import UnsupportedTypeError, records_of, with_fragments_joined
from chartsift.parsers.hl7.syntax import messages_in
from chartsift.parsers.record import Record
from chartsift.sql import execute, fetch_rows

logger = logging.getLogger(__name__)

IMPORT = "feeds.import"
GATHER_SECONDS = 0.5  # An upload costs as much as twenty messages, so the job waits for more.
POLL_SECONDS = 0.1
RETRY_SECONDS = 30
REFUSALS_TO_ALERT = 10  # in a row
KEEP_DIGESTS = timedelta(days=7)  # The import recognises a later resend by its content.

_STORE = """
    INSERT INTO integrations_receivedmessage (connection_id, digest, content) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING
"""
# The lock stops the job from starting before the message commits.
_WAITING_JOB = """
    SELECT 1 FROM jobs_job WHERE state = 'waiting' AND key <> '' AND key = %s AND started_at IS NULL
    LIMIT 1 FOR SHARE SKIP LOCKED
"""


class Receiver:
    """One for each listener."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.project = connection, connection.project
        self._refusals, self._next_wake = 0, 0.0

    def receive(self, message: bytes) -> bytes:
        """Returns the acknowledgement. If it raises, the message may or may not be stored."""
        message = message.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
        header = mllp.header_of(message)
        if isinstance(outcome := self._read(message), list):
            if (was_erased := feeds.hooks.erasure_check(self.project)) and all(map(was_erased, outcome)):
                connections.record_error(self.connection, feeds.ERASED)
            else:
                self._store(message)
            self._refusals = 0
            return mllp.acknowledgement(header)
        self._refusals += 1
        text = f"A message was refused. {outcome[1]}"
        connections.record_error(self.connection, text, is_failing=self._refusals >= REFUSALS_TO_ALERT)
        return mllp.acknowledgement(header, *outcome)

    def _read(self, message: bytes) -> list[Record] | tuple[Refusal, str]:
        try:
            records = [one for found in with_fragments_joined(messages_in(message)) for one in records_of(found)]
            for record in records:
                check_identifiers(record)
        except UserError as error:
            return Refusal.TYPE if isinstance(error, UnsupportedTypeError) else Refusal.CONTENT, str(error)
        except Exception as error:  # Without an answer, the sender would repeat it for ever and hold up the rest.
            logger.exception("A message could not be parsed.")
            return Refusal.FAULT, f"It met an unexpected {type(error).__name__}. The server's log says where."
        if not records:
            return Refusal.CONTENT, "The frame holds no message."
        mode = next((record.test_mode for record in records if record.test_mode), "")
        if mode and not ReadingSettings.of(self.project.pk).accept_test_messages:
            return Refusal.MODE, TEST_MESSAGE.format(mode)
        return records

    def _store(self, message: bytes) -> None:
        # With a new MSH-7 it may change a value back, which only the import can tell from a resend.
        digest = self.project.keyed_hash("message", message.decode("latin-1").strip())
        key = f"feed:{self.connection.pk}"
        with transaction.atomic():
            execute(_STORE, [self.connection.pk, uuid.UUID(bytes=digest[:16]), message])
            # Waking the workers for every message would cost more than storing it.
            if time.monotonic() > self._next_wake or not fetch_rows(_WAITING_JOB, [key]):
                self._next_wake = time.monotonic() + GATHER_SECONDS / 2
                _enqueue_import(self.connection)


def _enqueue_import(connection: Connection) -> None:
    named: dict[str, Any] = {"key": f"feed:{connection.pk}", "payload": {"connection": connection.pk}}
    enqueue(IMPORT, project_id=connection.project_id, priority=Priority.HIGH, delay=GATHER_SECONDS, **named)


def _waiting() -> QuerySet[ReceivedMessage]:
    return ReceivedMessage.objects.filter(content__isnull=False)


def backlog(connection: Connection) -> int:
    return _waiting().filter(connection=connection).count()


def has_backlog(project_id: int, before: datetime) -> bool:
    return _waiting().filter(connection__project=project_id, received_at__lte=before).exists()


def import_waiting(job: Job) -> None:
    """One upload at a time, so that a patient's updates and merges apply in the order of their arrival."""
    if not (connection := Connection.objects.filter(pk=job.payload["connection"]).first()):
        return
    if last := Upload.objects.filter(pk=job.payload.get("last", 0)).first():
        if last.is_active and not last.is_opened:
            raise Continue(after=POLL_SECONDS)
        if last.failed or not last.is_opened:  # Someone may have cancelled it.
            text = f"Upload {last.pk} has messages that were acknowledged, but are not filed. Its page says why."
            connections.record_error(connection, text, is_failing=not last.is_opened)
    try:
        with transaction.atomic():
            job.report()
            if not (upload := _upload_next(connection)):
                return
            job.checkpoint({"last": upload.pk})
    except UserError as error:
        connections.record_error(connection, f"Messages wait, and none is lost. {error}", is_failing=True)
        raise Continue(after=RETRY_SECONDS) from error
    raise Continue(after=GATHER_SECONDS if not _waiting().filter(connection=connection).exists() else POLL_SECONDS)


def _upload_next(connection: Connection) -> Upload | None:
    """So few that an urgent one is indexed ahead of any large import."""
    waiting, ids, total = _waiting().filter(connection=connection).order_by("pk"), list[int](), 0
    for pk, size in waiting.values_list("pk", Length("content"))[:FEW_DOCUMENTS]:
        if ids and (total := total + size) > PRIORITY_BYTES // 4:
            break
        ids.append(pk)
    if not (contents := list(waiting.filter(pk__in=ids).select_for_update().values_list("content", flat=True))):
        return None
    file = io.BytesIO(b"".join(mllp.framed(bytes(content or b"")) for content in contents))
    upload = feeds.send(connection, file, f"{ids[0]}.hl7", batch=uuid.uuid4())
    ReceivedMessage.objects.filter(pk__in=ids).update(content=None)
    connections.record_messages(connection, len(contents))
    return upload


def enqueue_overdue() -> None:
    """Their job may have been cancelled, or have failed."""
    overdue = _waiting().filter(received_at__lt=Now() - timedelta(seconds=RETRY_SECONDS))
    for connection in Connection.objects.filter(pk__in=overdue.values("connection")):
        _enqueue_import(connection)


def delete_old() -> None:
    ReceivedMessage.objects.filter(content=None, received_at__lt=Now() - KEEP_DIGESTS).delete()
