"""The default KDE's direct sum: kernels of one width over a warped line, and point masses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import integrate

from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.one_variable import DirectSum, Quadrature, Reference, ends_of
from streamkde.replay.reference.sample import SortedReadings
from streamkde.replay.streams import Floats

# Beyond the outermost nodes, the width grows by this share of the distance.
TAIL_GROWTH = 0.75
# A point mass is spread over so many local widths: in `pdf`, and where classes are compared.
POINT_WIDTH, CLASS_POINT_WIDTH = 2.0**-20, 2.5
# The log density drops by this much at a hard edge.
EDGE_DROP = 40.0


class WarpedLine:
    """The integral of slopes that run straight from node to node. A slope is 1 over a width."""

    def __init__(self, places: Floats, slopes: Floats) -> None:
        self.places, self.slopes = places, slopes
        self.images = integrate.cumulative_trapezoid(slopes, places, initial=0)

    def _split(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The nearest place among the nodes, the slope there, and the widths from there to x."""
        inside = np.clip(x, self.places[0], self.places[-1])
        slope = np.interp(inside, self.places, self.slopes)
        return inside, slope, (x - inside) * slope

    def slope(self, x: Floats) -> Floats:
        _, slope, beyond = self._split(x)
        return np.asarray(slope / (1 + TAIL_GROWTH * np.abs(beyond)))

    def image(self, x: Floats) -> Floats:
        inside, slope, beyond = self._split(x)
        node = np.searchsorted(self.places[1:-1], inside)
        y = self.images[node] + (inside - self.places[node]) * (self.slopes[node] + slope) / 2
        return np.asarray(y + np.sign(beyond) * np.log1p(TAIL_GROWTH * abs(beyond)) / TAIL_GROWTH)

    def source(self, y: Floats) -> Floats:
        inside = np.clip(y, self.images[0], self.images[-1])
        node = np.searchsorted(self.images[1:-1], inside)
        # The square of the slope runs straight along the images.
        part = (inside - self.images[node]) / np.diff(self.images)[node]
        left, right = self.slopes[node], self.slopes[node + 1]
        slope = np.hypot(np.sqrt(1 - part) * left, np.sqrt(part) * right)
        x = self.places[node] + 2 * (inside - self.images[node]) / (left + slope)
        beyond = np.sign(y - inside) * np.expm1(TAIL_GROWTH * np.abs(y - inside)) / TAIL_GROWTH
        return np.asarray(x + beyond / slope)


class WarpedSum(Reference):
    """At a `layout`, as docs/saved-format.md names its fields."""

    point_width = POINT_WIDTH
    is_summed = True
    ranges_out = 1e30  # the tails are log-normal, and underflow only so far away

    def __init__(
        self,
        sample: SortedReadings,
        kernel: str,
        layout: Mapping[str, Any],
        bounds: Any = None,
        period: Any = None,
    ) -> None:
        super().__init__(sample)
        self.layout, self.period, self.domain = layout, period, ends_of(bounds, period)
        self.line = WarpedLine(np.asarray(layout["places"]), np.asarray(layout["slopes"]))
        if period:
            self.line.images -= self.line.image(np.zeros(1))
        values = self.fold(sample.values)
        # An edge holds only while no reading lies beyond it.
        low, high = layout["edges"]
        self.low = low if values.min() >= low else self.domain[0]
        self.high = high if values.max() <= high else self.domain[1]

        self.smoothed = sample.shares.copy()
        masses = {}
        for value, kept in zip(layout["point_masses"], layout["smoothed_shares"], strict=True):
            masses[value] = self.smoothed[values == value].sum() * (1 - kept)
            self.smoothed[values == value] *= kept
        self.masses = np.array([value for value, share in masses.items() if share > 0], float)
        self.mass_shares = np.array([masses[value] for value in self.masses], float)
        self.smooth_share = float(self.smoothed.sum())

        self.centres = self.line.image(values)
        self.centres += np.interp(self.centres, self.line.images, layout["pulls"])
        order = np.argsort(self.centres)
        shares = self.smoothed[order] / self.smooth_share
        images = SortedReadings(self.centres[order], shares, sample.repeats[order], sample.n)
        ends = self.line.image(np.array([self.low, self.high])).tolist()
        domain = {"period": ends[1]} if period else {"bounds": ends}
        self.sum = DirectSum(images, kernel, KERNELS[kernel].canonical, **domain)
        self.dips_show, self.excess_noise = self.sum.dips_show, layout["excess_noise"]

    def fold(self, x: Floats) -> Floats:
        return x % self.period if self.period else x

    def stretch(self, x: Floats) -> Floats:
        return self.line.slope(self.fold(x))

    def blur_at(self, x: Floats) -> Floats:
        return self.sum.blur / self.stretch(x)

    def _source(self, y: Floats) -> Floats:
        return self.line.source(y).clip(self.low, self.high)

    def _spikes(self, x: Floats) -> Floats:
        """The height of the point mass at each x, over the slope."""
        shares = dict(zip(self.masses.tolist(), self.mass_shares / self.point_width, strict=True))
        return np.array([shares.get(each, 0.0) for each in x.tolist()]) if shares else 0 * x

    def pdf(self, x: Floats) -> Floats:
        x = self.fold(x)
        y = self.line.image(x).clip(self.sum.low, self.sum.high)
        smooth = self.smooth_share * self.sum.pdf(y) * ((self.low <= x) & (x <= self.high))
        return np.asarray((smooth + self._spikes(x)) * self.line.slope(x))

    def log_pdf(self, x: Floats) -> Floats:
        x = self.fold(x)
        y = self.line.image(x)
        inside = y.clip(self.sum.low, self.sum.high)
        logs = self.sum.log_pdf(inside) + math.log(self.smooth_share)
        logs -= ((x < self.low) | (x > self.high)) * (EDGE_DROP + (y - inside) ** 2 / 2)
        logs = np.logaddexp(logs, np.log(self._spikes(x))) + np.log(self.line.slope(x))
        return np.where((self.domain[0] <= x) & (x <= self.domain[1]), logs, -np.inf)

    def cdf(self, x: Floats) -> Floats:
        passed = np.append(0, self.mass_shares.cumsum())[np.searchsorted(self.masses, x, "right")]
        return np.asarray(passed + self.smooth_share * self.sum.cdf(self.line.image(x)))

    def far_tail(self) -> tuple[Floats, Floats]:
        y, shares = self.sum.far_tail()
        return self.line.source(y), self.smooth_share * shares

    def noise(self, x: Floats, heights: Floats) -> Floats:
        plain = self.sum.noise(x, heights * self.stretch(x))
        return plain / np.where(np.isin(x, self.masses), math.sqrt(self.point_width), 1)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        chances = np.append(self.mass_shares, self.smooth_share)
        *repeats, smooth = rng.multinomial(n, chances / chances.sum()).tolist()
        drawn = self._source(np.sort(self.sum.draw(smooth, rng)))
        return np.append(np.repeat(self.masses, np.array(repeats, int)), drawn)

    def grid(self) -> Floats:
        return np.setdiff1d(self._source(self.sum.grid()), self.masses)

    def quadrature(self) -> Quadrature | None:
        if (even := self.sum.quadrature()) is None:
            return None
        nodes = self._source(even.nodes)
        # Far from 0, doubles are too few to put each node where it belongs.
        placed = np.abs(self.line.image(nodes) - even.nodes).max() < 1e-7 * even.step
        return even._replace(nodes=nodes) if placed else None

    def turning_points(self) -> Floats:
        return np.union1d(self.grid(), self.masses)

    def mode_tolerance(self) -> float:
        # The slope has a corner at each node, and so may the density.
        return max(self.sum.mode_tolerance(), 0.02)
