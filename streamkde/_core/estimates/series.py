"""A sum of Gaussian kernels as a power series, so that queries near each other share their work.

The line is cut into stretches of one bandwidth, and each has its series about its middle.
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.vectors import Scratch, add_up, decay_within_range, dot
from streamkde._core.maths.normal import normal_shares
from streamkde._core.summaries.sample import Sample

# By Cramér's inequality, so many terms err by 5e-14 of the weight within reach.
TERMS = cython.declare(cython.const[cython.int], 18)
LEAST_SHARE = cython.declare(cython.const[cython.double], 0.002)  # of it, for an answer to stand
WORTH_A_SERIES = cython.declare(cython.const[cython.int], 4)  # queries in one stretch

# A line of the shelf: the terms, and then these.
OWNER = cython.declare(cython.const[cython.int], 18)
STRETCH = cython.declare(cython.const[cython.int], 19)
QUERIES = cython.declare(cython.const[cython.int], 20)
LEAST = cython.declare(cython.const[cython.int], 21)  # infinite until the terms are there
FRINGE = cython.declare(cython.const[cython.int], 22)  # how many cells, their places, their weights
MOST_IN_A_FRINGE = cython.declare(cython.const[cython.int], 36)
LINES = cython.declare(cython.const[cython.int], 512)
SHELVES = cython.declare(cython.const[cython.int], 2)  # so many series can be in use together

# Lines are checked before use, so all estimators share them, and none grows by being asked.
shelves = cython.declare(Matrix, np.zeros((SHELVES * LINES, FRINGE + 1 + 2 * MOST_IN_A_FRINGE)))
scratch = cython.declare(Scratch, Scratch(3))
made = cython.declare(cython.Py_ssize_t, 0)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _stretch_of(place: float) -> float:
    return place + 6755399441055744.0 - 6755399441055744.0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _value(c: Pointer, t: float) -> float:
    # Three short chains keep the processor busier than one long one.
    cube: float = t * t * t
    first: float = c[15]
    second: float = c[16]
    third: float = c[17]
    k: Index
    for k in range(12, -1, -3):
        first = first * cube + c[k]
        second = second * cube + c[k + 1]
        third = third * cube + c[k + 2]
    return first + t * (second + t * third)


@cython.cfunc
@cython.exceptval(check=False)
def _expand(us: Pointer, heights: Pointer, n: Index, terms: Pointer) -> None:
    """The series in t of the sum of height exp(u t) exp(-t²/2)."""
    sums = cython.declare(cython.double[18])
    pair = cython.declare(cython.double[2])
    i: Index
    k: Index
    lane: Index
    for k in range(TERMS):
        sums[k] = 0.0
    for i in range(n):
        square: float = us[i] * us[i]
        pair[0], pair[1] = heights[i], heights[i] * us[i]
        for k in range(TERMS // 2):
            for lane in range(2):
                sums[2 * k + lane] += pair[lane]
                pair[lane] *= square
    factor: float = 1.0
    for k in range(TERMS):
        terms[k] = sums[k] = sums[k] * factor
        factor *= 1.0 / (k + 1)
    factor = 1.0
    for i in range(1, TERMS // 2):
        factor *= -0.5 / i
        for k in range(2 * i, TERMS):
            terms[k] += factor * sums[k - 2 * i]


@cython.final
@cython.cclass
class PowerSeries:
    """Sums the kernels, or their integrals, within `reach` bandwidths.

    It is good until the sample changes. Where the kernels just out of reach would show, the sum is
    `trimmed` as a single query's is: the cells that are in reach of only a part of the stretch, its
    fringe, are added query by query.
    """

    sample: Sample
    bandwidth: float
    reach: float
    trimmed: Flag
    cumulative: Flag
    number: Index

    def __init__(
        self, sample: Sample, bandwidth: float, reach: float, trimmed: Flag, cumulative: Flag
    ) -> None:
        global made
        made += 1
        self.sample, self.bandwidth, self.reach = sample, bandwidth, reach
        self.trimmed, self.cumulative, self.number = trimmed, cumulative, made

    @cython.cfunc
    @cython.inline
    def line(self, stretch: float) -> Pointer:
        place: Index = cython.cast(cython.longlong, stretch) & (LINES - 1)
        return cython.address(shelves[self.number % SHELVES * LINES + place, 0])

    @cython.cfunc
    def build(self, stretch: float) -> None:
        h: float = self.bandwidth
        reach: float = self.reach + 0.501
        middle: float = stretch * h
        radius: float = h * reach + self.sample.width
        # An integral goes on from the stretch before, if it has one. The way to their seam is half
        # a bandwidth, but for the rounding of the middles.
        before: Pointer = self.line(stretch - 1.0)
        follows: Flag = before[OWNER] == self.number and before[STRETCH] == stretch - 1.0
        follows &= before[LEAST] < INFINITY
        half: float = 0.5 * (middle - (stretch - 1.0) * h) * (1.0 / h)
        below: float = _value(before, half)
        if self.cumulative and not follows:
            below = self.sample.weight_between(-INFINITY, middle - radius)
        n: Index = self.sample.gather(middle - radius, middle + radius, middle, 1.0 / h, scratch)
        us: Pointer = scratch.row(0, n)
        weights: Pointer = scratch.row(1, n)
        heights: Pointer = scratch.row(2, n)
        i: Index
        if self.cumulative and not follows:
            for i in range(n):
                heights[i] = -us[i]
            normal_shares(heights, n)
            below += dot(heights, weights, n)
        held: float = add_up(weights, n)
        line: Pointer = self.line(stretch)
        fringe: Index = 0
        for i in range(n if self.trimmed else 0):
            if fabs(us[i]) > reach - 1.002:
                if fabs(us[i]) <= reach and fringe < MOST_IN_A_FRINGE:
                    line[FRINGE + 1 + fringe] = us[i]
                    line[FRINGE + 1 + MOST_IN_A_FRINGE + fringe] = weights[i]
                fringe += fabs(us[i]) <= reach
                weights[i] = 0.0
        for i in range(n):
            weights[i] = weights[i] if fabs(us[i]) <= reach else 0.0
            heights[i] = us[i] = min(max(us[i], -reach), reach)
        decay_within_range(heights, n, 2, 0.0)
        for i in range(n):
            heights[i] *= weights[i]
        _expand(us, heights, n, line)
        if self.cumulative:
            for i in range(TERMS - 1, 0, -1):
                line[i] = line[i - 1] * (0.3989422804014327 / i)
            line[0] = 0.0
            line[0] = below - _value(line, -half) if follows else below
        line[OWNER], line[STRETCH], line[FRINGE] = (
            self.number,
            stretch,
            min(fringe, MOST_IN_A_FRINGE),
        )
        line[LEAST] = LEAST_SHARE * held if held and fringe <= MOST_IN_A_FRINGE else 1e308

    @cython.cfunc
    def fringe_sum(self, line: Pointer, t: float) -> float:
        heights = cython.declare(cython.double[36])
        weights = cython.declare(cython.double[36])
        reach: float = self.reach * (1.0 + 1e-12)
        n: Index = 0
        i: Index
        for i in range(cython.cast(cython.Py_ssize_t, line[FRINGE])):
            heights[n] = line[FRINGE + 1 + i] - t
            weights[n] = line[FRINGE + 1 + MOST_IN_A_FRINGE + i]
            n += fabs(heights[n]) <= reach
        decay_within_range(heights, n, 2, 0.0)
        return dot(heights, weights, n)

    @cython.cfunc
    def sums(self, xs: Pointer, out: Pointer, n: Index) -> None:
        """An answer is -1 where too few have been asked for, or the series has too few digits."""
        terms = cython.declare(cython.double[22])
        per_width: float = 1.0 / self.bandwidth
        start: Index = 0
        i: Index
        while start < n:
            stretch: float = _stretch_of(xs[start] * per_width)
            stop: Index = start + 1
            while stop < n and _stretch_of(xs[stop] * per_width) == stretch:
                stop += 1
            terms[LEAST] = INFINITY
            line: Pointer = terms
            if fabs(stretch) < 2.0**40 - 1.0:
                line = self.line(stretch)
                if line[OWNER] != self.number or line[STRETCH] != stretch:
                    line[OWNER], line[STRETCH], line[QUERIES] = self.number, stretch, 0.0
                    line[LEAST] = INFINITY
                line[QUERIES] += stop - start
                if line[LEAST] == INFINITY and line[QUERIES] >= WORTH_A_SERIES:
                    self.build(stretch)
                memcpy(terms, line, 8 * 22)
            middle: float = stretch * self.bandwidth
            least: float = terms[LEAST]
            for i in range(start, stop if least < INFINITY else start):
                found: float = _value(terms, (xs[i] - middle) * per_width)
                out[i] = found if found > least else -1.0
            for i in range(start, stop if least < INFINITY and line[FRINGE] else start):
                if out[i] >= 0.0:
                    out[i] += self.fringe_sum(line, (xs[i] - middle) * per_width)
            for i in range(start, start if least < INFINITY else stop):
                out[i] = -1.0
            start = stop

    @cython.cfunc
    def sum_at(self, x: float) -> float:
        found: float = -1.0
        self.sums(cython.address(x), cython.address(found), 1)
        return found
