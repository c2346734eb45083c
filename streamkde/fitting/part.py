"""The models of some consecutive shards of a log."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from streamkde.feeds import Account, Batch, Log, Tally
from streamkde.feeds.parsing.options import MAX_KEYS
from streamkde.feeds.parsing.records import Run
from streamkde.fitting.recipe import Recipe

MAX_MODELS = 1_000_000
_ROWS_A_KEY = 200
_MOST_CELLS_GATHERED = 1 << 22


class Stamp(NamedTuple):
    time: float
    file: str


class Part:
    def __init__(self, recipe: Recipe):
        self.recipe, self._blank = recipe, recipe.maker()
        self.tally, self.account = Tally(), Account()
        self.columns: dict[str, None] = {}
        # By key, then by column, or under None if the model takes whole rows.
        self.models: dict[str | None, dict[str | None, Any]] = {}
        # Each key's first and last row, where files must follow each other in time.
        self.ends: dict[str | None, tuple[Stamp, Stamp]] = {}

    def learn(self, log: Log, batches: Iterable[Batch]) -> None:
        """Go on with the batches of a log."""
        for batch in _in_long_runs(batches):
            if self.recipe.needs_zone:
                self.settle_zone(log.account.zone)
            self.columns |= dict.fromkeys(batch.values)
            self._learn_batch(batch, log.name)
        self.tally.merge(log.tally)
        self.account.merge(log.account)

    def settle_zone(self, zone: str | None) -> None:
        """Let seasonal models follow the log's clock. An offset tells nothing of summer time."""
        zone = None if zone == "+00:00" else zone
        self.recipe = self.recipe.in_zone(zone)
        self._blank = self.recipe.maker()
        if zone and zone[0] in "+-":
            self.tally.add_note(
                f"the cycle follows the offset {zone} all year; "
                "if the clocks change, give --timezone, such as Europe/Berlin"
            )

    def merge(self, later: Part) -> None:
        """Take in the part that comes next, which is left as it was."""
        self.columns |= later.columns
        self._make_room(later.models)
        for key, ends in later.ends.items():
            self._extend(key, *ends)
        for key, models in later.models.items():
            for column, model in models.items():
                self._model(key, column).merge(model)
        self.tally.merge(later.tally)
        self.account.merge(later.account)

    def result(self, keyed: bool) -> Any:
        """The models in the shape that `fit` promises."""
        if not any(model.n_samples for models in self.models.values() for model in models.values()):
            raise ValueError(f"there is no reading to fit; {self.tally}".replace("\n", "; "))
        shaped = {key: self._shaped(key) for key in self.models}
        return shaped if keyed else shaped[None]

    def _shaped(self, key: str | None) -> Any:
        if self.recipe.joint:
            return self._model(key, None)
        models = {column: self._model(key, column) for column in self.columns}
        return models if len(models) > 1 else models.popitem()[1]

    def _model(self, key: str | None, column: str | None) -> Any:
        models = self.models.setdefault(key, {})
        if column not in models:
            models[column] = self._blank()
        return models[column]

    def _make_room(self, keys: Iterable[str | None]) -> None:
        count = len(self.models) + sum(key not in self.models for key in keys)
        if count > MAX_KEYS:
            raise ValueError(f"--by has over {MAX_KEYS:,} distinct values, the limit")
        if not self.recipe.joint and count * len(self.columns) > MAX_MODELS:
            raise ValueError(
                f"{count:,} keys times {len(self.columns):,} columns is over the limit of "
                f"{MAX_MODELS:,} models: name fewer with --column"
            )

    def _learn_batch(self, batch: Batch, source: str) -> None:
        runs: list[Run] = [(None, slice(0, len(batch)))]
        if batch.keys:
            order, runs = batch.keys.runs()
            batch = batch.take(order)
        self._make_room(key for key, _ in runs)
        times, labels = batch.times, batch.labels.array() if batch.labels else None
        if self.recipe.ordered and times is not None:
            for key, run in runs:
                self._extend(key, Stamp(times[run][0], source), Stamp(times[run][-1], source))
        for column in [None] if self.recipe.joint else batch.values:
            for key, run in runs:
                model, t = self._model(key, column), None if times is None else times[run]
                rows = batch.take(run).values if column is None else batch.values[column][run]
                try:
                    if labels is None:
                        model.update_many(rows, t=t)
                    else:
                        model.learn_many(rows, labels[run], t=t)
                except ValueError as error:
                    place = source if column is None else f"{source}, column {column!r}"
                    raise ValueError(f"{place}: {error}") from error

    def _extend(self, key: str | None, first: Stamp, last: Stamp) -> None:
        start, end = self.ends.get(key, (first, first))
        if first.file != end.file and first.time < end.time:
            raise ValueError(
                f"{end.file} and {first.file} overlap in time, and this model depends on the "
                "order of the rows: forget by a span such as --window 24h with a density as "
                "--estimator, keep the sensors apart with --by, or join the files in time order"
            )
        self.ends[key] = start, last


def _in_long_runs(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Batches joined until each key has many rows: a model pays for every call, however short."""
    held: list[Batch] = []
    rows = cells = keys = 0
    for batch in batches:
        is_enough = rows >= _ROWS_A_KEY * keys or cells >= _MOST_CELLS_GATHERED
        if held and (is_enough or batch.values.keys() != held[0].values.keys()):
            yield Batch.joined(held)
            held, rows, cells = [], 0, 0
        held.append(batch)
        rows, cells = rows + len(batch), cells + batch.cells
        keys = max(keys, len(batch.keys.names) if batch.keys else 0)
    if held:
        yield Batch.joined(held)
