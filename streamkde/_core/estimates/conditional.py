"""A kernel estimate of rows, given some features: the rows that matter, and their density."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, log

from streamkde._core.base.c_types import Flag, Index, Input, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import add_up, decay_within_range, dot, least, start_of
from streamkde._core.estimates.single_width import SingleWidth
from streamkde._core.summaries.bins import Bins, exact_bins
from streamkde._core.summaries.regrid import grid_width

# Rows that weigh less than this share of the heaviest are left out.
FAINTEST = cython.declare(cython.double, 1e-15)
MOST_CELLS = cython.declare(cython.Py_ssize_t, 16384)


def gaussian_neighbours(weights: Any, lines: list[Any], point: list[float], root: Any) -> Any:
    """The weights of the rows near a point, and the centres of their kernels, given that point.

    The first lines are of its features, and `root` is the triangular H in the lines' order.
    """
    held: Input = np.ascontiguousarray(weights)
    matrix: Matrix = np.ascontiguousarray(root)
    n: Index = held.shape[0]
    known: Index = len(point)
    scores: Matrix = np.zeros((known + 1, n))
    costs: Pointer = cython.address(scores[known, 0])
    line: Input
    i: Index
    j: Index
    k: Index
    for j in range(known):
        line = np.ascontiguousarray(lines[j])
        x: float = point[j]
        values: Pointer = start_of(line, 0, n)
        own: Pointer = cython.address(scores[j, 0])
        for k in range(j):
            slope: float = matrix[j, k]
            for i in range(n):
                own[i] -= slope * scores[k, i]
        per_width: float = 1.0 / matrix[j, j]
        farthest: float = 1e150
        for i in range(n):
            own[i] = min(farthest, max(-farthest, (own[i] + (x - values[i])) * per_width))
        for i in range(n):
            costs[i] += 0.5 * own[i] * own[i]
    nearest: float = least(costs, n)
    # No row past the limit can weigh enough beside the nearest one.
    given: Pointer = start_of(held, 0, n)
    limit: float = nearest + min(log(weights.max() / least(given, n) / FAINTEST), 600.0)
    room: IntVector = np.empty(n + 1, np.intc)
    slots = cython.cast(cython.p_int, cython.address(room[0]))
    kept: Index = 0
    for i in range(n):
        slots[kept] = i
        kept += costs[i] <= limit
    found = np.empty((1 + len(lines) - known, kept))
    table: Matrix = found
    shares: Pointer = cython.address(table[0, 0])
    for i in range(kept):
        shares[i] = costs[slots[i]] - nearest
    decay_within_range(shares, kept, 1, 0.0)
    for i in range(kept):
        shares[i] *= given[slots[i]]
    for j in range(known, len(lines)):
        line = np.ascontiguousarray(lines[j])
        own = cython.address(table[1 + j - known, 0])
        values = start_of(line, 0, n)
        for i in range(kept):
            own[i] = values[slots[i]]
        for k in range(known):
            slope = matrix[j, k]
            for i in range(kept if slope else 0):
                own[i] += slope * scores[k, slots[i]]
    return found[0], found[1:]


def heaviest(weights: Any, centres: Any) -> Any:
    """The rows that are not too faint to count, with a largest weight of 1, in place."""
    line: Vector = weights
    n: Index = line.shape[0]
    shares: Pointer = cython.address(line[0])
    largest: float = weights.max()
    i: Index
    for i in range(n if largest else 0):
        shares[i] /= largest
    if least(shares, n) > FAINTEST:
        return weights, centres
    near = np.flatnonzero(weights > FAINTEST)
    return weights[near], centres.take(near, axis=1)


def pour(estimate: SingleWidth, values: Input, weights: Input) -> Flag:
    """Fill an empty estimate of a given width cell by cell, if the readings are many and close."""
    n: Index = values.shape[0]
    if n <= estimate.fine_cells:
        return False
    xs: Pointer = start_of(values, 0, n)
    ws: Pointer = start_of(weights, 0, n)
    width: float = grid_width(estimate.bandwidth / estimate.kernel.cells)
    first: float = floor(least(xs, n) / width)
    last: float = floor(np.asarray(values).max() / width)
    if not (last - first < MOST_CELLS and fabs(first) < 1e15):
        return False
    size: Index = cython.cast(cython.Py_ssize_t, last - first) + 1
    sums: Matrix = np.zeros((size, 3))  # of weights, of weighted places in the cell, and of rows
    cells: Pointer = cython.address(sums[0, 0])
    per_width: float = 1.0 / width
    i: Index
    for i in range(n):
        place: float = xs[i] * per_width - first
        cell: Index = min(max(cython.cast(cython.Py_ssize_t, place), 0), size - 1)
        own: Pointer = cells + 3 * cell
        own[0] += ws[i]
        own[1] += ws[i] * (place - cell)
        own[2] += 1.0
    for i in range(size):
        own = cells + 3 * i
        own[1] = (first + i + (own[1] / own[0] if own[2] else 0.5)) * width
    totals, means, counts = np.asarray(sums).T
    bins: Bins = cython.cast(Bins, estimate.bins, typecheck=True)
    bins.assign(exact_bins(means, totals, counts).cells(), width)
    estimate.moments.add_weighted(xs, ws, n)
    estimate.count, estimate.newest, estimate.square = n, 1.0, dot(ws, ws, n)
    estimate.total = estimate.gain_square = add_up(ws, n)
    estimate.settle(False)
    return True
