"""How a column moves: in steps of what size, and whether it only ever counts one way."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import NAN, copysign, fabs

from streamkde._core.base.c_types import Flag, Index
from streamkde._core.base.state import Stateful
from streamkde.models.monitor.packing import LineFormat

# A constant has no scale but its size: a battery's step from 100 to 99 and a pump's stop, from 1 to
# 0, differ in nothing else. So a first fall under this share of it is taken for the sensor's step.
SMALL_FALL = cython.declare(cython.double, 0.051)
FEWEST_MOVES = cython.declare(cython.Py_ssize_t, 32)
FEWEST_COUNTS = cython.declare(cython.Py_ssize_t, 16)
COUNTS_AFTER_A_TURN = cython.declare(cython.Py_ssize_t, 256)
MOST_COUNTS = cython.declare(cython.Py_ssize_t, 1 << 40)

STEPS_LINE = LineFormat(
    "step moves run travelled needed still longest_still", "last fine direction counts"
)


@cython.final
@cython.cclass
class Steps(Stateful):
    last: float
    step: float  # the smallest move, or 0 before any
    fine: Flag  # the first move was small beside the value
    direction: float
    run: Index  # moves in that direction, since one the other way
    travelled: float  # since that, or since a counter was reset
    needed: Index  # moves in one direction that make a counter
    counts: Flag
    still: Index  # readings in a row without a move
    longest_still: Index
    moves: Index

    def __init__(self) -> None:
        self.last, self.needed = NAN, FEWEST_COUNTS

    @cython.cfunc
    def is_reset(self, x: float) -> Flag:
        """It goes back about as far as it has come, or else falls towards 0."""
        back: float = (self.last - x) * self.direction
        emptied: Flag = self.direction > 0.0 and fabs(x) < 0.5 * self.last
        return back > 0.0 and (emptied or 0.5 * self.travelled <= back <= 5.0 * self.travelled)

    @cython.cfunc
    def step_with(self, x: float, many_values: Flag) -> float:
        """The step of a rounded sensor, if `x` came next. A switch has none."""
        size: float = fabs(x - self.last)
        if self.step == 0.0:
            return size if x < self.last and size <= SMALL_FALL * fabs(self.last) else 0.0
        if not (self.fine or many_values or self.counts or self.goes_on(x)):
            return 0.0
        return size if 0.0 < size < self.step else self.step

    @cython.cfunc
    def goes_on(self, x: float) -> Flag:
        """The way that every move has gone."""
        return self.run == self.moves and (x - self.last) * self.direction > 0.0

    @cython.cfunc
    def stepped_away(self) -> float:
        """How far it has gone in small steps one way, while too few to make it a counter."""
        return (
            self.travelled + self.step
            if self.fine and self.run == self.moves < self.needed
            else 0.0
        )

    @cython.cfunc
    def has_stuck(self) -> Flag:
        """True once in a stretch without moves that dwarfs every earlier one."""
        return self.moves >= FEWEST_MOVES and self.still == FEWEST_MOVES + 6 * self.longest_still

    @cython.cfunc
    def take(self, x: float, faulty: Flag) -> None:
        """A faulty move says nothing of the step."""
        size: float = fabs(x - self.last)
        self.still += size == 0.0
        if size > 0.0:
            self.longest_still, self.still = max(self.longest_still, self.still), 0
            self.moves += 1
            if not faulty:
                self.fine = self.step_with(x, False) > 0.0
                self.step = min(self.step, size) if self.step else size
            if self.counts and self.is_reset(x):
                self.travelled, self.last = 0.0, x
                return
            # Noise turns at random, so this is reckoned without a branch.
            turned: Flag = (x - self.last) * self.direction < 0.0
            # A slow wave runs one way too, for a while.
            needed: Index = max(COUNTS_AFTER_A_TURN, min(8 * self.run, MOST_COUNTS))
            self.needed = max(self.needed, turned * needed)
            self.run = self.run * (1 - turned) + 1
            self.travelled = min(self.travelled, 1e308) * (1 - turned) + size
            self.direction = copysign(1.0, x - self.last)
            self.counts = self.run >= self.needed
        self.last = x
