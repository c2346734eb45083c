"""The remembered rows, a feature to a contiguous array."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN

from streamkde.c_types import Index, Matrix, Pointer, Vector
from streamkde.state import Stateful
from streamkde.vectors import widened


@cython.final
@cython.cclass
class Rows(Stateful):
    """Each row has a slot. The table holds weights, then classes, then the features.

    A slot of weight 0 is empty, and NaN is a missing value.
    """

    table: Matrix
    size: Index
    vacant: list[int]

    def __init__(self, table: Any, size: Index) -> None:
        self.table = table
        self.size = size
        self.vacant = []

    @cython.cfunc
    def line(self, line: Index) -> Pointer:
        if not 0 <= self.size <= self.table.shape[1]:
            raise IndexError("the rows are damaged")
        return cython.address(self.table[line, 0])

    @cython.cfunc
    def array(self) -> Any:
        return np.asarray(self.table)[:, : self.size]

    @cython.cfunc
    def widen(self, features: Index) -> None:
        if features + 2 > self.table.shape[0]:
            added = np.full((features + 2 - self.table.shape[0], self.table.shape[1]), NAN)
            self.table = np.concatenate([np.asarray(self.table), added])

    @cython.cfunc
    def place(self, row: Vector, group: Index) -> Index:
        """Give a row a slot, with no weight yet."""
        slot: Index = self.vacant.pop() if self.vacant else self.size
        if slot == self.table.shape[1]:
            self.table = widened(self.table, slot + slot // 4 + 10)
        self.size = max(self.size, slot + 1)
        self.table[0, slot] = 0.0
        self.table[1, slot] = group
        j: Index
        for j in range(self.table.shape[0] - 2):
            self.table[j + 2, slot] = row[j]
        return slot

    @cython.cfunc
    def vacate(self, slot: Index) -> None:
        j: Index
        for j in range(self.table.shape[0]):
            self.table[j, slot] = 0.0
        self.vacant.append(slot)
        if len(self.vacant) == self.size:
            self.size, self.vacant = 0, []

    @cython.cfunc
    def filled(self, shown_by: Any) -> Rows:
        """A copy in which each missing value is borrowed from another row, in turn.

        The lenders are of the same class if it has any. Every row then counts, the density still
        has mass 1, and a feature that a class lacks says nothing for or against it. `shown_by`
        receives the number of classes that have each feature.
        """
        table = self.array().copy()
        live = table[0] > 0
        for j, values in enumerate(table[2:]):
            absent = np.isnan(values)
            lenders, borrowers = live & ~absent, live & absent
            shown_by[j] = np.inf
            if not borrowers.any() or not lenders.any():
                continue
            shown_by[j] = len(np.unique(table[1, lenders]))
            for group in np.unique(table[1, borrowers]):
                own = table[1] == group
                pool = values[lenders & own if (lenders & own).any() else lenders]
                places = np.flatnonzero(borrowers & own)
                turns = np.arange(len(places)) * max(len(pool) // len(places), 1)
                values[places] = pool[turns % len(pool)]
        rows: Rows = Rows(table, self.size)
        rows.vacant = list(self.vacant)
        return rows
