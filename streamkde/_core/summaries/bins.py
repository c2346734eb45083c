"""Sparse bins over any range."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy, memmove

from streamkde._core.base.c_types import Flag, Index, Input, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    floats,
    require,
)
from streamkde._core.base.vectors import (
    Scratch,
    add_up,
    all_within,
    count_below,
    count_each_below,
    scrambled,
    widened,
)
from streamkde._core.maths.points import Points
from streamkde._core.summaries.sample import Sample
from streamkde._core.summaries.zones import Zones

# The rows of the table. A cell's mean is its anchor, the latest reading in it, plus its offset:
# exact for a repeated value, and precise far from 0. Tied weight repeated the anchor.
ANCHOR = cython.declare(cython.const[cython.int], 0)
OFFSET = cython.declare(cython.const[cython.int], 1)
WEIGHT = cython.declare(cython.const[cython.int], 2)
TIED = cython.declare(cython.const[cython.int], 3)
COUNT = cython.declare(cython.const[cython.int], 4)
COLUMNS = ("values", "offsets", "weights", "repeats", "counts")  # as they are exported
NEEDED = ("values", "weights", "counts")

# Where a batch last found each cell. A hint is checked before use, so all bins share them.
hints = cython.declare(IntVector, np.zeros(32768, np.intc))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _deposit(cell: Pointer, stride: Index, x: float, weight: float) -> None:
    before: float = cell[WEIGHT * stride]
    step: float = cell[ANCHOR] - x
    cell[ANCHOR] = x
    cell[OFFSET * stride] = (cell[OFFSET * stride] + step) * (before / (before + weight))
    cell[WEIGHT * stride] = before + weight
    cell[TIED * stride] += weight if step == 0.0 and before > 0.0 else 0.0
    cell[COUNT * stride] += 1.0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _edge(x: float, width: float, per_width: float) -> float:
    scaled: float = x * per_width
    if not fabs(scaled) < 4e15:
        return x
    whole: Index = cython.cast(cython.longlong, scaled)
    return (whole - (whole * width > x)) * width


@cython.final
@cython.cclass
class Bins(Sample):
    """The occupied cells of a grid whose width is a power of two, each with its readings' mean.

    Such grids nest, so cells coarsen and merge exactly. A reading that opens a new cell waits
    until a query or a crowd of others makes moving the table worthwhile, and an emptied cell
    stays in place until many have.

    Adding runs no Python code, such as `np.sort`, in which Ctrl-C could stop it halfway.
    """

    table: Matrix
    size: Index
    emptied: Index
    per_width: float
    zones: Zones | None  # where the width differs
    plain_low: float  # from here to `plain_high` it does not
    plain_high: float
    packed: Flag  # the middle half had no empty cell, when last looked at
    queue: Matrix
    waiting: Index
    running: Vector  # the weight before each cell, and then the total, while `summed`
    summed: Flag
    asked: Index  # queries since the last change

    _transient = "packed running summed asked"

    def __init__(self, width: float) -> None:
        self.table = np.zeros((5, 10))
        self.queue = np.zeros((2, 10))
        self.set_width(width)

    def _reset_caches(self) -> None:
        self.changed()

    def export(self, window: Any) -> State:
        cells = self.cells().copy()
        if window is not None and self.width:
            # An anchor is a reading, and may have left a cell that others still hold.
            for i in np.flatnonzero(~np.isin(cells[ANCHOR], window)).tolist():
                mean: float = cells[ANCHOR, i] + cells[OFFSET, i]
                edge: float = self.edge(cells[ANCHOR, i])
                mean = mean if self.edge(mean) == edge else edge
                cells[OFFSET, i] += cells[ANCHOR, i] - mean
                cells[ANCHOR, i] = mean
        state = {"values": cells[ANCHOR]}
        is_merged: Flag = self.width > 0.0 or not all_within(self.row(TIED), self.size, 0.0, 0.0)
        line: Index
        for line in range(OFFSET, COUNT + 1):
            if line in (WEIGHT, COUNT) or (is_merged and cells[line].any()):
                state[COLUMNS[line]] = cells[line]
        if self.zones is not None:
            state["zones"] = self.zones.export() | {"plain": self.plain_low}
        return state | {"width": self.width}

    def restore(self, cells: State) -> None:
        zeros = np.zeros(len(cells["values"]))
        table = floats(
            [cells[key] if key in NEEDED else cells.get(key, zeros) for key in COLUMNS], 5, None
        )
        require(np.isfinite(table).all() and (table[WEIGHT:] >= 0).all(), "a cell")
        require((np.diff(table[ANCHOR]) > 0).all() and (table[COUNT] >= 1).all(), "a cell's place")
        require(0 <= cells["width"] < INFINITY, "the width of the cells")
        require(cells["width"] or not table[OFFSET].any(), "a cell's mean")
        if zones := cells.get("zones"):
            self.assign_zoned(table, Zones(zones["starts"], zones["widths"]), zones["plain"])
        else:
            self.assign(table, cells["width"])

    @cython.cfunc
    def set_width(self, width: float) -> None:
        self.width = width
        self.per_width = 1.0 / width if width > 0.0 else INFINITY
        self.zones, self.plain_low, self.plain_high = None, -INFINITY, INFINITY

    @cython.cfunc
    def set_zones(self, zones: Zones, middle: float) -> None:
        """The zone around `middle` gets the quick paths."""
        zone: Index = zones.find(middle)
        zone -= zones.width(zone) == 0.0
        self.set_width(zones.width(zone))
        self.zones, self.plain_low, self.plain_high = (
            zones,
            zones.start(zone),
            zones.start(zone + 1),
        )

    @cython.cfunc
    def width_at(self, x: float) -> float:
        if self.zones is None or self.plain_low <= x < self.plain_high:
            return self.width
        return self.zones.width_at(x)

    @cython.cfunc
    @cython.inline
    def row(self, row: Index) -> Pointer:
        if not 0 <= self.size <= self.table.shape[1] or self.table.shape[0] != 5:
            raise IndexError("the bins are damaged")
        return cython.address(self.table[row, 0])

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def edge(self, x: float) -> float:
        """The lower edge of the cell that holds x."""
        if not self.plain_low <= x < self.plain_high and self.zones is not None:
            return self.zones.edge(x)
        return max(_edge(x, self.width, self.per_width), self.plain_low)

    @cython.cfunc
    @cython.inline
    def below(self, x: float) -> Index:
        """How many anchors are below x. Where no cell is empty, the distance tells."""
        anchors: Pointer = self.row(ANCHOR)
        middle: Index = self.size >> 1
        if self.packed and middle:
            place: float = middle + (x - self.edge(anchors[middle])) * self.per_width
            if 1.0 <= place < self.size - 1:
                i: Index = cython.cast(cython.Py_ssize_t, place)
                if anchors[i - 1] < x <= anchors[i + 1]:
                    return i + (anchors[i] < x)
        if self.size and not anchors[0] < x <= anchors[self.size - 1]:
            return self.size if anchors[0] < x else 0
        return count_below(anchors, self.size, x)

    @cython.cfunc
    @cython.inline
    def find(self, x: float) -> Index:
        """The cell that holds x, or -2 less the place where it would open."""
        anchors: Pointer = self.row(ANCHOR)
        edge: float = self.edge(x)
        i: Index = self.below(edge)
        return i if i < self.size and self.edge(anchors[i]) == edge else -2 - i

    @cython.cfunc
    def add(self, x: float, weight: float) -> None:
        self.changed()
        i: Index = self.find(x)
        if i >= 0:
            self.emptied -= self.table[COUNT, i] == 0.0
            _deposit(self.row(ANCHOR) + i, self.table.shape[1], x, weight)
            return
        if self.waiting == self.queue.shape[1]:
            if self.waiting < 64 + self.size // 16:
                self.queue = widened(self.queue.base, 2 * self.waiting + 8)
            else:
                self.flush()
                self.add(x, weight)
                return
        self.queue[0, self.waiting] = x
        self.queue[1, self.waiting] = weight
        self.waiting += 1

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index, limit: Index) -> Index:
        self.changed()
        guesses = cython.address(hints[0])
        done: Index = 0
        while done < n:
            cells: Pointer = self.row(ANCHOR)
            size: Index = self.size
            stride: Index = self.table.shape[1]
            width: float = self.width
            per_width: float = self.per_width
            slot: Index = 0
            while done < n:
                x: float = xs[done]
                scaled: float = x * per_width
                low: float = x
                high: float = x
                if not self.plain_low <= x < self.plain_high:
                    low = self.edge(x)
                    slot = scrambled(low) >> 49
                elif fabs(scaled) < 4e15:
                    slot = cython.cast(cython.longlong, scaled)
                    slot -= slot * width > x
                    low = max(slot * width, self.plain_low)
                    high = min(slot * width + width, self.plain_high)
                else:
                    slot = scrambled(x) >> 49
                i: Index = cython.cast(cython.Py_ssize_t, guesses[slot & 32767])
                if i >= size or cells[COUNT * stride + i] == 0.0:
                    break
                if not (low <= cells[i] < high or cells[i] == x or self.edge(cells[i]) == low):
                    break
                _deposit(cells + i, stride, x, 1.0)
                done += 1
            if done < n:
                guesses[slot & 32767] = max(self.find(xs[done]), 0)
                self.add(xs[done], 1.0)
                done += 1
                if self.exceeds(limit):
                    break
        return done

    @cython.cfunc
    def add_ascending(self, batch: Vector) -> None:
        """Add readings of weight 1 to bins of width 0."""
        size: Index = self.cells().shape[1]
        n: Index = batch.shape[0]
        stride: Index = size + n + 10
        table: Matrix = np.zeros((5, stride))
        new: Pointer = cython.address(table[0, 0])
        old: Pointer = self.row(ANCHOR)
        size = min(size, self.size)
        kept: Index = 0
        j: Index = 0
        i: Index
        row: Index
        for i in range(n + 1):
            x: float = batch[i] if i < n else INFINITY
            while j < size and old[j] <= x:
                for row in range(5):
                    new[row * stride + kept] = old[row * self.table.shape[1] + j]
                kept, j = kept + 1, j + 1
            if i < n and kept and new[kept - 1] == x:
                _deposit(new + (kept - 1), stride, x, 1.0)
            elif i < n:
                new[kept] = x
                new[WEIGHT * stride + kept] = new[COUNT * stride + kept] = 1.0
                kept += 1
        self.table, self.size = table, kept
        self.changed()

    @cython.cfunc
    def exceeds(self, limit: Index) -> Flag:
        return self.size - self.emptied + self.waiting > limit and self.distinct() > limit

    @cython.cfunc
    def flush(self) -> None:
        """Open cells for the waiting readings, and add them in their order of arrival."""
        n: Index = self.waiting
        if n <= 0:
            return
        if self.size + n > self.table.shape[1]:
            self.table = widened(
                self.table.base, self.size + n + min(self.size // 2, 64 + self.size // 32)
            )
        k: Index
        if n <= 32:
            # For so few, NumPy's call would cost more than sorting by insertion.
            few = cython.declare(cython.double[32])
            for k in range(n):
                place: Index = k
                while place and few[place - 1] > self.queue[0, k]:
                    few[place], place = few[place - 1], place - 1
                few[place] = self.queue[0, k]
            self.open_cells(few, n)
        else:
            waiting = self.queue.base[0, :n].copy()
            waiting.sort()
            ascending: Vector = waiting
            self.open_cells(cython.address(ascending[0]), ascending.shape[0])
        self.waiting = 0
        for k in range(n):
            i: Index = self.find(self.queue[0, k])
            self.emptied -= self.table[COUNT, i] == 0.0
            _deposit(self.row(ANCHOR) + i, self.table.shape[1], self.queue[0, k], self.queue[1, k])

    @cython.cfunc
    def open_cells(self, ascending: Pointer, n: Index) -> None:
        """Insert an empty cell for each distinct cell among the values, moving the rest once."""
        opened: Index = 1
        k: Index
        for k in range(1, n):
            if self.edge(ascending[k]) != self.edge(ascending[opened - 1]):
                ascending[opened] = ascending[k]
                opened += 1
        unmoved: Index = self.size
        cells: Pointer = self.row(ANCHOR)
        stride: Index = self.table.shape[1]
        if unmoved + opened > stride:
            raise IndexError("the bins changed while they grew")
        self.size += opened
        self.emptied += opened
        row: Index
        for k in range(opened - 1, -1, -1):
            place: Index = count_below(cells, unmoved, ascending[k])
            for row in range(5):
                start: Pointer = cells + row * stride + place
                memmove(start + k + 1, start, (unmoved - place) * 8)
                start[k] = 0.0
            cells[place + k] = ascending[k]
            unmoved = place
        self.check_packing()

    @cython.cfunc
    def remove(self, x: float, weight: float) -> None:
        self.changed()
        i: Index = self.find(x)
        if i < 0 or self.table[COUNT, i] == 0.0:
            self.flush()
            i = self.find(x)
        if i < 0 or self.table[COUNT, i] == 0.0:
            if self.width == 0.0 or self.size == self.emptied:
                raise ValueError("cannot revert a reading that was not learned")
            # Its cell was split or fused before anything was reverted.
            i = self.nearest_cell(x)
            x = self.table[ANCHOR, i] + self.table[OFFSET, i]
        before: float = self.table[WEIGHT, i]
        if self.table[COUNT, i] <= 1.0:
            self.table[OFFSET, i] = self.table[WEIGHT, i] = 0.0
            self.table[TIED, i] = self.table[COUNT, i] = 0.0
            self.emptied += 1
            if self.emptied > 8 + self.size // 4:
                self.fuse(0.0)
            return
        after: float = max(before - weight, 1e-17 * before)
        offset: float = self.table[OFFSET, i]
        offset -= (x - self.table[ANCHOR, i] - offset) * (weight / after)
        reach: float = 8.0 * self.width_at(x)
        self.table[OFFSET, i] = min(max(offset, -reach), reach)
        self.table[WEIGHT, i] = after
        self.table[TIED, i] *= after / before
        self.table[COUNT, i] -= 1.0

    @cython.cfunc
    def displace(self, x: float, moment: float) -> None:
        """Move the mean of x's cell, as moving a reading there by moment / weight would."""
        i: Index = self.find(x)
        if i < 0 or self.table[COUNT, i] == 0.0:
            self.flush()
            i = self.find(x)
        if i >= 0 and self.table[WEIGHT, i] > 0.0:
            self.table[OFFSET, i] += moment / self.table[WEIGHT, i]

    @cython.cfunc
    def fuse(self, lightest: float) -> None:
        """Drop cells no heavier than `lightest`, and join those that the grid now puts together."""
        self.changed()
        cells: Pointer = self.row(ANCHOR)
        stride: Index = self.table.shape[1]
        kept: Index = 0
        last_edge: float = INFINITY
        width: float = self.width
        per_width: float = self.per_width
        plain: Flag = self.zones is None
        i: Index
        row: Index
        for i in range(self.size):
            if cells[WEIGHT * stride + i] <= lightest:
                continue
            edge: float = _edge(cells[i], width, per_width) if plain else self.edge(cells[i])
            if edge == last_edge and kept > 0:
                join(cells + (kept - 1), cells + i, stride)
                continue
            for row in range(5):
                cells[row * stride + kept] = cells[row * stride + i]
            kept += 1
            last_edge = edge
        self.size = kept
        self.emptied = 0
        self.check_packing()

    @cython.cfunc
    def check_packing(self) -> None:
        anchors: Pointer = self.row(ANCHOR)
        low: Index = self.size // 4
        high: Index = self.size - 1 - low
        self.packed = low > 0 and (anchors[high] - anchors[low]) * self.per_width < high - low + 1

    @cython.cfunc
    def cells(self) -> Any:
        """The table of occupied cells, as an array that shares its memory."""
        self.flush()
        if self.emptied:
            self.fuse(0.0)
        return self.table.base[:, : self.size]

    @cython.cfunc
    def assign(self, cells: Any, width: float) -> None:
        """Hold a copy of these cells, which ascend, on a grid of this width."""
        self.hold(cells)
        self.set_width(width)
        self.fuse(0.0)

    @cython.cfunc
    def assign_zoned(self, cells: Any, zones: Zones, middle: float) -> None:
        self.hold(cells)
        self.set_zones(zones, middle)
        self.fuse(0.0)

    @cython.cfunc
    def hold(self, cells: Any) -> None:
        self.table = widened(cells, cells.shape[1] + 10)
        self.size, self.waiting = cells.shape[1], 0

    @cython.cfunc
    def zoning(self) -> Zones:
        return Zones([-INFINITY], [self.width]) if self.zones is None else self.zones

    @cython.cfunc
    def absorb(self, other: Sample, factor: float) -> None:
        theirs = cython.cast(Bins, other, typecheck=True).cells()
        if factor != 1.0:
            theirs = theirs * np.array([[1.0], [1.0], [factor], [factor], [1.0]])
        mine: Matrix = np.ascontiguousarray(self.cells())
        others: Matrix = np.ascontiguousarray(theirs)
        merged: Matrix = np.zeros((5, mine.shape[1] + others.shape[1] + 10))
        i: Index = 0
        j: Index = 0
        row: Index
        while i < mine.shape[1] or j < others.shape[1]:
            own: Flag = j == others.shape[1] or (i < mine.shape[1] and mine[0, i] <= others[0, j])
            for row in range(5):
                merged[row, i + j] = mine[row, i] if own else others[row, j]
            i, j = i + own, j + (not own)
        self.table, self.size = merged, i + j
        partner: Bins = cython.cast(Bins, other)
        if self.zones is None and partner.zones is None:
            self.set_width(max(self.width, other.width))
        elif self.size:
            self.set_zones(self.zoning().coarsest_with(partner.zoning()), merged[0, self.size // 2])
        self.fuse(0.0)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.cells()[WEIGHT : TIED + 1] *= factor
        self.fuse(0.0)

    @cython.cfunc
    def wipe(self) -> None:
        self.size = self.emptied = self.waiting = 0
        self.changed()

    @cython.cfunc
    def distinct(self) -> Index:
        self.flush()
        return self.size - self.emptied

    @cython.cfunc
    def heaviest(self) -> float:
        """The greatest untied weight of any cell, plus the greatest tied one outside the pins."""
        self.flush()
        weights: Pointer = self.row(WEIGHT)
        tied: Pointer = self.row(TIED)
        most: float = 0.0
        most_tied: float = 0.0
        i: Index
        for i in range(self.size):
            most = max(most, weights[i] - tied[i])
            if tied[i] > most_tied and self.width_at(self.table[ANCHOR, i]):
                most_tied = tied[i]
        return most + most_tied

    @cython.cfunc
    def finest(self) -> float:
        """The width of the narrowest cells that are not pinned."""
        widths = np.asarray(self.zones.table)[1] if self.zones is not None else None
        return self.width if widths is None else widths[widths > 0].min(initial=self.width)

    @cython.cfunc
    def expect(self, queries: Index) -> None:
        self.asked += queries
        if self.asked > 16 and not self.summed and self.distinct():
            running: Vector = np.zeros(self.size + 1)
            weights: Pointer = self.row(WEIGHT)
            total: float = 0.0
            i: Index
            for i in range(min(self.size, running.shape[0] - 1)):
                total += weights[i]
                running[i + 1] = total
            self.running, self.summed = running, True

    @cython.cfunc
    @cython.inline
    def changed(self) -> None:
        self.summed, self.asked = False, 0

    @cython.cfunc
    def nearest_cell(self, x: float) -> Index:
        self.flush()
        above: Index = self.below(x)
        below: Index = above - 1
        while below >= 0 and self.table[COUNT, below] == 0.0:
            below -= 1
        while above < self.size and self.table[COUNT, above] == 0.0:
            above += 1
        if below < 0 or above == self.size:
            return above if below < 0 else below
        return below if self.distance(below, x) <= self.distance(above, x) else above

    @cython.cfunc
    @cython.inline
    def distance(self, i: Index, x: float) -> float:
        return fabs(self.table[ANCHOR, i] - x + self.table[OFFSET, i])

    @cython.cfunc
    def nearest(self, x: float) -> float:
        return self.distance(self.nearest_cell(x), x)

    @cython.cfunc
    def weight_between(self, low: float, high: float) -> float:
        self.flush()
        start: Index = self.below(low) if low > -INFINITY else 0
        stop: Index = self.below(high)
        # A difference of running sums would lose a few light weights.
        if self.summed and stop - start > 16:
            return self.running[stop] - self.running[start]
        return add_up(self.row(WEIGHT) + start, stop - start)

    @cython.cfunc
    def gather(self, low: float, high: float, x: float, scale: float, into: Scratch) -> Index:
        if self.waiting:
            self.flush()
        start: Index = self.below(low)
        n: Index = max(self.below(high) - start, 0)
        if n > into.table.shape[1]:
            into.reserve(n)
        n = max(min(n, self.size - start), 0)
        anchors: Pointer = self.row(ANCHOR) + start
        offsets: Pointer = anchors + OFFSET * self.table.shape[1]
        weights: Pointer = anchors + WEIGHT * self.table.shape[1]
        distances: Pointer = cython.address(into.table[0, 0])
        copies: Pointer = cython.address(into.table[1, 0])
        i: Index
        for i in range(n):
            distances[i] = (anchors[i] - x + offsets[i]) * scale
        memcpy(copies, weights, n * 8)
        return n

    @cython.cfunc
    def value_at(self, weight: float) -> float:
        self.flush()
        i: Index = 0
        if self.summed:
            i = count_below(cython.address(self.running[1]), self.running.shape[0] - 1, weight)
        else:
            while i < self.size and self.table[WEIGHT, i] < weight:
                weight -= self.table[WEIGHT, i]
                i += 1
        i = min(i, self.size - 1)
        if self.table[COUNT, i] == 0.0:
            i = self.nearest_cell(self.table[ANCHOR, i])
        return self.table[ANCHOR, i] + self.table[OFFSET, i]

    @cython.cfunc
    def values_at(self, weights: Pointer, n: Index) -> None:
        if not self.summed or self.emptied or self.running.shape[0] != self.size + 1:
            Sample.values_at(self, weights, n)
            return
        count_each_below(cython.address(self.running[1]), self.size - 1, weights, n)
        anchors: Pointer = self.row(ANCHOR)
        offsets: Pointer = self.row(OFFSET)
        i: Index
        for i in range(n):
            cell: Index = cython.cast(cython.Py_ssize_t, weights[i])
            weights[i] = anchors[cell] + offsets[cell]

    @cython.cfunc
    def points(self, unit: float) -> Points:
        points: Points = Points(self.distinct(), unit, self.width)
        cells: Pointer = self.row(ANCHOR)
        stride: Index = self.table.shape[1]
        out: Pointer = cython.address(points.table[0, 0])
        room: Index = points.table.shape[1]
        grain: float = self.width
        total: float = 0.0
        n: Index = 0
        i: Index
        for i in range(self.size):
            count: float = cells[COUNT * stride + i]
            if count > 0.0 and n < room:
                weight: float = cells[WEIGHT * stride + i]
                width: float = grain
                if not self.plain_low <= cells[i] < self.plain_high:
                    width = self.width_at(cells[i])
                out[n], out[room + n] = cells[i] + cells[OFFSET * stride + i], weight
                # A cell of width 0 holds one value, so all but one of its readings repeat.
                out[2 * room + n] = cells[TIED * stride + i] if width else weight - weight / count
                out[4 * room + n], out[5 * room + n] = width, cells[i]
                total += weight
                n += 1
        points.size, points.total = n, total
        return points


@cython.cfunc
@cython.exceptval(check=False)
def join(cell: Pointer, other: Pointer, stride: Index) -> None:
    """Add one column of a table of cells into another."""
    weight: float = cell[WEIGHT * stride] + other[WEIGHT * stride]
    apart: float = other[ANCHOR] - cell[ANCHOR] + other[OFFSET * stride] - cell[OFFSET * stride]
    cell[OFFSET * stride] += apart * (other[WEIGHT * stride] / weight)
    cell[WEIGHT * stride] = weight
    cell[TIED * stride] += other[TIED * stride]
    cell[COUNT * stride] += other[COUNT * stride]


@cython.cfunc
def exact_bins(values: Any, weights: Any, counts: Any) -> Bins:
    """Bins of width 0 from ascending values, which may repeat. None means all ones."""
    ascending: Input = np.ascontiguousarray(values)
    n: Index = ascending.shape[0]
    each: Input = np.ones(1) if weights is None else np.ascontiguousarray(weights)
    several: Input = np.ones(1) if counts is None else np.ascontiguousarray(counts)
    distinct: Index = n > 0
    i: Index
    for i in range(1, n):
        distinct += ascending[i] != ascending[i - 1]
    table: Matrix = np.zeros((5, distinct + 1))
    cell: Index = -1
    weight: float = 0.0
    count: float = 0.0
    for i in range(n):
        if i == 0 or ascending[i] != ascending[i - 1]:
            cell += 1
            table[ANCHOR, cell] = ascending[i]
            weight = count = 0.0
        weight += 1.0 if weights is None else each[i]
        count += 1.0 if counts is None else several[i]
        table[WEIGHT, cell], table[COUNT, cell] = weight, count
    bins: Bins = Bins(0.0)
    bins.table, bins.size = table, distinct
    return bins
