"""Run a data folder's PostgreSQL until nobody uses it: `python -m chartsift.launcher.postgres_keeper FOLDER`."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from chartsift.launcher.data_folder import SOCKET_NAME, DataFolder
from chartsift.launcher.locks import locked
from chartsift.launcher.tools import postgres_command

USERS_LOCK = "database-users.lock"
# PostgreSQL refuses root. This id has no account, so unlike `nobody` it is shared with no other service.
SERVER_USER_ID = 60_734

INITDB_OPTIONS = ["--username=chartsift", "--auth=trust", "--encoding=UTF8", "--no-instructions"]
# With the locale C, Korean text would have no trigrams.
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


def server_settings() -> dict[str, object]:
    memory_mb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20
    return {
        "listen_addresses": "",
        # Relative to the server's own folder, which no other user can enter, however long its path.
        "unix_socket_directories": ".",
        "max_connections": 100 + 4 * (os.cpu_count() or 1),
        "shared_buffers": f"{min(max(memory_mb // 16, 128), 2048)}MB",
        "work_mem": "16MB",
        "maintenance_work_mem": "256MB",
        "max_wal_size": "2GB",
        "random_page_cost": 1.1,
        "default_toast_compression": "lz4",  # Long texts are stored and read several times as fast.
        # Compiling a query takes longer than any of ours runs.
        "jit": "off",
        # A container's /dev/shm is too small for a parallel query.
        "dynamic_shared_memory_type": "mmap",
        # A failed statement, and the detail of its error, can quote a patient's text.
        "log_min_messages": "fatal",
        "log_min_error_statement": "panic",
        "log_error_verbosity": "terse",
        "log_checkpoints": "off",
    }


def start(program: str, options: list[str], folder: Path, descriptor: int) -> subprocess.Popen[bytes]:
    """Run a program on `folder`, which is open and locked as `descriptor`. Its children hold the lock too."""
    as_root = os.geteuid() == 0
    owner = folder.stat()
    return subprocess.Popen(
        # The server's user may be unable to enter the folders above its own, so it gets the open folder.
        [postgres_command(program), "-D", f"/proc/self/fd/{descriptor}" if as_root else folder, *options],
        pass_fds=[descriptor],
        cwd="/",
        env={"PATH": os.defpath, "LC_ALL": LOCALE, "TZ": "UTC"},
        user=owner.st_uid if as_root else None,
        group=owner.st_gid if as_root else None,
        extra_groups=[] if as_root else None,
    )


def change_owner(folder: Path, user_id: int) -> None:
    # The folder comes last, because its owner shows that the change is complete.
    for path in [*folder.rglob("*"), folder]:
        os.chown(path, user_id, user_id, follow_symlinks=False)


def initialise(folder: DataFolder) -> None:
    draft = folder.path / "postgres.new"
    draft.mkdir(mode=0o700, exist_ok=True)
    with locked(draft):  # An initdb whose keeper was killed may still be writing.
        shutil.rmtree(draft)
    draft.mkdir(mode=0o700)
    if os.geteuid() == 0:
        change_owner(draft, pwd.getpwnam("nobody").pw_uid)  # initdb needs a user with a name.
    with locked(draft) as descriptor:
        if start("initdb", INITDB_OPTIONS, draft, descriptor).wait():
            sys.exit(1)
    if os.geteuid() == 0:
        change_owner(draft, SERVER_USER_ID)
    draft.rename(folder.postgres)


def serve(folder: DataFolder, unused: threading.Event) -> int:
    with locked(folder.postgres) as descriptor:
        # Holding the lock proves that no server is running, even if its old process id has been reused.
        for stale in ("postmaster.pid", f"{SOCKET_NAME}.lock"):
            (folder.postgres / stale).unlink(missing_ok=True)
        options = [f"--{name}={value}" for name, value in server_settings().items()]
        server = start("postgres", options, folder.postgres, descriptor)

        def stop_when_unused() -> None:
            unused.wait()
            while server.returncode is None:  # A server that has only just started may miss one signal.
                server.send_signal(signal.SIGINT)
                time.sleep(1)

        threading.Thread(target=stop_when_unused, daemon=True).start()
        return server.wait()


def run_until_unused(folder: DataFolder) -> int:
    unused = threading.Event()

    def wait_for_last_user() -> None:
        # Held until this process ends, so that a new user waits and then starts its own keeper.
        with locked(folder.run / USERS_LOCK):
            unused.set()
            threading.Event().wait()

    threading.Thread(target=wait_for_last_user, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: unused.set())
    if not folder.postgres.exists():
        initialise(folder)
    if os.geteuid() == 0 and folder.postgres.stat().st_uid == 0:
        change_owner(folder.postgres, SERVER_USER_ID)  # As after `cp -r` by root.
    while (status := serve(folder, unused)) < 0 and not unused.is_set():
        time.sleep(0.5)  # It was killed.
    return status


if __name__ == "__main__":
    try:
        sys.exit(run_until_unused(DataFolder(Path(sys.argv[1]))))
    except PermissionError as error:
        sys.exit(f"its user may not use {error.filename}. As root, keep CHARTSIFT_CACHE open to other users.")
    except OSError as error:
        sys.exit(str(error))
