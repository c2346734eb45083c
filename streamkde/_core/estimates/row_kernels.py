"""A sum of kernels over stored rows."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, log, sqrt

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import dot
from streamkde._core.estimates.condensed import CondensedRows
from streamkde._core.maths.kernels import Kernel, Laplace, Normal, log_ball_volume
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.scan import Scan


def triangular_root(lines: Any) -> Any:
    """The lower triangle L with L L' = lines lines', found without squaring them."""
    root = np.transpose(np.linalg.qr(lines.T, "r"))
    return root * np.where(np.diag(root) < 0, -1.0, 1.0)


@cython.cclass
class RowKernels(CondensedRows):
    """`unit_length` is the bandwidth along each feature."""

    kernel: Kernel
    spherical: Flag
    log_masses: dict[int, float]

    _transient = "log_masses"

    def __init__(self, scaled: Flag, kernel: Kernel, spherical: Flag) -> None:
        super().__init__(scaled)
        self.kernel = kernel
        self.spherical = spherical and not isinstance(kernel, Normal)

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.log_masses = {}

    @cython.cfunc
    def log_mass(self, dimensions: Index) -> float:
        """The integral of the kernel, taken with a peak of 1."""
        if not self.spherical or dimensions == 0:
            return -dimensions * log(self.kernel.peak)
        if dimensions not in self.log_masses:
            radial: float = self.kernel.log_radial_mass(dimensions)
            self.log_masses[dimensions] = log_ball_volume(dimensions) + radial
        return self.log_masses[dimensions]

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        scan: Scan = self.aim()
        self.sum_kernels(scan, self.log_unit_volume(scan), guarded)

    @cython.cfunc
    def cells_a_bandwidth(self) -> float:
        return 1.0 if type(self.kernel) is Normal else 0.25 * self.kernel.cells

    @cython.cfunc
    def kernel_shape(self) -> Any:
        return self.kernel_matrix()

    def kernel_matrix(self) -> Any:
        """H, with a line for each feature."""
        self.prepare()
        return np.diag([self.unit_length(j) for j in range(len(self.names))])

    @cython.cfunc
    def leans(self) -> Flag:
        return False

    def kernel_root(self, columns: Any) -> Any:
        """The triangular H of these features alone, in this order."""
        self.prepare()
        if self.leans():
            return triangular_root(self.kernel_matrix()[columns])
        root = np.zeros((len(columns), len(columns)))
        for k, column in enumerate(columns):
            root[k, k] = self.unit_length(column)
        return root

    @cython.cfunc
    def sum_through(self, scan: Scan, matrix: Any, guarded: Flag) -> None:
        """Transform the scan's features, whichever they are, by their own block of H H'."""
        columns = np.asarray(scan.columns)[: scan.size].copy()
        matrix = matrix[columns]
        if scan.size < matrix.shape[1]:
            matrix = triangular_root(matrix)
        table = scan.rows.array()
        with np.errstate(all="ignore"):
            gaps = table[columns + 2] - np.asarray(scan.point)[: scan.size, None]
            images = np.linalg.inv(matrix) @ gaps
        # An image past the range of a double is only very far.
        table = np.concatenate([table[:2], np.fmax(np.fmin(images, 1e307), -1e307)])
        scan.size, scan.rows, scan.tree = 0, Rows(np.ascontiguousarray(table), table.shape[1]), None
        k: Index
        for k in range(len(columns)):
            scan.add_feature(k, 0.0, 1.0, INFINITY)
        self.sum_kernels(scan, np.linalg.slogdet(matrix)[1], guarded)

    @cython.cfunc
    def sum_kernels(self, scan: Scan, log_volume: float, guarded: Flag) -> None:
        log_scale: float = -log_volume - self.log_mass(scan.size)
        if self.kernel.compact:
            self.scan_compact(scan)
        else:
            log_scale -= self.scan_tails(scan)
        groups: Index = len(self.labels)
        heights: Pointer = scan.costs()
        weights: Pointer = scan.line(0)
        classes: Pointer = scan.line(1)
        i: Index
        for i in range(groups):
            self.evidence[i] = 0.0
        if groups == 1:
            self.evidence[0] = dot(heights, weights, scan.found)
        else:
            for i in range(scan.found):
                self.evidence[cython.cast(cython.Py_ssize_t, classes[i])] += heights[i] * weights[i]
        self.finish_sums(scan, log_scale, guarded)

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
    def scan_compact(self, scan: Scan) -> None:
        """Leave each row's kernel value, over its peak, as its cost."""
        scan.product = None if self.spherical else self.kernel
        scan.run(1.0)
        costs: Pointer = scan.costs()
        i: Index
        if not self.spherical:
            for i in range(scan.found):
                costs[i] = max(-costs[i], 0.0)
        elif self.kernel.has_edge:
            for i in range(scan.found):
                costs[i] = 1.0 if costs[i] <= 1.0 + 1e-12 else 0.0
        else:
            for i in range(scan.found):
                costs[i] = sqrt(min(costs[i], 4.0))
            self.kernel.shape(costs, scan.found, 0.0)

    @cython.cfunc
    def scan_tails(self, scan: Scan) -> float:
        """The same, over the largest value, and return minus the logarithm of that."""
        gaussian: Flag = type(self.kernel) is Normal
        scan.absolute = type(self.kernel) is Laplace and not self.spherical
        if not (gaussian or scan.absolute or self.spherical):
            raise NotImplementedError("this kernel has no product form")
        limit: float = INFINITY
        if scan.tree is not None:
            # All the rows beyond this weigh less than 1e-10 of the sum.
            depth: float = 23.0 + log(self.total / self.unit())
            limit = scan.limit_holding(self.unit(), -1)
            if self.spherical:
                limit = (sqrt(limit) + depth) ** 2
            else:
                limit += depth * (1 + gaussian)
        scan.run(limit)
        if self.spherical:
            costs: Pointer = scan.costs()
            i: Index
            for i in range(scan.found):
                costs[i] = sqrt(costs[i])
        return scan.decay_costs(0.5 if gaussian else 1.0)

    @cython.cfunc
    def cdf(self) -> float:
        scan: Scan = self.aim()
        if self.spherical and scan.size > 1:
            raise NotImplementedError("a spherical kernel has no cdf of several features")
        total: float = 0.0
        i: Index
        k: Index
        for i in range(scan.rows.size):
            share: float = scan.rows.table[0, i]
            for k in range(scan.size if share > 0.0 else 0):
                value: float = scan.rows.table[scan.columns[k] + 2, i]
                u: float = (value - scan.point[k]) * scan.factors[k]
                share *= self.kernel.tail(u) if u > 0.0 else 1.0 - self.kernel.tail(fabs(u))
            total += share
        return min(total / self.total, 1.0)

    @cython.cfunc
    def draw_offsets(self, rng: RandomNumbers, dimensions: Index) -> list[float]:
        """A draw from the kernel with bandwidth 1."""
        if not self.spherical:
            return [self.kernel.draw(rng) for _ in range(dimensions)]
        direction = np.array([rng.normal() for _ in range(dimensions)])
        radius: float = self.kernel.draw_radius(rng, dimensions)
        return list((direction * (radius / sqrt(direction @ direction))).tolist())

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        drawn = self.pick(rng)
        for name, offset in zip(drawn, self.draw_offsets(rng, len(drawn)), strict=True):
            drawn[name] += offset * self.unit_length(self.columns[name])
        return drawn

    @cython.cfunc
    def draw_through(self, rng: RandomNumbers, matrix: Any) -> dict[Any, Any]:
        drawn = self.pick(rng)
        offsets = matrix @ self.draw_offsets(rng, len(self.names))
        return {name: x + float(offsets[self.columns[name]]) for name, x in drawn.items()}

    def share_within(self, x: Any) -> float:
        """The share of the weight within a distance of 1 from a row."""
        self.read(x, False)
        if self.count == 0:
            return 0.0
        scan: Scan = self.aim()
        self.scan_compact(scan)
        return dot(scan.costs(), scan.line(0), scan.found) / self.total
