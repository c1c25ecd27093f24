"""Lets a worker parse a table's next rows while the database is busy with the last ones."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

from chartsift.parsers.record import Record
from chartsift.parsers.rows import BadRow

SWITCH_SECONDS = 0.0003  # how long the filing thread waits for the interpreter when the database has answered
HEAD_START_SECONDS = 0.002  # for the filing thread to send its commit, before parsing takes the interpreter from it


class ReadAhead(Iterator[Record | BadRow]):
    def __init__(self, rows: Iterator[Record | BadRow], pool: ThreadPoolExecutor, most: int, most_bytes: int) -> None:
        self.rows, self.pool, self.most, self.most_bytes = rows, pool, most, most_bytes
        self.ready: deque[Record | BadRow] = deque()
        self.reading: Future[None] | None = None

    def start(self) -> None:
        if not self.ready and (not self.reading or (self.reading.done() and not self.reading.exception())):
            self.reading = self.pool.submit(self._read)

    def _read(self) -> None:
        time.sleep(HEAD_START_SECONDS)
        size = 0
        for row in islice(self.rows, self.most):
            self.ready.append(row)
            size += len(row.text) if isinstance(row, Record) else 0
            if size > self.most_bytes:
                return

    def __next__(self) -> Record | BadRow:
        if not self.ready and self.reading:
            self.reading.exception()  # Waits. An error is raised once the rows before it have been taken.
        if self.ready:
            return self.ready.popleft()
        reading, self.reading = self.reading, None
        if reading:
            reading.result()
        return next(self.rows)


@contextmanager
def read_ahead(rows: Iterator[Record | BadRow], most: int, most_bytes: int) -> Iterator[ReadAhead]:
    switch = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(1) as pool:
            yield ReadAhead(rows, pool, most, most_bytes)
    finally:
        sys.setswitchinterval(switch)
