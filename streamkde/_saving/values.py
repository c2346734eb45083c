"""Values as a JSON tree and raw arrays, from a closed list of types.

Many models side by side are stored field by field, as a table is by its columns. Each field then
costs one call into NumPy for hundreds of models, and its name is written once.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import chain, islice
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np

from streamkde._saving.schema import export_model, is_saved_whole, restore_model

ARRAY_KINDS = "biufMmSU"
# Fewer are stored one by one, and more are exported in several lots, to save memory.
FEWEST_IN_COLUMNS, MOST_IN_COLUMNS = 16, 256
_PLAIN = {int, str, bool, type(None)}


# For each tag: the type, a simpler value that stands for it, and the way back.
SIMPLER: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset, list, frozenset),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (
        Fraction,
        lambda x: [x.numerator, x.denominator],
        lambda x: Fraction(*map(int, x)),
    ),
    "uuid": (UUID, str, UUID),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: dt.timedelta(*x),
    ),
}


class Encoder:
    def __init__(self) -> None:
        self.blobs: list[Any] = []
        self.size = 0

    def encode(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self._lots(value) if _is_table(value) else list(map(self.encode, value))
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in ARRAY_KINDS:
            array = np.asarray(value, value.dtype.newbyteorder("<"))
            self.blobs.append(array.ravel().view(np.uint8))
            self.size += array.nbytes
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return {tag: [array.dtype.str, array.shape, self.size - array.nbytes]}
        if kind is dict and _are_names(value) and not _is_table(value.values()):
            return {"fields": {key: self.encode(item) for key, item in value.items()}}
        if is_saved_whole(value):
            return {"model": self.encode(export_model(value))}
        if isinstance(value, Mapping):
            keys, values = self.encode(list(value)), value.values()
            stored = self._lots(values) if _is_table(values) else self.encode(list(values))
            return {"dict": [keys, stored]}
        for tag, (simple_kind, simplify, _) in SIMPLER.items():
            # pandas' stamps and spans are saved as the standard library's, which equal them.
            if kind is simple_kind or (
                tag in ("datetime", "timedelta") and isinstance(value, simple_kind)
            ):
                return {tag: self.encode(simplify(value))}
        raise TypeError(
            f"cannot save a {kind.__name__} ({value!r:.60}): a model file holds streamkde's own "
            "objects, with labels and names that are numbers, text, dates or tuples of them"
        )

    def _lots(self, values: Iterable[Any]) -> Any:
        rest = iter(values)
        lots = iter(lambda: list(islice(rest, MOST_IN_COLUMNS)), [])
        return {"joined": list(map(self._columns, lots))}

    def _columns(self, values: Sequence[Any]) -> Any:
        """What stands for a list of these values."""
        kinds = list(map(type, values))
        if len(values) < FEWEST_IN_COLUMNS:
            return list(map(self.encode, values))
        if not _all_equal(kinds):
            return list(values) if _PLAIN.issuperset(kinds) else self._mixed(values, kinds)
        first, kind = values[0], kinds[0]
        if kind in _PLAIN:
            return list(values)
        if kind is float:
            return {"floats": self.encode(np.fromiter(values, np.float64, len(values)))}
        if kind is list:
            lengths = list(map(len, values))
            return {"lists": [lengths, self._columns(list(chain.from_iterable(values)))]}
        if kind is dict:
            if not _all_equal(names := list(map(tuple, values))):
                return self._mixed(values, names)
            if not first:
                return [self.encode(first)] * len(values)
            if {*map(type, chain.from_iterable(names))} == {str}:
                fields = map(self._columns, zip(*map(dict.values, values), strict=True))
                return {"records": dict(zip(first, fields, strict=True))}
        elif kind is np.ndarray and first.ndim:
            if not _all_equal(forms := list(map(attrgetter("dtype", "ndim"), values))):
                return self._mixed(values, forms)
            sides = chain.from_iterable(map(attrgetter("shape"), values))
            shapes = np.fromiter(sides, np.int64).reshape(-1, first.ndim)
            return {"arrays": [self.encode(shapes), self.encode(np.concatenate(values, axis=None))]}
        elif is_saved_whole(first):
            return {"models": self._columns(list(map(export_model, values)))}
        return list(map(self.encode, values))

    def _mixed(self, values: Sequence[Any], forms: list[Any]) -> Any:
        groups: dict[Any, list[Any]] = {}
        for form, value in zip(forms, values, strict=True):
            groups.setdefault(form, []).append(value)
        numbers = {form: number for number, form in enumerate(groups)}
        return {"mixed": [[numbers[form] for form in forms], *map(self._columns, groups.values())]}


def _all_equal(items: list[Any]) -> bool:
    return items.count(items[0]) == len(items)


def _are_names(keys: Iterable[Any]) -> bool:
    return all(type(key) is str for key in keys)


def _is_table(values: Any) -> bool:
    """Whether these are many models, or many dicts, which may hold models."""
    if len(values) < FEWEST_IN_COLUMNS:
        return False
    first = next(iter(values))
    return type(first) is dict or is_saved_whole(first)


class Decoder:
    def __init__(self, data: bytes, make_model: Callable[[Any], Any] = restore_model) -> None:
        self.data, self.make_model = data, make_model
        self.used = 0

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [self.decode(item) for item in value]
        if type(value) is not dict:
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            return self.array(*content)
        if tag == "scalar":
            return self.array(*content).reshape(())[()]
        if tag == "fields":
            return {key: self.decode(item) for key, item in content.items()}
        if tag == "model":
            return self.make_model(self.decode(content))
        if tag == "dict":
            return dict(zip(*self.decode(content), strict=True))
        if tag in SIMPLER:
            return SIMPLER[tag][2](self.decode(content))
        return self._list(tag, content)

    def _list(self, tag: str, content: Any) -> list[Any]:
        """The list that was stored by its columns."""
        if tag == "records":
            rows = zip(*map(self.decode, content.values()), strict=True)
            return [dict(zip(content, row, strict=True)) for row in rows]
        parts = self.decode(content)
        if tag == "joined":
            return list(chain.from_iterable(parts))
        if tag == "floats":
            return list(parts.tolist())
        if tag == "models":
            return list(map(self.make_model, parts))
        if tag == "mixed":
            groups = [list(reversed(group)) for group in parts[1:]]
            return [groups[number].pop() for number in parts[0]]
        if tag == "lists":
            items = iter(parts[1])
            return [list(islice(items, length)) for length in parts[0]]
        if tag == "arrays":
            shapes, numbers = parts
            ends = np.cumsum(shapes.prod(axis=1)).tolist()
            places = zip([0, *ends], ends, shapes.tolist(), strict=False)
            return [numbers[start:end].reshape(shape) for start, end, shape in places]
        raise ValueError(f"a value of the kind {tag!r:.40} is not known")

    def array(self, kind: str, shape: list[int], offset: int) -> Any:
        dtype = np.dtype(str(kind))
        # Arrays may not overlap, so a small file cannot ask for much memory.
        fits = all(0 <= length <= len(self.data) + 64 for length in shape) and offset >= self.used
        if dtype.kind not in ARRAY_KINDS or len(shape) > 2 or not fits:
            raise ValueError(f"an array of {kind} in shape {shape} is not allowed")
        array = np.frombuffer(self.data, dtype, math.prod(shape), offset)
        self.used = offset + array.nbytes
        return array.reshape(shape).astype(dtype.newbyteorder("="))
