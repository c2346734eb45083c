"""A kernel estimate with one bandwidth: a number, or what a rule chooses."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.libc.math import INFINITY, NAN

from streamkde._core.base.inputs import number, positive
from streamkde._core.estimates.kernel_sum import KernelSum
from streamkde._core.maths.bandwidth import check_rule, choose_bandwidth
from streamkde._core.maths.kernels import kernel_named
from streamkde._core.maths.points import Points
from streamkde._core.summaries.bins import Bins
from streamkde._core.summaries.regrid import grid_width
from streamkde._core.summaries.sorted_buffer import SortedBuffer

# The named rules are meant to match a batch program's figure, so they are refreshed more often:
# the share of the weight that turns over between refreshes.
INTERVALS = {
    "auto": 1 / 8.0,
    "isj": 1 / 8.0,
    "sj": 1 / 128.0,
    "silverman": 1 / 256.0,
    "scott": 1 / 256.0,
    "": 0.5,
}


def _ends(bounds: Any) -> tuple[float, float]:
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}") from None
    low = -INFINITY if low is None else number(low, "a bound")
    high = INFINITY if high is None else number(high, "a bound")
    if not low < high:
        raise ValueError(f"bounds must have low < high, not {bounds!r}")
    return low, high


@cython.cclass
class SingleWidth(KernelSum):
    rule: str  # empty for a fixed bandwidth

    def __init__(self, kernel: Any, bandwidth: Any, bounds: Any, period: Any, exact: Any) -> None:
        self.kernel = kernel_named(kernel)
        self.rule = check_rule(bandwidth) if isinstance(bandwidth, str) else ""
        self.bandwidth = NAN if self.rule else positive(bandwidth, "bandwidth")
        self.low, self.high = _ends((None, None) if bounds is None else bounds)
        if period is not None:
            if bounds is not None:
                raise ValueError("give bounds or a period, not both: a circle has no ends")
            self.low, self.high, self.circular = 0.0, positive(period, "period"), True
        self.restricted = self.low > -INFINITY or self.high < INFINITY
        if self.bandwidth > 100.0 * (self.high - self.low):
            raise ValueError(f"bandwidth {bandwidth!r} is over 100 times the bounds or the period")
        interval: float = INTERVALS[self.rule] if self.rule or not exact else 0.0
        self.exact = bool(exact)
        self.hold(SortedBuffer() if exact else Bins(0.0), interval)
        if self.rule not in ("auto", "isj", ""):
            self.fresh_up_to = 1024
        if not self.rule:
            # A given width will never need finer cells than it does now.
            self.fine_cells = 128

    @cython.cfunc
    def choose(self) -> None:
        self.view = None
        self.view_width = 0.0
        if self.rule:
            points: Points = self.store.points(self.unit())
            self.degenerate = points.size == 1
            h: float = choose_bandwidth(self.rule, points, self.low, self.high, self.circular)
            self.bandwidth = min(h * self.kernel.canonical, 10.0 * (self.high - self.low))

    @cython.cfunc
    def tidy(self) -> None:
        bins: Bins | None = self.bins
        if bins is None:
            return
        cell: float = self.bandwidth / self.kernel.cells
        # A rule's width falls by a third before a growing summary's cells follow it.
        self.regrid(
            bins,
            cell / 1.5,
            cell * (0.88 if self.rule and self.is_growing() else 1.34),
            self.bandwidth,
        )

    @cython.cfunc
    def regrid_growing(self, bins: Bins) -> None:
        KernelSum.regrid_growing(self, bins)
        if not self.rule:
            # Only their number can now be a reason to change the cells.
            self.limit, self.look_at = max(self.limit, 2048), 1 << 52
            if 3.0 * bins.width > self.bandwidth / self.kernel.cells:
                # They are as wide as they may be, until they pass the budget.
                self.limit = max(self.limit, self.cell_budget() * 2 // 3)

    @cython.cfunc
    def suit_cells(self) -> None:
        bins: Bins | None = self.bins
        cell: float = self.bandwidth / self.kernel.cells
        # Many cells mean that the store is about as coarse as a view would be.
        if bins is not None and bins.width < grid_width(cell) and bins.distinct() <= 5200:
            self.view_width = grid_width(cell) if bins.width or bins.distinct() > 128 else 0.0
