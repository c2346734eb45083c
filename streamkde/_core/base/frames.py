"""Batches of rows, in whichever shape they come, as columns."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Container, Iterator, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from river.utils import dataframe

from streamkde._core.base.inputs import DOUBLE, as_array, is_null, reading_array

# Up to so many rows, one conversion of a frame costs less than one a column.
MOST_CONVERTED_WHOLE = 50_000
# For a longer dot product BLAS wakes its threads, which then spin beside the real work.
MOST_ON_ONE_THREAD = 10_000


class CleanColumns(dict[Any, Any]):
    """Columns of numbers in which no reading is missing or too large."""

    # If they are those of one array of doubles: its values, and the steps between rows and columns.
    flat: tuple[Any, int, int] | None = None


def _library_of(frame: Any) -> Any:
    """pandas or polars, if it is their frame: narwhals takes longer than a small batch's work."""
    for library in map(sys.modules.get, ("pandas", "polars")):
        if library is not None and isinstance(frame, library.DataFrame):
            return library
    return None


def _is_clean(flat: Any) -> bool:
    if flat.size <= MOST_ON_ONE_THREAD:
        return math.isfinite(np.vdot(flat, flat))
    with np.errstate(all="ignore"):
        return math.isfinite(np.einsum("i,i", flat, flat))


def _split(names: Any, array: Any) -> dict[Any, Any]:
    lines = {name: array[:, j] for j, name in enumerate(names)}
    if array.dtype.kind != "f":
        return CleanColumns(lines) if array.dtype.kind in "iub" else lines
    by_rows = abs(array.strides[0]) >= abs(array.strides[1])
    flat = array.ravel("C" if by_rows else "F")
    if not _is_clean(flat):
        return lines
    columns = CleanColumns(lines)
    if flat.dtype is DOUBLE and flat.flags.aligned and len(lines) == array.shape[1]:
        columns.flat = (flat, len(lines), 1) if by_rows else (flat, 1, len(array))
    return columns


def _values(series: Any) -> Any:
    """A narwhals series as an array: numbers with NaN for nulls, and anything else as objects."""
    if series.dtype.is_numeric() and series.dtype != nw.Decimal:
        return series.to_numpy()
    return np.fromiter(series.to_list(), object, len(series))


@functools.cache
def _is_polars_number(kind: Any) -> bool:
    return bool(kind.is_numeric() or kind.__name__ == "Boolean")


def _numbers_of(frame: Any) -> dict[Any, Any] | None:
    """The columns of a small pandas or polars frame, if all are numbers."""
    library = _library_of(frame)
    if library is None or not 0 < len(frame) <= MOST_CONVERTED_WHOLE:
        return None
    if library.__name__ == "pandas":
        names = frame.columns.tolist()
    elif all(map(_is_polars_number, set(map(type, frame.dtypes)))):
        # Polars would turn dates among numbers into numbers too.
        names = frame.columns
    else:
        return None
    array = frame.to_numpy()
    usable = array.dtype.kind in "fiub" and len(set(names)) == len(names)
    return _split(names, array) if usable else None


def by_position(columns: dict[Any, Any], known: list[Any]) -> dict[Any, Any]:
    """Where either side has only numbers for names, as an array has, line the columns up."""
    if not columns or not known or not columns.keys().isdisjoint(known):
        return columns
    given = list(columns)
    if (given == list(range(len(given)))) == (known == list(range(len(known)))):
        return columns
    if len(given) != len(known):
        raise ValueError(
            f"the {len(given)} columns {given!r:.100} cannot be matched by position with the "
            f"{len(known)} features {known!r:.100}"
        )
    return type(columns)(zip(known, columns.values(), strict=True))


def raw_columns(rows: Any, names: Any, numeric: bool) -> tuple[dict[Any, Any], int]:
    """The columns of a frame, a dict of columns, a list of dicts or a 2-D array, and their size.

    An array's columns take `names`, or else their numbers. `numeric` says that none is categorical.
    """
    if type(rows) is CleanColumns and rows:
        return rows, len(next(iter(rows.values())))
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and len(rows):
        return _array_columns(rows, names)
    if numeric and (numbers := _numbers_of(rows)):
        return numbers, len(rows)
    if not isinstance(rows, (np.ndarray, dict, list)):
        frame = nw.from_native(rows, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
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
    return _array_columns(rows, names)


def _array_columns(rows: Any, names: Any) -> tuple[dict[Any, Any], int]:
    array = as_array(rows)
    if array.ndim != 2 or (names is not None and len(names) != array.shape[1]):
        raise ValueError(f"an array of rows cannot have the shape {array.shape}")
    return _split(names or range(array.shape[1]), array), len(array)


class LooseRows:
    """A batch as dicts. Those that it was given as, and sparse columns, stay sparse."""

    def __init__(self, rows: Any, known: list[Any]) -> None:
        self.given = rows
        self.columns: dict[Any, Any] = {}
        self.dicts = _sparse_rows(rows)
        if self.dicts is None and isinstance(rows, (list, tuple, Iterator)):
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
        clean = type(self.columns) is CleanColumns
        return same and (clean or all(np.isfinite(c).all() for c in self.columns.values()))

    def declared_categories(self) -> set[Any]:
        """The columns whose type says that they are categories, even if they spell numbers."""
        frame = nw.from_native(self.given, eager_only=True, pass_through=True)
        schema = frame.schema if isinstance(frame, nw.DataFrame) else {}
        return {name for name, dtype in schema.items() if dtype in (nw.Categorical, nw.Enum)}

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


def _sparse_rows(table: Any) -> list[dict[Any, Any]] | None:
    """SciPy's sparse matrix, or a frame such as river's encoders give, less what it omits."""
    library = _library_of(table)
    if library is None and hasattr(table, "tocsr") and table.ndim == 2:
        matrix = table.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        pairs = zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True)
        return [dict(itertools.islice(pairs, n)) for n in np.diff(matrix.indptr).tolist()]
    if library is None or library.__name__ != "pandas":
        return None
    sparse = [
        isinstance(dtype, library.SparseDtype)
        and (is_missing_label(dtype.fill_value) or dtype.fill_value == 0)
        for dtype in table.dtypes.to_numpy()
    ]
    if not any(sparse):
        return None
    rows: list[dict[Any, Any]] = [{} for _ in range(len(table))]
    for is_sparse, (name, column) in zip(sparse, table.items(), strict=True):
        places = column.array.sp_index.indices.tolist() if is_sparse else range(len(table))
        values = _items(column.array.sp_values) if is_sparse else column.tolist()
        for place, value in zip(places, values, strict=True):
            rows[place][name] = value
    return rows


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns")


@functools.lru_cache(16, typed=True)
def _index_of(pandas: Any, *names: Any) -> Any:
    """Making one takes longer than a small batch's work."""
    return pandas.Index(list(names), tupleize_cols=False)


def frame_like(frame: Any, names: list[Any], lines: Any) -> Any:
    """A frame of the same library, and with the same index, whose columns are these lines."""
    library = _library_of(frame)
    if library is None:
        like = dataframe.into_frame(frame)
        if not names:
            return like.select([]).to_native()
        return dataframe.to_native_frame(dict(zip(names, lines, strict=True)), like=like)
    if library.__name__ == "pandas":
        return library.DataFrame(
            lines.T, frame.index, _index_of(library, *names).copy(), copy=False
        )
    return library.DataFrame(list(map(library.Series, map(str, names), lines)))


def numeric_columns(columns: dict[Any, Any], categorical: Container[Any]) -> dict[Any, Any]:
    """The columns as checked readings, but for the categorical ones."""
    checked = {
        name: (column, False) if name in categorical else reading_array(column, f"feature {name!r}")
        for name, column in columns.items()
    }
    kind = CleanColumns if all(whole for _, whole in checked.values()) else dict
    return kind({name: column for name, (column, _) in checked.items()})


def is_missing_label(label: Any) -> bool:
    return bool(is_null(label) or label != label)


def label_codes(labels: Any, n: int) -> tuple[list[Any], Any]:
    """The distinct labels in order of appearance, and each row's place among them, or -1."""
    if as_list := getattr(labels, "to_list", None) or getattr(labels, "to_pylist", None):
        # As an array, whole numbers with gaps would become floats.
        array = labels.to_numpy() if hasattr(labels, "dtype") else np.asarray(labels)
        labels = array if array.dtype.kind in "biuO" else as_list()
    elif not isinstance(labels, np.ndarray):
        labels = list(labels)
    if len(labels) != n or getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"y needs one label for each of the {n} rows")
    if isinstance(labels, np.ndarray) and n > 400 and labels.dtype.kind in "biu":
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
