"""The rows of a feed, regrouped by sensor: a monitor is much faster while it stays in the cache."""

from collections.abc import Iterable, Iterator
from itertools import groupby, repeat
from typing import Any

import numpy as np

from streamkde.feeds.parsing.records import Batch, Record, Rows, TextColumn

# A row's number, its readings and its stamp.
Turn = tuple[float, Any, float | None]


class Turns:
    """Consecutive rows, held as arrays or as records."""

    def __init__(self, rows: Batch | list[Record]):
        self._rows = rows
        if isinstance(rows, Batch):
            self.keys = rows.keys or TextColumn(np.zeros(len(rows), np.int32), [None])
            self.stamps = np.full(len(rows), np.nan) if rows.times is None else rows.times
        else:
            self.keys = TextColumn.of(record.key for record in rows)
            self.stamps = np.array([record.time for record in rows], float)

    @classmethod
    def of(cls, rows: Rows) -> Iterator["Turns"]:
        for kind, group in groupby(rows, type):
            parts: list[Any] = list(group)
            yield from map(cls, parts if kind is Batch else [parts])

    def columns(self, row: int) -> Iterable[str]:
        return (self._rows if isinstance(self._rows, Batch) else self._rows[row]).values

    def by_sensor(self) -> Iterator[tuple[str | None, int, Iterable[Turn]]]:
        """Each key, with the number of its rows and those in their order."""
        order, runs = self.keys.runs()
        numbers, rows = order.tolist(), self._rows
        batch = rows.take(order) if isinstance(rows, Batch) else None
        for key, run in runs:
            turns: Iterable[Turn]
            if batch is not None:
                stamps = repeat(None) if batch.times is None else batch.times[run].tolist()
                turns = zip(numbers[run], batch.rows(run), stamps, strict=False)
            elif isinstance(rows, list):
                turns = [(row, rows[row].values, rows[row].time) for row in numbers[run]]
            yield key, run.stop - run.start, turns
