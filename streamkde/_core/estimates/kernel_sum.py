"""A sum of kernels over a sample, on a line, between mirrors or around a circle."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, M_PI, exp, fabs, floor, ilogb, log, log1p, sqrt

from streamkde._core.base.c_types import Flag, Index, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    export_fields,
    require,
    restore_amounts,
)
from streamkde._core.base.inputs import rounding_slack
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import Scratch, dot, just_above, widened
from streamkde._core.estimates.sampled import SampledEstimate
from streamkde._core.estimates.series import PowerSeries
from streamkde._core.maths.kernels import Kernel, Normal
from streamkde._core.maths.points import Points
from streamkde._core.summaries.sample import Sample

# No Python code runs between filling and reading it, so every estimator can share it.
scratch = cython.declare(Scratch, Scratch(2))

# Kernel values this far below the peak, in logarithms, vanish beside it in a double.
INVISIBLE = cython.declare(cython.double, 38.0)
SMALLEST = cython.declare(cython.double, 745.0)  # and these vanish altogether
# How far below the peak a sum goes: with bins, and to rounding.
NEAR_DEPTH = cython.declare(cython.const[cython.double], 15.0)
DEPTH = cython.declare(cython.const[cython.double], 32.0)
FAR_TAIL = cython.declare(cython.double, 1e-4)  # a smaller share is no cdf's complement, or series
GRID_STEPS = cython.declare(cython.Py_ssize_t, 8)
WIDTHS = {"bandwidth": "bandwidth", "query_cell_width": "view_width"}


@cython.cclass
class KernelSum(SampledEstimate):
    kernel: Kernel
    bandwidth: float
    low: float
    high: float
    circular: Flag
    exact: Flag  # sum to rounding, as against the error of bins
    known_log_scale: float
    scaled_total: float
    scaled_bandwidth: float
    # While queries share their work: for the density, and for the cdf.
    near: PowerSeries | None
    below: PowerSeries | None

    _transient = "known_log_scale scaled_total scaled_bandwidth near below"

    def export_chosen(self) -> State:
        return super().export_chosen() | export_fields(self, WIDTHS)

    def restore_chosen(self, chosen: State) -> None:
        super().restore_chosen(chosen)
        restore_amounts(self, WIDTHS, chosen)
        require(0.0 < self.bandwidth <= 100.0 * (self.high - self.low), "the bandwidth")

    @cython.cfunc
    def accept(self, x: float, role: Any) -> float:
        if self.circular:
            return self.fold(x)
        if not self.low <= x <= self.high:
            raise ValueError(f"{role} is {x!r}, outside the bounds ({self.low}, {self.high})")
        return x

    @cython.cfunc
    def fold(self, x: float) -> float:
        """The point of the domain that x is an image of."""
        if self.circular:
            x -= self.high * floor(x / self.high)
            return x if 0.0 <= x < self.high else 0.0
        if self.high - self.low < INFINITY and not self.low <= x <= self.high:
            x -= (
                2.0
                * (self.high - self.low)
                * floor((x - self.low) / (2.0 * (self.high - self.low)))
            )
        if x < self.low:
            return min(2.0 * self.low - x, self.high)
        return max(2.0 * self.high - x, self.low) if x > self.high else x

    @cython.cfunc
    @cython.final
    def lifted_sum(self, sample: Sample, x: float, lift: float, depth: float) -> float:
        """The sum of weight exp(lift) K(u) / K(0), where that is above exp(-depth)."""
        kernel: Kernel = self.kernel
        h: float = self.bandwidth
        if kernel.has_edge:
            h += rounding_slack(x, h)
        reach: float = kernel.reach(lift + depth) * (1.0 + 1e-12) if lift < 1e300 else INFINITY
        radius: float = h * reach + sample.width
        radius += 2.0 * rounding_slack(x, radius)
        stop: Index = sample.gather(x - radius, x + radius, x, 1.0 / h, scratch)
        heights: Pointer = cython.address(scratch.table[0, 0])
        # Cells are found by their anchors, but it is their means that must decide.
        start: Index = 0
        while start < stop and heights[start] < -reach:
            start += 1
        while start < stop and heights[stop - 1] > reach:
            stop -= 1
        if lift < 600.0 and depth < 600.0:
            kernel.shape_near(heights + start, stop - start, lift)
        else:
            kernel.shape(heights + start, stop - start, lift)
        return dot(heights + start, cython.address(scratch.table[1, 0]) + start, stop - start)

    @cython.cfunc
    def share_work(self, sharing: Flag) -> None:
        self.near = self.below = None
        if sharing and isinstance(self.kernel, Normal):
            reach: float = self.kernel.reach(DEPTH if self.exact else NEAR_DEPTH)
            self.near = PowerSeries(self.sample(), self.bandwidth, reach, not self.exact, False)
            self.below = PowerSeries(
                self.sample(), self.bandwidth, self.kernel.reach(DEPTH), False, True
            )

    @cython.cfunc
    @cython.final
    def enough(self) -> float:
        """The least near sum to which the far values add no more than the tolerance."""
        return (1e-3 if self.exact else 3e-4) * self.total

    @cython.cfunc
    @cython.final
    def near_sum(self, sample: Sample, x: float) -> float:
        """The sum over the near values, or -1 if that is not enough."""
        series: PowerSeries | None = self.near
        found: float = -1.0 if series is None else series.sum_at(x)
        if found < 0.0:
            found = self.lifted_sum(sample, x, 0.0, DEPTH if self.exact else NEAR_DEPTH)
        return found if found >= self.enough() or self.kernel.compact else -1.0

    @cython.cfunc
    def log_sum(self, x: float) -> float:
        """log of the sum of weight K(u) / K(0), over the values that matter at x."""
        sample: Sample = self.sample()
        found: float = self.near_sum(sample, x)
        return log(found) if found >= 0.0 else self.log_far_sum(sample, x)

    @cython.cfunc
    @cython.final
    def log_far_sum(self, sample: Sample, x: float) -> float:
        lift: float = self.kernel.drop(sample.nearest(x) * (1.0 / self.bandwidth))
        # The rest add less than 1e-11 of the nearest value's share, or with bins 1e-3.
        margin: float = 25.0 if self.exact else 7.0
        depth: float = max(margin + 0.7 * (ilogb(self.total / self.unit()) + 1), 15.0)
        found: float = max(self.lifted_sum(sample, x, lift, depth), 1e-300)
        if found < 0.5 * self.unit():
            depth += log(self.unit() / found)
            found = max(self.lifted_sum(sample, x, lift, depth), 1e-300)
        return log(found) - lift

    @cython.cfunc
    def pdf(self, x: float) -> float:
        if self.restricted:
            return exp(self.log_pdf(x))
        sample: Sample = self.sample()
        scale: float = self.kernel.peak / self.bandwidth
        found: float = self.near_sum(sample, x)
        if found >= 0.0:
            return scale * (found / self.total)
        return exp(self.log_far_sum(sample, x) + self.log_scale())

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        series: PowerSeries | None = self.near
        if self.restricted or series is None:
            SampledEstimate.pdf_many(self, xs, n)
            return
        sums = cython.declare(cython.double[256])
        series.sums(xs, sums, n)
        enough: float = self.enough()
        scale: float = self.kernel.peak / self.bandwidth
        per_total: float = 1.0 / self.total
        i: Index
        for i in range(n):
            if sums[i] >= enough:
                xs[i] = scale * (sums[i] * per_total)
            elif sums[i] >= 0.0:
                xs[i] = exp(self.log_far_sum(series.sample, xs[i]) + self.log_scale())
            else:
                xs[i] = self.pdf(xs[i])

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        series: PowerSeries | None = self.below
        if self.restricted or series is None:
            SampledEstimate.cdf_many(self, xs, n)
            return
        sums = cython.declare(cython.double[256])
        series.sums(xs, sums, n)
        per_total: float = 1.0 / self.total
        i: Index
        for i in range(n):
            share: float = sums[i] * per_total
            xs[i] = min(share, 1.0) if share >= FAR_TAIL else self.cdf(xs[i])

    @cython.cfunc
    def sf_many(self, xs: Pointer, n: Index) -> None:
        self.complements(xs, n, FAR_TAIL)

    @cython.cfunc
    @cython.final
    def log_scale(self) -> float:
        if self.scaled_total != self.total or self.scaled_bandwidth != self.bandwidth:
            self.scaled_total, self.scaled_bandwidth = self.total, self.bandwidth
            self.known_log_scale = log(self.kernel.peak / self.bandwidth) - log(self.total)
        return self.known_log_scale

    @cython.cfunc
    def image(self, x: float, side: Index, order: Index) -> float:
        """The order-th image of x beyond the low (side -1) or high (side 1) end."""
        length: float = self.high - self.low
        if self.circular or order % 2 == 0:
            return x + side * order * length
        end: float = self.low if side < 0 else self.high
        return end + (end - x) + (side * (order - 1) * length if order > 1 else 0.0)

    @cython.cfunc
    def log_pdf(self, x: float) -> float:
        scale: float = self.log_scale()
        if not self.restricted:
            return self.log_sum(x) + scale
        if self.circular:
            x = self.fold(x)
        elif not self.low <= x <= self.high:
            return -INFINITY
        found: float = self.log_sum(x)
        side: Index
        order: Index
        for side in range(-1, 2, 2):
            for order in range(1, 10000):
                image: float = self.image(x, side, order)
                outside: float = self.low - image if side < 0 else image - self.high
                if not outside < INFINITY:
                    break
                drop: float = self.kernel.drop(max(outside, 0.0) / self.bandwidth)
                if drop == INFINITY or log(self.total) - drop < found - INVISIBLE:
                    break
                more: float = self.log_sum(image)
                if more > -INFINITY:
                    found = max(found, more) + log1p(exp(-fabs(found - more)))
        return found + scale

    @cython.cfunc
    def mass_below(self, x: float) -> float:
        series: PowerSeries | None = self.below
        found: float = -1.0 if series is None else series.sum_at(x)
        return found if found >= 0.0 else self.mass_beyond(x, -1, INVISIBLE)

    @cython.cfunc
    def mass_beyond(self, x: float, side: Index, depth: float) -> float:
        """The weight that the kernels put above x (side 1) or below it, on the open line."""
        sample: Sample = self.sample()
        radius: float = self.bandwidth * self.kernel.reach(depth) + sample.width
        low: float = min(x - radius, -just_above(-x))
        high: float = max(x + radius, just_above(x))
        mass: float = (
            sample.weight_between(high, INFINITY)
            if side > 0
            else sample.weight_between(-INFINITY, low)
        )
        n: Index = sample.gather(low, high, x, side / self.bandwidth, scratch)
        shares: Pointer = scratch.row(0, n)
        self.kernel.shares(shares, n)
        return mass + dot(shares, scratch.row(1, n), n)

    @cython.cfunc
    @cython.final
    def with_far_kernels(self, mass: float, x: float, side: Index) -> float:
        """A small mass beyond x again, from all the kernels that show in its first ten digits."""
        if mass > 2e-6 * self.total:
            return mass
        return self.mass_beyond(x, side, min(25.0 + log(self.total / mass), SMALLEST))

    @cython.cfunc
    def sf(self, x: float) -> float:
        share: float = 1.0 - self.cdf(x)
        if share > FAR_TAIL or self.circular or x >= self.high:
            return share
        mass: float = self.with_far_kernels(self.mass_beyond(x, 1, INVISIBLE), x, 1)
        if self.high < INFINITY:
            mass -= self.mass_beyond(self.image(x, 1, 1), 1, SMALLEST)
        if self.low > -INFINITY:
            mass += self.mass_beyond(self.image(x, -1, 1), -1, SMALLEST)
        return max(mass / self.total, 0.0)

    def period(self) -> float:
        return self.high if self.circular else 0.0

    def mean_and_variance(self) -> tuple[float, float]:
        """On a circle: the mean direction, and the variance of a wrapped normal as concentrated."""
        if not self.circular:
            return super().mean_and_variance()
        points: Points = self.store.points(self.unit())
        radian: float = self.high / (2.0 * M_PI)
        resultant = np.average(np.exp(1j * points.values() / radian), weights=points.weights())
        spread: float = max(-2.0 * log(abs(resultant)), 0.0) if points.size > 1 else 0.0
        return self.fold(radian * np.angle(resultant)), spread * radian * radian

    @cython.ccall
    def coverage(self, x: float) -> float:
        return (
            self.total / self.unit() * 2.0 * sqrt(M_PI) * self.width_at(x) / self.kernel.canonical
        )

    @cython.cfunc
    def width_at(self, x: float) -> float:
        return self.bandwidth

    @cython.cfunc
    def setting(self) -> Any:
        return self.bandwidth

    @cython.cfunc
    def reach(self) -> float:
        return self.bandwidth * self.kernel.reach(INVISIBLE)

    @cython.cfunc
    def cdf(self, x: float) -> float:
        if not self.low < x < self.high:
            return 0.0 if x <= self.low else 1.0
        # Each image of the stretch from the low end to x adds its mass.
        start: float = max(self.low, -1e308)
        mass: float = self.mass_below(x) - (self.mass_below(start) if self.restricted else 0.0)
        if not self.restricted:
            mass = self.with_far_kernels(mass, x, -1)
        side: Index
        order: Index
        for side in range(-1, 2 if self.restricted else -1, 2):
            for order in range(1, 10000):
                one: float = self.image(x, side, order)
                other: float = self.image(start, side, order)
                if not fabs(one) < INFINITY:
                    break
                if min(one, other) > self.high + self.reach():
                    break
                if max(one, other) < self.low - self.reach():
                    break
                mass += fabs(self.mass_below(one) - self.mass_below(min(other, 1e308)))
        return min(max(mass / self.total, 0.0), 1.0)

    @cython.cfunc
    def quantile(self, q: float) -> float:
        sample: Sample = self.sample()
        reach: float = self.reach() if self.kernel.compact or 0.0 < q < 1.0 else INFINITY
        low: float = self.low
        high: float = self.high
        if not self.circular:
            low = max(sample.value_at(0.0) - reach, low)
            high = min(sample.value_at(INFINITY) + reach, high)
        if q == 0.0 or q == 1.0:
            return high if q else low
        guess: float = sample.value_at(q * self.total)
        x: float = self.invert_cdf(q, guess, low, high, self.bandwidth)
        series: PowerSeries | None = self.below
        if series is not None and self.pdf(x) * self.bandwidth < 1e-4:
            # Where the cdf is flat its last digits decide, and a series has others.
            self.below = None
            x = self.invert_cdf(q, guess, low, high, self.bandwidth)
            self.below = series
        return x

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        x: float = self.pick(rng) + self.bandwidth * self.kernel.draw(rng)
        return self.fold(x) if self.restricted else x

    @cython.cfunc
    def draw_many(self, rng: RandomNumbers, out: Pointer, n: Index) -> None:
        sample: Sample = self.sample()
        kernel: Kernel = self.kernel
        marks = cython.declare(cython.double[256])
        i: Index
        for i in range(n):
            marks[i] = rng.uniform() * self.total
            out[i] = self.bandwidth * kernel.draw(rng)
        sample.values_at(marks, n)
        for i in range(n):
            out[i] += marks[i]
        for i in range(n if self.restricted else 0):
            out[i] = self.fold(out[i])

    @cython.ccall
    def landmarks(self) -> Any:
        return self.places_within(1)

    @cython.cfunc
    def places_within(self, bandwidths: Index) -> Any:
        """A grid over the parts of the domain that are this near to a value."""
        step: float = self.bandwidth / GRID_STEPS
        values = self.sample().points(self.unit()).values()
        if self.circular:
            values = np.concatenate([values - self.high, values, values + self.high])
        ascending: Vector = np.ascontiguousarray(values)
        places: Vector = np.empty(1024)
        n: Index = 0
        last: float = -INFINITY
        reach: Index = bandwidths * GRID_STEPS + 2
        i: Index
        for i in range(ascending.shape[0]):
            x: float = ascending[i]
            node: float = floor(x / step + 0.5) * step if fabs(x) < 1e15 * step else x
            k: Index = cython.cast(cython.Py_ssize_t, max(min((last - node) / step, reach), -reach))
            while k <= reach:
                x, k = node + k * step, k + 1
                if not x - last > 0.5 * step:
                    continue
                last = x
                if self.circular and not 0.0 <= x < self.high:
                    continue
                x = min(max(x, self.low), self.high)
                if n == places.shape[0]:
                    places = widened(places, 2 * n)
                places[n] = x
                n += n == 0 or x > places[n - 1]
        return np.asarray(places)[:n]

    @cython.cfunc
    def modes(self) -> list[float]:
        # Every maximum is near a value: look on a grid there, then climb.
        places = self.landmarks()
        if self.circular:
            # One turn, from the lowest point, so that no hump is cut in two.
            places = places if len(places) else np.zeros(1)
            places = np.roll(places, -np.argmin(self.heights(places)))
        found = self.local_maxima(places, 1e-12 if self.exact else 1e-7)
        if not self.kernel.has_edge:
            found = [self.climb(x, self.width_at(x) / GRID_STEPS) for x in found]
        if self.circular:
            found = [self.fold(x) for x in found]
            found = [0.0 if self.high - x < 1e-3 * self.width_at(x) else x for x in found]
        return sorted(found)

    @cython.cfunc
    def climb(self, x: float, step: float) -> float:
        height: float = self.log_pdf(x)
        _: Index
        for _ in range(20):
            PyErr_CheckSignals()
            step *= 0.5
            side: Index
            for side in range(-1, 2, 2):
                beside: float = self.log_pdf(x + side * step)
                if beside > height + 1e-14:
                    x, height = x + side * step, beside
                    break
        return x
