"""Adding a long batch to `Bins`, by way of a dense table over the middle of their range."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, floor
from cython.cimports.libc.string import memcpy

from streamkde.c_types import Bits, Flag, Index, Matrix, Pointer
from streamkde.summaries.bins import Bins

MOST_DENSE_CELLS = cython.declare(cython.Py_ssize_t, 65536)

# What a dense cell holds of the batch, side by side so that a reading touches one cache line.
LATEST = cython.declare(cython.const[cython.int], 0)  # as the bits of a double
ADDED = cython.declare(cython.const[cython.int], 1)
INSIDE = cython.declare(cython.const[cython.int], 2)  # the sum of places in the cell, in 2^-32ths
REPEATS = cython.declare(cython.const[cython.int], 3)
# Added to a place below 2^19, this leaves it in the low bits, with 32 of them for its fraction.
FIXED_POINT = cython.declare(cython.double, 1.5 * 2.0**20)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bits(x: float) -> Bits:
    # `vectors.bits_of` again, because a call to another module is never inlined.
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(x), 8)
    return bits


@cython.cfunc
def fill(bins: Bins, xs: Pointer, n: Index, limit: Index) -> Index:
    """As `Bins.add_many`, but it returns 0 where a dense table would not pay."""
    if bins.width == 0.0 or n < 256 + bins.size // 2 or bins.distinct() == 0:
        return 0
    per_width: float = bins.per_width
    middle: float = bins.value_at(0.5 * bins.weight_between(-INFINITY, INFINITY)) * per_width
    half: float = min(MOST_DENSE_CELLS, n) // 2
    margin: float = 16.0 + bins.size // 8
    first: float = floor(max(bins.table[0, 0] * per_width - margin, middle - half))
    last: float = floor(min(bins.table[0, bins.size - 1] * per_width + margin, middle + half))
    if not (fabs(middle) < 1e15 and first < last):
        return 0
    size: Index = cython.cast(cython.Py_ssize_t, last - first) + 1
    dense = np.zeros((size, 4), np.uint64)
    latest: Matrix = dense.view(np.float64)
    i: Index
    for i in range(size):
        latest[i, LATEST] = INFINITY
    for i in range(bins.size):
        place: float = floor(bins.table[0, i] * per_width) - first
        if 0.0 <= place < size and bins.table[4, i] > 0.0:
            latest[cython.cast(cython.Py_ssize_t, place), LATEST] = bins.table[0, i] + 0.0

    # Integer arithmetic from here on: conversions and comparisons of doubles cost twice as much.
    cells = cython.cast(cython.p_ulonglong, cython.address(latest[0, 0]))
    shift: float = FIXED_POINT - first
    zero: Bits = _bits(FIXED_POINT)
    unseen: Bits = _bits(INFINITY)
    n_cells: Bits = size
    opened: Index = 0
    done: Index = 0
    while done < n:
        x: float = xs[done] + 0.0
        done += 1
        fixed: Bits = _bits(x * per_width + shift) - zero
        if fixed << 32 == 0 and x < (first + (fixed >> 32)) * bins.width:
            # Rounded up to the edge above it.
            fixed -= 1
        if fixed >> 32 < n_cells:
            cell = cells + 4 * (fixed >> 32)
            before: Bits = cell[LATEST]
            cell[LATEST] = _bits(x)
            cell[ADDED] += 1
            cell[INSIDE] += fixed << 32 >> 32
            cell[REPEATS] += before == _bits(x)
            if before != unseen:
                continue
            opened += 1
        else:
            bins.add(x, 1.0)
        if bins.exceeds(limit - opened):
            break
    for i in range(size):
        cell = cells + 4 * i
        latest[i, ADDED], latest[i, REPEATS] = cell[ADDED], cell[REPEATS]
        latest[i, INSIDE] = cell[INSIDE] / 4294967296.0
    _pour(latest, first, opened, bins)
    return done


@cython.cfunc
def _pour(dense: Matrix, first: float, fresh: Index, bins: Bins) -> None:
    """Merge the dense cells into the bins, whose anchors become the batch's latest readings."""
    size: Index = bins.cells().shape[1]
    old: Matrix = bins.table
    i: Index
    table: Matrix = np.zeros((5, size + fresh + 10))
    kept: Index = 0
    j: Index = 0
    row: Index
    for i in range(dense.shape[0] + 1):
        if i < dense.shape[0] and dense[i, ADDED] == 0.0:
            continue
        edge: float = (first + i) * bins.width if i < dense.shape[0] else INFINITY
        while j < size and old[0, j] < edge:
            for row in range(5):
                table[row, kept] = old[row, j]
            kept, j = kept + 1, j + 1
        if i == dense.shape[0]:
            break
        anchor: float = dense[i, LATEST]
        added: float = dense[i, ADDED]
        moment: float = dense[i, INSIDE] * bins.width - (anchor - edge) * added
        weight: float = added
        count: float = added
        tied: float = dense[i, REPEATS]
        shared: Flag = j < size and old[0, j] < edge + bins.width
        if tied >= added - (not shared):
            # One value repeated: keep it exactly.
            moment = 0.0
        if shared:
            moment += (old[0, j] - anchor + old[1, j]) * old[2, j]
            weight, tied, count = weight + old[2, j], tied + old[3, j], count + old[4, j]
            j += 1
        table[0, kept], table[1, kept], table[2, kept] = anchor, moment / weight, weight
        table[3, kept], table[4, kept] = tied, count
        kept += 1
    bins.table = table
    bins.size = kept
    bins.summed = False
