"""Kernels over rows with a bandwidth for each feature, from a rule."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY, M_PI, exp, sqrt

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.estimates.row_kernels import RowKernels
from streamkde._core.estimates.scanned import ScannedRows
from streamkde._core.maths.bandwidth import choose_bandwidth
from streamkde._core.maths.kernels import Kernel
from streamkde._core.maths.points import Points

NARROWEST = cython.declare(cython.const[cython.int], 2)
DETAIL = cython.declare(cython.const[cython.int], 3)


@cython.cclass
class RuledKernels(RowKernels):
    """Each feature's spread, times the factor that is best for a normal density."""

    rule: str
    factor: float
    dimensions: Index

    _transient = "factor dimensions"

    def __init__(self, kernel: Kernel, spherical: Flag, rule: str) -> None:
        super().__init__(True, kernel, spherical)
        self.rule = rule

    @cython.cfunc
    def profile_more(self, column: Index, points: Points) -> None:
        """The resolution, and how much finer than a normal's the feature's own shape is."""
        self.profile[NARROWEST, column] = points.narrowest_bandwidth() if points.size > 1 else 0.0
        self.profile[DETAIL, column] = 0.0
        if self.seeks_detail() and points.size > 1 and points.n() > 16:
            normal: float = 1.06 * points.n() ** -0.2
            h: float = choose_bandwidth(self.rule, points, -INFINITY, INFINITY, False)
            self.profile[DETAIL, column] = h / normal

    @cython.cfunc
    def prepare(self) -> None:
        if self.has_spreads:
            return
        ScannedRows.prepare(self)
        d: Index = self.varying()
        self.dimensions = d
        n: float = self.total / self.unit() if self.count else 1.0
        n = min(n, self.most_effective())
        self.factor = (n if self.rule == "scott" else n * (d + 2) / 4.0) ** (-1.0 / (d + 4))
        self.factor *= self.kernel.canonical * self.widening(d)
        if self.spherical:
            # Match the variance along each axis to that of the kernel in one dimension.
            self.factor *= sqrt(self.axis_variance(1) / self.axis_variance(d))
        if self.kernel.has_edge:
            # A flat kernel that covered all of the first few rows could not tell them apart.
            self.factor = min(self.factor, 1.35 * (sqrt(d) if self.spherical else 1.0))

    @cython.cfunc
    def seeks_detail(self) -> Flag:
        return self.rule in ("auto", "isj", "sj")

    @cython.cfunc
    def widening(self, d: Index) -> float:
        return 1.0

    @cython.cfunc
    def axis_variance(self, d: Index) -> float:
        return exp(self.log_mass(d + 2) - self.log_mass(d)) / (2 * M_PI)

    @cython.cfunc
    def unit_length(self, column: Index) -> float:
        spread: float = self.spreads[column]
        if spread == 0.0:
            return ScannedRows.unit_length(self, column)
        if self.profile[DETAIL, column] > 0.0:
            # One feature's fine detail is a weak guide to the joint density's: limit its say.
            finest: float = 0.25 * spread if self.dimensions > 1 else 0.0
            spread = min(max(self.profile[DETAIL, column], finest), spread)
        return max(spread * self.factor, self.step_length(column))

    @cython.cfunc
    @cython.final
    def step_length(self, column: Index) -> float:
        """The least that hides a sensor's steps, and the cells that rows were joined in."""
        narrowest: float = min(self.profile[NARROWEST, column], self.spreads[column])
        return max(narrowest * self.kernel.canonical, self.least_length(column))
