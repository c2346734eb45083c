"""The nearest-neighbour density."""

from __future__ import annotations

from typing import Any, overload

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor
from cython.cimports.libc.string import memcpy
from river.proba.base import ContinuousDistribution

from streamkde._core.base.c_types import Flag, Index, Pointer
from streamkde._core.base.exported import (
    State,
    export_fields,
    restore_amounts,
)
from streamkde._core.base.hints import (
    Floats,
    Reading,
    Readings,
)
from streamkde._core.base.inputs import rounding_slack, whole
from streamkde._core.base.vectors import just_above
from streamkde._core.estimates.empirical import EmpiricalEstimate
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.univariate import Univariate
from streamkde._core.maths.points import Points
from streamkde._core.summaries.ranked import Ranking
from streamkde._core.summaries.sorted_buffer import SortedBuffer
from streamkde._display.notebook import as_html

CHOSEN = {"k": "k", "step": "step", "quantised": "quantised"}


@cython.final
@cython.cclass
class NeighbourEstimate(EmpiricalEstimate):
    k: float  # in units of `neighbour`
    automatic: Flag
    step: float  # the readings' resolution
    quantised: Flag

    def __init__(self, k: Any) -> None:
        self.automatic = k is None
        self.k = NAN if k is None else whole(k, "k")
        super().__init__(0.125)

    def export_chosen(self) -> State:
        return super().export_chosen() | export_fields(self, CHOSEN)

    def restore_chosen(self, chosen: State) -> None:
        super().restore_chosen(chosen)
        restore_amounts(self, CHOSEN, chosen)

    @cython.cfunc
    def choose(self) -> None:
        points: Points = self.store.outline(self.unit())
        self.degenerate = points.size == 1
        self.step = points.lone_width() if self.degenerate else points.resolution()
        if self.automatic:
            n: float = self.total / self.unit()
            self.k = min(max(floor(0.5 * n**0.8 + 0.5), 2.0), n) * self.unit() / self.neighbour()
            points.level_point_masses(0.0)
            self.quantised = not self.degenerate and points.tied_share() > 0.5

    @cython.cfunc
    def setting(self) -> Any:
        return int(self.k) if self.k == floor(self.k) else self.k

    @cython.cfunc
    def needed(self) -> float:
        return min(self.k * self.neighbour(), self.total)

    @cython.cfunc
    def neighbourhood(self, x: float) -> float:
        if self.count == 0 or fabs(x) == INFINITY:
            return INFINITY
        buffer: SortedBuffer = cython.cast(SortedBuffer, self.store, typecheck=True)
        return buffer.radius_holding(x, self.needed() * (1.0 - 1e-12))

    @cython.cfunc
    def neighbourhood_many(self, xs: Pointer, n: Index) -> None:
        flat: Ranking | None = cython.cast(SortedBuffer, self.store, typecheck=True).flat
        if flat is None:
            EmpiricalEstimate.neighbourhood_many(self, xs, n)
        else:
            flat.radii_holding(xs, n, self.needed() * (1.0 - 1e-12))

    @cython.cfunc
    def pdf(self, x: float) -> float:
        radius: float = self.neighbourhood(x)
        if radius >= 0.5 * self.step and not self.quantised:
            return self.needed() / self.total / (2.0 * radius)
        # Where ties shrink the ball below the resolution, a sensor's step is the least it spans.
        if not self.quantised and radius > 0.0 and self.store.nearest(x) != radius:
            return self.needed() / (2.0 * radius) / self.total
        reach: float = radius + rounding_slack(x, radius)
        top: float = just_above(x + reach)
        held: float = self.store.weight_between(x - reach, top)
        if not self.quantised:
            left: float = self.store.weight_between(x - reach, x)
            one_value: Flag = left == 0.0 or self.store.weight_between(x, top) == 0.0
            tied: Flag = radius == 0.0 or (held > 1.5 * self.unit() and one_value)
            return (held / self.step if tied else self.needed() / (2.0 * radius)) / self.total
        # On a lattice each value stands for a step's width, or the density would be a comb.
        before: float = self.store.weight_between(-INFINITY, x - reach)
        lowest: float = self.store.value_at(before + 1e-9 * held)
        highest: float = self.store.value_at(before + (1.0 - 1e-9) * held)
        return held / self.total / max(highest - lowest + self.step, 2.0 * radius - self.step)

    @cython.cfunc
    def pdf_many(self, xs: Pointer, n: Index) -> None:
        if self.quantised:
            EmpiricalEstimate.pdf_many(self, xs, n)
            return
        radii = cython.declare(cython.double[256])
        half_share: float = self.needed() / self.total / 2.0
        memcpy(radii, xs, 8 * n)
        self.neighbourhood_many(radii, n)
        i: Index
        for i in range(n):
            xs[i] = half_share / radii[i] if radii[i] >= 0.5 * self.step else self.pdf(xs[i])

    @cython.ccall
    def coverage(self, x: float) -> float:
        # The radius is noisier than a count: its logarithm wanders from place to place.
        return 0.5 * self.needed() / self.unit() / self.pdf(x)

    @cython.cfunc
    def runs(self) -> tuple[Any, Any]:
        """The values, and where a run of k readings from each ends: past the last, if none fits."""
        points: Points = self.store.points(self.unit())
        running = np.cumsum(np.append(0.0, points.weights()))
        needed: float = min(self.needed() * (1.0 - 1e-12), running[points.size])
        ends = np.searchsorted(running[1:], running[: points.size] + needed)
        return points.values(), np.maximum(ends, np.arange(points.size))

    @cython.ccall
    def landmarks(self) -> Any:
        """Where the ball has a value at each end, so that one leaves or enters it."""
        values, ends = self.runs()
        fits = ends < len(values)
        leaving = values[fits] / 2 + values[ends[fits]] / 2
        starts = np.searchsorted(ends, np.arange(len(values))) - 1
        places = np.union1d(leaving, (values[starts] / 2 + values / 2)[starts >= 0])
        if not self.quantised:
            return places
        # The density jumps there, but is level around a value that fills the ball by itself.
        low, high = places[: len(places) - 1], places[1:]
        alone = values[ends == np.arange(len(values))]
        inset = np.where(np.isin(low, alone) | np.isin(high, alone), 0.0, 1e-6 * (high - low))
        return np.unique(np.concatenate([places, low + inset, high - inset]))

    @cython.cfunc
    def modes(self) -> list[float]:
        if self.quantised or self.needed() > 1.5 * self.unit():
            return EmpiricalEstimate.modes(self)
        # One neighbour makes a pole at each reading, which the density just there does not show.
        values, ends = self.runs()
        least = np.diff(ends, append=len(values)) > 0
        return list(np.unique(values[least] / 2 + values[ends[least]] / 2).tolist())


@cython.annotation_typing(False)
class KNNDensity(Univariate, ContinuousDistribution):
    """A density from how far a point is from its nearest readings.

    With n readings, it is k / (2 n r), where r is the distance to the k-th nearest. This is not a
    bona fide density: its tails fall like 1/|x|, so its integral diverges. `cdf`, `quantile` and
    `sample` therefore come from the readings themselves.

    Parameters
    ----------
    k
        The number of neighbours. By default half of n^(4/5).
    window
        Remember only the last so many readings, or a span such as "24h".
    half_life
        Halve a reading's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> density = sk.KNNDensity(k=2)
    >>> density.update_many([1.0, 2.0, 4.0, 8.0])
    >>> density.radius(3.5), round(density.pdf(3.5), 4)
    (1.5, 0.1667)
    """

    _traits = Traits("density", "number", ("current_k",), lacks=("hdr",))
    _repr_html_ = as_html

    def __init__(
        self,
        k: int | None = None,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        self.k = k
        self._start(NeighbourEstimate(k), window, half_life, seed)

    @property
    def current_k(self) -> float:
        """The k in use: a whole number, unless it is automatic and the weights differ."""
        k: float = self._setting()
        return k

    @overload
    def radius(self, x: Reading) -> float: ...
    @overload
    def radius(self, x: Readings) -> Floats: ...
    def radius(self, x: Reading | Readings) -> float | Floats:
        """The distance to the k-th nearest reading, or to the farthest if there are fewer."""
        return self._neighbourhood(x)
