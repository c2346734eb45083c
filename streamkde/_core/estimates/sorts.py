"""The sorts of feature that a classifier tells apart: words, counts and measurements."""

from __future__ import annotations

import enum
import re
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, sqrt

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.inputs import NotANumberError

SPELLS_A_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*").fullmatch
OFTEN_ABSENT = cython.declare(cython.double, 0.4)
LARGEST_MEAN_COUNT = cython.declare(cython.double, 8.0)
# A scaler turns each 1 of a one-hot code into 0, and only its presence is left to tell. Such a 0 is
# counted as this, the next number after 1, so that it can be told again.
PRESENT_ZERO = cython.declare(cython.double, 1.0 + 2.0**-52)


@cython.cfunc
def as_word(value: Any) -> Any:
    """A member of an enumeration, or an interval from `pandas.cut`, stands for its name."""
    if type(value) is float or isinstance(value, (int, str)):
        return value
    is_named: Flag = isinstance(value, enum.Enum) or type(value).__name__ == "Interval"
    return str(value) if is_named else value


@cython.cfunc
def refuse_number(text: Any, role: Any) -> None:
    if SPELLS_A_NUMBER(text):
        raise NotANumberError(
            f"{role} must be a number, not the text {text!r:.60}: convert it with float(), "
            "or if it names a category, put a letter before it"
        )


@cython.cfunc
def can_be_count(value: float) -> Flag:
    """Hashed words have a sign."""
    return 1e-100 < value < 1e100 or (-1e100 < value < 0.0 and value == floor(value))


@cython.cfunc
def as_count(value: float) -> float:
    return value if value else PRESENT_ZERO


@cython.cfunc
def as_reading(count: float) -> float:
    return 0.0 if count == PRESENT_ZERO else count


@cython.cfunc
def is_often_absent(shown: Index, rows: Index) -> Flag:
    return rows - shown >= OFTEN_ABSENT * rows


@cython.cfunc
def are_counts(values: list[float], rows: Index, like_text: Flag, skipped: Flag) -> Flag:
    """Whether a feature with these values among so many rows is 0 where it is absent.

    It is if they are all 1. So it is if it is often absent, and it is whole and small or the rows
    are `like_text`. One that has been `skipped`, as a rating in a table is, must be mostly 1.
    Values that are all 0 count as 1 if they are often absent, and never skipped.
    """
    n: Index = len(values)
    if n and values[0] == 0.0:
        return not any(values) and is_often_absent(n, rows) and not skipped
    total: float = 0.0
    signed_total: float = 0.0
    ones: Index = 0
    whole: Flag = True
    value: float
    for value in values:
        if not can_be_count(value):
            return False
        total += fabs(value)
        signed_total += value
        ones += fabs(value) == 1.0
        whole &= value == floor(value)
    if ones == n and fabs(signed_total) == n:
        return 0 < n < rows
    small: Flag = whole and fabs(signed_total) == total and total <= LARGEST_MEAN_COUNT * n
    small &= 2 * ones > n or not skipped
    return is_often_absent(n, rows) and (small or like_text)


@cython.cfunc
def are_levels(values: Any) -> Flag:
    """Whether an array of whole values is spread like a scale's levels, and not like counts.

    Counts that are often 0 trail away from 1: with a mean of m, their variance is at least
    0.7 m (m - 1). That of a scale from 1 up is a third of m (m - 1), or less.
    """
    sizes = np.abs(values)
    above_one: float = int(np.count_nonzero(sizes > 1))
    if above_one < 8:
        return False
    mean: float = sizes.mean()
    variance: float = sizes.var()
    return 0.0 < variance < (0.6 - 1.0 / sqrt(above_one)) * mean * (mean - 1.0)
