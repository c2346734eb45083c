"""The share of the readings within a distance, over the length that this covers."""

from __future__ import annotations

from typing import Any, overload

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, log
from river.proba.base import ContinuousDistribution

from streamkde._core.base.hints import (
    Floats,
    Reading,
    Readings,
)
from streamkde._core.base.inputs import positive, rounding_slack
from streamkde._core.base.vectors import just_above
from streamkde._core.estimates.kernel_sum import KernelSum
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.kernels import kernel_named
from streamkde._core.maths.points import Points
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
