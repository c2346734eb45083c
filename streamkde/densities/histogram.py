"""The histogram, over any range."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor
from river.proba.base import ContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.inputs import number, positive, rounding_slack, whole
from streamkde._core.base.vectors import Scratch, just_above
from streamkde._core.estimates.sampled import SampledEstimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.points import Points
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.sample import Sample
from streamkde._display.notebook import as_html

scratch = cython.declare(Scratch, Scratch(2))
SLACK = cython.declare(cython.double, rounding_slack(1.0, 0.0))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _offset(x: float, origin: float) -> float:
    """From the origin, nudged up so that 0.3 is in the bin that starts at 3 * 0.1."""
    return x - origin + SLACK * (fabs(x) + fabs(origin))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _floor(place: float) -> float:
    """A finite floor, by a rounding trick that vectorises."""
    nearest: float = place + 6755399441055744.0 - 6755399441055744.0
    below: float = nearest - (1.0 if nearest > place else 0.0)
    return below if fabs(place) < 2e15 else min(max(place, -1e308), 1e308)


@cython.final
@cython.cclass
class HistogramEstimate(SampledEstimate):
    """Queries read bins by their number.

    With a fixed width those are the store. With an automatic one they are a view of finer
    cells, and the width is a whole number of cells, so that the counts stay exact.
    """

    width: float
    origin: float
    smooth: float
    automatic: Flag

    def __init__(self, bin_width: Any, origin: Any, smooth: Any) -> None:
        self.automatic = bin_width is None
        self.width = NAN if self.automatic else positive(bin_width, "bin_width")
        self.origin = number(origin, "origin")
        if not fabs(self.origin) <= 1e307:
            raise ValueError(f"origin must be a finite number, not {origin!r}")
        self.smooth = whole(smooth, "smooth", 10_000)
        self.view_width = self.automatic
        self.hold(Bins(0.0 if self.automatic else 1.0), 0.125 if self.automatic else 0.0)

    def export_chosen(self) -> State:
        return super().export_chosen() | {"bin_width": self.width}

    def restore_chosen(self, chosen: State) -> None:
        super().restore_chosen(chosen)
        self.width = chosen["bin_width"]
        require(0.0 < self.width < INFINITY, "the bin width")

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def offset(self, x: float) -> float:
        return _offset(x, self.origin)

    @cython.cfunc
    def viewed(self, stored: float) -> float:
        return _floor(stored / self.width)

    @cython.cfunc
    def stored(self, x: float) -> float:
        return self.offset(x) if self.automatic else self.viewed(self.offset(x))

    @cython.cfunc
    def store_many(self, xs: Pointer, n: Index) -> Index:
        room: Vector = np.empty(min(n, 65536))
        block: Pointer = cython.address(room[0])
        done: Index = 0
        while done < n and not (done and self.is_crowded()):
            size: Index = min(65536, n - done)
            i: Index
            origin: float = self.origin
            width: float = self.width
            automatic: Flag = self.automatic
            for i in range(size):
                offset: float = _offset(xs[done + i], origin)
                block[i] = offset if automatic else _floor(offset / width)
            done += SampledEstimate.store_many(self, block, size)
        return done

    @cython.cfunc
    def build_view(self, bins: Bins) -> Bins:
        view: Bins = Bins(0.0)
        view.assign(bins.cells(), 0.0)
        i: Index
        for i in range(view.size):
            view.table[0, i] = self.viewed(view.table[0, i])
            view.table[1, i] = 0.0
        view.set_width(1.0)
        view.fuse(0.0)
        return view

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        SampledEstimate.rescale(self, factor)
        if self.bins is not None and not self.removable:
            self.bins.fuse(1e-15 * self.unit())

    @cython.cfunc
    def choose(self) -> None:
        self.view = None
        points: Points = self.store.points(self.unit())
        self.degenerate = points.size == 1
        if self.degenerate:
            self.width = points.lone_width()
        else:
            points.level_point_masses(0.0)
            iqr: float = points.quantile(0.75) - points.quantile(0.25)
            spread: float = iqr if iqr > 0.0 else 1.349 * points.sd()
            self.width = max(2.0 * spread * points.n() ** (-1.0 / 3), 1e-300)
            if points.tied_share() > 0.3:
                # Whole steps of a quantised sensor, or some bins would catch one value more.
                self.round_width(float(f"{points.resolution():.6g}"))
        if self.schedule is not None and self.schedule.deferring:
            self.round_width(self.store.width)

    @cython.cfunc
    def round_width(self, step: float) -> None:
        if step > 0.0 and self.width < 1e15 * step:
            self.width = step * max(floor(self.width / step + 0.5), 1.0)

    @cython.cfunc
    def tidy(self) -> None:
        if self.bins is not None:
            self.regrid(self.bins, self.width / 16.0, self.width, self.width / 16.0)
            self.round_width(self.bins.width)

    @cython.cfunc
    def share_below(self, sample: Sample, bin_number: float, inside: float) -> float:
        """The share of the weight below the point `inside` (0 to 1) of the way through a bin."""
        half: float = floor(self.smooth / 2.0)
        below: float = sample.weight_between(-INFINITY, bin_number - half)
        return (below + self.window_sum(sample, bin_number, inside, 1.0)) / self.total

    @cython.cfunc
    def window_sum(self, sample: Sample, bin_number: float, inside: float, before: float) -> float:
        """The bins of the sliding window, each spread over `smooth` bins around itself.

        It adds up `before` times what lands below the centre bin, and `inside` times what lands
        in it.
        """
        if self.smooth == 1.0:
            return inside * sample.weight_between(bin_number, just_above(bin_number))
        half: float = floor(self.smooth / 2.0)
        top: float = just_above(bin_number + half)
        n: Index = sample.gather(bin_number - half, top, bin_number, -1.0, scratch)
        found: float = 0.0
        i: Index
        for i in range(n):
            start: float = scratch.table[0, i] + 0.5 * (self.smooth - 1.0)
            lower: float = min(max(start, 0.0), self.smooth)
            upper: float = min(max(start + 1.0, 0.0), self.smooth)
            found += scratch.table[1, i] * (before * lower + inside * (upper - lower))
        return found / self.smooth

    @cython.cfunc
    def pdf(self, x: float) -> float:
        bin_number: float = self.viewed(self.offset(x))
        return self.window_sum(self.sample(), bin_number, 1.0, 0.0) / self.total / self.width

    @cython.cfunc
    def cdf(self, x: float) -> float:
        bin_number: float = self.viewed(self.offset(x))
        inside: float = min(max((x - self.origin) / self.width - bin_number, 0.0), 1.0)
        return min(self.share_below(self.sample(), bin_number, inside), 1.0)

    @cython.cfunc
    def quantile(self, q: float) -> float:
        sample: Sample = self.sample()
        half: float = floor(self.smooth / 2.0)
        target: float = q * (1.0 - 1e-13)
        centre: float = sample.value_at(INFINITY if q == 1.0 else target * self.total)
        if q == 0.0 or q == 1.0:
            return self.origin + self.width * (centre + half + 1.0 if q else centre - half)
        # Smoothing moves no weight further than half a window.
        low: float = centre - half
        high: float = centre + half
        while low < high and fabs(low) + high - low < 2e15:
            middle: float = floor(0.5 * (low + high))
            if self.share_below(sample, middle, 1.0) < target:
                low = middle + 1.0
            else:
                high = middle
        held: float = self.window_sum(sample, low, 1.0, 0.0) / self.total
        inside: float = (q - self.share_below(sample, low, 0.0)) / held if held > 0.0 else 0.0
        return self.origin + self.width * (low + min(max(inside, 0.0), 1.0))

    @cython.cfunc
    def setting(self) -> Any:
        return self.width

    @cython.cfunc
    def distance(self, x: float) -> float:
        if self.automatic:
            return self.store.nearest(self.offset(x))
        return self.width * self.store.nearest((x - self.origin) / self.width - 0.5)

    @cython.cfunc
    def sf(self, x: float) -> float:
        bin_number: float = self.viewed(self.offset(x))
        inside: float = min(max((x - self.origin) / self.width - bin_number, 0.0), 1.0)
        if (
            below := self.share_below(self.sample(), bin_number, inside)
        ) < 0.5 or self.smooth > 1.0:
            return max(1.0 - below, 0.0) if below < 1.0 - 1e-13 else 0.0
        above: float = self.sample().weight_between(just_above(bin_number), INFINITY)
        return (above + self.window_sum(self.sample(), bin_number, 1.0 - inside, 0.0)) / self.total

    @cython.ccall
    def landmarks(self) -> Any:
        numbers = self.sample().points(self.unit()).values()
        half: float = floor(self.smooth / 2.0)
        changes = np.unique([-half - 1, -half, 1 - half, half - 1, half, half + 1])
        return self.origin + self.width * (np.unique(numbers[:, None] + changes) + 0.5)

    @cython.ccall
    def coverage(self, x: float) -> float:
        return self.total / self.unit() * self.width * self.smooth


@cython.annotation_typing(False)
class Histogram(Univariate, ContinuousDistribution):
    """A histogram that needs no range, and can choose its own bin width.

    With n readings, the density is a bin's count over n times its width. Only occupied bins take
    memory.

    Parameters
    ----------
    bin_width
        In the data's units. By default Freedman and Diaconis's 2 IQR n^(-1/3), in whole steps of
        a quantised sensor.
    origin
        An edge of a bin. Bins include their lower edge.
    smooth
        Average a window of this many bins, centred on the query's. If it is even, the bins at
        both ends count half.
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> histogram = sk.Histogram(bin_width=2.0)
    >>> histogram.update_many([0.5, 1.5, 2.5, 1e9])
    >>> histogram.pdf(1.0), histogram.cdf(3.0)
    (0.25, 0.625)
    """

    _traits = Traits("density", "number", ("current_bin_width",))
    _repr_html_ = as_html

    def __init__(
        self,
        bin_width: float | None = None,
        origin: float = 0.0,
        smooth: int = 1,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        self.bin_width = bin_width
        self.origin = origin
        self.smooth = smooth
        self._start(HistogramEstimate(bin_width, origin, smooth), window, half_life, seed)

    @property
    def current_bin_width(self) -> float:
        """The width in use. An automatic one is NaN before the first reading."""
        return float(self._setting())


def slice_of(density: Any, known: dict[Any, float], rest: list[Any]) -> Histogram:
    """A density of rows along its one remaining feature, tabulated and normalised."""
    if len(rest) > 1:
        raise NotImplementedError(
            f"for this density, give all the features but one, not all but {rest}"
        )
    ((low, high),) = density._extents(rest)
    width = (high - low) / 2048
    xs = low + width * (np.arange(2048) + 0.5)
    heights = density.pdf({name: np.full(2048, x) for name, x in known.items()} | {rest[0]: xs})
    if not heights.any():
        raise ValueError(f"the density is 0 at {known}, so nothing follows from it")
    histogram = Histogram(width, low, seed=density.seed)
    histogram.update_many(xs, np.where(heights > 1e-15 * heights.max(), heights / heights.max(), 0))
    return histogram
