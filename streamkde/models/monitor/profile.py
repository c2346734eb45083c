"""What the level was at each time of the last few days."""

from __future__ import annotations

from typing import Annotated

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor
from cython.cimports.libc.string import memcpy

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.exported import State, floats
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.packing import LineFormat

SLOTS = cython.declare(cython.const[cython.int], 48)
TURNS = cython.declare(cython.const[cython.int], 14)

PROFILE_LINE = LineFormat("compared_daily compared_weekly", "slot low high spoiled", closest=6)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _distance(cells: Pointer, count: Index, level: float) -> float:
    """From the nearest of so many cells, or NaN if none is known."""
    least: float = INFINITY
    i: Index
    for i in range(count):
        away: float = max(cells[2 * i] - level, level - cells[2 * i + 1])
        least = away if away < least else least
    return 0.5 * least + 0.5 * fabs(least) if least < INFINITY else NAN


@cython.final
@cython.cclass
class Profile(Stateful):
    """The lowest and the highest level in each half hour, for two weeks."""

    table: Annotated[Pointer, 1344]  # by slot and turn, a low and a high; NaN if unknown
    slot: float  # the number of the one in hand, counted from 1970
    low: float
    high: float
    spoiled: Flag  # it departed from a baseline
    compared_daily: Index  # slots that had others to be compared with
    compared_weekly: Index
    # The least daily distance in this slot and the two before, and then the least weekly ones.
    closest: Annotated[Pointer, 6]

    # What `look` found.
    seen_slot: float
    earlier: Annotated[Pointer, 16]  # its cells of the last seven turns, and of the fourteenth
    daily: float  # the distance of the level from the same time on the days before
    weekly: float  # and on the same day of the weeks before

    _transient = "seen_slot earlier daily weekly"

    def _reset_caches(self) -> None:
        self.seen_slot = NAN

    def __init__(self) -> None:
        self.slot, self.spoiled, self.seen_slot = -INFINITY, True, NAN
        i: Index
        for i in range(2 * SLOTS * TURNS):
            self.table[i] = NAN

    def export(self) -> State:
        table = np.empty((SLOTS, 2 * TURNS))
        cells: Matrix = table
        memcpy(cython.address(cells[0, 0]), self.table, 16 * SLOTS * TURNS)
        return {"table": table, "slot": PROFILE_LINE.pack(self)}

    def restore(self, state: State) -> None:
        PROFILE_LINE.unpack(state["slot"], self)
        cells: Matrix = floats(state["table"], SLOTS, 2 * TURNS)
        memcpy(self.table, cython.address(cells[0, 0]), 16 * SLOTS * TURNS)

    @cython.cfunc
    def look(self, turns: float, level: float) -> None:
        if not self.seen_slot <= turns * SLOTS < self.seen_slot + 1.0:
            self.seen_slot = floor(turns * SLOTS)
            self.recall()
        self.daily = _distance(self.earlier, 7, level)
        self.weekly = _distance(self.earlier + 12, 2, level)

    @cython.cfunc
    def recall(self) -> None:
        i: Index
        for i in range(8):
            cell: Pointer = self.cell(self.seen_slot, i + 1 if i < 7 else TURNS)
            self.earlier[2 * i], self.earlier[2 * i + 1] = cell[0], cell[1]

    @cython.cfunc
    def learn(self, level: float, spoiled: Flag, keep_known: Flag) -> None:
        """The level that was just looked at."""
        if self.seen_slot != self.slot:
            self.leave_slot(keep_known)
            self.compared_daily += self.daily == self.daily
            self.compared_weekly += self.weekly == self.weekly
            self.slot, self.low, self.high, self.spoiled = self.seen_slot, level, level, False
        self.low, self.high = min(self.low, level), max(self.high, level)
        self.spoiled |= spoiled
        self.closest[0] = min(self.closest[0], self.daily) if self.daily >= 0.0 else 0.0
        self.closest[3] = min(self.closest[3], self.weekly) if self.weekly >= 0.0 else 0.0

    @cython.cfunc
    def leave_slot(self, keep_known: Flag) -> None:
        if not self.spoiled:
            cell: Pointer = self.cell(self.slot, 0)
            if not (keep_known and cell[0] == cell[0]):
                cell[0], cell[1] = self.low, self.high
                self.recall()
        first: Index
        for first in range(0, 6, 3):
            closest: Pointer = self.closest + first
            closest[0], closest[1], closest[2] = INFINITY, closest[0], closest[1]

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def place_of(self, slot: float) -> Index:
        return cython.cast(cython.Py_ssize_t, slot) % (SLOTS * TURNS) + SLOTS * TURNS

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def turn_of(self, slot: float) -> Index:
        return self.place_of(slot) // SLOTS % TURNS

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def cell(self, slot: float, turns_back: Index) -> Pointer:
        turn: Index = (self.turn_of(slot) + TURNS - turns_back) % TURNS
        return self.table + 2 * (self.place_of(slot) % SLOTS * TURNS + turn)

    @cython.cfunc
    def knows(self, weekly: Flag) -> Flag:
        """Whether it has compared two whole turns, and so has seen how turns differ."""
        return (self.compared_weekly if weekly else self.compared_daily) >= 2 * SLOTS

    @cython.cfunc
    def sustained(self, weekly: Flag) -> float:
        """The least distance of the last hour or so, which excuses a late start."""
        least: float = self.weekly if weekly else self.daily
        i: Index
        for i in range(3 if self.seen_slot == self.slot else 2):
            earlier: float = self.closest[3 * (weekly != 0) + i]
            least = earlier if earlier < least else least
        return least

    def usual(self, weekly: bool) -> tuple[float, float]:
        ends = []
        for back in (7, TURNS) if weekly else range(1, 8):
            cell: Pointer = self.cell(self.seen_slot, back)
            ends += [cell[0], cell[1]] if cell[0] == cell[0] else []
        return min(ends, default=NAN), max(ends, default=NAN)
