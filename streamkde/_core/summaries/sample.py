"""What the bins and the sorted buffer have in common."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY

from streamkde._core.base.c_types import Index, Pointer
from streamkde._core.base.exported import (
    State,
)
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import Scratch
from streamkde._core.maths.points import Points


@cython.cclass
class Sample(Stateful):
    """Weighted values on a line, in order."""

    width: float  # values in one cell of this width are kept as their mean; 0 keeps each

    def export(self, window: Any) -> State:
        """The occupied cells. `window` has the values still in one, if any."""
        raise NotImplementedError

    def restore(self, cells: State) -> None:
        raise NotImplementedError

    @cython.cfunc
    def add(self, x: float, weight: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def add_many(self, xs: Pointer, n: Index, limit: Index) -> Index:
        """Add values of weight 1, and return how many. Bins stop on passing `limit` cells."""
        raise NotImplementedError

    @cython.cfunc
    def remove(self, x: float, weight: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def absorb(self, other: Sample, factor: float) -> None:
        raise NotImplementedError

    @cython.cfunc
    def wipe(self) -> None:
        raise NotImplementedError

    @cython.cfunc
    def distinct(self) -> Index:
        raise NotImplementedError

    @cython.cfunc
    def expect(self, queries: Index) -> None:
        """Prepare for this many queries with no change between them."""
        raise NotImplementedError

    @cython.cfunc
    def nearest(self, x: float) -> float:
        """The distance from x to the nearest value."""
        raise NotImplementedError

    @cython.cfunc
    def weight_between(self, low: float, high: float) -> float:
        """The weight in [low, high)."""
        raise NotImplementedError

    @cython.cfunc
    def gather(self, low: float, high: float, x: float, scale: float, into: Scratch) -> Index:
        """For the values in [low, high), put (value - x) * scale in row 0, weights in row 1."""
        raise NotImplementedError

    @cython.cfunc
    def value_at(self, weight: float) -> float:
        """The first value at which the running weight reaches `weight`."""
        raise NotImplementedError

    # The same for many at once, each answer in the place of its question.

    @cython.cfunc
    def weights_below(self, xs: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            xs[i] = self.weight_between(-INFINITY, xs[i])

    @cython.cfunc
    def values_at(self, weights: Pointer, n: Index) -> None:
        i: Index
        for i in range(n):
            weights[i] = self.value_at(weights[i])

    @cython.cfunc
    def points(self, unit: float) -> Points:
        raise NotImplementedError

    @cython.cfunc
    def outline(self, unit: float) -> Points:
        """Enough points to choose a setting from."""
        return self.points(unit)
