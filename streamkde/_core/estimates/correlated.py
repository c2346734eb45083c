"""Gaussian kernels that lean as the features do."""

from __future__ import annotations

import math
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import M_PI, exp, fabs, log, log1p

from streamkde._core.base.c_types import Flag, Index, IntVector, Matrix, Pointer, Vector
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import widened
from streamkde._core.estimates.row_kernels import triangular_root
from streamkde._core.estimates.ruled_kernels import RuledKernels
from streamkde._core.estimates.scanned import ScannedRows
from streamkde._core.maths.kernels import Kernel
from streamkde._core.summaries.lending import Lending, whole_part
from streamkde._core.summaries.rows import Rows
from streamkde._core.summaries.scan import Scan

# Weaker correlations gain too little to pay for a second copy of the rows.
FAINTEST = 0.2
# The weight of the floor under the kernels, in rows: too little to show in a cdf or a draw.
FLOOR_ROWS = cython.declare(cython.double, 0.03)
MOST_RELATED = cython.declare(cython.Py_ssize_t, 64)


@cython.cclass
class CorrelatedKernels(RuledKernels):
    """Each feature is smoothed about its regression on those before it.

    The slopes are chosen on the schedule, and queries scan a copy of the rows less those
    regressions. That shear changes no volume, so the bandwidths can go on following the spreads.
    """

    related: IntVector  # the features that take part
    slopes: Matrix  # among them, below the diagonal
    centres: Vector  # of every feature
    unexplained: Vector  # the share of each one's spread that is left about its regression
    sheared: Rows | None
    sheared_filled: Rows | None  # the same of `filled`, for as long as that lasts
    known_inverse: Any  # of the shear

    _transient = "sheared sheared_filled known_inverse"

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel, False, "auto")
        self.unrelate()

    def export_chosen(self) -> State:
        relations = {
            "related": np.array(self.related, float),
            "slopes": np.array(self.slopes),
            "centres": np.array(self.centres),
            "unexplained": np.array(self.unexplained),
        }
        return super().export_chosen() | relations

    def restore_chosen(self, chosen: State) -> None:
        super().restore_chosen(chosen)
        if "related" in chosen:
            related = floats(chosen["related"], None)
            require(np.isin(related, np.arange(len(self.names))).all(), "a related feature")
            self.related, n = related.astype(np.intc), len(related)
            self.slopes, self.centres = (
                floats(chosen["slopes"], n, n),
                floats(chosen["centres"], None),
            )
            self.unexplained = floats(chosen["unexplained"], n)

    @cython.cfunc
    def unrelate(self) -> None:
        self.related, self.slopes = np.zeros(0, np.intc), np.zeros((0, 0))
        self.centres = self.unexplained = np.zeros(0)

    @cython.cfunc
    def changed(self) -> None:
        RuledKernels.changed(self)
        self.sheared_filled = None

    @cython.cfunc
    def lending(self) -> Lending:
        lending: Lending = RuledKernels.lending(self)
        lending.follow(self.related, self.slopes, self.unexplained)
        return lending

    @cython.cfunc
    def moved(self) -> None:
        RuledKernels.moved(self)
        self.sheared = self.known_inverse = None

    @cython.cfunc
    def rename(self, column: Index) -> None:
        RuledKernels.rename(self, column)
        self.unrelate()
        self.moved()

    @cython.cfunc
    def relate(self, sample: Any) -> None:
        if self.leans():
            self.moved()
        self.unrelate()
        n: Index = sample.shape[1]
        if n <= 16 or len(self.labels) != 1 or not 1 < len(self.names) <= MOST_RELATED:
            return
        middles = (n - np.isnan(sample).sum(axis=1)) // 2
        self.centres = np.sort(sample, axis=1)[np.arange(len(sample)), middles]
        ScannedRows.prepare(self)
        self.has_spreads = False
        spreads = np.array(self.spreads)[: len(self.names)]
        related, sample = whole_part(sample, np.flatnonzero(spreads > 0))
        n = sample.shape[1]
        if len(related) < 2:
            return
        centres = np.asarray(self.centres)[related]
        with np.errstate(all="ignore"):
            scores = (sample - centres[:, None]) / spreads[related, None]
            # Wild rows are drawn in along their own direction, which keeps them on a true line.
            scores /= np.maximum(np.abs(scores).max(axis=0) / 4.0, 1.0)
            scores -= scores.mean(axis=1, keepdims=True)
            products = scores @ scores.T
            sizes = np.sqrt(np.diag(products))
            correlations = np.nan_to_num(products / sizes / sizes[:, None])
        correlations *= self.trust_in_correlations(len(related), n)
        np.fill_diagonal(correlations, 1.0)
        explained = 1.0 - 1.0 / np.diag(np.linalg.inv(correlations))
        strong = explained > max(FAINTEST**2, (8.0 + len(related)) / n)
        if strong.sum() < 2:
            return
        related, scales = related[strong], (spreads[related] * sizes)[strong]
        root = np.linalg.cholesky(correlations[strong][:, strong])
        slopes = -np.tril(np.linalg.inv(root / np.diag(root)), -1)
        with np.errstate(all="ignore"):
            slopes *= scales[:, None] / scales
        if np.isfinite(slopes).all():
            self.related = related.astype(np.intc)
            self.slopes, self.unexplained = np.ascontiguousarray(slopes), np.diag(root).copy()
            self.moved()

    @cython.cfunc
    def trust_in_correlations(self, features: float, rows: float) -> float:
        """They are shrunk only as far as few rows, or features that repeat, call for."""
        return 1.0 - min(features / rows, 1.0) ** 2

    @cython.cfunc
    def finest_length(self, column: Index) -> float:
        k: Index
        for k in range(self.related.shape[0]):
            if self.related[k] == column:
                return self.length_about_regression(k)
        return self.unit_length(column)

    @cython.cfunc
    @cython.final
    def length_about_regression(self, k: Index) -> float:
        """What the other features explain of a feature's fine detail needs no narrow kernel."""
        column: Index = self.related[k]
        share: float = self.unexplained[k]
        own: float = self.unit_length(column)
        plain: float = max(self.spreads[column] * self.factor, own)
        length: float = share * (plain + share * share * (own - plain))
        return max(length, self.least_length(column))

    @cython.cfunc
    @cython.final
    def shear(self, values: Pointer, stride: Index, n: Index) -> None:
        """Of n rows, in place."""
        k: Index
        m: Index
        i: Index
        for k in range(self.related.shape[0] - 1, 0, -1):
            own: Pointer = values + self.related[k] * stride
            for m in range(k):
                other: Pointer = values + self.related[m] * stride
                slope: float = self.slopes[k, m]
                centre: float = self.centres[self.related[m]]
                for i in range(n):
                    explained: float = slope * (other[i] - centre)
                    own[i] -= min(max(explained, -1e305), 1e305) if explained == explained else 0.0

    @cython.cfunc
    def searched(self) -> Rows:
        if not self.leans():
            return self.rows
        if self.sheared is None:
            self.sheared = self.shear_rows(self.rows)
        self.sheared.size, self.sheared.vacant = self.rows.size, self.rows.vacant
        return self.sheared

    @cython.cfunc
    @cython.final
    def shear_rows(self, rows: Rows) -> Rows:
        sheared: Rows = rows.copy(range(2, rows.table.shape[0]))
        self.shear_slots(sheared, 0, rows.size)
        return sheared

    @cython.cfunc
    @cython.final
    def shear_slots(self, sheared: Rows, first: Index, n: Index) -> None:
        # Taking the last value's address checks that the table has every feature and slot.
        last: Index = len(self.names) - 1
        stride: Index = sheared.table.shape[1]
        if n:
            end: Pointer = cython.address(sheared.table[2 + last, first + n - 1])
            self.shear(end + (1 - n - last * stride), stride, n)

    @cython.cfunc
    def count_row(self, slot: Index, sign: Index, weight: float) -> None:
        RuledKernels.count_row(self, slot, sign, weight)
        sheared: Rows | None = self.sheared
        if sheared is None:
            return
        if slot >= sheared.table.shape[1]:
            sheared.table = widened(sheared.table, self.rows.table.shape[1])
        line: Index
        for line in range(sheared.table.shape[0]):
            sheared.table[line, slot] = self.rows.table[line, slot]
        if sign > 0:
            self.shear_slots(sheared, slot, 1)

    @cython.cfunc
    def attach_tree(self, scan: Scan) -> None:
        scan.tree = None
        if not self.leans():
            RuledKernels.attach_tree(self, scan)

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        scan: Scan = self.aim()
        n: Index = self.related.shape[0]
        present: Index = 0
        k: Index
        for k in range(n):
            column: Index = self.related[k]
            present += self.row[column] == self.row[column] and self.readings_of(column) > 0
        if present == n and n:
            self.aim_at_sheared(scan)
        elif present > 1:
            self.weigh_some(scan, guarded)
            return
        elif present:
            widths: Vector = self.marginal_widths()
            for k in range(scan.size):
                scan.factors[k] = 1.0 / widths[scan.columns[k]]
        log_volume: float = self.log_unit_volume(scan)
        self.sum_kernels(scan, log_volume, guarded)
        if self.has_floor():
            # The shear leaves the centres where they are.
            squares: float = 0.0
            for k in range(scan.size):
                squares += ((scan.point[k] - self.centres[scan.columns[k]]) * scan.factors[k]) ** 2
            self.add_floor(squares, scan.size, log_volume)

    @cython.cfunc
    def weigh_some(self, scan: Scan, guarded: Flag) -> None:
        """Where the query lacks a related feature, the sheared rows are of no use."""
        columns, matrix = np.array(scan.columns)[: scan.size], self.kernel_matrix()
        self.sum_through(scan, matrix, guarded)
        if self.has_floor():
            root = triangular_root(matrix[columns])
            gaps = np.asarray(self.row)[columns] - np.asarray(self.centres)[columns]
            with np.errstate(all="ignore"):
                squares: float = np.square(np.linalg.solve(root, gaps)).sum()
            self.add_floor(squares, len(columns), np.log(np.diag(root)).sum())

    @cython.cfunc
    def has_floor(self) -> Flag:
        return self.centres.shape[0] == len(self.names) and len(self.labels) == 1

    @cython.cfunc
    def add_floor(self, squares: float, d: Index, log_volume: float) -> None:
        """Mix in a trace of Student's t, with two degrees of freedom and about the rows' own shape.

        Without it, one row beyond the kernels' reach would ruin a likelihood. `squares` is the
        squared distance from the centres, in bandwidths.
        """
        if not squares < 1e300 or d == 0:
            return
        share: float = FLOOR_ROWS * self.unit() / self.total
        height: float = log(share) - log_volume + d * log(self.factor) + math.lgamma(0.5 * d + 1)
        height -= 0.5 * d * log(2 * M_PI) + (0.5 * d + 1) * log1p(0.5 * squares * self.factor**2)
        kernels: float = self.evidence[0] + log1p(-share)
        self.evidence[0] = max(kernels, height) + log1p(exp(-fabs(kernels - height)))

    @cython.cfunc
    def aim_at_sheared(self, scan: Scan) -> None:
        # The second half of the staged row is free.
        d: Index = len(self.names)
        point: Pointer = cython.address(self.row[2 * d]) + -d
        j: Index
        for j in range(d):
            point[j] = self.row[j]
        self.shear(point, 1, 1)
        k: Index = 0
        for j in range(scan.size):
            scan.point[j] = point[scan.columns[j]]
            if k < self.related.shape[0] and self.related[k] == scan.columns[j]:
                scan.factors[j] = 1.0 / self.length_about_regression(k)
                k += 1
            scan.remote |= not fabs(scan.point[j]) * scan.factors[j] < 1e130
        if scan.rows is self.rows:
            scan.rows = self.searched()
            RuledKernels.attach_tree(self, scan)
            return
        if self.sheared_filled is None:
            self.sheared_filled = self.shear_rows(self.complete_rows())
        scan.rows = self.sheared_filled

    def kernel_matrix(self) -> Any:
        self.prepare()
        lengths = [self.finest_length(j) for j in range(len(self.names))]
        if self.known_inverse is None:
            related = np.asarray(self.related)
            self.known_inverse = np.eye(len(lengths))
            self.known_inverse[related[:, None], related] = _unit_lower_inverse(self.slopes)
        return self.known_inverse * lengths

    @cython.cfunc
    def leans(self) -> Flag:
        return self.related.shape[0] > 0

    def marginal_widths(self) -> Any:
        return np.hypot.reduce(self.kernel_matrix(), axis=1)

    def lengths(self) -> dict[Any, float]:
        found = super().lengths()
        widths = self.marginal_widths().tolist() if self.leans() else None
        return {name: widths[self.columns[name]] for name in found} if widths else found

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        return self.draw_through(rng, self.kernel_matrix())

    @cython.cfunc
    def cdf(self) -> float:
        """Genz's method: one feature after another, with the draws shared out among the rows."""
        from scipy.special import ndtr, ndtri

        scan: Scan = self.aim()
        if not self.leans() or scan.size == 0:
            return RuledKernels.cdf(self)
        columns = np.asarray(scan.columns)[: scan.size]
        root, table = self.kernel_root(columns), scan.rows.array()
        table = np.repeat(table[:, table[0] > 0], max(2**16 // table.shape[1], 1), axis=1)
        limits = np.asarray(scan.point)[: scan.size, None] - table[columns + 2]
        weights, draws = table[0].copy(), np.zeros_like(limits)
        for k in range(scan.size):
            share = ndtr((limits[k] - root[k, :k] @ draws[:k]) / root[k, k])
            weights *= share
            even = (0.5 + np.arange(len(weights)) * (2.0 + k) ** 0.4) % 1.0
            draws[k] = ndtri(np.clip(even * share, 1e-300, 1 - 1e-16))
        return float(weights.sum() / table[0].sum())


def _unit_lower_inverse(slopes: Any) -> Any:
    """Of I - slopes, by substitution, which is exact whatever the features' units."""
    inverse = np.eye(slopes.shape[0])
    for k in range(1, len(inverse)):
        inverse[k] += np.asarray(slopes)[k, :k] @ inverse[:k]
    return inverse
