"""Summaries that keep their rows: the store, and the scale of each feature in it."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, floor

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    floats,
    require,
)
from streamkde._core.base.vectors import widened
from streamkde._core.maths.points import Points, spike_width
from streamkde._core.summaries.base import Schedule
from streamkde._core.summaries.bins import exact_bins
from streamkde._core.summaries.moments import Moments, export_moments, restore_moments
from streamkde._core.summaries.row_summary import RowSummary
from streamkde._core.summaries.rows import Rows

# The lines of `profile`: what was last measured of each feature.
CEILING = cython.declare(cython.const[cython.int], 0)
STEP = cython.declare(cython.const[cython.int], 1)

PROFILED_ROWS = cython.declare(cython.Py_ssize_t, 512)


@cython.cclass
class StoredRows(RowSummary):
    rows: Rows
    moments: list[Moments]
    profile: Matrix
    scaled: Flag  # distances are in each feature's spreads, not in its units

    spreads: Vector
    has_spreads: Flag

    _transient = "spreads has_spreads"

    def __init__(self, scaled: Flag) -> None:
        super().__init__()
        self.scaled = scaled
        self.schedule = Schedule(0.25)
        self.rows = Rows(np.zeros((2, 10)), 0)
        self.moments = []
        self.profile = np.zeros((4, 1))
        self._reset_caches()

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.suit_table()

    def export(self, window: Any) -> State:
        return super().export(window) | {"moments": export_moments(self.moments)}

    def restore(self, state: State) -> None:
        super().restore(state)
        restore_moments(self.moments, state["moments"])

    def export_chosen(self) -> State:
        return {"profile": np.array(self.profile)[:, : len(self.names)]}

    def restore_chosen(self, chosen: State) -> None:
        profile = floats(chosen["profile"], self.profile.shape[0], len(self.names))
        self.profile = widened(profile, self.width() + 1)

    def export_window(self, handles: Any) -> State:
        """With the order in which rows are scanned, and in which free places will be taken."""
        table = self.rows.array()[:, handles.astype(int)]
        places = np.concatenate([handles, self.rows.vacant])
        return {"classes": table[1], "values": table[2 : 2 + len(self.names)], "places": places}

    def restore_window(self, window: State, weights: Any) -> Any:
        n: Index = len(weights)
        classes, values = self.checked_window(window, n)
        places = floats(window.get("places", np.arange(n)), None)
        require(np.array_equal(np.sort(places), np.arange(max(len(places), n))), "a row's place")
        slots = places[:n].astype(int)
        table = np.zeros((self.width() + 2, len(places) + 10))
        table[:, slots] = np.vstack([weights, classes, self.as_stored(values)])
        self.rows = Rows(table, len(places))
        self.rows.vacant = places[n:].astype(int).tolist()
        return places[:n]

    def as_stored(self, values: Any) -> Any:
        """The lines of the table, for lines of features."""
        return values

    @cython.cfunc
    def needs_ledger(self) -> Flag:
        return True

    @cython.cfunc
    def suit_table(self) -> None:
        """Fit the working space to the table's lines, which have changed."""
        self.spreads = np.zeros(self.rows.table.shape[0] - 1)
        self.moved()

    @cython.cfunc
    def changed(self) -> None:
        self.has_spreads = False
        self.answered = 0

    @cython.cfunc
    def moved(self) -> None:
        """Many rows have changed at once."""
        self.changed()

    @cython.cfunc
    def width(self) -> Index:
        """How many values a stored row has."""
        return len(self.names)

    @cython.cfunc
    def reshape(self) -> None:
        if len(self.moments) < self.width():
            self.moments += [Moments() for _ in range(self.width() - len(self.moments))]
            self.rows.widen(self.width())
            self.profile = widened(self.profile, self.width() + 1)
            self.suit_table()

    @cython.cfunc
    def rename(self, column: Index) -> None:
        np.asarray(self.profile)[:, column] = 0.0

    @cython.cfunc
    def keep(self, x: float) -> float:
        return self.rows.place(self.row, self.group)

    @cython.cfunc
    def release(self, handle: float) -> None:
        self.rows.vacate(cython.cast(cython.Py_ssize_t, handle))

    @cython.cfunc
    def recall(self, x: float) -> None:
        if x >= 0.0:
            self.stage_slot(cython.cast(cython.Py_ssize_t, x))

    @cython.cfunc
    def stage_slot(self, slot: Index) -> None:
        self.group = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
        j: Index
        for j in range(len(self.names)):
            self.row[j] = self.rows.table[j + 2, slot]

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        slot: Index = cython.cast(cython.Py_ssize_t, x)
        self.rows.table[0, slot] = w * g
        self.count_row(slot, 1, w * g)

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        slot: Index = cython.cast(cython.Py_ssize_t, x)
        self.rows.table[0, slot] = 0.0
        self.count_row(slot, -1, w * g)

    @cython.cfunc
    def count_row(self, slot: Index, sign: Index, weight: float) -> None:
        self.changed()
        group: Index = cython.cast(cython.Py_ssize_t, self.rows.table[1, slot])
        self.count_in_group(group, sign, sign * weight)
        self.count_values(self.moments, slot, sign, weight)

    @cython.cfunc
    def count_values(self, sums: list[Moments], slot: Index, sign: Index, weight: float) -> None:
        j: Index
        for j in range(len(sums)):
            value: float = self.rows.table[j + 2, slot]
            if value == value:
                moments: Moments = sums[j]
                if sign > 0:
                    moments.add(value, weight)
                else:
                    self.stale |= moments.remove(value, weight)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        RowSummary.rescale(self, factor)
        self.rows.array()[0] *= factor
        moments: Moments
        for moments in self.moments:
            moments.rescale(factor)
        self.moved()

    @cython.cfunc
    def wipe(self) -> None:
        RowSummary.wipe(self)
        moments: Moments
        for moments in self.moments:
            moments.reset()
        self.moved()

    @cython.cfunc
    def choose(self) -> None:
        """Profile each feature on rows spaced evenly by weight."""
        self.changed()
        picked: IntVector = np.empty(PROFILED_ROWS, np.intc)
        weights: Pointer = self.rows.line(0)
        stride: float = self.total / PROFILED_ROWS
        due: float = 0.499 * stride
        held: Index = 0
        slot: Index
        for slot in range(self.rows.size):
            due -= weights[slot]
            if due < 0.0 and held < PROFILED_ROWS:
                picked[held] = slot
                held += 1
                due -= stride * floor(due / stride) if due < -stride else -stride
        table = self.rows.array().take(np.asarray(picked)[:held], axis=1)
        ascending: Matrix = self.as_read(np.sort(table[2:], axis=1))
        points: Points = Points(ascending.shape[1], 1.0, 0.0)
        j: Index
        for j in range(min(len(self.names), ascending.shape[0])):
            points.size, points.total, points.known_sd = 0, 0.0, 0.0
            n: Index = 0
            while n < ascending.shape[1] and ascending[j, n] == ascending[j, n]:
                first: Index = n
                while n < ascending.shape[1] and ascending[j, n] == ascending[j, first]:
                    n += 1
                points.append(ascending[j, first], n - first, n - first - 1)
            # Three times the sd that the middle nine tenths suggest: only outliers push past it.
            trim: Index = max(n // 20, 1)
            middle: float = ascending[j, n - 1 - trim] - ascending[j, trim] if n >= 5 else 0.0
            self.profile[CEILING, j] = middle * (0.91 if n >= 20 else 3.0)
            self.profile[STEP, j] = points.resolution() if points.size > 1 else 0.0
            self.profile_more(j, points)
        self.relate(table[2:])

    @cython.cfunc
    def as_read(self, ascending: Any) -> Any:
        """Values such as were read, for a sorted line of each feature's stored ones."""
        return ascending

    @cython.cfunc
    def relate(self, sample: Any) -> None:
        """Measure how the features go together, from a line of values for each."""

    @cython.cfunc
    def profile_more(self, column: Index, points: Points) -> None:
        """Fill the lines of `profile` from 2 on."""

    @cython.cfunc
    def prepare(self) -> None:
        if self.has_spreads:
            return
        self.catch_up()
        correction: float = max(1.0 - self.unit() / self.total, 0.5) if self.count else 1.0
        j: Index
        for j in range(len(self.names)):
            moments: Moments = self.moments[j]
            sd: float = moments.sd(moments.weight * correction) if moments.count > 1 else 0.0
            ceiling: float = self.profile[CEILING, j]
            if 0.0 < ceiling < sd:
                # The wilder the outliers, the nearer to what the middle suggests.
                sd = ceiling * max(ceiling / sd, 1.0 / 3.0)
            self.spreads[j] = sd if sd > 1e-290 else 0.0
        self.has_spreads = True

    @cython.cfunc
    def varying(self) -> Index:
        """The dimension that automatic settings go by: the features that vary, and at least 1."""
        d: Index = 0
        j: Index
        for j in range(len(self.names)):
            moments: Moments = self.moments[j]
            d += moments.count > 1 and moments.squares > 0.0
        return max(d, 1)

    @cython.cfunc
    def spread(self, column: Index) -> float:
        self.prepare()
        return self.spreads[column]

    @cython.cfunc
    def readings_of(self, column: Index) -> Index:
        moments: Moments = self.moments[column]
        return moments.count

    @cython.cfunc
    def is_measured(self, column: Index) -> Flag:
        """Whether a column's values are numbers, with distances between them."""
        return True

    @cython.cfunc
    def unit_length(self, column: Index) -> float:
        """The length that counts as 1 along a feature."""
        if not self.scaled:
            return 1.0
        moments: Moments = self.moments[column]
        return self.spreads[column] if self.spreads[column] > 0.0 else spike_width(moments.mean)

    def mean_and_variance(self, column: Index) -> tuple[float, float]:
        moments: Moments = self.moments[column]
        divisor: float = moments.weight - (self.total - self.degrees_of_freedom())
        sd: float = moments.sd(divisor) if moments.count > 1 and divisor > 0.0 else 0.0
        return moments.mean, sd * sd

    def lengths(self) -> dict[Any, float]:
        self.prepare()
        shown = [j for j in range(len(self.names)) if self.readings_of(j) and self.is_measured(j)]
        return {self.names[j]: self.unit_length(j) for j in shown}

    @cython.cfunc
    def quantile(self, column: Index, q: float) -> Any:
        if not self.is_measured(column):
            return None
        table = self.rows.array()
        weights, values = table[[0, column + 2]][:, (table[0] > 0) & ~np.isnan(table[column + 2])]
        if not len(values):
            return NAN
        order = np.argsort(values)
        return exact_bins(values[order], weights[order], None).value_at(
            q * weights.sum() * (1.0 - 1e-13)
        )
