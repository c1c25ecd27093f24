"""A child process for work that may crash, hang or use too much memory: decoding, large files and deep models.

The parent holds a `Sandbox`, and the child's module calls `serve`. A packet is a JSON object and some bytes. The child
has a temporary folder of its own, writes no core dump, and ends with its parent.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import psutil

POLL_SECONDS = 0.06


class Packet(NamedTuple):
    fields: dict[str, Any]
    content: bytes = b""


class SandboxError(Exception):
    """The child process ended without a reply. Unless it is a subclass, the child crashed."""


class MemoryLimitError(SandboxError):
    pass


class TimeLimitError(SandboxError):
    pass


class KilledError(SandboxError):
    """By another process or by the kernel, usually because the machine is short of memory."""


class Sandbox:
    """Runs `python -m module`, which answers one request at a time. Close it after any error."""

    def __init__(self, module: str, *, memory_mib: int = 0, environment: Mapping[str, str] | None = None) -> None:
        self.memory_mib = memory_mib
        # The parent owns the folder, so it is removed even if the child is killed.
        self.temporary_folder = tempfile.TemporaryDirectory(prefix="chartsift-sandbox-")
        self.connection: Connection
        self.connection, child_end = Pipe()
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(child_end.fileno())],
                pass_fds=[child_end.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env={**os.environ, **(environment or {}), "TMPDIR": self.temporary_folder.name},
                process_group=0,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send(self, request: Packet) -> None:
        with self._reporting_exit():
            _send(self.connection, request)

    def has_replied(self, seconds: float) -> bool:
        """Wait up to `seconds` for the reply, or for the child to end."""
        return self.connection.poll(seconds)

    def receive(self) -> Packet:
        with self._reporting_exit():
            while not self.has_replied(POLL_SECONDS):
                if self.memory_mib and psutil.Process(self.process.pid).memory_info().rss > self.memory_mib << 20:
                    raise MemoryLimitError
            return _receive(self.connection)

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.connection.close()
        self.temporary_folder.cleanup()

    @contextmanager
    def _reporting_exit(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError, psutil.Error):
            if (status := self.process.wait()) in (-signal.SIGPROF, -signal.SIGALRM):
                raise TimeLimitError from None
            raise (KilledError if status == -signal.SIGKILL else SandboxError) from None


def serve(answer: Callable[[Packet], Packet], *, niceness: int = 0) -> NoReturn:
    """The child's main loop. Call it before slow imports, so that they run at the lower priority."""
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold patients' data.
    with suppress(OSError):  # When memory runs out, Linux should kill this process rather than the database.
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    while True:
        try:
            request = _receive(connection)
        except (EOFError, ConnectionError):
            os._exit(0)
        reply = answer(request)
        with suppress(ConnectionError):
            _send(connection, reply)


@contextmanager
def time_limit(*, processor_seconds: float = 0, clock_seconds: float = 0) -> Iterator[None]:
    """For the child. The timers' signals have no handler, so they end it even inside a library's native code."""
    signal.setitimer(signal.ITIMER_PROF, processor_seconds)
    signal.setitimer(signal.ITIMER_REAL, clock_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _exit_with_parent() -> None:
    """Standard input is a pipe from the parent, which closes however the parent ends."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _send(connection: Connection, packet: Packet) -> None:
    connection.send_bytes(json.dumps(packet.fields).encode())
    connection.send_bytes(packet.content)


def _receive(connection: Connection) -> Packet:
    return Packet(json.loads(connection.recv_bytes()), connection.recv_bytes())
