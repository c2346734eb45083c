"""The normal density."""

from __future__ import annotations

from typing import Any, overload

import cython
import numpy as np
from cython.cimports.libc.math import erfc, exp, fabs, log, sqrt
from river.proba.base import ContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.exported import (
    State,
)
from streamkde._core.base.hints import (
    Count,
    Floats,
)
from streamkde._core.base.inputs import draw_count
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import all_within, decay_within_range
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.normal import normal_quantiles, normal_shares
from streamkde._core.maths.points import spike_width
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.moments import Moments, export_moments, restore_moments
from streamkde._display.notebook import as_html


@cython.final
@cython.cclass
class NormalEstimate(Estimate):
    moments: Moments
    per_sigma: float  # 0 until computed
    log_peak: float
    has_log_peak: Flag

    # The readings since the largest step, as sums about the first of them. Under an outside window
    # they are all that is left once a wild reading has gone, and subtraction cannot recover them.
    last: float
    largest_step: float
    calm_count: Index
    calm_first: float
    calm_weight: float
    calm_sum: float
    calm_squares: float

    _transient = "per_sigma log_peak has_log_peak"

    def __init__(self) -> None:
        self.moments = Moments()

    def _reset_caches(self) -> None:
        self.per_sigma = 0.0

    def maker(self) -> Any:
        return NormalEstimate

    def export(self, window: Any) -> State:
        return super().export(window) | {"moments": export_moments([self.moments])}

    def restore(self, state: State) -> None:
        super().restore(state)
        restore_moments([self.moments], state["moments"])

    @cython.cfunc
    def is_order_free(self) -> Flag:
        return True

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        self.per_sigma = 0.0
        weight: float = w * g
        self.moments.add(x, weight)
        if 2.0 * fabs(x - self.last) >= self.largest_step:
            self.largest_step = max(self.largest_step, fabs(x - self.last) * (self.count > 1))
            self.calm_first, self.calm_count = x, 0
            self.calm_weight = self.calm_sum = self.calm_squares = 0.0
        self.last = x
        self.calm_count += 1
        self.calm_weight += weight
        self.calm_sum += weight * (x - self.calm_first)
        self.calm_squares += weight * (x - self.calm_first) * (x - self.calm_first)

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index) -> Index:
        self.per_sigma = 0.0
        self.largest_step, self.calm_count = 0.0, 0
        self.moments.add_many(xs, n)
        return n

    @cython.cfunc
    def learn_moments(self, part: Moments) -> None:
        """Learn readings of weight 1 that the caller has summed up."""
        self.per_sigma = 0.0
        self.largest_step, self.calm_count = 0.0, 0
        self.moments.merge(part, 1.0)
        self.tally(part.count)

    @cython.cfunc
    def takes_gains(self) -> Flag:
        return True

    @cython.cfunc
    def count_faded(self, n: Index) -> None:
        self.count += n
        self.moments.count += n

    @cython.cfunc
    def add_gained(self, xs: Pointer, ratios: Pointer, n: Index, gain: float) -> None:
        self.per_sigma, self.largest_step, self.calm_count = 0.0, 0.0, 0
        self.moments.add_weighted(xs, ratios, n, gain)

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        self.per_sigma = 0.0
        moments: Moments = self.moments
        self.stale |= moments.remove(x, w * g)
        if self.stale and self.calm_count == moments.count and 0.0 <= self.calm_squares < 1e200:
            self.fall_back_on_calm(x)

    @cython.cfunc
    def fall_back_on_calm(self, removed: float) -> None:
        """Only if the reading removed was too wild to be one of them."""
        mean: float = self.calm_sum / self.calm_weight
        if (
            removed - self.calm_first
        ) ** 2 * self.calm_weight > 4.0 * self.calm_count * self.calm_squares:
            moments: Moments = self.moments
            moments.reset()
            moments.count, moments.weight = self.calm_count, self.calm_weight
            moments.mean, moments.residue = self.calm_first + mean, 0.0
            moments.squares = max(self.calm_squares - mean * self.calm_sum, 0.0)

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.largest_step, self.calm_count = 0.0, 0
        self.moments.rescale(factor)

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        self.per_sigma = 0.0
        self.moments.merge(cython.cast(NormalEstimate, other, typecheck=True).moments, factor)

    @cython.cfunc
    def wipe(self) -> None:
        self.largest_step, self.calm_count = 0.0, 0
        self.moments.reset()

    @cython.ccall
    def sigma(self) -> float:
        return self.moments.sd(self.degrees_of_freedom()) if self.count > 1 else 0.0

    @cython.cfunc
    def ready(self, queries: Index) -> None:
        if self.per_sigma == 0.0:
            sigma: float = self.moments.sd(self.degrees_of_freedom())
            self.degenerate = sigma < 1e-300 or self.count == 1
            self.per_sigma = 1.0 / (spike_width(self.moments.mean) if self.degenerate else sigma)
            self.has_log_peak = False

    @cython.cfunc
    @cython.inline
    def standardised(self, x: float) -> float:
        self.ready(1)
        return (x - self.moments.mean - self.moments.residue) * self.per_sigma

    @cython.cfunc
    def pdf(self, x: float) -> float:
        moments: Moments = self.moments
        if moments.shrink == 1.0 and moments.squares > 1e-200 and self.count > 1:
            # The usual case, arranged so that the exponential does not wait for the root.
            precision: float = self.degrees_of_freedom() / moments.squares
            deviation: float = x - moments.mean - moments.residue
            falloff: float = exp(-0.5 * deviation * deviation * precision)
            return 0.3989422804014327 * sqrt(precision) * falloff
        z: float = self.standardised(x)
        return 0.3989422804014327 * self.per_sigma * exp(-0.5 * z * z)

    @cython.cfunc
    def log_pdf(self, x: float) -> float:
        z: float = self.standardised(x)
        if not self.has_log_peak:
            self.log_peak = log(0.3989422804014327 * self.per_sigma)
            self.has_log_peak = True
        return self.log_peak - min(0.5 * z * z, 1e300)

    @cython.cfunc
    def log_pdf_many(self, xs: Pointer, out: Pointer, n: Index, guarded: Flag) -> None:
        mean: float = self.moments.mean
        residue: float = self.moments.residue
        self.log_pdf(mean)
        log_peak: float = self.log_peak
        per_sigma: float = self.per_sigma
        i: Index
        for i in range(n):
            z: float = (xs[i] - mean - residue) * per_sigma
            out[i] = log_peak - min(0.5 * z * z, 1e300)

    @cython.cfunc
    def log_heights(self, xs: Pointer, n: Index) -> None:
        self.log_pdf_many(xs, xs, n, False)

    @cython.cfunc
    def cdf(self, x: float) -> float:
        return 0.5 * erfc(-0.7071067811865476 * self.standardised(x))

    @cython.cfunc
    def sf(self, x: float) -> float:
        return 0.5 * erfc(0.7071067811865476 * self.standardised(x))

    @cython.cfunc
    def own_moments(self) -> Moments:
        return self.moments

    @cython.ccall
    def landmarks(self) -> Any:
        self.ready(1)
        return self.moments.mean + np.linspace(-9.0, 9.0, 37) / self.per_sigma

    @cython.cfunc
    def quantile(self, q: float) -> float:
        self.quantile_many(cython.address(q), 1)
        return q

    @cython.cfunc
    def standardise(self, xs: Pointer, n: Index, sign: float) -> None:
        self.ready(1)
        mean: float = self.moments.mean
        residue: float = self.moments.residue
        scale: float = sign * self.per_sigma
        i: Index
        for i in range(n):
            xs[i] = (xs[i] - mean - residue) * scale

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        self.standardise(xs, n, 1.0)
        peak: float = 0.3989422804014327 * self.per_sigma
        i: Index
        if all_within(xs, n, -37.0, 37.0):
            decay_within_range(xs, n, 2, 0.0)
        else:
            for i in range(n):
                xs[i] = exp(-0.5 * xs[i] * xs[i])
        for i in range(n):
            xs[i] *= peak

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        self.standardise(xs, n, 1.0)
        normal_shares(xs, n)

    @cython.cfunc
    def sf_many(self, xs: Pointer, n: Index) -> None:
        self.standardise(xs, n, -1.0)
        normal_shares(xs, n)

    @cython.cfunc
    def quantile_many(self, xs: Pointer, n: Index) -> None:
        self.ready(1)
        normal_quantiles(xs, n)
        i: Index
        mean: float = self.moments.mean
        sigma: float = 1.0 / self.per_sigma
        for i in range(n):
            xs[i] = mean + xs[i] * sigma

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        return self.moments.mean + rng.normal() / self.per_sigma

    @cython.cfunc
    def distance(self, x: float) -> float:
        return fabs(x - self.moments.mean)

    @cython.cfunc
    def modes(self) -> list[float]:
        return [self.moments.mean]


@cython.annotation_typing(False)
class Gaussian(Univariate, ContinuousDistribution):
    """The normal density, or bell curve, with the readings' mean and variance.

    Parameters
    ----------
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> gaussian = sk.Gaussian(window=3)
    >>> gaussian.update_many([1, 2, 1e15, 3, 4, 5])
    >>> gaussian.mu, gaussian.sigma
    (4.0, 1.0)
    >>> round(gaussian.pdf(4.0), 4)
    0.3989
    """

    _traits = Traits("density", "number", ("mu", "sigma"))
    _repr_html_ = as_html

    def __init__(
        self, *, window: Window = None, half_life: HalfLife = None, seed: int | None = None
    ) -> None:
        self._start(NormalEstimate(), window, half_life, seed)

    @overload
    def sample(self, n: None = None) -> float: ...
    @overload
    def sample(self, n: Count) -> Floats: ...
    def sample(self, n: Count | None = None) -> float | Floats:
        """A random draw, or an array of `n`. With nothing remembered it is 0, as in river."""
        if self.n_samples:
            return Univariate.sample(self, n)
        return 0.0 if n is None else np.zeros(draw_count(n))

    @property
    def mu(self) -> float:
        """The mean; 0 while nothing is remembered, as in river."""
        return float(self._chosen().moments.mean)

    @property
    def sigma(self) -> float:
        """The standard deviation, with one degree of freedom taken, as in river."""
        return float(self._chosen().sigma())
