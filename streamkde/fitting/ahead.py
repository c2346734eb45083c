"""Reading on a second core, while the first imports the estimators and then learns."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator

from streamkde.feeds import Batch, Log

# About 64 MB of readings.
MOST_CELLS_WAITING = 1 << 23


class ReadAhead:
    """The batches of a log, read by a thread. Its errors are raised where they fall."""

    def __init__(self, log: Log):
        self.log = log
        self._waiting: deque[Batch | Exception | None] = deque()
        self._cells = 0
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._read)
        self._thread.start()

    def __iter__(self) -> Iterator[Batch]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch = self._waiting.popleft()
                self._cells -= _cells(batch)
                self._changed.notify()
            if batch is None:
                return
            if isinstance(batch, Exception):
                raise batch
            yield batch

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _read(self) -> None:
        try:
            if all(map(self._hand_over, self.log.batches())):
                self._hand_over(None)
        except Exception as error:
            self._hand_over(error)

    def _hand_over(self, batch: Batch | Exception | None) -> bool:
        with self._changed:
            self._waiting.append(batch)
            self._cells += _cells(batch)
            self._changed.notify()
            self._changed.wait_for(lambda: self._closed or self._cells < MOST_CELLS_WAITING)
            return not self._closed


def _cells(batch: Batch | Exception | None) -> int:
    return batch.cells if isinstance(batch, Batch) else 0
