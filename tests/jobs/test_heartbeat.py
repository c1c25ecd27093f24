"""Only a machine that stays silent is cut off. `tests/faults/` freezes a real one."""

import time
from contextlib import ExitStack

import psycopg
import pytest

from chartsift.jobs import heartbeat
from chartsift.jobs.liveness import MACHINE_PREFIX, dedicated_connection, worker_name

FROZEN, BUSY, JUDGE = "f" * 12, "b" * 12, "e" * 12
SECONDS = 1


@pytest.fixture
def connect(db, monkeypatch):
    monkeypatch.setattr(heartbeat, "SILENT_SECONDS", SECONDS)
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(dedicated_connection(name))


def is_open(side):
    try:
        return bool(side.execute("SELECT pg_sleep(0.2)"))
    except psycopg.OperationalError:
        return False


def test_long_work_is_spared_and_so_is_a_machine_that_only_paused_with_the_database(connect):
    judge, busy, _ = (connect(f"{heartbeat.HEARTBEAT_PREFIX}{machine}") for machine in (JUDGE, BUSY, FROZEN))
    frozen = [connect(f"{MACHINE_PREFIX}{FROZEN}"), connect(worker_name("read", f"{FROZEN}01234567", 1))]
    connect(f"{heartbeat.HEARTBEAT_PREFIX}{BUSY}")  # One that it lost, and that the database has not missed yet.
    spared = [judge, busy, long_job := connect(f"{MACHINE_PREFIX}{BUSY}"), backup_by_hand := connect("")]
    for side in (long_job, backup_by_hand):
        side.execute("BEGIN")
    time.sleep(SECONDS + 0.1)

    suspects = heartbeat.beat(judge, set())
    assert suspects == {BUSY, FROZEN}
    assert all(map(is_open, frozen))
    heartbeat.beat(busy, set())
    heartbeat.beat(judge, suspects)
    assert not any(map(is_open, frozen))
    assert all(map(is_open, spared))
