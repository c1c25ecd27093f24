"""The sandboxed process behind an `OcrClient`."""

import contextlib
import gc
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chartsift.errors import UserError
from chartsift.ocr import formats, pipeline
from chartsift.ocr.engines import choose_engine
from chartsift.ocr.formats.detection import open_file
from chartsift.ocr.limits import MAX_PAGES, OcrLimits
from chartsift.ocr.pages import ReadOptions, ReadPage, UnreadableFileError
from chartsift.parsers.parsed_text import ParsedText
from chartsift.sandbox import Packet, serve, time_limit
from chartsift.text.folding import replace_unstorable

# Limits are in processor time, so that a busy machine fails no page. The clock catches a process that only waits.
CLOCK_FACTOR = 5


def _limited(seconds: float) -> contextlib.AbstractContextManager[None]:
    return time_limit(processor_seconds=seconds, clock_seconds=CLOCK_FACTOR * seconds)


class OcrServer:
    def __init__(self) -> None:
        self.limits = OcrLimits()
        # The last file stays open, so that its next page is cheap to reach.
        self.opened: tuple[object, formats.PagedFile] | None = None
        self.pages_decoded = 0

    def answer(self, message: Packet) -> Packet:
        self.limits = OcrLimits(**message.fields["limits"])
        try:
            return self.dispatch(*message)
        except UserError as error:
            return Packet({"error": str(error)})

    def dispatch(self, request: dict[str, Any], image: bytes) -> Packet:
        action = request["do"]
        if action in ("count", "header"):
            with self.decoding():
                return Packet({action: getattr(self.source(Path(request["path"])), action)})
        if action == "excerpt":
            return Packet(self.excerpt(Path(request["path"]), request["numbers"], Path(request["out"])))
        options = ReadOptions(**request["options"] | {"languages": tuple(request["options"]["languages"])})
        page = self.read(request, options) if action == "read" else self.read_stored_image(image, options)
        words = [list(vars(word).values()) for word in page.words]
        return Packet({**vars(page), "words": words, "image": None}, page.image or b"")

    def read(self, request: dict[str, Any], options: ReadOptions) -> ReadPage:
        number = request["number"]
        with self.decoding():
            source = self.source(Path(request["path"]), options.encoding)
            if not 1 <= number <= source.count:
                raise UnreadableFileError(f"The file has no page {number}: its last is {source.count}.")
            self.pages_decoded += 1
            decoded = source.decode_page(number - 1)
        if isinstance(decoded, ParsedText):
            text = replace_unstorable(decoded.text)
            return ReadPage(number, text, is_blank=not text.strip(), not_read=decoded.not_read)
        engine = choose_engine(options)  # outside the limits, as a first use may install Tesseract
        with _limited(self.limits.recognising_seconds):
            return pipeline.read_page(number, decoded, engine, keep_image=request["images"])

    def excerpt(self, path: Path, numbers: list[int], out: Path) -> dict[str, Any]:
        from chartsift.ocr.page_extraction import write_excerpt

        with self.decoding(pages=len(numbers) + 1):
            suffix, written = write_excerpt(path, self.source(path), numbers, out)
        self.opened = None
        return {"suffix": suffix, "numbers": written}

    def read_stored_image(self, image: bytes, options: ReadOptions) -> ReadPage:
        engine = choose_engine(options)
        with _limited(self.limits.recognising_seconds):
            return pipeline.read_stored_image(image, engine)

    def source(self, path: Path, encoding: str = "") -> formats.PagedFile:
        status = path.stat()
        identity = (path, encoding, status.st_ino, status.st_size, status.st_ctime_ns)
        if not self.opened or self.opened[0] != identity or self.pages_decoded >= self.opened[1].reopen_after:
            self.opened, self.pages_decoded = None, 0
            source = open_file(path, encoding)
            if not source.count:
                raise UnreadableFileError("The file has no pages.")
            if source.count > MAX_PAGES:
                raise UnreadableFileError(f"The file has over {MAX_PAGES:,} pages, the limit. Split it.")
            self.opened = identity, source
        return self.opened[1]

    @contextlib.contextmanager
    def decoding(self, pages: int = 1) -> Iterator[None]:
        try:
            with _limited(self.limits.decoding_seconds * pages):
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Libraries quote the file in their warnings.
    gc.set_threshold(50_000)  # A page makes that many small objects, and hardly any cycles.
    serve(OcrServer().answer)
