"""The highest-density region of a density of one variable."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import exp, fabs, log

from streamkde._core.base.c_types import Flag, Index, Vector
from streamkde._core.base.vectors import just_above
from streamkde._core.estimates.estimate import Estimate


@cython.final
@cython.cclass
class Bracket:
    """Closes in on where a function stops being at least 0, which may be a jump.

    It goes by false position, and bisects whenever three steps have not halved the gap.
    """

    inside: float
    outside: float
    above: float  # the function at those two
    below: float
    guess: float
    tolerance: float
    gap: float  # three steps ago
    steps: Index
    was_inside: Flag

    @cython.cfunc
    def open(self, inside: float, above: float, outside: float, below: float, share: float) -> None:
        self.inside, self.above, self.outside, self.below = inside, above, outside, below
        self.gap, self.steps = fabs(outside - inside), 0
        self.tolerance = share * self.gap

    @cython.cfunc
    def has_guess(self) -> Flag:
        gap: float = fabs(self.outside - self.inside)
        share: float = self.above / (self.above - self.below)
        if self.steps and self.steps % 3 == 0:
            share, self.gap = share if gap <= 0.5 * self.gap else 0.5, gap
        if not gap > self.tolerance:
            return False
        # A step of the tolerance at least, which ends the search if that side was right.
        least: float = min(self.tolerance / gap, 0.5)
        share = min(max(share, least), 1.0 - least) if 0.0 < share < 1.0 else 0.5
        self.guess = self.inside + share * (self.outside - self.inside)
        if self.guess in (self.inside, self.outside):
            self.guess = 0.5 * self.inside + 0.5 * self.outside
        return self.guess not in (self.inside, self.outside)

    @cython.cfunc
    def narrow(self, found: float) -> None:
        """An end that stays twice counts for half, or it would never move."""
        fade: float = 0.5 if self.steps and self.was_inside == (found >= 0.0) else 1.0
        self.steps, self.was_inside = self.steps + 1, found >= 0.0
        if self.was_inside:
            self.inside, self.above, self.below = self.guess, found, fade * self.below
        else:
            self.outside, self.below, self.above = self.guess, found, fade * self.above


@cython.final
@cython.cclass
class Skyline:
    """A density, with its heights at places that show every rise and fall."""

    estimate: Estimate
    places: Vector
    heights: Vector
    bracket: Bracket

    def __init__(self, estimate: Estimate) -> None:
        marks = estimate.landmarks()
        ends = [estimate.quantile(1e-15), estimate.quantile(1.0 - 1e-15)]
        middles = marks[1:] / 2 + marks[: len(marks) - 1] / 2
        self.places = np.unique(np.concatenate([marks, middles, estimate.modes(), ends]))
        self.heights = estimate.heights(self.places)
        self.estimate, self.bracket = estimate, Bracket()

    @cython.cfunc
    def end(self, inside: Index, outside: Index, level: float) -> float:
        if not 0 <= outside < self.places.shape[0]:
            return self.places[inside]
        bracket: Bracket = self.bracket
        above: float = self.heights[inside] - level
        below: float = self.heights[outside] - level
        bracket.open(self.places[inside], above, self.places[outside], below, 2.0**-44)
        while bracket.has_guess():
            bracket.narrow(self.estimate.pdf(bracket.guess) - level)
        return bracket.inside

    @cython.cfunc
    def region(self, level: float) -> list[tuple[float, float]]:
        level *= 1.0 - 1e-13  # a flat top is at its level, however its height was rounded
        found = []
        first: Index = 0
        n: Index = self.places.shape[0]
        i: Index
        for i in range(n):
            if self.heights[i] < level:
                first = i + 1
            elif i == n - 1 or self.heights[i + 1] < level:
                found.append((self.end(first, first - 1, level), self.end(i, i + 1, level)))
                PyErr_CheckSignals()
        return found

    @cython.cfunc
    def enclosed(self, level: float) -> float:
        mass: float = 0.0
        low: float
        high: float
        for low, high in self.region(level):
            mass += self.estimate.cdf(high) - self.estimate.cdf(-just_above(-low))
        return mass


@cython.cfunc
def highest_region(estimate: Estimate, mass: float) -> list[tuple[float, float]]:
    """Where the density is above the highest level that encloses this mass."""
    skyline: Skyline = Skyline(estimate)
    heights = np.asarray(skyline.heights)
    levels: Vector = np.unique(heights[heights > 0])
    # First among the heights, which finds the flat tops of a histogram, and then between two.
    low: Index = 0
    high: Index = levels.shape[0]
    while high - low > 1:
        middle: Index = (low + high) >> 1
        if skyline.enclosed(levels[middle]) >= mass - 1e-9:
            low = middle
        else:
            high = middle
    level: float = levels[low]
    excess: float = skyline.enclosed(level) - mass
    if high < levels.shape[0] and excess > 0.0:
        bracket: Bracket = Bracket()
        short: float = skyline.enclosed(levels[high]) - mass
        bracket.open(0.0, excess, log(levels[high]) - log(level), short, 2.0**-20)
        while bracket.has_guess():
            bracket.narrow(skyline.enclosed(level * exp(bracket.guess)) - mass)
        level *= exp(bracket.inside)
    return skyline.region(level)
