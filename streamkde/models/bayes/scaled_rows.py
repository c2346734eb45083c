"""The rows that the default classifier remembers, and their copy on the features' own scales."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streamkde._core.base.c_types import (
    Flag,
    Index,
    IntVector,
    Matrix,
    Vector,
)
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.vectors import widened
from streamkde._core.estimates.mixed import MixedRows
from streamkde._core.summaries.base import Schedule
from streamkde.models.bayes.axis import Axis
from streamkde.models.bayes.neighbourhood import Neighbourhood
from streamkde.models.bayes.runs import Runs
from streamkde.models.bayes.words import WordCounts

# Steps of this length cover the unit circle evenly, as a stand-in for chance.
GOLDEN = 0.6180339887498949


@cython.cclass
class ScaledRows(MixedRows):
    memories: Index  # how many are tried: one, if the user chose it
    axes: list[Axis]  # the bag's, and then each column's
    words: WordCounts
    runs: Runs
    births: Vector  # by slot: the row's number in the stream
    born: Index
    near: Neighbourhood | None

    _transient = "near"

    def __init__(self, memories: Index) -> None:
        self.memories, self.births = memories, np.zeros(16)
        super().__init__(True)
        self.schedule = Schedule(1.0 / 3.0)

    @cython.cfunc
    def reshape(self) -> None:
        MixedRows.reshape(self)
        self.axes += [Axis() for _ in range(len(self.names) + 1 - len(self.axes))]
        self.words.set_groups(len(self.labels))
        self.runs.shares = widened(self.runs.shares, len(self.labels))
        self.moved()

    def export_chosen(self) -> State:
        return {}

    def export_window(self, handles: Any) -> State:
        numbers = np.asarray(self.births)[handles.astype(int)]
        return super().export_window(handles) | {"numbers": numbers}

    def restore_window(self, window: State, weights: Any) -> Any:
        handles = super().restore_window(window, weights)
        numbers = floats(window.get("numbers", np.arange(len(weights))), len(weights))
        require(((numbers >= 0) & (numbers < 2**53)).all(), "a row's number")
        self.births, self.born = np.zeros(self.rows.size + 1), int(numbers.max(initial=0))
        np.asarray(self.births)[handles.astype(int)] = numbers
        return handles

    def weights_in_use(self) -> dict[Any, float]:
        """With a mean of 1. The counts share a weight, which is under the name None."""
        names = [None, *self.names]
        shown = [self.bag.postings] + [self.readings_of(j) for j in range(len(self.names))]
        logs = {
            name: axis.log_weight
            for name, axis, has_values in zip(names, self.axes, shown, strict=True)
            if has_values
        }
        weights = np.exp(list(logs.values()))
        return dict(zip(logs, (weights * len(logs) / (weights.sum() or 1)).tolist(), strict=True))

    def lengths(self) -> dict[Any, float]:
        weights = self.weights_in_use()
        axes = zip(self.names, self.axes[1:], np.asarray(self.is_text), strict=False)
        return {
            name: (axis.spread or 1.0) / weights[name]
            for name, axis, text in axes
            if name in weights and not text
        }

    @cython.cfunc
    def is_small(self) -> Flag:
        return False

    @cython.cfunc
    def spares_rows(self) -> Flag:
        return self.memories > 1

    @cython.cfunc
    def spares(self, handle: float) -> Flag:
        """Half the memory is set aside for the classes in equal parts.

        In a block, most of each class's rows are an even sample of all that it stands for.
        """
        slot: Index = cython.cast(cython.Py_ssize_t, handle)
        group: Index = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
        if 2 * len(self.labels) * self.group_counts[group] <= self.count:
            return True
        lot: float = self.births[slot] * cython.cast(cython.double, GOLDEN) % 1.0
        return (
            self.runs.in_block() and lot * self.runs.shares[group] < 0.8 * self.group_weights[group]
        )

    @cython.cfunc
    def stands_for(self, group: Index) -> float:
        """What a class's rows are multiplied by, since the memory keeps more of the rare ones."""
        if self.memories == 1 or not self.group_weights[group] > 0.0:
            return 1.0
        return self.runs.shares[group] / self.runs.total() * self.total / self.group_weights[group]

    @cython.cfunc
    def default_prior(self, group: Index) -> float:
        # Half a row more, so that a class that has left the window can still be answered for.
        return self.group_weights[group] * self.stands_for(group) + 0.5 * self.unit()

    @cython.cfunc
    def rename(self, column: Index) -> None:
        MixedRows.rename(self, column)
        self.axes[column + 1] = Axis()
        self.moved()

    @cython.cfunc
    def keep_columns(self, kept: list[int]) -> None:
        self.axes = [self.axes[0]] + [self.axes[j + 1] for j in kept]
        MixedRows.keep_columns(self, kept)

    @cython.cfunc
    def moved(self) -> None:
        MixedRows.moved(self)
        self.near = None

    @cython.cfunc
    def keep(self, x: float) -> float:
        handle: float = MixedRows.keep(self, x)
        slot: Index = cython.cast(cython.Py_ssize_t, handle)
        if slot >= self.births.shape[0]:
            self.births = widened(self.births, self.rows.table.shape[1])
        self.born += 1
        self.births[slot] = self.born
        return handle

    @cython.cfunc
    def count_row(self, slot: Index, sign: Index, weight: float) -> None:
        MixedRows.count_row(self, slot, sign, weight)
        near: Neighbourhood | None = self.near
        if near is None:
            return
        if sign < 0:
            near.hide(slot, True)
        elif near.append(slot):
            j: Index
            for j in range(len(self.names)):
                axis: Axis = self.axes[j + 1]
                near.line(j + 1)[near.size - 1] = axis.place(self.rows.table[j + 2, slot])
        else:
            self.near = None
            return
        self.count_copy(near, slot, sign, weight)

    @cython.cfunc
    def count_copy(self, near: Neighbourhood, slot: Index, sign: Index, weight: float) -> None:
        """Count a row in the sums that naive Bayes reads."""
        group: Index = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
        position: Index = near.positions[slot]
        self.words.count(self.bag, self.rows.table, slot, sign * weight)
        j: Index
        for j in range(len(self.names)):
            axis: Axis = self.axes[j + 1]
            axis.count(group, near.line(j + 1)[position], sign, weight)

    @cython.cfunc
    def neighbourhood(self) -> Neighbourhood:
        """The copy of the rows that is scanned, made anew when scales or columns have changed."""
        if self.near is not None:
            return self.near
        size: Index = self.rows.size
        near: Neighbourhood = Neighbourhood(len(self.axes), size + size // 2 + 8, self.memories)
        self.words.totals[:] = 0.0
        slots = np.flatnonzero(self.rows.array()[0])
        in_order: IntVector = slots[np.asarray(self.births)[slots].argsort()].astype(np.intc)
        i: Index
        for i in range(in_order.shape[0]):
            near.append(in_order[i])
            self.words.count(
                self.bag, self.rows.table, in_order[i], self.rows.table[0, in_order[i]]
            )
        for i in range(len(self.names)):
            axis: Axis = self.axes[i + 1]
            axis.clear_sums(len(self.labels), self.is_text[i] > 0)
            axis.copy(self.rows.table, i + 2, near.slots, near.size, near.line(i + 1))
        self.near = near
        return near

    @cython.cfunc
    def take_history(self, other: Any) -> None:
        MixedRows.take_history(self, other)
        theirs: ScaledRows = other
        for label, group in theirs.groups.items():
            self.runs.shares[self.groups[label]] += theirs.runs.shares[group]

    @cython.cfunc
    def choose(self) -> None:
        table = self.rows.array()
        ascending: Matrix = table[2:].compress(table[0] > 0, axis=1)
        np.asarray(ascending).sort(axis=1)
        j: Index
        for j in range(len(self.names) if self.count else 0):
            axis: Axis = self.axes[j + 1]
            axis.measure(ascending, j, self.readings_of(j))
        self.moved()
        near: Neighbourhood = self.neighbourhood()
        for j in range(len(self.names)):
            axis = self.axes[j + 1]
            axis.measure_steps(near.line(j + 1), near.size)

    @cython.cfunc
    def settle(self, superseded: Flag) -> None:
        j: Index
        for j in range(len(self.names)):
            axis: Axis = self.axes[j + 1]
            if self.readings_of(j) > 2 * axis.measured_on:
                self.hurry()
        MixedRows.settle(self, superseded)
