"""Disconnects frozen machines, whose kernels keep their connections open, and with them their jobs and locks.

Each machine puts its id in the names of its connections, and runs a query every few seconds. The others terminate the
connections of a machine whose queries have stopped.
"""

import logging
import os
import threading
import time
from typing import Any

import psycopg

from chartsift.jobs.liveness import MACHINE_PREFIX, dedicated_connection

logger = logging.getLogger(__name__)

HEARTBEAT_PREFIX = "chartsift heartbeat "
INTERVAL_SECONDS = 2
SILENT_SECONDS = 20

SILENT_MACHINES = """
    SELECT substr(application_name, length(%(prefix)s) + 1) FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, %(prefix)s)
    GROUP BY 1 HAVING max(state_change) < now() - make_interval(secs => %(seconds)s)
"""
DISCONNECT_MACHINE = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND strpos(application_name, %s) > 0
"""


def start_heartbeat() -> None:
    """Call this in the supervisor before starting services, which inherit the machine's id."""
    machine = os.urandom(6).hex()
    os.environ["PGAPPNAME"] = f"{MACHINE_PREFIX}{machine}"
    threading.Thread(target=_run_heartbeat, args=[machine], daemon=True).start()


def _run_heartbeat(machine: str) -> None:
    while True:
        try:
            with dedicated_connection(f"{HEARTBEAT_PREFIX}{machine}") as connection:
                suspects: set[str] = set()
                while True:
                    suspects = beat(connection, suspects)
                    time.sleep(INTERVAL_SECONDS)
        except psycopg.Error:
            time.sleep(INTERVAL_SECONDS)


def beat(connection: psycopg.Connection[Any], suspects: set[str]) -> set[str]:
    """Disconnect the `suspects` that are still silent, and return the silent machines for the next beat."""
    silent = {
        machine
        for (machine,) in connection.execute(SILENT_MACHINES, {"prefix": HEARTBEAT_PREFIX, "seconds": SILENT_SECONDS})
    }
    # Require two beats in a row, because every machine seems silent after a pause of the database itself.
    for machine in silent & suspects:
        connection.execute(DISCONNECT_MACHINE, [machine])
        logger.warning("A machine has been silent for %s seconds, so its jobs go to others.", SILENT_SECONDS)
    return silent
