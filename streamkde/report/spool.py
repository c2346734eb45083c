"""A log's rows in a temporary database, from which each sensor is read back alone.

So only one sensor's models are in memory at a time, and its span is known before it is thinned.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamkde.feeds import Batch
from streamkde.feeds.parsing.records import Floats

CELLS_AT_ONCE = 1 << 18
MOST_SERIES = 20_000


@dataclass
class Stretch:
    """The rows of one `--by` key in one file. Its stamps, if any, run from `top` to `bottom`."""

    number: int
    key: str | None
    file: str
    top: float
    bottom: float
    rows: int = 0
    onward: float = 0.0  # steps forward in time, less those back
    columns: dict[str, None] = field(default_factory=dict)

    @property
    def newest_first(self) -> bool:
        return self.onward < 0 and self.bottom < self.top

    @property
    def first(self) -> float:
        return self.bottom if self.newest_first else self.top

    @property
    def last(self) -> float:
        return self.top if self.newest_first else self.bottom


def columns_of(stretches: Sequence[Stretch]) -> list[str]:
    return list({name: None for stretch in stretches for name in stretch.columns})


class Chunk(NamedTuple):
    """Consecutive rows. Their `places` are epoch seconds, or else row numbers from 1."""

    places: Floats
    values: dict[str, Floats]


class Spool:
    def __init__(self) -> None:
        self.stretches: dict[tuple[str | None, str], Stretch] = {}
        self._series: set[tuple[str | None, str]] = set()
        self._pieces = 0
        self._held: tuple[Sequence[Stretch], list[Chunk]] = (), []
        # With no name, the database is a file that is deleted however the process ends.
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;"
            "CREATE TABLE pieces (id INTEGER PRIMARY KEY, stretch, rows, times);"
            "CREATE INDEX by_stretch ON pieces (stretch);"
            "CREATE TABLE cells (piece, name, numbers, PRIMARY KEY (piece, name));"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, file: str, batch: Batch) -> None:
        for key, rows in batch.by_key():
            first, last = (0.0, 0.0) if rows.times is None else rows.times[[0, -1]].tolist()
            new = Stretch(len(self.stretches), key, file, first, first)
            stretch = self.stretches.setdefault((key, file), new)
            if rows.times is not None:
                stretch.onward += np.sign(np.diff(rows.times, prepend=stretch.bottom)).sum()
            stretch.bottom, stretch.rows = last, stretch.rows + len(rows)
            filled = {name: x for name, x in rows.values.items() if not np.isnan(x).all()}
            stretch.columns |= dict.fromkeys(filled)
            self._series.update((key, name) for name in filled)
            if len(self._series) > MOST_SERIES:
                raise ValueError(
                    f"sensors times columns is over {MOST_SERIES:,}, the limit of a report: "
                    "see --by and --column"
                )
            self._pieces += 1
            times = None if rows.times is None else rows.times.tobytes()
            self._database.execute(
                "INSERT INTO pieces VALUES (?, ?, ?, ?)",
                (self._pieces, stretch.number, len(rows), times),
            )
            self._database.executemany(
                "INSERT INTO cells VALUES (?, ?, ?)",
                [(self._pieces, ascii(name), x.tobytes()) for name, x in filled.items()],
            )

    def read(self, stretches: Sequence[Stretch], columns: Sequence[str]) -> Iterator[Chunk]:
        """A sensor is read many times in a row, so the last is held if it is small."""
        every = columns_of(stretches)
        if sum(stretch.rows for stretch in stretches) * (len(every) + 1) >= CELLS_AT_ONCE:
            return self._read(stretches, columns)
        if self._held[0] is not stretches:
            self._held = stretches, list(self._read(stretches, every))
        return (
            Chunk(places, {name: values[name] for name in columns})
            for places, values in self._held[1]
        )

    def _read(self, stretches: Sequence[Stretch], columns: Sequence[str]) -> Iterator[Chunk]:
        waiting: list[list[Floats]] = []
        done = cells = 0
        for stretch in stretches:
            order, step = ("DESC", -1) if stretch.newest_first else ("ASC", 1)
            for piece, rows, times in self._database.execute(
                f"SELECT id, rows, times FROM pieces WHERE stretch = ? ORDER BY id {order}",
                (stretch.number,),
            ):
                places = np.frombuffer(times) if times else done + np.arange(1.0, rows + 1)
                lines = [places, *(self._cells(piece, name, rows) for name in columns)]
                waiting.append([line[::step] for line in lines])
                done, cells = done + rows, cells + rows * (len(columns) + 1)
                if cells >= CELLS_AT_ONCE:
                    yield _joined(waiting, columns)
                    waiting, cells = [], 0
        if waiting:
            yield _joined(waiting, columns)

    def _cells(self, piece: int, name: str, rows: int) -> Floats:
        found = self._database.execute(
            "SELECT numbers FROM cells WHERE piece = ? AND name = ?", (piece, ascii(name))
        ).fetchone()
        return np.frombuffer(found[0]) if found else np.full(rows, np.nan)


def _joined(pieces: list[list[Floats]], columns: Sequence[str]) -> Chunk:
    places, *values = map(np.concatenate, zip(*pieces, strict=True))
    return Chunk(places, dict(zip(columns, values, strict=True)))
