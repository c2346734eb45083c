"""The remembered rows, a feature to a contiguous array."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import widened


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
            self.table = widened(self.table, slot + max(slot // 4, min(slot, 128)) + 10)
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
    def copy(self, lines: Any) -> Rows:
        """With the weights, the classes and these lines. It holds until the next change."""
        rows: Rows = Rows(np.zeros((self.table.shape[0], self.table.shape[1])), self.size)
        rows.vacant = self.vacant
        for line in [0, 1, *lines]:
            rows.copy_line(self, line)
        return rows

    @cython.cfunc
    def copy_line(self, source: Rows, line: Index) -> None:
        memcpy(self.line(line), source.line(line), 8 * min(self.size, source.size))

    @cython.cfunc
    def fill(self, line: Index, classes: Index) -> Index:
        """Borrow each of a line's missing values from another row in turn.

        The lenders are of the same class if it has any. Every row then counts, the density still
        has mass 1, and a feature that a class lacks says nothing for or against it. Return the
        number of classes that have the feature.
        """
        lenders: IntVector = np.empty(self.size + 1, np.intc)
        turns: IntVector = np.empty(classes, np.intc)  # each class's place in `lenders`, or -1
        weights: Pointer = self.line(0)
        groups: Pointer = self.line(1)
        values: Pointer = self.line(line)
        slot: Index
        group: Index
        turns[:] = -1
        n: Index = 0
        for slot in range(self.size):
            if values[slot] == values[slot] and weights[slot] > 0.0:
                turns[cython.cast(cython.Py_ssize_t, groups[slot])] = n
                lenders[n] = slot
                n += 1
        shown_by: Index = 0
        for group in range(classes):
            shown_by += turns[group] >= 0
        spare: Index = 0
        for slot in range(self.size if n else 0):
            if values[slot] != values[slot] and weights[slot] > 0.0:
                group = cython.cast(cython.Py_ssize_t, groups[slot])
                turn: Index = turns[group]
                if turn < 0:
                    turn = spare = spare + 1 if spare + 1 < n else 0
                else:
                    turn = turn + 1 if turn + 1 < n else 0
                    while cython.cast(cython.Py_ssize_t, groups[lenders[turn]]) != group:
                        turn = turn + 1 if turn + 1 < n else 0
                    turns[group] = turn
                values[slot] = values[lenders[turn]]
        return shown_by
