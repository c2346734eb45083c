"""The histogram, over any range."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor
from cython.cimports.libc.string import memcpy
from river.proba.base import ContinuousDistribution

from streamkde._core.base.c_types import Bits, Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.exported import (
    State,
    require,
)
from streamkde._core.base.inputs import number, positive, rounding_slack, whole
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import Scratch, count_below, count_each_below, just_above
from streamkde._core.estimates.sampled import SampledEstimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.points import Points
from streamkde._core.summaries.bins import Bins, exact_bins
from streamkde._core.summaries.sample import Sample
from streamkde._display.notebook import as_html

scratch = cython.declare(Scratch, Scratch(2))
ROUNDER = cython.declare(cython.const[cython.double], 1.5 * 2.0**52)  # a sum with it is whole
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
    nearest: float = place + ROUNDER - ROUNDER
    below: float = nearest - (1.0 if nearest > place else 0.0)
    return below if fabs(place) < 2e15 else min(max(place, -1e308), 1e308)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bits(x: float) -> Bits:
    bits: Bits = 0
    memcpy(cython.address(bits), cython.address(x), 8)
    return bits


@cython.cfunc
def _count(
    xs: Pointer, n: Index, origin: float, width: float, first: float, tally: Vector
) -> Index:
    """Count readings until one is outside the table, or too near an edge to tell."""
    counts = cython.cast(cython.p_ulonglong, cython.address(tally[0]))
    size: Bits = tally.shape[0] - 1
    per_width: float = 1.0 / width
    # The sum has the place in its low bits, in fixed point, and a margin is added to that.
    shift: float = 1.5 * 2.0**32 - first - origin * per_width
    zero: Bits = _bits(1.5 * 2.0**32) - 8
    i: Index
    for i in range(n):
        fixed: Bits = _bits(xs[i] * per_width + shift) - zero
        if fixed >> 20 >= size or not fixed & 0xFFFF0:
            return i
        counts[fixed >> 20] += 1
    return n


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
    last_cell: Index  # that of the last quantile

    _transient = "last_cell"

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
        if not self.automatic and n >= 512 and self.bins is not None:
            self.count_densely(self.bins, xs, n)
            return n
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
    def count_densely(self, bins: Bins, xs: Pointer, n: Index) -> None:
        """Count in a table that spans the bulk of a batch, and add that to the bins."""
        probes = np.empty(33)
        numbers: Vector = probes
        i: Index
        for i in range(33):
            numbers[i] = self.stored(xs[i * (n - 1) // 32])
        probes.sort()
        reach: float = min(8.0 * (numbers[28] - numbers[4]) + 8.0 + n // 256, n, 65536.0)
        first: float = numbers[16] - reach
        # Further out, a product and the exact quotient could differ by more than the margin.
        near: Flag = fabs(first) + fabs(self.origin) / self.width < 2.0**28
        size: Bits = cython.cast(cython.ulonglong, 2.0 * reach) if near else 0
        tally = np.zeros(size + 1, np.int64)
        counts: Vector = tally.view(np.float64)
        i = 0
        while i < n:
            i += _count(xs + i, n - 1 - i, self.origin, self.width, first, counts)
            exact: float = self.stored(xs[i])
            if 0.0 <= exact - first < size:
                slots = cython.cast(cython.p_ulonglong, cython.address(counts[0]))
                slots[cython.cast(cython.Py_ssize_t, exact - first)] += 1
            else:
                bins.add(exact, 1.0)
            i += 1
        filled = tally.nonzero()[0]
        found = tally[filled].astype(np.float64)
        bins.absorb(exact_bins(filled + first, found, found), 1.0)

    @cython.cfunc
    def build_view(self, bins: Bins) -> Bins:
        view: Bins = Bins(1.0)
        n: Index = bins.cells().shape[1]
        cells: Matrix = bins.table
        # No more bins than cells, nor than their range spans.
        spanned: float = (cells[0, max(n - 1, 0)] - cells[0, 0]) / self.width + 3.0
        room: Index = cython.cast(cython.Py_ssize_t, spanned) if spanned < n else n
        table: Matrix = np.zeros((5, room + 10))
        size: Index = 0
        last: float = NAN
        width: float = self.width
        weight: float = 0.0
        count: float = 0.0
        i: Index
        for i in range(n):
            bin_number: float = _floor(cells[0, i] / width)
            if bin_number != last:
                size, last, weight, count = size + 1, bin_number, 0.0, 0.0
            weight, count = weight + cells[2, i], count + cells[4, i]
            table[0, size - 1], table[2, size - 1], table[4, size - 1] = last, weight, count
        view.table, view.size = table, size
        view.check_packing()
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

    @cython.cfunc
    def suit_cells(self) -> None:
        self.round_width(self.store.width)

    @cython.cfunc
    def weight_below(self, sample: Sample, bin_number: float, inside: float) -> float:
        """The weight below the point `inside` (0 to 1) of the way through a bin."""
        half: float = floor(self.smooth / 2.0)
        below: float = sample.weight_between(-INFINITY, bin_number - half)
        return below + self.window_sum(sample, bin_number, inside, 1.0)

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
        bins: Bins | None = self.summed_bins(1)
        if bins is None:
            return min(self.weight_below(self.sample(), bin_number, inside) / self.total, 1.0)
        middle: Index = bins.size >> 1
        guess: float = min(max(middle + (bin_number - bins.table[0, middle]), 0.0), bins.size - 1)
        cell: Index = cython.cast(cython.Py_ssize_t, guess)
        if bins.table[0, cell] != bin_number:
            cell = bins.below(bin_number)
        is_held: Flag = cell < bins.size and bins.table[0, cell] == bin_number
        own: float = bins.table[2, cell] if is_held else 0.0
        return min((bins.running[cell] + inside * own) / self.total, 1.0)

    @cython.cfunc
    def quantile(self, q: float) -> float:
        if self.invert(cython.address(q), 1, False):
            return q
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
            if self.weight_below(sample, middle, 1.0) < target * self.total:
                low = middle + 1.0
            else:
                high = middle
        held: float = self.window_sum(sample, low, 1.0, 0.0)
        short: float = q * self.total - self.weight_below(sample, low, 0.0)
        inside: float = short * (1.0 / held) if held > 0.0 else 0.0
        return self.origin + self.width * (low + min(max(inside, 0.0), 1.0))

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        if not self.look_up(xs, n, False):
            SampledEstimate.pdf_many(self, xs, n)

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        if not self.look_up(xs, n, True):
            SampledEstimate.cdf_many(self, xs, n)

    @cython.cfunc
    def sf_many(self, xs: Pointer, n: Index) -> None:
        self.complements(xs, n, 0.01)

    @cython.cfunc
    @cython.inline
    def summed_bins(self, queries: Index) -> Bins | None:
        """The bins, once they are plain and have been asked often enough to have running sums."""
        bins: Bins = cython.cast(Bins, self.sample(), typecheck=True)
        if not bins.summed:
            bins.expect(queries)
        is_plain: Flag = bins.summed and not bins.emptied and self.smooth == 1.0
        return bins if is_plain and bins.running.shape[0] == bins.size + 1 > 1 else None

    @cython.cfunc
    def look_up(self, xs: Pointer, n: Index, cumulative: Flag) -> Flag:
        """Plain bins are found by their distance from the middle one, or else by a search."""
        bins: Bins | None = self.summed_bins(n)
        if bins is None:
            return False
        numbers: Pointer = cython.address(bins.table[0, bins.size - 1]) + (1 - bins.size)
        weights: Pointer = cython.address(bins.table[2, 0])
        running: Pointer = cython.address(bins.running[0])
        size: Bits = bins.size
        shift: float = ROUNDER + ((bins.size >> 1) - numbers[bins.size >> 1])
        origin: float = self.origin
        width: float = self.width
        per_width: float = 1.0 / width
        total: float = self.total
        scale: float = 1.0 / total * (1.0 if cumulative else per_width)
        # Further from 0, a product and the exact quotient could differ by more than the margin.
        is_near: Flag = fabs(ROUNDER - shift) + size + fabs(origin) * per_width < 1e8
        margin: float = 0.499999 if is_near else -1.0
        is_near &= numbers[size - 1] - numbers[0] < 1e8
        lowest: float = numbers[0] - 0.51 if is_near else -INFINITY
        highest: float = numbers[size - 1] + 0.51 if is_near else INFINITY
        i: Index
        for i in range(n):
            place: float = (xs[i] - origin) * per_width - 0.5
            cell: Bits = _bits(place + shift) - _bits(ROUNDER)
            inside: float = place - numbers[cell] if cell < size else 1.0
            own: float = 0.0
            if fabs(inside) < margin:
                own, inside = weights[cell], inside + 0.5
            elif not lowest < place < highest:
                cell, inside = size if place > lowest else 0, 0.0
            else:
                wanted: float = _floor(_offset(xs[i], origin) / width)
                inside = min(max((xs[i] - origin) / width - wanted, 0.0), 1.0)
                cell = count_below(numbers, size, wanted)
                own = weights[cell] if cell < size and numbers[cell] == wanted else 0.0
            if cumulative:
                own = own * inside + running[cell]
            xs[i] = 1.0 if cumulative and own >= total else own * scale
        return True

    @cython.cfunc
    def quantile_many(self, xs: Pointer, n: Index) -> None:
        if not self.invert(xs, n, False):
            SampledEstimate.quantile_many(self, xs, n)

    @cython.cfunc
    @cython.inline
    def invert(self, levels: Pointer, n: Index, are_random: Flag) -> Flag:
        """The quantiles of plain bins. A level is often in the last one's bin, or the next."""
        bins: Bins | None = self.summed_bins(n)
        if bins is None:
            return False
        last: Index = bins.size - 1
        numbers: Pointer = cython.address(bins.table[0, last]) + -last
        weights: Pointer = cython.address(bins.table[2, 0])
        running: Pointer = cython.address(bins.running[0])
        origin: float = self.origin
        width: float = self.width
        total: float = self.total
        cell: Index = min(max(self.last_cell, 0), last)
        below: float = running[cell]
        above: float = running[cell + 1]
        per_weight: float = 1.0 / weights[cell]
        i: Index
        marks = cython.declare(cython.double[256])
        for i in range(n if are_random else 0):
            marks[i] = levels[i] * (1.0 - 1e-13) * total
        count_each_below(running + 1, last, marks, n if are_random else 0)
        for i in range(n):
            target: float = levels[i] * (1.0 - 1e-13) * total if levels[i] < 1.0 else INFINITY
            if are_random or not below < target <= above:
                if are_random:
                    cell = cython.cast(cython.Py_ssize_t, marks[i])
                elif cell < last and above < target <= running[cell + 2]:
                    cell += 1
                else:
                    cell = count_below(running + 1, last, target)
                below, above, per_weight = running[cell], running[cell + 1], 1.0 / weights[cell]
            inside: float = min(max((levels[i] * total - below) * per_weight, 0.0), 1.0)
            levels[i] = origin + width * (numbers[cell] + (inside if levels[i] < 1.0 else 1.0))
        self.last_cell = cell
        return True

    @cython.cfunc
    def draw_many(self, rng: RandomNumbers, out: Pointer, n: Index) -> None:
        rng.uniforms(out, n, 1.0)
        if not self.invert(out, n, True):
            SampledEstimate.quantile_many(self, out, n)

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
        below: float = self.weight_below(self.sample(), bin_number, inside) / self.total
        if below < 0.5 or self.smooth > 1.0:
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
