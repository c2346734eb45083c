"""The fast path: typed Arrow columns as a batch.

Arrays are read through their buffers, because pyarrow's `to_numpy` imports pandas.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamkde.feeds.parsing.categories import read_category
from streamkde.feeds.parsing.cells import (
    ABSURD,
    LONG_LIST,
    NumberReader,
    join_key,
    read_key,
    read_label,
)
from streamkde.feeds.parsing.interpretation import Interpretation
from streamkde.feeds.parsing.json_rows import LONGEST_LIST
from streamkde.feeds.parsing.options import Doubt
from streamkde.feeds.parsing.records import Batch, Floats, TextColumn
from streamkde.feeds.parsing.selection import Selection
from streamkde.feeds.parsing.times import CountReader, StampReader, TimeReader

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_CHARACTERS_A_COPY = 1 << 16
_types = pa.types


def source_of(text: str) -> Any:
    """The text in pyarrow's own memory.

    A parser's thread that lets go of Python's memory while the interpreter exits aborts it.
    """
    buffer = pa.allocate_buffer(len(text) if text.isascii() else len(text.encode()))
    with pa.FixedSizeBufferWriter(buffer) as writer:
        # A little at a time stays in the cache, and takes no fresh pages from the system.
        for start in range(0, len(text), _CHARACTERS_A_COPY):
            writer.write(text[start : start + _CHARACTERS_A_COPY].encode())
    return pa.BufferReader(buffer)


def flattened(table: Any) -> dict[str, Any]:
    """A table's columns under the names that their cells would have in JSON."""
    flat: dict[str, Any] = {}

    def add(name: str, column: Any) -> None:
        kind = column.type
        if _types.is_struct(kind):
            for field, inner in zip(kind, column.flatten(), strict=True):
                add(f"{name}.{field.name}", inner)
        elif _types.is_list(kind) or _types.is_large_list(kind) or _types.is_fixed_size_list(kind):
            import pyarrow.compute as pc

            longest = pc.max(pc.list_value_length(column)).as_py() or 0
            if longest > LONGEST_LIST:
                add(name, _strings([LONG_LIST] * len(column)))
            elif longest:
                padded = pc.list_slice(column, 0, longest, return_fixed_size_list=True)
                for index in range(longest):
                    add(f"{name}.{index}", pc.list_element(padded, index))
        else:
            flat[name + " " * (name in flat)] = column

    for name, column in zip(table.column_names, table.columns, strict=True):
        add(name, column)
    return flat


def plain(column: Any) -> Any:
    """The column as numbers, truth values, timestamps or strings. Durations become seconds."""
    kind = column.type
    if _types.is_dictionary(kind):
        return plain(column.cast(kind.value_type))
    if isinstance(kind, pa.BaseExtensionType):
        return plain(column.cast(kind.storage_type))
    if _types.is_duration(kind):
        seconds = _floats(column, np.int64) / _TICKS_A_SECOND[kind.unit]
        return pa.chunked_array(
            [pa.Array.from_buffers(pa.float64(), len(seconds), [None, pa.py_buffer(seconds)])]
        )
    if _types.is_decimal(kind) or _types.is_float32(kind):
        # By way of its digits, so that -999.9 is the -999.9 that was written.
        return column.cast(pa.string()).cast(pa.float64())
    if _types.is_floating(kind) or _types.is_null(kind):
        return column.cast(pa.float64())
    if _types.is_integer(kind) or _types.is_boolean(kind) or _types.is_timestamp(kind):
        return column
    try:
        if kind != pa.binary(16):
            return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        pass
    return _strings(list(map(_spelled, column.to_pylist())))


def _spelled(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return (
            str(uuid.UUID(bytes=cell))
            if len(cell) == 16
            else cell.decode(errors="backslashreplace")
        )
    return None if cell is None else str(cell)


def _strings(texts: list[Any]) -> Any:
    return pa.chunked_array([pa.array(texts, pa.string())])


def _cells(column: Any) -> list[object]:
    is_stamp = _types.is_timestamp(column.type)
    # Dropping the zone leaves UTC, and needs no table of zones.
    texts = column.cast(pa.timestamp(column.type.unit)).cast(pa.string()) if is_stamp else column
    cells: list[Any] = texts.to_pylist()
    return [cell and cell + "Z" for cell in cells] if is_stamp and column.type.tz else cells


def rows_of(columns: Iterable[Any], most: int | None = None) -> list[tuple[object, ...]]:
    """The first rows of `plain` columns, each with a spare None at its end."""
    cells = [_cells(column[:most]) for column in columns]
    return list(zip(*cells, [None] * len(cells[0]), strict=True)) if cells else []


def read_columns(
    columns: Mapping[int, Any], selection: Selection, meaning: Interpretation
) -> Batch | None:
    """A batch from chunked arrays by position, or None if the rows need the careful path."""
    for index, words in selection.dormant:
        if any(
            cell not in words and meaning.wakes(words, cell) for cell in _distinct(columns[index])
        ):
            return None
    values: dict[str, NDArray[Any]] = {}
    for name, index, numbers in selection.values:
        if index < 0 or (column := _numbers(columns[index], numbers)) is None:
            return None
        values[name] = column
    times = None
    if timeline := selection.timeline:
        if len(timeline.readers) < len(selection.time) or timeline.first is None:
            return None
        for index, reader in zip(selection.time, timeline.readers, strict=True):
            seconds = _seconds(columns[index], reader)
            if seconds is None or not np.isfinite(seconds).all():
                return None
            times = seconds if times is None else times + seconds
        if times is None or (times := timeline.follow(times)) is None:
            return None
    if not values or (meaning.request.timed and times is None):
        return None
    for name, column in values.items():
        if count := int(np.count_nonzero(np.isnan(column))):
            meaning.tally.missing[name] += count
    for name, index in selection.categories:
        cells, codes = _encoded(columns[index])
        distinct = np.array(
            [read_category(cell, meaning.request.missing) for cell in cells], object
        )
        values[name] = distinct[codes]
        if count := sum(cell is None for cell in values[name].tolist()):
            meaning.tally.missing[name] += count
    rows = len(next(iter(values.values())))
    label = None if selection.label is None else _texts(columns[selection.label], read_label)
    keys = [
        TextColumn(np.zeros(rows, np.int32), [key])
        if isinstance(key, str)
        else _texts(columns[key], read_key)
        for key in selection.keys
    ]
    meaning.tally.rows += rows
    return Batch(values, times, label, _joined(keys) if keys else None)


def _distinct(column: Any) -> list[object]:
    if _types.is_dictionary(column.type):
        return [cell for chunk in column.chunks for cell in chunk.dictionary.to_pylist()]
    return _cells(column.unique())


def _numbers(column: Any, numbers: NumberReader) -> Floats | None:
    if column.type == pa.string():
        cells, codes = _encoded(column)
        try:
            distinct = list(map(numbers.read, cells))
        except Doubt:
            return None
        return None if None in distinct else np.array(distinct)[codes]
    if _types.is_timestamp(column.type):
        return None
    if column.type == pa.int64():
        values = _floats(column, np.int64)
    else:
        is_float = column.type == pa.float64()
        values = _floats(column if is_float else column.cast(pa.float64(), safe=False), np.float64)
    for sentinel in numbers.sentinels:
        values[values == sentinel] = np.nan
    largest = max(np.fmax.reduce(values), -np.fmin.reduce(values))
    if largest == np.inf:
        values[np.isinf(values)] = np.nan
    if numbers.fill_seen is None and largest >= min(map(abs, numbers.fills), default=np.inf):
        odd = values[np.isin(values, list(numbers.fills)) | (abs(values) >= ABSURD)]
        for value in odd[:1].tolist():
            numbers.notice(value)
    numbers.switch = numbers.switch and bool(np.isin(values[values == values], (0, 1)).all())
    return values


def _view(array: Any, dtype: type, extra: int = 0) -> NDArray[Any]:
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array) + extra)[
        array.offset :
    ]


def _floats(column: Any, stored: type) -> Floats:
    parts = []
    for array in filter(len, column.chunks):
        values = _view(array, stored)
        if array.null_count:
            bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
            values = np.where(bits[array.offset : array.offset + len(array)], values, np.nan)
        parts.append(values)
    return np.concatenate(parts, dtype=np.float64)


def _seconds(column: Any, reader: TimeReader) -> Floats | None:
    kind = column.type
    if isinstance(reader, CountReader):
        if kind not in (pa.float64(), pa.int64(), pa.int32()):
            return None
        stored = (
            np.float64 if kind == pa.float64() else np.int64 if kind == pa.int64() else np.int32
        )
        seconds: Floats = reader.from_numbers(_floats(column, stored))
        return seconds
    if not isinstance(reader, StampReader) or column.null_count:
        return None
    if _types.is_timestamp(kind):
        if reader.part != "stamp" or (kind.tz is None) != (reader.zone is None):
            return None
        return _floats(column, np.int64) / _TICKS_A_SECOND[kind.unit]
    parts = []
    for array in filter(len, (column if kind == pa.string() else column.cast(pa.string())).chunks):
        data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
        part = reader.from_texts(data, _view(array, np.int32, extra=1))
        if part is None:
            return None
        parts.append(part)
    return np.concatenate(parts)


def _encoded(column: Any) -> tuple[list[object], NDArray[np.int32]]:
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return _cells(encoded.dictionary), _view(encoded.indices, np.int32)


def _texts(column: Any, read: Callable[[object], str | None]) -> TextColumn:
    cells, codes = _encoded(column)
    names = list(map(read, cells))
    if names == cells:
        return TextColumn(codes.copy(), names)
    # Cells that differ only in stray spaces become one name.
    distinct = TextColumn.of(names)
    return TextColumn(distinct.codes[codes], distinct.names)


def _joined(keys: list[TextColumn]) -> TextColumn:
    if len(keys) == 1:
        return keys[0]
    codes: Any = np.zeros(len(keys[0].codes), np.int64)
    for key in keys:
        _, rows, codes = np.unique(codes * len(key.names) + key.codes, True, True)
    names = [join_key([key.names[key.codes[row]] for key in keys]) for row in rows]
    return TextColumn(codes.astype(np.int32), names)
