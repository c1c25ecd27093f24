"""The private PostgreSQL runs while any command uses the data folder.

Each user holds a shared lock. A keeper process runs the server, and stops it when the last lock is gone.
So commands start and end in any order, and `kill -9` leaves nothing behind.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from psycopg import pq

from chartsift.errors import UserError
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.locks import is_locked, locked
from chartsift.launcher.postgres_keeper import USERS_LOCK
from chartsift.launcher.tools import postgres_command
from chartsift.storage.disk_space import free_bytes

KEEPER_LOCK = "database-keeper.lock"
POLL_SECONDS = 0.05
MIN_FREE_BYTES = 2**24  # One file of its write-ahead log.


@contextmanager
def private_postgres(folder: DataFolder) -> Iterator[None]:
    postgres_command()
    try:
        with locked(folder.run / USERS_LOCK, shared=True):
            _start(folder)
            yield
    finally:
        # The last user waits for the server to stop, so the folder can be copied or removed once the command ends.
        while is_locked(folder.run / KEEPER_LOCK) and not _has_users(folder):
            time.sleep(POLL_SECONDS)


def _has_users(folder: DataFolder) -> bool:
    # Users hold the lock shared. The keeper takes it exclusively once they are gone.
    return is_locked(folder.run / USERS_LOCK) and not is_locked(folder.run / USERS_LOCK, shared=True)


def ensure_running(folder: DataFolder) -> None:
    """For a long-running command: restart a killed keeper, or recreate a socket link that was removed from /tmp."""
    is_kept = is_locked(folder.run / KEEPER_LOCK) and folder.socket_folder.exists()
    if not is_kept and not os.environ.get("DATABASE_URL"):
        _start(folder)


def _start(folder: DataFolder) -> None:
    _link_socket_folder(folder)
    log = folder.run / "postgres.log"
    keeper = None
    while True:
        if keeper and keeper.poll():
            if free_bytes(folder.path) < MIN_FREE_BYTES:  # Then the log could not say so.
                raise UserError(f"PostgreSQL did not start: the disk that holds {folder.path} is full. Make room.")
            raise UserError(f"PostgreSQL did not start: {_cause(log.read_text(errors='replace'))} See {log}.")
        with suppress(BlockingIOError), locked(folder.run / KEEPER_LOCK, wait=False) as lock, log.open("ab") as output:
            _stop_abandoned_server(folder)
            keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", "chartsift.launcher.postgres_keeper", folder.path],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                start_new_session=True,
            )
        if pq.PGconn.ping(folder.private_database_url().encode()) == pq.Ping.OK:
            return
        time.sleep(POLL_SECONDS)


def _stop_abandoned_server(folder: DataFolder) -> None:
    """Stop a server whose keeper was killed. Each of a server's processes holds the lock on its folder."""
    if folder.postgres.exists() and is_locked(folder.postgres):
        with suppress(OSError, ValueError):
            os.kill(int((folder.postgres / "postmaster.pid").read_text().partition("\n")[0]), signal.SIGINT)
        with locked(folder.postgres):
            pass


def _cause(log: str) -> str:
    lines = log.strip().splitlines()[-4:] or ["no cause was logged"]
    return next((line for line in reversed(lines) if "FATAL" in line), lines[-1]).rstrip(".") + "."


def _link_socket_folder(folder: DataFolder) -> None:
    link = folder.socket_folder
    if link == folder.postgres:
        return
    link.parent.mkdir(mode=0o700, exist_ok=True)
    found = link.parent.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise UserError(f"{link.parent} is open to another user. Remove it, or choose a shorter data folder.")
    with locked(link.parent):
        if not link.is_symlink():
            link.symlink_to(folder.postgres)
