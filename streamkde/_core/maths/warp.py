"""A change of scale along the line, after which one kernel width of 1 suits every place."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, erfc, expm1, fabs, log1p, sqrt
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import count_below, count_each_below
from streamkde._core.maths.points import Points

# Beyond the outermost nodes the width grows by this share of the distance, which makes the tails
# of a Gaussian kernel log-normal.
TAIL_GROWTH = cython.declare(cython.double, 0.75)
# The readings are binned at half a width, and a kernel reaches so many bins.
REACH = cython.declare(cython.const[cython.int], 9)
BELL = cython.declare(Vector, np.exp(-(np.arange(-REACH, REACH + 1) ** 2) / 8.0))
BELL_BELOW = cython.declare(
    Vector, np.array([0.5 * erfc(k / sqrt(8.0)) for k in range(-REACH, REACH + 1)])
)

# The rows of the table of nodes.
PLACE = cython.declare(cython.const[cython.int], 0)
SLOPE = cython.declare(cython.const[cython.int], 1)  # 1 over the width; linear between nodes
IMAGE = cython.declare(cython.const[cython.int], 2)
PULL = cython.declare(cython.const[cython.int], 3)  # linear in the image between nodes
WIDTH = cython.declare(cython.const[cython.int], 4)
BEND = cython.declare(cython.const[cython.int], 5)  # twice the slope's relative rise, over a width


@cython.final
@cython.cclass
class Warp(Stateful):
    """y = T(x), the number of local widths from an origin.

    A kernel sits not at its reading's image but a little uphill of it. That pull undoes the
    flattening of peaks, to first order, and moves no reading that stands alone.
    """

    table: Matrix
    low: float  # the domain, whose ends are mirrors or the seam of a circle
    high: float
    circular: Flag

    def __init__(self, places: Any, slopes: Any, low: float, high: float, circular: Flag) -> None:
        self.low, self.high, self.circular = low, high, circular
        table = np.zeros((6, len(places)))
        table[PLACE], table[SLOPE] = places, slopes
        self.table = table
        i: Index
        for i in range(self.table.shape[1]):
            self.table[WIDTH, i] = 1.0 / self.table[SLOPE, i]
        for i in range(1, self.table.shape[1]):
            mean: float = 0.5 * self.table[SLOPE, i - 1] + 0.5 * self.table[SLOPE, i]
            length: float = self.table[PLACE, i] - self.table[PLACE, i - 1]
            self.table[IMAGE, i] = self.table[IMAGE, i - 1] + mean * length
            rise: float = self.table[SLOPE, i] * self.table[WIDTH, i - 1] - 1.0
            self.table[BEND, i - 1] = 2.0 * rise / (self.table[SLOPE, i - 1] * length)
        if circular:
            table[IMAGE] -= self.image(0.0)

    def export(self) -> State:
        table = np.array(self.table)
        return {"places": table[PLACE], "slopes": table[SLOPE], "pulls": table[PULL]}

    def restore_pulls(self, pulls: Any) -> None:
        table = np.asarray(self.table)
        table[PULL] = floats(pulls, self.table.shape[1])
        rising = (np.diff(table[IMAGE]) > 0).all() and (table[SLOPE] > 0).all()
        require(rising and np.isfinite(table).all() and np.ptp(table[IMAGE]) < 1e5, "the widths")
        require((np.abs(table[PULL]) < REACH).all(), "a pull")

    def widths(self) -> Any:
        """The nodes, over the width at each."""
        table = np.asarray(self.table)
        return table[PLACE], table[WIDTH].copy()

    @cython.cfunc
    def locate(self, x: float, out: Pointer) -> None:
        """Put the image of x, the slope there, and the same two for a kernel's centre."""
        n: Index = self.table.shape[1]
        self.locate_after(count_below(cython.address(self.table[PLACE, 0]), n, x) - 1, x, out)

    @cython.cfunc
    @cython.inline
    def locate_after(self, node: Index, x: float, out: Pointer) -> None:
        n: Index = self.table.shape[1]
        at: Pointer = cython.address(self.table[PULL, max(node, 0)]) + -PULL * n
        past: float = x - at[PLACE * n]
        if node < 0 or node == n - 1:
            grown: float = min(TAIL_GROWTH * fabs(past) * at[SLOPE * n], 1e308)
            out[0] = out[2] = at[IMAGE * n] + log1p(grown) / (
                TAIL_GROWTH if node >= 0 else -TAIL_GROWTH
            )
            out[1] = out[3] = at[SLOPE * n] / (1.0 + grown)
            return
        inside: float = past / (at[PLACE * n + 1] - at[PLACE * n])
        out[1] = at[SLOPE * n] + inside * (at[SLOPE * n + 1] - at[SLOPE * n])
        further: float = past * (0.5 * at[SLOPE * n] + 0.5 * out[1])
        rate: float = (at[PULL * n + 1] - at[PULL * n]) / (at[IMAGE * n + 1] - at[IMAGE * n])
        out[0] = at[IMAGE * n] + further
        out[2] = out[0] + at[PULL * n] + rate * further
        out[3] = out[1] * (1.0 + rate)

    @cython.cfunc
    def image(self, x: float) -> float:
        if fabs(x) == INFINITY:
            return x
        found = cython.declare(cython.double[4])
        self.locate(x, found)
        return float(found[0])

    @cython.cfunc
    def images_of(self, xs: Pointer, slopes: Pointer, n: Index) -> None:
        """Replace each x with its image, and put the slope there."""
        memcpy(slopes, xs, 8 * n)
        count_each_below(cython.address(self.table[PLACE, 0]), self.table.shape[1], slopes, n)
        found = cython.declare(cython.double[4])
        i: Index
        for i in range(n):
            self.locate_after(cython.cast(cython.Py_ssize_t, slopes[i]) - 1, xs[i], found)
            xs[i], slopes[i] = found[0], found[1]

    @cython.cfunc
    def sources_of(self, ys: Pointer, n: Index) -> None:
        """Replace each y with the x whose image it is."""
        nodes = cython.declare(cython.double[256])
        i: Index
        while n > 0:
            size: Index = min(n, 256)
            memcpy(nodes, ys, 8 * size)
            count_each_below(cython.address(self.table[IMAGE, 0]), self.table.shape[1], nodes, size)
            for i in range(size):
                ys[i] = self.source_after(cython.cast(cython.Py_ssize_t, nodes[i]) - 1, ys[i])
            ys, n = ys + size, n - size

    @cython.cfunc
    def source(self, y: float) -> float:
        self.sources_of(cython.address(y), 1)
        return y

    @cython.cfunc
    @cython.inline
    def source_after(self, node: Index, y: float) -> float:
        n: Index = self.table.shape[1]
        at: Pointer = cython.address(self.table[BEND, max(node, 0)]) + -BEND * n
        past: float = y - at[IMAGE * n]
        if node < 0 or node == n - 1:
            far: float = expm1(TAIL_GROWTH * fabs(past)) / TAIL_GROWTH * at[WIDTH * n]
            return at[PLACE * n] + (far if node >= 0 else -far)
        root: float = sqrt(max(1.0 + at[BEND * n] * past, 0.0))
        return at[PLACE * n] + 2.0 * past / (1.0 + root) * at[WIDTH * n]

    @cython.cfunc
    def locate_each(self, xs: Pointer, n: Index) -> Matrix:
        """`locate` for ascending values, a line for each."""
        found: Matrix = np.empty((n, 4))
        places: Pointer = cython.address(self.table[PLACE, 0])
        last: Index = self.table.shape[1] - 1
        node: Index = -1
        i: Index
        for i in range(n):
            while node < last and places[node + 1] < xs[i]:
                node += 1
            self.locate_after(node, xs[i], cython.address(found[i, 0]))
        return found

    @cython.cfunc
    def binned(self, found: Matrix, column: Index, weights: Pointer) -> Vector:
        """Weights at every half width from a little before the first node, with their images."""
        origin: float = self.table[IMAGE, 0] - REACH
        size: Index = self.bin_of(self.table[IMAGE, self.table.shape[1] - 1]) + 2 * REACH + 2
        bins: Vector = np.zeros(size)
        low: float = self.image(self.low)
        high: float = self.image(self.high)
        i: Index
        side: Index
        for side in range(3):
            end: float = low if side == 1 else high
            for i in range(found.shape[0] if side == 0 or fabs(end) < INFINITY else 0):
                y: float = found[i, column]
                if side:
                    y = (y + 2.0 * end - low - high) if self.circular else 2.0 * end - y
                place: float = 2.0 * (y - origin)
                if 0.0 <= place < size - 1:
                    at: Index = cython.cast(cython.Py_ssize_t, place)
                    bins[at] += weights[i] * (1.0 - (place - at))
                    bins[at + 1] += weights[i] * (place - at)
        return bins

    @cython.cfunc
    @cython.inline
    def bin_of(self, y: float) -> Index:
        return cython.cast(cython.Py_ssize_t, 2.0 * (y - self.table[IMAGE, 0]) + 2 * REACH)

    @cython.cfunc
    def sharpen(self, points: Points) -> None:
        """Set each node's pull to half the slope of the logarithm of the density of the images."""
        if not self.table[IMAGE, self.table.shape[1] - 1] - self.table[IMAGE, 0] < 1e5:
            raise OverflowError("the widths differ by more than a double can hold")
        bins: Vector = self.binned(self.locate_each(points.row(0), points.size), 0, points.row(1))
        node: Index
        k: Index
        for node in range(1, self.table.shape[1] - 1):
            at: Index = self.bin_of(self.table[IMAGE, node])
            inside: float = 2.0 * (self.table[IMAGE, node] - self.table[IMAGE, 0]) + 2 * REACH - at
            # A reading more keeps the pull from growing without end where there are none.
            height: float = points.unit
            moment: float = 0.0
            for k in range(-REACH, REACH + 1):
                term: float = BELL[k + REACH] * (
                    (1.0 - inside) * bins[at + k] + inside * bins[at + k + 1]
                )
                height += term
                moment += 0.5 * k * term
            # No reading may overtake another.
            room: float = 0.9 * (self.table[IMAGE, node] - self.table[IMAGE, node - 1])
            self.table[PULL, node] = max(0.5 * moment / height, self.table[PULL, node - 1] - room)

    @cython.cfunc
    def misplaced(self, points: Points) -> float:
        """The most weight that the kernels carry across any place midway between two points."""
        values: Pointer = points.row(0)
        weights: Pointer = points.row(1)
        bins: Vector = self.binned(self.locate_each(values, points.size), 2, weights)
        below: Vector = np.zeros(bins.shape[0])
        passed: float = 0.0
        i: Index
        k: Index
        for i in range(REACH, bins.shape[0] - REACH):
            below[i] = passed
            for k in range(-REACH, REACH + 1):
                below[i] += BELL_BELOW[k + REACH] * bins[i + k]
            passed += bins[i - REACH]
        middles: Pointer = points.row(3)
        middles[0] = max(self.low, self.table[PLACE, 0])
        for i in range(1, points.size):
            middles[i] = 0.5 * values[i - 1] + 0.5 * values[i]
        found: Matrix = self.locate_each(middles, points.size)
        worst: float = 0.0
        for i in range(points.size):
            place: float = 2.0 * (found[i, 0] - self.table[IMAGE, 0]) + 2 * REACH
            at: Index = cython.cast(cython.Py_ssize_t, min(max(place, 0.0), bins.shape[0] - 2.0))
            estimated: float = below[at] + (place - at) * (below[at + 1] - below[at])
            passed = passed + weights[i - 1] if i else estimated
            worst = max(worst, fabs(estimated - passed))
        return worst
