"""OCR of many files on every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import LifoQueue
from typing import TypeVar

from chartsift.cores import usable_cores
from chartsift.ocr.client import OcrClient
from chartsift.ocr.pages import FailedPage, ReadOptions, ReadPage, UnreadableFileError

BATCH_PAGES = 4
BATCHES_AHEAD = 4  # for each reader, so that one slow page leaves none idle

T = TypeVar("T")
Outcome = ReadPage | FailedPage | str


def read_files(
    files: Iterable[str], options: ReadOptions, jobs: int | None = None, *, images: bool = False
) -> Iterator[tuple[str, Outcome]]:
    """Each file's pages in order, or else one string that says why the file was refused."""
    readers = [OcrClient() for _ in range(max(1, jobs or usable_cores()))]
    idle: LifoQueue[OcrClient] = LifoQueue()  # the last one used is warm, and the others may never need to start
    for reader in readers:
        idle.put(reader)

    def with_reader(work: Callable[..., T], *arguments: object) -> T:
        reader = idle.get()
        try:
            return work(reader, *arguments)
        finally:
            idle.put(reader)

    def read(reader: OcrClient, file: str, numbers: range) -> list[Outcome]:
        return list(reader.read(file, numbers, options, images=images))

    def submit_batches() -> Iterator[tuple[str, Future[list[Outcome]]]]:
        for file in files:
            try:
                numbers = range(1, pool.submit(with_reader, OcrClient.count_pages, file).result() + 1)
            except UnreadableFileError as error:
                yield file, pool.submit(list, [str(error)])
                continue
            for start in range(0, len(numbers), BATCH_PAGES):
                yield file, pool.submit(with_reader, read, file, numbers[start : start + BATCH_PAGES])

    pool, batches = ThreadPoolExecutor(len(readers)), submit_batches()
    try:
        waiting = deque(islice(batches, BATCHES_AHEAD * len(readers)))
        while waiting:
            file, batch = waiting.popleft()
            waiting.extend(islice(batches, 1))
            yield from ((file, outcome) for outcome in batch.result())
    finally:
        pool.shutdown(cancel_futures=True)
        for reader in readers:
            reader.close()
