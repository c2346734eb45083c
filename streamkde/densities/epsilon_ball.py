"""The share of the readings within a distance, over the length that this covers."""

from __future__ import annotations

from typing import Any, overload

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, log
from river.proba.base import ContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, Pointer, Vector
from streamkde._core.base.hints import (
    Floats,
    Reading,
    Readings,
)
from streamkde._core.base.inputs import positive, rounding_slack
from streamkde._core.base.vectors import count_each_below, just_above, just_above_each
from streamkde._core.estimates.kernel_sum import KernelSum
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.kernels import kernel_named
from streamkde._core.maths.points import Points
from streamkde._core.summaries.ranked import Ranking
from streamkde._core.summaries.sorted_buffer import SortedBuffer
from streamkde._display.notebook import as_html


@cython.final
@cython.cclass
class BallEstimate(KernelSum):
    """The rectangular kernel, whose sum is a count."""

    def __init__(self, epsilon: Any) -> None:
        self.kernel = kernel_named("rectangular")
        self.bandwidth = NAN if epsilon is None else positive(epsilon, "epsilon")
        self.low, self.high, self.exact = -INFINITY, INFINITY, True
        self.hold(SortedBuffer(), 0.125 if epsilon is None else 0.0)

    @cython.cfunc
    def choose(self) -> None:
        points: Points = self.store.outline(self.unit())
        self.degenerate = points.size == 1
        if self.degenerate:
            self.bandwidth = points.lone_width()
            return
        points.level_point_masses(0.0)
        self.bandwidth = max(1.843 * points.spread(1.349) * points.n() ** -0.2, 1e-300)
        if points.tied_share() > 0.3:
            # On a lattice, an odd number of steps covers as many values wherever it is put.
            step: float = points.resolution()
            self.bandwidth = (floor(self.bandwidth / step) + 0.5) * step

    @cython.cfunc
    def neighbourhood(self, x: float) -> float:
        if self.count == 0 or fabs(x) == INFINITY:
            return 0.0
        reach: float = self.bandwidth + rounding_slack(x, self.bandwidth)
        return self.store.weight_between(x - reach, just_above(x + reach)) / self.total

    @cython.cfunc
    def pdf(self, x: float) -> float:
        return self.neighbourhood(x) / (2.0 * self.bandwidth)

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        flat: Ranking | None = cython.cast(SortedBuffer, self.store, typecheck=True).flat
        if flat is None:
            KernelSum.pdf_many(self, xs, n)
            return
        ends = cython.declare(cython.double[512])
        scale: float = 1.0 / self.total / (2.0 * self.bandwidth)
        self.find_ends(flat, xs, n, ends)
        i: Index
        for i in range(n):
            first: Index = cython.cast(cython.Py_ssize_t, ends[i])
            xs[i] = scale * flat.weight_of(first, cython.cast(cython.Py_ssize_t, ends[256 + i]))

    @cython.cfunc
    def find_ends(self, flat: Ranking, xs: Pointer, n: Index, ends: Pointer) -> None:
        """The first place in each ball, and 256 places on, the first beyond it."""
        i: Index
        h: float = self.bandwidth
        slack: float = rounding_slack(1.0, 0.0)
        for i in range(n):
            reach: float = h + slack * (fabs(xs[i]) + h)
            ends[i], ends[256 + i] = xs[i] - reach, xs[i] + reach
        just_above_each(ends + 256, n)
        count_each_below(flat.first(), flat.size(), ends, n)
        count_each_below(flat.first(), flat.size(), ends + 256, n)

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        """A ball's share of the cdf follows from its weight and its first moment."""
        flat: Ranking | None = cython.cast(SortedBuffer, self.store, typecheck=True).flat
        if flat is None or (n < 32 and flat.moments is None):
            KernelSum.cdf_many(self, xs, n)
            return
        moments: Vector = flat.running_moments()
        centre: float = flat.values[flat.size() >> 1]
        ends = cython.declare(cython.double[512])
        per_width: float = 0.5 / self.bandwidth
        per_total: float = 1.0 / self.total
        self.find_ends(flat, xs, n, ends)
        i: Index
        for i in range(n):
            x: float = xs[i]
            first: Index = cython.cast(cython.Py_ssize_t, ends[i])
            stop: Index = cython.cast(cython.Py_ssize_t, ends[256 + i])
            held: float = flat.weight_of(first, stop)
            lean: float = held * (x - centre) - (moments[stop] - moments[first])
            below: float = flat.weight_of(0, first) + 0.5 * held + lean * per_width
            # Far from the centre, or from 0, the moments have too few digits.
            sound: Flag = (fabs(x - centre) + 1e-3 * fabs(x)) * per_width < 500.0
            xs[i] = min(max(below * per_total, 0.0), 1.0) if sound else self.cdf(x)

    @cython.cfunc
    def log_pdf(self, x: float) -> float:
        return log(self.pdf(x))

    @cython.cfunc
    def modes(self) -> list[float]:
        return self.local_maxima(self.landmarks(), 1e-12)

    @cython.ccall
    def landmarks(self) -> Any:
        values = self.store.points(self.unit()).values()
        steps = np.unique([values - self.bandwidth, values + self.bandwidth])
        low, high = steps[: len(steps) - 1], steps[1:]
        # Where one reading leaves as another enters, rounding opens a sliver that is no hump.
        wide = high - low > np.minimum(4e-15 * np.abs(low), 0.1 * self.bandwidth)
        return (low / 2 + high / 2)[wide] if wide.any() else values


@cython.annotation_typing(False)
class EpsilonBall(Univariate, ContinuousDistribution):
    """A density from how many readings lie near a point, like a histogram bin that slides.

    With n readings, it is the number within ε of x, over 2 ε n.

    Parameters
    ----------
    epsilon
        The radius, in the data's units. By default 1.843 σ n^(-1/5), with a robust σ.
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> ball = sk.EpsilonBall(epsilon=1.0)
    >>> ball.update_many([1.0, 2.0, 4.0, 8.0])
    >>> ball.fraction(3.0), ball.pdf(3.0)
    (0.5, 0.25)
    """

    _traits = Traits("density", "number", ("current_epsilon",))
    _repr_html_ = as_html

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self._start(BallEstimate(epsilon), window, half_life, seed)

    @property
    def current_epsilon(self) -> float:
        """The radius in use. An automatic one is NaN before the first reading."""
        return float(self._setting())

    @overload
    def fraction(self, x: Reading) -> float: ...
    @overload
    def fraction(self, x: Readings) -> Floats: ...
    def fraction(self, x: Reading | Readings) -> float | Floats:
        """The share of the readings within ε of x."""
        return self._neighbourhood(x)
