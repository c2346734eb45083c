"""The default kernel estimate: widths that follow the data, point masses and hard edges."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, fabs, log, log1p, sqrt

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.exported import State
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import add_up
from streamkde._core.estimates.estimate import Estimate
from streamkde._core.estimates.kernel_sum import KernelSum
from streamkde._core.estimates.single_width import SingleWidth
from streamkde._core.maths.layout import KernelLayout
from streamkde._core.maths.points import Points
from streamkde._core.summaries.base import Summary
from streamkde._core.summaries.bins import Bins, exact_bins
from streamkde._core.summaries.regrid import coarsen, grid_width, pin, rezone
from streamkde._core.summaries.sorted_buffer import SortedBuffer

# Past a hard edge the density is this far below its mirror image, in logarithms. No sum shows it,
# and yet points there can be ranked.
BEYOND_AN_EDGE = cython.declare(cython.double, 40.0)
# The density at a point mass is its share over this part of the local width.
POINT_WIDTH = cython.declare(cython.double, 2.0**-20)
NO_MASSES = cython.declare(Vector, np.zeros(0))


@cython.cfunc
def _piles_up_at_an_end(points: Points) -> Flag:
    tied: float = max(points.table[2, 0], points.table[2, points.size - 1])
    # Two levels are states, and already get kernels that keep them apart.
    return points.size > 2 and tied > max(3.5 * points.unit, 0.35 * points.total)


@cython.final
@cython.cclass
class LocalWidth(SingleWidth):
    """A plain kernel sum of width 1 over the readings' images under a warp, and point masses.

    With few readings there is no layout, and one width serves, unless they show a hard edge.
    """

    layout: KernelLayout | None

    # Built for the first query, and kept up to date from then on.
    images: KernelSum | None
    masses: Vector  # the weight in each point mass
    massed: float  # and in all of them
    lowest: float  # the ends of the domain, or the hard edges within it
    highest: float

    _transient = "images masses massed lowest highest"

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.masses = NO_MASSES
        self.images = None

    def export(self, window: Any) -> State:
        """A choice that is deferred goes unsaid, unless it is a layout."""
        state = super().export(window)
        if "chosen" not in state and self.store.distinct() + 3 < self.count:
            self.catch_up()
            state |= {} if self.layout is None else {"chosen": self.export_chosen()}
        return state

    def export_chosen(self) -> State:
        chosen = super().export_chosen()
        return chosen if self.layout is None else chosen | {"layout": self.layout.export()}

    def restore_chosen(self, chosen: State) -> None:
        super().restore_chosen(chosen)
        if "layout" in chosen:
            self.layout = KernelLayout(self.low, self.high, self.circular)
            self.layout.restore(chosen["layout"])

    def steps(self) -> Any:
        return super().steps() if self.layout is None else self.layout.pins()

    @cython.cfunc
    def turnover(self) -> float:
        """Small enough for the readings since a choice not to take the cdf far from their own."""
        return 0.02 + 1.36 / sqrt(self.count) if self.is_growing() else 1.0

    @cython.cfunc
    def next_look(self) -> Index:
        """Soon, since a new point mass is blurred until it has a cell to itself."""
        return self.count + self.count // 4

    @cython.cfunc
    def choose(self) -> None:
        self.layout = self.images = None
        points: Points = self.store.points(self.unit())
        if points.size == 1 or (points.n() < 16.5 and not _piles_up_at_an_end(points)):
            SingleWidth.choose(self)
            return
        self.view, self.view_width, self.degenerate = None, 0.0, False
        layout: KernelLayout = KernelLayout(self.low, self.high, self.circular)
        try:
            layout.fit(points)
        except OverflowError:
            SingleWidth.choose(self)
            return
        self.layout, self.images = layout, None
        self.bandwidth = min(
            layout.bulk_width * self.kernel.canonical, 10.0 * (self.high - self.low)
        )

    @cython.cfunc
    def tidy(self) -> None:
        bins: Bins | None = self.bins
        layout: KernelLayout | None = self.layout
        if bins is None or layout is None:
            SingleWidth.tidy(self)
            return
        self.drop_faded(bins)
        if bins.width or bins.distinct() > self.fine_cells:
            places, widths = layout.warp.widths()
            widths = widths * (
                8.0 * self.kernel.canonical / self.kernel.cells if self.kernel.has_edge else 1.0
            )
            if self.removable:
                self.regrid_window(bins, widths.min(), layout.pins())
            else:
                rezone(bins, places, widths, layout.pins(), self.fine_cells // 2, self.unit())
                self.keep_within_budget(bins, self.bandwidth)
        self.set_limit(bins)

    @cython.cfunc
    def suit_cells(self) -> None:
        if self.layout is None:
            SingleWidth.suit_cells(self)

    @cython.cfunc
    def regrid_window(self, bins: Bins, narrowest: float, pins: Any) -> None:
        """One width, since a reading must be found again. Finer cells are filled afresh."""
        if bins.width > narrowest / 5.0:
            self.next_width, self.stale = grid_width(narrowest / 24.0), True
        elif bins.width and len(pins) and not np.isin(pins, bins.zoning().pins()).all():
            self.next_width, self.stale = bins.width, True
        elif bins.distinct() > self.fine_cells // 2:
            coarsen(bins, self.fine_cells // 4, narrowest / 12.0, pins)
        if bins.zones is not None and not self.stale:
            pin(bins, pins)

    @cython.cfunc
    def wipe(self) -> None:
        pins = () if self.layout is None else self.layout.pins()
        SingleWidth.wipe(self)
        if self.bins is not None and len(pins):
            pin(self.bins, pins)
        self.layout = self.images = None

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        SingleWidth.rescale(self, factor)
        self.images = None

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        SingleWidth.absorb(self, other, factor)
        self.images = None

    @cython.cfunc
    def store_many(self, xs: Pointer, n: Index) -> Index:
        self.images = None
        return SingleWidth.store_many(self, xs, n)

    @cython.cfunc
    def add(self, x: float, w: float, g: float) -> None:
        SingleWidth.add(self, x, w, g)
        if self.images is not None:
            self.count_image(self.images, x, w * g)

    @cython.cfunc
    def remove(self, x: float, w: float, g: float) -> None:
        SingleWidth.remove(self, x, w, g)
        if self.images is not None:
            self.count_image(self.images, x, -w * g)

    @cython.cfunc
    def count_image(self, images: KernelSum, x: float, weight: float) -> None:
        """A cell's readings all go where the warp's tangent at its edge sends them, so that their
        sum is the same whether they are counted one by one or as a cell.
        """
        layout: KernelLayout | None = self.layout
        if layout is None or not layout.low <= x <= layout.high or self.stale:
            self.images = None
            return
        mass: Index = layout.mass_at(x) if layout.masses.shape[1] else -1
        if mass >= 0:
            kept: float = weight * layout.masses[1, mass]
            self.masses[mass] += weight - kept
            self.massed += weight - kept
            weight = kept
        edge: float = x if self.bins is None else self.bins.edge(x)
        found = cython.declare(cython.double[4])
        layout.warp.locate(edge, found)
        if weight > 0.0:
            images.store.add(found[2], weight)
        if edge != x and images.bins is not None:
            images.bins.displace(found[2], (x - edge) * found[3] * weight)
        if weight < 0.0:
            images.store.remove(found[2], -weight)

    @cython.cfunc
    def build_images(self, layout: KernelLayout) -> KernelSum:
        bins: Bins = (
            cython.cast(SortedBuffer, self.store).flatten().as_bins()
            if self.bins is None
            else self.bins
        )
        cells: Matrix = np.array(bins.cells(), order="C")
        n: Index = cells.shape[1]
        self.masses, self.massed = np.zeros(layout.masses.shape[1]), 0.0
        # An edge holds only while no reading lies beyond it.
        low: float = layout.low if cells[0, 0] >= layout.low else self.low
        high: float = layout.high if cells[0, n - 1] <= layout.high else self.high
        i: Index
        for i in range(n):
            x: float = cells[0, i]
            mass: Index = layout.mass_at(x) if layout.masses.shape[1] else -1
            if mass >= 0:
                self.masses[mass] = cells[2, i] * (1.0 - layout.masses[1, mass])
                self.massed += self.masses[mass]
                cells[2, i] *= layout.masses[1, mass]
            cells[0, i] = bins.edge(x)
            cells[1, i] += x - cells[0, i]
        found: Matrix = layout.warp.locate_each(cython.address(cells[0, 0]), n)
        for i in range(n):
            cells[0, i] = found[i, 2]
            cells[1, i] *= found[i, 3]

        images: KernelSum = KernelSum()
        images.kernel, images.bandwidth = self.kernel, self.kernel.canonical
        images.low, images.high = layout.warp.image(low), layout.warp.image(high)
        images.circular, images.exact = self.circular, self.exact
        images.restricted = images.low > -INFINITY or images.high < INFINITY
        table = np.asarray(cells)
        if self.exact:
            table = table[:, np.argsort(table[0], kind="stable")]
            images.hold(SortedBuffer(), 0.0)
            images.store.absorb(exact_bins(table[0], table[2], table[4]), 1.0)
        else:
            view: Bins = Bins(0.0)
            view.assign(table, grid_width(self.kernel.canonical / self.kernel.cells))
            images.hold(view, 0.0)
        self.lowest, self.highest = low, high
        return images

    @cython.cfunc
    @cython.inline
    def smooth(self, layout: KernelLayout) -> KernelSum:
        """The sum over the images, which has all the weight but the point masses'."""
        if self.images is None:
            self.images = self.build_images(layout)
        images: KernelSum = self.images
        images.total = max(self.total - self.massed, 1e-15 * self.total)
        images.count, images.square = self.count, self.square * (images.total / self.total)
        return images

    @cython.cfunc
    def ready(self, queries: Index) -> None:
        self.catch_up()
        if self.layout is None:
            SingleWidth.ready(self, queries)
        elif queries > 1:
            self.smooth(self.layout).store.expect(queries)

    @cython.cfunc
    def share_work(self, sharing: Flag) -> None:
        SingleWidth.share_work(self, sharing and self.layout is None)
        images = self.smooth(self.layout) if sharing and self.layout is not None else self.images
        if images is not None:
            cython.cast(KernelSum, images).share_work(sharing)

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        layout: KernelLayout | None = self.layout
        slopes = cython.declare(cython.double[256])
        i: Index
        if layout is None:
            SingleWidth.pdf_many(self, xs, n)
        elif self.restricted or layout.masses.shape[1]:
            Estimate.pdf_many(self, xs, n)
        else:
            layout.warp.images_of(xs, slopes, n)
            self.smooth(layout).pdf_many(xs, n)
            for i in range(n):
                xs[i] *= slopes[i]

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        layout: KernelLayout | None = self.layout
        slopes = cython.declare(cython.double[256])
        if layout is None:
            SingleWidth.cdf_many(self, xs, n)
        elif self.restricted or layout.masses.shape[1]:
            Estimate.cdf_many(self, xs, n)
        else:
            layout.warp.images_of(xs, slopes, n)
            self.smooth(layout).cdf_many(xs, n)

    @cython.cfunc
    def pdf(self, x: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.pdf(self, x)
        if self.restricted or layout.masses.shape[1]:
            return exp(self.log_pdf(x))
        found = cython.declare(cython.double[4])
        layout.warp.locate(x, found)
        slope: float = found[1]
        return self.smooth(layout).pdf(found[0]) * slope

    @cython.cfunc
    def log_pdf(self, x: float) -> float:
        return self.log_density(x, POINT_WIDTH)

    @cython.cfunc
    def evidence(self, x: float) -> float:
        """A point mass counts as a kernel would, or one repeat too few would rule a class out."""
        return self.log_density(x, 2.5)

    @cython.cfunc
    def log_density(self, x: float, point_width: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.log_pdf(self, x)
        if self.circular:
            x = self.fold(x)
        elif not self.low <= x <= self.high:
            return -INFINITY
        images: KernelSum = self.smooth(layout)
        found = cython.declare(cython.double[4])
        layout.warp.locate(x, found)
        inside: float = min(max(found[0], images.low), images.high)
        height: float = images.log_pdf(inside)
        if not self.lowest <= x <= self.highest:
            height -= BEYOND_AN_EDGE + 0.5 * (found[0] - inside) ** 2
        if layout.masses.shape[1]:
            height += log(images.total / self.total)
            mass: Index = layout.mass_at(x)
            if mass >= 0 and self.masses[mass] > 0.0:
                point: float = log(self.masses[mass] / self.total / point_width)
                height = max(height, point) + log1p(exp(-fabs(height - point)))
        return height + log(found[1])

    @cython.cfunc
    def massed_in(self, start: Index, stop: Index) -> float:
        stop = min(stop, self.masses.shape[0])
        return add_up(cython.address(self.masses[start]), stop - start) if start < stop else 0.0

    @cython.cfunc
    def cdf(self, x: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.cdf(self, x)
        images: KernelSum = self.smooth(layout)
        below: float = images.total * images.cdf(layout.warp.image(x))
        if layout.masses.shape[1]:
            below += self.massed_in(0, layout.masses_up_to(x))
        return 1.0 if x >= self.highest else min(below / self.total, 1.0)

    @cython.cfunc
    def sf(self, x: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.sf(self, x)
        images: KernelSum = self.smooth(layout)
        above: float = images.total * images.sf(layout.warp.image(x))
        if layout.masses.shape[1]:
            above += self.massed_in(layout.masses_up_to(x), self.masses.shape[0])
        return min(above / self.total, 1.0)

    @cython.cfunc
    def quantile(self, q: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.quantile(self, q)
        images: KernelSum = self.smooth(layout)
        # The first point mass at which the cdf reaches q.
        first: Index = 0
        stop: Index = layout.masses.shape[1]
        while first < stop:
            middle: Index = (first + stop) >> 1
            if self.cdf(layout.masses[0, middle]) < q * (1.0 - 1e-13):
                first = middle + 1
            else:
                stop = middle
        ceiling: float = layout.masses[0, first] if first < layout.masses.shape[1] else self.highest
        level: float = (q * self.total - self.massed_in(0, first)) / images.total
        y: float = images.quantile(1.0 if q == 1.0 else min(max(level, 0.0), 1.0))
        x: float = (
            self.lowest
            if y <= images.low
            else self.highest
            if y >= images.high
            else layout.warp.source(y)
        )
        return min(max(x, self.lowest), self.highest if q == 1.0 else ceiling)

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.draw(self, rng)
        images: KernelSum = self.smooth(layout)
        if self.massed and (mark := rng.uniform() * self.total) < self.massed:
            chosen: Index = int(np.searchsorted(np.cumsum(self.masses), mark))
            return layout.masses[0, min(chosen, layout.masses.shape[1] - 1)]
        x: float = min(max(layout.warp.source(images.draw(rng)), self.lowest), self.highest)
        return self.fold(x) if self.circular else x

    @cython.cfunc
    def draw_many(self, rng: RandomNumbers, out: Pointer, n: Index) -> None:
        layout: KernelLayout | None = self.layout
        if layout is None:
            SingleWidth.draw_many(self, rng, out, n)
        elif self.restricted or layout.masses.shape[1]:
            Estimate.draw_many(self, rng, out, n)
        else:
            self.smooth(layout).draw_many(rng, out, n)
            layout.warp.sources_of(out, n)

    @cython.cfunc
    def width_at(self, x: float) -> float:
        if self.layout is None:
            return self.bandwidth
        found = cython.declare(cython.double[4])
        self.layout.warp.locate(self.fold(x), found)
        return float(self.kernel.canonical / found[1])

    @cython.ccall
    def coverage(self, x: float) -> float:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.coverage(self, x)
        share: float = POINT_WIDTH / 3.5 if layout.mass_at(x) >= 0 else 1.0 / layout.excess_noise
        return SingleWidth.coverage(self, x) * share

    @cython.ccall
    def landmarks(self) -> Any:
        layout: KernelLayout | None = self.layout
        if layout is None:
            return SingleWidth.landmarks(self)
        places = self.smooth(layout).places_within(2)
        ys: Vector = places
        if ys.shape[0]:
            layout.warp.sources_of(cython.address(ys[0]), ys.shape[0])
        places = np.minimum(np.maximum(places, self.lowest), self.highest)
        masses = np.asarray(layout.masses)[0]
        if not len(masses):
            return np.unique(places)
        beside = np.concatenate([np.nextafter(masses, INFINITY), np.nextafter(masses, -INFINITY)])
        beside = beside[(beside > self.lowest) & (beside < self.highest)]
        return np.unique(np.concatenate([places, masses, beside]))
