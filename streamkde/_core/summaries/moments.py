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
from streamkde._core.base.vectors import add_up, dot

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
        """Add readings of weight 1: two passes over each block, while it is in the cache."""
        deviations = cython.declare(cython.double[512])
        block: Moments = Moments()
        start: Index
        i: Index
        for start in range(0, n, 512):
            size: Index = min(512, n - start)
            first: float = xs[start]
            for i in range(size):
                deviations[i] = xs[start + i] - first
            centre: float = add_up(deviations, size) / size
            for i in range(size):
                deviations[i] -= centre
            block.squares = dot(deviations, deviations, size)
            if 1e-200 < block.squares < 1e200:
                block.count, block.weight, block.mean, block.residue = size, size, first, centre
                self.merge(block, 1.0)
            else:
                for i in range(size):
                    self.add(xs[start + i], 1.0)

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
