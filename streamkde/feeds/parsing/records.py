"""What a reader hands out: records, batches, and a tally of what it could not use."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Run = tuple[str | None, slice]
EXAMPLES_KEPT = 5
_ROWS_A_LOT = 512


class Record(NamedTuple):
    """One row: readings by column (NaN if missing), epoch seconds, label and `by` key.

    >>> Record({"flow": 2.5}, time=60.0).values
    {'flow': 2.5}
    """

    values: dict[str, Any]
    time: float | None = None
    label: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class TextColumn:
    """Row i holds `names[codes[i]]`. Names are distinct; None stands for a missing cell.

    >>> TextColumn.of(["a", None, "a"]).codes.tolist()
    [0, 1, 0]
    """

    codes: NDArray[np.int32]
    names: list[str | None]

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> "TextColumn":
        """Encode texts, numbering them in order of first appearance."""
        numbering: dict[str | None, int] = {}
        codes = [numbering.setdefault(text, len(numbering)) for text in texts]
        return cls(np.array(codes, np.int32), list(numbering))

    def tolist(self) -> list[str | None]:
        """The text of every row."""
        return [self.names[code] for code in self.codes.tolist()]

    def array(self) -> NDArray[np.object_]:
        """The same, as an array."""
        texts: NDArray[np.object_] = np.array(self.names, object)[self.codes]
        return texts

    @classmethod
    def joined(cls, columns: Sequence["TextColumn"]) -> "TextColumn":
        """The rows of several, end to end."""
        union = cls.of(chain.from_iterable(column.names for column in columns))
        starts = accumulate((len(column.names) for column in columns), initial=0)
        codes = [union.codes[at + one.codes] for at, one in zip(starts, columns, strict=False)]
        return cls(np.concatenate(codes), union.names)

    def runs(self) -> tuple[NDArray[np.intp], list[Run]]:
        """The row numbers with each name's together and ascending, and where each name's lie."""
        # NumPy sorts 16-bit integers by radix, several times faster.
        codes = self.codes.astype(np.uint16) if len(self.names) < 2**16 else self.codes
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.names))).tolist()
        bounds = zip(self.names, [0, *ends], ends, strict=False)
        runs = [(name, slice(start, end)) for name, start, end in bounds if start < end]
        return np.argsort(codes, kind="stable"), runs

    def groups(self) -> Iterator[tuple[str | None, NDArray[np.intp]]]:
        """Each name that occurs, with its row numbers in ascending order."""
        order, runs = self.runs()
        return ((name, order[run]) for name, run in runs)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows as arrays. Times, labels and keys are None unless asked for.

    Readings are floats. A column of `categories` holds objects: text, truth values and None.

    >>> batch = Batch.of([Record({"x": 1.0}, key="a"), Record({"x": 2.0}, key="b")], keyed=True)
    >>> [(key, part.values["x"].tolist()) for key, part in batch.by_key()]
    [('a', [1.0]), ('b', [2.0])]
    """

    values: dict[str, NDArray[Any]]
    times: Floats | None = None
    labels: TextColumn | None = None
    keys: TextColumn | None = None

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        labelled: bool = False,
        keyed: bool = False,
        categories: Container[str] = (),
    ) -> "Batch":
        """Gather one or more records. A column that a record lacks is missing there."""
        values, times, labels, keys = zip(*records, strict=True)
        names = dict.fromkeys(chain.from_iterable(values))
        return cls(
            {
                name: np.array(
                    [row.get(name) for row in values], object if name in categories else float
                )
                for name in names
            },
            None if times[0] is None else np.array(times, np.float64),
            TextColumn.of(labels) if labelled else None,
            TextColumn.of(keys) if keyed else None,
        )

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """The rows of one or more that have the same columns, end to end."""
        first = batches[0]
        if len(batches) == 1:
            return first
        times = [batch.times for batch in batches if batch.times is not None]
        return cls(
            {name: np.concatenate([b.values[name] for b in batches]) for name in first.values},
            np.concatenate(times) if times else None,
            first.labels and TextColumn.joined([b.labels for b in batches if b.labels]),
            first.keys and TextColumn.joined([b.keys for b in batches if b.keys]),
        )

    @property
    def cells(self) -> int:
        """A measure of the memory that it takes."""
        extras = sum(column is not None for column in (self.times, self.labels, self.keys))
        return len(self) * (len(self.values) + extras)

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def take(self, rows: slice | NDArray[Any]) -> "Batch":
        """The rows picked by a slice, row numbers or a mask."""
        return Batch(
            {name: column[rows] for name, column in self.values.items()},
            None if self.times is None else self.times[rows],
            self.labels and TextColumn(self.labels.codes[rows], self.labels.names),
            self.keys and TextColumn(self.keys.codes[rows], self.keys.names),
        )

    def by_key(self) -> Iterator[tuple[str | None, "Batch"]]:
        """The rows of each `by` key, in order. Without keys, the whole batch under None."""
        if self.keys is None:
            return iter([(None, self)])
        return ((key, self.take(rows)) for key, rows in self.keys.groups())

    def _dicts(self, run: slice) -> list[dict[str, Any]]:
        (first, column), *others = self.values.items()
        rows = [{first: cell} for cell in column[run].tolist()]
        for name, column in others:
            for row, cell in zip(rows, column[run].tolist(), strict=True):
                row[name] = cell
        return rows

    def records(self) -> Iterator[Record]:
        """The same rows, one at a time."""
        lots = (self._dicts(slice(at, at + _ROWS_A_LOT)) for at in range(0, len(self), _ROWS_A_LOT))
        return map(
            Record,
            chain.from_iterable(lots),
            repeat(None) if self.times is None else self.times.tolist(),
            repeat(None) if self.labels is None else self.labels.tolist(),
            repeat(None) if self.keys is None else self.keys.tolist(),
        )


# Consecutive rows of a live feed. Those of a backlog come as batches.
Rows = list[Record | Batch]


def records_in(rows: Rows) -> list[Record]:
    parts = (part.records() if isinstance(part, Batch) else [part] for part in rows)
    return list(chain.from_iterable(parts))


class Problem(NamedTuple):
    """A cell or a line that could not be used.

    >>> print(Problem("a.csv", 7, "'ERR' in 'flow' is no number"))
    a.csv, line 7: 'ERR' in 'flow' is no number
    """

    source: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}: {self.reason}"


@dataclass
class Tally:
    """What has been read so far. A column's NaNs are its `missing` plus its `bad` cells.

    >>> tally = Tally("a.csv", rows=9)
    >>> tally.add_bad_cell(7, "flow", "ERR")
    >>> print(tally)
    rows: 9, missing cells: 0, bad cells: 1, skipped lines: 0
    a.csv, line 7: 'ERR' in 'flow' is no number
    """

    source: str = "input"
    rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    bad: Counter[str] = field(default_factory=Counter)
    skipped: int = 0
    first_bad: list[Problem] = field(default_factory=list)
    first_skipped: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether nobody cares what this key's column holds.
    ignores: Callable[[str | None, str], bool] | None = field(default=None, repr=False)

    def add_bad_cell(self, line: int, column: str, cell: object, key: str | None = None) -> None:
        """Count a cell that is neither a number nor missing."""
        if self.ignores and self.ignores(key, column):
            self.missing[column] += 1
            return
        self.bad[column] += 1
        if len(self.first_bad) < EXAMPLES_KEPT:
            reason = f"{excerpt(cell)} in {column!r} is no number"
            self.first_bad.append(Problem(self.source, line, reason))

    def add_skipped(self, line: int, reason: str) -> None:
        """Count a line that is not empty and gave no row."""
        self.skipped += 1
        if len(self.first_skipped) < EXAMPLES_KEPT:
            self.first_skipped.append(Problem(self.source, line, reason))

    def add_note(self, note: str) -> None:
        """Keep a remark on the log as a whole, once."""
        if note not in self.notes and len(self.notes) < EXAMPLES_KEPT:
            self.notes.append(note)

    def merge(self, other: "Tally") -> None:
        """Add the tally of another file or shard, in place."""
        self.rows += other.rows
        self.missing.update(other.missing)
        self.bad.update(other.bad)
        self.skipped += other.skipped
        self.first_bad = (self.first_bad + other.first_bad)[:EXAMPLES_KEPT]
        self.first_skipped = (self.first_skipped + other.first_skipped)[:EXAMPLES_KEPT]
        for note in other.notes:
            self.add_note(note)

    def __str__(self) -> str:
        counts = (
            f"rows: {self.rows:,}, missing cells: {self.missing.total():,}, "
            f"bad cells: {self.bad.total():,}, skipped lines: {self.skipped:,}"
        )
        return "\n".join([counts, *map(str, self.first_bad + self.first_skipped), *self.notes])


def excerpt(cell: object) -> str:
    """A cell or line, quoted and short enough for a message."""
    text = str(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[str], most: int = 60) -> str:
    """Names, quoted and few enough for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))
