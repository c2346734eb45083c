"""A kernel estimate of rows, given some features: the rows that matter, and their density."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, log

from streamkde._core.base.c_types import Flag, Index, Input, IntVector, Matrix, Pointer
from streamkde._core.base.vectors import decay_within_range, dot, least, start_of
from streamkde._core.estimates.single_width import SingleWidth
from streamkde._core.summaries.bins import Bins, exact_bins
from streamkde._core.summaries.regrid import grid_width

# Rows that weigh less than this share of the heaviest are left out.
FAINTEST = cython.declare(cython.double, 1e-15)
MOST_CELLS = cython.declare(cython.Py_ssize_t, 16384)


@cython.cfunc
def _scores(lines: list[Any], point: list[float], root: Matrix) -> Matrix:
    """A line of standard scores for each of the point's features, and then half their squares."""
    n: Index = len(lines[0])
    scores: Matrix = np.empty((len(point) + 1, n))
    costs: Pointer = cython.address(scores[len(point), 0])
    i: Index
    j: Index
    k: Index
    x: float
    for j, x in enumerate(point):
        line: Input = np.ascontiguousarray(lines[j])
        values: Pointer = start_of(line, 0, n)
        own: Pointer = cython.address(scores[j, 0])
        per_width: float = 1.0 / root[j, j]
        for i in range(n):
            own[i] = (x - values[i]) * per_width
        for k in range(j):
            slope: float = root[j, k] * per_width
            for i in range(n if slope else 0):
                own[i] -= slope * scores[k, i]
        for i in range(n):
            costs[i] = min(1e300, (costs[i] if j else 0.0) + 0.5 * own[i] * own[i])
    return scores


def gaussian_neighbours(weights: Any, lines: list[Any], point: list[float], root: Any) -> Any:
    """As `heaviest`, the rows near a point, and the centres of their kernels given that point.

    The first lines are of its features, and `root` is the triangular H in the lines' order.
    Weights of None are all alike.
    """
    matrix: Matrix = np.ascontiguousarray(root)
    n: Index = len(lines[0])
    known: Index = len(point)
    scores: Matrix = _scores(lines, point, matrix)
    costs: Pointer = cython.address(scores[known, 0])
    nearest: float = least(costs, n)
    # No row past the limit can weigh enough beside the nearest one.
    unevenness: float = 1.0 if weights is None else weights.max() / weights.min()
    limit: float = min(log(unevenness / FAINTEST), 600.0)
    chosen = np.empty(n, np.intc)
    room: IntVector = chosen
    slots = cython.cast(cython.p_int, cython.address(room[0]))
    kept: Index = 0
    i: Index
    for i in range(n):
        cost: float = costs[i] - nearest
        slots[kept], costs[kept] = i, cost
        kept += cost <= limit
    decay_within_range(costs, kept, 1, 0.0)
    centres = np.empty((len(lines) - known, kept))
    table: Matrix = centres
    j: Index
    k: Index
    for j in range(known, len(lines)):
        line: Input = np.ascontiguousarray(lines[j])
        values: Pointer = start_of(line, 0, n)
        own: Pointer = cython.address(table[j - known, 0])
        for i in range(kept):
            own[i] = values[slots[i]]
        for k in range(known):
            slope: float = matrix[j, k]
            for i in range(kept if slope else 0):
                own[i] += slope * min(max(scores[k, slots[i]], -1e150), 1e150)
    shares = np.asarray(scores)[known, :kept]
    if weights is None:
        return shares, centres
    return heaviest(shares * weights.take(chosen[:kept]), centres)


def heaviest(weights: Any, centres: Any) -> Any:
    """The rows that are not too faint to count: their weights, up to 1, and their centres."""
    largest = weights.max()
    near = np.flatnonzero(weights > FAINTEST * largest)
    return weights.take(near) / largest, centres.take(near, axis=1)


def pour(estimate: SingleWidth, readings: Any, weights: Input) -> Flag:
    """Fill an empty estimate of a given width cell by cell, if the readings are many and close."""
    values: Input = np.ascontiguousarray(readings)
    n: Index = values.shape[0]
    if n <= estimate.fine_cells:
        return False
    xs: Pointer = start_of(values, 0, n)
    ws: Pointer = start_of(weights, 0, n)
    width: float = grid_width(estimate.bandwidth / estimate.kernel.cells)
    first: float = floor(least(xs, n) / width)
    last: float = floor(readings.max() / width)
    if not (last - first < MOST_CELLS and fabs(first) < 1e15):
        return False
    size: Index = cython.cast(cython.Py_ssize_t, last - first) + 1
    table = np.zeros((3, size))
    sums: Matrix = table
    means: Pointer = cython.address(sums[0, 0])  # at first, weighted sums of places in the cell
    totals: Pointer = means + size
    counts: Pointer = totals + size
    per_width: float = 1.0 / width
    i: Index
    for i in range(n):
        place: float = xs[i] * per_width - first
        cell: Index = min(max(cython.cast(cython.Py_ssize_t, place), 0), size - 1)
        means[cell] += ws[i] * (place - cell)
        totals[cell] += ws[i]
        counts[cell] += 1.0
    for i in range(size):
        means[i] = (first + i + (means[i] / totals[i] if counts[i] else 0.5)) * width
    bins: Bins = exact_bins(table[0], table[1], table[2])
    bins.set_width(width)
    bins.fuse(0.0)
    estimate.store = estimate.bins = bins
    estimate.moments.add_weighted(xs, ws, n, 1.0)
    estimate.count, estimate.newest, estimate.square = n, 1.0, dot(ws, ws, n)
    estimate.total = estimate.gain_square = estimate.moments.weight
    estimate.settle(False)
    return True
