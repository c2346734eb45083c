"""A whole stream as arrays: the batch references need every reading at hand."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from streamkde._core.base.frames import is_missing_label
from streamkde._core.base.inputs import number
from streamkde._core.base.times import seconds_array
from streamkde._core.estimates.sorts import SPELLS_A_NUMBER
from streamkde.feeds import Account, Batch, Log, LogOptions, Record, Tally, read_log

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def _numbers(values: Any, name: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        array = np.array([number(value, f"column {name!r}") for value in values], float)
    if array.ndim != 1:
        raise ValueError(f"column {name!r} must hold one number a row")
    return np.where(np.isfinite(array), array.astype(float), np.nan)


def _is_text(values: Any) -> bool:
    """Whether a column has a word, and no number."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "fiub":
        return False
    cells = [cell for cell in values if not is_missing_label(cell)]
    words = [cell for cell in cells if isinstance(cell, str)]
    only_categories = all(isinstance(cell, str | bool | np.bool_) for cell in cells)
    return only_categories and not all(map(SPELLS_A_NUMBER, words))


def _sorted_columns(data: Mapping[Any, Any]) -> dict[str, Any]:
    """The fields of a stream that hold these columns."""
    categories = {
        name: np.fromiter((None if is_missing_label(cell) else cell for cell in values), object)
        for name, values in data.items()
        if _is_text(values)
    }
    columns = {name: _numbers(data[name], name) for name in data if name not in categories}
    return {"columns": columns, "categories": categories}


@dataclass(frozen=True)
class Stream:
    """Columns of readings, NaN where missing, with the times, labels and weights of the rows.

    Columns of text are in `categories`, and are shown only to the models that take them.

    Examples
    --------
    >>> stream = Stream.of([{"flow": 1.5}, {"flow": None, "level": 2}], times=[0, 60])
    >>> len(stream), stream.columns["flow"].tolist()
    (2, [1.5, nan])
    """

    columns: dict[Any, Floats]
    times: Floats | None = None
    labels: NDArray[np.object_] | None = None
    weights: Floats | None = None
    name: str = "stream"
    tally: Tally | None = None
    account: Account | None = None
    categories: dict[Any, NDArray[np.object_]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self):
            raise ValueError(f"{self.name}: there are no readings to replay")
        for array in (
            *(self.columns | self.categories).values(),
            self.times,
            self.labels,
            self.weights,
        ):
            if array is not None and len(array) != len(self):
                raise ValueError("columns, times, labels and weights must have the same length")

    def __len__(self) -> int:
        return len(next(iter((self.columns or self.categories).values()), ()))

    @classmethod
    def of(cls, data: Any, times: Any = None, labels: Any = None, weights: Any = None) -> Stream:
        """From numbers, dicts, `(dict, label)` pairs, records, a dict of columns or a frame."""
        if hasattr(data, "columns"):
            data = {name: data[name] for name in data.columns}
        elif not isinstance(data, Mapping):
            rows: Any = data if isinstance(data, np.ndarray) else list(data)
            if len(rows) and isinstance(rows[0], Record):
                rows, stamps, classes, _ = zip(*rows, strict=True)
                times = stamps if times is None and stamps[0] is not None else times
                labels = classes if labels is None and any(classes) else labels
            elif len(rows) and isinstance(rows[0], tuple) and isinstance(rows[0][0], Mapping):
                rows, labels = zip(*rows, strict=True)
            data = _as_columns(rows) if len(rows) and isinstance(rows[0], Mapping) else {"x": rows}
        stream = cls(**_sorted_columns(data))
        if labels is not None:
            labels = np.fromiter((y if y == y else None for y in labels), object)
        return replace(
            stream,
            times=None if times is None else np.array(seconds_array(times, len(stream))),
            labels=labels,
            weights=None if weights is None else np.asarray(weights, float),
        )

    @classmethod
    def read(cls, source: str | os.PathLike[str] | Log, **options: Unpack[LogOptions]) -> Stream:
        """From a log, with the options of `streamkde.feeds.read_log`."""
        log = source if isinstance(source, Log) else read_log(source, **options)
        return cls._of_batches(log, list(log.batches()), log.name)

    @classmethod
    def read_by_key(cls, log: Log) -> dict[str | None, Stream]:
        """A stream for each value of the column that the log was opened `by`."""
        parts: dict[str | None, list[Batch]] = {}
        for batch in log.batches():
            for key, rows in batch.by_key():
                parts.setdefault(key, []).append(rows)
        found = {key: cls._of_batches(log, own, f"{log.name}: {key}") for key, own in parts.items()}
        return found or {None: cls._of_batches(log, [], log.name)}

    @classmethod
    def _of_batches(cls, log: Log, batches: list[Batch], title: str) -> Stream:
        if not batches:
            raise ValueError(f"{log.name}: there are no readings to replay")
        # A column may first show numbers after some batches.
        columns = {
            name: np.concatenate([b.values.get(name, np.full(len(b), np.nan)) for b in batches])
            for name in log.columns
        }
        times = [batch.times for batch in batches if batch.times is not None]
        labels = [np.array(b.labels.names, object)[b.labels.codes] for b in batches if b.labels]
        return cls(
            **_sorted_columns(columns),
            times=np.concatenate(times) if times else None,
            labels=np.concatenate(labels) if labels else None,
            name=title,
            tally=log.tally,
            account=log.account,
        )

    def head(self, rows: int) -> Stream:
        """The first so many rows."""
        extras = {name: getattr(self, name) for name in ("times", "labels", "weights")}
        cut: dict[str, Any] = {name: a[:rows] for name, a in extras.items() if a is not None}
        for part in ("columns", "categories"):
            cut[part] = {name: column[:rows] for name, column in getattr(self, part).items()}
        return replace(self, **cut)


def _as_columns(rows: Iterable[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def open_stream(source: Any = None, **options: Unpack[LogOptions]) -> Stream:
    """Whatever `replay` takes as its source. None is river's WaterFlow log."""
    if source is None:
        from river.datasets import WaterFlow

        stream = Stream.read(WaterFlow().path, **options)
        return replace(stream, name="WaterFlow (bundled with river)")
    if isinstance(source, str | os.PathLike):
        return Stream.read(source, **options)
    if unused := [name for name in options if (name, options.get(name)) != ("time", True)]:
        raise ValueError(f"{', '.join(unused)} applies only to a log given by its path")
    if isinstance(source, Log):
        return Stream.read(source)
    return source if isinstance(source, Stream) else Stream.of(source)
