"""The roughness of a density's derivatives, from the power spectrum of its sample."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, M_PI, sqrt

from streamkde.c_types import Flag, Index, Pointer, Vector
from streamkde.points import Points
from streamkde.vectors import count_below, decay, dot

LARGEST_GRID = cython.declare(cython.Py_ssize_t, 8192)
# Points this many spreads apart no longer interact, so wider gaps are closed up to it.
WIDEST_GAP = cython.declare(cython.double, 6.0)
rfft = np.fft.rfft


@cython.final
@cython.cclass
class Spectrum:
    """Power in bands 6% wide, which makes each roughness a sum of about a hundred terms.

    Lengths are in grid steps. The grid spends no room on empty stretches, and what still does
    not fit wraps around, where a sparse tail adds next to nothing.
    """

    step: float
    bands: Index
    frequencies: Vector  # squared, ascending, followed by as many powers

    def __init__(
        self, points: Points, spread: float, low: float, high: float, circular: Flag
    ) -> None:
        """`low` and `high` are the ends of the domain: mirrors, or the seam of a circle."""
        self.step = spread / min(max(2.0 * sqrt(points.n()), 16.0), 512.0)
        widest: float = WIDEST_GAP * spread
        values: Pointer = points.row(0)
        lead: float = min(values[0] - low, widest / 2)
        length: float = lead + min(high - values[points.size - 1], widest / 2)
        i: Index
        for i in range(1, points.size):
            length += min(values[i] - values[i - 1], widest)
        mirrored: Flag = not circular and (low > -INFINITY or high < INFINITY)
        length *= 1 + mirrored
        size: Index = 64
        while size * self.step < length and size < LARGEST_GRID:
            size *= 2
        if size * self.step * 4 < length:
            mirrored = False
        elif mirrored or circular:
            self.step = length / size
        grid: Vector = np.zeros(size)
        self.spread_out(points, cython.address(grid[0]), size, lead, widest)
        self.gather_bands(rfft(grid.base).view(np.float64), size, mirrored)  # type: ignore[attr-defined]

    @cython.cfunc
    def spread_out(
        self, points: Points, grid: Pointer, size: Index, lead: float, widest: float
    ) -> None:
        values: Pointer = points.row(0)
        weights: Pointer = points.row(1)
        per_step: float = 1.0 / self.step
        per_weight: float = 1.0 / points.total
        place: float = lead * per_step
        i: Index
        for i in range(points.size):
            if i:
                place += min(values[i] - values[i - 1], widest) * per_step
            node: Index = cython.cast(cython.Py_ssize_t, place)
            upper: float = (place - node) * weights[i] * per_weight
            grid[node & (size - 1)] += weights[i] * per_weight - upper
            grid[(node + 1) & (size - 1)] += upper

    @cython.cfunc
    def gather_bands(self, transform: Vector, size: Index, mirrored: Flag) -> None:
        self.frequencies = np.empty(320)
        self.bands = 0
        first: Index = 1
        while first < size // 2:
            stop: Index = min(first + 1 + first // 16, size // 2)
            power: float = 1e-300
            moment: float = 1e-300 * (2 * M_PI * first / size) ** 2
            k: Index
            for k in range(first, stop):
                squared: float = (k * (2 * M_PI / size)) ** 2
                # A mirrored sample has only the cosine terms.
                other: float = transform[2 * k + (not mirrored)]
                term: float = (transform[2 * k] ** 2 + other**2) * squared * squared
                power += term
                moment += term * squared
            self.frequencies[self.bands] = moment / power
            self.frequencies[160 + self.bands] = 2.0 * power / size
            self.bands += 1
            first = stop

    @cython.cfunc
    def roughness(self, order: Index, variance: float) -> float:
        """The integral of the squared derivative of the Gaussian estimate of this variance."""
        terms = cython.declare(cython.double[160])
        squared: Pointer = cython.address(self.frequencies[0])
        # Linear binning has already smoothed by a sixth of a squared step.
        variance = max(variance - 1.0 / 6.0, 0.5 * variance)
        n: Index = count_below(squared, min(self.bands, 160), 40.0 / variance)
        i: Index
        for i in range(n):
            terms[i] = squared[i] * variance
        decay(terms, n)
        _: Index
        for _ in range(order - 2):
            for i in range(n):
                terms[i] *= squared[i]
        return max(dot(terms, cython.address(self.frequencies[160]), n), 1e-100)
