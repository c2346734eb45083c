"""An index over many rows, so that a query reads only those near it."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import just_above
from streamkde._core.summaries.rows import Rows

LEAF = cython.declare(cython.const[cython.int], 32)


@cython.cfunc
@cython.exceptval(check=False)
def _partition(keys: Pointer, slots: Pointer, n: Index, pivot: float) -> Index:
    """Bring the keys below the pivot to the front with their slots, and count them."""
    below: Index = 0
    i: Index
    for i in range(n):
        # Every one is swapped, so that there is no branch to mispredict.
        key: float = keys[i]
        slot: float = slots[i]
        keys[i], slots[i] = keys[below], slots[below]
        keys[below], slots[below] = key, slot
        below += key < pivot
    return below


@cython.cfunc
def _halve(keys: Pointer, slots: Pointer, n: Index) -> None:
    """Quickselect. It may give up, since a poor split only makes the boxes overlap."""
    start: Index = 0
    stop: Index = n
    _: Index
    for _ in range(64):
        if not start < n // 2 < stop:
            return
        a: float = keys[start]
        b: float = keys[stop - 1]
        pivot: float = max(min(a, b), min(max(a, b), keys[(start + stop) // 2]))
        cut: Index = start + _partition(keys + start, slots + start, stop - start, pivot)
        if cut == start:
            cut += _partition(keys + start, slots + start, stop - start, just_above(pivot))
            if cut >= n // 2:
                return
        start, stop = (cut, stop) if cut <= n // 2 else (start, cut)


@cython.final
@cython.cclass
class Tree:
    """A copy of the rows, halved again and again along the widest feature, with a box to a half.

    Boxes are measured with the scales of the moment, so answers stay exact while those drift.
    New rows go at the end, where every query reads them, until there are too many.
    """

    rows: Rows
    indexed: Index
    leaf: Index
    places: IntVector  # where each slot's row is
    boxes: Matrix  # of node n's halves, 2n and 2n + 1: by feature, both lows and then both highs
    changes_left: Index

    def __init__(self, source: Rows, factors: Vector) -> None:
        table: Matrix = source.table
        slots: Vector = np.flatnonzero(source.array()[0] > 0).astype(float)
        n: Index = slots.shape[0]
        keys: Vector = np.empty(n)
        if n:
            self.arrange(table, factors, cython.address(keys[0]), cython.address(slots[0]), n)
        self.indexed, self.leaf = n, LEAF
        self.changes_left = cython.cast(cython.Py_ssize_t, 16.0 * sqrt(n))
        self.rows = Rows(np.zeros((table.shape[0], n + self.changes_left)), 0)
        self.places = np.zeros(source.size + self.changes_left, np.intc)
        i: Index
        for i in range(n):
            self.append(source, cython.cast(cython.Py_ssize_t, slots[i]))
        self.boxes = np.zeros((2 * n // LEAF + 2, 4 * (table.shape[0] - 2)))
        self.bound(1, 0, n)

    @cython.cfunc
    def arrange(
        self, table: Matrix, factors: Vector, keys: Pointer, slots: Pointer, n: Index
    ) -> None:
        if n <= LEAF:
            return
        chosen: Index = 0
        widest: float = 0.0
        i: Index
        j: Index
        for j in range(factors.shape[0]):
            # A few rows tell which feature is the widest.
            low: float = INFINITY
            high: float = -INFINITY
            for i in range(32):
                value: float = table[j + 2, cython.cast(cython.Py_ssize_t, slots[i * n >> 5])]
                low, high = min(low, value), max(high, value)
            if (high - low) * factors[j] > widest:
                chosen, widest = j, (high - low) * factors[j]
        for i in range(n):
            keys[i] = table[chosen + 2, cython.cast(cython.Py_ssize_t, slots[i])]
        _halve(keys, slots, n)
        self.arrange(table, factors, keys, slots, n // 2)
        self.arrange(table, factors, keys, slots + n // 2, n - n // 2)

    @cython.cfunc
    def bound(self, node: Index, start: Index, stop: Index) -> None:
        if stop - start > LEAF:
            self.bound(2 * node, start, (start + stop) // 2)
            self.bound(2 * node + 1, (start + stop) // 2, stop)
        j: Index
        i: Index
        for j in range(self.boxes.shape[1] // 4):
            low: float = INFINITY
            high: float = -INFINITY
            if stop - start > LEAF:
                low = min(self.boxes[node, 4 * j], self.boxes[node, 4 * j + 1])
                high = max(self.boxes[node, 4 * j + 2], self.boxes[node, 4 * j + 3])
            else:
                for i in range(start, stop):
                    low = min(low, self.rows.table[j + 2, i])
                    high = max(high, self.rows.table[j + 2, i])
            self.boxes[node >> 1, 4 * j + (node & 1)] = low
            self.boxes[node >> 1, 4 * j + 2 + (node & 1)] = high

    @cython.cfunc
    def add(self, source: Rows, slot: Index) -> Flag:
        """Copy a new row, unless the tree is worn out."""
        self.changes_left -= 1
        if self.changes_left < 0 or slot >= self.places.shape[0]:
            return False
        self.append(source, slot)
        return True

    @cython.cfunc
    def append(self, source: Rows, slot: Index) -> None:
        line: Index
        for line in range(source.table.shape[0]):
            self.rows.table[line, self.rows.size] = source.table[line, slot]
        self.places[slot] = self.rows.size
        self.rows.size += 1

    @cython.cfunc
    def remove(self, slot: Index) -> None:
        self.rows.table[0, self.places[slot]] = 0.0
