"""Reads files in a child process, so that a decoder that crashes, hangs or swells harms nothing else."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Self

import psutil

from chartsift.ocr.limits import OcrLimits
from chartsift.ocr.pages import FailedPage, ReadOptions, ReadPage, UnreadableFileError, WordBox

WATCH_SECONDS = 0.06
MAX_STOPS_IN_A_ROW = 3
ROOM_FOR_A_PAGE = 2**23
# Work is spread by page, which wastes less than threads inside one page.
CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OMP_THREAD_LIMIT": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}


class DecoderStoppedError(UnreadableFileError):
    """The child process crashed, or was stopped at a limit."""


class _KilledError(DecoderStoppedError):
    """From outside, as when the machine is short of memory. The page may not be to blame."""


class OcrClient:
    """One child process, started on first use and again after it dies. For one thread at a time."""

    def __init__(self, limits: OcrLimits | None = None) -> None:
        self.limits = limits or OcrLimits.from_environment()
        self._child: _Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def count_pages(self, path: str | os.PathLike[str]) -> int:
        """Raises UnreadableFileError if the file as a whole cannot be read."""
        reply, _ = self._ask({"do": "count", "path": str(Path(path).absolute())})
        return int(reply["count"])

    def read_header(self, path: Path) -> dict[str, str]:
        return dict(self._ask({"do": "header", "path": str(path.absolute())})[0]["header"])

    def read(
        self, path: str | os.PathLike[str], numbers: Iterable[int], options: ReadOptions, *, images: bool = True
    ) -> Iterator[ReadPage | FailedPage]:
        """One result for each page number, which count from 1. A page that cannot be read fails alone."""
        request = {"do": "read", "path": str(Path(path).absolute()), "options": asdict(options), "images": images}
        stops: list[str] = []
        for number in numbers:
            if len(stops) >= MAX_STOPS_IN_A_ROW:
                yield FailedPage(number, f"Not tried, as the {len(stops)} pages before it failed. {stops[-1]}")
                continue
            page: ReadPage | FailedPage
            try:
                page = _page(*self._ask({**request, "number": number}))
                stops.clear()
            except UnreadableFileError as error:
                page = FailedPage(number, str(error))
                if isinstance(error, DecoderStoppedError):
                    stops.append(str(error))
            yield page

    def read_stored_image(self, image: bytes, options: ReadOptions) -> ReadPage:
        """Read a stored page image as it lies, so that the boxes of older readings stay right."""
        reply, _ = self._ask({"do": "again", "options": asdict(options)}, image)
        return _page(reply, image)

    def write_excerpt(self, path: Path, numbers: list[int], out: Path) -> tuple[str, list[int]]:
        """A file of just these pages. Returns its suffix, and the pages that were sound enough to be copied."""
        request = {"do": "excerpt", "path": str(path.absolute()), "numbers": numbers, "out": str(out.absolute())}
        reply, _ = self._ask(request)
        return reply["suffix"], reply["numbers"]

    def _ask(self, request: dict[str, Any], payload: bytes = b"") -> tuple[dict[str, Any], bytes]:
        try:
            return self._ask_once(request, payload)
        except _KilledError:
            return self._ask_once(request, payload)

    def _ask_once(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        if self._child and self._child.process.poll() is not None:
            self.close()
        self._child = self._child or _Child(self.limits)
        try:
            reply, image = self._child.ask(request, payload)
        except BaseException:
            self.close()
            raise
        if "error" in reply:
            raise UnreadableFileError(reply["error"])
        return reply, image


def _page(reply: dict[str, Any], image: bytes) -> ReadPage:
    words = tuple(WordBox(*word) for word in reply["words"])
    return ReadPage(**{**reply, "words": words, "image": image or None, "not_read": tuple(reply["not_read"])})


class _Child:
    def __init__(self, limits: OcrLimits) -> None:
        self.limits = limits
        # Tesseract is handed pages as files. They must go even when the child is killed.
        self.scratch = tempfile.TemporaryDirectory(prefix="chartsift-reading-")
        self.connection: Connection
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    f"{__package__}.server",
                    str(theirs.fileno()),
                    json.dumps(asdict(limits)),
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={**os.environ, **CHILD_ENVIRONMENT, "TMPDIR": self.scratch.name},
                process_group=0,
            )
        self.watched = psutil.Process(self.process.pid)

    def ask(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        try:
            self.connection.send_bytes(json.dumps(request).encode())
            self.connection.send_bytes(payload)
            while not self.connection.poll(WATCH_SECONDS):
                if self.watched.memory_info().rss > self.limits.memory_mib << 20:
                    raise DecoderStoppedError(
                        f"Reading it took over {self.limits.memory_mib} MiB of memory, the limit."
                    )
            return json.loads(self.connection.recv_bytes()), self.connection.recv_bytes()
        except (EOFError, OSError, psutil.Error):
            # The child keeps its own time with timers, which end it even if this process is gone.
            if self.process.wait() in (-signal.SIGPROF, -signal.SIGALRM):
                raise DecoderStoppedError(
                    f"Reading it took too long. The limit for a page is {self.limits.decoding_seconds:g} seconds "
                    f"to decode and {self.limits.recognising_seconds:g} to recognise."
                ) from None
            # A full disk stops Tesseract too. Then this raises, and the page is not taken for a bad one.
            Path(self.scratch.name, "room").write_bytes(bytes(ROOM_FOR_A_PAGE))
            crash = _KilledError if self.process.returncode == -signal.SIGKILL else DecoderStoppedError
            raise crash("Reading it crashed. Try again, and if it fails again, scan it anew.") from None

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.connection.close()
        self.scratch.cleanup()
