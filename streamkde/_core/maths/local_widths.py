"""The width that a kernel should have at each place: as wide as the curvature there allows."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, M_PI, exp, fabs, log, sin, sqrt

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.vectors import widened
from streamkde._core.maths.points import Points

# Curvature counts once its squared score passes this, and more the more boxes there are to try.
DOUBT = cython.declare(cython.double, 4.0)
DOUBT_PER_LOG = cython.declare(cython.double, 3.5)
# Sharpened kernels are as noisy as plain ones that are narrower by this factor.
SHARPENING = cython.declare(cython.double, 1.36)
# Widths grow by this share of the distance, over the fourth root of the readings under a kernel.
GROWTH = cython.declare(cython.double, 1.2)
# Over that share, the nodes over which they are blurred.
BLUR = cython.declare(cython.double, 1.3)
MOST_KNOTS = cython.declare(cython.Py_ssize_t, 1024)
MOST_NODES = cython.declare(cython.Py_ssize_t, 2048)

# The rows of the table of knots.
PLACE = cython.declare(cython.const[cython.int], 0)
RANK = cython.declare(cython.const[cython.int], 1)  # the readings below it
FLOOR = cython.declare(cython.const[cython.int], 2)  # the least width that hides steps and cells
WIDTH = cython.declare(cython.const[cython.int], 3)
GRAIN = cython.declare(cython.const[cython.int], 4)  # the variance that lumps give to its rank


@cython.cfunc
def _lumpiness(points: Points, centre: Index) -> float:
    """The mean square by which points near this one stand out from their neighbours, in readings.

    It is small on a regular lattice. A single spike is no lump, so no point counts for more than
    its neighbours weigh.
    """
    values: Pointer = points.row(0)
    weights: Pointer = points.row(1)
    squares: float = 0.0
    i: Index
    for i in range(max(centre - 2, 2), min(centre + 3, points.size - 2)):
        room: float = values[i + 1] - values[i - 1]
        expected: float = weights[i - 1] * room / (values[i] - values[i - 2])
        expected = 0.5 * (expected + weights[i + 1] * room / (values[i + 2] - values[i]))
        usual: float = min(weights[i], weights[i - 1], weights[i + 1])
        squares += (min(fabs(weights[i] - expected), usual) / points.unit) ** 2
    return squares / 5.0


@cython.final
@cython.cclass
class LocalWidths:
    """Knots at quantiles of the readings, each with the widest kernel that blurs nothing there.

    Three boxes side by side measure curvature, at every place and size. Where it stands out from
    chance, it sets a ceiling: the width that balances bias and noise. Widths then grow away from
    those ceilings, no faster than the number of readings under a kernel can excuse.
    """

    table: Matrix
    size: Index
    first: Index  # the knots before this one, and from `stop` on, are images beyond the ends
    stop: Index
    n: float
    crowding: float  # how many readings are as noisy as one independent one

    def __init__(self, points: Points, low: float, high: float, circular: Flag) -> None:
        self.n = points.n()
        intervals: Index = min(cython.cast(cython.Py_ssize_t, 2.0 * sqrt(self.n)) + 2, MOST_KNOTS)
        self.table = np.empty((5, 3 * intervals + 3))
        self.first, self.stop = intervals + 1, 2 * intervals + 2
        self.place_knots(points, intervals, -INFINITY if circular else low, high)
        self.add_images(low, high, circular)
        repeating: float = points.repeating_unit() / points.unit
        self.crowding = max(self.measure_crowding(self.n / points.size), repeating)
        extent: float = self.place(self.stop - 1) - self.place(self.first)
        self.set_ceilings(min(extent, (high - low) / 6.0, 1e305))
        if not circular:
            self.narrow_ends(low, high)
        self.copy_to_images(circular)
        self.limit_growth()

    @cython.cfunc
    @cython.inline
    def row(self, row: Index) -> Pointer:
        return cython.address(self.table[row, 0])

    @cython.cfunc
    @cython.inline
    def place(self, knot: Index) -> float:
        return self.table[PLACE, knot]

    @cython.cfunc
    def place_knots(self, points: Points, intervals: Index, low: float, high: float) -> None:
        """Closer in rank towards the ends. A repeated value or a cell is spread over its step."""
        values: Pointer = points.row(0)
        weights: Pointer = points.row(1)
        tied: Pointer = points.row(2)
        i: Index = 0
        below: float = 0.0
        j: Index
        for j in range(intervals + 1):
            share: float = sin(0.5 * M_PI * j / intervals) ** 2
            while i < points.size - 1 and below + weights[i] < share * points.total:
                below += weights[i]
                i += 1
            step: float = min(
                values[i] - values[i - 1] if i else INFINITY,
                values[i + 1] - values[i] if i + 1 < points.size else INFINITY,
            )
            floor: float = 0.75 * step
            one_value: Flag = values[i] == points.table[5, i]
            if not one_value or tied[i] < 0.4 * weights[i] or weights[i] < 2.5 * points.unit:
                step = min(step, points.table[4, i]) if weights[i] > 1.5 * points.unit else 0.0
                floor = 2.0 * step
            inside: float = min((share * points.total - below) / weights[i], 1.0)
            knot: Index = self.first + j
            self.table[PLACE, knot] = min(max(values[i] + (inside - 0.5) * step, low), high)
            self.table[RANK, knot] = share * self.n
            self.table[GRAIN, knot] = (
                _lumpiness(points, i) if weights[i] > 1.5 * points.unit else 0.0
            )
            self.table[FLOOR, knot] = max(floor, 2.0**-48 * fabs(values[i]), 1e-290)

    @cython.cfunc
    def add_images(self, low: float, high: float, circular: Flag) -> None:
        """Continue the knots past each end of the domain, and move them to the table's start."""
        table = np.asarray(self.table)
        own = table[:, self.first : self.stop]
        count: Index = own.shape[1]
        self.size = self.stop
        if high < INFINITY:
            self.size += count
            table[:, self.stop :] = self.image(own, high, self.n, high - low, circular)
        if low > -INFINITY:
            table[:, :count] = self.image(own, low, 0.0, low - high, circular)
        else:
            self.table = np.ascontiguousarray(table[:, count : self.size])
            self.first, self.stop, self.size = 0, count, self.size - count

    @cython.cfunc
    def image(self, own: Any, end: float, rank: float, turn: float, circular: Flag) -> Any:
        if circular:
            return own + np.array([[turn], [self.n if turn > 0 else -self.n], [0], [0], [0]])
        mirrored = own[:, ::-1].copy()
        mirrored[PLACE] = end + (end - mirrored[PLACE])
        mirrored[RANK] = 2.0 * rank - mirrored[RANK]
        return mirrored

    @cython.cfunc
    @cython.inline
    def rank_at(self, x: float, near: Pointer) -> float:
        """The readings below x, by a walk from the knot `near`, which is left where that ends."""
        places: Pointer = self.row(PLACE)
        ranks: Pointer = self.row(RANK)
        if not places[0] < x < places[self.size - 1]:
            return ranks[0] if x <= places[0] else ranks[self.size - 1]
        low: Index = min(max(cython.cast(cython.Py_ssize_t, near[0]), 0), self.size - 2)
        while places[low] >= x:
            low -= 1
        while places[low + 1] < x:
            low += 1
        near[0] = low
        inside: float = (x - places[low]) / (places[low + 1] - places[low])
        return ranks[low] + inside * (ranks[low + 1] - ranks[low])

    @cython.cfunc
    @cython.inline
    def bend(self, start: Index, span: Index, near: Pointer, variance: Pointer) -> float:
        """The second difference of the counts in the box between two knots and those beside it.

        `near` has two knots near the outer ends.
        """
        left: float = self.table[PLACE, start]
        right: float = self.table[PLACE, start + span]
        inner: float = self.table[RANK, start + span] - self.table[RANK, start]
        outer: float = self.rank_at(right + (right - left), near + 1)
        outer -= self.rank_at(left - (right - left), near) + inner
        variance[0] = outer + 4.0 * inner
        return outer - 2.0 * inner

    @cython.cfunc
    def measure_crowding(self, readings_a_value: float) -> float:
        """Readings that were held or logged again bend the counts everywhere, at every size."""
        least: float = INFINITY
        near = cython.declare(cython.double[2])
        knots: Index = self.stop - self.first
        span: Index = 1
        while knots >= 32 * span:
            if self.n * span / knots >= 3.0 * readings_a_value:
                scores: Vector = np.empty(knots // 2 // span)
                i: Index
                for i in range(scores.shape[0]):
                    variance: float = 0.0
                    start: Index = self.first + knots // 4 + i * span
                    near[0], near[1] = start - span, start + 2 * span
                    bend: float = self.bend(start, span, near, cython.address(variance))
                    scores[i] = bend * bend / variance
                ascending = np.asarray(scores)
                ascending.sort()
                least = min(least, scores[scores.shape[0] // 2] / 0.455)
                if least < 1.5:
                    break
            span *= 2
        return max(min(least, (least / 1.5) ** 2), 1.0) if least < INFINITY else 1.0

    @cython.cfunc
    def set_ceilings(self, widest: float) -> None:
        widths: Pointer = self.row(WIDTH)
        places: Pointer = self.row(PLACE)
        ranks: Pointer = self.row(RANK)
        near = cython.declare(cython.double[2])
        j: Index
        for j in range(self.size):
            widths[j] = widest
        knots: Index = self.stop - self.first
        span: Index = 1
        while 2 * span <= knots:
            start: Index
            stride: Index = max(span // 3, 1)
            # The widest boxes need no proof: without one, the readings are taken as one hump.
            coarsest: Flag = 3 * span > knots
            doubt: float = 0.0 if coarsest else DOUBT + DOUBT_PER_LOG * log(knots / (3.0 * span))
            near[0] = near[1] = max(self.first - span, 0)
            for start in range(max(self.first - span, 0), min(self.stop, self.size - span), stride):
                variance: float = 0.0
                bend: float = self.bend(start, span, near, cython.address(variance))
                near[0], near[1] = near[0] + stride, near[1] + stride
                inner: float = ranks[start + span] - ranks[start]
                lumps: float = self.table[GRAIN, start] + self.table[GRAIN, start + span]
                proven: float = bend * bend - doubt * (variance * self.crowding + 4.0 * lumps)
                if proven > 0.0 and inner > 0.0 and places[start + span] > places[start]:
                    # Beside a tall neighbour, a box is cut no finer than its own count bears.
                    proven = min(proven, (2.0 * inner) ** 2)
                    noise: float = 0.282 * inner * self.crowding
                    ceiling: float = (
                        SHARPENING
                        * (places[start + span] - places[start])
                        * exp(0.2 * log(noise / proven))
                    )
                    for j in range(start, start + span + 1):
                        widths[j] = min(widths[j], ceiling)
            span += max(span // 3, 1)

    @cython.cfunc
    def narrow_ends(self, low: float, high: float) -> None:
        """Where the outermost readings lie close together there is an edge, and no proof is needed.

        In a tail they lie far apart, and this changes nothing.
        """
        inner: Index = 1
        while self.table[RANK, self.first + inner] < min(8.0 * self.crowding, 0.5 * self.n):
            inner += 1
        side: Index
        for side in range(2):
            end: Index = self.stop - 1 if side else self.first
            length: float = fabs(self.place(end - inner if side else end + inner) - self.place(end))
            if 0.0 < length < 0.25 * fabs((high if side else low) - self.place(end)):
                self.table[WIDTH, end] = min(self.table[WIDTH, end], length)

    @cython.cfunc
    def copy_to_images(self, circular: Flag) -> None:
        count: Index = self.stop - self.first
        j: Index
        for j in range(self.size):
            if not self.first <= j < self.stop:
                turned: Index = (j + count - self.first) % count
                own: Index = self.first + (turned if circular else count - 1 - turned)
                self.table[WIDTH, j] = self.table[WIDTH, own]

    @cython.cfunc
    def cap_readings(self, share: float) -> None:
        """Let no kernel be wider than the stretch that holds this share of the readings."""
        start: Index = 0
        j: Index
        k: Index
        for j in range(self.size):
            while self.table[RANK, j] - self.table[RANK, start + (start < j)] >= share * self.n:
                start += 1
            if self.table[RANK, j] - self.table[RANK, start] >= share * self.n:
                for k in range(start, j + 1):
                    self.table[WIDTH, k] = min(
                        self.table[WIDTH, k], self.place(j) - self.place(start)
                    )
        self.limit_growth()

    @cython.cfunc
    @cython.inline
    def growth(self, interval: Index, width: float) -> float:
        """How fast a width may grow between two knots: slowly, where a small bias would show."""
        readings: float = self.table[RANK, interval + 1] - self.table[RANK, interval]
        length: float = self.place(interval + 1) - self.place(interval)
        under: float = (
            readings * min(width / length, 1e30) / self.crowding if length > 0.0 else 1e30
        )
        # No more than there are between here and either end.
        under = min(under, self.table[RANK, interval] - self.table[RANK, 0])
        under = min(under, self.table[RANK, self.size - 1] - self.table[RANK, interval + 1])
        return GROWTH / sqrt(sqrt(max(under, 0.0) + 4.0))

    @cython.cfunc
    @cython.inline
    def spacing(self, interval: Index) -> float:
        """Between neighbouring readings, or across the interval if it holds less than one."""
        if not 0 <= interval < self.size - 1:
            return INFINITY
        readings: float = self.table[RANK, interval + 1] - self.table[RANK, interval]
        return (self.place(interval + 1) - self.place(interval)) / max(readings, 1.0)

    @cython.cfunc
    def limit_growth(self) -> None:
        widths: Pointer = self.row(WIDTH)
        j: Index
        for j in range(self.size):
            spacing: float = min(self.spacing(j - 1), self.spacing(j))
            widths[j] = max(widths[j], self.table[FLOOR, j], min(2.0 * spacing, 1e305))
        for j in range(1, self.size):
            length: float = self.place(j) - self.place(j - 1)
            widths[j] = min(widths[j], widths[j - 1] + length * self.growth(j - 1, widths[j - 1]))
        for j in range(self.size - 2, -1, -1):
            length = self.place(j + 1) - self.place(j)
            widths[j] = min(widths[j], widths[j + 1] + length * self.growth(j, widths[j + 1]))

    @cython.cfunc
    def excess_noise(self) -> float:
        return SHARPENING * self.crowding

    @cython.cfunc
    def in_the_bulk(self) -> float:
        """That of a third of the readings or less, as the width of a plain kernel."""
        own = np.asarray(self.table)[:, self.first : self.stop]
        order = own[WIDTH].argsort()
        ascending: Vector = own[WIDTH].take(order)
        ranks: Vector = own[RANK].take(order)
        held: float = 0.0
        j: Index
        for j in range(ascending.shape[0]):
            # Knots are as far apart in rank as the root of p (1 - p) says.
            held += sqrt(fabs(ranks[j] * (self.n - ranks[j]))) / self.n
            if held >= (ascending.shape[0] - 1) / (3.0 * M_PI):
                break
        return ascending[j] / SHARPENING

    @cython.cfunc
    def nodes(self, period: float) -> Any:
        """Places about a width apart, over 1 over the width at each."""
        stride: float = 1.0
        while (table := self.march(stride, period)) is None:
            stride *= 2.0
            if stride > 2.0**100:
                raise OverflowError("no stride gets across the readings")
        places, slopes = _smoothed(table)
        for _ in range(2 if period else 0):
            # The nodes do not repeat with the period, so the widths are tilted to meet at the seam.
            first, last = np.interp([0.0, 1.0], places / period, slopes)
            slopes = slopes * np.power(first / last, np.clip(places / period - 0.5, -1.0, 1.0))
        return places, slopes

    @cython.cfunc
    def march(self, stride: float, period: float) -> Any:
        table: Matrix = np.empty((3, 128))
        x: float = self.place(self.first) - 3.0 * self.table[WIDTH, self.first]
        end: float = self.place(self.stop - 1) + 3.0 * self.table[WIDTH, self.stop - 1]
        if period:
            x, end = -0.5 * period, 1.5 * period
        j: Index = 0
        n: Index = 0
        while n < MOST_NODES:
            while j < self.size - 2 and self.place(j + 1) <= x:
                j += 1
            left: float = self.table[WIDTH, j]
            right: float = self.table[WIDTH, j + 1]
            rising: float = self.growth(j, left)
            falling: float = self.growth(j, right)
            width: float = min(
                left + fabs(x - self.place(j)) * rising,
                right + fabs(self.place(j + 1) - x) * falling,
            )
            if n == table.shape[1]:
                table = widened(table, 2 * n)
            table[0, n], table[1, n] = x, width
            table[2, n] = BLUR / stride / max(rising, falling)
            n += 1
            if x >= end:
                return np.asarray(table)[:, :n]
            x += max(stride * width * 0.7, 2.0**-50 * fabs(x))
        return None


@cython.cfunc
def _smoothed(nodes: Any) -> Any:
    """Blur the logarithms of the widths over as many nodes as the last line says.

    Where readings are many, a kink would show in the density.
    """
    table: Matrix = np.array(nodes, order="C")
    n: Index = table.shape[1]
    logs: Pointer = cython.address(table[1, 0])
    i: Index
    for i in range(n):
        logs[i] = log(logs[i])
    # A recursive filter, twice each way, is close enough to a Gaussian blur.
    kept: Pointer = cython.address(table[2, 0])
    for i in range(n):
        kept[i] /= kept[i] + 2.0
    _: Index
    for _ in range(2):
        for i in range(1, n):
            logs[i] += kept[i] * (logs[i - 1] - logs[i])
        for i in range(n - 2, -1, -1):
            logs[i] += kept[i] * (logs[i + 1] - logs[i])
    for i in range(n):
        logs[i] = exp(-logs[i])
    return np.asarray(table)[:2]
