"""Keep processes running, and make sure that none outlives this one."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from chartsift.errors import UserError
from chartsift.launcher import postgres
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.scratch import sweep_scratch

POLL_SECONDS = 0.25
GRACE_SECONDS = 10
STABLE_SECONDS = 20  # A process that ends sooner waits longer each time before it is restarted.
MAX_RESTART_DELAY = 5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Standard input is a pipe from the supervisor, which closes however that ends. A shell then kills the whole group.
PARENT_PIPE_FD = 9  # The shell's descriptor for it. One that is passed to a service must be higher.
EXIT_WITH_PARENT = (
    f'exec {PARENT_PIPE_FD}<&0 </dev/null; (read -r _ <&{PARENT_PIPE_FD}; kill -KILL 0) & exec "$@" {PARENT_PIPE_FD}<&-'
)


class StopRequested(BaseException):
    """The user asked to stop."""


def warn(message: str) -> None:
    with suppress(OSError):  # The log may be on the disk that is full.
        os.write(2, f"chartsift: {message}\n".encode(errors="replace"))


@dataclass
class Service:
    """A Python module that runs in a process group of its own, with whatever it starts."""

    name: str
    arguments: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()
    process: subprocess.Popen[bytes] | None = None
    starts_at: float = 0.0
    early_exits: int = 0

    def ensure_running(self, folder: Path) -> None:
        if self.process and (status := self.process.poll()) is not None:
            self.kill()
            self.early_exits = self.early_exits + 1 if time.monotonic() < self.starts_at + STABLE_SECONDS else 0
            self.starts_at = time.monotonic() + min(max(self.early_exits - 1, 0), MAX_RESTART_DELAY)
            warn(f"{self.name} ended with status {status}. Restarting.")
        if self.process is None and time.monotonic() >= self.starts_at:
            self.starts_at = time.monotonic()
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", EXIT_WITH_PARENT, "chartsift", sys.executable, "-P", "-m", *self.arguments],
                env={**os.environ, **self.environment},
                cwd=folder,
                stdin=subprocess.PIPE,
                pass_fds=self.descriptors,
                # Not a session of its own: Linux shares the processor evenly between sessions, whatever their niceness.
                process_group=0,
            )

    def kill(self) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
            self.process = None


@contextmanager
def supervised(services: Sequence[Service]) -> Iterator[None]:
    """Keep the services, and the private database, running for as long as the block lasts."""
    folder = data_folder()
    stopping = threading.Event()

    def watch() -> None:
        while not stopping.is_set():
            try:
                postgres.ensure_running(folder)
                for service in services:
                    service.ensure_running(folder.run)
            except (UserError, OSError) as error:
                warn(str(error))
                stopping.wait(MAX_RESTART_DELAY)
            stopping.wait(POLL_SECONDS)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join(GRACE_SECONDS)
        _stop(services)
        sweep_scratch(folder)


def _stop(services: Sequence[Service]) -> None:
    running = [service.process for service in services if service.process]
    deadline = time.monotonic() + GRACE_SECONDS
    for process in running:
        process.terminate()
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
    for service in services:
        service.kill()


@contextmanager
def until_stopped() -> Iterator[None]:
    """Leave the block quietly on Ctrl-C or SIGTERM. A second one ends this process at once."""
    # `nohup` has chosen to ignore SIGHUP.
    handled = [number for number in STOP_SIGNALS if number != signal.SIGHUP or not signal.getsignal(number)]

    def stop(number: int, frame: FrameType | None) -> None:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
        raise StopRequested

    for number in handled:
        signal.signal(number, stop)
    with suppress(StopRequested):
        yield
