"""Work that a request must wait for, and that is too large to do beside other people's requests.

Each machine does one such piece at a time, in a process of its own, at a low priority and within limits.
"""

import logging
import os
import pickle  # noqa: TID251 (between this process and its own child; no stored file is ever loaded)
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any, TypeVar

import django
import psutil

from chartsift.errors import UserError
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.locks import locked
from chartsift.outages import OutageError, outage_in

logger = logging.getLogger("chartsift.web.offload")

MAX_WAITING = 3  # Of a web process's eight threads. The others stay free for everybody else.
MAX_MEMORY_MIB = 2048
MAX_SECONDS = 600
WATCH_SECONDS = 0.1
NICENESS = 10
BUSY = "The server is busy with other large files."

Result = TypeVar("Result")
_waiting = threading.BoundedSemaphore(MAX_WAITING)


@contextmanager
def offload_slot() -> Iterator[None]:
    """Wait for this machine's turn, unless too many are waiting."""
    if not _waiting.acquire(blocking=False):
        raise OutageError(BUSY)
    try:
        with locked(data_folder().run / "heavy.lock"):
            yield
    finally:
        _waiting.release()


def offload(work: Callable[..., Result], *arguments: object) -> Result:
    """Call a module's function in another process. Take a `offload_slot` first."""
    with TemporaryFile() as asked, TemporaryFile() as told:
        pickle.dump((work, arguments), asked)
        asked.seek(0)
        with psutil.Popen([sys.executable, "-P", "-m", __name__], stdin=asked, stdout=told) as process:
            try:
                status = _watched(process)
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        if status == -signal.SIGALRM:
            raise UserError(f"It took over {MAX_SECONDS // 60} minutes, the limit. Split it.")
        if status:
            raise OutageError("The process that works on large files was stopped.")
        told.seek(0)
        outcome: Result | Exception = pickle.load(told)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _watched(process: psutil.Popen) -> int:
    while True:
        with suppress(psutil.TimeoutExpired):
            return int(process.wait(WATCH_SECONDS))
        if process.memory_info().rss > MAX_MEMORY_MIB << 20:
            raise UserError(f"It took over {MAX_MEMORY_MIB:,} MiB of memory, the limit. Split it.")


def _outcome() -> Any:
    try:
        work, arguments = pickle.load(sys.stdin.buffer)
        return work(*arguments)
    except Exception as error:
        if outage := outage_in(error):
            return OutageError(outage)
        if isinstance(error, UserError):
            return error
        logger.exception("The process that works on large files failed.")  # The log leaves the message out.
        return RuntimeError(type(error).__name__)


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)  # It ends this process even if the web server is gone.
    os.nice(NICENESS)
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)  # What a library prints, even from C, must not land in the reply.
        django.setup()
        pickle.dump(_outcome(), reply)
