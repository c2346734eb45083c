"""Small loops over arrays of doubles, written so that the C compiler can vectorise them."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Bits, Flag, Index, Input, Matrix, Pointer


def widened(array: Any, capacity: int, fill: float = 0.0) -> Any:
    """A copy with its last axis cut or padded to `capacity`."""
    old = np.asarray(array)
    new = np.empty((*old.shape[: old.ndim - 1], capacity), old.dtype)
    kept = min(capacity, old.shape[old.ndim - 1])
    new[..., :kept] = old[..., :kept]
    new[..., kept:] = fill
    return new


@cython.cfunc
@cython.exceptval(check=False)
def bits_of(x: float) -> Bits:
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(x), 8)
    return bits


@cython.cfunc
@cython.exceptval(check=False)
def scrambled(x: float) -> Bits:
    """A hash in which every bit of x matters."""
    bits: Bits = bits_of(x + 0.0)
    odd: Bits = 0x9E3779B97F4A7C15
    bits = ((bits ^ (bits >> 32)) + odd) * odd
    return bits ^ (bits >> 29)


@cython.cfunc
@cython.exceptval(check=False)
def just_above(x: float) -> float:
    """The next double, as `nextafter` gives it at several times the cost."""
    bits: Bits = bits_of(x + 0.0)
    bits += (0.0 <= x < INFINITY) - (x < 0.0)
    memcpy(cython.address(x), cython.address(bits), 8)
    return x


@cython.cfunc
@cython.exceptval(check=False)
def just_above_each(xs: Pointer, n: Index) -> None:
    i: Index
    for i in range(n):
        xs[i] = just_above(xs[i])


@cython.cfunc
def start_of(values: Input, start: Index, n: Index) -> Pointer:
    """A pointer for reading n of a caller's values."""
    if start + n > values.shape[0]:
        raise IndexError("the array is too short")
    return cython.cast(cython.p_double, cython.address(values[start]))


@cython.cfunc
@cython.exceptval(check=False)
def all_within(a: Pointer, n: Index, low: float, high: float) -> Flag:
    outside = cython.declare(cython.double[8])
    i: Index
    lane: Index
    for lane in range(8):
        outside[lane] = 0.0
    for i in range(0, n - 7, 8):
        for lane in range(8):
            outside[lane] += fabs(a[i + lane] - min(max(a[i + lane], low), high))
    for i in range(max(n, 0) & ~7, n):
        outside[0] += fabs(a[i] - min(max(a[i], low), high))
    return add_up(outside, 8) == 0.0


@cython.cfunc
@cython.exceptval(check=False)
def least(a: Pointer, n: Index) -> float:
    lanes = cython.declare(cython.double[16])
    least_by_lane(a, n, lanes)
    smallest: float = INFINITY
    lane: Index
    for lane in range(16):
        smallest = min(smallest, lanes[lane])
    return smallest


@cython.cfunc
@cython.exceptval(check=False)
def least_by_lane(a: Pointer, n: Index, out: Pointer) -> None:
    """The least of every 16th value, from each of the first 16."""
    lanes = cython.declare(cython.double[16])
    i: Index
    lane: Index
    for lane in range(16):
        lanes[lane] = INFINITY
    for i in range(0, n - 15, 16):
        for lane in range(16):
            lanes[lane] = min(a[i + lane], lanes[lane])
    for i in range(max(n, 0) & ~15, n):
        lanes[i & 15] = min(a[i], lanes[i & 15])
    memcpy(out, lanes, 128)


@cython.cfunc
@cython.exceptval(check=False)
def decay(values: Pointer, n: Index) -> None:
    """Replace each v with exp(-v), where v is first held within [0, 690]."""
    i: Index
    for i in range(n):
        values[i] = min(max(values[i], 0.0), 690.0)
    decay_within_range(values, n, 1, 0.0)


@cython.cfunc
@cython.exceptval(check=False)
def decay_within_range(values: Pointer, n: Index, power: Index, lift: float) -> None:
    """Replace each v with exp(lift - |v|^power / power), whose exponent must be within 700."""
    # Good to 1e-13, in steps that vectorise where libm's exp does not. Two short loops keep the
    # processor busier than one long chain would.
    powers = cython.declare(cython.double[128])
    i: Index
    while n > 0:
        size: Index = min(n, 128)
        for i in range(size):
            v: float = (0.5 * values[i] * values[i] if power == 2 else fabs(values[i])) - lift
            # Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits.
            rounded: float = 6755399441055744.0 - v * 1.4426950408889634
            values[i] = (6755399441055744.0 - rounded) * 0.6931471805599453 - v
            exponent: Bits = (bits_of(rounded) + 1023) << 52
            memcpy(cython.address(powers[i]), cython.address(exponent), 8)
        for i in range(size):
            r: float = values[i]
            r2: float = r * r
            r4: float = r2 * r2
            low: float = 1.0 + r + r2 * (1.0 / 2 + r * (1.0 / 6))
            middle: float = 1.0 / 24 + r * (1.0 / 120) + r2 * (1.0 / 720 + r * (1.0 / 5040))
            high: float = 1.0 / 40320 + r * (1.0 / 362880) + r2 * (1.0 / 3628800)
            values[i] = (low + r4 * (middle + r4 * high)) * powers[i]
        values += size
        n -= size


@cython.cfunc
@cython.exceptval(check=False)
def dot(a: Pointer, b: Pointer, n: Index) -> float:
    # Separate sums, because the compiler may not reorder additions.
    s0: float = 0.0
    s1: float = 0.0
    s2: float = 0.0
    s3: float = 0.0
    i: Index
    for i in range(0, n - 3, 4):
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
    for i in range(max(n, 0) & ~3, n):
        s0 += a[i] * b[i]
    return (s0 + s2) + (s1 + s3)


@cython.cfunc
@cython.exceptval(check=False)
def add_up(a: Pointer, n: Index) -> float:
    s0: float = 0.0
    s1: float = 0.0
    s2: float = 0.0
    s3: float = 0.0
    i: Index
    for i in range(0, n - 3, 4):
        s0 += a[i]
        s1 += a[i + 1]
        s2 += a[i + 2]
        s3 += a[i + 3]
    for i in range(max(n, 0) & ~3, n):
        s0 += a[i]
    return (s0 + s2) + (s1 + s3)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(x: float, flip: Bits) -> Index:
    return cython.cast(cython.longlong, bits_of(x) ^ flip)


@cython.cfunc
@cython.exceptval(check=False)
def count_below(ascending: Pointer, n: Index, x: float) -> Index:
    """How many values are less than x: a search of several ways, with no branch to mispredict."""
    # Integers compare sooner than doubles. Flipped for an x below 0, they keep their order about x.
    flip: Bits = 0 if x > 0.0 else cython.cast(cython.ulonglong, -1) >> 1
    mark: Index = _key(x if x > 0.0 else -fabs(x), flip)
    start: Index = 0
    passed: Index
    k: Index
    while n > 63:
        eighth: Index = n >> 3
        passed = 0
        for k in range(1, 8):
            passed += _key(ascending[start + k * eighth - 1], flip) < mark
        start, n = start + eighth * passed, n - 7 * eighth
    while n > 3:
        quarter: Index = n >> 2
        top: Pointer = ascending + (start + quarter - 1)
        passed = (_key(top[0], flip) < mark) + (_key(top[quarter], flip) < mark)
        start += quarter * (passed + (_key(top[2 * quarter], flip) < mark))
        n -= 3 * quarter
    if n <= 0:
        return start
    last: Pointer = ascending + start
    below: Index = (_key(last[0], flip) < mark) + ((_key(last[n >> 1], flip) < mark) & (n > 1))
    return start + below + ((_key(last[n - 1], flip) < mark) & (n > 2))


@cython.cfunc
@cython.exceptval(check=False)
def count_each_below(ascending: Pointer, size: Index, xs: Pointer, n: Index) -> None:
    """Replace each x with how many values are less. The searches go in step, so none waits."""
    starts = cython.declare(cython.Py_ssize_t[64])
    i: Index
    if n == 1:
        xs[0], n = count_below(ascending, size, xs[0]), 0
    while n > 0:
        block: Index = min(n, 64)
        first: Index = 0
        left: Index = size
        rising: Flag = True
        for i in range(1, block):
            rising &= xs[i - 1] <= xs[i]
        if rising:
            first = count_below(ascending, size, xs[0])
            left = count_below(ascending + first, size - first, xs[block - 1])
        if rising and left <= block:
            # So close together, a walk is shorter than the searches.
            left += first
            for i in range(block):
                while first < left and ascending[first] < xs[i]:
                    first += 1
                xs[i] = first
            xs, n = xs + block, n - block
            continue
        for i in range(block):
            starts[i] = first
        while left > 0:
            half: Index = (left + 1) >> 1
            for i in range(block):
                starts[i] += half if ascending[starts[i] + half - 1] < xs[i] else 0
            left -= half
        for i in range(block):
            xs[i] = starts[i]
        xs += block
        n -= block


@cython.final
@cython.cclass
class Scratch:
    """Working rows whose contents do not outlive a call."""

    table: Matrix

    def __init__(self, rows: int) -> None:
        self.table = np.zeros((rows, 8))

    @cython.cfunc
    def reserve(self, n: Index) -> None:
        """Make room for n values a row. This voids the contents and earlier pointers."""
        # A loop, since another thread may put in a smaller table while this one is made.
        while n > self.table.shape[1]:
            self.table = np.zeros((self.table.shape[0], n + n // 4))

    @cython.cfunc
    def row(self, row: Index, n: Index) -> Pointer:
        if n > self.table.shape[1]:
            raise IndexError("scratch space is too small")
        return cython.address(self.table[row, 0])

    def __sizeof__(self) -> int:
        return int(np.asarray(self.table).nbytes)
