"""Readings in one ascending array: the sorted buffer's form for batches and for many queries."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ceil, fabs

from streamkde._core.base.c_types import Flag, Index, IntVector, Pointer, Vector
from streamkde._core.base.sorting import count_distinct, merged, sorted_copy, tally_repeats
from streamkde._core.base.vectors import Scratch, add_up, all_within, count_below, count_each_below
from streamkde._core.maths.points import Points
from streamkde._core.summaries.bins import Bins, exact_bins
from streamkde._core.summaries.moments import Moments
from streamkde._core.summaries.sample import Sample

NOTHING = cython.declare(Vector, np.zeros(0))


@cython.final
@cython.cclass
class Ranking(Sample):
    """It never changes. While it is `plain` each reading has weight 1 and a place of its own,
    which is its rank. Otherwise each value comes once, with its weight and count.
    """

    values: Vector
    different: Index
    plain: Flag
    weights: Vector
    counts: Vector
    running: Vector  # the weight before each value, and then the total
    moments: Any
    # After many searches: the places below each of some even steps, where a search then starts.
    searches: Index
    guide: IntVector
    guide_start: float
    steps_a_unit: float  # 0 while there is no guide

    _transient = "moments searches guide guide_start steps_a_unit"

    @cython.cfunc
    def as_bins(self) -> Bins:
        if self.plain:
            return exact_bins(self.values, None, None)
        return exact_bins(self.values, self.weights, self.counts)

    @cython.cfunc
    def with_readings(self, xs: Pointer, n: Index) -> Ranking:
        tallied = tally_repeats(xs, n)
        batch: Bins
        if tallied is not None:
            batch = exact_bins(tallied[0], tallied[1], tallied[1])
        elif self.plain:
            both: Ranking = _plain(merged(self.values, sorted_copy(xs, n)))
            # Where most readings repeat, their counts take less room.
            return both if 5 * both.different > n + self.size() else ranked(both.as_bins())
        else:
            batch = exact_bins(sorted_copy(xs, n), None, None)
        if self.size():
            batch.absorb(self.as_bins(), 1.0)
        return ranked(batch)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def size(self) -> Index:
        return self.values.shape[0]

    @cython.cfunc
    @cython.inline
    def first(self) -> Pointer:
        return cython.address(self.values[0])

    @cython.cfunc
    @cython.inline
    def below(self, x: float) -> Index:
        step: float = (x - self.guide_start) * self.steps_a_unit
        if self.steps_a_unit and 0.0 <= step < self.guide.shape[0] - 1:
            at: Index = cython.cast(cython.Py_ssize_t, step)
            start: Index = self.guide[at]
            return start + count_below(self.first() + start, self.guide[at + 1] - start, x)
        self.searches += 1
        if self.searches == 64 + self.size() // 64:
            self.make_guide()
        return count_below(self.first(), self.size(), x)

    @cython.cfunc
    def make_guide(self) -> None:
        n: Index = self.size()
        start: float = self.values[n // 64]
        steps_a_unit: float = n // 2 / (self.values[n - 1 - n // 64] - start)
        if not (0.0 < steps_a_unit < INFINITY and n < 2**31):
            return
        guide: IntVector = np.full(n // 2 + 1, n, np.intc)
        at: Index = 0
        i: Index
        for i in range(n):
            while at <= min((self.values[i] - start) * steps_a_unit, n // 2):
                guide[at], at = i, at + 1
        self.guide, self.guide_start, self.steps_a_unit = guide, start, steps_a_unit

    @cython.cfunc
    def distinct(self) -> Index:
        return self.different

    @cython.cfunc
    def nearest(self, x: float) -> float:
        i: Index = self.below(x)
        above: float = self.values[i] if i < self.size() else INFINITY
        return min(above - x, x - self.values[i - 1] if i else INFINITY)

    @cython.cfunc
    def weight_between(self, low: float, high: float) -> float:
        start: Index = self.below(low) if low > -INFINITY else 0
        return self.weight_of(start, self.below(high) if high < INFINITY else self.size())

    @cython.cfunc
    @cython.inline
    def weight_of(self, start: Index, stop: Index) -> float:
        """That of a run of places."""
        if self.plain or stop <= start:
            return max(stop - start, 0)
        # A difference of running sums would lose a few light weights.
        if start and stop - start <= 16 and stop <= self.weights.shape[0]:
            return add_up(cython.address(self.weights[start]), stop - start)
        return self.running[stop] - self.running[start]

    @cython.cfunc
    def sum_into(self, moments: Moments) -> None:
        moments.reset()
        if self.size() and self.plain:
            moments.add_many(self.first(), self.size())
        elif self.size():
            moments.add_weighted(self.first(), cython.address(self.weights[0]), self.size(), 1.0)
            moments.count = int(np.sum(self.counts))

    @cython.cfunc
    def running_moments(self) -> Any:
        """Of the places before each, about the middle one and from it: no outlier spoils others."""
        if self.moments is None:
            middle: Index = self.size() >> 1
            with np.errstate(all="ignore"):
                terms = np.subtract(self.values, self.values[middle])
                terms *= 1.0 if self.plain else np.asarray(self.weights)
                before = -np.cumsum(terms[:middle][::-1])[::-1]
                self.moments = np.concatenate([before, [0.0], np.cumsum(terms[middle:])])
        return self.moments

    @cython.cfunc
    def gather(self, low: float, high: float, x: float, scale: float, into: Scratch) -> Index:
        start: Index = self.below(low)
        n: Index = max(self.below(high) - start, 0)
        into.reserve(n)
        values: Pointer = self.first() + start
        distances: Pointer = into.row(0, n)
        weights: Pointer = into.row(1, n)
        i: Index
        for i in range(n):
            distances[i] = (values[i] - x) * scale
            weights[i] = 1.0
        for i in range(0 if self.plain else n):
            weights[i] = self.weights[start + i]
        return n

    @cython.cfunc
    def value_at(self, weight: float) -> float:
        last: Index = self.size() - 1
        if self.plain:
            return self.values[_place_of(weight, last)]
        return self.values[count_below(cython.address(self.running[1]), last, weight)]

    @cython.cfunc
    def weights_below(self, xs: Pointer, n: Index) -> None:
        count_each_below(self.first(), self.size(), xs, n)
        i: Index
        for i in range(0 if self.plain else n):
            xs[i] = self.running[cython.cast(cython.Py_ssize_t, xs[i])]

    @cython.cfunc
    def values_at(self, weights: Pointer, n: Index) -> None:
        values: Pointer = self.first()
        last: Index = self.size() - 1
        i: Index
        if self.plain:
            for i in range(n):
                weights[i] = values[_place_of(weights[i], last)]
            return
        count_each_below(cython.address(self.running[1]), last, weights, n)
        for i in range(n):
            weights[i] = values[cython.cast(cython.Py_ssize_t, weights[i])]

    @cython.cfunc
    def count_of(self, x: float) -> float:
        """How many readings have a value that is held."""
        if self.plain and self.different == self.size():
            return 1.0
        start: Index = self.below(x)
        return self.run_from(start) if self.plain else self.counts[start]

    @cython.cfunc
    @cython.inline
    def run_from(self, start: Index) -> Index:
        stop: Index = start + 1
        while stop < self.size() and self.values[stop] == self.values[start]:
            stop += 1
        return stop - start

    @cython.cfunc
    def radii_holding(self, xs: Pointer, n: Index, weight: float) -> None:
        """Replace each x with the radius of the least closed ball that holds this weight, or all.

        A run of that weight reaches less far to the left, and further right, the later it starts.
        """
        i: Index
        if not self.plain:
            for i in range(n):
                xs[i] = self.weighted_radius(xs[i], weight)
            return
        values: Pointer = self.first()
        k: Index = cython.cast(cython.Py_ssize_t, min(self.size(), max(1.0, ceil(weight))))
        firsts = cython.declare(cython.Py_ssize_t[64])
        while n > 0:
            block: Index = min(n, 64)
            for i in range(block):
                firsts[i] = 0
            # The searches go in step, so that none waits for memory.
            left: Index = self.size() - k
            while left > 0:
                half: Index = (left + 1) >> 1
                for i in range(block):
                    run: Pointer = values + (firsts[i] + half - 1)
                    firsts[i] += half * (xs[i] - run[0] > run[k] - xs[i])
                left -= half
            for i in range(block):
                xs[i] = max(xs[i] - values[firsts[i]], values[firsts[i] + k - 1] - xs[i])
            xs += block
            n -= block

    @cython.cfunc
    def weighted_radius(self, x: float, weight: float) -> float:
        radius: float = INFINITY
        low: Index = 0
        high: Index = min(self.below(x) + 1, self.size())
        while low < high:
            first: Index = (low + high) >> 1
            end: float = weight + self.running[first]
            to_left: float = x - self.values[first]
            to_right: float = self.value_at(end) - x
            if first == 0 or end <= self.running[self.size()]:
                radius = min(radius, max(to_left, to_right))
                if to_left > to_right:
                    low = first + 1
                    continue
            high = first
        return radius

    @cython.cfunc
    def points(self, unit: float) -> Points:
        points: Points = Points(self.different, unit, 0.0)
        i: Index = 0
        while i < self.size():
            run: Index = self.run_from(i)
            weight: float = run if self.plain else self.weights[i]
            count: float = run if self.plain else self.counts[i]
            points.append(self.values[i], weight, weight - weight / count)
            i += run
        return points

    @cython.cfunc
    def gaps_from(self, other: Ranking) -> tuple[float, float]:
        """The largest gap between the two empirical cdfs, and the area between them."""
        mine: Pointer = self.first()
        theirs: Pointer = other.first()
        n: Index = self.size()
        m: Index = other.size()
        per_mine: float = 1.0 / self.weight_of(0, n)
        per_theirs: float = 1.0 / other.weight_of(0, m)
        largest: float = 0.0
        area: float = 0.0
        gap: float = 0.0
        last: float = min(mine[0], theirs[0])
        i: Index = 0
        j: Index = 0
        while i < n or j < m:
            a: float = mine[i] if i < n else INFINITY
            b: float = theirs[j] if j < m else INFINITY
            x: float = min(a, b)
            # A gap counts only once all the repeats of a value are in.
            largest = max(largest, gap if x > last else 0.0)
            area += gap * (x - last)
            i, j, last = i + (a <= b), j + (a > b), x
            gap = fabs(self.weight_of(0, i) * per_mine - other.weight_of(0, j) * per_theirs)
        return largest, area


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _place_of(weight: float, last: Index) -> Index:
    """Among weights of 1: the weight's ceiling less 1."""
    return cython.cast(cython.Py_ssize_t, min(max(0.5, weight) * (1.0 - 2.0**-53), last))


@cython.cfunc
def _plain(ascending: Vector) -> Ranking:
    found: Ranking = Ranking.__new__(Ranking)
    found.values, found.plain = ascending, True
    found.weights = found.counts = found.running = NOTHING
    found.different = count_distinct(found.first(), found.size()) if found.size() else 0
    return found


@cython.cfunc
def weighted(values: Vector, weights: Vector, counts: Vector) -> Ranking:
    """From distinct ascending values, which it keeps."""
    n: Index = values.shape[0]
    if n == 0 or (
        all_within(cython.address(weights[0]), weights.shape[0], 1.0, 1.0)
        and all_within(cython.address(counts[0]), counts.shape[0], 1.0, 1.0)
    ):
        return _plain(values)
    found: Ranking = Ranking.__new__(Ranking)
    found.values, found.weights, found.counts, found.different = values, weights, counts, n
    found.running = np.zeros(n + 1)
    total: float = 0.0
    i: Index
    for i in range(n):
        total += weights[i]
        found.running[i + 1] = total
    return found


@cython.cfunc
def ranked(bins: Bins) -> Ranking:
    """From bins of width 0."""
    values, _, weights, _, counts = bins.cells()
    return weighted(values.copy(), weights.copy(), counts.copy())
