"""A django-q2 broker with no queue of its own. The Job table is the queue, and a task only wakes a worker."""

import logging
import os
import time
from typing import Any

import psycopg
from django.db import DatabaseError, connection
from django_q.brokers import Broker
from django_q.conf import Conf
from django_q.signing import SignedPackage

from chartsift.jobs.liveness import dedicated_connection, machine_id
from chartsift.jobs.queue import Priority, channel
from chartsift.jobs.worker import delete_old_jobs

logger = logging.getLogger(__name__)

POLL_SECONDS = 2.0  # Without a notification, a worker still checks this often for abandoned jobs.
RECONNECT_SECONDS = 0.5
CLEANUP_SECONDS = 3600

# Naming the priorities lets the index skip a backlog of jobs that are due already.
UNTIL_NEXT_JOB = """
    SELECT extract(epoch FROM min(run_after) - now())::float FROM jobs_job
    WHERE state = 'waiting' AND cluster = %s AND priority = ANY(%s) AND run_after > now()
"""


class JobBroker(Broker):
    def __init__(self, list_key: str | None = None) -> None:
        super().__init__(list_key)
        self.cache = None  # django-q2 would keep statistics there, which nothing reads.
        self.run = machine_id() + os.urandom(4).hex()
        self.listener: psycopg.Connection[Any] | None = None
        self.next_poll = self.next_cleanup = 0.0

    def dequeue(self) -> list[tuple[None, str]]:
        is_reconnecting = self.listener is None
        try:
            self._wait()
        except (psycopg.Error, DatabaseError):
            if not is_reconnecting:
                logger.warning("The %s cluster lost the database, and waits for it.", self.list_key)
            if self.listener is not None:
                self.listener.close()
            self.listener = None
            connection.close()
            time.sleep(RECONNECT_SECONDS)
            return []
        task = {"id": self.run, "name": "wake", "func": "chartsift.jobs.worker.work"}
        wake = (None, SignedPackage.dumps({**task, "args": (self.list_key, self.run), "kwargs": {}}))
        # After a reconnection, wake every worker, so that each reopens its liveness connection.
        return [wake] * (Conf.WORKERS if is_reconnecting else 1)

    def _wait(self) -> None:
        if self.listener is None:
            self.listener = dedicated_connection(f"chartsift listener {self.list_key} {self.run}")
            self.listener.execute(f"LISTEN {channel(self.list_key)}")
        if time.monotonic() > self.next_cleanup:
            self.next_cleanup = time.monotonic() + CLEANUP_SECONDS
            delete_old_jobs()
            connection.close()
        list(self.listener.notifies(timeout=max(self.next_poll - time.monotonic(), 0), stop_after=1))
        # Query before waking the worker, so that no job can fall due unnoticed in between.
        (seconds,) = self.listener.execute(UNTIL_NEXT_JOB, [self.list_key, Priority.values]).fetchone() or [None]
        self.next_poll = time.monotonic() + min(seconds or POLL_SECONDS, POLL_SECONDS)
