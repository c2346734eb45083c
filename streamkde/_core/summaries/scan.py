"""The one distance scan, from a query to the rows."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy, memset

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.vectors import Scratch, add_up, decay_within_range, least, least_by_lane
from streamkde._core.maths.kernels import Kernel
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.tree import Tree

# A cost that still ranks, for distances whose squares overflow.
FARTHEST = cython.declare(cython.double, 1e300)
# Past this, exponentials times weights become subnormal and slow.
DEEPEST = cython.declare(cython.double, 600.0)


@cython.final
@cython.cclass
class Scan:
    """Costs of rows: the sum over the chosen features of each scaled difference, or its square.

    With a `product` kernel the cost is instead minus the product of its values. Empty slots cost
    infinity.
    """

    size: Index
    columns: IntVector
    point: Vector
    factors: Vector
    absolute: Flag
    has_offsets: Flag  # each slot's cost starts from its place in `offsets`
    product: Kernel | None
    remote: Flag  # costs may overflow

    rows: Rows
    tree: Tree | None
    found: Index
    copied: Flag  # weights and classes are in `work`
    work: Scratch  # costs; weights and classes, if a tree chose the rows; the heap; offsets

    def __init__(self, features: Index) -> None:
        self.columns = np.zeros(features, np.intc)
        self.point = np.zeros(features)
        self.factors = np.zeros(features)
        self.work = Scratch(6)

    @cython.cfunc
    def add_feature(self, column: Index, x: float, factor: float, extent: float) -> None:
        """`extent` bounds the size of the feature's stored values."""
        self.columns[self.size] = column
        self.point[self.size] = x
        self.factors[self.size] = factor
        self.remote = (self.remote and self.size > 0) or not (fabs(x) + extent) * factor < 1e140
        self.size += 1

    @cython.cfunc
    def move_to(self, block: Matrix, row: Index) -> None:
        """Keep the features and their factors, and take the point from a column of a block."""
        k: Index
        for k in range(self.size):
            self.point[k] = block[self.columns[k], row]
            self.remote |= not fabs(self.point[k]) * self.factors[k] < 1e139

    @cython.cfunc
    @cython.inline
    def costs(self) -> Pointer:
        return self.work.row(0, self.found)

    @cython.cfunc
    def line(self, line: Index) -> Pointer:
        """The weights (0) or the classes (1) of the rows found."""
        if self.copied:
            return self.work.row(line + 1, self.found)
        if self.found > self.rows.size:
            raise IndexError("the rows changed while they were read")
        return self.rows.line(line)

    @cython.cfunc
    def offsets(self) -> Pointer:
        """Costs to add, by slot and from 0. No tree knows of them, so every row is read."""
        if not self.has_offsets:
            self.tree, self.has_offsets = None, True
            self.begin()
            memset(self.work.row(5, self.rows.size), 0, 8 * self.rows.size)
        return self.work.row(5, self.rows.size)

    @cython.cfunc
    def run(self, limit: float) -> None:
        """Find at least the rows that cost up to `limit`."""
        self.begin()
        tree: Tree | None = self.tree
        if tree is None:
            self.measure(self.rows, 0, self.rows.size)
        else:
            waiting: Index = self.descend(tree, 1, 0, tree.indexed, limit * (1.0 + 1e-8), 0)
            self.measure(tree.rows, waiting, tree.rows.size)

    @cython.cfunc
    def begin(self) -> None:
        self.found = 0
        self.copied = self.tree is not None
        n: Index = self.rows.size if self.tree is None else self.tree.rows.size
        self.work.reserve(n + 2)

    @cython.cfunc
    def box_costs(self, tree: Tree, node: Index, out: Pointer) -> None:
        """The least that a row can cost in each half of a node."""
        costs = cython.declare(cython.double[2])
        gaps = cython.declare(cython.double[2])
        costs[0] = costs[1] = 0.0
        half: Index
        k: Index
        for k in range(self.size):
            box: Pointer = cython.address(tree.boxes[node, 4 * self.columns[k]])
            x: float = self.point[k]
            factor: float = self.factors[k]
            for half in range(2):
                gaps[half] = (min(box[2 + half], max(box[half], x)) - x) * factor
            if self.product is not None:
                for half in range(2):
                    costs[half] = max(costs[half], fabs(gaps[half]))
            elif self.absolute:
                for half in range(2):
                    costs[half] += fabs(gaps[half])
            else:
                for half in range(2):
                    costs[half] += gaps[half] * gaps[half]
        for half in range(2):
            out[half] = min(costs[half], FARTHEST)

    @cython.cfunc
    def descend(
        self, tree: Tree, node: Index, start: Index, stop: Index, limit: float, waiting: Index
    ) -> Index:
        """Slots from `waiting` on are measured together, once a box is passed over.

        Return the first of those that still wait.
        """
        if stop - start <= 2 * tree.leaf:
            return waiting
        costs = cython.declare(cython.double[2])
        ends = cython.declare(cython.Py_ssize_t[3])
        ends[0], ends[1], ends[2] = start, (start + stop) >> 1, stop
        self.box_costs(tree, node, costs)
        half: Index
        for half in range(2):
            start, stop = ends[half], ends[half + 1]
            if costs[half] > limit:
                self.measure(tree.rows, waiting, start)
                waiting = stop
            else:
                waiting = self.descend(tree, 2 * node + half, start, stop, limit, waiting)
        return waiting

    @cython.cfunc
    def limit_holding(self, weight: float, group: Index) -> float:
        """A cost within which there is surely this weight, of one class or (-1) of any."""
        tree: Tree | None = self.tree
        costs = cython.declare(cython.double[2])
        wanted: Index = 0 if tree is None else 2 * tree.leaf
        while tree is not None and wanted < tree.indexed:
            node: Index = 1
            start: Index = 0
            stop: Index = tree.indexed
            while stop - start > wanted:
                self.box_costs(tree, node, costs)
                if costs[0] <= costs[1]:
                    node, stop = 2 * node, (start + stop) // 2
                else:
                    node, start = 2 * node + 1, (start + stop) // 2
            self.begin()
            self.measure(tree.rows, start, stop)
            # Twice the weight, or the bound would be the far side of the box.
            if self.cost_holding(2.0 * weight, group) < INFINITY:
                return self.cost_holding(weight, group)
            wanted *= 4
        return INFINITY

    @cython.cfunc
    def measure(self, rows: Rows, start: Index, stop: Index) -> None:
        """Append the costs of a run of slots, in stretches that stay in the cache."""
        if stop > rows.size:
            raise IndexError("the rows changed while they were read")
        while start < stop:
            n: Index = min(stop - start, 1024)
            costs: Pointer = self.work.row(0, self.found + n) + self.found
            weights: Pointer = rows.line(0) + start
            if self.product is not None:
                self.multiply(self.product, rows, start, n, costs)
            else:
                self.accumulate(rows, start, n, costs)
            if self.tree is not None:
                memcpy(self.work.row(1, self.found + n) + self.found, weights, 8 * n)
                memcpy(self.work.row(2, self.found + n) + self.found, rows.line(1) + start, 8 * n)
            self.found += n
            start += n

    @cython.cfunc
    def accumulate(self, rows: Rows, start: Index, n: Index, costs: Pointer) -> None:
        weights: Pointer = cython.address(rows.table[0, start + n - 1]) + (1 - n)
        i: Index
        k: Index
        if self.tree is not None:
            for i in range(n):
                costs[i] = 0.0 if weights[i] > 0.0 else INFINITY
        elif self.has_offsets:
            memcpy(costs, self.work.row(5, start + n) + start, 8 * n)
        else:
            memset(costs, 0, 8 * n)
        # Several features a pass spare the traffic to the costs.
        for k in range(0, self.size - 1, 2):
            a: Pointer = cython.address(rows.table[self.columns[k] + 2, start])
            b: Pointer = cython.address(rows.table[self.columns[k + 1] + 2, start])
            x: float = self.point[k]
            y: float = self.point[k + 1]
            p: float = self.factors[k]
            q: float = self.factors[k + 1]
            if self.absolute:
                for i in range(n):
                    costs[i] += fabs(a[i] - x) * p + fabs(b[i] - y) * q
            else:
                for i in range(n):
                    costs[i] += ((a[i] - x) * p) ** 2 + ((b[i] - y) * q) ** 2
        if self.size % 2:
            a = cython.address(rows.table[self.columns[self.size - 1] + 2, start])
            x, p = self.point[self.size - 1], self.factors[self.size - 1]
            if self.absolute:
                for i in range(n):
                    costs[i] += fabs(a[i] - x) * p
            else:
                for i in range(n):
                    costs[i] += ((a[i] - x) * p) ** 2
        if self.remote or (self.tree is None and len(rows.vacant) > 16):
            for i in range(n):
                costs[i] = min(costs[i], FARTHEST) if weights[i] > 0.0 else INFINITY
        elif self.tree is None:
            for slot in rows.vacant:
                i = slot
                if start <= i < start + n:
                    costs[i - start] = INFINITY

    @cython.cfunc
    def multiply(self, kernel: Kernel, rows: Rows, start: Index, n: Index, costs: Pointer) -> None:
        heights: Pointer = self.work.row(3, n)
        weights: Pointer = rows.line(0) + start
        i: Index
        k: Index
        for i in range(n):
            costs[i] = -1.0 if weights[i] > 0.0 else 0.0
        for k in range(self.size):
            values: Pointer = rows.line(self.columns[k] + 2) + start
            x: float = self.point[k]
            factor: float = self.factors[k] * (1.0 - 1e-12 * kernel.has_edge)
            for i in range(n):
                heights[i] = (values[i] - x) * factor
            kernel.shape(heights, n, 0.0)
            for i in range(n):
                costs[i] *= heights[i]

    @cython.cfunc
    def shortlist(self, weight: float, rows: Index) -> None:
        """Keep few rows, but all that can matter within this weight of about so many rows."""
        n: Index = self.found
        if not 0 < rows <= 12 or n < 64 or self.copied:
            return
        costs: Pointer = self.costs()
        lanes = cython.declare(cython.double[16])
        ranks = cython.declare(cython.double[16])
        least_by_lane(costs, n, lanes)
        memset(ranks, 0, 128)
        # So many lanes each have a row within the bound.
        bound: float = INFINITY
        lane: Index
        i: Index
        for lane in range(16):
            for i in range(16):
                ranks[i] += 1.0 if lanes[lane] <= lanes[i] else 0.0
        for lane in range(16):
            bound = min(bound, lanes[lane] + (0.0 if ranks[lane] >= rows else INFINITY))
        bound = min(bound * (1.0 + 1e-8), FARTHEST)
        weights: Pointer = self.line(0)
        classes: Pointer = self.line(1)
        kept_costs: Pointer = self.work.row(3, n)
        kept_weights: Pointer = self.work.row(1, n)
        kept_classes: Pointer = self.work.row(2, n)
        kept: Index = 0
        chosen = cython.declare(cython.int[17])
        n_chosen: Index = 0
        for lane in range(16):
            chosen[n_chosen] = lane
            n_chosen += lanes[lane] <= bound
        # Slots first, with no branch to mispredict, and then the few rows that they name.
        slots = cython.cast(cython.p_int, self.work.row(4, n))
        for lane in range(n_chosen):
            for i in range(chosen[lane], n, 16):
                slots[kept] = i
                kept += costs[i] <= bound
        for i in range(kept):
            slot: Index = slots[i]
            kept_costs[i], kept_weights[i], kept_classes[i] = (
                costs[slot],
                weights[slot],
                classes[slot],
            )
        if add_up(kept_weights, kept) >= weight:
            memcpy(costs, kept_costs, 8 * kept)
            self.found, self.copied = kept, True

    @cython.cfunc
    def cost_holding(self, weight: float, group: Index) -> float:
        """The least cost within which the rows found have this weight, or infinity."""
        n: Index = self.found
        costs: Pointer = self.costs()
        weights: Pointer = self.line(0)
        groups: Pointer = self.line(1)
        # A heap, dearest first, of the cheapest rows that are just enough.
        heap: Pointer = self.work.row(3, n + 2)
        held: Pointer = self.work.row(4, n + 2)
        size: Index = 0
        short: float = weight * (1.0 - 1e-12)
        limit: float = INFINITY
        i: Index
        for i in range(n):
            if not costs[i] < limit or (group >= 0 and groups[i] != group):
                continue
            size += 1
            place: Index = size
            while place > 1 and heap[place >> 1] < costs[i]:
                heap[place], held[place] = heap[place >> 1], held[place >> 1]
                place >>= 1
            heap[place], held[place] = costs[i], weights[i]
            short -= weights[i]
            while size > 1 and short + held[1] <= 0.0:
                short += held[1]
                size -= 1
                place = 1
                while 2 * place <= size:
                    child: Index = 2 * place
                    child += child < size and heap[child + 1] > heap[child]
                    if heap[child] <= heap[size + 1]:
                        break
                    heap[place], held[place] = heap[child], held[child]
                    place = child
                heap[place], held[place] = heap[size + 1], held[size + 1]
            if short <= 0.0:
                limit = heap[1]
        return limit

    @cython.cfunc
    def decay_costs(self, rate: float) -> float:
        """Replace each cost c with exp(-rate (c - least)), and return rate times the least."""
        n: Index = self.found
        costs: Pointer = self.costs()
        nearest: float = least(costs, n)
        i: Index
        deepest: float = DEEPEST
        for i in range(n):
            costs[i] = min(deepest, (costs[i] - nearest) * rate)
        decay_within_range(costs, n, 1, 0.0)
        return nearest * rate

    @cython.cfunc
    def weight_up_to(self, cost: float, group: Index) -> float:
        costs: Pointer = self.costs()
        weights: Pointer = self.line(0)
        classes: Pointer = self.line(1)
        weight: float = 0.0
        i: Index
        for i in range(self.found):
            if costs[i] <= cost and classes[i] == group:
                weight += weights[i]
        return weight
