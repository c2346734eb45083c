"""Batch estimates of one variable: plain NumPy and SciPy, at a given setting."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from streamkde.replay.reference.kernels import KERNELS
from streamkde.replay.reference.remembering import Held
from streamkde.replay.reference.sample import (
    SortedReadings,
    centred,
    edge_slack,
    evenly,
    log_mean,
    stand_in_width,
)
from streamkde.replay.streams import Floats

EXACT = 1e-9
MOST_NODES = 200_000
SLIVER = 1e-8
FAR_SDS = 12
# No decimal lies on a lattice with this offset, and so no node lies on an edge.
OFF_LATTICE = (math.sqrt(5) - 1) / 2


class Quadrature(NamedTuple):
    """Nodes that cover a density, whose values times `step` add up to its mass within `error`."""

    nodes: Floats
    step: float
    error: float


def lattice(values: Floats, reach: float, step: float, origin: float = 0.0) -> tuple[Floats, bool]:
    """The nodes within reach of the ascending values, and whether that is all of them."""
    per_cell = math.ceil(reach / step)
    cells = np.unique(np.floor((values - origin) / (per_cell * step)))
    cells = np.unique([cells - 1, cells, cells + 1])
    kept = evenly(cells, MOST_NODES // per_cell)
    numbers = (kept[:, None] * per_cell + np.arange(per_cell)).ravel()
    nodes = np.unique(origin + numbers * step)
    return nodes, len(nodes) == len(cells) * per_cell


def ends_of(bounds: Any, period: Any) -> tuple[float, float]:
    low, high = (0, period) if period else bounds or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


class Reference:
    """The empirical distribution, which the others refine."""

    has_density = True
    tolerance = EXACT
    blur = 0.0  # `modes` may miss what is narrower than this
    dips_show = True  # among the `turning_points`, or close to the modes
    undefined = ""  # where `pdf` is NaN
    is_summed = False  # over the readings, so that each query is costly
    period: float | None = None
    masses: Floats = np.zeros(0)  # the places of point masses
    ranges_out = 1000.0  # where `pdf` has underflowed
    excess_noise = 1.0  # the most by which the variance may pass that of `noise`

    def __init__(self, sample: SortedReadings) -> None:
        self.sample = sample

    def pdf(self, x: Floats) -> Floats:
        raise NotImplementedError

    def log_pdf(self, x: Floats) -> Floats:
        return np.log(self.pdf(x))

    def cdf(self, x: Floats) -> Floats:
        return self.sample.cdf(x)

    def far_tail(self) -> tuple[Floats, Floats]:
        """Places where 1 - cdf rounds to 0 though mass lies above them, and that mass."""
        return np.zeros(0), np.zeros(0)

    def noise(self, x: Floats, heights: Floats) -> Floats:
        """The standard error of the density, given its heights at x; 0 if it is not known."""
        return 0 * x

    def stretch(self, x: Floats) -> Floats:
        """How closely the nodes of `grid` and `quadrature` lie at each x, in proportion."""
        return np.ones(len(x))

    def blur_at(self, x: Floats) -> Floats:
        return np.full(len(x), self.blur)

    def grid(self) -> Floats:
        """Where to compare densities: evenly spaced wherever there is mass, but for `stretch`."""
        raise NotImplementedError

    def quadrature(self) -> Quadrature | None:
        return None

    def turning_points(self) -> Floats:
        """Places among which every peak and every dip of the density shows."""
        return self.grid()

    def mode_tolerance(self) -> float:
        """The share of its height by which a peak may be missed."""
        return EXACT

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """In no promised order."""
        return self.sample.draw(n, rng)


class Empirical(Reference):
    has_density = False


class FittedNormal(Reference):
    def __init__(self, sample: SortedReadings, column: Floats, held: Held) -> None:
        super().__init__(sample)
        self.anchor, self.offset, deviation = centred(column[held.rows], held.shares)
        self.sigma = deviation / math.sqrt(held.variance_divisor) or stand_in_width(self.anchor)
        # Where one reading has nearly all the weight, the divisor loses digits.
        self.tolerance = max(EXACT, 1e-14 / held.variance_divisor)
        self.step = 2.0 ** math.floor(math.log2(self.sigma / 8))

    def pdf(self, x: Floats) -> Floats:
        return np.asarray(stats.norm.pdf(x - self.anchor, self.offset, self.sigma))

    def log_pdf(self, x: Floats) -> Floats:
        return np.asarray(stats.norm.logpdf(x - self.anchor, self.offset, self.sigma))

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(stats.norm.cdf(x - self.anchor, self.offset, self.sigma))

    def far_tail(self) -> tuple[Floats, Floats]:
        x = np.array([self.anchor + self.offset + FAR_SDS * self.sigma])
        return x, stats.norm.sf(x - self.anchor, self.offset, self.sigma)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.anchor + rng.normal(self.offset, self.sigma, n)

    def grid(self) -> Floats:
        return lattice(np.array([self.anchor + self.offset]), 9 * self.sigma, self.step)[0]

    def quadrature(self) -> Quadrature | None:
        nodes = self.grid()
        return Quadrature(nodes, self.step, EXACT) if (np.diff(nodes) == self.step).all() else None


class Binned(Reference):
    undefined = "bins so far from 0 that rounding decides their edges"

    def __init__(self, sample: SortedReadings, width: float, origin: float, smooth: int) -> None:
        super().__init__(sample)
        self.width, self.origin, self.smooth = width, origin, smooth
        bins, places = np.unique(self.bin_of(sample.values), return_inverse=True)
        # An even window has half a bin at each end.
        offsets = np.arange(-(smooth // 2), smooth // 2 + 1)
        window = np.where(np.abs(offsets) == smooth / 2, 0.5, 1.0) / smooth
        spread = np.outer(np.bincount(places, sample.shares), window)
        numbers, places = np.unique((bins[:, None] + offsets).ravel(), return_inverse=True)
        shares = np.bincount(places, spread.ravel()).astype(float)
        self.bins = SortedReadings(numbers, shares, numbers * 0, sample.n)

    def bin_of(self, x: Floats) -> Floats:
        return np.floor((x - self.origin + edge_slack(x, abs(self.origin))) / self.width)

    def pdf(self, x: Floats) -> Floats:
        number = self.bin_of(x)
        shares = self.bins.share_within(number, number)
        return np.where(np.abs(number) < 1e14, shares / self.width, np.nan)

    def cdf(self, x: Floats) -> Floats:
        number = self.bin_of(x)
        above = 1 - np.clip((x - self.origin) / self.width - number, 0, 1)
        return np.asarray(self.bins.cdf(number) - above * self.bins.share_within(number, number))

    def noise(self, x: Floats, heights: Floats) -> Floats:
        return np.sqrt(heights / (self.sample.n * self.width * self.smooth))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self.origin + self.width * (self.bins.draw(n, rng) + rng.random(n))

    def grid(self) -> Floats:
        numbers = np.unique(self.bins.values[:, None] + np.array([-0.5, 0.5, 1.5]))
        return np.asarray(self.origin + self.width * numbers)

    def quadrature(self) -> Quadrature | None:
        distinct = np.abs(self.grid()).max() < 1e14 * self.width
        return Quadrature(self.grid(), self.width, self.tolerance) if distinct else None


class DirectSum(Reference):
    """The direct sum, in which bounds and a period add images of the readings."""

    is_summed = True

    def __init__(
        self,
        sample: SortedReadings,
        kernel: str,
        bandwidth: float,
        bounds: Any = None,
        period: Any = None,
    ) -> None:
        super().__init__(sample)
        self.name, self.kernel, self.bandwidth = kernel, KERNELS[kernel], bandwidth
        self.reach, self.period = bandwidth * self.kernel.reach, period
        self.low, self.high = ends_of(bounds, period)
        self.blur = bandwidth / 8 if kernel == "rectangular" else 0.0
        self.dips_show = kernel != "rectangular"
        self.images = sample if (self.low, self.high) == (-np.inf, np.inf) else self._images()

    def copies(self, values: Floats) -> Floats:
        """The values and their images, a line for each reflection or turn."""
        length = self.high - self.low
        copies = [values % length] if self.period else [values]
        if not self.period:
            ends = [end for end in (self.low, self.high) if math.isfinite(end)]
            copies += [2 * end - values for end in ends[:1]]
        if math.isfinite(length):
            turn = length if self.period else 2 * length
            most = math.ceil(self.reach / turn) + 1
            copies = [copy + k * turn for copy in copies for k in range(-most, most + 1)]
        return np.array(copies)

    def _images(self) -> SortedReadings:
        values = self.sample.values
        images = self.copies(values).ravel()
        near = np.flatnonzero(np.abs(images - np.clip(images, self.low, self.high)) <= self.reach)
        near = near[np.argsort(images[near])]
        shares = self.sample.shares[near % len(values)]
        return SortedReadings(images[near], shares, shares * 0, self.sample.n)

    def pdf(self, x: Floats) -> Floats:
        x = x % self.period if self.period else x
        inside = (self.low <= x) & (x <= self.high)
        if self.name == "rectangular":
            reach = self.bandwidth + edge_slack(x, self.bandwidth)
            return inside * self.images.share_within(x - reach, x + reach) / (2 * self.bandwidth)
        values, shares = self.images.values, self.images.shares
        starts = np.searchsorted(values, x - self.reach)
        counts = np.searchsorted(values, x + self.reach, "right") - starts
        sums = np.zeros(len(x))
        # A point with many readings in reach is summed alone, and the others side by side.
        for i in np.flatnonzero(counts > 256):
            for start in range(starts[i], starts[i] + counts[i], 16384):
                near = slice(start, min(start + 16384, starts[i] + counts[i]))
                sums[i] += shares[near] @ self.kernel.pdf((x[i] - values[near]) / self.bandwidth)
        few, rank = np.flatnonzero(counts <= 256), 0
        while len(few := few[counts[few] > rank]):
            each = starts[few] + rank
            sums[few] += shares[each] * self.kernel.pdf((x[few] - values[each]) / self.bandwidth)
            rank += 1
        return np.asarray(inside * sums / self.bandwidth)

    def log_pdf(self, x: Floats) -> Floats:
        if self.kernel.reach == 1 or self.period:
            return super().log_pdf(x)
        values, shares = self.images.values, self.images.shares
        logs = (self.kernel.log_pdf((point - values) / self.bandwidth) for point in x)
        sums = [log_mean(each, shares / self.bandwidth) for each in logs]
        return np.where((self.low <= x) & (x <= self.high), sums, -np.inf)

    def far_tail(self) -> tuple[Floats, Floats]:
        if self.name != "gaussian" or self.high < math.inf:
            return super().far_tail()
        values = self.images.values
        x = values[-1:] + FAR_SDS * self.bandwidth
        return x, np.array([self.images.shares @ special.ndtr((values - x) / self.bandwidth)])

    def noise(self, x: Floats, heights: Floats) -> Floats:
        return np.sqrt(heights * 2 * self.kernel.moment(0, 2) / (self.sample.n * self.bandwidth))

    def _mass_below(self, x: float) -> float:
        values = self.images.values
        start = np.searchsorted(values, x - self.reach)
        near = slice(start, np.searchsorted(values, x + self.reach, "right"))
        parts = self.kernel.cdf((x - values[near]) / self.bandwidth)
        return float(self.images.running[start] + self.images.shares[near] @ parts)

    def cdf(self, x: Floats) -> Floats:
        below = [self._mass_below(point) for point in np.clip(x, self.low, self.high)]
        return np.asarray(np.array(below) - self._mass_below(self.low))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        x = super().draw(n, rng) + self.bandwidth * self.kernel.draw(n, 1, rng)[:, 0]
        if self.period:
            return np.asarray(x % self.period)
        while not np.array_equal(inside := x.clip(self.low, self.high), x):
            x = inside + (inside - x)
        return x

    def mode_tolerance(self) -> float:
        # A KDE looks for its modes on a grid, which steps over the ripples of a rough kernel.
        return {"gaussian": 1e-3, "rectangular": 0.5}.get(self.name, 0.125)

    def _lattice(self, step: float) -> tuple[Floats, float, bool]:
        ends = [end for end in (self.low, self.high) if math.isfinite(end)]
        if len(ends) == 2:
            step = (self.high - self.low) / math.ceil((self.high - self.low) / step)
        elif self.name == "gaussian":
            # Nodes that are exact doubles, however far from 0.
            step = 2.0 ** math.floor(math.log2(step))
        origin = ends[0] + step / 2 if ends else step * OFF_LATTICE * (self.name != "gaussian")
        nodes, whole = lattice(self.images.values, self.reach, step, origin)
        even = np.spacing(np.abs(nodes).max()) < 1e-7 * step or not origin
        return nodes[(self.low <= nodes) & (nodes <= self.high)], step, whole and even

    def grid(self) -> Floats:
        per_bandwidth = {"gaussian": 1.5, "laplace": 3}.get(self.name, 16)
        return self._lattice(self.bandwidth / per_bandwidth)[0]

    def quadrature(self) -> Quadrature | None:
        # The lattice sum is exact for a Gaussian, and for a box that is a whole number of steps.
        if self.name == "rectangular":
            nodes, step, whole = self._lattice(self.bandwidth / 4)
            whole &= self.images is self.sample
        else:
            nodes, step, whole = self._lattice(self.bandwidth / (2, 64)[self.name != "gaussian"])
        error = 1e-6 if self.name in ("gaussian", "rectangular") else 1e-4
        return Quadrature(nodes, step, error) if whole else None


class Ball(DirectSum):
    def __init__(self, sample: SortedReadings, epsilon: float) -> None:
        super().__init__(sample, "rectangular", epsilon)

        edges = np.unique([sample.values - epsilon, sample.values + epsilon])
        self.middles, widths = edges[1:] / 2 + edges[:-1] / 2, np.diff(edges)
        # Edges that differ only by rounding leave slivers, which are spikes or notches.
        slivers = widths < np.maximum(SLIVER * epsilon, 32 * edge_slack(edges[1:], epsilon))
        self.blur, self.dips_show = 4 * float(widths[slivers].max(initial=0.0)), True

    def turning_points(self) -> Floats:
        return self.middles if len(self.middles) else self.sample.values

    def mode_tolerance(self) -> float:
        return super().mode_tolerance() if self.blur > 4 * SLIVER * self.bandwidth else EXACT


class Neighbours(Reference):
    """`share` is that of k readings. With a `step`, each value stands for that width."""

    undefined = "the k-NN density where one repeated value fills the ball"

    def __init__(self, sample: SortedReadings, share: float, step: float = 0.0) -> None:
        super().__init__(sample)
        self.share, self.step = min(share, 1.0), step
        self.k = math.ceil(self.share * len(sample.values) * (1 - 1e-12))

    def radius(self, x: Floats) -> Floats:
        # The neighbours are a run of the sorted values: the best of those that hold the share.
        values, running = self.sample.values, self.sample.running
        ends = np.searchsorted(running[1:], running[:-1] + self.share * (1 - 1e-12))
        ends = np.maximum(ends, np.arange(len(values)))
        ends[0] = min(ends[0], len(values) - 1)
        low, high = values[ends < len(values)], values[ends[ends < len(values)]]
        runs = np.searchsorted(low / 2 + high / 2, x) + np.array([[-2], [-1], [0], [1]])
        runs = np.clip(runs, 0, len(low) - 1)
        return np.asarray(np.maximum(x - low[runs], high[runs] - x).min(axis=0))

    def is_plain(self) -> bool:
        """Whether the density peaks just where the radius is least: no ties, and equal weights."""
        sample = self.sample
        return bool(sample.repeats.max() == 1 and not np.ptp(sample.shares) and self.k > 2)

    def turning_points(self) -> Floats:
        """The radius is least midway along k neighbours, and greatest midway along one more."""
        values, k = self.sample.values, self.k
        ends = [(values[: len(values) - m], values[m:]) for m in (k - 1, k)]
        return np.concatenate([low / 2 + high / 2 for low, high in ends])

    def ball(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Its radius, the share in it with ties, and the distance between its outer readings."""
        radius, values = self.radius(x), self.sample.values
        reach = radius + edge_slack(x, radius)
        share = self.sample.share_within(x - reach, x + reach)
        below = self.sample.running[np.searchsorted(values, x - reach)]
        lowest, highest = (self.sample.value_at(below + f * share) for f in (1e-9, 1 - 1e-9))
        return radius, share, highest - lowest

    def pdf(self, x: Floats) -> Floats:
        radius, share, extent = self.ball(x)
        if self.step:
            return share / np.maximum(extent + self.step, 2 * radius - self.step)
        places = np.searchsorted(self.sample.values, x) + np.array([[-1], [0]])
        nearest = np.abs(self.sample.values.take(places, mode="clip") - x).min(axis=0)
        tied = (radius == 0) | ((nearest == radius) & (share * self.sample.n > 1.4))
        return self.share / np.where(tied, np.nan, 2 * radius)

    def grid(self) -> Floats:
        low, high = self.sample.value_at(np.array([0.005, 0.995]))
        return np.asarray(low + (high - low) * (np.arange(-20, 220) + OFF_LATTICE) / 200)


class Masses(Reference):
    """`alpha` is the smoothing, as a share of the total weight."""

    def __init__(self, sample: SortedReadings, alpha: float) -> None:
        super().__init__(sample)
        self.alpha, self.kinds = alpha, len(sample.values)

    def pdf(self, x: Floats) -> Floats:
        places = np.searchsorted(self.sample.values[:-1], x)
        shares = self.sample.shares[places] * (self.sample.values[places] == x)
        return np.asarray((shares + self.alpha) / (1 + self.alpha * self.kinds))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        masses = self.pdf(self.sample.values)
        return np.asarray(rng.choice(self.sample.values, n, p=masses / masses.sum()))

    def grid(self) -> Floats:
        return self.sample.values

    def quadrature(self) -> Quadrature:
        return Quadrature(self.grid(), 1.0, EXACT)
