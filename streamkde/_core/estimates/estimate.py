"""A summary of one variable, read as a distribution."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, NAN, ceil, exp, fabs, log
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Flag, Index, Pointer, Vector
from streamkde._core.base.exported import (
    State,
)
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.moments import Moments


@cython.cclass
class Estimate(Summary):
    """Queries assume a reading or more, a finite argument, and a call to `ready`."""

    restricted: Flag  # readings must pass through `accept`
    degenerate: Flag  # all readings are equal, so the automatic width is only a stand-in

    def export_chosen(self) -> State:
        return {"single_value": self.degenerate}

    def restore_chosen(self, chosen: State) -> None:
        self.degenerate = chosen["single_value"]

    @cython.cfunc
    def accept(self, x: float, role: Any) -> float:
        return x

    @cython.cfunc
    def ready(self, queries: Index) -> None:
        self.catch_up()

    @cython.cfunc
    def pdf(self, x: float) -> float:
        return exp(self.log_pdf(x))

    @cython.cfunc
    def log_pdf(self, x: float) -> float:
        return log(self.pdf(x))

    @cython.cfunc
    def cdf(self, x: float) -> float:
        raise NotImplementedError

    @cython.cfunc
    def sf(self, x: float) -> float:
        return 1.0 - self.cdf(x)

    @cython.cfunc
    def evidence(self, x: float) -> float:
        """The log density by which classes are compared."""
        return self.log_pdf(x)

    @cython.cfunc
    def own_moments(self) -> Moments:
        raise NotImplementedError

    def mean_and_variance(self) -> tuple[float, float]:
        """Of the readings, with one degree of freedom taken."""
        moments: Moments = self.own_moments()
        sd: float = moments.sd(self.degrees_of_freedom()) if self.count > 1 else 0.0
        return moments.mean, sd * sd

    def steps(self) -> Any:
        """The places at which the cdf jumps."""
        return np.zeros(0)

    def period(self) -> float:
        """The length of the circle that the readings lie on, or 0."""
        return 0.0

    @cython.ccall
    def landmarks(self) -> Any:
        """Ascending places, close enough together to show every rise and fall of the density."""
        raise NotImplementedError

    @cython.ccall
    def coverage(self, x: float) -> float:
        """The number of independent readings behind the density at x, over that density."""
        raise NotImplementedError

    @cython.cfunc
    def quantile(self, q: float) -> float:
        raise NotImplementedError

    @cython.cfunc
    def neighbourhood(self, x: float) -> float:
        """The size of the ball around x: the share that it holds, or its radius."""
        raise NotImplementedError

    @cython.cfunc
    def setting(self) -> Any:
        """The width or the k in use, if the estimate has one."""
        return None

    @cython.cfunc
    def distance(self, x: float) -> float:
        """How far x is from the readings."""
        raise NotImplementedError

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        return self.quantile(rng.uniform())

    @cython.cfunc
    def modes(self) -> list[float]:
        return self.local_maxima(self.landmarks(), 1e-12)

    @cython.cfunc
    def mode(self) -> float:
        modes = self.modes()
        return modes[np.argmax(self.heights(modes))] if modes else NAN

    # The same for up to 256 at once, each answer in the place of its question.

    @cython.cfunc
    def share_work(self, sharing: Flag) -> None:
        """Queries may build on each other while this is on. Nothing is learned meanwhile."""

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.pdf(xs[i])

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.cdf(xs[i])

    @cython.cfunc
    def sf_many(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.sf(xs[i])

    @cython.cfunc
    @cython.final
    def complements(self, xs: Pointer, n: Index, least: float) -> None:
        """`sf_many` by way of the cdf, down to a share that keeps enough digits."""
        below = cython.declare(cython.double[256])
        memcpy(below, xs, 8 * n)
        self.cdf_many(below, n)
        i: Index
        for i in range(n):
            xs[i] = 1.0 - below[i] if below[i] < 1.0 - least else self.sf(xs[i])

    @cython.cfunc
    def log_heights(self, xs: Pointer, n: Index) -> None:
        heights = cython.declare(cython.double[256])
        memcpy(heights, xs, 8 * n)
        self.pdf_many(heights, n)
        i: Index
        for i in range(n):
            xs[i] = log(heights[i]) if 1e-250 < heights[i] < 1e250 else self.log_pdf(xs[i])

    @cython.cfunc
    def quantile_many(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.quantile(xs[i])

    @cython.cfunc
    def neighbourhood_many(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.neighbourhood(xs[i])

    @cython.cfunc
    def draw_many(self, rng: RandomNumbers, out: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            out[i] = self.draw(rng)

    @cython.cfunc
    def log_pdf_many(self, xs: Pointer, out: Pointer, n: Index, guarded: Flag) -> None:
        """For a model's column: of any length, and with missing readings."""
        i: Index
        for i in range(n):
            if fabs(xs[i]) < INFINITY:
                out[i] = self.evidence(xs[i]) if guarded else self.log_pdf(xs[i])
            else:
                out[i] = -INFINITY

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index) -> Index:
        """Add readings of weight 1, and return how many: fewer if a refresh becomes urgent."""
        raise NotImplementedError

    @cython.cfunc
    def recount(self) -> None:
        """After an exception within a batch, make the totals those of what was added."""

    @cython.cfunc
    def takes_gains(self) -> Flag:
        """Whether it has `count_faded` and `add_gained`."""
        return False

    @cython.cfunc
    def count_faded(self, n: Index) -> None:
        """Count readings that have faded too far to change anything else."""
        raise NotImplementedError

    @cython.cfunc
    def add_gained(self, xs: Pointer, ratios: Pointer, n: Index, gain: float) -> None:
        """Add readings of weight 1 whose gains are these shares of `gain`."""
        raise NotImplementedError

    @cython.cfunc
    def learn_many(self, xs: Pointer, n: Index) -> None:
        """Learn readings of weight 1, stopping to refresh just where single updates would."""
        done: Index = 0
        while done < n:
            step: Index = cython.cast(
                cython.Py_ssize_t, ceil(min(self.readings_until_due(), n - done))
            )
            if self.schedule is not None and self.is_small():
                step = 1
            step = self.add_many(xs + done, step)
            self.tally(step)
            done += step
            self.settle(False)
            PyErr_CheckSignals()

    @cython.cfunc
    def invert_cdf(self, q: float, x: float, low: float, high: float, scale: float) -> float:
        """Newton's method from x, falling back on bisection of [low, high]."""
        last_step: float = high - low
        _: Index
        for _ in range(2200):
            PyErr_CheckSignals()
            excess: float = self.cdf(x) - q
            if excess < 0.0:
                low = x
            else:
                high = x
            slope: float = self.pdf(x)
            step: float = excess / slope if slope > 0.0 else INFINITY
            if fabs(step) <= 1e-11 * scale:
                return min(max(x - step, low), high)
            if not (low < x - step < high and fabs(step) < 0.5 * last_step):
                step = x - (0.5 * low + 0.5 * high)
            if not low < x - step < high or high - low <= 1e-11 * scale:
                break
            x -= step
            last_step = fabs(step)
        return high

    @cython.ccall
    def heights(self, places: Any) -> Any:
        """The density at each of an array of finite places."""
        heights = np.array(places, np.float64)
        xs: Vector = heights
        self.ready(xs.shape[0])
        start: Index
        for start in range(0, xs.shape[0], 256):
            self.pdf_many(cython.address(xs[start]), min(256, xs.shape[0] - start))
            PyErr_CheckSignals()
        return heights

    @cython.cfunc
    def local_maxima(self, places: Any, tolerance: float) -> list[float]:
        """The middle of each run of ascending places that stands above both its sides.

        A rise or fall counts once it passes `tolerance`, as a share of the height. On a circle
        the places may start anywhere, and go round once.
        """
        xs: Vector = np.ascontiguousarray(places, np.float64)
        heights: Vector = self.heights(xs)
        found: list[float] = []
        rising: Flag = True
        level: float = 0.0
        first: Index = 0
        last: Index = 0
        i: Index
        for i in range(xs.shape[0] + 1):
            height: float = heights[i] if i < xs.shape[0] else 0.0
            if height > level * (1.0 + tolerance):
                rising, level, first, last = True, height, i, i
            elif height < level * (1.0 - tolerance):
                if rising:
                    turn: float = self.period() if xs[last] < xs[first] else 0.0
                    found.append(0.5 * xs[first] + 0.5 * (xs[last] + turn))
                rising, level = False, height
            elif rising:
                last = i
        return found
