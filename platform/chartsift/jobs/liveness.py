"""Which workers are alive. Each keeps a named connection open, which `pg_stat_activity` lists.

So a busy worker needs no heartbeat thread, and any machine notices a dead one at once.
"""

import os
from collections import Counter
from typing import Any

import psycopg
from django.db import connection
from django.db.backends.signals import connection_created

from chartsift.jobs.clusters import CLUSTERS
from chartsift.sql import fetch_column

WORKER_PREFIX = "chartsift worker"
MACHINE_PREFIX = "chartsift machine "
# Both ends notice a lost machine within half a minute. By default its locks would be held for two hours.
KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
SET_KEEPALIVES = "".join(f"SET tcp_{name} = {value};" for name, value in KEEPALIVES.items())
CONNECTION_NAMES = """
    SELECT application_name FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, %s)
"""


def configure_connections() -> None:
    options = connection.settings_dict["OPTIONS"]
    options |= {"connect_timeout": 10, **KEEPALIVES, **options}
    if machine_id():
        options["application_name"] = os.environ["PGAPPNAME"]
    connection_created.connect(_set_keepalives)


def machine_id() -> str:
    """The id from `start_heartbeat`, if a supervisor started this process."""
    name = os.environ.get("PGAPPNAME", "")
    return name.removeprefix(MACHINE_PREFIX) if name.startswith(MACHINE_PREFIX) else ""


def _set_keepalives(connection: Any, **_: Any) -> None:
    connection.connection.execute(SET_KEEPALIVES)


def dedicated_connection(name: str) -> psycopg.Connection[Any]:
    """A connection that Django neither closes nor puts in a transaction."""
    dedicated = psycopg.connect(**{**connection.get_connection_params(), "application_name": name}, autocommit=True)
    dedicated.execute(f"{SET_KEEPALIVES} SET idle_session_timeout = 0")
    return dedicated


def worker_name(cluster: str, run: str, pid: int | str) -> str:
    return f"{WORKER_PREFIX} {cluster} {run} {pid}"


class WorkerConnection:
    def __init__(self, cluster: str, run: str) -> None:
        self.name = worker_name(cluster, run, os.getpid())
        self.dedicated = dedicated_connection(self.name)

    def renew(self) -> None:
        try:
            self.dedicated.execute("")
        except psycopg.OperationalError:
            self.dedicated = dedicated_connection(self.name)


def live_workers() -> set[str]:
    return set(fetch_column(CONNECTION_NAMES, [WORKER_PREFIX]))


def workers_by_cluster() -> dict[str, int]:
    counts = Counter(name.removeprefix(f"{WORKER_PREFIX} ").partition(" ")[0] for name in live_workers())
    return {cluster: counts[cluster] for cluster in CLUSTERS}
