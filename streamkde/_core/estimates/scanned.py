"""Stored rows as queries read them: with their gaps filled, by a scan or through a tree."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, log

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.estimates.stored import StoredRows
from streamkde._core.summaries.lending import Lending
from streamkde._core.summaries.moments import Moments
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.scan import Scan
from streamkde._core.summaries.tree import Tree

# Below this size, or with more features, a scan of every row beats a tree.
FEWEST_FOR_TREE = cython.declare(cython.Py_ssize_t, 4096)
MOST_TREE_FEATURES = cython.declare(cython.Py_ssize_t, 6)
# Rare columns may be thousands, so each is copied only when a query needs it.
UNCOPIED = cython.declare(cython.double, -2.0)
UNFILLED = cython.declare(cython.double, -1.0)


@cython.cclass
class ScannedRows(StoredRows):
    scan: Scan
    filled: Rows | None
    shown_by: Vector  # how many classes have each column of `filled`, once it is filled
    tree: Tree | None
    full_scans: Index

    _transient = "scan filled shown_by tree full_scans"

    @cython.cfunc
    def suit_table(self) -> None:
        StoredRows.suit_table(self)
        self.scan = Scan(self.spreads.shape[0])
        self.shown_by = np.zeros(self.spreads.shape[0])

    @cython.cfunc
    def changed(self) -> None:
        StoredRows.changed(self)
        self.filled = None

    @cython.cfunc
    def moved(self) -> None:
        StoredRows.moved(self)
        self.tree = None

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        StoredRows.add(self, x, w, g)
        slot: Index = cython.cast(cython.Py_ssize_t, x)
        if self.tree is not None and not self.tree.add(self.searched(), slot):
            self.tree = None

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        StoredRows.remove(self, x, w, g)
        if self.tree is not None:
            self.tree.remove(cython.cast(cython.Py_ssize_t, x))

    @cython.cfunc
    def searched(self) -> Rows:
        """The rows that the tree indexes."""
        return self.rows

    @cython.cfunc
    def extent(self, column: Index) -> float:
        """A rough bound on the size of a feature's values."""
        moments: Moments = self.moments[column]
        return fabs(moments.mean) + (1.0 + moments.squares) / moments.shrink

    @cython.cfunc
    def lending(self) -> Lending:
        self.prepare()
        return Lending(self.spreads, self.moments[: len(self.names)], self.total)

    @cython.cfunc
    def fill(self, column: Index) -> Rows:
        """A copy of the rows in which this column, at least, has no gaps."""
        if self.filled is None:
            lending: Lending = self.lending()
            self.filled = lending.filled(self.rows, len(self.labels))
            self.shown_by[:] = UNCOPIED
            for line in lending.common:
                self.shown_by[line - 2] = UNFILLED
        filled: Rows = self.filled
        if self.shown_by[column] == UNCOPIED:
            filled.copy_line(self.rows, column + 2)
        if self.shown_by[column] < 0.0:
            self.shown_by[column] = filled.fill(column + 2, len(self.labels))
        return filled

    @cython.cfunc
    def complete_rows(self) -> Rows:
        """With no gaps in any feature that is remembered."""
        self.prepare()
        rows: Rows = self.rows
        j: Index
        for j in range(len(self.names)):
            if 0 < self.readings_of(j) < self.count:
                rows = self.fill(j)
        return rows

    def whole_rows(self) -> tuple[Any, Any]:
        """The weights, and a line for each feature, with gaps filled."""
        table = self.complete_rows().array()
        table = table[:, table[0] > 0] if self.rows.vacant else table
        return table[0], table[2 : 2 + len(self.names)]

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
        shown = [j for j in range(len(self.names)) if self.readings_of(j)]
        rows: Rows = self.complete_rows()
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
