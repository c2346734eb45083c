"""The models of some consecutive shards of a log."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from streamkde.feeds import Account, Batch, Log, Tally
from streamkde.feeds.parsing.options import MAX_KEYS
from streamkde.feeds.parsing.remarks import Lookalikes
from streamkde.fitting.lessons import Lesson, lessons
from streamkde.fitting.recipe import Recipe

MAX_MODELS = 1_000_000
# With more, their rows may well take less memory than their models would.
MOST_KEYS_HELD = 1000


class Stamp(NamedTuple):
    time: float
    file: str


class ModelsByKey(Mapping[str | None, Any]):
    """Models that may be made only as they are asked for, so that saving need not hold them all."""

    def __init__(self, keys: Collection[str | None], make: Callable[[str | None], Any]):
        self._keys, self._make = keys, make

    def __getitem__(self, key: str | None) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return self._make(key)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class Part:
    def __init__(self, recipe: Recipe):
        self.recipe, self._blank = recipe, recipe.maker()
        self.tally, self.account = Tally(), Account()
        self.columns: dict[str, None] = {}
        self.keys: dict[str | None, None] = {}
        # The labels and the categories met, by where they stand.
        self.words: dict[str, dict[object, None]] = {}
        self.unlabelled = 0
        # By column, or under None if the model takes whole rows; then by key.
        self.models: dict[str | None, dict[str | None, Any]] = {}
        # Each key's first and last row, where files must follow each other in time.
        self.ends: dict[str | None, tuple[Stamp, Stamp]] = {}
        # All the rows, if no model has learned them yet.
        self._untaught: Lesson | None = None

    def learn(self, log: Log, batches: Iterable[Batch], is_all: bool = False) -> None:
        """Go on with the batches of a log. If that `is_all`, the work may wait for `result`."""
        for lesson, is_last in lessons(batches, log.name):
            if self.recipe.needs_zone:
                self.settle_zone(log.account.zone)
            self.columns |= dict.fromkeys(lesson.values)
            self._add_keys(lesson.runs)
            self._add_words(lesson.words())
            self.unlabelled += lesson.unlabelled
            if self.recipe.ordered and lesson.times is not None:
                for key, run in lesson.runs.items():
                    self._extend(key, *(Stamp(t, log.name) for t in lesson.times[run][[0, -1]]))
            if is_all and is_last and not self.models and len(self.keys) > MOST_KEYS_HELD:
                self._untaught = lesson
                continue
            for column, key in product([None] if self.recipe.joint else lesson.values, lesson.runs):
                lesson.teach(self._model(key, column), key, column)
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
        self._add_keys(later.keys)
        self._add_words(later.words)
        self.unlabelled += later.unlabelled
        for key, ends in later.ends.items():
            self._extend(key, *ends)
        for column, models in later.models.items():
            for key, model in models.items():
                self._model(key, column).merge(model)
        self.tally.merge(later.tally)
        self.account.merge(later.account)

    def remark_on_names(self) -> None:
        if self.unlabelled:
            self.tally.notes.append(f"rows left out for want of a --label: {self.unlabelled:,}")
        self.account.remarks += Lookalikes("--by").remarks(self.keys)
        for place, names in self.words.items():
            self.account.remarks += Lookalikes(place).remarks(names)

    def result(self) -> ModelsByKey:
        """Each key's models, in the shape that `fit` promises."""
        columns: list[str | None] = [None] if self.recipe.joint else [*self.columns]

        def shaped(key: str | None) -> Any:
            if len(columns) == 1:
                return self._finished(key, columns[0])
            return {column: self._finished(key, column) for column in columns}

        if not any(
            self._finished(key, name).n_samples for name, key in product(columns, self.keys)
        ):
            raise ValueError(f"there is no reading to fit; {self.tally}".replace("\n", "; "))
        return ModelsByKey(self.keys, shaped)

    def _finished(self, key: str | None, column: str | None) -> Any:
        if self._untaught is None:
            return self._model(key, column)
        self._untaught.teach(model := self._blank(), key, column)
        return model

    def _model(self, key: str | None, column: str | None) -> Any:
        models = self.models.setdefault(column, {})
        if (model := models.get(key)) is None:
            model = models[key] = self._blank()
        return model

    def _add_keys(self, keys: Iterable[str | None]) -> None:
        self.keys |= dict.fromkeys(keys)
        count = len(self.keys)
        if count > MAX_KEYS:
            raise ValueError(f"--by has over {MAX_KEYS:,} distinct values, the limit")
        if not self.recipe.joint and count * len(self.columns) > MAX_MODELS:
            raise ValueError(
                f"{count:,} keys times {len(self.columns):,} columns is over the limit of "
                f"{MAX_MODELS:,} models: name fewer with --column"
            )

    def _add_words(self, words: Mapping[str, Iterable[object]]) -> None:
        for place, found in words.items():
            if len(known := self.words.setdefault(place, {})) < MAX_KEYS:
                known |= dict.fromkeys(found)

    def _extend(self, key: str | None, first: Stamp, last: Stamp) -> None:
        start, end = self.ends.get(key, (first, first))
        if first.file != end.file and first.time < end.time:
            raise ValueError(
                f"{end.file} and {first.file} overlap in time, and this model depends on the "
                "order of the rows: forget by a span such as --window 24h with a density as "
                "--estimator, keep the sensors apart with --by, or join the files in time order"
            )
        self.ends[key] = start, last
