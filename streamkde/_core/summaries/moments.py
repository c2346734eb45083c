"""A weighted mean and sum of squares, by Welford's recurrence."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, ilogb, ldexp, sqrt

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.exported import (
    floats,
    require,
)
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import add_up

EXPORTED = attrgetter("count", "weight", "mean", "residue", "squares", "shrink", "subtracted")


def export_moments(several: list[Moments]) -> Any:
    """A line of seven numbers for each."""
    return np.array(list(map(EXPORTED, several)), np.float64).reshape(-1, 7)


def restore_moments(several: list[Moments], table: Any) -> None:
    table = floats(table, len(several), 7)
    require(np.isfinite(table[:, :6]).all() and (table[:, [0, 1, 4, 5, 6]] >= 0).all(), "a moment")
    require((table[:, 5] > 0).all() and (table[:, 1] > 0)[table[:, 0] > 0].all(), "a moment")
    one: Moments
    for one, line in zip(several, table.tolist(), strict=True):
        one.count = int(line[0])
        one.weight, one.mean, one.residue, one.squares, one.shrink, one.subtracted = line[1:]


@cython.cfunc
@cython.exceptval(check=False)
def _sum_about(xs: Pointer, weights: Pointer, n: Index, centre: float, out: Pointer) -> None:
    """The sums of the weights, of the weighted deviations and of their squares."""
    # A sum for each of 32 lanes, because the compiler may not reorder additions.
    firsts = cython.declare(cython.double[32])
    seconds = cython.declare(cython.double[32])
    totals = cython.declare(cython.double[32])
    lane: Index
    i: Index
    for lane in range(32):
        firsts[lane] = seconds[lane] = totals[lane] = 0.0
    quick: Index = 0 if weights else n & ~127
    for i in range(0, quick, 128):
        for lane in range(32):
            a: float = xs[i + lane] - centre
            b: float = xs[i + 32 + lane] - centre
            c: float = xs[i + 64 + lane] - centre
            d: float = xs[i + 96 + lane] - centre
            firsts[lane] += (a + b) + (c + d)
            seconds[lane] += (a * a + b * b) + (c * c + d * d)
    if weights:
        quick = n & ~127
        for i in range(0, quick, 128):
            for lane in range(32):
                at: Index = i + lane
                p: float = weights[at] * (xs[at] - centre)
                q: float = weights[at + 32] * (xs[at + 32] - centre)
                r: float = weights[at + 64] * (xs[at + 64] - centre)
                s: float = weights[at + 96] * (xs[at + 96] - centre)
                a = p * (xs[at] - centre) + q * (xs[at + 32] - centre)
                b = r * (xs[at + 64] - centre) + s * (xs[at + 96] - centre)
                totals[lane] += weights[at] + weights[at + 32] + weights[at + 64] + weights[at + 96]
                firsts[lane] += (p + q) + (r + s)
                seconds[lane] += a + b
    first: float = add_up(firsts, 32)
    second: float = add_up(seconds, 32)
    for i in range(quick, n):
        deviation: float = xs[i] - centre
        weighted: float = weights[i] * deviation if weights else deviation
        first += weighted
        second += weighted * deviation
    out[0] = add_up(totals, 32) + add_up(weights + quick, n - quick) if weights else n
    out[1], out[2] = first, second


@cython.final
@cython.cclass
class Moments(Stateful):
    count: Index
    weight: float
    # The mean is `mean + residue`, so that a large offset costs no digits of the spread.
    mean: float
    residue: float
    # The sum of squares is `squares / shrink^2`, so that it neither overflows nor vanishes.
    squares: float
    shrink: float
    subtracted: float  # squares subtracted since the last reset

    def __init__(self) -> None:
        self.reset()

    @cython.cfunc
    def reset(self) -> None:
        self.count = 0
        self.weight = self.mean = self.residue = self.squares = self.subtracted = 0.0
        self.shrink = 1.0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def shift_mean(self, step: float) -> None:
        step += self.residue
        moved: float = self.mean + step
        self.residue = step - (moved - self.mean)
        self.mean = moved

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def add_square(self, deviation: float, weight: float) -> None:
        scaled: float = deviation * self.shrink
        squares: float = self.squares + scaled * scaled * weight
        if 1e-200 < squares < 1e200:
            self.squares = squares
        elif deviation != 0.0:
            size: float = max(fabs(deviation), sqrt(self.squares / self.weight) / self.shrink)
            shrink: float = ldexp(1.0, -max(ilogb(size), -1000))
            if self.squares > 0.0:
                self.squares = (sqrt(self.squares) / self.shrink * shrink) ** 2
            if self.subtracted > 0.0:
                self.subtracted = (sqrt(self.subtracted) / self.shrink * shrink) ** 2
            self.shrink = shrink
            self.squares += (deviation * shrink) ** 2 * weight

    @cython.cfunc
    @cython.exceptval(check=False)
    def add(self, x: float, weight: float) -> None:
        before: float = self.weight
        deviation: float = (x - self.mean) - self.residue
        self.count += 1
        self.weight = before + weight
        share: float = weight / self.weight
        if share > 0.5:
            # Step from the heavier side, which keeps its digits.
            self.mean, self.residue = x, 0.0
            self.shift_mean(-deviation * (before / self.weight))
        else:
            self.shift_mean(deviation * share)
        if before > 0.0:
            self.add_square(deviation, before * share)

    @cython.cfunc
    @cython.exceptval(check=False)
    def remove(self, x: float, weight: float) -> Flag:
        """Take a reading out, and say whether what is left has lost too many digits."""
        self.count -= 1
        if self.count <= 0:
            self.reset()
            return False
        before: float = self.weight
        self.weight = max(before - weight, 1e-17 * weight)
        deviation: float = (x - self.mean) - self.residue
        share: float = weight / self.weight
        self.shift_mean(min(max(-deviation * share, -2e307), 2e307))
        removed: float = (deviation * self.shrink) ** 2 * before * share
        self.squares = max(self.squares - removed, 0.0)
        self.subtracted += removed
        return self.subtracted > 4096.0 * self.squares or share > 4096.0

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index) -> None:
        self.add_weighted(xs, cython.NULL, n, 1.0)

    @cython.cfunc
    def add_weighted(self, xs: Pointer, weights: Pointer, n: Index, factor: float) -> None:
        """Add readings whose weights, or 1 if those are null, are multiplied by `factor`.

        It takes one pass a block, about a near centre.
        """
        sums = cython.declare(cython.double[3])
        block: Moments = Moments.__new__(Moments)
        block.shrink = 1.0
        start: Index
        i: Index
        for start in range(0, n, 2048):
            size: Index = min(2048, n - start)
            own: Pointer = weights + start if weights else weights
            centre: float = xs[start + size // 2]
            _sum_about(xs + start, own, size, centre, sums)
            if not sums[1] * sums[1] <= 0.98 * sums[0] * sums[2]:
                # The centre was too far off for the squares to keep their digits.
                centre = xs[start] if size < 16 else centre + sums[1] / sums[0]
                _sum_about(xs + start, own, size, centre, sums)
            block.residue = sums[1] / sums[0]
            block.squares = sums[2] - sums[1] * block.residue
            if 1e-200 < block.squares < 1e200 and block.squares > 0.01 * sums[2]:
                block.count, block.weight, block.mean = size, sums[0], centre
                self.merge(block, factor)
            else:
                for i in range(size):
                    self.add(xs[start + i], own[i] * factor if own else factor)

    @cython.cfunc
    def merge(self, other: Moments, factor: float) -> None:
        if other.count == 0 or other.weight * factor == 0.0:
            return
        if self.count == 0:
            self.mean, self.residue = other.mean, other.residue
        before: float = self.weight
        deviation: float = (other.mean - self.mean) + (other.residue - self.residue)
        self.count += other.count
        self.weight += other.weight * factor
        share: float = other.weight * factor / self.weight
        if share > 0.5:
            self.mean, self.residue = other.mean, other.residue
            self.shift_mean(-deviation * (before / self.weight))
        else:
            self.shift_mean(deviation * share)
        self.add_square(deviation, before * share)
        self.add_square(other.sd(other.weight), other.weight * factor)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.weight *= factor
        self.squares *= factor
        self.subtracted *= factor
        if self.weight < 1e-200:
            self.reset()

    @cython.cfunc
    @cython.exceptval(check=False)
    def squares_in(self, per_length: float) -> float:
        """The sum of squares, measured in a length."""
        scale: float = per_length if self.shrink == 1.0 else per_length / self.shrink
        return self.squares * scale * scale if self.squares > 0.0 else 0.0

    @cython.cfunc
    @cython.exceptval(check=False)
    def sd(self, divisor: float) -> float:
        if not self.squares > 0.0:
            return 0.0
        scaled: float = sqrt(self.squares / divisor)
        return scaled if self.shrink == 1.0 else scaled / self.shrink
