"""A query's few nearest rows, by one descent of the tree."""

from __future__ import annotations

from typing import Annotated

import cython

from streamkde._core.base.c_types import Index, Pointer
from streamkde._core.base.vectors import add_up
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
            self.close_in(scan, tree, 1, 0, tree.indexed)
            self.sift(scan, tree.rows, tree.indexed, tree.rows.size)
            scan.found = self.keep_within(
                scan, 0, scan.costs(), scan.line(0), scan.line(1), scan.found
            )
            if add_up(scan.line(0), scan.found) >= weight:
                return
            rows *= 2
        scan.run(scan.limit_holding(weight, -1))
        scan.shortlist(weight, rows)

    @cython.cfunc
    @cython.inline
    def bound(self) -> float:
        return self.least[self.ranks - 1] * (1.0 + 1e-8)

    @cython.cfunc
    def close_in(self, scan: Scan, tree: Tree, node: Index, start: Index, stop: Index) -> None:
        """Sift the nearer half first, so that the other can mostly be passed over."""
        if stop - start <= tree.leaf:
            self.sift(scan, tree.rows, start, stop)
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
            self.close_in(scan, tree, 2 * node + half, ends[half], ends[half + 1])

    @cython.cfunc
    def sift(self, scan: Scan, rows: Rows, start: Index, stop: Index) -> None:
        """Append those of a run of slots that may be among the nearest, and tighten the bound."""
        n: Index = stop - start
        if n == 0:
            return
        if stop > rows.size:
            raise IndexError("the rows changed while they were read")
        offered: Pointer = scan.work.row(3, n)
        scan.accumulate(rows, start, n, offered)
        before: Index = scan.found
        if before == 0 and n >= self.ranks:
            self.guess_bound(offered, n)
        scan.found = self.keep_within(
            scan, before, offered, rows.line(0) + start, rows.line(1) + start, n
        )
        costs: Pointer = scan.costs()
        i: Index
        k: Index
        for i in range(before, scan.found):
            # Insertion in order, with no branch to mispredict.
            cost: float = costs[i]
            for k in range(self.ranks):
                held: float = self.least[k]
                self.least[k], cost = min(held, cost), max(cost, held)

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
    def keep_within(
        self, scan: Scan, found: Index, costs: Pointer, weights: Pointer, classes: Pointer, n: Index
    ) -> Index:
        """Put those of n rows that are within the bound after so many found, and count all."""
        lines: Pointer = scan.work.row(0, found + n) + found
        stride: Index = scan.work.table.shape[1]
        passed = cython.cast(cython.p_int, lines + 4 * stride)
        bound: float = self.bound()
        near: Index = 0
        i: Index
        for i in range(n):
            passed[near] = i
            near += costs[i] <= bound
        for i in range(near):
            lines[i], lines[stride + i] = costs[passed[i]], weights[passed[i]]
            lines[2 * stride + i] = classes[passed[i]]
        return found + near
