"""Cuts off a machine that froze. Its kernel may still answer, so its connections would keep its jobs and locks.

Each machine names all its connections after itself, and asks one question every few seconds. The others end the
connections of one that has stopped asking. If it thaws, it finds that it lost the database, and its jobs with it.
"""

import logging
import os
import threading
import time
from typing import Any

import psycopg

from chartsift.jobs.liveness import MACHINE_PREFIX, dedicated_connection

logger = logging.getLogger(__name__)

HEARTBEAT_PREFIX = "chartsift pulse "
INTERVAL_SECONDS = 2
SILENT_SECONDS = 20

SILENT_MACHINES = """
    SELECT substr(application_name, length(%(pulse)s) + 1) FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, %(pulse)s)
    GROUP BY 1 HAVING max(state_change) < now() - make_interval(secs => %(seconds)s)
"""
DISCONNECT_MACHINE = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND strpos(application_name, %s) > 0
"""


def start_heartbeat() -> None:
    """For the supervisor, before it starts the processes that it speaks for."""
    machine = os.urandom(6).hex()
    os.environ["PGAPPNAME"] = f"{MACHINE_PREFIX}{machine}"
    threading.Thread(target=_run_heartbeat, args=[machine], daemon=True).start()


def _run_heartbeat(machine: str) -> None:
    while True:
        try:
            with dedicated_connection(f"{HEARTBEAT_PREFIX}{machine}") as side:
                suspects: set[str] = set()
                while True:
                    suspects = beat(side, suspects)
                    time.sleep(INTERVAL_SECONDS)
        except psycopg.Error:
            time.sleep(INTERVAL_SECONDS)


def beat(side: psycopg.Connection[Any], suspects: set[str]) -> set[str]:
    """Returns the silent machines, which are the next beat's suspects."""
    silent = {
        machine for (machine,) in side.execute(SILENT_MACHINES, {"pulse": HEARTBEAT_PREFIX, "seconds": SILENT_SECONDS})
    }
    # Only at the second time of asking: after a pause of the database itself, every machine seems silent.
    for machine in silent & suspects:
        side.execute(DISCONNECT_MACHINE, [machine])
        logger.warning("A machine has been silent for %s seconds, so its jobs go to others.", SILENT_SECONDS)
    return silent
