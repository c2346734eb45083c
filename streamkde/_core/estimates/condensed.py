"""Stored rows that are never forgotten, and are joined into cells to stay within a budget."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, ceil

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Vector
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.vectors import widened
from streamkde._core.estimates.scanned import ScannedRows
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.joining import draw_rows, join_cells
from streamkde._core.summaries.moments import Moments
from streamkde._core.summaries.regrid import grid_width
from streamkde._core.summaries.row_summary import RowSummary
from streamkde._core.summaries.rows import Rows

# Numbers in the table when its rows are first joined. With its caches that is under 8 MB.
BUDGET = cython.declare(cython.Py_ssize_t, 180_000)
FEWEST_ROWS = cython.declare(cython.Py_ssize_t, 4096)
# With more features, cells few enough to fit would be wider than a kernel, so rows are drawn.
MOST_CELL_FEATURES = cython.declare(cython.Py_ssize_t, 4)
# So are the lightest cells, if they hold at most this share of the weight.
MOST_DRAWN = cython.declare(cython.double, 0.01)
# How far, in its own widths, a kernel may lean across the grid before the grid follows it.
MOST_LEAN = cython.declare(cython.double, 0.5)


@cython.cclass
class CondensedRows(ScannedRows):
    """Unless it `condenses`, this is `ScannedRows`. If it does, no ledger lists the rows."""

    condenses: Flag
    cell_widths: Vector  # 0 for a feature whose values have not been joined
    cell_axes: Any  # a line for each feature, which gives a row's place along it; None if upright
    room: Index  # rows at which they are joined next, if that is more than the budget allows
    drawn: Flag

    def __init__(self, scaled: Flag) -> None:
        self.cell_widths = np.zeros(0)
        super().__init__(scaled)

    def export(self, window: Any) -> State:
        state = super().export(window)
        if self.condenses:
            slots = np.flatnonzero(self.rows.array()[0] > 0)
            rows = self.export_window(slots) | {"weights": self.rows.array()[0, slots]}
            joined = {"cell_widths": np.array(self.cell_widths), "room": self.room}
            joined |= {} if self.cell_axes is None else {"cell_axes": np.array(self.cell_axes)}
            state["rows"] = rows | joined | {"drawn": self.drawn}
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.condenses:
            rows = state["rows"]
            weights = floats(rows["weights"], None)
            require(((weights > 0) & (weights < INFINITY)).all(), "a weight")
            require((len(weights) > 0) == (self.count > 0), "the number of rows")
            self.restore_window(rows, weights)
            self.cell_widths = floats(rows["cell_widths"], len(self.names))
            if "cell_axes" in rows:
                self.cell_axes = floats(rows["cell_axes"], len(self.names), len(self.names))
            self.room, self.drawn = rows["room"], rows["drawn"]

    @cython.cfunc
    def needs_ledger(self) -> Flag:
        return not self.condenses

    @cython.cfunc
    def reshape(self) -> None:
        ScannedRows.reshape(self)
        self.cell_widths = widened(self.cell_widths, len(self.names))
        if self.cell_axes is not None and len(self.cell_axes) < len(self.names):
            axes = np.eye(len(self.names))
            axes[: len(self.cell_axes), : len(self.cell_axes)] = self.cell_axes
            self.cell_axes = axes

    @cython.cfunc
    def keep(self, x: float) -> float:
        return RowSummary.keep(self, x) if self.condenses else ScannedRows.keep(self, x)

    @cython.cfunc
    def release(self, handle: float) -> None:
        if self.condenses:
            RowSummary.release(self, handle)
        else:
            ScannedRows.release(self, handle)

    @cython.cfunc
    def recall(self, x: float) -> None:
        if self.condenses:
            RowSummary.recall(self, x)
        else:
            ScannedRows.recall(self, x)

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        if not self.condenses:
            ScannedRows.add(self, x, w, g)
            return
        self.recall(x)
        ScannedRows.add(self, self.rows.place(self.row, self.group), w, g)
        if self.rows.size >= self.most_rows() and not self.removable:
            self.condense()

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        if not self.condenses:
            ScannedRows.remove(self, x, w, g)
            return
        self.recall(x)
        slot: Index
        for slot in range(self.rows.size):
            if self.rows.table[0, slot] == w and self.is_staged(slot):
                ScannedRows.remove(self, slot, w, g)
                self.rows.vacate(slot)
                return
        joined = ", or has been joined with others: use window=, or exact=True" * self.is_joined()
        raise ValueError(f"cannot revert a reading that was not learned{joined}")

    @cython.cfunc
    def is_staged(self, slot: Index) -> Flag:
        j: Index
        for j in range(len(self.names)):
            value: float = self.rows.table[j + 2, slot]
            if value != self.row[j] and (value == value or self.row[j] == self.row[j]):
                return False
        return True

    @cython.cfunc
    def is_joined(self) -> Flag:
        return self.rows.size - len(self.rows.vacant) < self.count

    @cython.cfunc
    def wipe(self) -> None:
        ScannedRows.wipe(self)
        if self.condenses:
            self.rows.size, self.rows.vacant, self.drawn = 0, [], False
            np.asarray(self.cell_widths).fill(0.0)
            self.cell_axes = None

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        ScannedRows.absorb(self, other, factor)
        theirs: CondensedRows = cython.cast(CondensedRows, other, typecheck=True)
        source = theirs.rows.array()
        source = source[:, source[0] > 0]
        added = np.full((self.rows.table.shape[0], source.shape[1]), NAN)
        added[0] = source[0] * factor
        added[1] = np.array([self.groups[y] for y in theirs.labels])[source[1].astype(int)]
        if theirs.cell_axes is not None and not np.any(self.cell_widths):
            places = [self.columns[name] for name in theirs.names]
            self.cell_axes = np.eye(len(self.names))
            self.cell_axes[np.ix_(places, places)] = theirs.cell_axes
        j: Index
        for j in range(len(theirs.names)):
            column: Index = self.columns[theirs.names[j]]
            added[column + 2] = source[j + 2]
            cython.cast(Moments, self.moments[column]).merge(theirs.moments[j], factor)
            self.cell_widths[column] = max(self.cell_widths[column], theirs.cell_widths[j])
        self.drawn |= theirs.drawn
        self.append(added)

    @cython.cfunc
    def append(self, added: Any) -> None:
        rows: Rows = self.rows
        size: Index = rows.size + added.shape[1]
        if size > rows.table.shape[1]:
            rows.table = widened(rows.table, max(size, min(2 * size, self.most_rows())))
        np.asarray(rows.table)[:, rows.size : size] = added
        rows.size = size
        self.moved()
        if size >= self.most_rows() and not self.removable:
            self.condense()

    @cython.cfunc
    def learn_block(self, block: Matrix, groups: IntVector, n: Index, coming: Index) -> Flag:
        values = np.asarray(block)[: len(self.names), :n]
        if not self.condenses or self.rows.vacant or len(self.labels) != 1 or self.removable:
            return False
        if np.asarray(groups).any() or np.isnan(values).any():
            return False
        added = np.vstack([np.ones(n), np.zeros(n), values])
        done: Index = 0
        while done < n:
            step: Index = 1 if self.is_small() else min(n - done, self.most_rows() - self.rows.size)
            step = max(
                cython.cast(cython.Py_ssize_t, ceil(min(self.readings_until_due(), step))), 1
            )
            j: Index
            for j in range(len(self.names)):
                cython.cast(Moments, self.moments[j]).add_many(cython.address(block[j, done]), step)
            self.tally(step)
            self.count_in_group(0, step, step)
            self.append(added[:, done : done + step])
            done += step
            self.settle(n - done + coming > 0.5 * self.total + 1.0)
        return True

    @cython.cfunc
    def refresh(self, superseded: Flag) -> None:
        if not superseded:
            self.choose()

    @cython.cfunc
    def as_read(self, ascending: Any) -> Any:
        """Spread values over their cells, or the rules would take the grid for fine detail."""
        if not self.is_joined():
            return ascending
        offsets = np.arange(ascending.shape[1]) * 0.6180339887498949 % 1.0 - 0.5
        # A value that repeats is the sensor's own.
        apart = np.diff(ascending, axis=1, prepend=NAN, append=NAN) != 0
        ascending += np.outer(self.cell_widths, offsets) * (apart[:, 1:] & apart[:, : len(offsets)])
        return np.sort(ascending, axis=1)

    @cython.cfunc
    @cython.inline
    @cython.final
    def most_rows(self) -> Index:
        return max(BUDGET // (max(len(self.names), 3) + 2), FEWEST_ROWS, self.room)

    @cython.cfunc
    def cells_a_bandwidth(self) -> float:
        """How many cells keep the grid from showing in the estimate."""
        raise NotImplementedError

    @cython.cfunc
    def kernel_shape(self) -> Any:
        """The bandwidth matrix, which is a lower triangle."""
        raise NotImplementedError

    @cython.cfunc
    def finest_length(self, column: Index) -> float:
        """The kernel's width along a feature, with the others held still."""
        return self.unit_length(column)

    @cython.cfunc
    def widest_cell(self, column: Index) -> float:
        return INFINITY

    @cython.cfunc
    @cython.final
    def least_length(self, column: Index) -> float:
        return 0.7 * self.cell_widths[column] * self.cells_a_bandwidth()

    @cython.cfunc
    @cython.final
    def most_effective(self) -> float:
        return 0.7 * self.most_rows() if self.drawn else INFINITY

    @cython.cfunc
    def condense(self) -> None:
        kept: Index = self.most_rows() * 4 // 5
        if self.schedule is not None:
            self.choose()
        self.prepare()
        if self.varying() > MOST_CELL_FEATURES and self.widest_cell(0) == INFINITY:
            draw_rows(self.rows, kept, self.group_weights, self.count)
            self.drawn = True
        else:
            self.join_rows(kept)
        self.moved()

    @cython.cfunc
    def join_rows(self, kept: Index) -> None:
        """Cells start narrower than the kernels, which shrink as rows come, and never narrow."""
        if len(self.labels) == 1 and any([one.count < self.count for one in self.moments]):
            # Blanks are filled for good, or a whole cell of them would borrow one value.
            self.lending().fill(self.rows, 0.25)
        self.lean_cells()
        lengths: Vector = self.lengths_without_cells()
        j: Index
        for j in range(len(self.names)):
            wanted: float = 0.4 * lengths[j] / self.cells_a_bandwidth()
            if wanted > self.cell_widths[j] and self.spreads[j] > 0.0:
                self.cell_widths[j] = grid_width(1.5 * wanted)
        _: Index
        for _ in range(100):
            join_cells(self.rows, self.cell_widths, self.cell_axes)
            if self.rows.size <= kept:
                return
            # Doubling one side at a time keeps the old cells whole.
            chosen: Index = -1
            finest: float = INFINITY
            for j in range(len(self.names)):
                width: float = self.cell_widths[j]
                in_kernels: float = width / lengths[j]
                if 0.0 < 2.0 * width <= self.widest_cell(j) and in_kernels < finest:
                    chosen, finest = j, in_kernels
            if chosen < 0:
                break
            if 1.4 * finest * self.cells_a_bandwidth() > 1.0 and self.is_mostly_within(kept):
                # The tails open new cells for ever, and must not widen the kernels for ever.
                draw_rows(self.rows, kept, self.group_weights, self.count)
                return
            self.cell_widths[chosen] *= 2.0
        self.room = self.rows.size * 3 // 2

    @cython.cfunc
    def is_mostly_within(self, rows: Index) -> Flag:
        """Whether the weight beyond so many of the heaviest rows is little enough to draw from."""
        light: Index = self.rows.size - rows
        beyond: float = np.partition(self.rows.array()[0], light)[:light].sum()
        return beyond <= MOST_DRAWN * self.total and self.widest_cell(0) == INFINITY

    @cython.cfunc
    def lengths_without_cells(self) -> Vector:
        """Kernels widen to hide the cells, so beside those the coarsest side would look fine."""
        widths: Vector = self.cell_widths
        self.cell_widths = np.zeros_like(widths)
        lengths: Vector = np.array([self.finest_length(j) for j in range(len(self.names))])
        self.cell_widths = widths
        return lengths

    @cython.cfunc
    def lean_cells(self) -> None:
        """Upright cells would blur a thin ridge. But each new grid cuts the old cells: be slow."""
        shape = self.kernel_shape()
        widths = np.diag(shape)
        with np.errstate(all="ignore"):
            leaning = (shape if self.cell_axes is None else self.cell_axes @ shape) / widths[
                :, None
            ]
            if np.abs(leaning - np.eye(len(widths))).max() > MOST_LEAN:
                axes = np.tril(np.linalg.inv(shape / widths[:, None])) * widths[:, None] / widths
                np.fill_diagonal(axes, 1.0)
                self.cell_axes = axes if np.isfinite(axes).all() else None
