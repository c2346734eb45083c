"""The nearest-neighbour density of several features."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY, floor, log, sqrt
from river.proba.base import MultivariateContinuousDistribution

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.hints import (
    Features,
)
from streamkde._core.base.inputs import whole
from streamkde._core.estimates.scanned import ScannedRows
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.description import Traits
from streamkde._core.learners.multivariate import Multivariate
from streamkde._core.maths.kernels import log_ball_volume
from streamkde._core.maths.points import spike_width
from streamkde._core.summaries.scan import Scan
from streamkde._display.notebook import as_html
from streamkde.densities.histogram import slice_of

STEP = cython.declare(cython.const[cython.int], 1)


@cython.final
@cython.cclass
class RowNeighbours(ScannedRows):
    k: Index  # 0 for automatic

    def __init__(self, k: Index, scaled: Flag) -> None:
        super().__init__(scaled)
        self.k = k

    def neighbours(self) -> float:
        return self.needed(0) / self.neighbour()

    @cython.cfunc
    def needed(self, group: Index) -> float:
        """The weight of k neighbours in a class."""
        held: float = self.group_weights[group]
        if self.k:
            return min(self.k * self.neighbour(), held)
        rate: float = 4.0 / (self.varying() + 4)
        return min(max(floor(0.5 * (held / self.unit()) ** rate + 0.5), 3.0) * self.unit(), held)

    @cython.cfunc
    def cost_of_neighbours(self, scan: Scan, group: Index) -> float:
        weight: float = self.needed(group) * (1.0 - 1e-9)
        if scan.tree is not None or scan.found == 0:
            scan.run(scan.limit_holding(weight, group))
        if len(self.labels) == 1:
            scan.shortlist(
                weight, cython.cast(cython.Py_ssize_t, min(weight / self.unit() + 1, 99.0))
            )
        return min(scan.cost_holding(weight, group if len(self.labels) > 1 else -1), 1e300)

    @cython.cfunc
    def half_step(self, scan: Scan) -> float:
        """The least radius that ties can be said to lie within."""
        step: float = INFINITY
        k: Index
        for k in range(scan.size):
            if self.profile[STEP, scan.columns[k]] > 0.0:
                step = min(step, self.profile[STEP, scan.columns[k]] * scan.factors[k])
        if step == INFINITY:
            step = 1.0 if self.scaled else spike_width(scan.point[0])
        return 0.5 * step

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        scan: Scan = self.aim()
        scan.found = 0
        log_scale: float = -self.log_unit_volume(scan) - log_ball_volume(scan.size)
        group: Index
        for group in range(len(self.labels)):
            self.evidence[group] = 0.0
            if self.group_counts[group] == 0 or scan.size == 0:
                continue
            radius: float = sqrt(self.cost_of_neighbours(scan, group))
            held: float = self.needed(group)
            if radius == 0.0:
                radius, held = self.half_step(scan), scan.weight_up_to(0.0, group)
            share: float = held / self.group_weights[group]
            self.evidence[group] = log(share) + log_scale - scan.size * log(radius)

    def radius(self, x: Any) -> float:
        self.read(x, False)
        if self.count == 0:
            return INFINITY
        scan: Scan = self.aim()
        scan.found = 0
        return sqrt(self.cost_of_neighbours(scan, 0))


@cython.annotation_typing(False)
class MultivariateKNNDensity(Multivariate, MultivariateContinuousDistribution):
    """A density from how far a point is from its nearest rows.

    With n rows, it is k over n times the volume of the ball that reaches the k-th nearest.
    As in one dimension its integral diverges, so `cdf` and `sample` come from the rows.

    Parameters
    ----------
    k
        The number of neighbours. By default half of n^(4/(d+4)), and at least 3.
    scale
        Measure distance in each feature's spreads. By default an automatic k does, and a given
        k uses the data's units.
    window
        Remember only the last so many rows, or a span such as "24h".
    half_life
        Halve a row's weight after so many more, or after a span.
    seed
        Makes the draws of `sample` repeatable.

    Examples
    --------
    >>> import streamkde as sk
    >>> density = sk.MultivariateKNNDensity(k=2)
    >>> density.update_many({"a": [0.0, 3.0, 9.0, 9.0], "b": [0.0, 4.0, 0.0, 9.0]})
    >>> density.radius({"a": 0.0, "b": 0.0}), round(density.pdf({"a": 0.0, "b": 0.0}), 5)
    (5.0, 0.00637)
    """

    _traits = Traits("density", "row", ("current_k",), lacks=("modes", "hdr"))
    _repr_html_ = as_html

    def __init__(
        self,
        k: int | None = None,
        scale: bool | None = None,
        *,
        window: Window = None,
        half_life: HalfLife = None,
        seed: int | None = None,
    ) -> None:
        scaled = k is None if scale is None else scale
        rows = RowNeighbours(0 if k is None else whole(k, "k"), scaled)
        self._start(rows, window, half_life, seed)
        self.k = k
        self.scale = scale

    @property
    def current_k(self) -> float:
        """The k in use: a whole number, unless it is automatic and the weights differ."""
        rows: Any = self._rows
        if self.k is not None or not rows.count:
            return self.k or float("nan")
        k = float(rows.neighbours())
        return int(k) if k.is_integer() else k

    def radius(self, x: Features) -> float:
        """The distance from the row x to the k-th nearest, in spreads if features are scaled."""
        rows: Any = self._rows
        return float(rows.radius(x))

    def _given(self, known: dict[Any, float], rest: list[Any]) -> Any:
        return slice_of(self, known, rest)
