"""A sorted, weighted sample: what the automatic rules read, whichever summary it came from."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, floor, sqrt

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.vectors import add_up, dot

GAPS_SAMPLED = cython.declare(cython.Py_ssize_t, 32)


@cython.cfunc
@cython.exceptval(check=False)
def spike_width(x: float) -> float:
    """The width given to a single repeated value, which has no scale but its own size."""
    return (max(fabs(x), 1e-280) if x != 0.0 else 1.0) * 2.0**-36


@cython.final
@cython.cclass
class Points:
    """Distinct ascending values, each with its weight and the part of it that exactly repeats."""

    # Further lines: one to work in, the width of each one's cell, and the value that repeats.
    table: Matrix
    known_sd: float
    size: Index
    total: float
    unit: float  # the weight of one effective reading
    grain: float  # the width of the bins behind the values, or 0

    def __init__(self, capacity: Index, unit: float, grain: float) -> None:
        self.table = np.empty((6, capacity + 1))
        self.unit = unit
        self.grain = grain

    @cython.cfunc
    @cython.inline
    def append(self, x: float, weight: float, tied: float) -> None:
        self.table[0, self.size] = x
        self.table[1, self.size] = weight
        self.table[2, self.size] = tied
        self.table[4, self.size] = self.grain
        self.table[5, self.size] = x
        self.size += 1
        self.total += weight

    @cython.cfunc
    def row(self, row: Index) -> Pointer:
        if not 0 < self.size <= self.table.shape[1]:
            raise IndexError("no points")
        return cython.address(self.table[row, 0])

    @cython.cfunc
    def values(self) -> Any:
        return np.asarray(self.table)[0, : self.size]

    @cython.cfunc
    def weights(self) -> Any:
        return np.asarray(self.table)[1, : self.size]

    @cython.cfunc
    def n(self) -> float:
        return max(self.total / self.unit, 1.0)

    @cython.cfunc
    def tied_share(self) -> float:
        return add_up(self.row(2), self.size) / self.total

    @cython.cfunc
    def lone_width(self) -> float:
        """A width for a sample that is one value, or one bin too wide to show its spread."""
        if self.grain > 0.0 and self.tied_share() < 0.25 and self.n() > 1.5:
            return self.grain / 8.0
        return spike_width(self.table[0, 0])

    @cython.cfunc
    def quantile(self, q: float) -> float:
        """Interpolated between order statistics, as R and NumPy do by default."""
        values: Pointer = self.row(0)
        weights: Pointer = self.row(1)
        rank: float = q * (self.n() - 1.0)
        target: float = (floor(rank) + 0.5) * min(self.unit, self.total)
        i: Index = 0
        below: float = weights[0]
        while below < target and i < self.size - 1:
            i += 1
            below += weights[i]
        lower: float = values[i]
        while below < target + self.unit and i < self.size - 1:
            i += 1
            below += weights[i]
        return lower + (rank - floor(rank)) * (values[i] - lower)

    @cython.cfunc
    def sd(self) -> float:
        if self.known_sd:
            return self.known_sd
        values: Pointer = self.row(0)
        weights: Pointer = self.row(1)
        work: Pointer = self.row(3)
        # In units of the range, so that no square overflows or vanishes.
        extent: float = max(values[self.size - 1] - values[0], 1e-300)
        shrink: float = 1.0 / extent
        middle: float = values[self.size // 2]
        i: Index
        for i in range(self.size):
            work[i] = (values[i] - middle) * shrink
        mean: float = dot(work, weights, self.size) / self.total
        for i in range(self.size):
            work[i] = (work[i] - mean) ** 2
        square: float = dot(work, weights, self.size)
        self.known_sd = extent * sqrt(square / max(self.total - self.unit, 0.5 * self.total))
        return self.known_sd

    @cython.cfunc
    def spread(self, normal_iqr: float) -> float:
        """The smaller of the sd and the interquartile range over `normal_iqr`, if that is not 0."""
        sd: float = self.sd()
        robust: float = (self.quantile(0.75) - self.quantile(0.25)) / normal_iqr
        return min(sd, robust) if robust > 0.0 else sd

    @cython.cfunc
    def sample_gaps(self, gaps: Pointer) -> Index:
        """Put up to GAPS_SAMPLED gaps between neighbours in order, and count them.

        A gap counts as the lighter of its ends, so that neither a point mass nor a sparse tail
        has much say. There are none where a few wide bins hold nearly all the weight.
        """
        values: Pointer = self.row(0)
        weights: Pointer = self.row(1)
        lighter: Pointer = self.row(3)
        i: Index
        for i in range(self.size - 1):
            lighter[i] = min(weights[i], weights[i + 1])
        stride: float = add_up(lighter, self.size - 1) / GAPS_SAMPLED
        if self.grain and stride * GAPS_SAMPLED < 0.1 * self.total and self.tied_share() < 0.25:
            return 0
        held: Index = 0
        due: float = 0.499 * stride
        for i in range(self.size - 1):
            due -= lighter[i]
            while due < 0.0 and held < GAPS_SAMPLED:
                place: Index = held
                while place > 0 and gaps[place - 1] > values[i + 1] - values[i]:
                    gaps[place] = gaps[place - 1]
                    place -= 1
                gaps[place] = values[i + 1] - values[i]
                held += 1
                due += stride
        return held

    @cython.cfunc
    def resolution(self) -> float:
        """The median gap between neighbouring values: a quantised sensor's step."""
        gaps = cython.declare(cython.double[32])
        held: Index = self.sample_gaps(gaps)
        return float(gaps[(held - 1) // 2]) if held else self.grain

    @cython.cfunc
    def repeating_unit(self) -> float:
        """The weight of one independent reading, where ties may not be draws from a lattice.

        Off a lattice, equal values are one reading that was held or logged again. On one, the
        counts of neighbouring values show how noisy they are.
        """
        if self.grain or self.tied_share() < 0.1:
            return self.unit
        gaps = cython.declare(cython.double[32])
        held: Index = self.sample_gaps(gaps)
        lattice: Flag = False
        i: Index
        for i in range(held - held // 2):
            lattice |= gaps[i + held // 2] < 1.05 * gaps[i]
        weights: Pointer = self.row(1)
        noise: float = 0.0 if lattice else dot(weights, weights, self.size)
        for i in range(1, self.size - 1 if lattice else 0):
            noise += (weights[i - 1] - 2.0 * weights[i] + weights[i + 1]) ** 2 / 6.0
        return max(self.unit, noise / self.total)

    @cython.cfunc
    def noise_at(self, bandwidth: float) -> float:
        """About how far, in L1, chance takes an estimate of this bandwidth from its mean."""
        values: Pointer = self.row(0)
        weights: Pointer = self.row(1)
        # A bin this wide is as noisy as the Gaussian kernel.
        width: float = 3.545 * bandwidth
        start: float = values[0]
        held: float = 0.0
        roots: float = 0.0
        i: Index
        for i in range(self.size):
            if values[i] - start > width:
                roots += min(sqrt(held * self.unit), held)
                start, held = values[i], 0.0
            held += weights[i]
        return 0.8 * (roots + min(sqrt(held * self.unit), held)) / self.total

    @cython.cfunc
    def narrowest_bandwidth(self) -> float:
        """The Gaussian bandwidth below which a lattice shows as a comb.

        Two or three levels are more likely states than samples of a curve, and stay apart.
        """
        return self.resolution() * min(0.75, 0.15 * (self.size - 1))

    @cython.cfunc
    def level_point_masses(self, least_share: float) -> None:
        """Cut repeats that tower over their neighbours: they say nothing about smoothness."""
        weights: Pointer = self.row(1)
        tied: Pointer = self.row(2)
        least: float = max(least_share * self.total, self.unit)
        levelled: Index = 0
        i: Index
        for i in range(self.size):
            if tied[i] > least:
                beside: float = weights[i - 1] if i > 0 else 0.0
                beside = max(beside, weights[i + 1] if i + 1 < self.size else 0.0)
                kept: float = max(weights[i] - tied[i], 2.0 * (beside + self.unit))
                if kept < weights[i]:
                    tied[i] -= weights[i] - kept
                    weights[i] = kept
                    levelled += 1
        if levelled:
            self.total, self.known_sd = add_up(weights, self.size), 0.0

    @cython.cfunc
    def cut_open(self, period: float) -> Points:
        """The circle unrolled from its widest gap."""
        values: Pointer = self.row(0)
        widest: float = values[0] + period - values[self.size - 1]
        start: Index = 0
        i: Index
        for i in range(1, self.size):
            if values[i] - values[i - 1] > widest:
                widest, start = values[i] - values[i - 1], i
        line: Points = Points(self.size, self.unit, self.grain)
        for i in range(start, self.size):
            line.append(self.table[0, i] - period * (start > 0), self.table[1, i], self.table[2, i])
        for i in range(start):
            line.append(self.table[0, i], self.table[1, i], self.table[2, i])
        return line
