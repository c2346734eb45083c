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

# What is summed: the kernels that are near, those within rounding's reach, or their integrals.
NEAR = cython.declare(cython.const[cython.int], 0)
DEEP = cython.declare(cython.const[cython.int], 1)
BELOW = cython.declare(cython.const[cython.int], 2)

# By Cramér's inequality, so many terms err by 5e-14 of the weight within reach.
TERMS = cython.declare(cython.const[cython.int], 18)
LEAST_SHARE = cython.declare(cython.const[cython.double], 0.002)  # of it, for an answer to stand
WORTH_A_SERIES = cython.declare(cython.const[cython.int], 3)  # queries in one stretch

# A line of the shelf: the terms, and then these.
OWNER = cython.declare(cython.const[cython.int], 18)
STRETCH = cython.declare(cython.const[cython.int], 19)
QUERIES = cython.declare(cython.const[cython.int], 20)
LEAST = cython.declare(cython.const[cython.int], 21)  # infinite until the terms are there
LINES = cython.declare(cython.const[cython.int], 512)

# Lines are checked before use, so all estimators share them, and none grows by being asked.
shelf = cython.declare(Matrix, np.zeros((3 * LINES, LEAST + 1)))
scratch = cython.declare(Scratch, Scratch(3))
owners = cython.declare(cython.double, 0.0)


@cython.cfunc
def new_owner() -> float:
    """A mark for the series of one sample, good until it changes."""
    global owners
    owners += 1.0
    return float(owners)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _stretch_of(place: float) -> float:
    return place + 6755399441055744.0 - 6755399441055744.0


@cython.cfunc
@cython.exceptval(check=False)
def middle_near(x: float, h: float) -> float:
    """That of x's stretch. Far enough from 0 there are none, and it is x."""
    place: float = x * (1.0 / h)
    return _stretch_of(place) * h if fabs(place) < 2.0**40 else x


@cython.cfunc
@cython.inline
def _line(kind: Index, stretch: float) -> Pointer:
    number: Index = cython.cast(cython.longlong, stretch) & (LINES - 1)
    return cython.address(shelf[kind * LINES + number, 0])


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


@cython.cfunc
def _build(
    sample: Sample, h: float, reach: float, owner: float, kind: Index, stretch: float
) -> None:
    middle: float = stretch * h
    radius: float = h * (reach + 0.001) + sample.width
    before: Pointer = _line(kind, stretch - 1.0)
    follows: Flag = before[OWNER] == owner and before[STRETCH] == stretch - 1.0
    follows &= before[LEAST] < INFINITY
    # The way to the seam is half a bandwidth, but for the rounding of the middles.
    half: float = 0.5 * (middle - (stretch - 1.0) * h) * (1.0 / h)
    below: float = _value(before, half)
    if kind == BELOW and not follows:
        below = sample.weight_between(-INFINITY, middle - radius)
    stop: Index = sample.gather(middle - radius, middle + radius, middle, 1.0 / h, scratch)
    us: Pointer = scratch.row(0, stop)
    weights: Pointer = scratch.row(1, stop)
    heights: Pointer = scratch.row(2, stop)
    i: Index
    if kind == BELOW and not follows:
        for i in range(stop):
            heights[i] = -us[i]
        normal_shares(heights, stop)
        below += dot(heights, weights, stop)
    for i in range(stop):
        weights[i] = weights[i] if fabs(us[i]) <= reach else 0.0
        heights[i] = us[i] = min(max(us[i], -reach), reach)
    decay_within_range(heights, stop, 2, 0.0)
    for i in range(stop):
        heights[i] *= weights[i]
    line: Pointer = _line(kind, stretch)
    _expand(us, heights, stop, line)
    if kind == BELOW:
        for i in range(TERMS - 1, 0, -1):
            line[i] = line[i - 1] * (0.3989422804014327 / i)
        line[0] = 0.0
        line[0] = below - _value(line, -half) if follows else below
    held: float = add_up(weights, stop)
    line[OWNER], line[STRETCH], line[LEAST] = owner, stretch, LEAST_SHARE * held if held else 1e308


@cython.cfunc
def sum_by_series(
    sample: Sample,
    h: float,
    reach: float,
    owner: float,
    kind: Index,
    xs: Pointer,
    out: Pointer,
    n: Index,
) -> None:
    """For each x, sum the kernels within `reach` bandwidths of its stretch's middle.

    The answer is -1 where too few have been asked for, or a series has too few digits.
    """
    terms = cython.declare(cython.double[22])
    per_width: float = 1.0 / h
    start: Index = 0
    i: Index
    while start < n:
        stretch: float = _stretch_of(xs[start] * per_width)
        stop: Index = start + 1
        while stop < n and _stretch_of(xs[stop] * per_width) == stretch:
            stop += 1
        terms[LEAST] = INFINITY
        if fabs(stretch) < 2.0**40 - 1.0:
            line: Pointer = _line(kind, stretch)
            if line[OWNER] != owner or line[STRETCH] != stretch:
                line[OWNER], line[STRETCH], line[QUERIES] = owner, stretch, 0.0
                line[LEAST] = INFINITY
            line[QUERIES] += stop - start
            if line[LEAST] == INFINITY and line[QUERIES] >= WORTH_A_SERIES:
                _build(sample, h, reach, owner, kind, stretch)
            memcpy(terms, line, 8 * 22)
        middle: float = stretch * h
        least: float = terms[LEAST]
        for i in range(start, stop if least < INFINITY else start):
            found: float = _value(terms, (xs[i] - middle) * per_width)
            out[i] = found if found > least else -1.0
        for i in range(start, start if least < INFINITY else stop):
            out[i] = -1.0
        start = stop
