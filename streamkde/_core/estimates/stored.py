"""Summaries that keep their rows: one store, one set of scales and one scan for them all."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, log, sqrt

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    floats,
    require,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import widened
from streamkde._core.maths.points import Points, spike_width
from streamkde._core.summaries.base import Schedule
from streamkde._core.summaries.bins import exact_bins
from streamkde._core.summaries.moments import Moments, export_moments, restore_moments
from streamkde._core.summaries.row_summary import RowSummary
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.scan import Scan
from streamkde._core.summaries.tree import Tree

# The lines of `profile`: what was last measured of each feature.
CEILING = cython.declare(cython.const[cython.int], 0)
STEP = cython.declare(cython.const[cython.int], 1)

PROFILED_ROWS = cython.declare(cython.Py_ssize_t, 512)
# Below this size, or with more features, a scan of every row beats a tree.
FEWEST_FOR_TREE = cython.declare(cython.Py_ssize_t, 4096)
MOST_TREE_FEATURES = cython.declare(cython.Py_ssize_t, 6)


@cython.cclass
class StoredRows(RowSummary):
    rows: Rows
    moments: list[Moments]
    profile: Matrix
    scaled: Flag  # distances are in each feature's spreads, not in its units

    scan: Scan
    spreads: Vector
    has_spreads: Flag
    filled: Rows | None
    shown_by: Vector  # how many classes have each column of `filled`, or -1 until it is filled
    tree: Tree | None
    full_scans: Index

    _transient = "scan spreads has_spreads filled shown_by tree full_scans"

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
        self.reset_scan()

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
    def reset_scan(self) -> None:
        width: Index = self.rows.table.shape[0] - 1
        self.scan = Scan(width)
        self.spreads = np.zeros(width)
        self.shown_by = np.zeros(width)
        self.moved()

    @cython.cfunc
    def changed(self) -> None:
        self.has_spreads = False
        self.filled = None
        self.answered = 0

    @cython.cfunc
    def moved(self) -> None:
        """Many rows have changed at once."""
        self.changed()
        self.tree = None

    @cython.cfunc
    def searched(self) -> Rows:
        """The rows that the tree indexes."""
        return self.rows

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
            self.reset_scan()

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
        if self.tree is not None and not self.tree.add(self.searched(), slot):
            self.tree = None

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        slot: Index = cython.cast(cython.Py_ssize_t, x)
        self.rows.table[0, slot] = 0.0
        self.count_row(slot, -1, w * g)
        if self.tree is not None:
            self.tree.remove(slot)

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
        ascending: Matrix = np.sort(table[2:], axis=1)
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
    def extent(self, column: Index) -> float:
        """A rough bound on the size of a feature's values."""
        moments: Moments = self.moments[column]
        return fabs(moments.mean) + (1.0 + moments.squares) / moments.shrink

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

    def whole_rows(self) -> tuple[Any, Any]:
        """The weights, and a line for each feature, with gaps filled."""
        self.prepare()
        whole: Flag = all([self.readings_of(j) == self.count for j in range(len(self.names))])
        table = (self.rows if whole else self.complete_rows()).array()
        table = table[:, table[0] > 0] if self.rows.vacant else table
        return table[0], table[2 : 2 + len(self.names)]

    def lengths(self) -> dict[Any, float]:
        self.prepare()
        shown = [j for j in range(len(self.names)) if self.readings_of(j) and self.is_measured(j)]
        return {self.names[j]: self.unit_length(j) for j in shown}

    @cython.cfunc
    def complete_rows(self) -> Rows:
        j: Index
        for j in range(self.width()):
            self.fill(j)
        return self.filled or self.rows

    @cython.cfunc
    def fill(self, column: Index) -> Rows:
        """A copy of the rows in which this column, at least, has no gaps."""
        if self.filled is None:
            self.filled = self.rows.without_values()
            self.shown_by[:] = -1.0
        filled: Rows = self.filled
        if self.shown_by[column] < 0.0:
            self.shown_by[column] = filled.fill(self.rows, column + 2, len(self.labels))
        return filled

    @cython.cfunc
    def aim(self) -> Scan:
        """Point the scan at the staged row, along the features that can say something of it."""
        self.prepare()
        scan: Scan = self.scan
        scan.size, scan.rows, scan.product = 0, self.rows, None
        scan.absolute = scan.has_offsets = False
        comparing: Flag = self.live_groups > 1
        j: Index
        for j in range(len(self.names)):
            held: Index = self.readings_of(j)
            if self.row[j] != self.row[j] or held == 0 or not self.is_measured(j):
                continue
            if comparing and self.scaled and self.spreads[j] == 0.0:
                continue
            factor: float = 1.0 / self.unit_length(j)
            if held < self.count:
                filled: Rows = self.fill(j)
                if comparing and self.shown_by[j] < 2.0:
                    continue
                scan.rows = filled
                if comparing and self.scaled:
                    # Borrowed values are no evidence: a feature counts as far as rows have it.
                    factor *= cython.cast(cython.double, held) / self.count
            scan.add_feature(j, self.row[j], factor, self.extent(j))
        for j in range(0 if scan.rows is self.rows else scan.size):
            self.fill(scan.columns[j])
        self.attach_tree(scan)
        return scan

    @cython.cfunc
    def attach_tree(self, scan: Scan) -> None:
        scan.tree = None
        if not 0 < scan.size <= MOST_TREE_FEATURES or scan.rows is not self.searched():
            return
        if self.tree is None:
            # A tree costs about as much as this many scans: build it once they have been spent.
            self.full_scans += self.rows.size >= FEWEST_FOR_TREE
            if self.full_scans < 32:
                return
            factors = np.zeros(self.width())
            factors[np.asarray(scan.columns)[: scan.size]] = np.asarray(scan.factors)[: scan.size]
            self.tree, self.full_scans = Tree(scan.rows, factors), 0
        scan.tree = self.tree

    @cython.cfunc
    def log_unit_volume(self, scan: Scan) -> float:
        """The volume, in the data's units, of the cell that the scan's factors make 1."""
        volume: float = 0.0
        product: float = 1.0
        k: Index
        for k in range(scan.size):
            factor: float = scan.factors[k]
            if 1e-100 < factor < 1e100 and 1e-100 < product < 1e100:
                product *= factor
            else:
                volume -= log(factor)
        return volume - log(product)

    @cython.cfunc
    def finish_sums(self, scan: Scan, log_scale: float, guarded: Flag) -> None:
        """Turn each class's sum of kernel values, in `evidence`, into its log density."""
        reached: Flag = False
        group: Index
        for group in range(len(self.labels)):
            reached |= self.evidence[group] > 0.0
        if guarded and not reached:
            # No kernel reaches the row: rank by the nearest one, below any real density.
            scan.product, scan.absolute = None, False
            scan.run(INFINITY)
        for group in range(len(self.labels)):
            found: float = self.evidence[group]
            if found > 0.0:
                self.evidence[group] = log(found / self.group_weights[group]) + log_scale
            elif guarded and not reached and self.group_counts[group] > 0:
                self.evidence[group] = log_scale - 700.0 - sqrt(scan.cost_holding(1e-300, group))
            else:
                self.evidence[group] = log_scale - 800.0 if guarded else -INFINITY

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

    @cython.cfunc
    def cdf(self) -> float:
        """The share of the rows that are at or below the staged one in every feature."""
        scan: Scan = self.aim()
        table = scan.rows.array()
        values = table[np.asarray(scan.columns)[: scan.size] + 2]
        below = (values <= np.asarray(scan.point)[: scan.size, None]).all(axis=0)
        return min(table[0, below].sum() / self.total, 1.0)

    @cython.cfunc
    def pick(self, rng: RandomNumbers) -> dict[Any, Any]:
        """A remembered row, at random by weight."""
        self.prepare()
        shown = [j for j in range(len(self.names)) if self.readings_of(j)]
        whole: Flag = all([self.readings_of(j) == self.count for j in shown])
        rows: Rows = self.rows if whole else self.complete_rows()
        slot: Index = cython.cast(cython.Py_ssize_t, rng.uniform() * rows.size)
        # With equal weights, any slot that is in use will do.
        alike: Flag = self.square == self.total == rows.size - len(rows.vacant)
        if not alike or rows.table[0, slot] == 0.0:
            running = np.cumsum(rows.array()[0])
            slot = np.searchsorted(running, rng.uniform() * running[rows.size - 1])
        return {self.names[j]: rows.table[j + 2, slot] for j in shown}

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        return self.pick(rng)

    @cython.cfunc
    def mode(self) -> dict[Any, Any]:
        """The densest of up to a thousand of the remembered rows."""
        slots = np.flatnonzero(self.rows.array()[0] > 0)
        best: float = -INFINITY
        found: dict[Any, Any] = {}
        for slot in slots[:: len(slots) // 1000 + 1].tolist():
            self.stage_slot(slot)
            self.ask(False)
            if self.evidence[0] > best or not found:
                best, found = self.evidence[0], self.unstage(-1.0)[0]
        return found
