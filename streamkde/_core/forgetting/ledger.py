"""The queue of readings that a window will have to take out again."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.c_types import Index, Matrix
from streamkde._core.base.state import Stateful


@cython.final
@cython.cclass
class Ledger(Stateful):
    """A ring of entries (time, x, w, g), oldest first."""

    entries: Matrix
    head: Index
    size: Index
    earliest_late: float  # the time of the oldest entry that is out of order
    most: Index  # entries that it can need, or 0 if there is no telling

    def __init__(self, most: Index) -> None:
        self.entries = np.zeros((4, 4))
        self.most = most
        self.earliest_late = INFINITY

    @cython.cfunc
    @cython.inline
    def slot(self, age_rank: Index) -> Index:
        slot: Index = self.head + age_rank
        return slot - self.entries.shape[0] if slot >= self.entries.shape[0] else slot

    @cython.cfunc
    def reserve(self, capacity: Index) -> None:
        if capacity > 2 * self.entries.shape[0]:
            self.assign(self.ordered(), capacity)

    @cython.cfunc
    def push(self, t: float, x: float, w: float, g: float) -> None:
        if self.size == self.entries.shape[0]:
            capacity: Index = self.size + self.size // 2 + 4
            if self.size < self.most < capacity:
                capacity = self.most
            self.assign(self.ordered(), capacity)
        slot: Index = self.slot(self.size)
        self.entries[slot, 0] = t
        self.entries[slot, 1] = x
        self.entries[slot, 2] = w
        self.entries[slot, 3] = g
        self.size += 1

    @cython.cfunc
    def swap(self, age_rank: Index) -> None:
        """Exchange an entry with the one before it."""
        later: Index = self.slot(age_rank)
        earlier: Index = self.slot(age_rank - 1)
        column: Index
        for column in range(4):
            held: float = self.entries[later, column]
            self.entries[later, column] = self.entries[earlier, column]
            self.entries[earlier, column] = held

    @cython.cfunc
    def sort_by_time(self) -> None:
        entries = self.ordered()
        self.assign(entries[np.argsort(entries[:, 0], kind="stable")], self.entries.shape[0])
        self.earliest_late = INFINITY

    @cython.cfunc
    def pop(self) -> Index:
        """Drop the oldest entry, and return its slot, which is good until the next push."""
        slot: Index = self.head
        self.head = self.slot(1)
        self.size -= 1
        return slot

    @cython.cfunc
    def requeue(self) -> None:
        """Send the oldest entry to the back."""
        slot: Index = self.pop()
        entries: Matrix = self.entries
        self.push(entries[slot, 0], entries[slot, 1], entries[slot, 2], entries[slot, 3])

    @cython.cfunc
    def ordered(self) -> Any:
        entries = np.asarray(self.entries)
        wrapped: Index = max(self.head + self.size - self.entries.shape[0], 0)
        return np.concatenate([entries[self.head : self.head + self.size], entries[:wrapped]])

    @cython.cfunc
    def assign(self, ordered: Any, capacity: Index) -> None:
        entries = np.zeros((max(capacity, 4), 4))
        entries[: len(ordered)] = ordered
        self.entries = entries
        self.head = 0
        self.size = len(ordered)
