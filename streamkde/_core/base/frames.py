"""Batches of rows, in whichever shape they come, as columns."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import Any

import narwhals as nw
import numpy as np

from streamkde._core.base.inputs import as_array, is_null, reading_array


def _values(series: Any) -> Any:
    """A narwhals series as an array: numbers with NaN for nulls, and anything else as objects."""
    if series.dtype.is_numeric() and series.dtype != nw.Decimal:
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


def _all_numbers(frame: Any) -> bool:
    """Polars would turn dates among numbers into numbers too."""
    return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())


def by_position(columns: dict[Any, Any], known: list[Any]) -> dict[Any, Any]:
    """Where either side has only numbers for names, as an array has, line the columns up."""
    given = list(columns)
    numbered = [names == list(range(len(names))) for names in (given, known)]
    if not given or not known or numbered[0] == numbered[1] or not set(given).isdisjoint(known):
        return columns
    if len(given) != len(known):
        raise ValueError(
            f"the {len(given)} columns {given!r:.100} cannot be matched by position with the "
            f"{len(known)} features {known!r:.100}"
        )
    return dict(zip(known, columns.values(), strict=True))


def raw_columns(rows: Any, names: Any, numeric: bool) -> tuple[dict[Any, Any], int]:
    """The columns of a frame, a dict of columns, a list of dicts or a 2-D array, and their size.

    An array's columns take `names`, or else their numbers. `numeric` says that none is categorical.
    """
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        # One conversion costs less than one a column, until it has much to copy.
        if (
            numeric
            and 0 < len(frame) <= 50_000
            and (frame.implementation.is_pandas() or _all_numbers(frame))
            and (array := frame.to_numpy()).dtype.kind in "fiub"
        ):
            return dict(zip(frame.columns, array.T, strict=True)), len(frame)
        return {series.name: _values(series) for series in frame.iter_columns()}, len(frame)
    if isinstance(rows, Mapping):
        columns = {name: as_array(values) for name, values in rows.items()}
        shapes = {column.shape for column in columns.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ValueError("a dict of columns needs sequences of one length")
        return columns, shapes.pop()[0] if shapes else 0
    if not np.iterable(rows) or isinstance(rows, str):
        raise TypeError(f"expected a dict of features, or a batch of rows, not {rows!r:.60}")
    rows = rows if isinstance(rows, np.ndarray) else list(rows)
    if len(rows) == 0 or isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        return {n: np.fromiter((row.get(n) for row in rows), object) for n in names}, len(rows)
    array = as_array(rows)
    if array.ndim != 2 or (names is not None and len(names) != array.shape[1]):
        raise ValueError(f"an array of rows cannot have the shape {array.shape}")
    return dict(zip(names or range(array.shape[1]), array.T, strict=True)), len(array)


class LooseRows:
    """A batch as dicts. Those that it was given as, and sparse columns, stay sparse."""

    def __init__(self, rows: Any, known: list[Any]) -> None:
        self.columns: dict[Any, Any] = {}
        self.dicts = _sparse_rows(rows)
        if self.dicts is None and isinstance(rows, Iterator | list | tuple):
            rows = list(rows)
            self.dicts = rows if all(isinstance(row, Mapping) for row in rows) else None
        if self.dicts is None:
            columns, self.size = raw_columns(rows, None, True)
            self.columns = by_position(columns, known)
        else:
            self.size = len(self.dicts)

    def are_numbers(self, wanted: list[Any] | None) -> bool:
        """Whether all columns are numeric. With `wanted`, just those, or any, and with no gaps."""
        if not self.columns or any(c.dtype.kind not in "fiub" for c in self.columns.values()):
            return False
        if wanted is None:
            return True
        same = not wanted or self.columns.keys() == set(wanted)
        return same and all(np.isfinite(column).all() for column in self.columns.values())

    def __iter__(self) -> Iterator[Any]:
        if self.dicts is not None:
            yield from self.dicts
            return
        for start in range(0, self.size, 4096):
            lines = [_items(column[start : start + 4096]) for column in self.columns.values()]
            rows = zip(*lines, strict=True) if lines else [()] * min(self.size - start, 4096)
            yield from (dict(zip(self.columns, row, strict=True)) for row in rows)


def _items(column: Any) -> Any:
    """`tolist` would turn times into whole numbers."""
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def _sparse_rows(frame: Any) -> list[dict[Any, Any]] | None:
    """A pandas frame with sparse columns, such as river's encoders give, without their zeros."""
    if not hasattr(frame, "iloc") or getattr(frame, "ndim", 0) != 2:
        return None
    sparse = [hasattr(dtype, "fill_value") for dtype in frame.dtypes]
    if not any(sparse):
        return None
    rows: list[dict[Any, Any]] = [{} for _ in range(len(frame))]
    for is_sparse, (name, column) in zip(sparse, frame.items(), strict=True):
        places = column.array.nonzero()[0] if is_sparse else np.arange(len(frame))
        for place, value in zip(places.tolist(), column.array[places].tolist(), strict=True):
            rows[place][name] = value
    return rows


def numeric_columns(columns: dict[Any, Any], categorical: Container[Any]) -> dict[Any, Any]:
    """The columns as checked readings, but for the categorical ones."""
    return {
        name: column if name in categorical else reading_array(column, f"feature {name!r}")[0]
        for name, column in columns.items()
    }


def is_missing_label(label: Any) -> bool:
    return bool(is_null(label) or label != label)


def label_codes(labels: Any, n: int) -> tuple[list[Any], Any]:
    """The distinct labels in order of appearance, and each row's place among them, or -1."""
    series = nw.from_native(labels, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        is_whole = series.dtype.is_integer() or series.dtype == nw.Boolean
        labels = series.to_numpy() if is_whole and not series.null_count() else series.to_list()
    elif not isinstance(labels, np.ndarray):
        labels = list(labels)
    if len(labels) != n or getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"y needs one label for each of the {n} rows")
    if isinstance(labels, np.ndarray) and n and labels.dtype.kind in "biu":
        low, high = int(labels.min()), int(labels.max())
        if high - low < 65536 and high < 2**62:
            # Small whole numbers index a table, with no object made for each row.
            places = labels.astype(np.intp) - low
            first = np.full(high - low + 1, n)
            first[places[::-1]] = np.arange(n - 1, -1, -1)
            seen = np.sort(first[first < n])
            table = np.zeros(len(first), np.intc)
            table[places[seen]] = np.arange(len(seen))
            return labels[seen].tolist(), table[places]
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    codes = dict.fromkeys(labels, -1)
    distinct = [label for label in codes if not is_missing_label(label)]
    codes.update(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(codes.__getitem__, labels), np.intc, n)
