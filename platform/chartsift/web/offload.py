"""Runs heavy work that a request must wait for in a sandbox, at a low priority, and one at a time on each machine."""

import logging
import pickle  # noqa: TID251 (between this process and its own child; no stored file is ever loaded)
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import django

from chartsift.errors import UserError
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.locks import locked
from chartsift.outages import OutageError, outage_in
from chartsift.sandbox import MemoryLimitError, Packet, Sandbox, SandboxError, TimeLimitError, serve, time_limit

logger = logging.getLogger("chartsift.web.offload")

MAX_WAITING = 3  # Out of a web process's eight threads, so that the rest can serve other requests.
MAX_MEMORY_MIB = 2048
MAX_SECONDS = 600
NICENESS = 10
BUSY = "The server is busy with other large files."

Result = TypeVar("Result")
_waiting = threading.BoundedSemaphore(MAX_WAITING)


@contextmanager
def offload_slot() -> Iterator[None]:
    """Take this machine's one slot, or refuse if too many requests are waiting for it."""
    if not _waiting.acquire(blocking=False):
        raise OutageError(BUSY)
    try:
        with locked(data_folder().run / "offload.lock"):
            yield
    finally:
        _waiting.release()


def offload(work: Callable[..., Result], *arguments: object) -> Result:
    """Call a top-level function in a sandbox. Take the `offload_slot` first."""
    try:
        with Sandbox(__name__, memory_mib=MAX_MEMORY_MIB) as sandbox:
            sandbox.send(Packet({}, pickle.dumps((work, arguments))))
            outcome: Result | Exception = pickle.loads(sandbox.receive().content)
    except TimeLimitError:
        raise UserError(f"It took over {MAX_SECONDS // 60} minutes, the limit. Split it.") from None
    except MemoryLimitError:
        raise UserError(f"It took over {MAX_MEMORY_MIB:,} MiB of memory, the limit. Split it.") from None
    except SandboxError:
        raise OutageError("The process that works on large files was stopped.") from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _call(pickled: bytes) -> object:
    """The function's result, or an exception that is safe to show."""
    django.setup()
    try:
        work, arguments = pickle.loads(pickled)
        with time_limit(clock_seconds=MAX_SECONDS):
            return work(*arguments)
    except Exception as error:
        if outage := outage_in(error):
            return OutageError(outage)
        if isinstance(error, UserError):
            return error
        logger.exception("The process that works on large files failed.")  # The log leaves the message out.
        return RuntimeError(type(error).__name__)


if __name__ == "__main__":
    serve(lambda request: Packet({}, pickle.dumps(_call(request.content))), niceness=NICENESS)
