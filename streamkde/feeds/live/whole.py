"""A finished file whose rows are not its lines, such as a workbook or a compressed log."""

import hashlib
import os
from itertools import chain, islice
from typing import Any

from streamkde.feeds.live.feed import Feed
from streamkde.feeds.live.lines import LineReader
from streamkde.feeds.parsing.records import Rows


class WholeFileFeed(Feed):
    """Its position is a count of rows, which holds for as long as the file starts the same."""

    def __init__(self, reader: LineReader, path: str | os.PathLike[str]):
        super().__init__(reader)
        self._path, self._taken, self._seen = path, 0, 0

    def open(self, position: dict[str, Any]) -> None:
        self._file = open(self._path, "rb")  # noqa: SIM115
        batches = self.reader.read_whole(self._file).batches()
        first = list(islice(batches, 1))
        opening = [next(batch.records()) for batch in first]
        self._opening = hashlib.sha256(repr(opening).encode()).hexdigest()
        self._batches, self.is_behind = chain(first, batches), True
        if position.get("opening") == self._opening:
            self._taken = position["rows"]
        elif position:
            self.notes.append(f"{self._path} was replaced, and is read from its start")

    def poll(self, timeout: float) -> Rows:
        batch = None if self._stopping else next(self._batches, None)
        if batch is None:
            self.ended = True
            return []
        old, self._seen = self._taken - self._seen, self._seen + len(batch)
        self._taken = max(self._taken, self._seen)
        if old:
            # Their faults were reported by the run that learned them.
            self.reader.take_tally()
        return [batch.take(slice(old, None))] if old < len(batch) else []

    def position(self) -> dict[str, Any]:
        return {"opening": self._opening, "rows": self._taken}

    def close(self) -> None:
        self._file.close()
