"""The monitor that a new sensor starts with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import streamkde as sk
from streamkde._core.learners.description import is_a, offers
from streamkde._specs import build_estimator, with_forgetting
from streamkde.feeds.files.log import Log
from streamkde.watch.rules import Rules


def monitor_settings(
    estimator: str | None, window: str | None, half_life: str | None
) -> dict[str, Any]:
    """Monitor's keywords for these options, as typed."""
    if estimator is None:
        like = with_forgetting(sk.Monitor(), window, half_life)
        return {"window": like.window, "half_life": like.half_life}
    density = build_estimator(estimator, window, half_life)
    _require_density(density, "--estimator")
    if density.window is None and density.half_life is None:
        from streamkde.densities.independent import DEFAULT_WINDOW

        density = with_forgetting(density, DEFAULT_WINDOW)
    return {"density": density}


@dataclass
class Starts:
    """`settings` are Monitor's keywords, and `fitted` is the contents of a model file."""

    settings: dict[str, Any] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    fitted: Any = None
    baselines: dict[str | None, Any] = field(default_factory=dict)
    # The names of the baseline's columns, which the feed's are to be spelled like.
    spellings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _from_models: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.fresh(None)
        for entry in _entries(self.fitted) if self.fitted is not None else ():
            for density in _entries(entry):
                _require_density(density, "--model")

    def fresh(self, key: str | None) -> Any:
        return sk.Monitor(**self.settings, rules=self.rules.for_sensor(key) or None)

    def like(self, key: str | None, monitor: Any) -> Any:
        """One that knows what this one does, under the sensor's present settings."""
        fresh = self.fresh(key)
        fresh._restore(monitor._export())
        return fresh

    def learn_baseline(self, log: Log) -> None:
        """A log with no keys is the baseline of every sensor."""
        for batch in log.batches():
            for key, part in batch.by_key():
                if key is None or not self.rules.ignores(key):
                    if key not in self.baselines:
                        self.baselines[key] = self.fresh(key)
                    self.baselines[key].learn_many(part.values, part.times)
        self.spellings = log.columns
        for key, monitor in self.baselines.items():
            monitor.freeze()
            monitor._start_anew()
            if all(column["learning"] for column in monitor.status().values()):
                self.notes.append(f"--baseline has too few readings of {key or 'the feed'} to hold")

    def monitor(self, key: str | None, columns: Iterable[str] = ()) -> Any:
        """A sensor's first monitor. If its baseline or model is lacking, `notes` says so."""
        columns = list(columns)
        known = self.baselines.get(key) or self.baselines.get(None) or self._of_model(key, columns)
        if known is not None:
            lacking = [
                c for c in columns if c not in known.columns and not self.rules.ignores_cell(key, c)
            ]
            if lacking and self.baselines:
                self.notes.append(
                    f"--baseline lacks {', '.join(lacking):.200}, which starts untrained"
                )
            return self.like(key, known)
        if self.baselines or self.fitted is not None:
            self.notes.append(
                f"{'--baseline' if self.baselines else '--model'} has nothing that fits "
                f"{key or 'the feed'} with the columns {', '.join(columns):.200}, which starts "
                "untrained; see --by and --column"
            )
        return self.fresh(key)

    def _of_model(self, key: str | None, columns: list[str]) -> Any:
        entry = self.fitted
        own = isinstance(entry, dict) and key in entry
        entry = entry[key] if own else entry
        found = {}
        if isinstance(entry, dict):
            named = {str(name).casefold(): density for name, density in entry.items()}
            found = {column: named.get(column.casefold()) for column in columns}
            found = {c: one for c, one in found.items() if is_a(one) and not is_a(one, takes="row")}
        elif is_a(entry, takes="row"):
            found = {"": entry} if set(entry.feature_names) & set(columns) else {}
        elif entry is not None and len(columns) == 1:
            found = {columns[0]: entry}
        if not found:
            return None
        if own:
            return sk.Monitor.from_fitted(found)
        # It takes thousands of draws, so sensors with one model share them.
        if (place := tuple(found)) not in self._from_models:
            self._from_models[place] = sk.Monitor.from_fitted(found)
        return self._from_models[place]


def _entries(fitted: Any) -> Iterable[Any]:
    return fitted.values() if isinstance(fitted, dict) else [fitted]


def _require_density(model: Any, option: str) -> None:
    if is_a(model, "classifier"):
        raise ValueError(
            f"{option} is a classifier, and watch needs a density: fit without --label"
        )
    if not offers(model, "pdf"):
        raise ValueError(f"{option} must be a density such as a KDE, not {type(model).__name__}")
