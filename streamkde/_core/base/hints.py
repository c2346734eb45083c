"""What the public methods take and give, for type checkers.

To Cython these names are plain objects. `float`, `int` or `dict` on an argument would be a C or
an exact type, and would refuse NumPy's scalars or a subclass before our own checks saw them.
"""

import datetime as dt
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Count: TypeAlias = int | np.integer[Any]


class Number(Protocol):
    """Python's, NumPy's or a `Decimal`. An array has `__float__` too, but no hash."""

    def __float__(self) -> float: ...
    def __hash__(self) -> int: ...


Reading: TypeAlias = Number | None
Readings: TypeAlias = Iterable[Reading] | Iterable[Iterable[Reading]] | NDArray[Any]
Weights: TypeAlias = Number | Iterable[Number] | None
Time: TypeAlias = Number | dt.date | np.datetime64 | None
Times: TypeAlias = Time | Iterable[Time]


class Features(Protocol):
    """One row: a dict, or a pandas series, of single values."""

    def items(self) -> Iterable[tuple[Any, Hashable]]: ...


Frame: TypeAlias = IntoDataFrame  # of pandas, polars or any other that narwhals knows
Table: TypeAlias = (
    Frame
    | Mapping[Any, Iterable[Any]]
    | Iterable[Features]
    | Iterable[Iterable[Reading]]
    | NDArray[Any]
)
Range: TypeAlias = tuple[float, float]
FeatureRanges: TypeAlias = Iterable[Hashable] | Mapping[Any, Range]
