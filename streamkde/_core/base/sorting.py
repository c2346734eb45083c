"""Putting a batch in order."""

from __future__ import annotations

import os
import threading
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Bits, Index, Matrix, Pointer, Vector
from streamkde._core.base.vectors import add_up

# From here on, a second thread saves more than it costs to start.
WORTH_A_THREAD = cython.declare(cython.Py_ssize_t, 2**17 if (os.cpu_count() or 1) > 1 else 2**62)
SLOT_BITS = cython.declare(cython.const[cython.int], 13)


@cython.cfunc
def sorted_copy(xs: Pointer, n: Index) -> Vector:
    """NumPy sorts without the GIL, so a long batch is parted at its median and shared out."""
    array = np.empty(n)
    copy: Vector = array
    out: Pointer = cython.address(copy[0])
    if n < WORTH_A_THREAD:
        memcpy(out, xs, 8 * n)
        array.sort()
        return copy
    i: Index
    for i in range(1023):
        out[i] = xs[n // 1023 * i]
    median: float = np.sort(array[:1023])[511]
    lower: Index = 0
    for i in range(n):
        # Written at both free ends, and kept at one: there is no branch to mispredict.
        x: float = xs[i]
        out[lower] = out[n - 1 - i + lower] = x
        lower += x < median
    helper = threading.Thread(target=array[lower:].sort)
    try:
        helper.start()
    except RuntimeError:
        # The system has no thread to spare, or the interpreter is shutting down.
        array.sort()
        return copy
    array[:lower].sort()
    helper.join()
    return copy


@cython.cfunc
def merged(one: Vector, other: Vector) -> Vector:
    """Two ascending arrays as one, which may be either of them."""
    if one.shape[0] < other.shape[0]:
        one, other = other, one
    if other.shape[0] == 0:
        return one
    both: Vector = np.empty(one.shape[0] + other.shape[0])
    out: Pointer = cython.address(both[0])
    longer: Pointer = cython.address(one[0])
    size: Index = one.shape[0]
    i: Index = 0
    j: Index
    for j in range(other.shape[0]):
        x: float = other[j]
        # A stretch is copied, and as much of it is kept as belongs before x.
        kept: Index = 16
        while kept == 16 and i + 16 <= size:
            memcpy(out + (i + j), longer + i, 128)
            kept = 4 * ((longer[i + 3] < x) + (longer[i + 7] < x) + (longer[i + 11] < x))
            last: Pointer = longer + (i + kept)
            kept += (last[0] < x) + (last[1] < x) + (last[2] < x) + (last[3] < x)
            i += kept
        while kept == 16 and i < size and longer[i] < x:
            out[i + j] = longer[i]
            i += 1
        out[i + j] = x
    memcpy(out + (i + other.shape[0]), longer + i, 8 * (size - i))
    return both


@cython.cfunc
@cython.exceptval(check=False)
def count_distinct(ascending: Pointer, n: Index) -> Index:
    steps = cython.declare(cython.double[16])
    i: Index
    lane: Index
    for lane in range(16):
        steps[lane] = 0.0
    for i in range(0, n - 16, 16):
        for lane in range(16):
            # 1 for any rise, by arithmetic that vectorises where a comparison does not.
            rise: float = fabs(ascending[i + lane + 1] - ascending[i + lane])
            steps[lane] += min(1.0, rise * 1e200 * 1e200)
    for i in range((n - 1) & ~15, n - 1):
        steps[0] += ascending[i] != ascending[i + 1]
    return 1 + cython.cast(cython.Py_ssize_t, add_up(steps, 16))


@cython.cfunc
def tally_repeats(xs: Pointer, n: Index) -> Any:
    """The ascending values over their counts, if a long batch has so few that it needs no sort."""
    slots: Index = 1 << SLOT_BITS
    if n < 4 * slots:
        return None
    table = np.full((slots, 2), INFINITY)
    view: Matrix = table
    cells: Pointer = cython.address(view[0, 0])
    odd: Bits = 0x9E3779B97F4A7C15
    room: Index = slots // 4
    i: Index
    for i in range(n):
        x: float = xs[i] + 0.0
        bits: Bits = 0
        memcpy(cython.address(bits), cython.address(x), 8)
        slot: Index = ((bits ^ (bits >> 32)) * odd) >> (64 - SLOT_BITS)
        while cells[2 * slot] != x:
            if cells[2 * slot] < INFINITY:
                slot = (slot + 1) & (slots - 1)
            elif room:
                cells[2 * slot], cells[2 * slot + 1], room = x, 0.0, room - 1
            else:
                return None
        cells[2 * slot + 1] += 1.0
    found = table[table[:, 0] < INFINITY]
    return found[found[:, 0].argsort()].T
