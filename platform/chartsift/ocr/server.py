"""The process behind a Reader. It answers one request at a time, until its parent goes."""

import contextlib
import json
import resource
import signal
import sys
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.ocr import formats, pipeline
from chartsift.ocr.engines import choose_engine
from chartsift.ocr.limits import MAX_PAGES, OcrLimits
from chartsift.ocr.pages import ReadOptions, ReadPage, UnreadableFileError
from chartsift.parsers.parsed_text import Text

PATIENCE = 5


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """The timers' signals have no handler, so they end the process even in the middle of a library's loop.

    The limit is on processor time, so that a busy machine fails no page. The clock catches a process that only waits.
    """
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds * PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)


class OcrServer:
    def __init__(self, limits: OcrLimits) -> None:
        self.limits = limits
        # The last file stays open, so that its next page is cheap to reach.
        self.opened: tuple[object, formats.PagedFile] | None = None
        self.pages_decoded = 0

    def answer(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        if request["do"] == "count":
            with self.decoding():
                return {"count": self.source(Path(request["path"])).count}, b""
        if request["do"] == "header":
            with self.decoding():
                return {"header": self.source(Path(request["path"])).header}, b""
        if request["do"] == "excerpt":
            return self.excerpt(Path(request["path"]), request["numbers"], Path(request["out"])), b""
        options = ReadOptions(**request["options"] | {"languages": tuple(request["options"]["languages"])})
        page = self.read_stored_image(payload, options) if request["do"] == "again" else self.read(request, options)
        return {**vars(page), "words": [list(vars(word).values()) for word in page.words], "image": None}, (
            page.image or b""
        )

    def read(self, request: dict[str, Any], options: ReadOptions) -> ReadPage:
        number = request["number"]
        with self.decoding():
            source = self.source(Path(request["path"]))
            if not 1 <= number <= source.count:
                raise UnreadableFileError(f"The file has no page {number}: its last is {source.count}.")
            self.pages_decoded += 1
            sheet = source.text(options.encoding) if source.text else source.decode_page(number - 1)
        if isinstance(sheet, Text):
            return pipeline.read_text(number, sheet)
        engine = choose_engine(options)  # outside the limits, as a first use may install Tesseract
        with time_limit(self.limits.recognising_seconds):
            return pipeline.read_page(number, sheet, engine, keep_image=request["images"])

    def excerpt(self, path: Path, numbers: list[int], out: Path) -> dict[str, Any]:
        from chartsift.ocr.page_extraction import write_excerpt

        with self.decoding(pages=len(numbers) + 1):
            suffix, written = write_excerpt(path, self.source(path), numbers, out)
        self.opened = None
        return {"suffix": suffix, "numbers": written}

    def read_stored_image(self, image: bytes, options: ReadOptions) -> ReadPage:
        engine = choose_engine(options)
        with time_limit(self.limits.recognising_seconds):
            return pipeline.read_stored_image(image, engine)

    def source(self, path: Path) -> formats.PagedFile:
        status = path.stat()
        identity = (path, status.st_ino, status.st_size, status.st_ctime_ns)
        if not self.opened or self.opened[0] != identity or self.pages_decoded >= self.opened[1].reopen_after:
            self.opened, self.pages_decoded = None, 0
            source = formats.open_file(path)
            if not source.count:
                raise UnreadableFileError("The file has no pages.")
            if source.count > MAX_PAGES:
                raise UnreadableFileError(f"The file has over {MAX_PAGES:,} pages, the limit. Split it.")
            self.opened = identity, source
        return self.opened[1]

    @contextlib.contextmanager
    def decoding(self, pages: int = 1) -> Iterator[None]:
        try:
            with time_limit(self.limits.decoding_seconds * pages):
                yield
        except UserError:
            raise
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise UnreadableFileError(f"The file cannot be opened: {error.strerror}.") from None
        except Exception as error:
            # Decoders raise anything at all for a bad file, and their messages may quote it.
            self.opened = None
            raise UnreadableFileError(
                f"The file is damaged or cut short ({type(error).__name__}). Scan or send it again."
            ) from None


def serve(connection: Connection, limits: OcrLimits) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold patients' pages
    warnings.simplefilter("ignore")  # libraries quote the file in their warnings
    server = OcrServer(limits)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, payload = json.loads(connection.recv_bytes()), connection.recv_bytes()
            try:
                reply, image = server.answer(request, payload)
            except UserError as error:
                reply, image = {"error": str(error)}, b""
            connection.send_bytes(json.dumps(reply).encode())
            connection.send_bytes(image)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), OcrLimits(**json.loads(sys.argv[2])))
