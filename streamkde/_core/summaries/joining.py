"""Two ways to hold fewer rows: join those in each cell of a grid, or draw some at random."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, floor, log1p

from streamkde._core.base.c_types import Bits, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import scrambled
from streamkde._core.summaries.rows import Rows

# So many cells from the middle they start to widen, or heavy tails would take them all.
EVEN_CELLS = cython.declare(cython.double, 256.0)


@cython.cfunc
def places_along(rows: Rows, axes: Any, column: Index) -> Vector:
    """Of every row, on one of the grid's axes. A blank in another feature adds nothing."""
    n: Index = rows.size
    found: Vector = rows.array()[column + 2].copy()
    places: Pointer = cython.address(found[0])
    i: Index
    k: Index
    for k in range(0 if axes is None else len(axes)):
        slope: float = axes[column, k]
        values: Pointer = rows.line(k + 2)
        for i in range(n if slope and k != column else 0):
            places[i] += slope * values[i] if values[i] == values[i] else 0.0
    return found


@cython.cfunc
def join_cells(rows: Rows, widths: Vector, axes: Any) -> None:
    """Replace the rows of one class in each cell with their mean."""
    n: Index = rows.size
    room: Vector = np.empty(n)
    keys = cython.cast(cython.p_ulonglong, cython.address(room[0]))
    find_cells(rows, widths, axes, cython.address(room[0]))
    size: Index = 64
    while size < 2 * n:
        size *= 2
    owners: IntVector = np.full(size, -1, np.intc)
    table: Matrix = rows.table
    kept: Index = 0
    i: Index
    line: Index
    for i in range(n):
        if table[0, i] == 0.0:
            continue
        key: Bits = keys[i]
        place: Index = (key >> 24) & (size - 1)
        while owners[place] >= 0 and keys[owners[place]] != key:
            place = (place + 1) & (size - 1)
        owner: Index = owners[place]
        if owner < 0:
            owners[place], keys[kept] = kept, key
            for line in range(table.shape[0]):
                table[line, kept] = table[line, i]
            kept += 1
            continue
        table[0, owner] += table[0, i]
        share: float = table[0, i] / table[0, owner]
        for line in range(2, table.shape[0]):
            table[line, owner] += share * (table[line, i] - table[line, owner])
    rows.size, rows.vacant = kept, []


@cython.cfunc
def find_cells(rows: Rows, widths: Vector, axes: Any, out: Pointer) -> None:
    """Write 64 bits for each row: a hash of its class and cell."""
    n: Index = rows.size
    keys = cython.cast(cython.p_ulonglong, out)
    odd: Bits = 0x9E3779B97F4A7C15
    classes: Pointer = rows.line(1)
    i: Index
    j: Index
    for i in range(n):
        keys[i] = cython.cast(cython.Py_ssize_t, classes[i])
    for j in range(widths.shape[0]):
        along: Vector = places_along(rows, axes, j)
        values: Pointer = cython.address(along[0])
        some = np.sort(np.asarray(along)[:: n // 101 + 1])
        middle: float = some[np.isfinite(some).sum() // 2]
        per_width: float = 1.0 / widths[j]
        origin: float = floor(middle * per_width) * widths[j]
        origin = origin if fabs(origin) < INFINITY else 0.0
        for i in range(n):
            place: float = (values[i] - origin) * per_width
            cell: Bits
            if fabs(place) < EVEN_CELLS:
                cell = cython.cast(cython.Py_ssize_t, place + EVEN_CELLS)
            elif fabs(place) < INFINITY:
                far: float = floor(64.0 * log1p((fabs(place) - EVEN_CELLS) / 64.0)) + 1.0
                cell = scrambled(far if place > 0.0 else -far)
            else:
                cell = scrambled(values[i] if values[i] == values[i] else INFINITY)
            mixed: Bits = (keys[i] * odd + cell) * odd
            keys[i] = mixed ^ (mixed >> 31)


@cython.cfunc
def draw_rows(rows: Rows, kept: Index, class_weights: Any, seed: Index) -> None:
    """Keep each light row with a chance in step with its weight, class by class."""
    table = rows.array()
    table = table[:, table[0] > 0]
    chances = np.random.default_rng(seed).random(table.shape[1])
    priorities = table[0] / chances
    # Priority sampling, whose weights are unbiased, with at least one row of every class.
    threshold = np.partition(priorities, len(priorities) - kept)[len(priorities) - kept]
    classes = table[1].astype(int)
    chosen = priorities >= threshold
    chosen[np.unique(classes, return_index=True)[1]] = True
    table, classes = table[:, chosen], classes[chosen]
    table[0] = np.maximum(table[0], threshold)
    table[0] *= np.asarray(class_weights)[classes] / np.bincount(classes, table[0])[classes]
    np.asarray(rows.table)[:, : table.shape[1]] = table
    rows.size, rows.vacant = table.shape[1], []
