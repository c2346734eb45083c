"""The readings' own distribution, with no smoothing."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.c_types import Index, Pointer
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import just_above, just_above_each
from streamkde._core.estimates.sampled import SampledEstimate
from streamkde._core.summaries.sorted_buffer import SortedBuffer


@cython.cclass
class EmpiricalEstimate(SampledEstimate):
    def __init__(self, interval: float) -> None:
        self.hold(SortedBuffer(), interval)

    @cython.cfunc
    def cdf(self, x: float) -> float:
        above: float = just_above(x)
        share: float = self.store.weight_between(-INFINITY, above) / self.total
        return 1.0 if share > 1.0 - 1e-13 else share

    @cython.cfunc
    def sf(self, x: float) -> float:
        return min(self.store.weight_between(just_above(x), INFINITY) / self.total, 1.0)

    @cython.cfunc
    def quantile(self, q: float) -> float:
        # 0.3 of ten readings is three of them, although 0.1 * 3 * 10 is a little more.
        return self.store.value_at(INFINITY if q == 1.0 else q * self.total * (1.0 - 1e-13))

    @cython.cfunc
    def cdf_many(self, xs: Pointer, n: Index) -> None:
        just_above_each(xs, n)
        self.store.weights_below(xs, n)
        total: float = self.total
        i: Index
        for i in range(n):
            share: float = xs[i] / total
            xs[i] = 1.0 if share > 1.0 - 1e-13 else share

    @cython.cfunc
    def quantile_many(self, xs: Pointer, n: Index) -> None:
        total: float = self.total
        i: Index
        for i in range(n):
            xs[i] = INFINITY if xs[i] == 1.0 else xs[i] * total * (1.0 - 1e-13)
        self.store.values_at(xs, n)

    @cython.cfunc
    def draw_many(self, rng: RandomNumbers, out: Pointer, n: Index) -> None:
        rng.uniforms(out, n, self.total)
        self.store.values_at(out, n)

    def steps(self) -> Any:
        return self.store.points(self.unit()).values()

    def effective_size(self) -> float:
        return self.total / self.unit() if self.count else 0.0
