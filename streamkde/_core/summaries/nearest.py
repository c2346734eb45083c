"""A query's few nearest rows, by one descent of the tree."""

from __future__ import annotations

from typing import Annotated

import cython

from streamkde._core.base.c_types import Index, Pointer
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.scan import Scan
from streamkde._core.summaries.tree import Tree

# No row costs more, unless its slot is empty.
DEAREST = cython.declare(cython.double, 1e300)
# More neighbours than this cost too much to keep in order.
MOST_RANKED = cython.declare(cython.Py_ssize_t, 64)


@cython.final
@cython.cclass
class Nearest:
    least: Annotated[Pointer, 64]  # the least costs so far, ascending
    ranks: Index  # how many of them

    @cython.cfunc
    def find(self, scan: Scan, weight: float, rows: Index) -> None:
        """Find few rows, but all whose squares can matter within this weight of about so many."""
        tree: Tree | None = scan.tree
        while tree is not None and 0 < rows <= MOST_RANKED:
            scan.begin()
            self.ranks = rows
            i: Index
            for i in range(rows):
                self.least[i] = DEAREST
            work: Pointer = scan.work.row(0, tree.rows.size)
            self.close_in(scan, tree, work, 1, 0, tree.indexed)
            self.sift(scan, tree.rows, work, tree.indexed, tree.rows.size)
            if self.keep_nearest(scan, tree.rows, work) >= weight:
                return
            rows *= 2
        scan.run(scan.limit_holding(weight, -1))
        scan.shortlist(weight, rows)

    @cython.cfunc
    @cython.inline
    def bound(self) -> float:
        return self.least[self.ranks - 1] * (1.0 + 1e-8)

    @cython.cfunc
    def close_in(
        self, scan: Scan, tree: Tree, work: Pointer, node: Index, start: Index, stop: Index
    ) -> None:
        """Sift the nearer half first, so that the other can mostly be passed over."""
        if stop - start <= tree.leaf:
            self.sift(scan, tree.rows, work, start, stop)
            return
        costs = cython.declare(cython.double[2])
        scan.box_costs(tree, node, costs)
        ends = cython.declare(cython.Py_ssize_t[3])
        ends[0], ends[1], ends[2] = start, (start + stop) >> 1, stop
        nearer: Index = costs[1] < costs[0]
        k: Index
        for k in range(2):
            half: Index = nearer ^ k
            if costs[half] > self.bound():
                return
            self.close_in(scan, tree, work, 2 * node + half, ends[half], ends[half + 1])

    @cython.cfunc
    def sift(self, scan: Scan, rows: Rows, work: Pointer, start: Index, stop: Index) -> None:
        """Note the cost and slot of each row in a run that may be near, and tighten the bound."""
        n: Index = stop - start
        if n == 0:
            return
        if stop > rows.size:
            raise IndexError("the rows changed while they were read")
        stride: Index = scan.work.table.shape[1]
        offered: Pointer = work + 3 * stride
        scan.accumulate(rows, start, n, offered)
        before: Index = scan.found
        if before == 0 and n >= self.ranks:
            self.guess_bound(offered, n)
        slots = cython.cast(cython.p_int, work + 4 * stride)
        bound: float = self.bound()
        found: Index = before
        i: Index
        k: Index
        for i in range(n):
            slots[found] = start + i
            found += offered[i] <= bound
        for i in range(before, found):
            cost: float = offered[slots[i] - start]
            work[i] = cost
            # Insertion in order, with no branch to mispredict and no step that waits for another.
            below: float = 0.0
            for k in range(self.ranks):
                held: float = self.least[k]
                self.least[k], below = min(held, max(cost, below)), held
        scan.found = found

    @cython.cfunc
    def guess_bound(self, costs: Pointer, n: Index) -> None:
        """Deal the rows into so many hands: each has one within the dearest of their cheapest."""
        bound: float = 0.0
        start: Index
        i: Index
        for start in range(self.ranks):
            cheapest: float = DEAREST
            i = start
            while i < n:
                cheapest = min(cheapest, costs[i])
                i += self.ranks
            bound = max(bound, cheapest)
        for i in range(self.ranks):
            self.least[i] = bound

    @cython.cfunc
    def keep_nearest(self, scan: Scan, rows: Rows, work: Pointer) -> float:
        """Leave the scan with the rows that are within the last bound, and return their weight."""
        stride: Index = scan.work.table.shape[1]
        slots = cython.cast(cython.p_int, work + 4 * stride)
        bound: float = self.bound()
        kept: Index = 0
        i: Index
        for i in range(scan.found):
            cost: float = work[i]
            work[kept], slots[kept] = cost, slots[i]
            kept += cost <= bound
        weight: float = 0.0
        for i in range(kept):
            work[stride + i] = rows.table[0, slots[i]]
            work[2 * stride + i] = rows.table[1, slots[i]]
            weight += work[stride + i]
        scan.found = kept
        return weight
