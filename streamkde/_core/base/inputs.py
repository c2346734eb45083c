"""What callers pass as readings, weights and settings, as checked doubles."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Set, ValuesView
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, isinf

from streamkde._core.base.c_types import Flag, Index

# Up to here the difference of two readings is finite.
LARGEST_READING = cython.declare(cython.double, 1e307)
ndarray, vdot = np.ndarray, np.vdot
DOUBLE = np.dtype(np.float64)
# Squares of weights, times the gain of a half-life, must stay within a double.
LARGEST_WEIGHT = cython.declare(cython.double, 1e60)


class NotANumberError(TypeError, ValueError):
    """A value that should be a number, or missing, is neither."""


@cython.ccall
def is_null(value: Any) -> Flag:
    """None, or a null of pandas or NumPy, told without importing pandas."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


@cython.ccall
def number(value: Any, role: Any) -> float:
    """A number as a double, and a null as NaN. `role` names the value in the error."""
    if isinstance(value, float) or type(value) is int or type(value) is bool:
        return cython.cast(cython.double, value)
    if is_null(value):
        return NAN
    if not isinstance(value, (str, bytes, np.complexfloating, np.datetime64, np.timedelta64)):
        try:
            if hasattr(value, "__float__") and not getattr(value, "ndim", 0):
                return float(value)
        except (TypeError, ValueError):
            pass
    raise NotANumberError(f"{role} must be a number, not {value!r:.60}")


@cython.cfunc
def reading(value: Any, role: Any) -> float:
    """A finite reading, or NaN for a missing one."""
    x: float = value if type(value) is float else number(value, role)
    if fabs(x) <= LARGEST_READING:
        return x
    if x != x or isinf(x):
        return NAN
    raise ValueError(f"{role} is {x!r}, past the limit of 1e307")


@cython.cfunc
def weight(value: Any) -> float:
    w: float = value if type(value) is float else number(value, "the weight w")
    if (w <= LARGEST_WEIGHT and w * LARGEST_WEIGHT >= 1.0) or w == 0.0:
        return w
    raise ValueError(f"the weight w must be 0 or from 1e-60 to 1e60, not {value!r}")


def as_array(values: Any) -> Any:
    """Any collection or iterator as an array, with text and nulls left as they are."""
    if type(values) is np.ndarray and values.dtype.kind not in "US":
        return values
    if isinstance(values, (Iterator, Set, ValuesView)):
        values = list(values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), NAN, values.data)
    array = np.asarray(values)
    # NumPy turns every element into text when one is.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def number_array(values: Any, role: str) -> Any:
    """A contiguous float64 array of the same shape, which may share the caller's memory."""
    array = as_array(values)
    if array.dtype.kind not in "fiub":
        array = np.reshape([number(value, role) for value in array.flat], array.shape)
    return np.asarray(array, dtype=np.float64, order="C")


def for_reading(array: Any) -> Any:
    """The array as an `Input` accepts it: flat and aligned."""
    return (array if array.flags.aligned else array.copy()).ravel()


@cython.cfunc
def _is_plain(values: Any) -> Flag:
    if type(values) is not ndarray or values.dtype is not DOUBLE or values.ndim != 1:
        return False
    flags = values.flags
    return bool(flags.c_contiguous and flags.aligned)


@cython.cfunc
def _squares_alone(flat: Any) -> float:
    """In stretches too short for BLAS to wake its threads, which spin on for a while."""
    n: Index = len(flat)
    stretches, rest = flat[: n - n % 8192].reshape(-1, 8192), flat[n - n % 8192 :]
    with np.errstate(all="ignore"):
        return float(np.vecdot(stretches, stretches).sum() + vdot(rest, rest))


@cython.cfunc
def measured_readings(values: Any, role: Any, needs_cores: Flag) -> tuple[Any, float]:
    """One-dimensional readings with NaN for the missing ones, and the sum of their squares.

    If that is finite, one quick pass has ruled out NaN, infinity and huge values. A caller that
    will sort them on several threads `needs_cores`.
    """
    array = values
    if not _is_plain(values):
        if type(values) is not ndarray and isinstance(values, Mapping):
            raise TypeError(f"{role} must be a sequence of numbers, not a mapping")
        array = number_array(values, role)
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise ValueError(f"{role} must come in one dimension, not in shape {array.shape}")
        array = for_reading(array)
    squares: float = (
        _squares_alone(array) if needs_cores and len(array) >= 2**17 else vdot(array, array)
    )
    if squares < INFINITY:
        return array, squares
    finite = np.isfinite(array)
    reading(float(np.abs(array[finite]).max(initial=0.0)), role)
    return np.where(finite, array, NAN), INFINITY if finite.all() else NAN


def reading_array(values: Any, role: str) -> tuple[Any, bool]:
    """The same readings, and whether none is missing."""
    array, squares = measured_readings(values, role, False)
    return array, squares == squares


def per_reading(array: Any, n: int, role: str) -> Any:
    """One value for each of n readings, from that many or from a single one."""
    if array.ndim and array.shape != (n,):
        raise ValueError(f"{role} has {array.size} values for {n} readings")
    return for_reading(array if array.ndim else np.full(n, array))


def weight_array(values: Any, n: int) -> Any:
    """n checked weights, or None where all are 1."""
    if values is None:
        return None
    array = per_reading(number_array(values, "the weight w"), n, "w")
    used = array[array != 0]
    if used.size:
        weight(float(used.min()))
        weight(float(used.max()))
    return None if (array == 1).all() else array


def positive(value: Any, name: str) -> float:
    """A setting that is a length in the data's units."""
    x: float = number(value, name)
    if not 1e-300 <= x <= 1e300 or isinstance(value, bool):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}")
    return x


def whole(value: Any, name: str, most: int = 2**62) -> int:
    """A setting that counts something."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not 1 <= int(value) <= most:
        limit = f"from 1 to {most:,}" if most < 2**62 else "at least 1"
        raise ValueError(f"{name} must be {limit}, not {value!r}")
    return int(value)


def draw_count(n: Any) -> int:
    return 0 if type(n) is int and n == 0 else whole(n, "n, the number of draws,", 10**9)


@cython.cfunc
@cython.exceptval(check=False)
def rounding_slack(x: float, width: float) -> float:
    """How far decimals can miss an edge that they lie on: 0.8 - 0.7 is more than 0.1."""
    return 3.4e-16 * (fabs(x) + width)


def checked_range(ends: Any) -> tuple[float, float]:
    if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError(f"a range must be (low, high), finite and ascending, not {ends!r}")
    return float(ends[0]), float(ends[1])
