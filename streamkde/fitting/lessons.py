"""A log's rows, gathered by key: a model pays for every call, however few rows it brings."""

from collections.abc import Iterable, Iterator
from typing import Any

from streamkde.feeds import Batch

_ROWS_A_KEY = 200
# About 100 MB, which only tens of thousands of keys reach. Their models take more.
_MOST_CELLS_GATHERED = 12_000_000


class Lesson:
    """Consecutive rows of a `source`, in which each key has one of the `runs`."""

    def __init__(self, batch: Batch, source: str):
        self.runs: dict[str | None, slice] = {None: slice(None)}
        if batch.keys:
            order, runs = batch.keys.runs()
            batch, self.runs = batch.take(order), dict(runs)
        self.values, self.times, self.source = batch.values, batch.times, source
        self._labels = batch.labels.array() if batch.labels else None

    @property
    def unlabelled(self) -> int:
        return 0 if self._labels is None else self._labels.tolist().count(None)

    def words(self) -> dict[str, Any]:
        """Its labels and its columns of categories, by where they stand."""
        found = {repr(name): cells for name, cells in self.values.items() if cells.dtype == object}
        return found if self._labels is None else {"--label": self._labels} | found

    def teach(self, model: Any, key: str | None, column: str | None) -> None:
        """Give a model the key's readings of one column, or with None its whole rows."""
        run = self.runs[key]
        times = None if self.times is None else self.times[run]
        try:
            if column is not None:
                model.update_many(self.values[column][run], t=times)
                return
            rows = {name: cells[run] for name, cells in self.values.items()}
            if self._labels is None:
                model.update_many(rows, t=times)
            else:
                model.learn_many(rows, self._labels[run], t=times)
        except ValueError as error:
            place = self.source if column is None else f"{self.source}, column {column!r}"
            raise ValueError(f"{place}: {error}") from error


def lessons(batches: Iterable[Batch], source: str) -> Iterator[tuple[Lesson, bool]]:
    """Batches joined until each key has many rows, each with whether it is the last."""
    held: list[Batch] = []
    rows = cells = keys = 0
    for batch in batches:
        is_enough = rows >= _ROWS_A_KEY * keys or cells >= _MOST_CELLS_GATHERED
        if held and (is_enough or batch.values.keys() != held[0].values.keys()):
            yield Lesson(_emptied(held), source), False
            rows = cells = 0
        held.append(batch)
        rows, cells = rows + len(batch), cells + batch.cells
        keys = max(keys, len(batch.keys.names) if batch.keys else 0)
    if held:
        yield Lesson(_emptied(held), source), True


def _emptied(held: list[Batch]) -> Batch:
    """Its batches as one. They are let go before that is sorted, which copies it again."""
    joined = Batch.joined(held)
    held.clear()
    return joined
