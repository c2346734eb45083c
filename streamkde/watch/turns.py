"""The rows of a feed, regrouped by sensor: a monitor is much faster while it stays in the cache."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from streamkde.feeds.parsing.records import Batch, Floats, Record, Rows, TextColumn
from streamkde.watch.events import Event

# A turn that came to something: its events, or the error that refused its row.
Outcome = tuple[int, list[Event] | ValueError]


class Turns:
    """Consecutive rows. Turn i is row `order[i]`, and each key has one of the `runs` of turns.

    Rows without stamps came at `arrival`, when the feed had been `listened` to for so long.
    """

    def __init__(self, keys: TextColumn, stamps: Floats, arrival: float, listened: float):
        self.keys, self.stamps = keys, stamps
        self.order, self.runs = keys.runs()
        self._arrival, self._listened = arrival, listened

    def columns(self, row: int) -> Iterable[str]:
        raise NotImplementedError

    def give(self, monitor: Any, start: int, stop: int) -> list[Outcome]:
        raise NotImplementedError


class RecordTurns(Turns):
    def __init__(self, records: list[Record], arrival: float, listened: float):
        stamps = np.array([record.time for record in records], float)
        super().__init__(TextColumn.of(one.key for one in records), stamps, arrival, listened)
        self._records, self._rows = records, self.order.tolist()

    def columns(self, row: int) -> Iterable[str]:
        return self._records[row].values

    def give(self, monitor: Any, start: int, stop: int) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for turn in range(start, stop):
            values, stamp, _, _ = self._records[self._rows[turn]]
            try:
                if stamp is None:
                    events = monitor._update_on_arrival(values, self._arrival, self._listened)
                else:
                    events = monitor.update(values, stamp)
            except ValueError as error:
                events = error
            if events:
                outcomes.append((turn, events))
        return outcomes


class BatchTurns(Turns):
    def __init__(self, batch: Batch, arrival: float, listened: float):
        keys = batch.keys or TextColumn(np.zeros(len(batch), np.int32), [None])
        if batch.times is None:
            super().__init__(keys, np.full(len(batch), np.nan), arrival, listened)
            self._times = np.full(len(batch), arrival)
        else:
            super().__init__(keys, batch.times, arrival, np.nan)
            self._times = batch.times[self.order]
        self._names = list(batch.values)
        self._table = np.array([column[self.order] for column in batch.values.values()])

    def columns(self, row: int) -> Iterable[str]:
        return self._names

    def give(self, monitor: Any, start: int, stop: int) -> list[Outcome]:
        outcomes: list[Outcome] = monitor._update_run(
            self._names, self._table, self._times, self._listened, start, stop
        )
        return outcomes


def turns_of(rows: Rows, arrival: float, listened: float) -> Iterator[Turns]:
    for kind, group in groupby(rows, type):
        parts: list[Any] = list(group)
        if kind is Batch:
            yield from (BatchTurns(batch, arrival, listened) for batch in parts)
        else:
            yield RecordTurns(parts, arrival, listened)
