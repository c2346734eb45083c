"""Stretches of the line, each with its own width of cell."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, floor

from streamkde._core.base.c_types import Flag, Index, Matrix
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import count_below, just_above, least


@cython.final
@cython.cclass
class Zones(Stateful):
    """Widths are powers of two. A zone of width 0 pins one value, which has a cell to itself."""

    table: Matrix  # the starts, from minus infinity, over the widths
    recent: Index  # the zone last found, where the next value mostly is too

    _transient = "recent"

    def __init__(self, starts: Any, widths: Any) -> None:
        given: Matrix = floats([starts, widths], 2, None)
        is_sound: Flag = given.shape[1] > 0 and given[0, 0] == -INFINITY
        n: Index = 0
        i: Index
        for i in range(given.shape[1]):
            width: float = given[1, i]
            is_sound &= 0.0 <= width < INFINITY and (i == 0 or given[0, i] > given[0, i - 1])
            if n == 0 or width == 0.0 or width != given[1, n - 1]:
                given[0, n], given[1, n], n = given[0, i], width, n + 1
        require(is_sound, "a zone")
        self.table = np.asarray(given)[:, :n].copy()

    def export(self) -> State:
        starts, widths = np.array(self.table)
        return {"starts": starts, "widths": widths}

    @cython.cfunc
    @cython.inline
    def find(self, x: float) -> Index:
        starts = cython.address(self.table[0, 0])
        zone: Index = self.recent
        if not (0 <= zone < self.table.shape[1] - 1 and starts[zone] <= x < starts[zone + 1]):
            zone = self.recent = max(count_below(starts, self.table.shape[1], just_above(x)) - 1, 0)
        return zone

    @cython.cfunc
    def start(self, zone: Index) -> float:
        return self.table[0, zone] if zone < self.table.shape[1] else INFINITY

    @cython.cfunc
    def width(self, zone: Index) -> float:
        return self.table[1, zone]

    @cython.cfunc
    @cython.exceptval(check=False)
    def edge(self, x: float) -> float:
        zone: Index = self.find(x)
        width: float = self.table[1, zone]
        return max(floor(x / width) * width, self.table[0, zone]) if fabs(x) < 4e15 * width else x

    @cython.cfunc
    def width_at(self, x: float) -> float:
        return self.table[1, self.find(x)]

    @cython.cfunc
    def has_pins(self) -> Flag:
        return least(cython.address(self.table[1, 0]), self.table.shape[1]) == 0.0

    def widths_at(self, xs: Any) -> Any:
        starts, widths = np.asarray(self.table)
        return widths[np.searchsorted(starts, xs, "right") - 1]

    def pins(self) -> Any:
        starts, widths = np.asarray(self.table)
        return starts[1:][widths[1:] == 0]

    def unpinned(self) -> Zones:
        if not self.has_pins():
            return self
        starts, widths = np.asarray(self.table)
        kept = (widths > 0) | (starts == -INFINITY)
        return Zones(starts[kept], widths[kept])

    def pinned(self, values: Any) -> Zones:
        """With just these values pinned."""
        plain: Zones = self.unpinned()
        if not len(values):
            return plain
        bounds = np.concatenate(
            [np.asarray(plain.table)[0], values, np.nextafter(values, INFINITY)]
        )
        starts = np.unique(bounds)
        return Zones(starts, np.where(np.isin(starts, values), 0.0, plain.widths_at(starts)))

    def coarsest_with(self, other: Zones) -> Zones:
        """And with the pins of both."""
        mine: Zones = self.unpinned()
        theirs: Zones = other.unpinned()
        starts = np.union1d(np.asarray(mine.table)[0], np.asarray(theirs.table)[0])
        both: Zones = Zones(starts, np.maximum(mine.widths_at(starts), theirs.widths_at(starts)))
        return both.pinned(np.union1d(self.pins(), other.pins()))
